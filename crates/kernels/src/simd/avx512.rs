//! Sixteen lanes with AVX-512.

use std::arch::x86_64::*;

use super::pair::Pair;
use super::{Vector, operators, register_methods};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512);

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    type Mask = __mmask16;
    type Bundle = Pair<Pair<Self>>;

    #[inline(always)]
    fn enter<R>(code: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c")]
        fn enabled<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: this type is used only on a machine that has its instructions; see the module `simd`.
        unsafe { enabled(code) }
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self(_mm512_loadu_ps(from)) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` lanes, and the others are not accessed.
        unsafe { Self(_mm512_maskz_loadu_ps(first_lanes(count), from)) }
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe {
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(
                _mm256_loadu_si256(from.cast()),
            ))))
        }
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { _mm512_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` lanes, and the others are not accessed.
        unsafe { _mm512_mask_storeu_ps(to, first_lanes(count), self.0) }
    }

    register_methods! {
        fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(_mm512_fmadd_ps(self.0, factor.0, term.0)) }
        fn at_least(self, floor: Self) -> Self { Self(_mm512_max_ps(floor.0, self.0)) }
        fn at_most(self, ceiling: Self) -> Self { Self(_mm512_min_ps(ceiling.0, self.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn with_sign_of(self, other: Self) -> Self {
            Self(_mm512_or_ps(self.abs().0, _mm512_and_ps(other.0, _mm512_set1_ps(-0.0))))
        }
        fn round(self) -> Self {
            Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0))
        }
        fn scale(self, exponent: Self) -> Self { Self(_mm512_scalef_ps(self.0, exponent.0)) }
        fn split(self) -> (Self, Self) {
            (Self(_mm512_getmant_ps::<_MM_MANT_NORM_1_2, _MM_MANT_SIGN_ZERO>(self.0)), Self(_mm512_getexp_ps(self.0)))
        }
        fn less_than(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0) }
        fn select(mask: __mmask16, if_set: Self, if_clear: Self) -> Self {
            Self(_mm512_mask_blend_ps(mask, if_clear.0, if_set.0))
        }
        fn interleave(self, other: Self) -> (Self, Self) {
            let first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let second = _mm512_add_epi32(first, _mm512_set1_epi32(8));
            (Self(_mm512_permutex2var_ps(self.0, first, other.0)), Self(_mm512_permutex2var_ps(self.0, second, other.0)))
        }
        fn sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
    }
}
