//! Discrete Fourier transforms of rows, computed in double precision.
//!
//! The dtypes pick the transform. A real input gives the first half of its spectrum, and a real
//! output is made from such a half.

use std::sync::{Arc, Mutex, PoisonError};

use num_complex::Complex64;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rushlight_backend::{Arguments, Binding, Kernel, KernelError, KernelSignature, Registry};
use rustfft::{Fft, FftDirection, FftPlanner};

use crate::rows::{Reader, Writer};

/// Bounds the memory that a program with ever-changing lengths can tie up.
const KEPT_PLANS: usize = 64;
/// A plan's tables lie outside the arena, and take up to about 200 bytes for each point.
const MOST_POINTS: usize = 1 << 26;

pub fn register(registry: &mut Registry) {
    let signature = KernelSignature {
        name: "numerics::fourier",
        arguments: "Tensor rows, bool forward, float scale",
        results: 1,
        scratch_buffers: 1,
    };
    registry.define_routine(signature, Fourier::default());
}

/// Plans are made when sizes are bound, so that a run only looks them up.
#[derive(Default)]
struct Fourier {
    /// The most recently used comes last.
    plans: Mutex<Vec<(Transform, Plan)>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Transform {
    kind: Kind,
    length: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Complex(FftDirection),
    FromReal,
    ToReal,
}

#[derive(Clone)]
enum Plan {
    Complex(Arc<dyn Fft<f64>>),
    FromReal(Arc<dyn RealToComplex<f64>>),
    ToReal(Arc<dyn ComplexToReal<f64>>),
}

impl Transform {
    /// `None` if there is nothing to compute.
    fn of(binding: &Binding<'_>) -> Option<Transform> {
        let (input, output) = (binding.input(0), binding.output(0));
        let (kind, signal) = match (input.dtype.is_complex(), output.dtype.is_complex()) {
            (false, _) => (Kind::FromReal, input),
            (_, false) => (Kind::ToReal, output),
            _ if binding.scalars[0].is_true() => (Kind::Complex(FftDirection::Forward), input),
            _ => (Kind::Complex(FftDirection::Inverse), input),
        };
        (signal.count() > 0).then_some(Transform { kind, length: *signal.sizes.last()? })
    }
}

impl Plan {
    fn new(Transform { kind, length }: Transform) -> Plan {
        match kind {
            Kind::Complex(direction) => {
                Plan::Complex(FftPlanner::new().plan_fft(length, direction))
            }
            Kind::FromReal => Plan::FromReal(RealFftPlanner::new().plan_fft_forward(length)),
            Kind::ToReal => Plan::ToReal(RealFftPlanner::new().plan_fft_inverse(length)),
        }
    }

    fn scratch_length(&self) -> usize {
        match self {
            Plan::Complex(plan) => plan.get_inplace_scratch_len(),
            Plan::FromReal(plan) => plan.get_scratch_len(),
            Plan::ToReal(plan) => plan.get_scratch_len(),
        }
    }
}

impl Fourier {
    fn plan(&self, transform: Transform) -> Plan {
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        let plan = match plans.iter().rposition(|(known, _)| *known == transform) {
            Some(position) => plans.remove(position).1,
            None => Plan::new(transform),
        };
        if plans.len() == KEPT_PLANS {
            plans.remove(0);
        }
        plans.push((transform, plan.clone()));
        plan
    }
}

impl Kernel for Fourier {
    fn try_scratch_bytes(&self, binding: &Binding<'_>, _: usize) -> Result<usize, KernelError> {
        let Some(transform @ Transform { length, .. }) = Transform::of(binding) else {
            return Ok(0);
        };
        if length > MOST_POINTS {
            return Err(
                format!("a transform has {length} points, and the limit is {MOST_POINTS}").into()
            );
        }
        Ok((2 * length + self.plan(transform).scratch_length()) * size_of::<Complex64>())
    }

    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let Some(transform) = Transform::of(arguments.binding()) else { return Ok(()) };
        let (plan, length) = (self.plan(transform), transform.length);
        let (input, mut output) = (Reader::of(arguments.input(0)), Writer::of(arguments.output(0)));
        let (row, rest) = arguments.scratch::<Complex64>(0).split_at_mut(length);
        let (signal, scratch) = rest.split_at_mut(length);
        let signal = &mut bytemuck::cast_slice_mut::<_, f64>(signal)[..length];
        let (half, scale) = (length / 2 + 1, arguments.scalar(1).to_f64());

        for index in 0..input.rows {
            let result: &[f64] = match &plan {
                Plan::Complex(plan) => {
                    input.read(index, bytemuck::cast_slice_mut(row));
                    plan.process_with_scratch(row, scratch);
                    bytemuck::cast_slice(row)
                }
                Plan::FromReal(plan) => {
                    input.read(index, signal);
                    plan.process_with_scratch(signal, &mut row[..half], scratch)
                        .map_err(|error| error.to_string())?;
                    bytemuck::cast_slice(&row[..half])
                }
                Plan::ToReal(plan) => {
                    input.read(index, bytemuck::cast_slice_mut(&mut row[..half]));
                    // No real signal has these parts, and PyTorch ignores them.
                    row[0].im = 0.0;
                    if length % 2 == 0 {
                        row[half - 1].im = 0.0;
                    }
                    plan.process_with_scratch(&mut row[..half], signal, scratch)
                        .map_err(|error| error.to_string())?;
                    signal
                }
            };
            output.write(index, result, scale);
        }
        Ok(())
    }
}
