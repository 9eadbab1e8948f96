//! The product of a slice whose bands lie along diagonals.

use pulp::Simd;

use super::{Entry, LANES, Prefetch, Rows, Slice, Sums, spill};

/// # Safety
/// `values` holds `LANES` entries from each band's offset on.
#[inline(always)]
pub(super) unsafe fn diagonal<S: Simd, T: Entry>(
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
    let neutral = T::splat(simd, T::from_f64_parts(-0.0, -0.0));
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
