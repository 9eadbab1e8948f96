//! The sum of two sparse matrices.

use crate::{
    Number,
    primitives::{Group, Out, Rows},
};

#[inline(always)]
pub(super) fn count_union(group: impl Group, a: Rows<'_>, b: Rows<'_>, lengths: Out<'_, u32>) {
    let i = group.item();
    let a_row = a.row(i);
    let only_in_b = group.sum(b.row(i), |k| if a.find(a_row, b.column(k)) < a_row.end { 0.0 } else { 1.0 });
    if group.leads() {
        lengths.set(i, (a_row.len() + only_in_b as usize) as u32);
    }
}

/// The columns that either has, with a thread for each row.
#[inline(always)]
pub(super) fn list_union(group: impl Group, a: Rows<'_>, b: Rows<'_>, starts: &[u32], columns: Out<'_, u32>) {
    let i = group.item();
    let a_row = a.row(i);
    let b_row = b.row(i);
    let mut k = a_row.start;
    let mut m = b_row.start;
    for e in starts[i] as usize..starts[i + 1] as usize {
        let in_a = if k < a_row.end { a.columns[k] } else { u32::MAX };
        let in_b = if m < b_row.end { b.columns[m] } else { u32::MAX };
        k += (in_a <= in_b) as usize;
        m += (in_b <= in_a) as usize;
        columns.set(e, in_a.min(in_b));
    }
}

/// `alpha A + beta B` on the union of their patterns.
#[inline(always)]
pub(super) fn add_matrices<S: Number>(
    group: impl Group,
    alpha_real: f64,
    alpha_imaginary: f64,
    a: Rows<'_>,
    a_values: &[S],
    beta_real: f64,
    beta_imaginary: f64,
    b: Rows<'_>,
    b_values: &[S],
    both: Rows<'_>,
    values: Out<'_, S>,
) {
    let i = group.item();
    let a_row = a.row(i);
    let b_row = b.row(i);
    for e in group.each(both.row(i)) {
        let k = a.find(a_row, both.column(e));
        let m = b.find(b_row, both.column(e));
        let mut sum = S::of_real(0.0).widen();
        if k < a_row.end {
            sum += S::from_f64_parts(alpha_real, alpha_imaginary).widen() * a_values[k].widen();
        }
        if m < b_row.end {
            sum += S::from_f64_parts(beta_real, beta_imaginary).widen() * b_values[m].widen();
        }
        values.set(e, S::narrow(sum));
    }
}
