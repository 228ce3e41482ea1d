//! Kernels that write scalars and positions.

use num_complex::Complex64;
use rushlight_backend::{Arguments, Kernel, KernelError};
use rushlight_ir::Number;

use crate::element::store;
use crate::walk::{Run, Walk};

pub struct Scalar;

impl Kernel for Scalar {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (result, to) = (&mut arguments.output(0), Run::dense(0));
        match arguments.scalar(0) {
            Number::Bool(value) => store(&[i64::from(value)], result, to),
            Number::Int(value) => store(&[value], result, to),
            Number::Float(value) => store(&[value], result, to),
            Number::Complex(re, im) => store(&[Complex64::new(re, im)], result, to),
        }
        Ok(())
    }
}

pub struct Iota;

impl Kernel for Iota {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let result = arguments.output(0).dense::<i64>();
        result.iter_mut().zip(0..).for_each(|(element, position)| *element = position);
        Ok(())
    }
}

pub struct Nonzero;

impl Kernel for Nonzero {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        let (mask, result) = (arguments.input(0), arguments.output(0));
        let (sizes, expected) = (mask.shape.sizes, result.shape.sizes[0]);
        let coordinates = result.dense::<i64>();
        let mut found = 0;
        for (position, [offset]) in Walk::new(sizes, [mask.shape.strides]).offsets().enumerate() {
            if mask.bytes[offset] == 0 {
                continue;
            }
            if found < expected {
                let mut rest = position;
                for (axis, size) in sizes.iter().enumerate().rev() {
                    coordinates[found * sizes.len() + axis] = (rest % size) as i64;
                    rest /= size;
                }
            }
            found += 1;
        }
        if found != expected {
            return Err(format!("a mask has {found} true elements: expected {expected}").into());
        }
        Ok(())
    }
}
