//! The caller's own memory, streams and kernels. What cannot be checked here is `unsafe`.

#[cfg(feature = "hip-sys")]
mod hip;
pub mod kernel;
mod memory;
mod stream;
