//! Several vectors of one length in one allocation.

use std::{
    fmt,
    ops::{Range, RangeBounds},
};

use super::{Readable, Vector, VectorBase, VectorMut, VectorRef, Writable, indices};
use crate::{
    Context, Error, Number, Queue, Result, Scalar,
    coherence::Mode,
    engine::{Code, Distribution, Layout, Word, record},
    ir::{Fold, Project},
    site::Origin,
};

/// Columns start on multiples of this many bytes, so that a device reads each at full speed.
const ALIGNMENT: usize = 256;

/// Columns of one length in one allocation, such as a Krylov basis. Each column is tracked by itself.
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let mut basis = ambivec::MultiVector::<f64>::zeros(&context, 2, 2)?;
/// basis.column_mut(0)?.copy_from_slice(&[1.0, 0.0])?;
/// basis.column_mut(1)?.copy_from_slice(&[3.0, 4.0])?;
/// let mut h = context.zeros::<f64>(1)?;
/// let (done, mut next) = basis.split_at_column_mut(1)?;
/// done.project(&next, &mut h)?; // h = Vᵀ w
/// done.combine(-1.0, &h, 1.0, &mut next)?; // w = w - V h
/// assert_eq!(next.to_vec()?, [0.0, 4.0]);
/// # Ok(()) }
/// ```
pub struct MultiVector<T> {
    all: Vector<T>,
    shape: Shape,
    layout: Layout,
}

#[derive(Clone, Copy, Debug)]
struct Shape {
    rows: usize,
    stride: usize,
    count: usize,
}

/// A shared view of neighbouring columns of a [`MultiVector`].
#[derive(Clone, Copy)]
pub struct Columns<'a, T> {
    all: VectorRef<'a, T>,
    shape: Shape,
    layout: &'a Layout,
}

impl Shape {
    fn column(&self, index: usize) -> Result<Range<usize>> {
        if index >= self.count {
            return Err(Error::invalid(format!("there is no column {index} among {}", self.count)));
        }
        Ok(index * self.stride..index * self.stride + self.rows)
    }
}

impl<T: Number> MultiVector<T> {
    /// `columns` vectors of `rows` zeros.
    pub fn zeros(context: &Context, rows: usize, columns: usize) -> Result<Self> {
        Self::new(context.queue(), rows, columns, Layout::SERIAL)
    }

    /// `columns` vectors of zeros, with the length, queue and distribution of `model`.
    pub fn zeros_like(model: &VectorBase<T, impl Readable>, columns: usize) -> Result<Self> {
        Self::new(model.queue(), model.len(), columns, model.parts().layout.clone())
    }

    /// How far apart the columns start.
    pub(crate) fn stride(rows: usize, count: usize) -> usize {
        let step = if count == 1 { 1 } else { ALIGNMENT / size_of::<T>() };
        rows.checked_next_multiple_of(step).unwrap_or(usize::MAX)
    }

    fn new(queue: &Queue, rows: usize, count: usize, layout: Layout) -> Result<Self> {
        let stride = Self::stride(rows, count);
        Ok(Self { all: queue.zeros(stride.saturating_mul(count))?, shape: Shape { rows, stride, count }, layout })
    }

    /// The length of each column.
    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    /// The number of columns.
    pub fn count(&self) -> usize {
        self.shape.count
    }

    /// A shared view of some columns.
    pub fn columns(&self, range: impl RangeBounds<usize>) -> Result<Columns<'_, T>> {
        Columns { all: self.all.view(), shape: self.shape, layout: &self.layout }.part(range)
    }

    /// A shared view of one column.
    pub fn column(&self, index: usize) -> Result<VectorRef<'_, T>> {
        self.columns(..)?.column(index)
    }

    /// An exclusive view of one column.
    pub fn column_mut(&mut self, index: usize) -> Result<VectorMut<'_, T>> {
        self.split_at_column_mut(index).map(|(_, column)| column)
    }

    /// A shared view of the columns before `index`, and an exclusive view of that one.
    pub fn split_at_column_mut(&mut self, index: usize) -> Result<(Columns<'_, T>, VectorMut<'_, T>)> {
        let (before, rest) = self.all.split_at_mut(self.shape.column(index)?.start)?;
        let before =
            Columns { all: before.into_ref(), shape: Shape { count: index, ..self.shape }, layout: &self.layout };
        Ok((before, rest.into_range(..self.shape.rows)?.with_layout(&self.layout)))
    }

    /// Exclusive views of all columns.
    pub fn columns_mut(&mut self) -> Result<Vec<VectorMut<'_, T>>> {
        let mut rest = self.all.view_mut();
        let mut columns = Vec::with_capacity(self.shape.count);
        for _ in 0..self.shape.count {
            let column;
            (column, rest) = rest.into_split(self.shape.stride)?;
            columns.push(column.into_range(..self.shape.rows)?.with_layout(&self.layout));
        }
        Ok(columns)
    }

    /// Some columns as one array, each with its padding.
    pub(crate) fn padded_mut(&mut self, columns: Range<usize>) -> Result<VectorMut<'_, T>> {
        self.all.range_mut(columns.start * self.shape.stride..columns.end * self.shape.stride)
    }

    /// `count` zero columns with the length and distribution of `model`'s, on `queue`.
    pub(crate) fn like(model: Columns<'_, T>, count: usize, queue: &Queue) -> Result<Self> {
        Self::new(queue, model.rows(), count, model.layout.clone())
    }
}

impl<'a, T: Number> Columns<'a, T> {
    /// `all` has `count` times `stride` entries.
    #[cfg(feature = "capi")]
    pub(crate) fn over(all: VectorRef<'a, T>, [rows, stride, count]: [usize; 3], layout: &'a Layout) -> Self {
        Self { all, shape: Shape { rows, stride, count }, layout }
    }

    /// A vector as the only column.
    pub(crate) fn single(vector: &'a VectorBase<T, impl Readable>) -> Self {
        let shape = Shape { rows: vector.len(), stride: vector.len(), count: 1 };
        Self { all: vector.view(), shape, layout: vector.parts().layout }
    }

    /// The length of each column.
    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    /// An error unless a product's result has as many columns.
    pub(crate) fn expect_count(&self, count: usize) -> Result<()> {
        let differ = || Error::mismatch(format!("the product mixes {} columns with {count}", self.count()));
        if self.count() == count { Ok(()) } else { Err(differ()) }
    }

    /// A shared view of each.
    pub(crate) fn each(&self) -> Result<Vec<VectorRef<'a, T>>> {
        (0..self.count()).map(|index| self.column(index)).collect()
    }

    /// The number of columns.
    pub fn count(&self) -> usize {
        self.shape.count
    }

    /// A shared view of one of them.
    pub fn column(&self, index: usize) -> Result<VectorRef<'a, T>> {
        Ok(self.all.into_range(self.shape.column(index)?)?.with_layout(self.layout))
    }

    fn part(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = indices(range, self.count())?;
        let stride = self.shape.stride;
        let all = self.all.into_range(range.start * stride..range.end * stride)?;
        Ok(Self { all, shape: Shape { count: range.len(), ..self.shape }, ..*self })
    }

    /// The words of an operation on two vectors and these columns. They leave out the padding after the last column.
    fn words<'b>(&'b self, first: Word<'b>, second: Word<'b>) -> [Word<'b>; 6] {
        let Shape { rows, stride, count } = self.shape;
        let end = count.checked_sub(1).map_or(0, |last| last * stride + rows);
        let columns = Word::Memory(self.all.parts().view.part(0..end * size_of::<T>()).region(), Mode::Read);
        [Word::Number(rows), first, second, columns, Word::Number(stride), Word::Number(count)]
    }

    /// `out[j]` = the [dot product](VectorBase::dot) of column `j` and `x`, on `x`'s queue, with the results left on the device.
    #[track_caller]
    pub fn project(&self, x: &VectorBase<T, impl Readable>, out: &mut VectorBase<T, impl Writable>) -> Result<()> {
        let origin = Origin::here("project");
        x.expect_len(self.shape.rows, origin)?;
        out.expect_len(self.count(), origin)?;
        if x.queue().shared().reproducible {
            let columns = self.each()?;
            let sums = x.queue().record(|| x.view().with_layout(self.layout).dots(&columns))?;
            return sums.iter().enumerate().try_for_each(|(index, sum)| out.range_mut(index..=index)?.fill(sum.conj()));
        }
        for first in (0..self.count()).step_by(Project::MAX_COLUMNS) {
            let range = first..self.count().min(first + Project::MAX_COLUMNS);
            let columns = self.part(range.clone())?;
            let out = out.range_mut(range)?;
            x.run(Code::Project, &columns.words(out.output(Mode::Write), x.input()), &[], origin)?;
        }
        let Some(transport) = self.layout.distribution().map(Distribution::transport) else { return Ok(()) };
        if transport.is_on_stream() && !out.is_empty() {
            let (mut own, all) = (x.queue().zeros::<T::Wide>(out.len())?, x.queue().zeros::<T::Wide>(out.len())?);
            own.copy_from(out)?;
            record::record_vector_sum(x.queue(), &transport, [&own, &all].map(|it| it.parts().view.region()), origin)?;
            return out.copy_from(&all);
        }
        let sums: &mut [T::Part] = bytemuck::cast_slice_mut(crate::ledger::expected(|| out.host_mut())?);
        let totals = self.layout.fold_numbers(Fold::Sum, &sums.iter().map(|sum| sum.widen()).collect::<Vec<_>>())?;
        if !record::loop_has_stopped(x.queue(), origin)? {
            sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::Part::narrow(total));
        }
        crate::ledger::expected(|| out.prefetch_device().map(drop))
    }

    /// `y = a * (the sum of weights[j] * column j) + b * y`, in one pass. A zero `b` overwrites `y`, even NaN.
    #[track_caller]
    pub fn combine(
        &self,
        a: impl Into<Scalar<T>>,
        weights: &VectorBase<T, impl Readable>,
        b: impl Into<Scalar<T>>,
        y: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        let origin = Origin::here("combine");
        y.expect_len(self.shape.rows, origin)?;
        weights.expect_len(self.count(), origin)?;
        let words = self.words(y.output(Mode::ReadWrite), weights.input());
        y.run(Code::Combine, &words, &[&a.into(), &b.into()], origin)
    }
}

impl<T> fmt::Debug for MultiVector<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MultiVector").field(&self.shape).finish()
    }
}

impl<T> fmt::Debug for Columns<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Columns").field(&self.shape).finish()
    }
}
