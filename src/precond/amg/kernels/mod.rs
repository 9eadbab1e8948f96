//! The kernels of multigrid. `build.rs` writes a launcher of the same name for each.
//!
//! A node has `b` unknowns, and there are `m` modes, which lie row by row. So the matrix has blocks of `b` by `b`, and
//! the prolongation blocks of `b` by `m`.
//!
//! On several ranks, row `i` is the node of column `below + i`, and its global number is `first + i`. An array that
//! a kernel reads at a column has the ghosts too, and every other one just the rows.
#![allow(
    clippy::too_many_arguments,
    clippy::manual_clamp,
    clippy::needless_range_loop,
    clippy::manual_memcpy,
    reason = "the GPU's language has no more"
)]

mod aggregate;
mod counterpart;
mod dense;
mod modes;
pub(super) mod smoother;
mod transfer;
pub(super) mod votes;
mod zeros;

include!(concat!(env!("OUT_DIR"), "/amg.rs"));
