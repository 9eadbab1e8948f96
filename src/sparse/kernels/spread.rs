//! For rows that are [spread](crate::sparse::spread) over ranks. `below` ghosts come before the `owned` indices.

use crate::{
    Number,
    primitives::{Group, InOut, NONE, Out, Rows, Size, span},
};

/// The owned columns get the numbers from `first` on, and the ghosts those in `table`.
#[inline(always)]
pub(super) fn renumber_columns(
    group: impl Group,
    columns: &[u32],
    below: usize,
    owned: usize,
    first: usize,
    table: &[u32],
    out: Out<'_, u32>,
) {
    let k = group.item();
    let j = columns[k] as usize;
    if j >= below && j < below + owned {
        out.set(k, (first + j - below) as u32);
    } else if columns[k] == NONE {
        out.set(k, NONE);
    } else {
        out.set(k, table[if j < below { j } else { j - owned }]);
    }
}

#[inline(always)]
pub(super) fn mark_ghosts(group: impl Group, columns: &[u32], below: usize, owned: usize, marks: InOut<'_, u32>) {
    let j = columns[group.item()] as usize;
    if j < below || j >= below + owned {
        marks.set(if j < below { j } else { j - owned }, 1);
    }
}

/// Marks the rows that name a column outside `first..end`.
#[inline(always)]
pub(super) fn mark_border(group: impl Group, a: Rows<'_>, first: usize, end: usize, marks: Out<'_, u32>) {
    let row = a.row(group.item());
    marks.set(group.item(), (row.len() > 0 && (a.column(row.start) < first || a.column(row.end - 1) >= end)) as u32);
}

/// `places` counts the marks before each row.
#[inline(always)]
pub(super) fn list_marked(group: impl Group, places: &[u32], rows: Out<'_, u32>) {
    let i = group.item();
    if places[i] < places[i + 1] {
        rows.set(places[i] as usize, i as u32);
    }
}

#[inline(always)]
pub(super) fn count_up(group: impl Group, numbers: Out<'_, u32>) {
    numbers.set(group.item(), group.item() as u32);
}

#[inline(always)]
pub(super) fn measure_listed(group: impl Group, starts: &[u32], list: &[u32], lengths: Out<'_, u32>) {
    let i = list[group.item()] as usize;
    lengths.set(group.item(), starts[i + 1] - starts[i]);
}

/// The lengths of the rows from `first` on.
#[inline(always)]
pub(super) fn measure_range(group: impl Group, starts: &[u32], first: usize, lengths: Out<'_, u32>) {
    let i = first + group.item();
    lengths.set(group.item(), starts[i + 1] - starts[i]);
}

/// The columns of the rows from `first` on.
#[inline(always)]
pub(super) fn copy_range(group: impl Group, a: Rows<'_>, first: usize, columns: Out<'_, u32>) {
    columns.set(group.item(), a.columns[a.starts[first] as usize + group.item()]);
}

#[inline(always)]
pub(super) fn pack_nodes<S: Number>(group: impl Group, list: &[u32], width: usize, all: &[S], packed: Out<'_, S>) {
    let at = group.item();
    packed.set(at, all[list[at / width] as usize * width + at % width]);
}

/// Copies the listed rows of an array with `width` numbers for each entry.
#[inline(always)]
pub(super) fn pack_rows<S: Number>(
    group: impl Group,
    starts: &[u32],
    list: &[u32],
    packed_starts: &[u32],
    width: usize,
    all: &[S],
    packed: Out<'_, S>,
) {
    let n = group.item();
    let from = starts[list[n] as usize] as usize * width;
    let to = packed_starts[n] as usize * width;
    for at in group.each(span(to, packed_starts[n + 1] as usize * width)) {
        packed.set(at, all[from + at - to]);
    }
}

#[inline(always)]
pub(super) fn join_ghosts<S: Number>(
    group: impl Group,
    own: &[S],
    owned: usize,
    ghosts: &[S],
    below: usize,
    all: Out<'_, S>,
) {
    let at = group.item();
    if at >= below && at < below + owned {
        all.set(at, own[at - below]);
    } else {
        all.set(at, ghosts[if at < below { at } else { at - owned }]);
    }
}

/// Where the rows start once those of the ghosts are joined to the own.
#[inline(always)]
pub(super) fn join_starts(
    group: impl Group,
    own: &[u32],
    owned: usize,
    ghosts: &[u32],
    below: usize,
    all: Out<'_, u32>,
) {
    let i = group.item();
    let own_rows = i.max(below).min(below + owned) - below;
    all.set(i, own[own_rows] + ghosts[i - own_rows]);
}

/// As [`multiply`](super::product::multiply), with the same roundings, for the listed rows.
#[inline(always)]
pub(super) fn multiply_border<S: Number, V: Number<Wide = S::Wide>>(
    group: impl Group,
    list: &[u32],
    a: Rows<'_>,
    values: &[S],
    r: Size,
    c: Size,
    log_width: usize,
    below: usize,
    owned: usize,
    alpha: f64,
    x: &[V],
    ghosts: &[V],
    beta: f64,
    u: &[V],
    gamma: f64,
    v: &[V],
    y: InOut<'_, V>,
) {
    let place = group.item() >> log_width;
    let vector = group.item() - (place << log_width);
    let line = place % r;
    let row = a.row(list[place / r] as usize);
    let i = ((list[place / r] as usize * r + line) << log_width) + vector;
    let from_u = if beta == 0.0 { V::of_real(0.0).widen() } else { u[i].widen() * beta };
    let from_v = if gamma == 0.0 { V::of_real(0.0).widen() } else { v[i].widen() * gamma };
    let sum = group.sum(row, |k| {
        let at = row.line(k, line, r, c);
        let column = a.column(k);
        let is_owned = column >= below && column < below + owned;
        let source = if is_owned { x } else { ghosts };
        let skipped = if is_owned {
            below
        } else if column < below {
            0
        } else {
            owned
        };
        let j = (column - skipped) * c;
        let mut term = values[at].widen() * source[(j << log_width) + vector].widen();
        for b in 1..c {
            term += values[at + b].widen() * source[((j + b) << log_width) + vector].widen();
        }
        term
    });
    if group.leads() {
        y.set(i, V::narrow(sum * alpha + (from_u + from_v)));
    }
}

/// For a matrix that is stored as its interior and its border rows: the length of each row.
#[inline(always)]
pub(super) fn measure_merged(
    group: impl Group,
    interior: &[u32],
    border: &[u32],
    list: &[u32],
    listed: usize,
    lengths: Out<'_, u32>,
) {
    let i = group.item();
    let n = Rows { starts: list, columns: list }.find(span(0, listed), i);
    lengths.set(i, if n < listed { border[n + 1] - border[n] } else { interior[i + 1] - interior[i] });
}

/// Their entries. `named` has the column for each of the border's.
#[inline(always)]
pub(super) fn copy_merged<S: Number>(
    group: impl Group,
    interior: Rows<'_>,
    interior_values: &[S],
    below: usize,
    border: Rows<'_>,
    border_values: &[S],
    named: &[u32],
    list: &[u32],
    listed: usize,
    starts: &[u32],
    columns: Out<'_, u32>,
    values: Out<'_, S>,
) {
    let i = group.item();
    let n = Rows { starts: list, columns: list }.find(span(0, listed), i);
    let row = if n < listed { border.row(n) } else { interior.row(i) };
    for k in group.each(row) {
        let e = starts[i] as usize + k - row.start;
        columns.set(e, if n < listed { named[border.column(k)] } else { (below + interior.column(k)) as u32 });
        values.set(e, if n < listed { border_values[k] } else { interior_values[k] });
    }
}
