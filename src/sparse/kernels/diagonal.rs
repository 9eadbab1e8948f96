//! The diagonal, and the rows that have nothing else. A thread takes a row. The diagonal starts in column `below`.

use crate::{
    Number,
    element::Wide,
    primitives::{Group, InOut, Out, Rows},
};

#[inline(always)]
pub(super) fn copy_diagonal<S: Number>(group: impl Group, a: Rows<'_>, values: &[S], below: usize, out: Out<'_, S>) {
    let i = group.item();
    let row = a.row(i);
    let k = a.find(row, below + i);
    out.set(i, if k < row.end { values[k] } else { S::of_real(0.0) });
}

#[inline(always)]
pub(super) fn solve_fixed_rows<S: Number>(
    group: impl Group,
    a: Rows<'_>,
    values: &[S],
    below: usize,
    b: &[S],
    x: InOut<'_, S>,
) {
    let i = group.item();
    let row = a.row(i);
    let zero = S::of_real(0.0).widen();
    let mut diagonal = zero;
    for k in row.start..row.end {
        if a.column(k) == below + i {
            diagonal = values[k].widen();
        } else if values[k].widen() != zero {
            return;
        }
    }
    if diagonal != zero {
        x.set(i, S::narrow(b[i].widen().over(diagonal)));
    }
}

#[inline(always)]
pub(super) fn measure_beside_diagonal<S: Number>(
    group: impl Group,
    a: Rows<'_>,
    values: &[S],
    below: usize,
    out: Out<'_, f64>,
) {
    let i = group.item();
    let row = a.row(i);
    let mut most = 0.0;
    for k in row.start..row.end {
        let size = values[k].widen().abs();
        if a.column(k) != below + i && size > most {
            most = size;
        }
    }
    out.set(i, most);
}
