//! An owner, a shared view and an exclusive view of a [`Storage`]. Their borrows are what makes host
//! slices safe: while one lives, no write to its bytes can be queued.

use std::{
    ops::Range,
    slice,
    sync::{Arc, atomic::Ordering::Release},
};

use bytemuck::Pod;

use super::{Device, Storage, Stream, storage::Backing};
use crate::{
    Error, ErrorKind, Placement, Result,
    backend::Address,
    coherence::{Effect, Mode, Side},
    site::Origin,
};

/// A range of bytes of a storage. It is no borrow: whoever uses one must hold a view of those bytes, or be a
/// recording that has claimed them.
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    pub storage: &'a Arc<Storage>,
    pub start: usize,
    pub end: usize,
}

impl Region<'_> {
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.end - self.start
    }

    pub fn is_same(&self, other: &Region<'_>) -> bool {
        Arc::ptr_eq(self.storage, other.storage) && self.range() == other.range()
    }

    /// The device address, for a launch on `stream`. Allocates and starts copies as needed.
    #[inline]
    pub fn reach(&self, mode: Mode, stream: Option<&Stream>, origin: Origin) -> Result<Address> {
        self.storage.reach_device(self.range(), mode, stream, origin)
    }

    /// The host address, ready for `mode`; aligned but dangling if there are no bytes.
    #[inline]
    fn on_host<T>(&self, mode: Mode, origin: Origin) -> Result<*mut T> {
        if self.start == self.end {
            return Ok(std::ptr::dangling_mut());
        }
        match self.storage.address(Side::Host) {
            at if at != 0 && self.storage.device.accelerator().is_none() => Ok((at + self.start) as *mut T),
            _ => Ok(self.storage.reach_host(self.range(), mode, origin.spilled())? as *mut T),
        }
    }

    /// The entries, after a wait for their writer. Each is then set to `with`.
    pub fn replace_on_host<T: Pod>(self, with: T, origin: Origin) -> Result<Vec<T>> {
        let entries = ViewMut(self).host::<T>(Mode::ReadWrite, origin)?;
        Ok(entries.iter_mut().map(|entry| std::mem::replace(entry, with)).collect())
    }

    pub(super) fn part(self, bytes: Range<usize>) -> Self {
        assert!(bytes.start <= bytes.end && bytes.end <= self.bytes(), "callers check ranges");
        Self { start: self.start + bytes.start, end: self.start + bytes.end, ..self }
    }
}

/// For the C interface, which checks its borrows at run time.
#[cfg(feature = "capi")]
impl<'a> Region<'a> {
    /// # Safety
    /// No exclusive view of these bytes lives during `'a`.
    #[inline]
    pub unsafe fn assume_shared(self) -> View<'a> {
        View(self)
    }

    /// # Safety
    /// No other view of these bytes lives during `'a`.
    #[inline]
    pub unsafe fn assume_exclusive(self) -> ViewMut<'a> {
        ViewMut(self)
    }
}

#[cfg(any(feature = "capi", feature = "mpi"))]
impl Region<'_> {
    /// Blocks the host until the work that writes the device side is done.
    pub fn wait_for_device_writer(&self, origin: Origin) -> Result<()> {
        let Some(gpu) = self.storage.device.accelerator() else { return Ok(()) };
        let writers = self.storage.waits_for(Side::Device, self.range(), false, crate::coherence::Actor::Host);
        gpu.streams.wait(&writers, origin)
    }
}

pub(crate) struct Buffer(Arc<Storage>);

#[derive(Clone, Copy)]
pub(crate) struct View<'a>(Region<'a>);

pub(crate) struct ViewMut<'a>(pub(super) Region<'a>);

impl Buffer {
    /// `len` entries of `size` bytes, all zero. Memory comes with first use.
    pub fn zeros(device: &Arc<Device>, len: usize, size: usize) -> Result<Self> {
        let bytes = len.checked_mul(size).filter(|bytes| *bytes <= isize::MAX as usize / 2).ok_or_else(|| {
            Error::new(ErrorKind::OutOfMemory, format!("{len} entries of {size} bytes do not fit in any memory"))
        })?;
        Ok(Self(Arc::new(Storage::new(device, bytes, device.placement != Placement::Mirrored))))
    }

    /// A few bytes for the library's own use.
    pub fn small(device: &Arc<Device>, bytes: usize) -> Self {
        let mut storage = Storage::new(device, bytes, device.placement != Placement::Mirrored);
        storage.counted = false;
        Self(Arc::new(storage))
    }

    /// Page-locked memory that both sides use in place, whatever the placement, and that any MPI can take. For a few
    /// bytes, a kernel's access over the bus is faster than a copy.
    pub fn mapped(device: &Arc<Device>, bytes: usize) -> Self {
        let mut storage = Storage::new(device, bytes, true);
        storage.counted = false;
        storage.pinned = true;
        Self(Arc::new(storage))
    }

    /// A copy of `values`, which goes straight to the device.
    pub fn holding<T: Pod>(device: &Arc<Device>, values: &[T], origin: Origin) -> Result<Self> {
        let mut buffer = Self::zeros(device, values.len(), size_of::<T>())?;
        buffer.view_mut().write(bytemuck::cast_slice(values), origin)?;
        Ok(buffer)
    }

    /// As [`Buffer::holding`], except that the CPU keeps `values` and needs no second copy.
    pub fn taking<T: Pod + Send>(device: &Arc<Device>, mut values: Vec<T>, origin: Origin) -> Result<Self> {
        if device.accelerator().is_some() {
            return Self::holding(device, &values, origin);
        }
        let at = values.as_mut_ptr() as Address;
        let bytes = size_of_val(&*values);
        let storage = Storage::new(device, bytes, true);
        storage.install(&mut storage.state(), Side::Host, at, Backing::Heap(Box::new(values)));
        device.counters.count(crate::ledger::Activity::Allocation, origin, bytes);
        Ok(Self(Arc::new(storage)))
    }

    pub fn adopt<T: Pod + Send>(device: &Arc<Device>, mut values: Vec<T>) -> Result<Self> {
        let at = values.as_mut_ptr() as Address;
        let bytes = size_of_val(&*values);
        let backing = Backing::Heap(Box::new(values));
        Ok(Self(Arc::new(Storage::foreign(device, Side::Host, at, [bytes, size_of::<T>()], backing)?)))
    }

    /// # Safety
    /// The memory is valid on that side, and nothing else uses it until [`Buffer::give_back`] or the drop.
    /// It is written only through [`Buffer::view_mut`].
    pub unsafe fn lent(device: &Arc<Device>, side: Side, at: Address, len: usize, entry: usize) -> Result<Self> {
        Ok(Self(Arc::new(Storage::foreign(device, side, at, [len * entry, entry], Backing::Lent)?)))
    }

    #[inline]
    fn region(&self) -> Region<'_> {
        Region { storage: &self.0, start: 0, end: self.0.bytes }
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        View(self.region())
    }

    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut(self.region())
    }

    /// The side whose memory is a caller's.
    pub fn foreign_side(&self) -> Option<Side> {
        self.0.foreign
    }

    /// Lets go of a caller's memory once it is idle, and returns the `Vec` if it was one. The host
    /// waits, or `stream` does. Any later access is an error.
    pub fn give_back<T: 'static>(&mut self, stream: Option<&Stream>, origin: Origin) -> Result<Option<Vec<T>>> {
        let backing = self.0.return_foreign(stream, origin)?;
        Ok(if let Some(Backing::Heap(values)) = backing { values.downcast().ok().map(|values| *values) } else { None })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.0.orphaned.store(true, Release);
        // A failed wait means a faulted device, on which nothing runs any more.
        let _ = self.0.return_foreign(None, Origin::here("drop of adopted memory"));
    }
}

impl<'a> View<'a> {
    #[inline]
    pub fn region(self) -> Region<'a> {
        self.0
    }

    pub fn part(self, bytes: Range<usize>) -> Self {
        Self(self.0.part(bytes))
    }

    #[inline]
    pub fn host<T: Pod>(self, origin: Origin) -> Result<&'a [T]> {
        let at = self.0.on_host(Mode::Read, origin)?;
        // SAFETY: the bytes are allocated, initialised and fresh; views are cut at whole entries; the last
        // writer has ended, and the borrow keeps out new ones.
        Ok(unsafe { slice::from_raw_parts(at, self.0.bytes() / size_of::<T>()) })
    }

    /// Copies the values out, without giving a vector that lives on the device a host side.
    pub fn read(self, to: &mut [u8], stream: Option<&Stream>, origin: Origin) -> Result<()> {
        let Region { storage, start, .. } = self.0;
        match storage.device.accelerator() {
            Some(gpu) if !to.is_empty() && !storage.aliased && storage.address(Side::Host) == 0 => {
                self.0.reach(Mode::Read, stream, origin)?;
                storage.download(gpu, start, to, origin)
            }
            _ => self.host(origin).map(|from| storage.device.threads.copy(to, from)),
        }
    }
}

impl<'a> ViewMut<'a> {
    pub fn into_view(self) -> View<'a> {
        View(self.0)
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        View(self.0)
    }

    #[inline]
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut(self.0)
    }

    pub fn part(self, bytes: Range<usize>) -> Self {
        Self(self.0.part(bytes))
    }

    pub fn split(self, at: usize) -> (Self, Self) {
        (Self(self.0.part(0..at)), Self(self.0.part(at..self.0.bytes())))
    }

    #[inline]
    pub fn host<T: Pod>(self, mode: Mode, origin: Origin) -> Result<&'a mut [T]> {
        let at = self.0.on_host(mode, origin)?;
        // SAFETY: as for `View::host`; all queued work on these bytes has ended, and the borrow is exclusive.
        Ok(unsafe { slice::from_raw_parts_mut(at, self.0.bytes() / size_of::<T>()) })
    }

    /// Copies values in, straight to the device unless the vector has a host side.
    pub fn write(self, from: &[u8], origin: Origin) -> Result<()> {
        let Region { storage, start, .. } = self.0;
        match storage.device.accelerator() {
            Some(gpu) if !from.is_empty() && !storage.aliased && storage.address(Side::Host) == 0 => {
                self.0.reach(Mode::Write, None, origin)?;
                storage.upload(gpu, start, from, Effect::Change, origin)
            }
            _ => self.host(Mode::Write, origin).map(|to| storage.device.threads.copy(to, from)),
        }
    }
}
