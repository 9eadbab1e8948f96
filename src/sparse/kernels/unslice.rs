//! Reads the [`sliced`](crate::ir::sliced) format back into compressed rows. An item is a lane of a slice.

use crate::{
    Number,
    ir::sliced::{DIAGONAL, LANES, NARROW, RANKED},
    primitives::{Group, InOut, Out},
};

#[derive(Clone, Copy)]
struct Lane {
    row: usize,
    kind: u32,
    bands: usize,
    /// Where in the pattern the slice's band headers start, and its columns or offsets.
    headers: usize,
    columns: usize,
}

#[inline(always)]
fn lane_at(pattern: &[u32], item: usize) -> Lane {
    let lane = item % LANES;
    let shape = pattern[item / LANES * 4];
    let bands = ((shape & !RANKED) >> 2) as usize;
    let headers = 2 * pattern[item / LANES * 4 + 1] as usize;
    let mut row = item;
    let mut columns = headers + 2 * bands;
    if shape & RANKED != 0 {
        row = item - lane + ((pattern[columns + lane / 4] >> (lane % 4 * 8)) & 255) as usize;
        columns += LANES / 4;
    }
    Lane { row, kind: shape & 3, bands, headers, columns }
}

#[inline(always)]
pub(super) fn count_sliced(group: impl Group, pattern: &[u32], rows: usize, lengths: Out<'_, u32>) {
    let lane = lane_at(pattern, group.item());
    let mut length: u32 = 0;
    for band in 0..lane.bands {
        length += (pattern[lane.headers + 2 * band + 1] >> (group.item() % LANES)) & 1;
    }
    if lane.row < rows {
        lengths.set(lane.row, length);
    }
}

#[inline(always)]
pub(super) fn copy_sliced<S: Number>(
    group: impl Group,
    pattern: &[u32],
    stored: &[S],
    rows: usize,
    starts: &[u32],
    columns: Out<'_, u32>,
    values: Out<'_, S>,
) {
    let lane = lane_at(pattern, group.item());
    if lane.row >= rows {
        return;
    }
    let own = (group.item() % LANES) as u32;
    let slice = group.item() / LANES * 4;
    let first = pattern[slice + 2] as usize + ((pattern[slice + 3] as usize) << 32);
    let mut e = starts[lane.row] as usize;
    let mut passed: usize = 0;
    for band in 0..lane.bands {
        let base = pattern[lane.headers + 2 * band];
        let mask = pattern[lane.headers + 2 * band + 1];
        if (mask >> own) & 1 == 1 {
            let packed = passed + (mask & ((1 << own) - 1)).count_ones() as usize;
            if lane.kind == DIAGONAL {
                columns.set(e, base.wrapping_add(own));
                values.set(e, stored[first + pattern[lane.columns + band].wrapping_add(own) as usize]);
            } else {
                let narrow = (pattern[lane.columns + packed / 2] >> (packed % 2 * 16)) & 65535;
                columns.set(e, base + if lane.kind == NARROW { narrow } else { pattern[lane.columns + packed] });
                values.set(e, stored[first + packed]);
            }
            e += 1;
        }
        passed += mask.count_ones() as usize;
    }
}

/// Adds the length of each piece of a long row to its owner's. An item is a piece.
#[inline(always)]
pub(super) fn join_pieces(group: impl Group, starts: &[u32], owners: &[u32], lengths: InOut<'_, u32>) {
    lengths.fetch_add(owners[group.item()] as usize, starts[group.item() + 1] - starts[group.item()]);
}
