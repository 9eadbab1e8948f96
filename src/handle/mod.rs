//! Vectors for languages without borrows. Any number of handles may name the same entries, and each use is checked
//! at run time, by a [`claim`].

mod claim;

use std::{ops::Range, sync::Arc};

#[cfg(feature = "mpi")]
pub(crate) use claim::Lease;
pub(crate) use claim::{Held, HeldMut, Root};

use crate::{
    Error, Number, Queue, VectorRef,
    element::Dtype,
    engine::Layout,
    runtime::{Buffer, Region, Storage},
    vector,
};

/// Why a use of a handle is refused.
pub(crate) enum Refusal {
    /// Another use of the entries is not over yet.
    Busy(String),
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Some entries of a vector, whose element type is known at run time. A clone is another handle to the same entries.
#[derive(Clone)]
pub struct VectorHandle {
    pub(crate) root: Arc<Root>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) bytes: Range<usize>,
    pub(crate) dtype: Dtype,
    pub(crate) queue: Queue,
    pub(crate) layout: Layout,
    pub(crate) writable: bool,
}

impl VectorHandle {
    pub(crate) fn owning(buffer: Buffer, dtype: Dtype, queue: &Queue, layout: Layout) -> Self {
        let vector = Self::over(buffer.view().region(), dtype, queue, layout);
        vector.root.0.lock().buffer = Some(buffer);
        vector
    }

    /// A handle to memory that its maker has borrowed, and which it must [expire](Self::expire) in time.
    pub(crate) fn borrowing<T: Number>(view: VectorRef<'_, T>, writable: bool) -> Self {
        let parts = view.parts();
        Self { writable, ..Self::over(parts.view.region(), T::DTYPE, parts.queue, parts.layout.clone()) }
    }

    fn over(region: Region<'_>, dtype: Dtype, queue: &Queue, layout: Layout) -> Self {
        Self {
            root: Arc::default(),
            storage: region.storage.clone(),
            bytes: region.range(),
            dtype,
            queue: queue.clone(),
            layout,
            writable: true,
        }
    }

    pub(crate) fn part(&self, start: usize, length: usize) -> Result<Self, Error> {
        let Range { start, end } = vector::indices(start..start + length, self.len())?;
        let byte = |index| self.bytes.start + index * self.dtype.size();
        Ok(Self { bytes: byte(start)..byte(end), layout: Layout::SERIAL, ..self.clone() })
    }

    /// Makes all later use an error, through any handle. Describes a view that was left open, if one was.
    pub(crate) fn expire(&self) -> Option<String> {
        let mut state = self.root.0.lock();
        state.expired = true;
        state.claims.drain(..).next().map(|claim| claim.describe())
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'_> {
        Region { storage: &self.storage, start: self.bytes.start, end: self.bytes.end }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }
}
