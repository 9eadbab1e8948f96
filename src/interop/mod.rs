//! The caller's own memory, streams and kernels. What cannot be checked here is `unsafe`.

pub mod kernel;
#[cfg(feature = "hip-sys")]
mod hip;
mod memory;
mod stream;
