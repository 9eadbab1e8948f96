//! The streams and pointers of the `hip-sys` crate. Each call refuses a context that is not on HIP.

use hip_sys::hiprt::{hipDeviceptr_t, hipStream_t};

use crate::{Context, Error, Number, Queue, Readable, Result, Vector, VectorBase, Writable};

impl Context {
    /// [`adopt_stream`](Self::adopt_stream), for a stream of `hip-sys`.
    ///
    /// # Safety
    /// The stream belongs to this context's device, and outlives the queue and the vectors made on it.
    pub unsafe fn adopt_hip_stream(&self, stream: hipStream_t) -> Result<Queue> {
        self.queue().hip_stream()?;
        // SAFETY: the caller's promise.
        unsafe { self.adopt_stream(stream.cast()) }
    }
}

impl Queue {
    /// This queue's stream, for calls of `hip-sys`.
    pub fn hip_stream(&self) -> Result<hipStream_t> {
        match &self.device().id {
            id if id.starts_with("hip:") => Ok(self.raw_stream().cast()),
            id => Err(Error::mismatch(format!("hip-sys needs a HIP device, and this context is on {id}"))),
        }
    }

    /// [`adopt_device`](Self::adopt_device), for `len` entries from `hipMalloc`.
    ///
    /// # Safety
    /// As for `adopt_device`.
    #[track_caller]
    pub unsafe fn adopt_hip_memory<T: Number>(&self, values: hipDeviceptr_t, len: usize) -> Result<Vector<T>> {
        self.hip_stream()?;
        // SAFETY: the caller's promise.
        unsafe { self.adopt_device(values.cast(), len) }
    }
}

impl<T: Number, S: Readable> VectorBase<T, S> {
    /// [`with_device`](Self::with_device), for calls of `hip-sys` that only read the entries. `work` gets
    /// their address, and the stream to queue the calls on.
    #[track_caller]
    pub fn with_hip<R>(&self, queue: &Queue, work: impl FnOnce(hipDeviceptr_t, hipStream_t) -> R) -> Result<R> {
        let stream = queue.hip_stream()?;
        self.with_device(queue, |values| work(values.cast_mut().cast(), stream))
    }
}

impl<T: Number, S: Writable> VectorBase<T, S> {
    /// [`with_hip`](Self::with_hip), for calls that may also write the entries.
    #[track_caller]
    pub fn with_hip_mut<R>(&mut self, queue: &Queue, work: impl FnOnce(hipDeviceptr_t, hipStream_t) -> R) -> Result<R> {
        let stream = queue.hip_stream()?;
        self.with_device_mut(queue, |values| work(values.cast(), stream))
    }
}
