//! The stored form of a sparse matrix, the same on every device. `kernels/sliced.h` reads it on the GPU.
//!
//! Rows come in *slices* of 32, one row to a *lane*. A slice is a list of *bands*; a band holds at most
//! one entry of each lane, so neighbouring lanes read neighbouring memory. Each row meets its entries
//! in their stored order.
//!
//! The *pattern* is an array of `u32`. It starts with four words for each slice:
//!
//! | word | holds |
//! |---|---|
//! | 0 | `bands << 2 \| kind` |
//! | 1 | where the slice's band headers start in the pattern, in pairs of words |
//! | 2, 3 | where its values start, low and high half |
//!
//! A band header is two words: a `base` column, and a `mask` of the lanes that have an entry. The
//! slice's kind says where the entry of a lane is:
//!
//! | kind | its value | its column |
//! |---|---|---|
//! | [`DIAGONAL`] | 32 to a band, unused lanes zero | `base + lane`, wrapping |
//! | [`NARROW`] | packed: band by band, lane by lane, no gaps | `base` plus a `u16` |
//! | [`WIDE`] | packed | a `u32`; `base` is zero |
//!
//! The `u16`s or `u32`s follow the slice's last header, packed as the values are. An unused lane is
//! never multiplied, so a NaN in `x` reaches only the rows that name its column.

/// Rows in a slice.
pub(crate) const LANES: usize = 32;
/// Each band lies along one diagonal, and needs no column indices.
pub(crate) const DIAGONAL: u32 = 0;
/// The columns of each band lie within 2^16 of each other.
pub(crate) const NARROW: u32 = 1;
/// Any columns.
pub(crate) const WIDE: u32 = 2;
