//! Stand-alone axpy, dot and norm, which skip the interpreter.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};

use super::{Cpu, real::Real, reduce, share_of};
use crate::{
    Element, Error, Result,
    element::{Number, with_real_type},
    ir::{
        Arith, Fold,
        accumulate::{MEDIUM, Partial},
    },
};

/// `y = fma(a, x, y)`
struct Axpy<'a, T>(T, &'a [T], &'a mut [T]);

impl<T: Real> WithSimd for Axpy<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(a, x, y) = self;
        let len = x.len().min(y.len());
        let lanes = T::lanes::<S>();
        let factor = T::splat(simd, a);
        // Stores that straddle cache lines are slow, so a long loop starts where `y` is aligned.
        let head = if len >= 512 { y.as_ptr().align_offset(size_of::<T::Reg<S>>()).min(lanes) } else { 0 };
        let mut at = head;
        // All of a round's loads come before its stores, because a load stalls behind a recent store to the same
        // offset in another page (4K aliasing).
        macro_rules! rounds {
            ($registers:literal) => {
                while len - at >= $registers * lanes {
                    let (x, y) = (x.as_ptr().wrapping_add(at), y.as_mut_ptr().wrapping_add(at));
                    let mut sums = [factor; $registers];
                    // SAFETY: the loop's condition leaves room in both slices.
                    unsafe {
                        for (k, sum) in sums.iter_mut().enumerate() {
                            *sum = T::fma(simd, factor, T::load::<S>(x.add(k * lanes)), T::load::<S>(y.add(k * lanes)));
                        }
                        for (k, sum) in sums.iter().enumerate() {
                            T::store::<S>(y.add(k * lanes), *sum);
                        }
                    }
                    at += $registers * lanes;
                }
            };
        }
        rounds!(8);
        rounds!(1);
        for i in (0..head).chain(at..len) {
            y[i] = T::apply(Arith::Fma, a, x[i], y[i]);
        }
    }
}

#[inline]
fn same_length(what: &str, x: usize, y: usize) -> Result<()> {
    #[cold]
    fn mismatch(what: &str, x: usize, y: usize) -> Error {
        Error::mismatch(format!("{what}: the vectors have {x} and {y} entries"))
    }
    if x == y { Ok(()) } else { Err(mismatch(what, x, y)) }
}

/// The `part`th piece of `x`.
fn piece_of<T>(x: &[T], piece: usize, part: usize) -> &[T] {
    x.chunks(piece).nth(part).unwrap_or_default()
}

impl Cpu {
    /// `y = a * x + y`, rounded once.
    #[inline]
    pub(crate) fn axpy<T: Element>(&self, a: T, x: &[T], y: &mut [T]) -> Result<()> {
        same_length("axpy", x.len(), y.len())?;
        with_real_type!(T::DTYPE, R => {
            let work = Axpy::<R>(R::narrow(a.widen()), cast_slice(x), cast_slice_mut(y));
            match self.parts(size_of_val(x)) {
                1 => self.arch.dispatch(work),
                parts => self.shared_axpy(parts, work),
            }
        });
        Ok(())
    }

    #[inline(never)]
    fn shared_axpy<T: Real>(&self, parts: usize, Axpy(a, x, y): Axpy<'_, T>) {
        let arch = self.arch;
        let piece = share_of(x.len(), parts);
        self.threads.share(parts, y, piece, move |part, y| arch.dispatch(Axpy(a, piece_of(x, piece, part), y)));
    }

    #[inline]
    pub(crate) fn dot<T: Element>(&self, x: &[T], y: &[T]) -> Result<f64> {
        same_length("dot", x.len(), y.len())?;
        Ok(with_real_type!(T::DTYPE, R => match self.parts(size_of_val(x)) {
            1 => reduce::dot::<R>(self.arch, cast_slice(x), cast_slice(y)),
            parts => self.shared_dot::<R>(parts, cast_slice(x), cast_slice(y)),
        }))
    }

    #[inline(never)]
    fn shared_dot<T: Real>(&self, parts: usize, x: &[T], y: &[T]) -> f64 {
        let arch = self.arch;
        let piece = share_of(x.len(), parts);
        let mut sum = 0.0;
        self.threads.gather(
            parts,
            move |part, result| result[0] = reduce::dot(arch, piece_of(x, piece, part), piece_of(y, piece, part)),
            |result| sum += result[0],
        );
        sum
    }

    /// The 2-norm, free of overflow and underflow.
    #[inline]
    pub(crate) fn norm<T: Element>(&self, x: &[T]) -> Result<f64> {
        Ok(with_real_type!(T::DTYPE, R => match self.parts(size_of_val(x)) {
            1 => match reduce::squares::<R>(self.arch, cast_slice(x)) {
                (MEDIUM, sum) => sum.sqrt(),
                (size, sum) => {
                    let mut partial = Partial::empty(Fold::Norm);
                    partial.parts[size].plain = sum;
                    partial.value(Fold::Norm)
                }
            },
            parts => self.shared_norm::<R>(parts, cast_slice(x)),
        }))
    }

    #[inline(never)]
    fn shared_norm<T: Real>(&self, parts: usize, x: &[T]) -> f64 {
        let arch = self.arch;
        let piece = share_of(x.len(), parts);
        let mut partial = Partial::empty(Fold::Norm);
        self.threads.gather(
            parts,
            move |part, result| {
                let (size, sum) = reduce::squares(arch, piece_of(x, piece, part));
                (result[0], result[1]) = (size as f64, sum);
            },
            |result| partial.parts[result[0] as usize].plain += result[1],
        );
        partial.value(Fold::Norm)
    }
}
