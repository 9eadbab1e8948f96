//! A sparse matrix on a device.

use std::{fmt, sync::OnceLock};

use super::{
    CsrMatrix, DeviceCsr,
    device_csr::expect_product,
    fixed_rows, get_or_make,
    long_rows::LongRows,
    stored::{Rows, Stored},
};
use crate::{
    Context, Number, Queue, Readable, Result, Scalar, Vector, VectorBase, Writable, host::TryCollect, site::Site,
};

/// One thread sums one row, so a longer row is cut into pieces that are summed side by side. Reproducible
/// mode always cuts past this length, so that the bits do not depend on the other rows.
const LONGEST_ROW: usize = 256;
/// Default mode on a GPU also cuts rows past this length, if they are far longer than most.
const LONG_ROW: usize = 64;

/// A sparse matrix on a context's device, with a fixed pattern.
///
/// Each 32 rows take the layout that suits them: no column indices where they lie along diagonals, 16-bit
/// ones where columns are near, and no padding for ragged rows. A symmetric matrix on a grid
/// may keep half its values. Each row is summed in column order.
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let a = ambivec::SparseMatrix::from_triplets(&context, 2, 2, [(0, 0, 2.0), (1, 0, 1.0), (1, 1, 3.0)])?;
/// let (x, mut y) = (context.vector_from(&[1.0, 1.0])?, context.zeros::<f64>(2)?);
/// a.multiply(&x, &mut y)?;
/// assert_eq!(y.to_vec()?, [2.0, 4.0]);
/// # Ok(()) }
/// ```
pub struct SparseMatrix<T> {
    columns: usize,
    nonzeros: usize,
    /// All rows but the long ones, which are empty here.
    short: Stored<T>,
    long: Option<Box<LongRows<T>>>,
    /// Kept on the host, where it was found for free.
    diagonal: Vec<T>,
    /// Takes its place once the values are set on the device.
    refilled_diagonal: Option<Vector<T>>,
    may_have_fixed_rows: bool,
    /// Made by the first transposed product.
    transpose: OnceLock<Box<DeviceCsr<T>>>,
    /// Made by the first product with several columns.
    compressed: OnceLock<Box<DeviceCsr<T>>>,
}

/// Whether a matrix's values will be set again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Values {
    Fixed,
    Refilled,
}

fn count<T>(rows: usize, row: Rows<'_, '_, T>) -> usize {
    (0..rows).map(|index| row(index).0.len()).sum()
}

impl<T: Number> SparseMatrix<T> {
    /// Puts a host matrix on the device.
    #[track_caller]
    pub fn new(context: &Context, matrix: &CsrMatrix<T>) -> Result<Self> {
        Self::from_host(context, matrix, Values::Fixed)
    }

    #[track_caller]
    pub(super) fn from_host(context: &Context, matrix: &CsrMatrix<T>, values: Values) -> Result<Self> {
        let diagonal_entry = |row: usize| matrix.entry(row, row);
        let rows = matrix.rows();
        let columns = matrix.columns();
        let row = &|row| matrix.row_slices(row);
        let half = if values == Values::Fixed && rows == columns { Self::halved(context, rows, row)? } else { None };
        let built = match half {
            Some(half) => half,
            None => Self::from_rows(context, rows, columns, row)?,
        };
        let fixed = (0..rows).filter(|&row| fixed_rows::is_fixed(matrix.row(row), row)).count();
        let may_have_fixed_rows = rows == columns && (values == Values::Refilled || (1..rows).contains(&fixed));
        Ok(Self { diagonal: (0..rows.min(columns)).map(diagonal_entry).try_vec()?, may_have_fixed_rows, ..built })
    }

    /// From compressed rows, as for [`CsrMatrix::new`].
    #[track_caller]
    pub fn from_csr(
        context: &Context,
        rows: usize,
        columns: usize,
        row_starts: &[usize],
        column_indices: &[usize],
        values: &[T],
    ) -> Result<Self> {
        Self::new(context, &CsrMatrix::new(rows, columns, row_starts, column_indices, values)?)
    }

    /// From (row, column, value) in any order. Duplicates are summed.
    #[track_caller]
    pub fn from_triplets(
        context: &Context,
        rows: usize,
        columns: usize,
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        Self::new(context, &CsrMatrix::from_triplets(rows, columns, triplets)?)
    }

    /// A matrix without a diagonal, stored whole. Every column index must be below `columns`.
    #[track_caller]
    pub(crate) fn from_rows(context: &Context, rows: usize, columns: usize, row: Rows<'_, '_, T>) -> Result<Self> {
        let nonzeros = count(rows, row);
        let longest = match context.queue().stream() {
            Some(_) if !context.is_reproducible() => (4 * nonzeros / rows.max(1)).clamp(LONG_ROW, LONGEST_ROW),
            _ => LONGEST_ROW,
        };
        let long: Vec<usize> = (0..rows).filter(|&index| row(index).0.len() > longest).try_vec()?;
        let _attributed = Site::caller().attribute();
        let short = Stored::new(context.queue(), rows, &|index| {
            Some(row(index)).filter(|row| row.0.len() <= longest).unwrap_or_default()
        })?;
        let long =
            if long.is_empty() { None } else { Some(Box::new(LongRows::new(context.queue(), rows, &long, row)?)) };
        Ok(Self { long, ..Self::of_short_rows(short, columns, nonzeros) })
    }

    fn of_short_rows(short: Stored<T>, columns: usize, nonzeros: usize) -> Self {
        Self {
            columns,
            nonzeros,
            short,
            long: None,
            diagonal: Vec::new(),
            refilled_diagonal: None,
            may_have_fixed_rows: false,
            transpose: OnceLock::new(),
            compressed: OnceLock::new(),
        }
    }

    /// As [`from_rows`](Self::from_rows) for a square matrix, if half of it can be stored. Then no row is long.
    #[track_caller]
    pub(crate) fn halved(context: &Context, rows: usize, row: Rows<'_, '_, T>) -> Result<Option<Self>> {
        Ok(Stored::halved(context.queue(), rows, row)?.map(|short| Self::of_short_rows(short, rows, count(rows, row))))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.short.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of stored entries, explicit zeros included.
    pub fn nonzeros(&self) -> usize {
        self.nonzeros
    }

    /// The bytes that it takes on the device, which a product reads once.
    pub fn bytes(&self) -> usize {
        self.short.bytes() + self.long.as_ref().map_or(0, |long| long.bytes())
    }

    /// Whether it may have [`fixed_rows`] beside others.
    pub(crate) fn may_have_fixed_rows(&self) -> bool {
        self.may_have_fixed_rows
    }

    /// The default queue of its context.
    pub fn queue(&self) -> &Queue {
        self.short.values.queue()
    }

    /// The entries on the diagonal, with zero for those that are not stored.
    #[track_caller]
    pub fn diagonal(&self) -> Result<Vector<T>> {
        if let Some(diagonal) = &self.refilled_diagonal {
            return diagonal.duplicate();
        }
        let mut diagonal = self.queue().zeros(self.diagonal.len())?;
        diagonal.copy_from_slice(&self.diagonal)?;
        Ok(diagonal)
    }

    /// Readies the matrix to be set through its [`arrays`](Self::arrays). For each number of each, gives
    /// `slot(row, column)`, or `padding`.
    #[track_caller]
    pub(crate) fn slots(&mut self, slot: &dyn Fn(usize, usize) -> usize, padding: usize) -> Result<Vec<Vec<usize>>> {
        let mut all = vec![self.short.slots(slot, padding)?, (0..self.diagonal.len()).map(|i| slot(i, i)).try_vec()?];
        if let Some(long) = &self.long {
            all.push(long.pieces.slots(&|piece, column| slot(long.owners[piece], column), padding)?);
        }
        self.refilled_diagonal = Some(self.diagonal()?);
        Ok(all)
    }

    /// All that depends on the values.
    pub(crate) fn arrays(&mut self) -> impl Iterator<Item = &mut Vector<T>> {
        self.transpose.take();
        self.compressed.take();
        let pieces = self.long.as_mut().map(|long| &mut long.pieces.values);
        [&mut self.short.values].into_iter().chain(&mut self.refilled_diagonal).chain(pieces)
    }

    /// `y = A x`, on `y`'s queue.
    #[track_caller]
    pub fn multiply(&self, x: &VectorBase<T, impl Readable>, y: &mut VectorBase<T, impl Writable>) -> Result<()> {
        self.product(x, y, None)
    }

    /// `y = a A x + b y`, on `y`'s queue. A zero `b` overwrites `y`, even NaN.
    #[track_caller]
    pub fn multiply_add(
        &self,
        a: impl Into<Scalar<T>>,
        x: &VectorBase<T, impl Readable>,
        b: impl Into<Scalar<T>>,
        y: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        self.product(x, y, Some([&a.into(), &b.into()]))
    }

    /// `y = Aᵀ x`, on `y`'s queue. The first call, and the first after a refill, stores the transpose.
    #[track_caller]
    pub fn multiply_transposed(
        &self,
        x: &VectorBase<T, impl Readable>,
        y: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        let _attributed = Site::caller().attribute();
        get_or_make(&self.transpose, || self.to_csr()?.transpose().map(Box::new))?.multiply(x, y)
    }

    /// The copy that several columns share a pass over. The first call, and the first after a refill, stores it.
    #[track_caller]
    pub(crate) fn compressed(&self) -> Result<&DeviceCsr<T>> {
        let _attributed = Site::caller().attribute();
        Ok(get_or_make(&self.compressed, || self.to_csr().map(Box::new))?)
    }

    /// A copy in compressed rows, made on the device.
    #[track_caller]
    pub fn to_csr(&self) -> Result<DeviceCsr<T>> {
        let _attributed = Site::caller().attribute();
        let short = self.short.to_csr(self.columns)?;
        let one = T::of_real(1.0);
        self.long.iter().try_fold(short, |short, long| short.sum(one, &long.to_csr(self.columns)?, one))
    }

    #[track_caller]
    fn product(
        &self,
        x: &VectorBase<T, impl Readable>,
        y: &mut VectorBase<T, impl Writable>,
        scaling: Option<[&Scalar<T>; 2]>,
    ) -> Result<()> {
        let site = Site::caller();
        expect_product(self.rows(), self.columns, x.len(), y.len())?;
        let Some(long) = &self.long else { return self.short.product(x, y, scaling) };
        let queue = y.queue().clone();
        let one = Scalar::from(T::of_real(1.0));
        let _attributed = site.attribute();
        queue.record(|| {
            let partial = long.partial_sums(x.on(&queue))?;
            self.short.product(x, y, scaling)?;
            long.last.product(&partial, y, Some([scaling.map_or(&one, |[a, _]| a), &one]))
        })
    }
}

impl<T> fmt::Debug for SparseMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { short: Stored { rows, .. }, columns, nonzeros, .. } = self;
        f.debug_struct("SparseMatrix")
            .field("rows", rows)
            .field("columns", columns)
            .field("nonzeros", nonzeros)
            .finish()
    }
}
