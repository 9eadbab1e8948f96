//! The same entries in another order: transposed, in blocks, or sorted.

use crate::{
    Number,
    primitives::{Group, InOut, Out, Rows, Size},
};

#[inline(always)]
pub(super) fn count_columns(group: impl Group, a: Rows<'_>, counts: InOut<'_, u32>) {
    for k in group.each(a.row(group.item())) {
        counts.fetch_add(a.column(k), 1);
    }
}

/// Lists the rows of each column, in any order. `left` starts as their counts.
#[inline(always)]
pub(super) fn list_rows(group: impl Group, a: Rows<'_>, starts: &[u32], left: InOut<'_, u32>, rows: Out<'_, u32>) {
    let i = group.item();
    for k in group.each(a.row(i)) {
        let j = a.column(k);
        rows.set((starts[j + 1] - left.fetch_add(j, u32::MAX)) as usize, i as u32);
    }
}

/// The values of the transpose of a matrix with blocks of `r` by `c`, from its column `first` on.
#[inline(always)]
pub(super) fn transpose_values<S: Number>(
    group: impl Group,
    a: Rows<'_>,
    values: &[S],
    r: Size,
    c: Size,
    first: usize,
    transpose: Rows<'_>,
    out: Out<'_, S>,
) {
    let j = group.item();
    let column = transpose.row(j);
    for e in group.each(column) {
        let row = a.row(transpose.column(e));
        let k = a.lower_bound(row, first + j);
        for p in 0..r {
            for q in 0..c {
                out.set(column.line(e, q, c, r) + p, values[row.line(k, p, r, c) + q]);
            }
        }
    }
}

/// For each `b` rows: the number of their blocks if all of those are full. Else it sets `ragged`.
#[inline(always)]
pub(super) fn count_full_blocks(
    group: impl Group,
    a: Rows<'_>,
    b: Size,
    lengths: Out<'_, u32>,
    ragged: InOut<'_, u32>,
) {
    let i = group.item();
    let row = a.row(i);
    let first = a.row(i - i % b);
    if i % b == 0 && group.leads() {
        lengths.set(i / b, (row.len() / b) as u32);
    }
    if row.len() != first.len() || row.len() % b != 0 {
        ragged.set(0, 1);
        return;
    }
    for k in group.each(row) {
        let within = (k - row.start) % b;
        if a.column(k) != a.column(first.start + (k - row.start) - within) / b * b + within {
            ragged.set(0, 1);
        }
    }
}

/// The columns of those full blocks.
#[inline(always)]
pub(super) fn list_full_blocks(group: impl Group, a: Rows<'_>, b: Size, starts: &[u32], columns: Out<'_, u32>) {
    let i = group.item();
    let row = Rows { starts, columns: a.columns }.row(i);
    for k in group.each(row) {
        columns.set(k, (a.column(a.starts[i * b] as usize + (k - row.start) * b) / b) as u32);
    }
}

/// The block of each entry's column, and for each `b` rows their entries.
#[inline(always)]
pub(super) fn name_blocks(group: impl Group, a: Rows<'_>, b: Size, lengths: Out<'_, u32>, blocks: Out<'_, u32>) {
    let i = group.item();
    if i % b == 0 && group.leads() {
        lengths.set(i / b, a.starts[i + b] - a.starts[i]);
    }
    for k in group.each(a.row(i)) {
        blocks.set(k, (a.column(k) / b) as u32);
    }
}

/// Puts each entry of `a`, in whatever order its row is, into its place in blocks of `b` by `b`.
#[inline(always)]
pub(super) fn place_values<S: Number>(
    group: impl Group,
    a: Rows<'_>,
    values: &[S],
    b: Size,
    target: Rows<'_>,
    out: InOut<'_, S>,
) {
    let i = group.item();
    let row = target.row(i / b);
    for k in group.each(a.row(i)) {
        let j = a.column(k);
        out.set(row.line(target.lower_bound(row, j / b), i % b, b, b) + j % b, values[k]);
    }
}
