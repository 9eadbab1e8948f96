//! The product of a slice that has a column index for each entry.

use std::mem::MaybeUninit;

use pulp::Simd;

use super::{Entry, LANES, Prefetch, Rows, Slice, Sums, spill};
use crate::ir::Arith;

/// As the bands of a ranked slice shorten, its loops drop this many lanes at a time.
const STEP: usize = LANES / 4;
/// This many rows that outlast the others are summed without vector registers.
const FEW: usize = 3;

/// The bands of a packed slice that are still to be added.
struct Cursor<'a, T, I> {
    bands: &'a [[u32; 2]],
    values: *const T,
    columns: *const I,
    x: *const T,
    prefetch: Prefetch,
}

// Each method needs the bands, values and columns to be those of an encoded slice, whose columns lie in `x`.
impl<T: Entry, I: Copy + Into<u32>> Cursor<'_, T, I> {
    /// Leaves a band with this mask, which has at most `most` entries.
    #[inline(always)]
    fn skip_band(&mut self, mask: u32, most: usize) {
        self.prefetch.entries(self.values, most);
        Prefetch::Near.entries(self.columns, most);
        self.pass_band(mask);
    }

    #[inline(always)]
    fn pass_band(&mut self, mask: u32) {
        self.bands = &self.bands[1..];
        self.values = self.values.wrapping_add(mask.count_ones() as usize);
        self.columns = self.columns.wrapping_add(mask.count_ones() as usize);
    }

    #[inline(always)]
    unsafe fn gather(&self, base: u32, entry: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.x.add(base as usize).add((*self.columns.add(entry)).into() as usize) }
    }

    /// `sum` plus the products of a register's worth of entries, from the band's `first` on.
    #[inline(always)]
    unsafe fn added<S: Simd>(&self, simd: S, base: u32, first: usize, sum: T::Reg<S>) -> T::Reg<S> {
        let mut gathered = T::splat(simd, T::default());
        // SAFETY: the caller's promise, and `gathered` has this many lanes.
        unsafe {
            for lane in 0..T::lanes::<S>() {
                (&raw mut gathered).cast::<T>().add(lane).write(self.gather(base, first + lane));
            }
            T::fma(simd, T::load::<S>(self.values.add(first)), gathered, sum)
        }
    }

    /// Takes the leading bands that use every lane.
    #[inline(always)]
    unsafe fn take_full<S: Simd>(&mut self, simd: S, sums: &mut Sums<T, S>) {
        let lanes = T::lanes::<S>();
        while let Some(&[base, u32::MAX]) = self.bands.first() {
            for (k, sum) in sums[..LANES / lanes].iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *sum = unsafe { self.added(simd, base, k * lanes, *sum) };
            }
            self.skip_band(u32::MAX, LANES);
        }
    }

    /// Takes the leading bands of a ranked slice that use more than `FULL` lanes, and at most a step more. Their
    /// last registers read past the band's end, and drop what they find there.
    #[inline(always)]
    unsafe fn take_ranked<S: Simd, const FULL: usize>(&mut self, simd: S, sums: &mut Sums<T, S>) {
        let lanes = T::lanes::<S>();
        // A register that is wider than a step takes these bands with the next step's.
        if !FULL.is_multiple_of(lanes) {
            return;
        }
        let most = FULL + STEP.max(lanes);
        while let Some(&[base, mask]) = self.bands.first()
            && mask >> FULL.max(FEW) != 0
        {
            for (k, sum) in sums[..most / lanes].iter_mut().enumerate() {
                // SAFETY: the caller's promise. What follows a ranked band has its base, or is spare.
                let added = unsafe { self.added(simd, base, k * lanes, *sum) };
                *sum = if k * lanes < FULL { added } else { T::blend(simd, mask, k * lanes, added, *sum) };
            }
            self.skip_band(mask, most);
        }
    }

    /// Takes the leading bands that use just the first `N` lanes. A register would mostly gather in vain.
    #[inline(always)]
    unsafe fn take_few<const N: usize>(&mut self, all: &mut [T; LANES]) {
        let mut sums: [T; N] = std::array::from_fn(|lane| all[lane]);
        while let Some(&[base, mask]) = self.bands.first()
            && mask == (1 << N) - 1
        {
            for (lane, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *sum = unsafe { T::apply(Arith::Fma, *self.values.add(lane), self.gather(base, lane), *sum) };
            }
            self.pass_band((1 << N) - 1);
        }
        all[..N].copy_from_slice(&sums);
    }

    /// Takes the other bands entry by entry. Only a simulated device has ragged slices that are not ranked.
    #[inline(always)]
    unsafe fn take_rest(&mut self, sums: &mut [T; LANES]) {
        while let Some(&[base, mask]) = self.bands.first() {
            for (entry, lane) in (0..LANES).filter(|lane| mask >> lane & 1 == 1).enumerate() {
                // SAFETY: the caller's promise.
                sums[lane] =
                    unsafe { T::apply(Arith::Fma, *self.values.add(entry), self.gather(base, entry), sums[lane]) };
            }
            self.skip_band(mask, LANES);
        }
    }
}

/// # Safety
/// The slice's columns are of type `I` and lie in `x`, and `values` are its values.
#[inline(always)]
pub(super) unsafe fn packed<S: Simd, T: Entry, I: Copy + Into<u32>>(
    simd: S,
    prefetch: Prefetch,
    slice: &Slice<'_>,
    values: *const T,
    x: *const T,
    out: &mut Rows<T>,
) {
    let mut sums: Sums<T, S> = [T::splat(simd, T::default()); LANES];
    let mut cursor = Cursor { bands: slice.bands, values, columns: slice.columns.as_ptr().cast::<I>(), x, prefetch };
    // SAFETY: the caller's promise. `spill` writes all of its rows.
    unsafe {
        cursor.take_full(simd, &mut sums);
        let Some(ranking) = slice.ranking else {
            spill::<S, T>(&sums, out);
            return cursor.take_rest(&mut *out.as_mut_ptr().cast());
        };
        cursor.take_ranked::<S, { 3 * STEP }>(simd, &mut sums);
        cursor.take_ranked::<S, { 2 * STEP }>(simd, &mut sums);
        cursor.take_ranked::<S, STEP>(simd, &mut sums);
        cursor.take_ranked::<S, 0>(simd, &mut sums);
        let mut by_lane = [MaybeUninit::uninit(); LANES];
        spill::<S, T>(&sums, &mut by_lane);
        let by_lane: &mut [T; LANES] = &mut *by_lane.as_mut_ptr().cast();
        cursor.take_few::<FEW>(by_lane);
        cursor.take_few::<2>(by_lane);
        cursor.take_few::<1>(by_lane);
        ranking.iter().zip(by_lane).for_each(|(&row, sum)| _ = out[usize::from(row) % LANES].write(*sum));
    }
}
