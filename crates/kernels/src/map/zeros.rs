//! Clears arrays too large for the cache, such as the gradient of an embedding table.

use super::{Element, Expression, Instruction, Strided};
use crate::Cpu;

/// Below this, the next step would rather find the zeros in the cache.
const FEWEST_ELEMENTS: usize = 4 << 20;
const PART_BYTES: usize = 1 << 20;

/// Clears the output if that is all that the expression does, and says whether it did. No two
/// elements of the output may share a place.
pub(super) fn try_clear(
    cpu: &Cpu,
    expression: &Expression,
    shape: &[usize],
    sources: &[Strided],
    out: &mut [u8],
    out_strides: &[usize],
) -> bool {
    let count: usize = shape.iter().product();
    if count < FEWEST_ELEMENTS || !matches!(expression.result, Element::F32) {
        return false;
    }
    let reach = |strides: &[usize]| -> usize {
        shape.iter().zip(strides).map(|(size, stride)| (size - 1).saturating_mul(*stride)).sum()
    };
    let is_zero = match expression.steps[..] {
        [(Instruction::Constant(value), _)] => value.to_bits() == 0,
        [(Instruction::Load(source, Element::F32), _)] => {
            reach(sources[source].strides) == 0 && sources[source].bytes[..4] == [0; 4]
        }
        _ => false,
    };
    let applies = is_zero && reach(out_strides) == count - 1;
    if applies {
        cpu.for_each_part(&mut out[..4 * count], PART_BYTES, |_, part| clear(part));
    }
    applies
}

/// Streaming stores do not read the lines that they replace.
#[cfg(target_arch = "x86_64")]
fn clear(bytes: &mut [u8]) {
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
fn clear(bytes: &mut [u8]) {
    bytes.fill(0);
}
