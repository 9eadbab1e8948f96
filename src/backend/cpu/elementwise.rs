//! The inner loops of element-wise arithmetic.

use pulp::Arch;

use super::real::Real;
use crate::ir::Arith;

/// How many entries a loop takes at a time, and so how often a constant operand repeats its value.
pub(super) const CHUNK: usize = 16;

/// The entry at position `i` is `at[i & mask]`, so one loop serves arrays and constants without a branch.
#[derive(Clone, Copy)]
pub(super) struct Operand<T> {
    pub at: *const T,
    pub mask: usize,
}

/// Reads each chunk before it writes it, so the compiler vectorises with no proof that arrays are apart.
#[inline(always)]
unsafe fn sweep<T: Real>(out: *mut T, operands: [Operand<T>; 3], len: usize, op: impl Fn(T, T, T) -> T) {
    let [a, b, c] = operands;
    let mut i = 0;
    // SAFETY: every position is below `len`, as `apply` asks.
    unsafe {
        while len - i >= CHUNK {
            let chunk = |operand: Operand<T>| operand.at.add(i & operand.mask).cast::<[T; CHUNK]>().read();
            let (mut a, b, c) = (chunk(a), chunk(b), chunk(c));
            for lane in 0..CHUNK {
                a[lane] = op(a[lane], b[lane], c[lane]);
            }
            out.add(i).cast::<[T; CHUNK]>().write(a);
            i += CHUNK;
        }
        while i < len {
            out.add(i).write(op(*a.at.add(i & a.mask), *b.at.add(i & b.mask), *c.at.add(i & c.mask)));
            i += 1;
        }
    }
}

/// `out[i] = op(operands[i])`
///
/// # Safety
/// `out` and each array operand have `len` entries, and a constant has [`CHUNK`]. An operand is either
/// `out` itself or apart from it.
pub(super) unsafe fn apply<T: Real>(arch: Arch, op: Arith, out: *mut T, operands: [Operand<T>; 3], len: usize) {
    macro_rules! one_loop_each {
        ($($op:ident)*) => {
            match op {
                $(Arith::$op => arch.dispatch(
                    #[inline(always)]
                    // SAFETY: the caller's promise.
                    move || unsafe { sweep(out, operands, len, #[inline(always)] |a, b, c| T::apply(Arith::$op, a, b, c)) },
                ),)*
            }
        };
    }
    one_loop_each!(Copy Neg Abs Sqrt Add Sub Mul Div Scale Min Max Less LessEqual Equal Fma Select);
}

/// `out[i] = from[i]`, converted.
///
/// # Safety
/// Both have `len` entries, and they are apart unless they are one array of one type.
pub(super) unsafe fn convert<From: Real, To: Real>(arch: Arch, out: *mut To, from: *const From, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if From::DTYPE == To::DTYPE {
            return out.copy_from(from.cast(), len);
        }
        arch.dispatch(
            #[inline(always)]
            move || (0..len).for_each(|i| out.add(i).write(To::narrow((*from.add(i)).widen()))),
        );
    }
}
