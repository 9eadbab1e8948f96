//! Everything that touches raw memory or a vendor's library. All `unsafe` of the core is here.

mod api;
pub(crate) mod cpu;
pub(crate) mod gpu;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
pub(crate) mod placement;
pub(crate) mod runtime;
pub(crate) mod sim;

pub use api::BlasPolicy;
pub(crate) use api::*;
