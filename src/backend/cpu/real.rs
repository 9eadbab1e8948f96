//! The numbers behind one interface to vector registers.

use num_complex::Complex;
use pulp::Simd;

use crate::{Element, Number, ir::Arith};

pub(super) trait Entry: Number {
    /// [`Number::Part`], as a type that can be summed.
    type Summed: Real;
    /// A vector register of these numbers.
    type Reg<S: Simd>: bytemuck::Pod;

    fn apply(op: Arith, a: Self, b: Self, c: Self) -> Self;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Reg<S>;

    fn fma<S: Simd>(simd: S, a: Self::Reg<S>, b: Self::Reg<S>, c: Self::Reg<S>) -> Self::Reg<S>;

    /// Lane `l` of `a` where `mask` has bit `first + l`, and of `b` elsewhere. The lanes lie below bit 32.
    fn blend<S: Simd>(simd: S, mask: u32, first: usize, a: Self::Reg<S>, b: Self::Reg<S>) -> Self::Reg<S>;

    /// How many numbers a register holds.
    #[inline(always)]
    fn lanes<S: Simd>() -> usize {
        const { size_of::<Self::Reg<S>>() / size_of::<Self>() }
    }

    /// # Safety
    /// A register's worth of entries from `at` can be read.
    #[inline(always)]
    unsafe fn load<S: Simd>(at: *const Self) -> Self::Reg<S> {
        // SAFETY: the caller's promise.
        unsafe { at.cast::<Self::Reg<S>>().read_unaligned() }
    }

    /// # Safety
    /// A register's worth of entries from `at` can be written.
    #[inline(always)]
    unsafe fn store<S: Simd>(at: *mut Self, value: Self::Reg<S>) {
        // SAFETY: the caller's promise.
        unsafe { at.cast::<Self::Reg<S>>().write_unaligned(value) }
    }
}

/// What sums need. Those of complex numbers are taken over their parts.
pub(super) trait Real: Entry + Element {
    fn add<S: Simd>(simd: S, a: Self::Reg<S>, b: Self::Reg<S>) -> Self::Reg<S>;
    fn total<S: Simd>(simd: S, a: Self::Reg<S>) -> Self;
}

macro_rules! entry {
    ($number:ty, $reg:ident, $apply:ident, $splat:ident, $fma:ident;
     $part:ty, $bits:ty, $splat_bits:ident, $and:ident, $equal:ident, $select:ident) => {
        impl Entry for $number {
            type Summed = $part;
            type Reg<S: Simd> = S::$reg;

            #[inline(always)]
            fn apply(op: Arith, a: Self, b: Self, c: Self) -> Self {
                op.$apply(a, b, c)
            }

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$reg {
                simd.$splat(value)
            }

            #[inline(always)]
            fn fma<S: Simd>(simd: S, a: S::$reg, b: S::$reg, c: S::$reg) -> S::$reg {
                simd.$fma(a, b, c)
            }

            #[inline(always)]
            fn blend<S: Simd>(simd: S, mask: u32, first: usize, a: S::$reg, b: S::$reg) -> S::$reg {
                const PARTS: usize = size_of::<$number>() / size_of::<$part>();
                static BITS: [$bits; 32 * PARTS] = {
                    let (mut bits, mut place) = ([0; _], 0);
                    while place < bits.len() {
                        bits[place] = 1 << (place / PARTS);
                        place += 1;
                    }
                    bits
                };
                if Self::lanes::<S>() == 1 {
                    return if mask >> first & 1 == 1 { a } else { b };
                }
                let bits = &BITS[first * PARTS..][..Self::lanes::<S>() * PARTS];
                let bits = bytemuck::pod_read_unaligned(bytemuck::cast_slice(bits));
                let is_set = simd.$equal(simd.$and(simd.$splat_bits(mask.into()), bits), bits);
                bytemuck::cast(simd.$select(is_set, bytemuck::cast(a), bytemuck::cast(b)))
            }
        }
    };
}

#[rustfmt::skip]
entry!(f32, f32s, on_f32, splat_f32s, mul_add_f32s; f32, u32, splat_u32s, and_u32s, equal_u32s, select_f32s);
#[rustfmt::skip]
entry!(f64, f64s, on_f64, splat_f64s, mul_add_f64s; f64, u64, splat_u64s, and_u64s, equal_u64s, select_f64s);
#[rustfmt::skip]
entry!(Complex<f32>, c32s, on_c32, splat_c32s, mul_add_c32s; f32, u32, splat_u32s, and_u32s, equal_u32s, select_f32s);
#[rustfmt::skip]
entry!(Complex<f64>, c64s, on_c64, splat_c64s, mul_add_c64s; f64, u64, splat_u64s, and_u64s, equal_u64s, select_f64s);

macro_rules! real {
    ($float:ty, $add:ident, $total:ident) => {
        impl Real for $float {
            #[inline(always)]
            fn add<S: Simd>(simd: S, a: Self::Reg<S>, b: Self::Reg<S>) -> Self::Reg<S> {
                simd.$add(a, b)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, a: Self::Reg<S>) -> Self {
                simd.$total(a)
            }
        }
    };
}

real!(f32, add_f32s, reduce_sum_f32s);
real!(f64, add_f64s, reduce_sum_f64s);
