//! The triangles of a square matrix.

use super::factor::usable_pivot;
use crate::{
    element::Wide,
    host::Threads,
    primitives::{Group, InOut, Out, Rows},
};

/// The length of each row with just those parts whose flag is 1.
#[inline(always)]
pub(super) fn measure_triangles(
    group: impl Group,
    a: Rows<'_>,
    lower: usize,
    diagonal: usize,
    upper: usize,
    lengths: Out<'_, u32>,
) {
    let i = group.item();
    let row = a.row(i);
    let length = lower * (a.lower_bound(row, i) - row.start) + diagonal + upper * (row.end - a.lower_bound(row, i + 1));
    lengths.set(i, length as u32);
}

/// The columns of those rows.
#[inline(always)]
pub(super) fn list_triangles(
    group: impl Group,
    a: Rows<'_>,
    lower: usize,
    diagonal: usize,
    starts: &[u32],
    columns: Out<'_, u32>,
) {
    let i = group.item();
    let row = a.row(i);
    let kept = Rows { starts, columns: starts }.row(i);
    let middle = kept.start + lower * (a.lower_bound(row, i) - row.start);
    for e in group.each(kept) {
        if e < middle {
            columns.set(e, a.columns[row.start + e - kept.start]);
        } else if e < middle + diagonal {
            columns.set(e, i as u32);
        } else {
            columns.set(e, a.columns[row.end + e - kept.end]);
        }
    }
}

/// Turns both factors into `L`, `D⁻¹` and `D⁻¹ U`, and counts the pivots that are replaced.
#[inline(always)]
pub(super) fn split_factors<W: Wide>(
    group: impl Group,
    lu: Rows<'_>,
    pivots: &[u32],
    sizes: &[f64],
    values: &[W],
    lower_starts: &[u32],
    upper_starts: &[u32],
    lower: Out<'_, W>,
    upper: Out<'_, W>,
    inverses: Out<'_, W>,
    repaired: InOut<'_, u32>,
) {
    let i = group.item();
    let row = lu.row(i);
    let at = pivots[i] as usize;
    let pivot = usable_pivot(values[at], sizes[i]);
    for e in group.each(row) {
        if e < at {
            lower.set(lower_starts[i] as usize + e - row.start, values[e]);
        } else if e > at {
            upper.set(upper_starts[i] as usize + e - at - 1, values[e].over(pivot));
        } else {
            inverses.set(i, W::of_real(1.0).over(pivot));
            if pivot != values[at] {
                repaired.fetch_add(0, 1);
            }
        }
    }
}

#[inline(always)]
pub(super) fn random_signs<W: Wide>(group: impl Group, signs: Out<'_, W>) {
    let bits = (group.item() as u32).wrapping_mul(0x9e37_79b9);
    signs.set(
        group.item(),
        W::of_real(if (bits ^ (bits >> 15)).wrapping_mul(0x297a_2d39) >> 31 == 0 { 1.0 } else { -1.0 }),
    );
}

/// Solves `L D U x = b` exactly, on one thread.
pub(super) fn substitute<W: Wide>(
    _: &Threads,
    lower: Rows<'_>,
    lower_values: &[W],
    upper: Rows<'_>,
    upper_values: &[W],
    inverses: &[W],
    b: &[W],
    x: &mut [W],
) {
    // Each sum ends with the nearest unknown, which is the last to be known.
    for (i, b) in b.iter().enumerate() {
        let row = lower.row(i);
        let entries = lower.columns[row.start..row.end].iter().zip(&lower_values[row.start..row.end]);
        x[i] = entries.fold(*b, |rest, (&j, entry)| rest - *entry * x[j as usize]);
    }
    for (i, inverse) in inverses.iter().enumerate().rev() {
        let row = upper.row(i);
        let entries = upper.columns[row.start..row.end].iter().zip(&upper_values[row.start..row.end]);
        x[i] = entries.rfold(x[i] * *inverse, |rest, (&j, entry)| rest - *entry * x[j as usize]);
    }
}
