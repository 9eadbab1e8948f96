//! Runs one thread's share of a pass, block by block, so that values pass from loop to loop in the L1 cache.

use std::{mem::MaybeUninit, ops::Range, slice};

use pulp::Arch;

use super::{
    Words,
    elementwise::{self, AddColumns, CHUNK, Operand},
    product::Product,
    program::{Place, Program},
    range_of,
    real::Entry,
    reduce,
};
use crate::{
    element::with_type,
    ir::{
        Node, Pass, Var,
        accumulate::Partial,
        sliced::{self, LANES},
    },
};

/// The most real numbers in a block.
const BLOCK: usize = 512;
/// How many entries of constants and temporaries fit on the stack.
const STACK: usize = 4096;

#[repr(align(64))]
struct Stack<T>([MaybeUninit<T>; STACK]);

/// A pass with all that its launch says about it.
#[derive(Clone, Copy)]
pub(super) struct Sweep<'a> {
    pub arch: Arch,
    pub pass: &'a Pass,
    pub program: &'a Program,
    pub words: Words<'a>,
    pub vars: &'a [f64],
    pub reproducible: bool,
}

/// The positions being run, and the memory for their temporaries.
struct Block<'a, T> {
    sweep: Sweep<'a>,
    start: usize,
    len: usize,
    constants: *mut T,
    temporaries: *mut T,
    stride: usize,
}

impl Sweep<'_> {
    fn scalar<T: Entry>(self, [real, imaginary]: [Var; 2]) -> T {
        T::from_f64_parts(self.vars[real], self.vars[imaginary])
    }

    /// The positions of `part`. With a sparse product, each part gets about as many of its entries.
    ///
    /// # Safety
    /// As for [`Cpu::run`](super::Cpu::run).
    pub unsafe fn range_of(self, parts: usize, part: usize) -> Range<usize> {
        let len = self.words.count(self.pass.len);
        let matrix = self.pass.nodes.iter().find_map(|node| match *node {
            // SAFETY: the launch has this pattern.
            Node::Product { pattern, .. } => Some(unsafe { self.words.array(pattern) }),
            _ => None,
        });
        let Some(pattern) = matrix else { return range_of(len, parts, part) };
        let cut = |part| sliced::balanced_cut(pattern, len, parts, part);
        cut(part)..cut(part + 1)
    }

    /// Runs the positions in `range`, which starts at a multiple of [`LANES`], and adds to `partials`.
    ///
    /// # Safety
    /// As for [`Cpu::run`](super::Cpu::run), and no other thread runs these positions.
    pub unsafe fn run<T: Entry>(self, range: Range<usize>, partials: &mut [Partial]) {
        let constants = self.program.constants.len() * CHUNK;
        let room = STACK.saturating_sub(constants) / self.program.temporaries.max(1);
        let stride = (room / LANES * LANES).clamp(LANES, BLOCK / T::DTYPE.parts());
        let needed = constants + stride * self.program.temporaries;
        let mut stack = MaybeUninit::<Stack<T>>::uninit();
        let mut heap = Vec::<T>::with_capacity(if needed > STACK { needed } else { 0 });
        let scratch = if needed > STACK { heap.as_mut_ptr() } else { stack.as_mut_ptr().cast() };

        // SAFETY: `scratch` has `needed` entries, and each block lies in the caller's range.
        unsafe {
            for (k, &var) in self.program.constants.iter().enumerate() {
                scratch.add(k * CHUNK).cast::<[T; CHUNK]>().write([self.scalar(var); CHUNK]);
            }
            let temporaries = scratch.add(constants);
            let mut block = Block { sweep: self, start: range.start, len: 0, constants: scratch, temporaries, stride };
            while block.start < range.end {
                block.len = stride.min(range.end - block.start);
                block.run(partials);
                block.start += stride;
            }
        }
    }
}

impl<T: Entry> Block<'_, T> {
    /// This block's part of an array of the launch.
    #[inline(always)]
    fn window<U>(&self, at: usize) -> *mut U {
        self.sweep.words.pointer::<U>(at).wrapping_add(self.start)
    }

    #[inline(always)]
    fn operand(&self, value: usize) -> Operand<T> {
        match self.sweep.program.places[value] {
            Place::Memory(at) => Operand { at: self.window(at), mask: !0 },
            Place::Temporary(slot) => Operand { at: self.temporaries.wrapping_add(slot * self.stride), mask: !0 },
            Place::Constant(k) => Operand { at: self.constants.wrapping_add(k * CHUNK), mask: 0 },
        }
    }

    unsafe fn run(&self, partials: &mut [Partial]) {
        let Sweep { arch, pass, program, reproducible, .. } = self.sweep;
        // SAFETY: each place has this block's entries, which its node has written by the time they are read.
        unsafe {
            for &value in &program.loops {
                self.evaluate(&pass.nodes[value], self.operand(value).at.cast_mut());
            }
            for (reduction, partial) in pass.reductions.iter().zip(partials) {
                let terms = |k: usize| {
                    slice::from_raw_parts(
                        self.operand(reduction.terms[k]).at.cast::<T::Summed>(),
                        self.len * T::DTYPE.parts(),
                    )
                };
                reduce::add_terms(arch, partial, reduction.fold, reproducible, terms(0), terms(1));
            }
            for store in &program.stores {
                let from = self.operand(store.value).at;
                with_type!(store.ty, U => elementwise::convert::<T, U>(arch, self.window(store.at), from, self.len));
            }
        }
    }

    #[inline]
    unsafe fn evaluate(&self, node: &Node, out: *mut T) {
        let Self { sweep: Sweep { arch, words, .. }, len, .. } = *self;
        // SAFETY: the launch's addresses are valid, and `out` is apart from all but element-wise operands.
        unsafe {
            let filled = |value: T| {
                slice::from_raw_parts_mut(out.cast::<MaybeUninit<T>>(), len).fill(MaybeUninit::new(value));
                slice::from_raw_parts_mut(out, len)
            };
            match *node {
                Node::Load { at, ty } => {
                    with_type!(ty, U => elementwise::convert::<U, T>(arch, out, self.window(at), len))
                }
                Node::Scalar(var) => _ = filled(self.sweep.scalar(var)),
                Node::Apply(op, [a, b, c]) => {
                    elementwise::apply(arch, op, out, [self.operand(a), self.operand(b), self.operand(c)], len);
                }
                Node::Gather { indices, source } => {
                    let indices = self.window::<u32>(indices);
                    let source = words.pointer::<T>(source.at);
                    (0..len).for_each(|i| out.add(i).write(*source.add(*indices.add(i) as usize)));
                }
                Node::Product { pattern, values, x } => {
                    let out = slice::from_raw_parts_mut(out.cast(), len);
                    let [values, x] = [values, x].map(|array| words.array(array));
                    arch.dispatch(Product::<T>::new(words.array(pattern), values, x, self.start, out));
                }
                Node::Combine { columns, weights } => {
                    let sum = filled(T::default());
                    let count = words.count(columns.count);
                    let term = |j: usize| {
                        let column = self.window::<T>(columns.at).add(j * words.count(columns.stride));
                        (*words.pointer::<T>(weights).add(j), slice::from_raw_parts(column, len))
                    };
                    for j in (0..count / 4).map(|group| 4 * group) {
                        arch.dispatch(AddColumns { sum, terms: [j, j + 1, j + 2, j + 3].map(term) });
                    }
                    (count / 4 * 4..count).for_each(|j| arch.dispatch(AddColumns { sum, terms: [term(j)] }));
                }
            }
        }
    }
}
