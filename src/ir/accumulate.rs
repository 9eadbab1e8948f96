//! The state of an unfinished reduction. `kernels/accumulate.h` is its twin on the GPU.
//!
//! All reductions accumulate in `f64`. In reproducible mode a term is first widened to `f64`, a
//! product or square is rounded to `f64`, and the result goes into a [`Binned`] sum.

use bytemuck::{Pod, Zeroable};

use super::{Arith, Fold};
use crate::element::power_of_two;

/// A sum whose bits do not depend on the order of its terms.
///
/// The binary places of `f64` are divided into fixed bins of 27. Each term is cut at the bin edges and
/// its pieces are added as integers, without carries, to the four bins from the highest that any term
/// reaches. So each term keeps the 81 places below the largest term's leading bit, and the bins cannot
/// overflow before 2^36 terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Binned {
    /// The sum of the terms that are not binned: infinities and NaN here, every term in default mode.
    pub plain: f64,
    /// The number of the lowest of the four bins. Bin `b` counts in units of `2^(27 b - 1074)`.
    pub floor: i64,
    /// Highest first.
    pub bins: [i64; 4],
}

impl Binned {
    pub const WIDTH: i64 = 27;
    pub const RADIX: f64 = power_of_two(Self::WIDTH);

    /// The exponent of the unit of the highest bin.
    fn unit(&self) -> i64 {
        Self::WIDTH * (self.floor + 3) - 1074
    }

    fn raise(&mut self, floor: i64) {
        for _ in 0..(floor - self.floor).min(4) {
            self.bins = [0, self.bins[0], self.bins[1], self.bins[2]];
        }
        self.floor = self.floor.max(floor);
    }

    /// Raises the bins to hold a finite term, and returns the factor from terms to units of the highest bin.
    #[inline]
    pub fn make_room(&mut self, term: f64) -> f64 {
        if term.abs() * power_of_two(-self.unit()) >= Self::RADIX {
            let leading_place = (term.to_bits() >> 52 & 0x7ff) as i64 + 51;
            self.raise(leading_place / Self::WIDTH - 3);
        }
        power_of_two(-self.unit())
    }

    #[inline]
    pub fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.plain += term;
            return;
        }
        let mut rest = term * self.make_room(term);
        for bin in &mut self.bins {
            let piece = rest as i32;
            *bin += i64::from(piece);
            rest = (rest - f64::from(piece)) * Self::RADIX;
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        self.raise(other.floor);
        other.raise(self.floor);
        self.plain += other.plain;
        for (bin, more) in self.bins.iter_mut().zip(other.bins) {
            *bin = bin.wrapping_add(more);
        }
    }

    pub fn value(&self) -> f64 {
        let scaled = self.bins.iter().rev().fold(0.0, |low, &bin| bin as f64 + low / Self::RADIX);
        if self.plain.is_finite() { self.plain + scaled * power_of_two(self.unit()) } else { self.plain }
    }
}

/// A reduction over some of its terms, in the form in which threads and ranks exchange it.
///
/// A sum, minimum or maximum uses `parts[0]` alone. A norm sorts its terms by size, as Blue's method
/// does, and sums scaled squares in [`MEDIUM`], [`SMALL`] and [`LARGE`]. Default mode uses only `plain`,
/// and may put a term in `MEDIUM` wherever its square does no harm there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Partial {
    pub parts: [Binned; 3],
}

pub(crate) const MEDIUM: usize = 0;
pub(crate) const SMALL: usize = 1;
pub(crate) const LARGE: usize = 2;
/// Magnitudes above this are scaled down before they are squared, and those below its inverse up.
pub(crate) const NORM_LIMIT: f64 = power_of_two(480);
/// The factor by which they are scaled.
pub(crate) const NORM_SCALE: f64 = power_of_two(600);

impl Partial {
    /// No reduction gives this, so it marks a place that no kernel has written.
    pub const UNWRITTEN: Self = Self { parts: [Binned { plain: 0.0, floor: -1, bins: [0; 4] }; 3] };

    /// The sum, least or greatest of one number.
    pub fn of(fold: Fold, number: f64) -> Self {
        let mut partial = Self::empty(fold);
        partial.add(fold, false, number, 0.0);
        partial
    }

    /// The reduction of no terms.
    pub fn empty(fold: Fold) -> Self {
        let mut partial = Self::default();
        partial.parts[0].plain = match fold {
            Fold::Min => f64::INFINITY,
            Fold::Max => f64::NEG_INFINITY,
            Fold::Sum | Fold::Dot | Fold::Norm => 0.0,
        };
        partial
    }

    /// Adds the term `a`, or for a dot product `a * b`.
    #[inline]
    pub fn add(&mut self, fold: Fold, reproducible: bool, a: f64, b: f64) {
        let square = |value: f64| value * value;
        let (part, term) = match fold {
            Fold::Min | Fold::Max => return self.extend(fold, a),
            Fold::Sum => (0, a),
            Fold::Dot => (0, a * b),
            Fold::Norm if a.abs() > NORM_LIMIT => (LARGE, square(a / NORM_SCALE)),
            Fold::Norm if a.abs() < 1.0 / NORM_LIMIT => (SMALL, square(a * NORM_SCALE)),
            Fold::Norm => (MEDIUM, square(a)),
        };
        if reproducible {
            self.parts[part].add(term);
        } else {
            self.parts[part].plain += term;
        }
    }

    fn extend(&mut self, fold: Fold, term: f64) {
        let pick = if fold == Fold::Min { Arith::Min } else { Arith::Max };
        self.parts[0].plain = pick.on_f64(self.parts[0].plain, term, 0.0);
    }

    pub fn merge(&mut self, fold: Fold, other: &Self) {
        match fold {
            Fold::Min | Fold::Max => self.extend(fold, other.parts[0].plain),
            Fold::Sum | Fold::Dot => self.parts[0].merge(other.parts[0]),
            Fold::Norm => self.parts.iter_mut().zip(other.parts).for_each(|(part, more)| part.merge(more)),
        }
    }

    pub fn value(&self, fold: Fold) -> f64 {
        match fold {
            Fold::Min | Fold::Max => self.parts[0].plain,
            Fold::Sum | Fold::Dot => self.parts[0].value(),
            Fold::Norm => {
                let [medium, small, large] = self.parts.map(|part| part.value());
                if large > 0.0 {
                    (large + medium / NORM_SCALE / NORM_SCALE).sqrt() * NORM_SCALE
                } else if medium == 0.0 {
                    small.sqrt() / NORM_SCALE
                } else {
                    (medium + small / NORM_SCALE / NORM_SCALE).sqrt()
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reduce(fold: Fold, reproducible: bool, terms: &[f64]) -> Partial {
        let mut partial = Partial::empty(fold);
        terms.iter().for_each(|&term| partial.add(fold, reproducible, term, term));
        partial
    }

    #[test]
    fn binned_sums_do_not_depend_on_order_or_grouping() {
        let mut rng = fastrand::Rng::with_seed(1);
        for spread in [1, 30, 200, 1020] {
            let mut terms: Vec<f64> =
                (0..300).map(|_| (rng.f64() - 0.5) * power_of_two(rng.i64(-spread..spread))).collect();
            let expected = reduce(Fold::Sum, true, &terms).value(Fold::Sum);
            let plain: f64 = terms.iter().sum();
            assert!((expected - plain).abs() <= 1e-12 * plain.abs());
            for _ in 0..20 {
                rng.shuffle(&mut terms);
                let mut total = Partial::empty(Fold::Sum);
                for chunk in terms.chunks(rng.usize(1..50)) {
                    total.merge(Fold::Sum, &reduce(Fold::Sum, true, chunk));
                }
                assert_eq!(total.value(Fold::Sum).to_bits(), expected.to_bits());
            }
        }
    }

    #[test]
    fn binned_sums_cover_the_whole_range() {
        let sum = |terms: &[f64]| reduce(Fold::Sum, true, terms).value(Fold::Sum);
        assert_eq!(sum(&[5e-324, 5e-324]), 1e-323);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
        assert_eq!(sum(&[1e20, 1.0, -1e20]), 1.0);
        assert_eq!(sum(&[1.0, f64::NEG_INFINITY]), f64::NEG_INFINITY);
        assert!(sum(&[f64::INFINITY, f64::NEG_INFINITY]).is_nan());
    }

    #[test]
    fn norms_neither_overflow_nor_underflow() {
        for reproducible in [false, true] {
            let norm = |terms: &[f64]| reduce(Fold::Norm, reproducible, terms).value(Fold::Norm);
            for size in [1e200, 1e-200, 5e-324, 1.0] {
                assert_eq!(norm(&[size; 4]), 2.0 * size);
            }
            assert!(norm(&[1e200, f64::NAN]).is_nan());
            assert!(norm(&[1e-200, f64::NAN]).is_nan());
        }
    }
}
