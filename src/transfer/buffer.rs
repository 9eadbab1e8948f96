//! The host memory that a transfer can own.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

pub(super) use sealed::{Cargo, Erased};

use crate::{
    Context, Error, ErrorKind, Number, Result,
    runtime::{HostEnd, Pinned},
    site::Origin,
};

/// Page-locked host memory, which a copy engine reads and writes by itself, at the full speed of the link.
///
/// It is a slice of `T`, and serves the transfers of the context that made it. Dropping it keeps the memory
/// in that context's pool, since locking pages takes longer than copying them.
pub struct PinnedBuffer<T> {
    memory: Pinned,
    element: PhantomData<T>,
}

impl Context {
    /// `len` zeros in page-locked memory; on the CPU, in plain memory.
    #[track_caller]
    pub fn pinned<T: Number>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let bytes = len.checked_mul(size_of::<T>()).filter(|bytes| *bytes <= isize::MAX as usize / 2);
        let too_many = || Error::new(ErrorKind::OutOfMemory, format!("{len} entries do not fit in any memory"));
        let memory = Pinned::zeros(self.queue().device(), bytes.ok_or_else(too_many)?, Origin::here("pinned buffer"))?;
        Ok(PinnedBuffer { memory, element: PhantomData })
    }
}

impl<T: Number> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.memory.values()
    }
}

impl<T: Number> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.memory.values_mut()
    }
}

impl<T: Number> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedBuffer").field("len", &self.len()).field("device", &self.memory.device.id).finish()
    }
}

/// Host memory for an upload or a download: a `Vec<T>` or a [`PinnedBuffer<T>`]. The trait is sealed.
pub trait HostBuffer<T>: Cargo + DerefMut<Target = [T]> {}

impl<T: Number> HostBuffer<T> for Vec<T> {}
impl<T: Number> HostBuffer<T> for PinnedBuffer<T> {}

mod sealed {
    pub struct Erased(pub(crate) super::HostEnd);

    /// What a transfer owns and gives back.
    pub trait Cargo: Sized {
        #[doc(hidden)]
        fn erase(self) -> Erased;
        #[doc(hidden)]
        fn restore(erased: Erased) -> Option<Self>;
    }
}

impl Cargo for () {
    fn erase(self) -> Erased {
        Erased(HostEnd::None)
    }

    fn restore(_: Erased) -> Option<Self> {
        Some(())
    }
}

impl<T: Number> Cargo for Vec<T> {
    fn erase(self) -> Erased {
        Erased(HostEnd::pageable(self))
    }

    fn restore(erased: Erased) -> Option<Self> {
        let HostEnd::Pageable(pageable) = erased.0 else { return None };
        pageable.owner.downcast().ok().map(|values| *values)
    }
}

impl<T: Number> Cargo for PinnedBuffer<T> {
    fn erase(self) -> Erased {
        Erased(HostEnd::Pinned(self.memory))
    }

    fn restore(erased: Erased) -> Option<Self> {
        let HostEnd::Pinned(memory) = erased.0 else { return None };
        Some(Self { memory, element: PhantomData })
    }
}
