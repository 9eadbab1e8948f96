//! A matrix without its explicit zeros.

use crate::primitives::{Group, InOut, Out, Rows};

#[inline(always)]
pub(super) fn count_nonzeros(group: impl Group, a: Rows<'_>, values: &[f64], lengths: Out<'_, u32>) {
    let count = group.sum(a.row(group.item()), |k| (values[k] != 0.0) as u32 as f64);
    if group.leads() {
        lengths.set(group.item(), count as u32);
    }
}

/// A thread takes a row. Which entries are zero cannot be predicted, so each is written, and only the others count.
#[inline(always)]
pub(super) fn list_nonzeros(group: impl Group, a: Rows<'_>, values: &[f64], starts: &[u32], columns: Out<'_, u32>) {
    let mut k = a.row(group.item()).start;
    let mut at = starts[group.item()] as usize;
    while at < starts[group.item() + 1] as usize {
        columns.set(at, a.columns[k]);
        at += (values[k] != 0.0) as usize;
        k += 1;
    }
}

/// Copies the entries that `part` has, with a thread for each row. `lost` is set if another is not zero.
#[inline(always)]
pub(super) fn keep_entries(
    group: impl Group,
    a: Rows<'_>,
    values: &[f64],
    part: Rows<'_>,
    kept: Out<'_, f64>,
    lost: InOut<'_, u32>,
) {
    let row = a.row(group.item());
    let wanted = part.row(group.item());
    let mut at = wanted.start;
    let mut is_lost = false;
    for k in row.start..row.end {
        let mut is_kept = false;
        if at < wanted.end {
            kept.set(at, values[k]);
            is_kept = part.columns[at] == a.columns[k];
        }
        is_lost |= !is_kept & (values[k] != 0.0);
        at += is_kept as usize;
    }
    if is_lost {
        lost.set(0, 1);
    }
}
