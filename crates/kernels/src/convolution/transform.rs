//! The one-dimensional transforms of Winograd's F(2, 3) and F(4, 3), which take `SIDE` = 4 and 6 inputs.
//!
//! F(2, 3) interpolates at 0, ±1 and infinity. F(4, 3) interpolates at 0, ±1/√2, ±√2 and infinity, which has several
//! times less rounding error than the usual 0, ±1, ±2. A row of the input transform holds the coefficients of the
//! polynomial that vanishes at every other finite point; the filter transform divides by that polynomial's value.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use crate::simd::Vector;

#[inline(always)]
fn add_scaled<V: Vector>(term: V, factor: f32, scaled: V) -> V {
    scaled.mul_add(V::splat(factor), term)
}

#[inline(always)]
pub(super) fn input<V: Vector, const SIDE: usize>(d: [V; SIDE]) -> [V; SIDE] {
    let mut out = d;
    if SIDE == 4 {
        out[..4].copy_from_slice(&[d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]);
    } else {
        let (near_even, near_odd) = (add_scaled(d[4], -2.0, d[2]), add_scaled(d[3], -2.0, d[1]));
        let (far_even, far_odd) = (add_scaled(d[4], -0.5, d[2]), add_scaled(d[3], -0.5, d[1]));
        out[0] = add_scaled(d[0] + d[4], -2.5, d[2]);
        out[1] = add_scaled(near_even, FRAC_1_SQRT_2, near_odd);
        out[2] = add_scaled(near_even, -FRAC_1_SQRT_2, near_odd);
        out[3] = add_scaled(far_even, SQRT_2, far_odd);
        out[4] = add_scaled(far_even, -SQRT_2, far_odd);
        out[5] = add_scaled(d[1] + d[5], -2.5, d[3]);
    }
    out
}

#[inline(always)]
pub(super) fn filter<V: Vector, const SIDE: usize>(g: [V; 3]) -> [V; SIDE] {
    let mut out = [g[0]; SIDE];
    out[SIDE - 1] = g[2];
    if SIDE == 4 {
        let even = (g[0] + g[2]) * V::splat(0.5);
        out[1] = add_scaled(even, 0.5, g[1]);
        out[2] = add_scaled(even, -0.5, g[1]);
    } else {
        let near_even = add_scaled(g[2], 2.0, g[0]) * V::splat(-1.0 / 3.0);
        let far_even = add_scaled(g[0], 2.0, g[2]) * V::splat(1.0 / 6.0);
        out[1] = add_scaled(near_even, -SQRT_2 / 3.0, g[1]);
        out[2] = add_scaled(near_even, SQRT_2 / 3.0, g[1]);
        out[3] = add_scaled(far_even, SQRT_2 / 6.0, g[1]);
        out[4] = add_scaled(far_even, -SQRT_2 / 6.0, g[1]);
    }
    out
}

/// Only the first `SIDE - 2` results count.
#[inline(always)]
pub(super) fn output<V: Vector, const SIDE: usize>(m: [V; SIDE]) -> [V; 4] {
    let (near_sum, near_difference) = (m[1] + m[2], m[1] - m[2]);
    if SIDE == 4 {
        return [m[0] + near_sum, near_difference + m[3], V::zero(), V::zero()];
    }
    let (far_sum, far_difference) = (m[3] + m[4], m[3] - m[4]);
    [
        m[0] + near_sum + far_sum,
        add_scaled(near_difference, 2.0, far_difference) * V::splat(FRAC_1_SQRT_2),
        add_scaled(far_sum + far_sum, 0.5, near_sum),
        add_scaled(
            add_scaled(m[5], FRAC_1_SQRT_2 / 2.0, near_difference),
            2.0 * SQRT_2,
            far_difference,
        ),
    ]
}
