//! The product of a [`sliced`](crate::ir::sliced) matrix and a vector.

use std::{mem::MaybeUninit, slice};

use pulp::{Simd, WithSimd};

use super::real::Real;
use crate::ir::{
    Arith,
    sliced::{DIAGONAL, LANES, NARROW, Slice},
};

/// The sums of a slice. Only the first `LANES / lanes` registers are used, and the compiler drops the rest.
type Sums<T, S> = [<T as Real>::Reg<S>; LANES];

/// Where the results of a slice go.
type Rows<T> = [MaybeUninit<T>; LANES];

/// Some rows of a product, starting at a slice's first.
pub(super) struct Product<'a, T> {
    pattern: &'a [u32],
    values: *const T,
    x: &'a [T],
    first_row: usize,
    out: &'a mut [MaybeUninit<T>],
}

impl<'a, T: Real> Product<'a, T> {
    /// # Safety
    /// `pattern` and `values` are one encoded matrix that has the rows asked for and no column past `x`.
    pub unsafe fn new(
        pattern: &'a [u32],
        values: *const T,
        x: &'a [T],
        first_row: usize,
        out: &'a mut [MaybeUninit<T>],
    ) -> Self {
        Self { pattern, values, x, first_row, out }
    }
}

impl<T: Real> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let mut last = [MaybeUninit::uninit(); LANES];
        for (out, index) in self.out.chunks_mut(LANES).zip(self.first_row / LANES..) {
            let slice = Slice::at(self.pattern, index);
            let sums = <&mut Rows<T>>::try_from(&mut *out).unwrap_or(&mut last);
            // SAFETY: `new` was promised a whole matrix whose columns lie in `x`.
            unsafe {
                let values = self.values.add(slice.values);
                match slice.kind {
                    DIAGONAL => diagonal(simd, slice.bands, values, self.x, sums),
                    NARROW => packed::<S, T, u16>(simd, &slice, values, self.x.as_ptr(), sums),
                    _ => packed::<S, T, u32>(simd, &slice, values, self.x.as_ptr(), sums),
                }
            }
            if out.len() < LANES {
                out.copy_from_slice(&last[..out.len()]);
            }
        }
    }
}

#[inline(always)]
fn spill<S: Simd, T: Real>(sums: &Sums<T, S>, out: &mut Rows<T>) {
    for (k, &sum) in sums[..LANES / T::lanes::<S>()].iter().enumerate() {
        // SAFETY: these registers together hold `LANES` entries.
        unsafe { T::store::<S>(out.as_mut_ptr().cast::<T>().add(k * T::lanes::<S>()), sum) };
    }
}

/// # Safety
/// `values` holds `LANES` entries for each band.
#[inline(always)]
unsafe fn diagonal<S: Simd, T: Real>(simd: S, bands: &[[u32; 2]], values: *const T, x: &[T], out: &mut Rows<T>) {
    let lanes = T::lanes::<S>();
    let mut sums: Sums<T, S> = [T::splat(simd, T::default()); LANES];
    // An unused lane's value is +0. Times this it adds -0, which changes no sum, not even a zero's sign.
    let neutral = T::splat(simd, T::narrow(-0.0));
    let mut edge = [T::default(); LANES];
    for (band, &[base, mask]) in bands.iter().enumerate() {
        let window = match x.get(base as usize..base as usize + LANES) {
            Some(window) => window.as_ptr(),
            None => {
                for (lane, entry) in (0..).zip(&mut edge) {
                    *entry = x.get(base.wrapping_add(lane) as usize).copied().unwrap_or_default();
                }
                edge.as_ptr()
            }
        };
        // SAFETY: the band's values and the window both have `LANES` entries.
        unsafe {
            let values = values.add(band * LANES);
            if mask == u32::MAX {
                for (k, sum) in sums[..LANES / lanes].iter_mut().enumerate() {
                    *sum = T::fma(simd, T::load::<S>(values.add(k * lanes)), T::load::<S>(window.add(k * lanes)), *sum);
                }
            } else {
                for (k, sum) in sums[..LANES / lanes].iter_mut().enumerate() {
                    let x = T::blend(simd, mask, k * lanes, T::load::<S>(window.add(k * lanes)), neutral);
                    *sum = T::fma(simd, T::load::<S>(values.add(k * lanes)), x, *sum);
                }
            }
        }
    }
    spill::<S, T>(&sums, out);
}

/// Bands that use every lane run in registers. The ragged rest goes entry by entry.
///
/// # Safety
/// The slice's columns are of type `I` and lie in `x`, and `values` are its values.
#[inline(always)]
unsafe fn packed<S: Simd, T: Real, I: Copy + Into<u32>>(
    simd: S,
    slice: &Slice<'_>,
    mut values: *const T,
    x: *const T,
    out: &mut Rows<T>,
) {
    let lanes = T::lanes::<S>();
    let mut sums: Sums<T, S> = [T::splat(simd, T::default()); LANES];
    let mut columns = slice.columns.as_ptr().cast::<I>();
    let mut bands = slice.bands;
    // SAFETY: there is one value and one column for each bit of the masks, and both pointers step once a bit.
    unsafe {
        while let [[base, u32::MAX], rest @ ..] = bands {
            let x = x.add(*base as usize);
            for sum in &mut sums[..LANES / lanes] {
                let mut gathered = T::splat(simd, T::default());
                for (lane, entry) in slice::from_raw_parts_mut((&raw mut gathered).cast(), lanes).iter_mut().enumerate()
                {
                    *entry = *x.add((*columns.add(lane)).into() as usize);
                }
                *sum = T::fma(simd, T::load::<S>(values), gathered, *sum);
                (values, columns) = (values.add(lanes), columns.add(lanes));
            }
            bands = rest;
        }
        spill::<S, T>(&sums, out);
        for &[base, mut mask] in bands {
            let x = x.add(base as usize);
            while mask != 0 {
                let sum = out[mask.trailing_zeros() as usize].assume_init_mut();
                *sum = T::apply(Arith::Fma, *values, *x.add((*columns).into() as usize), *sum);
                (values, columns, mask) = (values.add(1), columns.add(1), mask & (mask - 1));
            }
        }
    }
}
