//! The host's kernels for [`Interleaved`](crate::sparse::Interleaved) rows.
//!
//! The rows of a window are sorted by length, and each [`WAYS`] of them make a bundle, which is as long as its last.
//! `order` names the rows within their window. Past the matrix's end it has empty rows.

use crate::{
    Element,
    host::{Threads, read_ahead},
    primitives::{Rows, span},
};

pub(crate) const WAYS: usize = 4;
pub(crate) const WINDOW: usize = 128;
const BUNDLES: usize = WINDOW / WAYS;

pub(super) fn bundle_rows(_: &Threads, starts: &[u32], order: &mut [u32], lengths: &mut [u32]) {
    for (window, (order, lengths)) in order.chunks_mut(WINDOW).zip(lengths.chunks_mut(BUNDLES)).enumerate() {
        let starts = &starts[window * WINDOW..];
        let length = |row: usize| starts.get(row + 1).map_or(0, |end| end - starts[row]);
        let mut keys: [u64; WINDOW] = std::array::from_fn(|row| u64::from(length(row)) << 32 | row as u64);
        keys.sort_unstable();
        order.iter_mut().zip(keys).for_each(|(row, key)| *row = key as u32);
        lengths.iter_mut().zip(keys.chunks(WAYS)).for_each(|(length, keys)| *length = (keys[WAYS - 1] >> 32) as u32);
    }
}

/// Copies the columns or the values. Padding gets zero.
pub(super) fn interleave<S: Element>(
    threads: &Threads,
    a: Rows<'_>,
    entries: &[S],
    order: &[u32],
    starts: &[u32],
    out: &mut [S],
) {
    let start = |bundle: usize| starts[bundle] as usize * WAYS;
    threads.for_rows(0..order.len() / WAYS, out, start, &mut [], 0, |bundles, mut out, _| {
        for bundle in bundles {
            let out =
                out.split_off_mut(..start(bundle + 1) - start(bundle)).unwrap_or_default().as_chunks_mut::<WAYS>().0;
            for (way, &row) in order[bundle * WAYS..][..WAYS].iter().enumerate() {
                let i = bundle / BUNDLES * WINDOW + row as usize;
                let row = if i + 1 < a.starts.len() { a.row(i) } else { span(0, 0) };
                let (own, padding) = out.split_at_mut(row.len());
                own.iter_mut().zip(&entries[row.start..row.end]).for_each(|(step, entry)| step[way] = *entry);
                padding.iter_mut().for_each(|step| step[way] = S::default());
            }
        }
    });
}

/// As [`multiply`](super::product::multiply).
pub(super) fn multiply_interleaved<S: Element>(
    threads: &Threads,
    order: &[u32],
    bundles: Rows<'_>,
    values: &[S],
    alpha: f64,
    x: &[f64],
    beta: f64,
    u: &[f64],
    gamma: f64,
    v: &[f64],
    y: &mut [f64],
) {
    let (columns, values) = (bundles.columns.as_chunks::<WAYS>().0, values.as_chunks::<WAYS>().0);
    let rows = y.len();
    threads.for_rows(
        0..rows.div_ceil(WINDOW),
        y,
        |window| rows.min(window * WINDOW),
        &mut [],
        0,
        |windows, y, _| {
            let mut products = [0.0; WINDOW];
            for (window, y) in windows.zip(y.chunks_mut(WINDOW)) {
                let first = window * WINDOW;
                for (bundle, order) in (window * BUNDLES..).zip(order[first..][..WINDOW].as_chunks::<WAYS>().0) {
                    let steps = bundles.row(bundle);
                    let mut sums = [0.0; WAYS];
                    for (columns, values) in columns[steps.start..steps.end].iter().zip(&values[steps.start..steps.end])
                    {
                        read_ahead(columns, 0, WAYS);
                        read_ahead(values, 0, WAYS);
                        let gathered = columns.map(|column| x[column as usize]);
                        (0..WAYS).for_each(|way| sums[way] += values[way].widen() * gathered[way]);
                    }
                    (0..WAYS).for_each(|way| products[order[way] as usize % WINDOW] = sums[way]);
                }
                y.iter_mut().zip(&products).for_each(|(y, product)| *y = alpha * product);
                for (factor, term) in [(beta, u), (gamma, v)].into_iter().filter(|(factor, _)| *factor != 0.0) {
                    y.iter_mut().zip(&term[first..]).for_each(|(y, term)| *y += factor * term);
                }
            }
        },
    );
}
