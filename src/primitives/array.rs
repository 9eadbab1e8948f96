//! Indices on a device, and what kernels take as arrays.

use std::fmt;

use super::{Items, kernels};
use crate::{
    Context, Number, Queue, Readable, Result, Vector, VectorBase, VectorMut, VectorRef, Writable, host::zeros, ledger,
    runtime::Buffer, site::Site,
};

/// An array of 32-bit indices on a context's device, for a [`DeviceCsr`](crate::DeviceCsr).
// The vector holds their bits, and never computes with them.
pub struct IndexArray(Vector<f32>);

impl IndexArray {
    /// Puts a copy of `indices` on the device.
    #[track_caller]
    pub fn new(context: &Context, indices: &[u32]) -> Result<Self> {
        Self::copied(context.queue(), indices)
    }

    #[track_caller]
    fn copied(queue: &Queue, indices: &[u32]) -> Result<Self> {
        let mut array = Self::zeros(queue, indices.len())?;
        array.0.copy_from_slice(bytemuck::cast_slice(indices)).map(|()| array)
    }

    /// For the few indices that an algorithm works out on the host. A strict scope allows the copy.
    pub(crate) fn upload(queue: &Queue, indices: &[u32]) -> Result<Self> {
        ledger::expected(|| Self::copied(queue, indices))
    }

    /// The opposite of [`upload`](Self::upload).
    pub(crate) fn download(&self) -> Result<Vec<u32>> {
        self.download_first(self.len())
    }

    pub(crate) fn download_first(&self, count: usize) -> Result<Vec<u32>> {
        let mut indices = zeros(count)?;
        ledger::expected(|| self.0.range(..count)?.copy_to_slice(bytemuck::cast_slice_mut(&mut indices)))
            .map(|()| indices)
    }

    /// Kernels that only move numbers serve indices too.
    pub(crate) fn bits(&self) -> &Vector<f32> {
        &self.0
    }

    pub(crate) fn from_bits(bits: Vector<f32>) -> Self {
        Self(bits)
    }

    /// Copies `len` indices that are on the device already. An array of `int` serves as well. The host does not wait.
    ///
    /// # Safety
    /// As for [`Queue::adopt_device`]: `indices` is memory of the queue's device, and whatever writes it is on the
    /// queue's stream or done. It may be freed or written once the stream has passed this call.
    #[track_caller]
    pub unsafe fn from_device(queue: &Queue, indices: *const u32, len: usize) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        // SAFETY: the caller's promise, and the kernel only reads them.
        let theirs = Self(unsafe { queue.adopt_device(indices.cast_mut().cast(), len)? });
        let copy = theirs.duplicate();
        theirs.0.release_device().and(copy)
    }

    pub(crate) fn duplicate(&self) -> Result<Self> {
        let mut copy = Self::zeros(self.queue(), self.len())?;
        kernels::copy_indices(Items::new(self.queue(), self.len()), self, &mut copy).map(|()| copy)
    }

    pub(crate) fn zeros(queue: &Queue, len: usize) -> Result<Self> {
        queue.zeros(len).map(Self)
    }

    pub(crate) fn from_buffer(buffer: Buffer, queue: &Queue) -> Self {
        Self(Vector::from_buffer(buffer, queue))
    }

    /// The number of indices.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A copy on the host.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<u32>> {
        let mut indices = zeros(self.len())?;
        self.0.copy_to_slice(bytemuck::cast_slice_mut(&mut indices)).map(|()| indices)
    }

    /// Reads a few counts or flags that decide how an algorithm goes on. A strict scope allows that wait.
    pub(crate) fn read<const N: usize>(&self) -> Result<[u32; N]> {
        let mut numbers = [0; N];
        ledger::expected(|| self.0.copy_to_slice(bytemuck::cast_slice_mut(&mut numbers[..]))).map(|()| numbers)
    }

    pub(crate) fn host(&self) -> Result<&[u32]> {
        self.0.host().map(bytemuck::cast_slice)
    }

    pub(crate) fn host_mut(&mut self) -> Result<&mut [u32]> {
        self.0.host_mut().map(bytemuck::cast_slice_mut)
    }

    pub(crate) fn queue(&self) -> &Queue {
        self.0.queue()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len() * size_of::<u32>()
    }
}

impl fmt::Debug for IndexArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexArray").field("len", &self.len()).finish()
    }
}

/// An array of `E` that a kernel can read, which lies in a vector of `S`.
pub(crate) trait Input<E, S> {
    fn input_view(&self) -> VectorRef<'_, S>;
}

/// An array of `E` that a kernel can write.
pub(crate) trait Output<E, S> {
    fn output_view(&mut self) -> VectorMut<'_, S>;
}

impl<T: Number, S: Readable> Input<T, T> for VectorBase<T, S> {
    fn input_view(&self) -> VectorRef<'_, T> {
        self.view()
    }
}

impl<T: Number, S: Writable> Output<T, T> for VectorBase<T, S> {
    fn output_view(&mut self) -> VectorMut<'_, T> {
        self.view_mut()
    }
}

impl Input<u32, f32> for IndexArray {
    fn input_view(&self) -> VectorRef<'_, f32> {
        self.0.view()
    }
}

impl Output<u32, f32> for IndexArray {
    fn output_view(&mut self) -> VectorMut<'_, f32> {
        self.0.view_mut()
    }
}
