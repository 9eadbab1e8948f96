//! What AMD's and NVIDIA's own tools can confirm without a GPU. `.ci/rocm` fetches them.

mod headers;

pub(super) use headers::{CType, Signature};
