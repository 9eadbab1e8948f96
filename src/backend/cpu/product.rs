//! The product of a [`sliced`](crate::ir::sliced) matrix and a vector.

use std::mem::MaybeUninit;

use pulp::{Simd, WithSimd};

use super::{prefetch::Prefetch, real::Real};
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
    values: &'a [T],
    x: &'a [T],
    first_row: usize,
    out: &'a mut [MaybeUninit<T>],
}

impl<'a, T: Real> Product<'a, T> {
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

impl<T: Real> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (prefetch, shared) = (Prefetch::for_bytes(size_of_val(self.values)), Prefetch::for_diagonals());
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
fn spill<S: Simd, T: Real>(sums: &Sums<T, S>, out: &mut Rows<T>) {
    for (k, &sum) in sums[..LANES / T::lanes::<S>()].iter().enumerate() {
        // SAFETY: these registers together hold `LANES` entries.
        unsafe { T::store::<S>(out.as_mut_ptr().cast::<T>().add(k * T::lanes::<S>()), sum) };
    }
}

/// # Safety
/// `values` holds `LANES` entries from each band's offset on.
#[inline(always)]
unsafe fn diagonal<S: Simd, T: Real>(
    simd: S,
    prefetch: Prefetch,
    slice: &Slice<'_>,
    values: *const T,
    x: &[T],
    out: &mut Rows<T>,
) {
    let lanes = T::lanes::<S>();
    let mut sums: Sums<T, S> = [T::splat(simd, T::default()); LANES];
    // An unused lane's value is +0. Times this it adds -0, which changes no sum, not even a zero's sign.
    let neutral = T::splat(simd, T::narrow(-0.0));
    // The last band meets each entry of `x` first.
    slice.bands.last().inspect(|[base, _]| Prefetch::Near.band(x.as_ptr().wrapping_add(*base as usize)));
    Prefetch::Near.band(slice.bands.as_ptr());
    let mut edge = [T::default(); LANES];
    for (&[base, mask], &offset) in slice.bands.iter().zip(slice.columns) {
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
            let values = values.add(offset as usize);
            prefetch.band(values);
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

/// The next value and the next column of a packed slice.
struct Cursor<T, I> {
    values: *const T,
    columns: *const I,
}

// Each method needs as many entries left as it takes, and their columns to lie in `x`.
impl<T: Real, I: Copy + Into<u32>> Cursor<T, I> {
    #[inline(always)]
    unsafe fn gather(&self, x: *const T, entry: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *x.add((*self.columns.add(entry)).into() as usize) }
    }

    #[inline(always)]
    fn skip(&mut self, entries: usize) {
        (self.values, self.columns) = (self.values.wrapping_add(entries), self.columns.wrapping_add(entries));
    }

    #[inline(always)]
    fn look_ahead(&self, prefetch: Prefetch) {
        prefetch.band(self.values);
        Prefetch::Near.band(self.columns);
    }

    /// Adds one entry to a sum.
    #[inline(always)]
    unsafe fn take(&mut self, x: *const T, sum: &mut T) {
        // SAFETY: the caller's promise.
        *sum = unsafe { T::apply(Arith::Fma, *self.values, self.gather(x, 0), *sum) };
        self.skip(1);
    }

    /// Adds one entry to each lane of a register of sums.
    #[inline(always)]
    unsafe fn take_register<S: Simd>(&mut self, simd: S, x: *const T, sum: &mut T::Reg<S>) {
        let mut gathered = T::splat(simd, T::default());
        // SAFETY: the caller's promise, and `gathered` has this many lanes.
        unsafe {
            for lane in 0..T::lanes::<S>() {
                (&raw mut gathered).cast::<T>().add(lane).write(self.gather(x, lane));
            }
            *sum = T::fma(simd, T::load::<S>(self.values), gathered, *sum);
        }
        self.skip(T::lanes::<S>());
    }

    /// Takes the leading bands with this mask of `N` lanes, whose sums stay in registers meanwhile. Long
    /// rows would otherwise wait on a store and a load for each entry.
    #[inline(always)]
    unsafe fn take_run<const N: usize>(
        &mut self,
        x: *const T,
        mask: u32,
        bands: &mut &[[u32; 2]],
        out: &mut [T; LANES],
    ) {
        let (mut lanes, mut sums, mut rest) = ([0; N], [T::default(); N], mask);
        for (lane, sum) in lanes.iter_mut().zip(&mut sums) {
            *lane = rest.trailing_zeros() as usize % LANES;
            *sum = out[*lane];
            rest &= rest - 1;
        }
        while let [[base, next], later @ ..] = *bands
            && *next == mask
        {
            for sum in &mut sums {
                // SAFETY: the band has `N` entries.
                unsafe { self.take(x.add(*base as usize), sum) };
            }
            *bands = later;
        }
        for (lane, sum) in lanes.into_iter().zip(sums) {
            out[lane] = sum;
        }
    }
}

/// Bands that use every lane run in vector registers. The ragged rest goes entry by entry.
///
/// # Safety
/// The slice's columns are of type `I` and lie in `x`, and `values` are its values.
#[inline(always)]
unsafe fn packed<S: Simd, T: Real, I: Copy + Into<u32>>(
    simd: S,
    prefetch: Prefetch,
    slice: &Slice<'_>,
    values: *const T,
    x: *const T,
    out: &mut Rows<T>,
) {
    let mut sums: Sums<T, S> = [T::splat(simd, T::default()); LANES];
    let mut cursor = Cursor { values, columns: slice.columns.as_ptr().cast::<I>() };
    let mut bands = slice.bands;
    // SAFETY: there is one value and one column for each bit of the masks, and the cursor steps once a bit.
    // `spill` writes all of `out`.
    unsafe {
        while let [[base, u32::MAX], later @ ..] = bands {
            cursor.look_ahead(prefetch);
            for sum in &mut sums[..LANES / T::lanes::<S>()] {
                cursor.take_register(simd, x.add(*base as usize), sum);
            }
            bands = later;
        }
        spill::<S, T>(&sums, out);
        let out = &mut *out.as_mut_ptr().cast::<[T; LANES]>();
        while let &[[base, mut mask], ref later @ ..] = bands {
            cursor.look_ahead(prefetch);
            match mask.count_ones() {
                1 => cursor.take_run::<1>(x, mask, &mut bands, out),
                2 => cursor.take_run::<2>(x, mask, &mut bands, out),
                3 => cursor.take_run::<3>(x, mask, &mut bands, out),
                _ => {
                    while mask != 0 {
                        cursor.take(x.add(base as usize), &mut out[mask.trailing_zeros() as usize]);
                        mask &= mask - 1;
                    }
                    bands = later;
                }
            }
        }
    }
}
