//! The CPU's product with a vector, for scalar matrices and for the blocks of elasticity in three dimensions.
//!
//! A row's terms go into several sums, which do not wait for each other. The lines of a block share each read of `x`.

use std::{
    hint::{black_box, select_unpredictable},
    ops::Range,
};

use crate::{
    Element,
    host::{Threads, read_ahead, with_wide_registers},
    primitives::{Rows, Update},
};

/// As [`multiply`](super::product::multiply). The blocks are 1 by 1, or have 3 or 6 rows and columns.
pub(super) fn multiply_on_cpu<S: Element, V: Element>(
    threads: &Threads,
    a: Rows<'_>,
    values: &[S],
    r: usize,
    c: usize,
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
    let product = Product { a, values, shape: [r, c], alpha, others: [(beta, u), (gamma, v)] };
    let source = move |column: u32| (x, column.wrapping_add(shift).min(last) as usize);
    let set_rows = |nodes: Range<usize>, y: &mut [V], _: &mut [u32]| product.set_rows(nodes, source, y);
    threads.for_rows(0..a.starts.len() - 1, y, |node| node * r, &mut [], 0, set_rows);
}

/// As [`multiply_border`](super::spread::multiply_border) for one vector and those blocks. `list` is not empty.
pub(super) fn multiply_border_on_cpu<S: Element, V: Element>(
    threads: &Threads,
    list: &[u32],
    a: Rows<'_>,
    values: &[S],
    r: usize,
    c: usize,
    below: usize,
    owned: usize,
    alpha: f64,
    x: &[V],
    ghosts: &[V],
    beta: f64,
    u: &[V],
    gamma: f64,
    v: &[V],
    y: Update<'_, V>,
) {
    let product = Product { a, values, shape: [r, c], alpha, others: [(beta, u), (gamma, v)] };
    let source = move |column: u32| {
        let column = column as usize;
        let ghost = select_unpredictable(column < below, column, column.wrapping_sub(owned));
        let own = column.wrapping_sub(below);
        select_unpredictable(own < owned, (x, own), (ghosts, ghost))
    };
    let len = y.len();
    let start = |place: usize| list.get(place).map_or(len, |&node| node as usize * r);
    threads.for_rows(0..list.len(), &mut y[start(0)..], start, &mut [], 0, |places, y, _| {
        product.set_rows(list[places].iter().map(|&node| node as usize), source, y);
    });
}

#[derive(Clone, Copy)]
struct Product<'a, S, V> {
    a: Rows<'a>,
    values: &'a [S],
    shape: [usize; 2],
    alpha: f64,
    others: [(f64, &'a [V]); 2],
}

impl<'a, S: Element, V: Element> Product<'a, S, V> {
    #[inline(always)]
    fn entry(self, i: usize, sum: f64) -> V {
        let [(beta, u), (gamma, v)] = self.others;
        let from_u = if beta == 0.0 { 0.0 } else { beta * u[i].widen() };
        let from_v = if gamma == 0.0 { 0.0 } else { gamma * v[i].widen() };
        V::narrow(self.alpha * sum + (from_u + from_v))
    }

    /// `y` starts with the first of `nodes`, which ascend. `source` gives the array and the block that a column names.
    #[inline(always)]
    fn set_rows(
        self,
        nodes: impl Iterator<Item = usize> + Clone,
        source: impl Fn(u32) -> (&'a [V], usize) + Copy,
        y: &mut [V],
    ) {
        let Self { a, values, shape: [r, c], .. } = self;
        let first = nodes.clone().next().unwrap_or(0) * r;
        if r == 1 {
            for i in nodes {
                let row = a.row(i);
                read_ahead(values, row.start, 16);
                read_ahead(a.columns, row.start, 16);
                let sum = one_line(&a.columns[row.start..row.end], &values[row.start..row.end], source);
                y[i - first] = self.entry(i, sum);
            }
            return;
        }
        with_wide_registers(
            #[inline(always)]
            || {
                for node in nodes {
                    let row = a.row(node);
                    let columns = &a.columns[row.start..row.end];
                    for line in (0..r).step_by(3) {
                        let values = &values[row.line(row.start, line, r, c)..];
                        let sums = match c {
                            3 => three_lines::<S, V, 3, 4>(columns, values, source),
                            _ => three_lines::<S, V, 6, 8>(columns, values, source),
                        };
                        for k in 0..3 {
                            y[node * r + line + k - first] = self.entry(node * r + line + k, sums[k]);
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn one_line<'a, S: Element, V: Element>(
    columns: &[u32],
    values: &[S],
    source: impl Fn(u32) -> (&'a [V], usize),
) -> f64 {
    const WAYS: usize = 4;
    let term = |column: u32, value: S| {
        let (x, at) = source(column);
        value.widen() * x[at].widen()
    };
    let ((columns, last_columns), (values, last_values)) = (columns.as_chunks::<WAYS>(), values.as_chunks::<WAYS>());
    let mut sums = [0.0; WAYS];
    for (columns, values) in columns.iter().zip(values) {
        (0..WAYS).for_each(|way| sums[way] += term(columns[way], values[way]));
    }
    let rest: f64 = last_columns.iter().zip(last_values).map(|(&column, &value)| term(column, value)).sum();
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest
}

/// The products of the lines with which `values` starts, in blocks `C` wide. `W` entries fill whole registers.
#[inline(always)]
fn three_lines<'a, S: Element, V: Element, const C: usize, const W: usize>(
    columns: &[u32],
    values: &[S],
    source: impl Fn(u32) -> (&'a [V], usize) + Copy,
) -> [f64; 3] {
    match padded_lines::<S, V, C, W>(columns, values, source) {
        Some(sums) => sums,
        None => padded_lines::<S, V, C, C>(columns, values, source).expect("a row lies within its arrays"),
    }
}

/// Takes `W` entries for each block, and drops the sums of those past it. None if that would read past an array's end.
#[inline(always)]
fn padded_lines<'a, S: Element, V: Element, const C: usize, const W: usize>(
    columns: &[u32],
    values: &[S],
    source: impl Fn(u32) -> (&'a [V], usize),
) -> Option<[f64; 3]> {
    let len = columns.len() * C;
    let line = |line: usize| values.get(line * len..)?.get(..len + W - C);
    let lines = [line(0)?, line(1)?, line(2)?];
    let mut sums = [[0.0; W]; 3];
    for (k, &column) in columns.iter().enumerate() {
        let (x, at) = source(column);
        let x = x.get(at * C..at * C + W)?;
        read_ahead(values, 3 * k * C, 3 * C);
        for line in 0..3 {
            let entries = lines[line].get(k * C..k * C + W)?;
            for q in 0..W {
                sums[line][q] += entries[q].widen() * x[q].widen();
            }
        }
    }
    // Left to itself, the compiler would drop the spare sums, and the whole registers with them.
    let sums = black_box(sums);
    Some([sums[0][..C].iter().sum(), sums[1][..C].iter().sum(), sums[2][..C].iter().sum()])
}
