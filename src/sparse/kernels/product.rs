//! A sparse matrix times a vector, and times another.
//!
//! An entry of a product of matrices is summed by ascending inner index on every device, and without atomics.

use std::ops::Range;

use crate::{
    Element, Number,
    host::{Threads, with_wide_registers},
    primitives::{Group, Out, Rows, Size, Span, Update, span},
};

/// The most rows or columns of a block.
pub(crate) const WIDEST: usize = 12;

/// `y = alpha A x + beta u + gamma v`, for blocks of `r` by `c`. A vector whose factor is zero is not read.
///
/// Column `j` takes the entries of `x` at `j + shift`, which wraps, or at `last` if that is less.
#[inline(always)]
pub(super) fn multiply<S: Number, V: Number<Wide = S::Wide>>(
    group: impl Group,
    a: Rows<'_>,
    values: &[S],
    r: Size,
    c: Size,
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
    let i = group.item();
    let row = a.row(i / r);
    let from_u = if beta == 0.0 { V::of_real(0.0).widen() } else { u[i].widen() * beta };
    let from_v = if gamma == 0.0 { V::of_real(0.0).widen() } else { v[i].widen() * gamma };
    let sum = group.sum(row, |k| {
        let at = row.line(k, i % r, r, c);
        let j = a.columns[k].wrapping_add(shift).min(last) as usize * c;
        let mut term = values[at].widen() * x[j].widen();
        for b in 1..c {
            term += values[at + b].widen() * x[j + b].widen();
        }
        term
    });
    if group.leads() {
        y.set(i, V::narrow(sum * alpha + (from_u + from_v)));
    }
}

/// The values of `A B` on its known pattern, for blocks of `r` by `n` and of `n` by `c`.
///
/// It sets the result's rows from `first_row` to `end_row`, with which `out` starts. Of `B` it takes the rows from
/// `first_inner` to `end_inner`, with which `b_values` starts; unless those are its first, it adds to `out`. `places`
/// has `width` for each of the host's threads. `kernels/multiply_matrices.h` has the GPU's version.
pub(super) fn multiply_matrices<L: Element, R: Element>(
    threads: &Threads,
    a: Rows<'_>,
    a_values: &[L],
    b: Rows<'_>,
    b_values: &[R],
    r: Size,
    n: Size,
    c: Size,
    result: Rows<'_>,
    first_row: usize,
    end_row: usize,
    first_inner: usize,
    end_inner: usize,
    width: usize,
    places: &mut [u32],
    out: Update<'_, f64>,
) {
    let factors = Factors { a, a_values, b, b_values, result, inner: span(first_inner, end_inner) };
    let start = |i: usize| result.starts[i] as usize * r * c;
    threads.for_rows(first_row..end_row, out, start, places, width, |rows, out, places| match [r, n, c] {
        [1, 1, 1] if b.columns.len() <= 5 * b.starts.len() => factors.add_scalar_rows::<8>(rows, places, out),
        [1, 1, 1] => factors.add_scalar_rows::<16>(rows, places, out),
        [3, 3, 6] => factors.add_wide_rows::<3, 3, 6>(rows, places, out),
        [6, 3, 6] => factors.add_wide_rows::<6, 3, 6>(rows, places, out),
        [6, 6, 6] => factors.add_wide_rows::<6, 6, 6>(rows, places, out),
        sizes => factors.add_rows::<WIDEST, WIDEST, WIDEST>(sizes, rows, places, out),
    });
}

#[derive(Clone, Copy)]
struct Factors<'a, A, B> {
    a: Rows<'a>,
    a_values: &'a [A],
    b: Rows<'a>,
    b_values: &'a [B],
    result: Rows<'a>,
    inner: Span,
}

impl<A: Element, B: Element> Factors<'_, A, B> {
    /// Readies row `i` of the result, which `out` loses. Returns its sums, and the entries of `a` that add to them.
    #[inline(always)]
    fn begin<'o>(
        self,
        i: usize,
        block: usize,
        places: &mut [u32],
        out: &mut &'o mut [f64],
    ) -> (&'o mut [f64], Range<usize>) {
        let Self { a, result, inner, .. } = self;
        let (row, a_row) = (result.row(i), a.row(i));
        let sums = out.split_off_mut(..row.len() * block).unwrap_or_default();
        if sums.is_empty() {
            return (sums, 0..0);
        }
        if inner.start == 0 {
            sums.fill(0.0);
        }
        let from = if a.column(a_row.start) >= inner.start { a_row.start } else { a.lower_bound(a_row, inner.start) };
        let to = if a.column(a_row.end - 1) < inner.end { a_row.end } else { a.lower_bound(a_row, inner.end) };
        if from < to {
            (0..).zip(&result.columns[row.start..row.end]).for_each(|(place, &j)| places[j as usize] = place);
        }
        (sums, from..to)
    }

    /// The end of a row of `b` cannot be predicted. So the terms of the short ones are lined up, `STRIDE` at a time
    /// whatever their length, and one loop adds them all.
    #[inline(never)]
    fn add_scalar_rows<const STRIDE: usize>(self, rows: Range<usize>, places: &mut [u32], mut out: &mut [f64]) {
        const BATCH: usize = 256;
        let Self { a, a_values, b, b_values, inner, .. } = self;
        let b_first = b.starts[inner.start] as usize;
        let (mut columns, mut terms) = ([0u32; BATCH], [0.0; BATCH]);
        for i in rows {
            let (sums, entries) = self.begin(i, 1, places, &mut out);
            let mut add = |columns: &[u32], terms: &[f64]| {
                columns.iter().zip(terms).for_each(|(&j, term)| sums[places[j as usize] as usize] += term);
            };
            let mut len = 0;
            for (&j, factor) in a.columns[entries.clone()].iter().zip(&a_values[entries]) {
                let (row, factor) = (b.row(j as usize), factor.widen());
                let (named, values) = (&b.columns[row.start..], &b_values[row.start - b_first..]);
                let short =
                    named.first_chunk::<STRIDE>().zip(values.first_chunk::<STRIDE>()).filter(|_| row.len() <= STRIDE);
                if short.is_none() || len > BATCH - STRIDE {
                    add(&columns[..std::mem::take(&mut len)], &terms);
                }
                if let Some((named, values)) = short {
                    columns[len..len + STRIDE].copy_from_slice(named);
                    terms[len..len + STRIDE].copy_from_slice(&values.map(|value| factor * value.widen()));
                    len += row.len();
                } else {
                    (0..row.len()).for_each(|m| add(&[named[m]], &[factor * values[m].widen()]));
                }
            }
            add(&columns[..len], &terms);
        }
    }

    #[inline(never)]
    fn add_wide_rows<const R: usize, const N: usize, const C: usize>(
        self,
        rows: Range<usize>,
        places: &mut [u32],
        out: &mut [f64],
    ) {
        with_wide_registers(
            #[inline(always)]
            || self.add_rows::<R, N, C>([R, N, C], rows, places, out),
        );
    }

    /// The constants are the sizes, or else all [`WIDEST`]. A closure in here would not be inlined.
    #[inline(always)]
    fn add_rows<const R: usize, const N: usize, const C: usize>(
        self,
        sizes: [usize; 3],
        rows: Range<usize>,
        places: &mut [u32],
        mut out: &mut [f64],
    ) {
        let Self { a, a_values, b, b_values, result, inner } = self;
        let [r, n, c] = if R == WIDEST { sizes } else { [R, N, C] };
        let b_first = b.starts[inner.start] as usize;
        let mut factors = [[0.0; N]; R];
        let mut block = [[0.0; C]; N];
        for i in rows {
            let (row, a_row) = (result.row(i), a.row(i));
            let (sums, entries) = self.begin(i, r * c, places, &mut out);
            for k in entries {
                for line in 0..r {
                    let entries = &a_values[a_row.line(k, line, r, n)..][..n];
                    for p in 0..n {
                        factors[line][p] = entries[p].widen();
                    }
                }
                let b_row = b.row(a.column(k));
                let columns = &b.columns[b_row.start..b_row.end];
                let values = &b_values[(b_row.start - b_first) * n * c..][..columns.len() * n * c];
                for (m, &j) in columns.iter().enumerate() {
                    for p in 0..n {
                        let entries = &values[(p * columns.len() + m) * c..][..c];
                        for q in 0..c {
                            block[p][q] = entries[q].widen();
                        }
                    }
                    let place = places[j as usize] as usize;
                    for line in 0..r {
                        let sums = &mut sums[(line * row.len() + place) * c..][..c];
                        for p in 0..n {
                            for q in 0..c {
                                sums[q] += factors[line][p] * block[p][q];
                            }
                        }
                    }
                }
            }
        }
    }
}
