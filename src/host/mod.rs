//! The host's threads and large arrays, which every device's set-up and staging use.

mod arrays;
mod copy;
mod physical;
mod processor;
mod threads;

pub(crate) use arrays::{TryCollect, TryGrow, exhausted, zeros};
pub use physical::host_has_room_for;
pub(crate) use processor::{fetch, read_ahead, with_wide_registers};
pub(crate) use threads::{PartResult, Threads};

/// The bytes of a cache line.
pub(crate) const LINE: usize = 64;
