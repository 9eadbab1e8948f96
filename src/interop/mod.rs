//! The caller's own memory, streams and kernels. What cannot be checked here is `unsafe`.

pub mod kernel;
mod memory;
mod stream;
