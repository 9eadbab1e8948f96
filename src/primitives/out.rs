//! An array that all threads of a kernel write, as the host sees it.

use std::{
    marker::PhantomData,
    slice,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use bytemuck::{Pod, cast};

/// An array of which a kernel sets every entry before it reads it. `T` is one or two words of 4 or 8 bytes.
///
/// Relaxed atomic loads and stores are plain ones to the processor, and let threads share it without `unsafe`.
#[derive(Clone, Copy)]
pub(crate) struct Out<'a, T> {
    narrow: &'a [AtomicU32],
    wide: &'a [AtomicU64],
    entry: PhantomData<T>,
}

/// An array whose earlier entries the kernel needs. Those of a new array are zero.
pub(crate) type InOut<'a, T> = Out<'a, T>;

/// The same, for a kernel that cuts it up among the host's threads by itself. A plain `&mut [T]` is as an [`Out`].
pub(crate) type Update<'a, T> = &'a mut [T];

impl<'a, T: Pod> Out<'a, T> {
    pub fn new(entries: &'a mut [T]) -> Self {
        let mut out = Self { narrow: &[], wide: &[], entry: PhantomData };
        let words = size_of_val(entries) / align_of::<T>();
        // SAFETY: the atomics have the size and the alignment of a word, any bits are a `T`, and the borrow is exclusive.
        unsafe {
            match align_of::<T>() {
                4 => out.narrow = slice::from_raw_parts(entries.as_mut_ptr().cast(), words),
                8 => out.wide = slice::from_raw_parts(entries.as_mut_ptr().cast(), words),
                _ => {}
            }
        }
        out
    }

    #[inline(always)]
    pub fn get(self, at: usize) -> T {
        match (align_of::<T>(), size_of::<T>()) {
            (4, 4) => cast(self.narrow[at].load(Relaxed)),
            (4, _) => cast([self.narrow[2 * at].load(Relaxed), self.narrow[2 * at + 1].load(Relaxed)]),
            (_, 8) => cast(self.wide[at].load(Relaxed)),
            _ => cast([self.wide[2 * at].load(Relaxed), self.wide[2 * at + 1].load(Relaxed)]),
        }
    }

    #[inline(always)]
    pub fn set(self, at: usize, value: T) {
        match (align_of::<T>(), size_of::<T>()) {
            (4, 4) => self.narrow[at].store(cast(value), Relaxed),
            (4, _) => (0..2).for_each(|k| self.narrow[2 * at + k].store(cast::<T, [u32; 2]>(value)[k], Relaxed)),
            (_, 8) => self.wide[at].store(cast(value), Relaxed),
            _ => (0..2).for_each(|k| self.wide[2 * at + k].store(cast::<T, [u64; 2]>(value)[k], Relaxed)),
        }
    }
}

impl Out<'_, u32> {
    /// Adds atomically, and returns what was there.
    #[inline(always)]
    pub fn fetch_add(self, at: usize, value: u32) -> u32 {
        self.narrow[at].fetch_add(value, Relaxed)
    }

    /// Makes an entry at least `value`, atomically.
    #[inline(always)]
    pub fn raise(self, at: usize, value: u32) {
        if self.get(at) < value {
            self.narrow[at].fetch_max(value, Relaxed);
        }
    }
}
