//! The inner loops of element-wise arithmetic.
//!
//! Each is a type of its own, because a closure does not reliably inherit the instruction set of a dispatch.

use pulp::{Arch, Simd, WithSimd};

use super::real::Entry;
use crate::ir::Arith;

/// How many entries a loop takes at a time, and so how often a constant operand repeats its value.
pub(super) const CHUNK: usize = 16;

/// The entry at position `i` is `at[i & mask]`, so one loop serves arrays and constants without a branch.
#[derive(Clone, Copy)]
pub(super) struct Operand<T> {
    pub at: *const T,
    pub mask: usize,
}

/// The arguments of [`apply`], with the operation as a constant.
struct Apply<T, const OP: usize>(*mut T, [Operand<T>; 3], usize);

impl<T: Entry, const OP: usize> WithSimd for Apply<T, OP> {
    type Output = ();

    /// Reads each chunk before it writes it, so the compiler vectorises with no proof that arrays are apart.
    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self(out, [a, b, c], len) = self;
        let op = const { OPS[OP] };
        let mut i = 0;
        // SAFETY: every position is below `len`, as `apply` asks.
        unsafe {
            while len - i >= CHUNK {
                let chunk = |operand: Operand<T>| operand.at.add(i & operand.mask).cast::<[T; CHUNK]>().read();
                let (mut a, b, c) = (chunk(a), chunk(b), chunk(c));
                for lane in 0..CHUNK {
                    a[lane] = T::apply(op, a[lane], b[lane], c[lane]);
                }
                out.add(i).cast::<[T; CHUNK]>().write(a);
                i += CHUNK;
            }
            while i < len {
                out.add(i).write(T::apply(op, *a.at.add(i & a.mask), *b.at.add(i & b.mask), *c.at.add(i & c.mask)));
                i += 1;
            }
        }
    }
}

macro_rules! one_loop_each {
    ($($op:ident)*) => {
        /// Every operation, at the index of its discriminant.
        pub(super) const OPS: [Arith; 26] = {
            let mut ops = [Arith::Copy; 26];
            $(ops[Arith::$op as usize] = Arith::$op;)*
            ops
        };

        /// `out[i] = op(operands[i])`
        ///
        /// # Safety
        /// `out` and each array operand have `len` entries, and a constant has [`CHUNK`]. An operand is
        /// either `out` itself or apart from it.
        pub(super) unsafe fn apply<T: Entry>(arch: Arch, op: Arith, out: *mut T, operands: [Operand<T>; 3], len: usize) {
            match op {
                $(Arith::$op => arch.dispatch(Apply::<T, { Arith::$op as usize }>(out, operands, len)),)*
            }
        }
    };
}

one_loop_each!(Copy Neg Abs Sqrt Add Sub Mul Div Scale Min Max Less LessEqual Equal Fma Select Exp Log Pow
    Conj Real Imaginary Compose TimesI Modulus RealQuotient);

/// The arguments of [`convert`].
struct Convert<From, To>(*mut To, *const From, usize);

impl<From: Entry, To: Entry> WithSimd for Convert<From, To> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for i in 0..self.2 {
            // SAFETY: `convert` was promised this many entries.
            unsafe {
                let [real, imaginary] = (*self.1.add(i)).f64_parts();
                self.0.add(i).write(To::from_f64_parts(real, imaginary));
            }
        }
    }
}

/// `out[i] = from[i]`, converted.
///
/// # Safety
/// Both have `len` entries, and they are apart unless they are one array of one type.
pub(super) unsafe fn convert<From: Entry, To: Entry>(arch: Arch, out: *mut To, from: *const From, len: usize) {
    if From::DTYPE == To::DTYPE {
        // SAFETY: the caller's promise.
        unsafe { out.copy_from(from.cast(), len) }
    } else {
        arch.dispatch(Convert(out, from, len));
    }
}

/// `sum += weights[j] * columns[j]`, by fused multiply-adds in order. Several columns at once keep more
/// cache lines in flight than one.
pub(super) struct AddColumns<'a, T, const N: usize> {
    pub sum: &'a mut [T],
    pub terms: [(T, &'a [T]); N],
}

impl<T: Entry, const N: usize> WithSimd for AddColumns<'_, T, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { sum, mut terms } = self;
        for (_, column) in &mut terms {
            *column = &column[..sum.len()];
        }
        for (i, sum) in sum.iter_mut().enumerate() {
            let mut value = *sum;
            for (weight, column) in terms {
                value = T::apply(Arith::Fma, column[i], weight, value);
            }
            *sum = value;
        }
    }
}
