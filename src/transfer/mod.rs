//! Copies that return at once, as handles.

mod buffer;

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    sync::Arc,
    task::{self, Poll, Waker},
};

use buffer::{Cargo, Erased};
pub use buffer::{HostBuffer, PinnedBuffer};
use parking_lot::Mutex;

use crate::{
    Error, Number, Readable, Result, VectorBase, Writable,
    coherence::{Mode, Side},
    engine::Cut,
    runtime::{CopyWork, PendingCopy, background},
    site::Origin,
};

/// A copy on its way: [poll](Self::is_done) it, [wait](Self::wait) for it, or `.await` it on any executor.
///
/// Vectors never need the handle: later operations follow the copy by themselves. The handle owns the host's
/// buffer `B`, so nothing can change or free that too soon. Dropping it neither waits nor stops the copy, and
/// the buffer is freed after the copy has ended.
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let mut x = context.zeros::<f64>(3)?;
/// let upload = x.upload(vec![1.0, 2.0, 3.0])?;
/// x.scale(2.0)?; // follows the upload, on the device
/// let download = x.download(context.pinned(3)?)?;
/// assert_eq!(*download.wait()?, [2.0, 4.0, 6.0]);
/// let reusable: Vec<f64> = upload.wait()?;
/// # Ok(()) }
/// ```
pub struct Transfer<B = ()> {
    /// Gone once the future has given its result.
    pending: Option<PendingCopy>,
    watch: Option<Arc<Watch>>,
    buffer: PhantomData<fn() -> B>,
}

/// What the background thread sees of a pending future.
struct Watch {
    work: CopyWork,
    waker: Mutex<Waker>,
}

impl<B: Cargo> Transfer<B> {
    fn new(pending: PendingCopy) -> Self {
        Self { pending: Some(pending), watch: None, buffer: PhantomData }
    }

    /// Whether the copy has ended. This never waits.
    pub fn is_done(&self) -> Result<bool> {
        self.pending.as_ref().map_or(Ok(true), |pending| pending.work.is_done())
    }

    /// Waits for the copy, and gives its buffer back.
    #[track_caller]
    pub fn wait(mut self) -> Result<B> {
        self.finish(Some(Origin::here("wait for a transfer")))
    }

    fn finish(&mut self, origin: Option<Origin>) -> Result<B> {
        self.watch = None;
        let spent = || Error::invalid("the transfer has already given its result");
        let pending = self.pending.take().ok_or_else(spent)?;
        let origin = origin.unwrap_or(pending.origin());
        B::restore(Erased(pending.land(origin)?)).ok_or_else(spent)
    }
}

impl<B: Cargo> Future for Transfer<B> {
    type Output = Result<B>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<B>> {
        // Store the waker before testing the copy, which could otherwise end in between and wake a stale one.
        if let Some(watch) = &self.watch {
            watch.waker.lock().clone_from(context.waker());
        }
        let done = self.is_done()?;
        let Some(pending) = self.pending.as_ref().filter(|_| !done) else { return Poll::Ready(self.finish(None)) };
        if self.watch.as_ref().is_none_or(|watch| Arc::weak_count(watch) == 0) {
            let watch = Arc::new(Watch { work: pending.work.clone(), waker: context.waker().clone().into() });
            let mut watched = Arc::downgrade(&watch);
            background::repeat(move || {
                let Some(watch) = watched.upgrade() else { return false };
                if matches!(watch.work.is_done(), Ok(false)) {
                    return true;
                }
                // Drop the weak reference before waking, so that a poll that finds the copy busy starts a new watch.
                watched = std::sync::Weak::new();
                let waker = watch.waker.lock().clone();
                drop(watch);
                waker.wake();
                false
            })?;
            self.watch = Some(watch);
        }
        Poll::Pending
    }
}

impl<B> fmt::Debug for Transfer<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer").field("of", &self.pending.as_ref().map(|pending| pending.origin().what)).finish()
    }
}

impl<T: Number, S: Readable> VectorBase<T, S> {
    /// Starts to copy the entries into `buffer`, which is as long, behind their last writer. Later writers
    /// follow the copy.
    #[track_caller]
    pub fn download<B: HostBuffer<T>>(&self, buffer: B) -> Result<Transfer<B>> {
        let origin = Origin::here("download");
        self.expect_len(buffer.len(), origin)?;
        self.interrupt(Mode::Read, Cut::Queued, origin)?;
        self.parts().view.start_download(buffer.erase().0, self.queue().stream(), origin).map(Transfer::new)
    }

    /// Starts the copy that a device view would need, and returns at once.
    #[track_caller]
    pub fn prefetch_device(&self) -> Result<Transfer> {
        self.prefetch(Side::Device, Origin::here("prefetch"))
    }

    /// Starts the copy that a host view would need, behind the entries' last writer, and returns at once.
    /// Once it is done, [`host`](Self::host) does not wait.
    #[track_caller]
    pub fn prefetch_host(&self) -> Result<Transfer> {
        self.prefetch(Side::Host, Origin::here("prefetch"))
    }

    fn prefetch(&self, side: Side, origin: Origin) -> Result<Transfer> {
        self.interrupt(Mode::Read, Cut::Queued, origin)?;
        self.parts().view.prefetch(side, self.queue().stream(), origin).map(Transfer::new)
    }
}

impl<T: Number, S: Writable> VectorBase<T, S> {
    /// Starts to set the entries from `buffer`, which is as long, behind all work that uses them. A `Vec`
    /// goes through page-locked staging, piece by piece.
    #[track_caller]
    pub fn upload<B: HostBuffer<T>>(&mut self, buffer: B) -> Result<Transfer<B>> {
        let origin = Origin::here("upload");
        self.expect_len(buffer.len(), origin)?;
        self.interrupt(Mode::Write, Cut::Queued, origin)?;
        self.parts_mut().view.start_upload(buffer.erase().0, origin).map(Transfer::new)
    }

    /// Starts to set the entries from a vector of any context, beside the work of the queues.
    ///
    /// Two GPUs that reach each other copy directly. Otherwise, as between vendors, the entries pass through
    /// the host, and an operation on them that comes too soon makes the host wait. With the CPU at one end,
    /// that end's share is done before the call returns, like all work there.
    ///
    /// ```
    /// # fn main() -> ambivec::Result<()> {
    /// let (here, there) = (ambivec::Context::open("sim:discrete")?, ambivec::Context::open("sim:apu")?);
    /// let (x, mut y) = (here.vector_from(&[1.0, 2.0])?, there.zeros::<f64>(2)?);
    /// y.transfer_from(&x)?;
    /// assert_eq!(y.sum()?.get()?, 3.0);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn transfer_from(&mut self, source: &VectorBase<T, impl Readable>) -> Result<Transfer> {
        let origin = Origin::here("transfer");
        self.expect_len(source.len(), origin)?;
        source.interrupt(Mode::Read, Cut::Queued, origin)?;
        self.interrupt(Mode::Write, Cut::Queued, origin)?;
        self.parts_mut().view.start_copy(source.parts().view, source.queue().stream(), origin).map(Transfer::new)
    }
}
