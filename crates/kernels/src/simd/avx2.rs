//! Eight lanes with AVX2, FMA and F16C.

use std::arch::x86_64::*;

use super::pair::Pair;
use super::{Vector, operators, register_methods};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(__m256);

operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Avx2 {
    register_methods! {
        fn first_lanes(count: usize) -> __m256i {
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
        }
    }
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    type Mask = __m256;
    type Bundle = Pair<Self>;

    #[inline(always)]
    fn enter<R>(code: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: this type is used only on a machine that has its instructions; see the module `simd`.
        unsafe { enabled(code) }
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self(_mm256_loadu_ps(from)) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` lanes, and the others are not accessed.
        unsafe {
            if count == 8 {
                Self::load(from)
            } else {
                Self(_mm256_maskload_ps(from, Self::first_lanes(count)))
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe {
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(
                _mm_loadu_si128(from.cast()),
            ))))
        }
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self(_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { _mm256_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // Masked stores are very slow on AMD cores before Zen 4, so whole vectors avoid them.
        // SAFETY: the caller vouches for `count` lanes, and the others are not accessed.
        unsafe {
            if count == 8 {
                self.store(to)
            } else {
                _mm256_maskstore_ps(to, Self::first_lanes(count), self.0)
            }
        }
    }

    register_methods! {
        fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(_mm256_fmadd_ps(self.0, factor.0, term.0)) }
        fn at_least(self, floor: Self) -> Self { Self(_mm256_max_ps(floor.0, self.0)) }
        fn at_most(self, ceiling: Self) -> Self { Self(_mm256_min_ps(ceiling.0, self.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn with_sign_of(self, other: Self) -> Self {
            Self(_mm256_or_ps(self.abs().0, _mm256_and_ps(other.0, _mm256_set1_ps(-0.0))))
        }
        fn round(self) -> Self { Self(_mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0)) }
        fn scale(self, exponent: Self) -> Self {
            let biased = _mm256_add_epi32(_mm256_cvtps_epi32(exponent.0), _mm256_set1_epi32(127));
            self * Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(biased)))
        }
        fn split(self) -> (Self, Self) {
            let fraction = _mm256_and_ps(self.0, _mm256_castsi256_ps(_mm256_set1_epi32(0x007F_FFFF)));
            let biased = _mm256_cvtepi32_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(self.0)));
            (Self(_mm256_or_ps(fraction, _mm256_set1_ps(1.0))), Self(biased) - Self::splat(127.0))
        }
        fn less_than(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0) }
        fn equals(self, other: Self) -> __m256 { _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0) }
        fn select(mask: __m256, if_set: Self, if_clear: Self) -> Self {
            Self(_mm256_blendv_ps(if_clear.0, if_set.0, mask))
        }
        fn interleave(self, other: Self) -> (Self, Self) {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            (Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high)))
        }
        fn sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
    }
}
