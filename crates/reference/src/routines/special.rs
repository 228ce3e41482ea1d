//! Functions that depend on how a float is stored.

use rushlight_backend::{Arguments, Kernel, KernelError, KernelSignature, Registry};

use crate::element::{Load, by_width};
use crate::walk::Run;

pub fn register(registry: &mut Registry) {
    let signature = KernelSignature {
        name: "reference::next_after",
        arguments: "Tensor self, Tensor other",
        results: 1,
        scratch_buffers: 0,
    };
    registry.define_routine(signature, NextAfter);
}

/// The neighbour of each float in the direction of its partner. All three have one type.
struct NextAfter;

impl Kernel for NextAfter {
    fn run(&self, arguments: &Arguments<'_>) -> Result<(), KernelError> {
        by_width!(arguments.binding().output(0).dtype, step_each(arguments));
        Ok(())
    }
}

fn step_each<const WIDTH: usize>(arguments: &Arguments<'_>) {
    let inputs = [arguments.input(0), arguments.input(1)];
    let result = arguments.output(0).dense::<u8>().as_chunks_mut::<WIDTH>().0;
    for (index, element) in result.iter_mut().enumerate() {
        let [(from, from_bits), (to, to_bits)] = inputs.map(|input| {
            let (mut value, mut bits) = ([0.0], [0; 16]);
            f64::load(&input, Run::dense(index), &mut value);
            bits[..WIDTH].copy_from_slice(&input.bytes[index * WIDTH..][..WIDTH]);
            (value[0], u128::from_le_bytes(bits))
        });
        // Floats of one sign are ordered as their bits are.
        let bits = match from {
            _ if from.is_nan() => from_bits,
            _ if to.is_nan() || from == to => to_bits,
            0.0 => to_bits & (1 << (8 * WIDTH - 1)) | 1,
            _ if (from < to) == (from > 0.0) => from_bits + 1,
            _ => from_bits - 1,
        };
        element.copy_from_slice(&bits.to_le_bytes()[..WIDTH]);
    }
}
