//! Sparse products on the host, a row at a time and on all threads.

use rayon::prelude::*;

use crate::{CsrMatrix, Element, Result, sparse::assemble::zeros};

/// Rows to a task.
const BLOCK: usize = 2048;

/// Sums the entries of one row.
pub(super) struct Row {
    sums: Vec<f64>,
    /// For each column, one more than the last row that had it.
    seen: Vec<u32>,
    stamp: u32,
    columns: Vec<u32>,
}

impl Row {
    #[inline]
    pub fn add(&mut self, column: u32, value: f64) {
        let at = column as usize;
        if self.seen[at] == self.stamp {
            self.sums[at] += value;
        } else {
            (self.seen[at], self.sums[at]) = (self.stamp, value);
            self.columns.push(column);
        }
    }

    /// What has been added to `column` so far.
    pub fn get(&self, column: u32) -> f64 {
        if self.seen[column as usize] == self.stamp { self.sums[column as usize] } else { 0.0 }
    }

    /// Adds the rows of `b` that `factors` names, each times its factor.
    #[inline]
    pub fn add_rows<T: Element>(&mut self, factors: impl Iterator<Item = (usize, T)>, b: &CsrMatrix<T>) {
        for (k, factor) in factors {
            b.row(k).for_each(|(j, value)| self.add(j as u32, factor.widen() * value.widen()));
        }
    }
}

/// The matrix whose rows `fill` sums. Its bits do not depend on the number of threads.
pub(super) fn sum<T: Element>(
    rows: usize,
    columns: usize,
    fill: impl Fn(usize, &mut Row) + Sync,
) -> Result<CsrMatrix<T>> {
    let new_row = || Row { sums: vec![0.0; columns], seen: vec![0; columns], stamp: 0, columns: Vec::new() };
    build(rows, columns, new_row, |row, i, (indices, values)| {
        row.stamp = i as u32 + 1;
        fill(i, row);
        row.columns.sort_unstable();
        values.extend(row.columns.iter().map(|&j| T::narrow(row.sums[j as usize])));
        indices.append(&mut row.columns);
    })
}

/// The matrix whose rows `append` gives, by ascending column. Each thread has its own `scratch`.
pub(super) fn build<T: Element, S>(
    rows: usize,
    columns: usize,
    scratch: impl Fn() -> S + Send + Sync,
    append: impl Fn(&mut S, usize, &mut (Vec<u32>, Vec<T>)) + Sync,
) -> Result<CsrMatrix<T>> {
    let mut starts: Vec<usize> = zeros(rows + 1)?;
    let block = |scratch: &mut S, (block, lengths): (usize, &mut [usize])| {
        let mut entries = (Vec::new(), Vec::new());
        for (i, length) in (block * BLOCK..).zip(lengths) {
            let before = entries.0.len();
            append(scratch, i, &mut entries);
            *length = entries.0.len() - before;
        }
        entries
    };
    let blocks: Vec<_> = starts[1..].par_chunks_mut(BLOCK).enumerate().map_init(scratch, block).collect();
    (0..rows).for_each(|i| starts[i + 1] += starts[i]);
    let (mut indices, mut values) = (zeros(starts[rows])?, zeros(starts[rows])?);
    let mut rest = (&mut indices[..], &mut values[..]);
    let places: Vec<_> = (blocks.iter())
        .filter_map(|(part, _)| rest.0.split_off_mut(..part.len()).zip(rest.1.split_off_mut(..part.len())))
        .collect();
    places.into_par_iter().zip(blocks).for_each(|(place, block)| {
        place.0.copy_from_slice(&block.0);
        place.1.copy_from_slice(&block.1);
    });
    Ok(CsrMatrix::from_sorted_parts(rows, columns, starts, indices, values))
}

pub(super) fn transpose<T: Element>(a: &CsrMatrix<T>) -> Result<CsrMatrix<T>> {
    // Shifted by one, so that advancing each row's cursor leaves the row starts.
    let mut starts: Vec<usize> = zeros(a.columns() + 2)?;
    (0..a.rows()).for_each(|i| a.row(i).for_each(|(j, _)| starts[j + 2] += 1));
    (0..=a.columns()).for_each(|j| starts[j + 1] += starts[j]);
    let (mut indices, mut values) = (zeros(a.nonzeros())?, zeros(a.nonzeros())?);
    for i in 0..a.rows() {
        for (j, value) in a.row(i) {
            (indices[starts[j + 1]], values[starts[j + 1]]) = (i as u32, value);
            starts[j + 1] += 1;
        }
    }
    starts.pop();
    Ok(CsrMatrix::from_sorted_parts(a.columns(), a.rows(), starts, indices, values))
}
