//! The host's threads and large arrays, which every device's set-up and staging use.

mod arrays;
mod copy;
mod physical;
mod threads;
mod wide;

pub(crate) use arrays::{TryCollect, TryGrow, exhausted, zeros};
pub use physical::host_has_room_for;
pub(crate) use threads::{PartResult, Threads};
pub(crate) use wide::with_wide_registers;

/// The bytes of a cache line.
pub(crate) const LINE: usize = 64;
