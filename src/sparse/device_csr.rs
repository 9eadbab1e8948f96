//! Compressed rows on a device, for algebra on matrices.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use super::{
    CsrMatrix,
    assemble::check_shape,
    blocks::{Blocks, BlocksRef},
    get_or_make,
    kernels::{self, product::WIDEST, validate},
    patterns,
    spread::Ghosts,
};
use crate::{
    Context, Element, Error, IndexArray, Number, Queue, Readable, Result, Vector, VectorBase, Writable,
    host::TryCollect,
    primitives::{Items, Pattern, Segments},
    site::{Origin, Site},
};

/// A sparse matrix in compressed rows on a context's device, with up to `u32::MAX` entries.
///
/// It can be made from arrays that are on the device already, and be transposed, added and multiplied there. The host
/// reads only a few sizes. Each entry of a result is summed in a fixed order, so all devices give the same bits.
/// A [`SparseMatrix`](super::SparseMatrix) is the faster for products with vectors, unless the matrix has blocks.
///
/// ```
/// use ambivec::{Context, DeviceCsr, IndexArray};
/// # fn main() -> ambivec::Result<()> {
/// let context = Context::auto()?;
/// let starts = IndexArray::new(&context, &[0, 2, 3])?; // or IndexArray::from_device
/// let columns = IndexArray::new(&context, &[0, 1, 1])?;
/// let a = DeviceCsr::from_arrays(2, 2, &starts, columns, context.vector_from(&[1.0, 2.0, 3.0])?)?;
/// let normal = a.transpose()?.product(&a)?;
/// assert_eq!(normal.to_host()?.row(1).collect::<Vec<_>>(), [(0, 2.0), (1, 13.0)]);
/// # Ok(()) }
/// ```
pub struct DeviceCsr<T> {
    pub(crate) plain: Blocks<T>,
    /// The unknowns of a node, as declared.
    pub(crate) block_size: usize,
    /// The size and the pattern of its blocks, if it is known to consist of full ones.
    pub(crate) blocks: Option<(usize, Arc<Pattern>)>,
    /// Where it is a rank's rows of a distributed matrix, what its columns stand for.
    pub(crate) ghosts: Arc<Ghosts>,
    /// The columns in the order in which values are given, unless that is ascending.
    given: Option<IndexArray>,
    /// Made by the first transposed product.
    transpose: OnceLock<Blocks<T>>,
}

impl<T> From<Blocks<T>> for DeviceCsr<T> {
    fn from(plain: Blocks<T>) -> Self {
        let ghosts = Ghosts::none(plain.pattern.width);
        Self { plain, block_size: 1, blocks: None, ghosts, given: None, transpose: OnceLock::new() }
    }
}

impl<T: Number> DeviceCsr<T> {
    /// Puts a host matrix on the device.
    #[track_caller]
    pub fn new(context: &Context, matrix: &CsrMatrix<T>) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let (starts, columns, values) = matrix.parts();
        let longest = starts.windows(2).map(|row| row[1] - row[0]).max().unwrap_or(0);
        let starts = IndexArray::new(context, &starts.iter().map(|&start| start as u32).try_vec()?)?;
        let rows = Segments::from_starts(starts, values.len(), longest)?;
        let pattern = Pattern { rows, columns: IndexArray::new(context, columns)?, width: matrix.columns() };
        let mut plain = Blocks::zeros(Arc::new(pattern), [1, 1])?;
        plain.values.copy_from_slice(values).map(|()| plain.into())
    }

    /// Takes a matrix whose row `i` has the entries `row_starts[i]..row_starts[i + 1]`, in any order but each column
    /// once. Indices count from zero, and are checked on the device.
    #[track_caller]
    pub fn from_arrays(
        rows: usize,
        columns: usize,
        row_starts: &IndexArray,
        column_indices: IndexArray,
        values: Vector<T>,
    ) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        check_shape(rows, columns)?;
        let (starts, entries) = (row_starts.len(), column_indices.len());
        if starts != rows + 1 {
            return Err(Error::invalid(format!("{rows} rows need {} row starts, not {starts}", rows + 1)));
        }
        if values.len() != entries || (rows == 0 && entries > 0) {
            let values = values.len();
            return Err(Error::invalid(format!("{rows} rows have {entries} column indices and {values} values")));
        }
        let queue = values.queue().clone();
        queue.device().expect_same(column_indices.queue().device(), Origin::here("from_arrays"))?;
        let mut lengths = IndexArray::zeros(&queue, rows)?;
        let mut fault = IndexArray::zeros(&queue, 1)?;
        kernels::measure_rows(Items::new(&queue, rows), row_starts, rows, entries, &mut lengths, &mut fault)?;
        if let Some(row) = validate::noted_row(fault.read::<1>()?[0]) {
            return Err(Error::invalid(format!("row starts must ascend from 0 to {entries}, and do not in row {row}")));
        }
        let rows = Segments::new(&lengths)?;
        if is_sorted(&rows, &column_indices, columns)? {
            let pattern = Arc::new(Pattern { rows, columns: column_indices, width: columns });
            return Ok(
                Blocks { pattern, shape: [1, 1], values: values.with_layout(&crate::engine::Layout::SERIAL) }.into()
            );
        }
        let sorted = rows.sort(column_indices.duplicate()?)?;
        is_sorted(&rows, &sorted, columns)?;
        let plain = Blocks::zeros(Arc::new(Pattern { rows, columns: sorted, width: columns }), [1, 1])?;
        let mut matrix = Self { given: Some(column_indices), ..plain.into() };
        matrix.set_values(&values).map(|()| matrix)
    }

    /// Says that unknowns come in interleaved groups of `size`, from 1 to 12. If each block that has an entry has all,
    /// products with vectors then read one column index for each block. Multigrid takes the size as its default.
    #[track_caller]
    pub fn with_block_size(self, size: usize) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        self.check_block_size(size)?;
        let blocks = patterns::full_blocks(&self.plain.pattern, size)?.map(|pattern| (size, pattern));
        Ok(Self { block_size: size, blocks, transpose: OnceLock::new(), ..self })
    }

    pub(crate) fn check_block_size(&self, size: usize) -> Result<()> {
        if !(1..=WIDEST).contains(&size) {
            return Err(Error::invalid(format!("the block size must be from 1 to {WIDEST}, and {size} is not")));
        }
        match [(self.rows(), "rows"), (self.ghosts.owners.count(), "columns")]
            .iter()
            .find(|(count, _)| count % size != 0)
        {
            Some((count, name)) => {
                Err(Error::invalid(format!("the block size {size} does not divide the {count} {name}")))
            }
            None => Ok(()),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.plain.view().rows()
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.plain.view().columns()
    }

    /// The number of stored entries, explicit zeros included.
    pub fn nonzeros(&self) -> usize {
        self.plain.values.len()
    }

    /// The queue on which its own operations run.
    pub fn queue(&self) -> &Queue {
        self.plain.values.queue()
    }

    /// Gives it new values on the same pattern, in the order of the arrays that it was made from. For any other matrix
    /// that is row by row, by ascending column.
    #[track_caller]
    pub fn set_values(&mut self, values: &VectorBase<T, impl Readable>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        self.plain.values.expect_len(values.len(), Origin::here("set_values"))?;
        let Blocks { pattern, values: own, .. } = &mut self.plain;
        match &self.given {
            Some(given) => {
                kernels::place_values(pattern.rows.items(1), (&pattern.rows, given), values, 1, &**pattern, own)?
            }
            None => own.copy_from(&values.range(..)?)?,
        }
        self.transpose.take();
        Ok(())
    }

    /// The entries on the diagonal, with zero for those that are not stored.
    #[track_caller]
    pub fn diagonal(&self) -> Result<Vector<T>> {
        let _attributed = Site::caller().attribute();
        let mut diagonal = self.queue().zeros(self.rows().min(self.ghosts.owners.count()))?;
        let items = Items::new(self.queue(), diagonal.len());
        kernels::copy_diagonal(items, &*self.plain.pattern, &self.plain.values, self.ghosts.map.below, &mut diagonal)
            .map(|()| diagonal)
    }

    /// A copy on the host.
    #[track_caller]
    pub fn to_host(&self) -> Result<CsrMatrix<T>> {
        let Blocks { pattern, values, .. } = &self.plain;
        let starts = pattern.rows.starts.to_vec()?.into_iter().map(|start| start as usize).try_vec()?;
        Ok(CsrMatrix::from_sorted_parts(
            self.rows(),
            self.columns(),
            starts,
            pattern.columns.to_vec()?,
            values.to_vec()?,
        ))
    }

    /// In blocks, if it has them.
    pub(crate) fn view(&self) -> BlocksRef<'_, T> {
        let plain = self.plain.view();
        self.blocks.as_ref().map_or(plain, |(size, pattern)| BlocksRef { pattern, shape: [*size; 2], ..plain })
    }

    /// `y = A x`, on `y`'s queue.
    #[track_caller]
    pub fn multiply(&self, x: &VectorBase<T, impl Readable>, y: &mut VectorBase<T, impl Writable>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        expect_product(self.rows(), self.columns(), x.len(), y.len())?;
        self.view().multiply((1.0, x.view()), &[], y.view_mut())
    }

    /// `y = Aᵀ x`, on `y`'s queue. The first call, and the first after new values, stores the transpose.
    #[track_caller]
    pub fn multiply_transposed(
        &self,
        x: &VectorBase<T, impl Readable>,
        y: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        let _attributed = Site::caller().attribute();
        expect_product(self.columns(), self.rows(), x.len(), y.len())?;
        let transpose = get_or_make(&self.transpose, || self.view().transpose())?;
        transpose.view().multiply((1.0, x.view()), &[], y.view_mut())
    }

    /// `Aᵀ`.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        self.plain.view().transpose().map(Self::from)
    }

    /// `alpha A + beta B`, with an entry wherever either has one.
    #[track_caller]
    pub fn sum(&self, alpha: T, b: &Self, beta: T) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        self.expect_fit((self.rows(), self.columns()) == (b.rows(), b.columns()), "sum", b)?;
        let (left, right) = (&*self.plain.pattern, &*b.plain.pattern);
        let mut sum = Blocks::zeros(patterns::union_pattern(left, right)?, [1, 1])?;
        let (alpha, a, beta, b) = (alpha.f64_parts(), &self.plain.values, beta.f64_parts(), &b.plain.values);
        kernels::add_matrices(
            sum.pattern.rows.heavy_items(1),
            alpha[0],
            alpha[1],
            left,
            a,
            beta[0],
            beta[1],
            right,
            b,
            &*sum.pattern,
            &mut sum.values,
        )?;
        Ok(sum.into())
    }

    pub(super) fn expect_fit(&self, fits: bool, what: &str, other: &Self) -> Result<()> {
        let [a, b] = [self, other].map(|matrix| format!("{} by {}", matrix.rows(), matrix.columns()));
        if fits {
            Ok(())
        } else {
            Err(Error::mismatch(format!("the {what} at {} mixes a {a} matrix with a {b} one", Site::caller())))
        }
    }
}

impl<T: Element> DeviceCsr<T> {
    /// `A B`. Entries that cancel are kept as zeros.
    #[track_caller]
    pub fn product(&self, b: &Self) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        self.expect_fit(self.columns() == b.rows(), "product", b)?;
        self.plain.view().product(b.plain.view()).map(Self::from)
    }
}

/// Whether each row's columns ascend. One that is outside the matrix, or repeats its neighbour, is an error.
fn is_sorted(rows: &Segments, columns: &IndexArray, width: usize) -> Result<bool> {
    let mut faults = IndexArray::zeros(columns.queue(), 3)?;
    kernels::check_columns(rows.items(1), (rows, columns), width, &mut faults)?;
    let faults = faults.read::<3>()?.map(validate::noted_row);
    if let Some(row) = faults[validate::OUTSIDE] {
        return Err(Error::invalid(format!(
            "row {row} has a column outside the matrix's {width}; indices count from 0"
        )));
    }
    match faults[validate::REPEATED] {
        Some(row) => Err(Error::invalid(format!("row {row} has a column twice; an Assembly sums such entries"))),
        None => Ok(faults[validate::UNSORTED].is_none()),
    }
}

#[track_caller]
pub(crate) fn expect_product(rows: usize, columns: usize, x: usize, y: usize) -> Result<()> {
    if (y, x) == (rows, columns) {
        return Ok(());
    }
    let site = Site::caller();
    Err(Error::mismatch(format!(
        "the product at {site} mixes a {rows} by {columns} matrix with x of length {x} and y of length {y}"
    )))
}

impl<T: Number> fmt::Debug for DeviceCsr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceCsr({} by {}, {} entries)", self.rows(), self.columns(), self.nonzeros())
    }
}
