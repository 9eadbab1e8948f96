//! Vectors as buffers for a caller's own MPI calls.

use std::{ffi::c_void, fmt, marker::PhantomData, panic::AssertUnwindSafe};

use mpi::{
    Count,
    datatype::{AsDatatype, Buffer, BufferMut, Collection, Equivalence, Pointer, PointerMut},
};

use crate::{
    Error, Number, Readable, Result, VectorBase, Writable,
    backend::Memory,
    coherence::{Mode, Side},
    dist::{Ranks, Route},
    engine::Cut,
    runtime::Pinned,
    site::Origin,
};

macro_rules! view {
    ($(#[$doc:meta])* $name:ident, $borrow:ty) => {
        $(#[$doc])*
        pub struct $name<'a, T> {
            at: *mut T,
            count: Count,
            /// The copy that a send reads, if MPI cannot take the vector's own memory.
            _staging: AssertUnwindSafe<Option<Pinned>>,
            borrow: PhantomData<$borrow>,
        }

        impl<'a, T: fmt::Debug> fmt::Debug for $name<'a, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("at", &self.at).field("count", &self.count).finish()
            }
        }

        // SAFETY: the view is `count` entries of `T`.
        unsafe impl<T: Equivalence> AsDatatype for $name<'_, T> {
            type Out = T::Out;

            fn as_datatype(&self) -> T::Out {
                T::equivalent_datatype()
            }
        }

        // SAFETY: as above.
        unsafe impl<T> Collection for $name<'_, T> {
            fn count(&self) -> Count {
                self.count
            }
        }
    };
}

view! {
    /// An rsmpi buffer to send from: see [`Ranks::send_view`].
    SendView, &'a [T]
}

view! {
    /// An rsmpi buffer to receive into: see [`Ranks::receive_view`].
    ReceiveView, &'a mut [T]
}

// SAFETY: MPI can read the memory, whose last writer has ended; the borrow keeps out new ones.
unsafe impl<T> Pointer for SendView<'_, T> {
    fn pointer(&self) -> *const c_void {
        self.at.cast()
    }
}

// SAFETY: MPI can write the memory, which is idle; the borrow is exclusive.
unsafe impl<T> PointerMut for ReceiveView<'_, T> {
    fn pointer_mut(&mut self) -> *mut c_void {
        self.at.cast()
    }
}

// SAFETY: as for its supertraits.
unsafe impl<T: Equivalence> Buffer for SendView<'_, T> {}
// SAFETY: as for its supertraits.
unsafe impl<T: Equivalence> BufferMut for ReceiveView<'_, T> {}

impl Ranks {
    /// `x` as a buffer for a send of your own. This waits for `x`'s last writer, and no other work.
    ///
    /// It is device memory if MPI is GPU-aware and [staging](Self::with_route) is not forced, else host memory.
    /// Where the host and the device share one memory, that is a copy.
    #[track_caller]
    pub fn send_view<'a, T: Number>(&self, x: &'a VectorBase<T, impl Readable>) -> Result<SendView<'a, T>> {
        let (at, count, staging) = self.lend(x, Mode::Read, Origin::here("send view"))?;
        Ok(SendView { at, count, _staging: AssertUnwindSafe(staging), borrow: PhantomData })
    }

    /// `x` as a buffer for a receive of your own. This waits for the work that still uses `x`, and no other.
    /// Entries that the message does not set are unspecified afterwards.
    #[track_caller]
    pub fn receive_view<'a, T: Number>(&self, x: &'a mut VectorBase<T, impl Writable>) -> Result<ReceiveView<'a, T>> {
        let (at, count, staging) = self.lend(x, Mode::Write, Origin::here("receive view"))?;
        Ok(ReceiveView { at, count, _staging: AssertUnwindSafe(staging), borrow: PhantomData })
    }

    fn lend<T: Number>(
        &self,
        x: &VectorBase<T, impl Readable>,
        mode: Mode,
        origin: Origin,
    ) -> Result<(*mut T, Count, Option<Pinned>)> {
        let too_long = |_| Error::invalid(format!("{} entries are too many for one MPI call", x.len()));
        let count = Count::try_from(x.len()).map_err(too_long)?;
        let queue = x.queue();
        self.context().queue().device().expect_same(queue.device(), origin)?;
        x.interrupt(mode, Cut::Host, origin)?;
        let side = if self.routes().contains(&Route::Device) { Side::Device } else { Side::Host };
        let region = x.parts().view.region();
        if count == 0 {
            return Ok((std::ptr::dangling_mut(), 0, None));
        }
        let stages = self.routes() == [Route::Staged] || (self.uses_nccl() && !self.link().gpu_aware);
        if !stages || region.storage.memory_of(side) != Memory::Device {
            let uses = std::iter::once((region, mode));
            let at = queue.device().hand_over(queue.stream(), uses, side, self.link().gpu_aware, origin)?;
            return Ok((at[0] as *mut T, count, None));
        }
        if mode.writes() {
            return Ok((region.staged_for_receive(origin)? as *mut T, count, None));
        }
        let staging = region.staged_for_send(origin)?;
        Ok((staging.values::<T>().as_ptr().cast_mut(), count, Some(staging)))
    }
}
