//! Views of either side, and plain copies in and out.

use super::{Readable, VectorBase, VectorMut, VectorRef, Writable};
use crate::{
    Number, Queue, Result,
    backend::Touch,
    coherence::Mode,
    engine::{Cut, record},
    site::Origin,
};

impl<T: Number, S: Readable> VectorBase<T, S> {
    /// Runs what this thread has recorded, before an access that cannot be recorded.
    #[inline]
    pub(crate) fn interrupt(&self, mode: Mode, cut: Cut, origin: Origin) -> Result<()> {
        let region = self.parts().view.region();
        self.queue().device().expect_same(&region.storage.device, origin)?;
        record::interrupt(self.queue(), &[(region, mode)], cut, origin)
    }

    /// The entries, on the host. Waits for their last writer, and copies those that are stale there.
    #[track_caller]
    #[inline]
    pub fn host(&self) -> Result<&[T]> {
        self.view().into_host()
    }

    /// Copies the entries out. A vector that lives on a discrete GPU gets no host side from this.
    #[track_caller]
    pub fn copy_to_slice(&self, values: &mut [T]) -> Result<()> {
        let origin = Origin::here("copy_to_slice");
        self.expect_len(values.len(), origin)?;
        self.interrupt(Mode::Read, Cut::Host, origin)?;
        self.parts().view.read(bytemuck::cast_slice_mut(values), self.queue().stream(), origin)
    }

    /// A copy of the entries.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = crate::host::zeros(self.len())?;
        self.copy_to_slice(&mut values)?;
        Ok(values)
    }

    /// Lends the device address of the entries, for reading by work that `work` puts on `queue`'s stream.
    ///
    /// The queue waits for the entries' last writer; the host does not. Later writers wait for that work.
    /// The address is null if there are no entries, and must not be used after that work. During the call, the
    /// queue's GPU is the thread's current one.
    #[track_caller]
    pub fn with_device<R>(&self, queue: &Queue, work: impl FnOnce(*const T) -> R) -> Result<R> {
        self.lend_device(queue, Mode::Read, Origin::here("device view"), |at| work(at.cast_const()))
    }

    fn lend_device<R>(&self, queue: &Queue, mode: Mode, origin: Origin, work: impl FnOnce(*mut T) -> R) -> Result<R> {
        self.on(queue).interrupt(mode, Cut::Queued, origin)?;
        let region = self.parts().view.region();
        let at = region.reach(mode, queue.stream(), origin)?;
        let touch = Touch { at, bytes: region.bytes(), write: mode.writes() };
        queue.device().foreign(queue.stream(), &[(region, mode)], &[touch], origin, || work(at as *mut T))
    }

    /// Whether write-only views are filled with NaN, so that a caller who wrongly reads them notices.
    fn poisons(&self) -> bool {
        self.queue().device().is_simulated()
    }
}

impl<T: Number, S: Writable> VectorBase<T, S> {
    /// The entries, on the host, to change. Waits for their readers too, an unfinished upload included.
    #[track_caller]
    #[inline]
    pub fn host_mut(&mut self) -> Result<&mut [T]> {
        self.view_mut().into_host_mut()
    }

    /// The entries, on the host, to set all of. Nothing is copied, so their old values are unspecified.
    #[track_caller]
    pub fn host_write(&mut self) -> Result<&mut [T]> {
        let origin = Origin::here("write-only host view");
        let poisons = self.poisons();
        self.interrupt(Mode::Write, Cut::Host, origin)?;
        let values = self.parts_mut().view.host(Mode::Write, origin)?;
        if poisons {
            values.fill(T::of_real(f64::NAN));
        }
        Ok(values)
    }

    /// Sets the entries. On a discrete GPU they go straight to the device, unless the vector has a host side.
    #[track_caller]
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        let origin = Origin::here("copy_from_slice");
        self.expect_len(values.len(), origin)?;
        self.interrupt(Mode::Write, Cut::Host, origin)?;
        self.parts_mut().view.write(bytemuck::cast_slice(values), origin)
    }

    /// As [`with_device`](Self::with_device), for work that reads and writes.
    #[track_caller]
    pub fn with_device_mut<R>(&mut self, queue: &Queue, work: impl FnOnce(*mut T) -> R) -> Result<R> {
        self.lend_device(queue, Mode::ReadWrite, Origin::here("device view"), work)
    }

    /// As [`with_device`](Self::with_device), for work that sets every entry and reads none.
    #[track_caller]
    pub fn with_device_write<R>(&mut self, queue: &Queue, work: impl FnOnce(*mut T) -> R) -> Result<R> {
        if self.poisons() {
            self.on_mut(queue).fill(T::of_real(f64::NAN))?;
        }
        self.lend_device(queue, Mode::Write, Origin::here("write-only device view"), work)
    }
}

impl<'a, T: Number> VectorRef<'a, T> {
    /// As [`host`](VectorBase::host), for as long as this view's own borrow.
    #[track_caller]
    #[inline]
    pub fn into_host(self) -> Result<&'a [T]> {
        let origin = Origin::here("host view");
        self.interrupt(Mode::Read, Cut::Host, origin)?;
        self.data.0.view.host(origin)
    }
}

impl<'a, T: Number> VectorMut<'a, T> {
    /// As [`host_mut`](VectorBase::host_mut), for as long as this view's own borrow.
    #[track_caller]
    #[inline]
    pub fn into_host_mut(self) -> Result<&'a mut [T]> {
        let origin = Origin::here("mutable host view");
        self.interrupt(Mode::ReadWrite, Cut::Host, origin)?;
        self.data.0.view.host(Mode::ReadWrite, origin)
    }
}
