//! The product of a [`sliced`](crate::ir::sliced) matrix and a vector.

mod diagonal;
mod packed;

use std::mem::MaybeUninit;

use pulp::{Simd, WithSimd};

use self::{diagonal::diagonal, packed::packed};
use super::{prefetch::Prefetch, real::Entry};
use crate::ir::sliced::{DIAGONAL, LANES, NARROW, Slice};

/// The sums of a slice. Only the first `LANES / lanes` registers are used, and the compiler drops the rest.
type Sums<T, S> = [<T as Entry>::Reg<S>; LANES];

/// Where the results of a slice go.
type Rows<T> = [MaybeUninit<T>; LANES];

/// Some rows of a product, starting at a slice's first.
pub(super) struct Product<'a, T> {
    pattern: &'a [u32],
    values: &'a [T],
    x: &'a [T],
    first_row: usize,
    out: &'a mut [MaybeUninit<T>],
}

impl<'a, T: Entry> Product<'a, T> {
    /// # Safety
    /// `pattern` and `values` are one encoded matrix that has the rows asked for and no column past `x`.
    pub unsafe fn new(
        pattern: &'a [u32],
        values: &'a [T],
        x: &'a [T],
        first_row: usize,
        out: &'a mut [MaybeUninit<T>],
    ) -> Self {
        Self { pattern, values, x, first_row, out }
    }
}

impl<T: Entry> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let prefetch = Prefetch::for_bytes(size_of_val(self.values));
        let shared = Prefetch::for_diagonals();
        let mut last = [MaybeUninit::uninit(); LANES];
        for (out, index) in self.out.chunks_mut(LANES).zip(self.first_row / LANES..) {
            let slice = Slice::at(self.pattern, index);
            let sums = <&mut Rows<T>>::try_from(&mut *out).unwrap_or(&mut last);
            // SAFETY: `new` was promised a whole matrix whose columns lie in `x`.
            unsafe {
                let values = self.values.as_ptr().add(slice.values);
                match slice.kind {
                    // Only a symmetric matrix's bands do not start with the slice's values and follow each other.
                    // Each way to prefetch gets a loop of its own, which spares a jump in each band.
                    DIAGONAL => match if slice.columns.first() == Some(&0) { prefetch } else { shared } {
                        Prefetch::Near => diagonal(simd, Prefetch::Near, &slice, values, self.x, sums),
                        Prefetch::Far => diagonal(simd, Prefetch::Far, &slice, values, self.x, sums),
                        Prefetch::Along => diagonal(simd, Prefetch::Along, &slice, values, self.x, sums),
                        Prefetch::Close => diagonal(simd, Prefetch::Close, &slice, values, self.x, sums),
                    },
                    NARROW => packed::<S, T, u16>(simd, prefetch, &slice, values, self.x.as_ptr(), sums),
                    _ => packed::<S, T, u32>(simd, prefetch, &slice, values, self.x.as_ptr(), sums),
                }
            }
            if out.len() < LANES {
                out.copy_from_slice(&last[..out.len()]);
            }
        }
    }
}

#[inline(always)]
fn spill<S: Simd, T: Entry>(sums: &Sums<T, S>, out: &mut Rows<T>) {
    for (k, &sum) in sums[..LANES / T::lanes::<S>()].iter().enumerate() {
        // SAFETY: these registers together hold `LANES` entries.
        unsafe { T::store::<S>(out.as_mut_ptr().cast::<T>().add(k * T::lanes::<S>()), sum) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{
        Arith,
        sliced::{
            Order,
            tests::{encode, random_columns},
        },
    };

    /// Rows of every length up to a limit, of which a few outlast the others.
    fn ragged_columns(rng: &mut fastrand::Rng, rows: usize, width: u32) -> Vec<Vec<u32>> {
        let (short, long) = (rng.usize(1..40), rng.usize(1..16));
        let mut row = |_| {
            (0..rng.usize(..short) << (3 * usize::from(rng.usize(..64) < long))).map(|_| rng.u32(..width)).collect()
        };
        (0..rows).map(&mut row).collect()
    }

    fn check<T: Entry>(simd: impl Simd) {
        let mut rng = fastrand::Rng::with_seed(7);
        for round in 0..24 {
            let (rows, width) = (rng.usize(..150), [1, 190, 70_000][round % 3]);
            let columns = [random_columns, ragged_columns][round / 12](&mut rng, rows, width);
            let mut part = || [f64::NAN, f64::INFINITY, -0.0].get(rng.usize(..200)).copied().unwrap_or(rng.f64());
            let mut number = |_| T::from_f64_parts(part(), part());
            let entries: Vec<Vec<T>> = columns.iter().map(|row| (0..row.len()).map(&mut number).collect()).collect();
            let x: Vec<T> = (0..width as usize).map(number).collect();
            let add = |sum, (&at, &entry): (&u32, &T)| T::apply(Arith::Fma, entry, x[at as usize], sum);
            let expected: Vec<T> =
                (0..rows).map(|i| columns[i].iter().zip(&entries[i]).fold(T::default(), add)).collect();
            for order in [Order::AsGiven, Order::LongestFirst] {
                let (pattern, values) = encode(rows, order, |i| (&columns[i][..], &entries[i][..])).unwrap();
                let mut out = vec![MaybeUninit::new(T::of_real(-1.0)); rows];
                // SAFETY: the matrix has these rows, and no column past `x`. Every entry of `out` is set.
                let found: Vec<T> = unsafe {
                    Product::new(&pattern, &values, &x, 0, &mut out).with_simd(simd);
                    out.iter().map(|sum| sum.assume_init()).collect()
                };
                assert_eq!(format!("{found:?}"), format!("{expected:?}"), "round {round}");
            }
        }
    }

    #[test]
    fn registers_of_every_width_sum_each_row_in_order() {
        fn both(simd: impl Simd) {
            check::<f32>(simd);
            check::<f64>(simd);
            check::<crate::Complex<f32>>(simd);
            check::<crate::Complex<f64>>(simd);
        }
        both(pulp::Scalar);
        both(pulp::Scalar128b);
        both(pulp::Scalar256b);
        both(pulp::Scalar512b);
    }
}
