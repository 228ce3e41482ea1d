//! The parts of [`Vector`]'s contract on which instruction sets differ.

use half::{bf16, f16};

use super::{Vector, with_vector};
use crate::{Cpu, Isa};

macro_rules! for_each_vector_type {
    ($vector:ident => $body:expr) => {
        for isa in Isa::available() {
            with_vector!(Cpu::new(Some(isa), 1), $vector => $body);
        }
    };
}

fn lanes<V: Vector>(vector: V) -> Vec<f32> {
    let mut lanes = vec![0.0; V::LANES];
    vector.write(&mut lanes);
    lanes
}

fn is_all<V: Vector>(vector: V, expected: f32) -> bool {
    let same = |lane: &f32| lane.to_bits() == expected.to_bits();
    lanes(vector).iter().all(|lane| same(lane) || lane.is_nan() && expected.is_nan())
}

#[test]
fn bounds_keep_their_first_operand_and_extremes_pass_on_nan() {
    for_each_vector_type!(V => {
        for (a, b) in [(f32::NAN, 1.0), (1.0, f32::NAN), (-0.0, 0.0), (0.0, -0.0)] {
            let (first, second) = (V::splat(a), V::splat(b));
            assert!(is_all(first.at_least(second), a) && is_all(first.at_most(second), a));
            if a != b {
                assert!(is_all(first.maximum(second), f32::NAN));
                assert!(is_all(first.minimum(second), f32::NAN));
            }
        }
    });
}

#[test]
fn every_narrow_number_widens_exactly() {
    for_each_vector_type!(V => {
        for bits in 0..=u16::MAX {
            let source = [bits; V::LANES];
            // SAFETY: the source has a whole vector.
            let wide = unsafe { (V::load_bf16(source.as_ptr()), V::load_f16(source.as_ptr())) };
            assert!(is_all(wide.0, bf16::from_bits(bits).to_f32()), "bf16 {bits:#x}");
            assert!(is_all(wide.1, f16::from_bits(bits).to_f32()), "f16 {bits:#x}");
        }
    });
}

#[cfg(unix)]
#[test]
fn short_vectors_stop_at_the_end_of_mapped_memory() {
    use libc::{MAP_ANON, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};

    fn check<V: Vector>(page: &mut [f32]) {
        for count in 0..=V::LANES {
            let start = page.len() - count;
            let tail = &mut page[start..];
            (V::lane_numbers() + V::splat(1.0)).write(tail);
            let expected = (1..=V::LANES).map(|lane| if lane <= count { lane as f32 } else { 0.0 });
            assert_eq!(lanes(V::read(std::hint::black_box(tail))), expected.collect::<Vec<_>>());
        }
    }

    // SAFETY: the mapping is private to this test, the slice covers only its first page, and it is unmapped last.
    unsafe {
        let bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let start =
            libc::mmap(std::ptr::null_mut(), 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
        assert_ne!(start, MAP_FAILED);
        assert_eq!(libc::mprotect(start, bytes, PROT_READ | PROT_WRITE), 0);
        let page = std::slice::from_raw_parts_mut(start.cast(), bytes / size_of::<f32>());
        for_each_vector_type!(V => {
            check::<V>(page);
            check::<<V as Vector>::Bundle>(page);
        });
        libc::munmap(start, 2 * bytes);
    }
}
