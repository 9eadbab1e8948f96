//! Compressed rows of small dense blocks, on a device, and the operations that multigrid and [`DeviceCsr`] share.
//!
//! [`DeviceCsr`]: super::DeviceCsr

use std::{ops::Range, sync::Arc};

use super::{
    kernels,
    patterns::{product_pattern, scratch, transposed_pattern},
};
use crate::{Element, Number, Queue, Result, Vector, VectorMut, VectorRef, primitives::Pattern};

/// A matrix of blocks of `shape[0]` by `shape[1]`. Its values lie line by line, as they would without blocks.
pub(crate) struct Blocks<T> {
    pub pattern: Arc<Pattern>,
    pub shape: [usize; 2],
    pub values: Vector<T>,
}

#[derive(Clone, Copy)]
pub(crate) struct BlocksRef<'a, T> {
    pub pattern: &'a Arc<Pattern>,
    pub shape: [usize; 2],
    pub values: VectorRef<'a, T>,
}

impl<T: Number> Blocks<T> {
    /// The values get their memory when they are first used.
    pub fn zeros(pattern: Arc<Pattern>, shape: [usize; 2]) -> Result<Self> {
        let values = pattern.columns.queue().zeros(pattern.rows.entries * shape[0] * shape[1])?;
        Ok(Self { pattern, shape, values })
    }

    pub fn view(&self) -> BlocksRef<'_, T> {
        BlocksRef { pattern: &self.pattern, shape: self.shape, values: self.values.view() }
    }

    /// Sets the values to those of `a`'s transpose, whose pattern it has from row `first` on.
    pub fn set_to_transpose(&mut self, a: BlocksRef<'_, T>, first: usize) -> Result<()> {
        let [r, c] = a.shape;
        let pattern = &*self.pattern;
        kernels::transpose_values(
            pattern.rows.heavy_items(1),
            &**a.pattern,
            &a.values,
            r,
            c,
            first,
            pattern,
            &mut self.values,
        )
    }
}

/// The part of a product of matrices that one launch computes.
pub(crate) struct Share {
    /// The result's rows, with which the output starts.
    pub rows: Range<usize>,
    /// The rows of the right factor, with which its values start. Unless they are its first, the product is added.
    pub inner: Range<usize>,
}

/// `a` times `b`, on the pattern that [`product_pattern`] gave for them.
pub(crate) fn multiply_matrices<L: Element, R: Element>(
    a: BlocksRef<'_, L>,
    b: BlocksRef<'_, R>,
    result: &Pattern,
    Share { rows, inner }: Share,
    out: &mut Vector<f64>,
) -> Result<()> {
    let ([r, n], [_, c]) = (a.shape, b.shape);
    // A GPU's group should cover most rows of `b` at once, and its shared memory most rows of the result.
    let slots = (192 / (8 * c + 4)).min(8);
    let lanes = (5 * b.pattern.rows.mean() / 4).max((2 * result.rows.mean()).div_ceil(slots));
    kernels::multiply_matrices(
        result.rows.items(r).lanes(lanes),
        &**a.pattern,
        &a.values,
        &**b.pattern,
        &b.values,
        r,
        n,
        c,
        result,
        rows.start,
        rows.end,
        inner.start,
        inner.end,
        result.width,
        &mut scratch(&result.rows, result.width)?,
        out,
    )
}

/// A vector and its factor.
pub(crate) type Term<'a, T> = (f64, VectorRef<'a, T>);

/// At most two terms, made up with zero times `any`.
pub(super) fn two_terms<'a, T: Number>(terms: &[Term<'a, T>], any: VectorRef<'a, T>) -> [Term<'a, T>; 2] {
    [0, 1].map(|k| terms.get(k).copied().unwrap_or((0.0, any)))
}

impl<T: Number> BlocksRef<'_, T> {
    pub fn queue(&self) -> &Queue {
        self.values.queue()
    }

    /// Counted without blocks, as are the columns.
    pub fn rows(self) -> usize {
        self.pattern.rows.count() * self.shape[0]
    }

    pub fn columns(self) -> usize {
        self.pattern.width * self.shape[1]
    }

    pub fn bytes(self) -> usize {
        self.pattern.bytes() + self.values.len() * size_of::<T>()
    }

    /// Whether the CPU has a product of its own for a single vector and these blocks.
    pub fn has_cpu_product(self) -> bool {
        !T::IS_COMPLEX && matches!(self.shape, [1, 1] | [3 | 6, 3 | 6])
    }

    /// Sets `y` to the matrix times `x`, plus at most two other terms, on `y`'s queue. The lengths must fit.
    pub fn multiply<V: Number<Wide = T::Wide>>(
        self,
        x: Term<'_, V>,
        others: &[Term<'_, V>],
        y: VectorMut<'_, V>,
    ) -> Result<()> {
        assert_eq!(x.1.len(), self.columns());
        self.multiply_from(0, 1, x, others, y)
    }

    /// The same for `width` [interleaved](super::columns) vectors, where `x` has only some of the columns of blocks, from
    /// `first` on. Rows that name others are wrong.
    pub fn multiply_from<V: Number<Wide = T::Wide>>(
        self,
        first: usize,
        width: usize,
        (alpha, x): Term<'_, V>,
        others: &[Term<'_, V>],
        mut y: VectorMut<'_, V>,
    ) -> Result<()> {
        let lengths_fit = others.iter().map(|(_, u)| u.len()).chain([y.len()]).all(|n| n == self.rows() * width);
        assert!(lengths_fit && (!x.is_empty() || self.values.is_empty()));
        let [(beta, u), (gamma, v)] = two_terms(others, x);
        let [r, c] = self.shape;
        let queue = y.queue().clone();
        let items = self.pattern.rows.items(r).on(&queue).for_vectors(1, width);
        let (shift, last) = ((first as u32).wrapping_neg(), (x.len() / (c * width)).saturating_sub(1) as u32);
        let (a, on_cpu) = (&**self.pattern, queue.takes_cpu_forms());
        if width == 1 && !(on_cpu && self.has_cpu_product()) {
            return kernels::multiply(
                items,
                a,
                &self.values,
                r,
                c,
                shift,
                last,
                alpha,
                &x,
                beta,
                &u,
                gamma,
                &v,
                &mut y,
            );
        }
        assert!(!T::IS_COMPLEX, "a complex matrix takes its vectors one by one");
        let (values, y) = (&self.values.as_real(), &mut y.as_real_mut());
        let [x, u, v] = [&x, &u, &v].map(VectorRef::as_real);
        if width == 1 {
            return kernels::multiply_on_cpu(items, a, values, r, c, shift, last, alpha, &x, beta, &u, gamma, &v, y);
        }
        let multiply = if on_cpu { kernels::multiply_columns_on_cpu } else { kernels::multiply_columns };
        multiply(items, a, values, r, c, width, shift, last, alpha, &x, beta, &u, gamma, &v, y)
    }

    pub fn transpose(self) -> Result<Blocks<T>> {
        let mut transpose = Blocks::zeros(transposed_pattern(self.pattern)?, [self.shape[1], self.shape[0]])?;
        transpose.set_to_transpose(self, 0).map(|()| transpose)
    }

    /// The product with `b`, where neither has blocks.
    pub fn product(self, b: BlocksRef<'_, T>) -> Result<Blocks<T>>
    where
        T: Element,
    {
        let pattern = product_pattern(self.pattern, b.pattern, None)?;
        let mut values = self.queue().zeros(pattern.rows.entries)?;
        multiply_matrices(self, b, &pattern, Share { rows: 0..self.rows(), inner: 0..b.rows() }, &mut values)?;
        Ok(Blocks { pattern, shape: [1, 1], values: converted(values)? })
    }

    /// A matrix without blocks, in square ones on `pattern`, which holds all its entries. The rest is zero.
    pub fn padded(self, pattern: Arc<Pattern>, size: usize) -> Result<Blocks<T>> {
        let mut padded = Blocks::zeros(pattern, [size; 2])?;
        let own = &**self.pattern;
        kernels::place_values(own.rows.items(1), own, &self.values, size, &*padded.pattern, &mut padded.values)?;
        Ok(padded)
    }
}

/// The vector in another precision, which is itself if that is its own.
pub(crate) fn converted<T: Number, U: Number<Wide = T::Wide>>(x: Vector<T>) -> Result<Vector<U>> {
    match (Box::new(x) as Box<dyn std::any::Any>).downcast() {
        Ok(same) => Ok(*same),
        Err(x) => {
            let x: &Vector<T> = x.downcast_ref().expect("it was boxed as that");
            let mut copy = x.zeros_like()?;
            copy.copy_from(x).map(|()| copy)
        }
    }
}
