//! A sparse matrix on the host, in compressed rows.

use std::fmt;

use super::assemble::{Triplets, check_shape};
use crate::{Error, Number, Result, host::TryCollect};

/// A sparse matrix in host memory, stored by rows.
///
/// Within a row the columns ascend. Entries given twice are summed in the order given, and explicit
/// zeros are kept. There can be up to `u32::MAX` rows and as many columns.
///
/// ```
/// use ambivec::CsrMatrix;
///
/// let a = CsrMatrix::from_triplets(2, 2, [(0, 1, -1.0), (0, 0, 1.5), (1, 1, 2.0), (0, 0, 0.5)])?;
/// assert_eq!(a.row(0).collect::<Vec<_>>(), [(0, 2.0), (1, -1.0)]);
/// assert_eq!(a, CsrMatrix::new(2, 2, &[0, 2, 3], &[0, 1, 1], &[2.0, -1.0, 2.0])?);
/// # Ok::<(), ambivec::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct CsrMatrix<T> {
    columns: usize,
    starts: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<T>,
}

impl<T: Number> CsrMatrix<T> {
    /// Copies a matrix whose row `i` has the entries `row_starts[i]..row_starts[i + 1]`, in any order.
    /// Indices count from zero.
    pub fn new(
        rows: usize,
        columns: usize,
        row_starts: &[usize],
        column_indices: &[usize],
        values: &[T],
    ) -> Result<Self> {
        check_shape(rows, columns)?;
        let (starts, entries) = (row_starts.len(), column_indices.len());
        if starts != rows + 1 {
            return Err(Error::invalid(format!("{rows} rows need {} row starts, not {starts}", rows + 1)));
        }
        if values.len() != entries {
            return Err(Error::invalid(format!("there are {entries} column indices but {} values", values.len())));
        }
        if (row_starts[0], row_starts[rows]) != (0, entries) {
            let (first, last) = (row_starts[0], row_starts[rows]);
            return Err(Error::invalid(format!("row starts must run from 0 to {entries}, not from {first} to {last}")));
        }
        if let Some(row) = row_starts.windows(2).position(|pair| pair[0] > pair[1]) {
            let (start, end) = (row_starts[row], row_starts[row + 1]);
            return Err(Error::invalid(format!("row {row} starts at {start}, after its end at {end}")));
        }
        if let Some(entry) = column_indices.iter().position(|&column| column >= columns) {
            let row = row_starts.partition_point(|&start| start <= entry) - 1;
            return Err(outside(rows, columns, row, column_indices[entry]));
        }
        let indices = column_indices.iter().map(|&column| column as u32).try_vec()?;
        let (starts, values) = (row_starts.iter().copied().try_vec()?, values.iter().copied().try_vec()?);
        Self::from_unsorted_parts(columns, starts, indices, values, |_, _| Ok(()))
    }

    /// Builds a matrix from `(row, column, value)` in any order. Indices count from zero, and there can
    /// be up to `u32::MAX` triplets.
    pub fn from_triplets(
        rows: usize,
        columns: usize,
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        check_shape(rows, columns)?;
        let mut gathered = Triplets::default();
        for (row, column, value) in triplets {
            if row >= rows || column >= columns {
                return Err(outside(rows, columns, row, column));
            }
            gathered.push(row as u32, column as u32, value)?;
        }
        gathered.assemble(rows, columns)
    }

    /// Takes parts that already keep the rules of the type.
    pub(crate) fn from_sorted_parts(
        rows: usize,
        columns: usize,
        starts: Vec<usize>,
        indices: Vec<u32>,
        values: Vec<T>,
    ) -> Self {
        assert!(starts.len() == rows + 1 && starts[rows] == indices.len() && indices.len() == values.len());
        // Kernels index with these unchecked, so this holds in release builds too.
        assert!(indices.is_empty() || (indices.iter().fold(0, |most, &index| index.max(most)) as usize) < columns);
        debug_assert!(starts.windows(2).all(|row| indices[row[0]..row[1]].is_sorted_by(|a, b| a < b)));
        Self { columns, starts, indices, values }
    }

    /// Drops all other rows.
    #[cfg(feature = "mpi")]
    pub(crate) fn keeping(mut self, rows: std::ops::Range<usize>) -> Self {
        let (first, end) = (self.starts[rows.start], self.starts[rows.end]);
        self.starts.truncate(rows.end + 1);
        self.starts.drain(..rows.start);
        self.starts.iter_mut().for_each(|start| *start -= first);
        self.indices.truncate(end);
        self.indices.drain(..first);
        self.values.truncate(end);
        self.values.drain(..first);
        self
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of stored entries, explicit zeros included.
    pub fn nonzeros(&self) -> usize {
        self.values.len()
    }

    /// The `(column, value)` pairs of row `i`, by ascending column.
    ///
    /// # Panics
    /// If there is no such row, as indexing a slice does.
    pub fn row(&self, i: usize) -> impl ExactSizeIterator<Item = (usize, T)> + '_ {
        let (indices, values) = self.row_slices(i);
        indices.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }

    /// Where the entry is among all, counted row by row, if it is stored.
    pub(crate) fn position(&self, i: usize, j: usize) -> Option<usize> {
        self.row_slices(i).0.binary_search(&(j as u32)).ok().map(|k| self.starts[i] + k)
    }

    /// The entry, or zero if it is not stored.
    pub(crate) fn entry(&self, i: usize, j: usize) -> T {
        self.position(i, j).map_or(T::default(), |at| self.values[at])
    }

    /// The row starts, the columns and the values.
    pub(super) fn parts(&self) -> (&[usize], &[u32], &[T]) {
        (&self.starts, &self.indices, &self.values)
    }

    /// The same pattern with other values.
    pub(crate) fn with_values(&self, values: Vec<T>) -> Result<Self> {
        let (starts, indices) = (self.starts.iter().copied().try_vec()?, self.indices.iter().copied().try_vec()?);
        Ok(Self::from_sorted_parts(self.rows(), self.columns, starts, indices, values))
    }

    #[inline]
    pub(crate) fn row_slices(&self, i: usize) -> (&[u32], &[T]) {
        let range = self.starts[i]..self.starts[i + 1];
        (&self.indices[range.clone()], &self.values[range])
    }
}

impl<T: Number> fmt::Debug for CsrMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CsrMatrix({} by {}, {} entries)", self.rows(), self.columns, self.nonzeros())
    }
}

fn outside(rows: usize, columns: usize, row: usize, column: usize) -> Error {
    Error::invalid(format!("entry ({row}, {column}) is outside a {rows} by {columns} matrix; indices count from 0"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn triplets_in_any_order_are_summed_in_that_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (rows, columns, count) in [(1, 1, 9), (7, 3, 0), (40, 9, 300), (3, 900, 2000), (3000, 40, 70_000)] {
            let mut random = || (rng.usize(..rows), rng.usize(..columns), rng.f64() * 10f64.powi(rng.i32(-9..9)));
            let triplets: Vec<_> = (0..count).map(|_| random()).collect();
            let mut expected = BTreeMap::new();
            triplets.iter().for_each(|&(i, j, value)| *expected.entry((i, j)).or_insert(0.0) += value);
            let a = CsrMatrix::from_triplets(rows, columns, triplets).unwrap();
            assert!((0..rows).flat_map(|i| a.row(i).map(move |(j, value)| ((i, j), value))).eq(expected));
        }
    }

    #[test]
    fn unsorted_rows_are_sorted_and_zeros_kept() {
        let a = CsrMatrix::new(3, 3, &[0, 3, 3, 5], &[2, 0, 2, 0, 1], &[1f32, 0.0, -1.0, 4.0, 5.0]).unwrap();
        assert_eq!(a, CsrMatrix::from_sorted_parts(3, 3, vec![0, 2, 2, 4], vec![0, 2, 0, 1], vec![0., 0., 4., 5.]));
    }

    #[test]
    fn broken_structure_is_named() {
        let new = |starts: &[usize], indices: &[usize]| CsrMatrix::new(2, 2, starts, indices, &[1.0, 2.0]);
        for (outcome, text) in [
            (new(&[0, 2], &[0, 1]), "need 3 row starts"),
            (new(&[0, 1, 1], &[0]), "1 column indices but 2 values"),
            (new(&[1, 2, 3], &[1, 2]), "not from 1 to 3"),
            (new(&[0, 9, 2], &[0, 1]), "row 1 starts at 9"),
            (new(&[0, 0, 2], &[2, 1]), "entry (1, 2)"),
            (CsrMatrix::from_triplets(2, 2, [(2, 0, 1.0)]), "entry (2, 0)"),
            (CsrMatrix::from_triplets(1, usize::MAX, []), "at most 4294967295"),
        ] {
            assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(text)), "{outcome:?}");
        }
    }
}
