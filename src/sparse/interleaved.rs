//! A second copy of a matrix, for the CPU's products in a multigrid cycle.
//!
//! In compressed rows a CPU mispredicts the end of most rows. Here it sums four rows of about equal length at once,
//! which is nearly twice as fast. Unlike a [`SparseMatrix`](super::SparseMatrix), this multiplies `f32` entries with
//! `f64` vectors, and costs only a few products to make.

use std::ops::Range;

use super::{
    blocks::{BlocksRef, Term, two_terms},
    kernels::{
        self,
        interleave::{WAYS, WINDOW},
    },
};
use crate::{
    Element, IndexArray, Result, Vector,
    primitives::{Input, Items, Output, Segments},
};

pub(crate) struct Interleaved<S> {
    order: IndexArray,
    bundles: Segments,
    columns: IndexArray,
    values: Vector<S>,
}

impl<S: Element> Interleaved<S> {
    /// One without values, where it pays: without blocks, on the CPU, and unless the bits must be a GPU's.
    /// It multiplies by the columns `own` alone, and is wrong in the rows that name others.
    pub fn new(a: BlocksRef<'_, S>, own: Range<usize>) -> Result<Option<Self>> {
        let queue = a.queue();
        if a.shape != [1, 1] || !queue.takes_cpu_forms() {
            return Ok(None);
        }
        let items = Items::new(queue, 1);
        let mut order = IndexArray::zeros(queue, a.rows().next_multiple_of(WINDOW))?;
        let mut lengths = IndexArray::zeros(queue, order.len() / WAYS)?;
        kernels::bundle_rows(items, &a.pattern.rows.starts, &mut order, &mut lengths)?;
        let bundles = Segments::new(&lengths)?;
        let mut columns = IndexArray::zeros(queue, bundles.entries * WAYS)?;
        let given = a.pattern.columns.input_view();
        kernels::interleave(items, &**a.pattern, &given, &order, &bundles.starts, &mut columns.output_view())?;
        if own.len() < a.columns() {
            let (first, last) = (own.start as u32, own.len() as u32 - 1);
            columns.host_mut()?.iter_mut().for_each(|column| *column = column.saturating_sub(first).min(last));
        }
        Ok(Some(Self { values: queue.zeros(columns.len())?, order, bundles, columns }))
    }

    /// `a` has the pattern that this was made for.
    pub fn set_values(&mut self, a: BlocksRef<'_, S>) -> Result<()> {
        kernels::interleave(
            Items::new(a.queue(), 1),
            &**a.pattern,
            &a.values,
            &self.order,
            &self.bundles.starts,
            &mut self.values,
        )
    }

    pub fn bytes(&self) -> usize {
        self.order.bytes() + self.bundles.starts.bytes() + self.columns.bytes() + self.values.len() * size_of::<S>()
    }

    /// As [`BlocksRef::multiply`].
    pub fn multiply(&self, (alpha, x): Term<'_, f64>, others: &[Term<'_, f64>], y: &mut Vector<f64>) -> Result<()> {
        let [(beta, u), (gamma, v)] = two_terms(others, x);
        let bundles = (&self.bundles, &self.columns);
        kernels::multiply_interleaved(
            Items::new(x.queue(), 1),
            &self.order,
            bundles,
            &self.values,
            alpha,
            &x,
            beta,
            &u,
            gamma,
            &v,
            y,
        )
    }
}
