//! Four lanes with the Advanced SIMD instructions of AArch64.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::pair::Pair;
use super::{Vector, operators, register_methods};

#[derive(Clone, Copy)]
pub(crate) struct Neon(float32x4_t);

operators!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Neon {
    register_methods! {
        fn from_lanes(lanes: [f32; 4]) -> Self { Self(transmute::<[f32; 4], float32x4_t>(lanes)) }
        fn lanes(self) -> [f32; 4] { transmute::<float32x4_t, [f32; 4]>(self.0) }
    }
}

// Memory is moved as arrays: with debug assertions, the load and store intrinsics become calls.
impl Vector for Neon {
    const LANES: usize = 4;
    const REGISTERS: usize = 32;
    type Mask = uint32x4_t;
    type Bundle = Pair<Pair<Self>>;

    /// Every AArch64 target with a standard library has these instructions enabled already.
    #[inline(never)]
    fn enter<R>(code: impl FnOnce() -> R) -> R {
        code()
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Self::from_lanes(from.cast::<[f32; 4]>().read()) }
    }

    /// There are no masked loads or stores, so a short vector moves in pieces.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for `count` lanes, and each arm reads exactly that many.
        unsafe {
            if count == 4 {
                return Self::load(from);
            }
            match count {
                0 => Self::zero(),
                1 => Self::from_lanes([from.read(), 0.0, 0.0, 0.0]),
                2 => Self::from_lanes([from.read(), from.add(1).read(), 0.0, 0.0]),
                _ => Self::from_lanes([from.read(), from.add(1).read(), from.add(2).read(), 0.0]),
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const u16) -> Self {
        // SAFETY: the caller vouches for the pointer.
        unsafe {
            let narrow = transmute::<[u16; 4], uint16x4_t>(from.cast::<[u16; 4]>().read());
            Self(vreinterpretq_f32_u32(vshll_n_u16::<16>(narrow)))
        }
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const u16) -> Self {
        // The conversion is part of ARMv8.0, but `vreinterpret_f16_u16` asks for the FP16 extension.
        // SAFETY: the caller vouches for the pointer, and any bits are a valid number.
        unsafe {
            Self(vcvt_f32_f16(transmute::<[u16; 4], float16x4_t>(from.cast::<[u16; 4]>().read())))
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<[f32; 4]>().write(self.lanes()) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` lanes, and each arm writes exactly that many.
        unsafe {
            if count == 4 {
                return self.store(to);
            }
            let [first, second, third, _] = self.lanes();
            match count {
                0 => {}
                1 => to.write(first),
                2 => to.cast::<[f32; 2]>().write([first, second]),
                _ => to.cast::<[f32; 3]>().write([first, second, third]),
            }
        }
    }

    // Neither `fmax` nor `fmaxnm` keeps `self` whichever side is NaN, so these two compare and select.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self::select(self.less_than(floor), floor, self)
    }

    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        Self::select(ceiling.less_than(self), ceiling, self)
    }

    register_methods! {
        fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        fn mul_add(self, factor: Self, term: Self) -> Self { Self(vfmaq_f32(term.0, self.0, factor.0)) }
        fn maximum(self, other: Self) -> Self { Self(vmaxq_f32(self.0, other.0)) }
        fn minimum(self, other: Self) -> Self { Self(vminq_f32(self.0, other.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn with_sign_of(self, other: Self) -> Self { Self(vbslq_f32(vdupq_n_u32(1 << 31), other.0, self.0)) }
        fn round(self) -> Self { Self(vrndnq_f32(self.0)) }
        fn scale(self, exponent: Self) -> Self {
            let biased = vaddq_s32(vcvtq_s32_f32(exponent.0), vdupq_n_s32(127));
            self * Self(vreinterpretq_f32_s32(vshlq_n_s32::<23>(biased)))
        }
        fn split(self) -> (Self, Self) {
            let mantissa = vbslq_f32(vdupq_n_u32(0x007F_FFFF), self.0, vdupq_n_f32(1.0));
            let biased = vcvtq_f32_u32(vshrq_n_u32::<23>(vreinterpretq_u32_f32(self.0)));
            (Self(mantissa), Self(biased) - Self::splat(127.0))
        }
        fn less_than(self, other: Self) -> uint32x4_t { vcltq_f32(self.0, other.0) }
        fn equals(self, other: Self) -> uint32x4_t { vceqq_f32(self.0, other.0) }
        fn select(mask: uint32x4_t, if_set: Self, if_clear: Self) -> Self {
            Self(vbslq_f32(mask, if_set.0, if_clear.0))
        }
        fn interleave(self, other: Self) -> (Self, Self) {
            (Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0)))
        }
        fn sum(self) -> f32 { vaddvq_f32(self.0) }
    }
}
