//! The caller's own memory, streams and kernels. What cannot be checked here is `unsafe`.

mod memory;
mod stream;
