//! The Schur form `A = Z T Zᴴ`. Every step updates Z too, unless that is `0 × 0`.

use num_complex::Complex64;

use super::householder::{expand, make_reflector, reduce_column, reflect_rows, reflect_vector};
use super::matrix::{Mut, Outcome};
use super::rotation::NEGLIGIBLE;
use super::scalar::Scalar;

/// Defective matrices converge only linearly.
const MOST_SWEEPS_PER_BLOCK: usize = 600;
/// This often, an arbitrary shift breaks whatever cycle the usual ones are caught in.
const SWEEPS_PER_ODD_SHIFT: usize = 10;

pub struct Schur<'a, T> {
    pub t: Mut<'a, T>,
    pub z: Mut<'a, T>,
    pub work: &'a mut [T],
}

impl<T: Scalar> Schur<'_, T> {
    /// Makes T triangular but for `2 × 2` blocks, which lets a real matrix stay real.
    pub fn reduce(&mut self, taus: &mut [T]) -> Outcome {
        self.make_hessenberg(taus);
        let (mut end, mut sweeps) = (self.t.rows, 0);
        while end > 0 {
            let start = (1..end).rev().find(|&k| self.splits_at(k)).unwrap_or(0);
            if start > 0 {
                self.t[(start, start - 1)] = T::zero();
            }
            sweeps += 1;
            if end - start <= 2 {
                (end, sweeps) = (start, 0);
            } else if sweeps > MOST_SWEEPS_PER_BLOCK {
                return Err("the eigenvalues failed to converge".into());
            } else {
                self.sweep(start, end, sweeps % SWEEPS_PER_ODD_SHIFT == 0);
            }
        }
        Ok(())
    }

    fn make_hessenberg(&mut self, taus: &mut [T]) {
        let n = self.t.rows;
        let taus = &mut taus[..n.saturating_sub(1)];
        let (tail, work) = self.work.split_at_mut(n);
        for (k, tau) in taus.iter_mut().enumerate() {
            *tau = reduce_column(&mut self.t, k + 1, k);
            tail.copy_from_slice(self.t.column(k));
            reflect_rows(&mut self.t, 0..n, k + 1, (&tail[k + 2..], *tau), work);
        }
        expand(&mut self.z, &self.t.view(), taus, 1);
        (0..taus.len()).for_each(|k| self.t.column_mut(k)[k + 2..].fill(T::zero()));
    }

    fn splits_at(&self, k: usize) -> bool {
        let scale = self.t[(k - 1, k - 1)].l1_norm() + self.t[(k, k)].l1_norm();
        self.t[(k, k - 1)].l1_norm() <= (f64::EPSILON * scale).max(NEGLIGIBLE)
    }

    /// Francis's step, shifted by both eigenvalues of the block's last corner.
    fn sweep(&mut self, start: usize, end: usize, odd_shift: bool) {
        let (t, last) = (&self.t, end - 1);
        let (mut a, mut d) = (t[(last - 1, last - 1)], t[(last, last)]);
        let mut coupling = t[(last - 1, last)] * t[(last, last - 1)];
        if odd_shift {
            let size = t[(last, last - 1)].l1_norm() + t[(last - 1, last - 2)].l1_norm();
            d += T::real(0.75 * size);
            (a, coupling) = (d, T::real(-0.4375 * size * size));
        }
        let at = |row: usize, column: usize| t[(start + row, start + column)];
        let mut bulge = [
            (at(0, 0) - a) * (at(0, 0) - d) - coupling + at(0, 1) * at(1, 0),
            at(1, 0) * ((at(0, 0) - a) + (at(1, 1) - d)),
            at(1, 0) * at(2, 1),
        ];
        self.align(start, &mut bulge, end);
        for k in start + 1..last {
            let bulge = &mut bulge[..3.min(end - k)];
            let column = &mut self.t.column_mut(k - 1)[k..][..bulge.len()];
            bulge.copy_from_slice(column);
            column.fill(T::zero());
            self.align(k, bulge, end);
            self.t[(k, k - 1)] = bulge[0];
        }
    }

    /// Changes the basis of rows `k…` so that `direction` becomes its first axis. The change skips
    /// the columns before `k` and the rows from `end` on.
    fn align(&mut self, k: usize, direction: &mut [T], end: usize) {
        let tau = make_reflector(direction);
        let (tail, all) = (&direction[1..], 0..self.z.rows);
        for column in k..self.t.columns {
            reflect_vector(&mut self.t.column_mut(column)[k..], tail, tau.conj());
        }
        reflect_rows(&mut self.t, 0..end.min(k + 4), k, (tail, tau), self.work);
        reflect_rows(&mut self.z, all, k, (tail, tau), self.work);
    }
}

impl Schur<'_, Complex64> {
    /// Makes the `2 × 2` blocks triangular. In a real matrix, a conjugate pair is exact, and starts
    /// with the positive imaginary part.
    pub fn split_blocks(&mut self, is_real: bool) {
        for k in 0..self.t.rows.saturating_sub(1) {
            let [a, b, c, d] =
                [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| self.t[(k + i, k + j)]);
            if c == Complex64::ZERO {
                continue;
            }
            let half = (a - d) / 2.0;
            let discriminant = half * half + b * c;
            let (lead, other) = if is_real && discriminant.re < 0.0 {
                let lead = Complex64::new(half.re, (-discriminant.re).sqrt());
                (lead, (d + lead).conj())
            } else {
                // The root's sign is chosen to avoid cancellation.
                let root = discriminant.sqrt();
                let lead = half + root * (half.conj() * root).re.signum();
                (lead, if lead == Complex64::ZERO { d } else { d - (b * c).over(lead) })
            };
            self.align(k, &mut [lead, c], k + 2);
            (self.t[(k, k)], self.t[(k + 1, k + 1)]) = (d + lead, other);
            self.t[(k + 1, k)] = Complex64::ZERO;
        }
    }
}
