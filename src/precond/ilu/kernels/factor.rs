//! Gaussian elimination that drops whatever lies outside the pattern `lu`. Each row has its pivot at `pivots`.

use crate::{
    Number,
    element::Wide,
    host::Threads,
    primitives::{Group, InOut, NONE, Out, Rows, Update, span},
};

/// The places of notes, as [`validate`](crate::sparse::kernels::validate) makes them.
pub const BAD_ENTRY: usize = 0;
pub const ONLY_ZEROS: usize = 1;
pub const OVERFLOW: usize = 2;
pub const FAULTS: usize = 3;
/// A pivot of less than the first share of its row's greatest entry is replaced by the second.
const TINY_PIVOT: f64 = 1e-10;
const NEW_PIVOT: f64 = 1e-2;
/// A row has settled once a sweep changes its entries by less than this share.
const SETTLED: f64 = 1e-3;

#[inline(always)]
pub fn usable_pivot<W: Wide>(pivot: W, size: f64) -> W {
    let replacement = if pivot.re() < 0.0 { -NEW_PIVOT * size } else { NEW_PIVOT * size };
    if pivot.abs() < TINY_PIVOT * size { W::of_real(replacement) } else { pivot }
}

#[inline(always)]
pub(super) fn find_pivots(group: impl Group, lu: Rows<'_>, pivots: Out<'_, u32>) {
    let i = group.item();
    pivots.set(i, lu.lower_bound(lu.row(i), i) as u32);
}

/// Puts the entries of `a` into the pattern, but for those in column `NONE`, and checks each row.
#[inline(always)]
pub(super) fn place_entries<S: Number<Wide = W>, W: Wide>(
    group: impl Group,
    a: Rows<'_>,
    entries: &[S],
    lu: Rows<'_>,
    values: InOut<'_, W>,
    sizes: Out<'_, f64>,
    faults: InOut<'_, u32>,
) {
    let i = group.item();
    for k in group.each(a.row(i)) {
        if !entries[k].widen().is_finite() {
            faults.raise(BAD_ENTRY, !(i as u32));
        }
        if a.columns[k] != NONE {
            values.set(lu.lower_bound(lu.row(i), a.column(k)), entries[k].widen());
        }
    }
    let size = group.greatest(a.row(i), 0.0, |k| entries[k].widen().abs());
    if group.leads() {
        sizes.set(i, size);
        if size == 0.0 {
            faults.raise(ONLY_ZEROS, !(i as u32));
        }
    }
}

/// Row by row, in place. `places` has a number for each column.
pub(super) fn eliminate<W: Wide>(
    _: &Threads,
    lu: Rows<'_>,
    pivots: &[u32],
    sizes: &[f64],
    places: &mut [u32],
    values: Update<'_, W>,
) {
    places.fill(NONE);
    for (i, &pivot) in pivots.iter().enumerate() {
        let row = lu.row(i);
        let (above, own) = values[..row.end].split_at_mut(row.start);
        let columns = &lu.columns[row.start..row.end];
        (0..).zip(columns).for_each(|(place, &j)| places[j as usize] = place);
        for (place, &k) in columns[..pivot as usize - row.start].iter().enumerate() {
            let (at, end) = (pivots[k as usize] as usize, lu.row(k as usize).end);
            let factor = own[place].over(usable_pivot(above[at], sizes[k as usize]));
            own[place] = factor;
            for (&j, entry) in lu.columns[at + 1..end].iter().zip(&above[at + 1..end]) {
                // Whether an entry is dropped cannot be predicted, so a dropped one goes here.
                let mut dropped = W::default();
                *own.get_mut(places[j as usize] as usize).unwrap_or(&mut dropped) -= factor * *entry;
            }
        }
        columns.iter().for_each(|&j| places[j as usize] = NONE);
    }
}

/// The same for one row of `given`, with the rows above as `old` has them.
#[inline(always)]
pub(super) fn eliminate_at_once<W: Wide>(
    group: impl Group,
    lu: Rows<'_>,
    pivots: &[u32],
    sizes: &[f64],
    given: &[W],
    old: &[W],
    values: Out<'_, W>,
    changed: InOut<'_, u32>,
) {
    let i = group.item();
    let row = lu.row(i);
    for e in group.each(row) {
        values.set(e, given[e]);
    }
    group.meet();
    for e in row.start..pivots[i] as usize {
        let k = lu.column(e);
        let at = pivots[k] as usize;
        let factor = values.get(e).over(usable_pivot(old[at], sizes[k]));
        for m in group.each(span(at + 1, lu.row(k).end)) {
            let place = lu.find(span(e + 1, row.end), lu.column(m));
            if place < row.end {
                values.set(place, values.get(place) - factor * old[m]);
            }
        }
        group.meet();
        if group.leads() {
            values.set(e, factor);
        }
    }
    for e in group.each(span(pivots[i] as usize, row.end)) {
        let change = (values.get(e) - old[e]).abs();
        if !change.is_finite() || change > SETTLED * sizes[i].max(old[e].abs()) {
            changed.set(0, 1);
        }
    }
}

#[inline(always)]
pub(super) fn check_factors<W: Wide>(group: impl Group, lu: Rows<'_>, values: &[W], faults: InOut<'_, u32>) {
    let i = group.item();
    if !group.sum(lu.row(i), |e| values[e].abs()).is_finite() {
        faults.raise(OVERFLOW, !(i as u32));
    }
}
