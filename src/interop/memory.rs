//! Vectors over the caller's memory, without a copy.

use std::panic::{self, AssertUnwindSafe};

use crate::{
    Context, Error, Number, Queue, Result, Vector, VectorMut, VectorRef,
    coherence::{Mode, Side},
    engine::Cut,
    ledger,
    runtime::Buffer,
    site::Origin,
};

impl Context {
    /// A vector whose host side is `values`. [`Vector::into_vec`] gives it back.
    ///
    /// The CPU and unified memory use it in place. A discrete GPU mirrors it through page-locked staging,
    /// for which the host waits; a vector from [`zeros`](Self::zeros) has a page-locked host side instead.
    pub fn adopt<T: Number>(&self, values: Vec<T>) -> Result<Vector<T>> {
        Ok(Vector::from_buffer(Buffer::adopt(self.queue().device(), values)?, self.queue()))
    }

    /// Lends `values` as a vector, to read. On return, and on unwind, waits until no work reads them.
    #[track_caller]
    pub fn borrow<T: Number, R>(&self, values: &[T], body: impl FnOnce(VectorRef<'_, T>) -> Result<R>) -> Result<R> {
        // SAFETY: the vector is dropped before this borrow ends, and only a shared view of it gets out.
        let mut vector = unsafe { self.queue().over(Side::Host, values.as_ptr().cast_mut(), values.len())? };
        let result = body(vector.view());
        vector.end_loan(None, Origin::here("end of a loan")).and(result)
    }

    /// Lends `values` as a vector. On return, and on unwind, they hold its entries, and no work touches them.
    ///
    /// ```
    /// # fn main() -> ambivec::Result<()> {
    /// let context = ambivec::Context::auto()?;
    /// let mut mine = [1.0, 2.0];
    /// context.borrow_mut(&mut mine, |mut x| x.scale(3.0))?;
    /// assert_eq!(mine, [3.0, 6.0]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn borrow_mut<T: Number, R>(
        &self,
        values: &mut [T],
        body: impl FnOnce(VectorMut<'_, T>) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: the vector is dropped before this exclusive borrow ends.
        let mut vector = unsafe { self.queue().over(Side::Host, values.as_mut_ptr(), values.len())? };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(vector.view_mut())));
        let brought_back = vector.bring_back(Origin::here("end of a loan"));
        brought_back.and(outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)))
    }
}

impl Queue {
    /// A vector on this queue whose device side is the caller's memory; on the CPU, that is host memory.
    /// Work already in this queue's stream may still be writing it. A GPU or simulated device refuses
    /// memory that overlaps other adopted memory.
    ///
    /// [`Vector::release_device`] gives it back without a host wait. Dropping the vector waits for its work
    /// instead, and does not bring back changes made on the host.
    ///
    /// # Safety
    /// `values` points to `len` initialised entries on this context's device. They stay valid, and nothing
    /// else uses them, until the vector is released or dropped.
    #[track_caller]
    pub unsafe fn adopt_device<T: Number>(&self, values: *mut T, len: usize) -> Result<Vector<T>> {
        if len > 0 && (values.is_null() || !values.is_aligned() || len > isize::MAX as usize / size_of::<T>()) {
            return Err(Error::invalid(format!("{values:?} is not the address of {len} aligned entries")));
        }
        // SAFETY: the caller's promise.
        let mut vector = unsafe { self.over(Side::Device, values, len)? };
        vector.with_device_mut(self, drop)?;
        Ok(vector)
    }

    /// # Safety
    /// As for [`Buffer::lent`].
    unsafe fn over<T: Number>(&self, side: Side, values: *mut T, len: usize) -> Result<Vector<T>> {
        // SAFETY: the caller's promise.
        let buffer = unsafe { Buffer::lent(self.device(), side, values as usize, len, size_of::<T>())? };
        Ok(Vector::from_buffer(buffer, self))
    }
}

impl<T: Number> Vector<T> {
    /// The entries as a `Vec`: the very one, if it was [adopted](Context::adopt), and else a copy.
    #[track_caller]
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        if self.buffer().foreign_side() != Some(Side::Host) {
            return self.to_vec();
        }
        self.bring_back(Origin::here("into_vec")).map(Option::unwrap_or_default)
    }

    /// Gives [adopted](Queue::adopt_device) device memory back, up to date for work that the caller puts on
    /// the vector's queue from now on. The host does not wait.
    #[track_caller]
    pub fn release_device(mut self) -> Result<()> {
        if self.buffer().foreign_side() != Some(Side::Device) {
            return Err(Error::invalid("release_device needs a vector from adopt_device"));
        }
        let queue = self.queue().clone();
        self.prefetch_device()?;
        self.end_loan(Some(&queue), Origin::here("release_device")).map(drop)
    }

    /// Copies the entries back into lent host memory, and ends the loan. Even a strict scope allows that copy.
    fn bring_back(&mut self, origin: Origin) -> Result<Option<Vec<T>>> {
        let _attributed = origin.site.attribute();
        ledger::expected(|| self.host_mut().map(drop))?;
        self.end_loan(None, origin)
    }

    /// Gives the memory back. The queue `waiter` waits until it is idle; without a queue, the host does.
    fn end_loan(&mut self, waiter: Option<&Queue>, origin: Origin) -> Result<Option<Vec<T>>> {
        self.interrupt(Mode::ReadWrite, if waiter.is_some() { Cut::Queued } else { Cut::Host }, origin)?;
        self.buffer().give_back(waiter.and_then(Queue::stream), origin)
    }
}
