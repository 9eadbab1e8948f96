//! The real matrix that stands for a complex one. Complex arrays come as their parts, in turn.

use crate::primitives::{Group, Out, Rows};

/// The real part of entry `k`, once it is turned back by the mean of two phases.
#[inline(always)]
fn turned_back(values: &[f64], k: usize, phases: &[f64], i: usize, j: usize) -> f64 {
    let cosine = phases[2 * i] + phases[2 * j];
    let sine = phases[2 * i + 1] + phases[2 * j + 1];
    (values[2 * k] * cosine + values[2 * k + 1] * sine) / (cosine * cosine + sine * sine).sqrt().max(1e-8)
}

/// `sizes` and `phases` are those of the diagonal, which starts in column `below`. The ghosts have phases too.
#[inline(always)]
pub(super) fn real_counterpart(
    group: impl Group,
    a: Rows<'_>,
    values: &[f64],
    below: usize,
    sizes: &[f64],
    phases: &[f64],
    out: Out<'_, f64>,
) {
    let row = a.row(group.item());
    let own = below + group.item();
    let size = sizes[group.item()];
    let beside =
        group.sum(row, |k| if a.column(k) == own { 0.0 } else { turned_back(values, k, phases, own, a.column(k)) });
    let real = group.sum(row, |k| values[2 * k]) / size;
    let imaginary = group.sum(row, |k| values[2 * k + 1]) / size;
    let diagonal = size.max((real * real + imaginary * imaginary).sqrt() * size - beside);
    for k in group.each(row) {
        out.set(k, if a.column(k) == own { diagonal } else { turned_back(values, k, phases, own, a.column(k)) });
    }
}
