//! Vectors and their views.

mod access;
mod elementwise;
mod expression;
mod index_set;
mod multi;
mod ownership;
mod reduce;

use std::{
    fmt,
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
};

pub use expression::Expr;
pub use index_set::IndexSet;
pub use multi::{Columns, MultiVector};
pub use ownership::{Exclusive, Owned, Readable, Shared, Writable};
use ownership::{Parts, PartsMut};
use smallvec::SmallVec;

use crate::{
    Context, Error, Number, Queue, Result, Scalar,
    coherence::Mode,
    engine::{Code, Distribution, Layout, Op, Value, Word},
    runtime::Buffer,
    site::Origin,
};

/// Numbers with a host view and a device view, which the library keeps in step.
///
/// Operations go to the vector's [`Queue`] and return at once. A host view waits for what it needs and no
/// more. All methods are listed under [`VectorBase`].
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let x = context.vector_from(&[1.0, 2.0, 3.0])?;
/// let mut y = context.zeros::<f64>(3)?;
/// y.axpy(2.0, &x)?; // queued
/// y.host_mut()?[0] = 7.0; // waits for the axpy
/// y.range_mut(1..)?.scale(-1.0)?;
/// assert_eq!(y.host()?, [7.0, -4.0, -6.0]);
/// # Ok(()) }
/// ```
pub type Vector<T> = VectorBase<T, Owned>;
/// A shared view of a vector or a range of it.
pub type VectorRef<'a, T> = VectorBase<T, Shared<'a>>;
/// An exclusive view of a vector or a range of it.
pub type VectorMut<'a, T> = VectorBase<T, Exclusive<'a>>;

/// The methods of [`Vector`], [`VectorRef`] and [`VectorMut`].
///
/// An operation runs on the queue of the vector whose method it is. Operands of different lengths or
/// contexts are an error. The borrows rule out an output that overlaps an input; where the output *is* an
/// input, use the in-place forms.
#[derive(Clone, Copy)]
pub struct VectorBase<T, S> {
    data: S,
    element: PhantomData<T>,
}

impl<T, S> VectorBase<T, S> {
    #[inline]
    fn wrap(data: S) -> Self {
        Self { data, element: PhantomData }
    }
}

impl Context {
    /// A vector of zeros. Each side gets its memory when it is first used.
    pub fn zeros<T: Number>(&self, len: usize) -> Result<Vector<T>> {
        self.queue().zeros(len)
    }

    /// A vector with a copy of `values`. On a discrete GPU they go straight to the device.
    #[track_caller]
    pub fn vector_from<T: Number>(&self, values: &[T]) -> Result<Vector<T>> {
        let mut vector = self.zeros(values.len())?;
        vector.copy_from_slice(values)?;
        Ok(vector)
    }
}

impl Queue {
    /// A vector of zeros whose operations go to this queue. Each side gets its memory when it is first used.
    pub fn zeros<T: Number>(&self, len: usize) -> Result<Vector<T>> {
        Ok(Vector::from_buffer(Buffer::zeros(self.device(), len, size_of::<T>())?, self))
    }
}

impl<T: Number> Vector<T> {
    pub(crate) fn from_buffer(buffer: Buffer, queue: &Queue) -> Self {
        Self::wrap(Owned { buffer, queue: queue.clone(), layout: Layout::SERIAL })
    }

    pub(crate) fn with_layout(mut self, layout: &Layout) -> Self {
        self.data.layout = layout.clone();
        self
    }

    /// The opposite of [`as_real`](Self::as_real).
    pub(crate) fn into_numbers<Z: Number<Part = T>>(self) -> Vector<Z> {
        VectorBase::wrap(self.data)
    }

    pub(crate) fn buffer(&mut self) -> &mut Buffer {
        &mut self.data.buffer
    }
}

impl<T: Number, S: Readable> VectorBase<T, S> {
    #[inline]
    pub(crate) fn parts(&self) -> Parts<'_> {
        self.data.parts().0
    }

    /// The number of entries; of a distributed vector, those on this rank.
    #[inline]
    pub fn len(&self) -> usize {
        self.parts().view.region().bytes() / size_of::<T>()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The global index of the first entry: zero, unless the vector is distributed.
    pub fn first_index(&self) -> u64 {
        self.parts().layout.distribution().map_or(0, Distribution::first_index)
    }

    /// The queue that this vector's operations go to.
    #[inline]
    pub fn queue(&self) -> &Queue {
        self.parts().queue
    }

    /// A shared view of all of it.
    #[inline]
    pub fn view(&self) -> VectorRef<'_, T> {
        VectorBase::wrap(self.data.parts())
    }

    /// A shared view of some entries. Its reductions are over this rank alone.
    pub fn range(&self, range: impl RangeBounds<usize>) -> Result<VectorRef<'_, T>> {
        self.view().into_range(range)
    }

    /// As [`range`](Self::range), but its reductions span the ranks that this vector's do: one field of a system,
    /// such as the pressures. Each rank names its own entries of the field. The [first index](Self::first_index)
    /// stays that of the whole vector.
    pub fn field(&self, range: impl RangeBounds<usize>) -> Result<VectorRef<'_, T>> {
        Ok(self.range(range)?.with_layout(self.parts().layout))
    }

    /// A shared view whose operations go to `queue`.
    pub fn on<'a>(&'a self, queue: &'a Queue) -> VectorRef<'a, T> {
        VectorBase::wrap(Shared(Parts { queue, ..self.parts() }))
    }

    /// Zeros, with the same length, queue and distribution.
    pub fn zeros_like<U: Number>(&self) -> Result<Vector<U>> {
        Ok(self.queue().zeros(self.len())?.with_layout(self.parts().layout))
    }

    /// A new vector with the same values, copied on the device.
    #[track_caller]
    pub fn duplicate(&self) -> Result<Vector<T>> {
        let mut copy = self.zeros_like()?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// Lends the entries in double precision. They are copied only if they are not like that already.
    #[track_caller]
    pub(crate) fn with_wide<R>(&self, work: impl FnOnce(VectorRef<'_, T::Wide>) -> Result<R>) -> Result<R> {
        if !T::DTYPE.is_single() {
            return work(VectorBase::wrap(self.data.parts()));
        }
        let mut copy = self.zeros_like()?;
        copy.copy_from(self)?;
        work(copy.view())
    }

    /// This vector as the input of an operation.
    #[inline]
    pub(crate) fn input(&self) -> Word<'_> {
        Word::Memory(self.parts().view.region(), Mode::Read)
    }

    /// An error that names both lengths, unless `other` is as long as this.
    #[inline]
    pub(crate) fn expect_len(&self, other: usize, origin: Origin) -> Result<()> {
        if self.len() == other { Ok(()) } else { Err(length_mismatch(self.len(), other, origin)) }
    }

    /// An error unless the sums of this vector and `other` span the same ranks. `names` says what the two are.
    pub(crate) fn expect_same_ranks(&self, other: &VectorBase<T, impl Readable>, names: &str) -> Result<()> {
        let [own, theirs] =
            [self.parts(), other.parts()].map(|parts| parts.layout.distribution().map(Distribution::identity));
        let differ = || Error::mismatch(format!("{names} are not distributed over the same ranks; use zeros_like"));
        if own == theirs { Ok(()) } else { Err(differ()) }
    }

    #[inline]
    pub(crate) fn run(&self, code: Code, words: &[Word<'_>], scalars: &[&Scalar<T>], origin: Origin) -> Result<()> {
        let scalars: SmallVec<[&Value; 4]> = scalars.iter().flat_map(|scalar| scalar.values()).collect();
        self.queue().submit(Op { template: code.template(T::DTYPE), words, scalars: &scalars, origin }).map(drop)
    }

    /// The same memory as real numbers, in which the parts of complex entries alternate.
    #[inline]
    pub(crate) fn as_real(&self) -> VectorRef<'_, T::Part> {
        VectorBase::wrap(self.data.parts())
    }
}

impl<T: Number, S: Writable> VectorBase<T, S> {
    #[inline]
    pub(crate) fn parts_mut(&mut self) -> PartsMut<'_> {
        self.data.parts_mut().0
    }

    /// An exclusive view of all of it.
    #[inline]
    pub fn view_mut(&mut self) -> VectorMut<'_, T> {
        VectorBase::wrap(self.data.parts_mut())
    }

    /// An exclusive view of some entries. Its reductions are over this rank alone.
    pub fn range_mut(&mut self, range: impl RangeBounds<usize>) -> Result<VectorMut<'_, T>> {
        self.view_mut().into_range(range)
    }

    /// Exclusive views of the entries before `at`, and of the rest.
    pub fn split_at_mut(&mut self, at: usize) -> Result<(VectorMut<'_, T>, VectorMut<'_, T>)> {
        self.view_mut().into_split(at)
    }

    /// As [`split_at_mut`](Self::split_at_mut), into two [fields](Self::field).
    pub fn split_fields_mut(&mut self, at: usize) -> Result<(VectorMut<'_, T>, VectorMut<'_, T>)> {
        let whole = self.view_mut();
        let layout = whole.data.0.layout;
        whole.into_split(at).map(|(left, right)| (left.with_layout(layout), right.with_layout(layout)))
    }

    /// An exclusive view whose operations go to `queue`.
    pub fn on_mut<'a>(&'a mut self, queue: &'a Queue) -> VectorMut<'a, T> {
        VectorBase::wrap(Exclusive(PartsMut { queue, ..self.parts_mut() }))
    }

    /// As [`as_real`](Self::as_real).
    #[inline]
    pub(crate) fn as_real_mut(&mut self) -> VectorMut<'_, T::Part> {
        VectorBase::wrap(self.data.parts_mut())
    }

    /// The opposite.
    #[cfg(feature = "capi")]
    pub(crate) fn as_numbers_mut<Z: Number<Part = T>>(&mut self) -> VectorMut<'_, Z> {
        VectorBase::wrap(self.data.parts_mut())
    }

    /// This vector as the output of an operation, whose caller holds it exclusively.
    #[inline]
    pub(crate) fn output(&self, mode: Mode) -> Word<'_> {
        Word::Memory(self.parts().view.region(), mode)
    }
}

impl<'a, T: Number> VectorRef<'a, T> {
    #[cfg(feature = "capi")]
    #[inline]
    pub(crate) fn from_view(view: crate::runtime::View<'a>, queue: &'a Queue, layout: &'a Layout) -> Self {
        Self::wrap(Shared(Parts { view, queue, layout }))
    }

    /// As [`range`](VectorBase::range), for as long as this view's own borrow.
    pub fn into_range(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let view = self.data.0.view.part(bytes::<T>(range, self.len())?);
        Ok(Self::wrap(Shared(Parts { view, layout: &Layout::SERIAL, ..self.data.0 })))
    }

    pub(crate) fn with_layout(self, layout: &'a Layout) -> Self {
        Self::wrap(Shared(Parts { layout, ..self.data.0 }))
    }
}

impl<'a, T: Number> VectorMut<'a, T> {
    #[cfg(any(feature = "capi", feature = "mpi"))]
    #[inline]
    pub(crate) fn from_view(view: crate::runtime::ViewMut<'a>, queue: &'a Queue, layout: &'a Layout) -> Self {
        Self::wrap(Exclusive(PartsMut { view, queue, layout }))
    }

    /// As [`range_mut`](VectorBase::range_mut), for as long as this view's own borrow.
    pub fn into_range(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let bytes = bytes::<T>(range, self.len())?;
        let PartsMut { view, queue, .. } = self.data.0;
        Ok(Self::wrap(Exclusive(PartsMut { view: view.part(bytes), queue, layout: &Layout::SERIAL })))
    }

    /// As [`split_at_mut`](VectorBase::split_at_mut), for as long as this view's own borrow.
    pub fn into_split(self, at: usize) -> Result<(Self, Self)> {
        let at = bytes::<T>(..at, self.len())?.end;
        let PartsMut { view, queue, .. } = self.data.0;
        let (left, right) = view.split(at);
        let wrap = |view| Self::wrap(Exclusive(PartsMut { view, queue, layout: &Layout::SERIAL }));
        Ok((wrap(left), wrap(right)))
    }

    /// A shared view, for as long as this view's own borrow.
    pub fn into_ref(self) -> VectorRef<'a, T> {
        let PartsMut { view, queue, layout } = self.data.0;
        VectorBase::wrap(Shared(Parts { view: view.into_view(), queue, layout }))
    }

    pub(crate) fn with_layout(self, layout: &'a Layout) -> Self {
        Self::wrap(Exclusive(PartsMut { layout, ..self.data.0 }))
    }
}

/// The indices of `range`, if they lie within `len`.
pub(crate) fn indices(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        return Err(Error::invalid(format!("the range {start}..{end} does not lie within 0..{len}")));
    }
    Ok(start..end)
}

fn bytes<T>(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    indices(range, len).map(|range| range.start * size_of::<T>()..range.end * size_of::<T>())
}

#[cold]
pub(crate) fn length_mismatch(wanted: usize, found: usize, Origin { what, site }: Origin) -> Error {
    Error::mismatch(format!("{what} at {site} mixes length {wanted} with length {found}"))
}

impl<T: Number, S: Readable> fmt::Debug for VectorBase<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vector").field("len", &self.len()).field("device", &self.queue().device().id).finish()
    }
}
