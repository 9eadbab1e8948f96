//! A rank's rows in two tuned matrices: those that need no ghost, and the rest.

use std::ops::Range;

use parking_lot::Mutex;

use super::{DistCsr, halo::Positions};
use crate::{
    IndexArray, Number, Result, SparseMatrix, Vector,
    host::{TryCollect, TryGrow},
    sparse::{
        Values,
        blocks::Blocks,
        spread::{ColumnMap, merge},
    },
};

pub(super) struct Split<T> {
    /// Has all rows, but `boundary` overwrites the results of those that name a ghost.
    pub interior: SparseMatrix<T>,
    pub boundary: Option<Boundary<T>>,
}

/// The rows that name a ghost.
pub(super) struct Boundary<T> {
    /// Its columns are the ghosts and the owned entries that these rows name, in global order.
    pub matrix: SparseMatrix<T>,
    pub rows: Positions,
    /// Those owned entries, and their place among the columns.
    pub near: (Positions, Range<usize>),
    /// The matrix's input and output.
    pub scratch: Mutex<[Vector<T>; 2]>,
    /// Its rows and its columns, as the [`DistCsr`] numbers them.
    listed: Vec<u32>,
    named: Vec<u32>,
}

/// Joins the lists: where each starts, and all their items.
fn joined(lists: impl Iterator<Item = impl ExactSizeIterator<Item = u32>> + Clone) -> Result<(Vec<usize>, Vec<u32>)> {
    let mut starts = vec![0];
    let mut items = Vec::new();
    items.make_room(lists.clone().map(|list| list.len()).sum())?;
    for list in lists {
        items.extend(list);
        starts.try_push(items.len())?;
    }
    Ok((starts, items))
}

/// A matrix that is right in all rows but the `boundary_rows` that name a ghost.
fn interior<T: Number>(csr: &DistCsr<T>, boundary_rows: usize, values: Values) -> Result<SparseMatrix<T>> {
    /// Symmetric storage has the boundary rows multiplied twice. Up to this share of the rows, it still pays.
    const MOST_REPEATED: f64 = 0.3;
    let context = csr.partition.ranks.context();
    let own = csr.column_map.owned();
    let rows = csr.local.rows();
    let (starts, columns) =
        joined((0..rows).map(|row| csr.row_in_block(row).0.iter().map(|at| at - own.start as u32)))?;
    let block = |row: usize| (&columns[starts[row]..starts[row + 1]], csr.row_in_block(row).1);
    // Only the whole diagonal block can be symmetric.
    if values == Values::Fixed
        && rows == own.len()
        && boundary_rows as f64 <= MOST_REPEATED * rows as f64
        && let Some(half) = SparseMatrix::halved(context, own.len(), &block)?
    {
        return Ok(half);
    }
    let inner = |row: usize| {
        let columns = &columns[starts[row]..starts[row + 1]];
        let values = csr.local.row_slices(row).1;
        if columns.len() == values.len() { (columns, values) } else { Default::default() }
    };
    SparseMatrix::from_rows(context, rows, own.len(), &inner)
}

impl<T: Number> Split<T> {
    pub fn new(csr: &DistCsr<T>, values: Values) -> Result<Self> {
        let context = csr.partition.ranks.context();
        let local = &csr.local;
        let own = csr.column_map.owned();
        let columns_of = |row: usize| local.row_slices(row).0;
        let is_own = |column: &u32| own.contains(&(*column as usize));
        let is_interior =
            |row: usize| [columns_of(row).first(), columns_of(row).last()].into_iter().flatten().all(is_own);
        let rows: Vec<usize> = (0..local.rows()).filter(|row| !is_interior(*row)).try_vec()?;
        let mut named: Vec<u32> = rows.iter().flat_map(|row| columns_of(*row)).copied().try_vec()?;
        named.sort_unstable();
        named.dedup();
        named.shrink_to_fit();

        let interior = interior(csr, rows.len(), values)?;
        if rows.is_empty() {
            return Ok(Self { interior, boundary: None });
        }
        let near: Vec<usize> =
            named.iter().filter(|column| is_own(column)).map(|c| *c as usize - own.start).try_vec()?;
        let place = |column: &u32| named.partition_point(|other| other < column) as u32;
        let (starts, places) = joined(rows.iter().map(|row| columns_of(*row).iter().map(place)))?;
        let entries = |index: usize| (&places[starts[index]..starts[index + 1]], local.row_slices(rows[index]).1);
        let boundary = Boundary {
            matrix: SparseMatrix::from_rows(context, rows.len(), named.len(), &entries)?,
            rows: Positions::new(context, &rows, local.rows())?,
            near: (Positions::new(context, &near, own.len())?, own.start..own.start + near.len()),
            scratch: Mutex::new([context.zeros(named.len())?, context.zeros(rows.len())?]),
            listed: rows.iter().map(|&row| row as u32).try_vec()?,
            named,
        };
        Ok(Self { interior, boundary: Some(boundary) })
    }

    /// For each number of each of the [`arrays`](Self::arrays), its position in `csr`, or `padding`.
    pub fn slots(&mut self, csr: &DistCsr<T>, padding: usize) -> Result<Vec<Vec<usize>>> {
        let slot = |row: usize, column: usize| csr.local.position(row, column).unwrap_or(padding);
        let mut slots = self.interior.slots(&|row, column| slot(row, csr.column_map.below + column), padding)?;
        if let Some(Boundary { matrix, listed, named, .. }) = &mut self.boundary {
            slots.extend(matrix.slots(&|row, column| slot(listed[row] as usize, named[column] as usize), padding)?);
        }
        Ok(slots)
    }

    /// All that depends on the values.
    pub fn arrays(&mut self) -> impl Iterator<Item = &mut Vector<T>> {
        self.interior.arrays().chain(self.boundary.iter_mut().flat_map(|boundary| boundary.matrix.arrays()))
    }

    /// A copy in compressed rows, made on the device.
    pub fn to_csr(&self, map: &ColumnMap) -> Result<Blocks<T>> {
        let interior = self.interior.to_csr()?.plain;
        let Some(Boundary { matrix, listed, named, .. }) = &self.boundary else { return Ok(interior) };
        let [listed, named] = [listed, named].map(|list| IndexArray::upload(matrix.queue(), list));
        merge(interior.view(), matrix.to_csr()?.plain.view(), &listed?, &named?, map)
    }
}
