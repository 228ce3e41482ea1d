//! Clears arrays too large for the cache, such as the gradient of an embedding table.

use super::{Element, Expression, Instruction, Strided, reach};
use crate::Cpu;

/// Below this, the next step would rather find the zeros in the cache.
const FEWEST_ELEMENTS: usize = 4 << 20;
const PART_BYTES: usize = 1 << 20;

/// Whether `count` elements are worth streaming, and the expression makes each a float's zero.
pub(super) fn is_large_clear(
    expression: &Expression,
    shape: &[usize],
    sources: &[Strided],
    count: usize,
) -> bool {
    if count < FEWEST_ELEMENTS || !matches!(expression.result, Element::F32) {
        return false;
    }
    match expression.steps[..] {
        [(Instruction::Constant(value), _)] => value.to_bits() == 0,
        [(Instruction::Load(source, Element::F32), _)] => {
            reach(shape, sources[source].strides) == 0 && sources[source].bytes[..4] == [0; 4]
        }
        _ => false,
    }
}

pub(super) fn clear(cpu: &Cpu, bytes: &mut [u8]) {
    cpu.for_each_part(bytes, PART_BYTES, |_, part| clear_part(part));
}

/// Streaming stores do not read the lines that they replace.
#[cfg(target_arch = "x86_64")]
fn clear_part(bytes: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_setzero_si128, _mm_sfence, _mm_stream_si128};

    let (head, vectors, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(bytes);
    head.fill(0);
    tail.fill(0);
    // SAFETY: every x86-64 has SSE2, each address is that of an aligned vector, and the fence comes
    // before any other access to them.
    unsafe {
        vectors.iter_mut().for_each(|vector| _mm_stream_si128(vector, _mm_setzero_si128()));
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn clear_part(bytes: &mut [u8]) {
    bytes.fill(0);
}
