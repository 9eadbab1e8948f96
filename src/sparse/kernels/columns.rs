//! Products with several vectors at once, whose entries are [interleaved](crate::sparse::columns).

use pulp::Arch;

use super::product::WIDEST;
use crate::{
    Element, Number,
    host::Threads,
    primitives::{Group, Out, Rows, Size},
};

/// Interleaves the first `count` vectors, and makes up their number to `1 << log_width` with zeros.
#[inline(always)]
pub(super) fn weave_columns<T: Number>(
    group: impl Group,
    count: usize,
    log_width: usize,
    x0: &[T],
    x1: &[T],
    x2: &[T],
    x3: &[T],
    x4: &[T],
    x5: &[T],
    x6: &[T],
    x7: &[T],
    woven: Out<'_, T>,
) {
    let i = group.item() >> log_width;
    let j = group.item() - (i << log_width);
    let low = if j < 2 { if j == 0 { x0 } else { x1 } } else { if j == 2 { x2 } else { x3 } };
    let high = if j < 6 { if j == 4 { x4 } else { x5 } } else { if j == 6 { x6 } else { x7 } };
    let source = if j < 4 { low } else { high };
    woven.set(group.item(), if j < count { source[i] } else { T::of_real(0.0) });
}

/// The opposite, into `count` columns of `rows` that lie `stride` apart. The padding gets zeros.
#[inline(always)]
pub(super) fn unweave_columns<V: Number, T: Number<Wide = V::Wide>>(
    group: impl Group,
    count: usize,
    log_width: usize,
    rows: usize,
    stride: usize,
    woven: &[V],
    columns: Out<'_, T>,
) {
    let i = group.item() >> log_width;
    let j = group.item() - (i << log_width);
    if j < count {
        columns.set(j * stride + i, if i < rows { T::narrow(woven[group.item()].widen()) } else { T::of_real(0.0) });
    }
}

/// As [`multiply`](super::product::multiply), and with its roundings, for `width` vectors.
///
/// An item is a row of blocks and one of the vectors. So neighbouring groups read the same entry of the matrix, and
/// neighbouring entries of `x`, each of which serves all lines of its block.
#[inline(always)]
pub(super) fn multiply_columns<S: Element, V: Element>(
    group: impl Group,
    a: Rows<'_>,
    values: &[S],
    r: Size,
    c: Size,
    width: Size,
    shift: u32,
    last: u32,
    alpha: f64,
    x: &[V],
    beta: f64,
    u: &[V],
    gamma: f64,
    v: &[V],
    y: Out<'_, V>,
) {
    let node = group.item() / width;
    let vector = group.item() % width;
    let row = a.row(node);
    let totals = group.sum_arrays(row, [0.0; WIDEST], r, |k, sums: &mut [f64; WIDEST]| {
        let first = a.columns[k].wrapping_add(shift).min(last) as usize * c * width + vector;
        let mut gathered = [0.0; WIDEST];
        for q in 0..c {
            gathered[q] = x[first + q * width].widen();
        }
        for p in 0..r {
            let at = row.line(k, p, r, c);
            let mut term = values[at].widen() * gathered[0];
            for q in 1..c {
                term += values[at + q].widen() * gathered[q];
            }
            sums[p] += term;
        }
    });
    if group.leads() {
        for p in 0..r {
            let i = (node * r + p) * width + vector;
            let from_u = if beta == 0.0 { 0.0 } else { beta * u[i].widen() };
            let from_v = if gamma == 0.0 { 0.0 } else { gamma * v[i].widen() };
            y.set(i, V::narrow(alpha * totals[p] + (from_u + from_v)));
        }
    }
}

/// The same for the CPU, which keeps the 2, 4 or 8 sums of a row in its vector registers.
pub(super) fn multiply_columns_on_cpu<S: Element, V: Element>(
    threads: &Threads,
    a: Rows<'_>,
    values: &[S],
    r: usize,
    c: usize,
    width: usize,
    shift: u32,
    last: u32,
    alpha: f64,
    x: &[V],
    beta: f64,
    u: &[V],
    gamma: f64,
    v: &[V],
    y: &mut [V],
) {
    let product = WideProduct { a, values, r, c, shift, last, alpha, x, others: [(beta, u), (gamma, v)] };
    let set_rows = match (width, c) {
        (2, 1) => WideProduct::set_rows::<2, 1>,
        (2, _) => WideProduct::set_rows::<2, 0>,
        (4, 1) => WideProduct::set_rows::<4, 1>,
        (4, 3) => WideProduct::set_rows::<4, 3>,
        (4, _) => WideProduct::set_rows::<4, 0>,
        (_, 1) => WideProduct::set_rows::<8, 1>,
        (_, 3) => WideProduct::set_rows::<8, 3>,
        (_, _) => WideProduct::set_rows::<8, 0>,
    };
    let start = |node: usize| node * r * width;
    threads.for_rows(0..a.starts.len() - 1, y, start, &mut [], 0, |nodes, y, _| set_rows(product, nodes.start, y));
}

#[derive(Clone, Copy)]
struct WideProduct<'a, S, V> {
    a: Rows<'a>,
    values: &'a [S],
    r: usize,
    c: usize,
    shift: u32,
    last: u32,
    alpha: f64,
    x: &'a [V],
    others: [(f64, &'a [V]); 2],
}

impl<S: Element, V: Element> WideProduct<'_, S, V> {
    /// Sets `y`, which starts with the row of blocks `first`. `C` is the width of a block, or zero for any.
    fn set_rows<const WIDTH: usize, const C: usize>(self, first: usize, y: &mut [V]) {
        Arch::new().dispatch(
            #[inline(always)]
            move || {
                let Self { a, values, r, shift, last, alpha, others, .. } = self;
                let c = if C == 0 { self.c } else { C };
                let x = self.x.as_chunks::<WIDTH>().0;
                for (node, y) in (first..).zip(y.as_chunks_mut::<WIDTH>().0.chunks_mut(r)) {
                    let row = a.row(node);
                    for (p, y) in y.iter_mut().enumerate() {
                        let line = &values[row.line(row.start, p, r, c)..][..row.len() * c];
                        let mut sums = [0.0; WIDTH];
                        for (column, entries) in a.columns[row.start..row.end].iter().zip(line.chunks_exact(c)) {
                            let x = &x[column.wrapping_add(shift).min(last) as usize * c..][..c];
                            let mut term = [0.0; WIDTH];
                            for j in 0..WIDTH {
                                term[j] = entries[0].widen() * x[0][j].widen();
                            }
                            for q in 1..c {
                                for j in 0..WIDTH {
                                    term[j] += entries[q].widen() * x[q][j].widen();
                                }
                            }
                            for j in 0..WIDTH {
                                sums[j] += term[j];
                            }
                        }
                        let mut rest = [0.0; WIDTH];
                        for (factor, other) in others {
                            if factor != 0.0 {
                                let other = &other.as_chunks::<WIDTH>().0[node * r + p];
                                for j in 0..WIDTH {
                                    rest[j] += factor * other[j].widen();
                                }
                            }
                        }
                        for j in 0..WIDTH {
                            y[j] = V::narrow(alpha * sums[j] + rest[j]);
                        }
                    }
                }
            },
        );
    }
}
