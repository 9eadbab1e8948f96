//! A sparse matrix on a device.

use std::{fmt, ops::Range};

use super::CsrMatrix;
use crate::{
    Context, Element, Error, IndexSet, Queue, Readable, Result, Scalar, Vector, VectorBase, Writable,
    backend::runtime::Buffer,
    coherence::Mode,
    ir::sliced,
    queue::{Word, template::Code},
    site::Origin,
};

/// One thread sums one row, so a longer row is cut into pieces that are summed side by side. Reproducible
/// mode always cuts past this length, so that the bits do not depend on the other rows.
const LONGEST_ROW: usize = 256;
/// Default mode on a GPU also cuts rows past this length, if they are far longer than most.
const LONG_ROW: usize = 64;
const PIECE: usize = 32;

/// A sparse matrix on a context's device, with a fixed pattern.
///
/// Each 32 rows take the layout that suits them: no column indices where they lie along diagonals, 16-bit
/// ones where columns are near, and no padding for ragged rows. Each row is summed in column order.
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
    rows: usize,
    columns: usize,
    nonzeros: usize,
    /// All rows but the long ones, which are empty here.
    pattern: Buffer,
    values: Vector<T>,
    long: Option<Box<LongRows<T>>>,
    /// Kept on the host, where it was found for free.
    diagonal: Vec<T>,
    /// Takes its place once the values are set on the device.
    refilled_diagonal: Option<Vector<T>>,
}

struct LongRows<T> {
    /// One row for each piece.
    pieces: SparseMatrix<T>,
    /// Ones, to add up the pieces of each row. Its own long rows are cut in turn.
    sums: SparseMatrix<T>,
    rows: IndexSet,
    /// The row that each piece is of.
    owners: Vec<usize>,
}

/// The columns and values of a row, in the order in which to sum them.
pub(crate) type Rows<'a, 'b, T> = &'b dyn Fn(usize) -> (&'a [u32], &'a [T]);

impl<T: Element> SparseMatrix<T> {
    /// Puts a host matrix on the device.
    #[track_caller]
    pub fn new(context: &Context, matrix: &CsrMatrix<T>) -> Result<Self> {
        let diagonal_entry = |row: usize| matrix.entry(row, row);
        let built = Self::from_rows(context, matrix.rows(), matrix.columns(), &|row| matrix.row_slices(row))?;
        Ok(Self { diagonal: (0..matrix.rows().min(matrix.columns())).map(diagonal_entry).collect(), ..built })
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

    /// A matrix without a diagonal. Every column index must be below `columns`.
    #[track_caller]
    pub(crate) fn from_rows(context: &Context, rows: usize, columns: usize, row: Rows<'_, '_, T>) -> Result<Self> {
        let nonzeros: usize = (0..rows).map(|index| row(index).0.len()).sum();
        let longest = match context.queue().lane() {
            Some(_) if !context.is_reproducible() => (4 * nonzeros / rows.max(1)).clamp(LONG_ROW, LONGEST_ROW),
            _ => LONGEST_ROW,
        };
        let long: Vec<usize> = (0..rows).filter(|&index| row(index).0.len() > longest).collect();
        let (pattern, values) =
            sliced::encode(rows, |index| Some(row(index)).filter(|row| row.0.len() <= longest).unwrap_or_default())?;
        let origin = Origin::here("sparse matrix");
        let pattern = Buffer::taking(context.queue().device(), pattern, origin)?;
        let values = Vector::from_buffer(Buffer::taking(context.queue().device(), values, origin)?, context.queue());
        let long =
            if long.is_empty() { None } else { Some(Box::new(LongRows::new(context, &long, [rows, columns], row)?)) };
        Ok(Self { rows, columns, nonzeros, pattern, values, long, diagonal: Vec::new(), refilled_diagonal: None })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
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
        let long = self.long.as_ref().map_or(0, |long| long.pieces.bytes() + long.sums.bytes());
        self.pattern.view().region().bytes() + self.values.len() * size_of::<T>() + long
    }

    /// The default queue of its context.
    pub fn queue(&self) -> &Queue {
        self.values.queue()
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
    pub(super) fn slots(&mut self, slot: &dyn Fn(usize, usize) -> usize, padding: usize) -> Result<Vec<Vec<usize>>> {
        let origin = Origin::here("sparse pattern");
        let of_values = |matrix: &Self, owner: &dyn Fn(usize) -> usize| -> Result<Vec<usize>> {
            let mut pattern = vec![0u32; matrix.pattern.view().region().bytes() / size_of::<u32>()];
            matrix.pattern.view().read(bytemuck::cast_slice_mut(&mut pattern), matrix.queue().lane(), origin)?;
            let mut slots = vec![padding; matrix.values.len()];
            sliced::each_entry(&pattern, matrix.rows, |row, column, at| slots[at] = slot(owner(row), column as usize));
            Ok(slots)
        };
        let mut all = vec![of_values(self, &|row| row)?, (0..self.diagonal.len()).map(|i| slot(i, i)).collect()];
        if let Some(long) = &self.long {
            all.push(of_values(&long.pieces, &|piece| long.owners[piece])?);
        }
        self.refilled_diagonal = Some(self.diagonal()?);
        Ok(all)
    }

    /// All that depends on the values. A piece is never itself a long row.
    pub(super) fn arrays(&mut self) -> impl Iterator<Item = &mut Vector<T>> {
        let pieces = self.long.as_mut().map(|long| &mut long.pieces.values);
        [&mut self.values].into_iter().chain(&mut self.refilled_diagonal).chain(pieces)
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
        self.product(x, y, Some([a.into(), b.into()]))
    }

    #[track_caller]
    fn product(
        &self,
        x: &VectorBase<T, impl Readable>,
        y: &mut VectorBase<T, impl Writable>,
        scaling: Option<[Scalar<T>; 2]>,
    ) -> Result<()> {
        let origin = Origin::here("product");
        if (y.len(), x.len()) != (self.rows, self.columns) {
            let (site, Self { rows, columns, .. }, x, y) = (origin.site, self, x.len(), y.len());
            return Err(Error::mismatch(format!(
                "the product at {site} mixes a {rows} by {columns} matrix with x of length {x} and y of length {y}"
            )));
        }
        // The long rows come first, so that running out of memory for them leaves y as it was.
        let long = self
            .long
            .as_ref()
            .map(|long| long.sums(&x.on(y.queue()).view()).map(|sums| (sums, &long.rows)))
            .transpose()?;
        let pattern = self.pattern.view().region();
        let words = [
            Word::Number(self.rows),
            y.output(if scaling.is_some() { Mode::ReadWrite } else { Mode::Write }),
            Word::Memory(pattern, Mode::Read),
            Word::Number(pattern.bytes() / size_of::<u32>()),
            self.values.input(),
            Word::Number(self.values.len()),
            x.input(),
            Word::Number(x.len()),
        ];
        match &scaling {
            Some([a, b]) => y.run(Code::ProductAdd, &words, &[&a.0, &b.0], origin)?,
            None => y.run(Code::Product, &words, &[], origin)?,
        };
        let Some((mut sums, rows)) = long else { return Ok(()) };
        if let Some([a, _]) = scaling {
            sums.update(|sum| sum * a)?;
        }
        y.scatter_add(&sums, rows)
    }
}

impl<T: Element> LongRows<T> {
    #[track_caller]
    fn new(context: &Context, long: &[usize], [rows, columns]: [usize; 2], row: Rows<'_, '_, T>) -> Result<Self> {
        let (mut pieces, mut spans): (Vec<(&[u32], &[T])>, Vec<Range<usize>>) = Default::default();
        for (columns, values) in long.iter().map(|&index| row(index)) {
            let first = pieces.len();
            pieces.extend(columns.chunks(PIECE).zip(values.chunks(PIECE)));
            spans.push(first..pieces.len());
        }
        let count =
            u32::try_from(pieces.len()).map_err(|_| Error::invalid("the matrix has too many entries in long rows"))?;
        let (numbers, ones): (Vec<u32>, Vec<T>) = ((0..count).collect(), vec![T::narrow(1.0); pieces.len()]);
        let of_row = |index: usize| (&numbers[spans[index].clone()], &ones[spans[index].clone()]);
        Ok(Self {
            pieces: SparseMatrix::from_rows(context, pieces.len(), columns, &|index| pieces[index])?,
            sums: SparseMatrix::from_rows(context, long.len(), pieces.len(), &of_row)?,
            rows: IndexSet::new(context, long, rows)?,
            owners: long.iter().zip(&spans).flat_map(|(&row, span)| span.clone().map(move |_| row)).collect(),
        })
    }

    /// The long rows' products, on `x`'s queue.
    #[track_caller]
    fn sums(&self, x: &crate::VectorRef<'_, T>) -> Result<Vector<T>> {
        let (mut pieces, mut sums) = (x.queue().zeros(self.pieces.rows)?, x.queue().zeros(self.sums.rows)?);
        self.pieces.multiply(x, &mut pieces)?;
        self.sums.multiply(&pieces, &mut sums)?;
        Ok(sums)
    }
}

impl<T> fmt::Debug for SparseMatrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, columns, nonzeros, .. } = self;
        f.debug_struct("SparseMatrix")
            .field("rows", rows)
            .field("columns", columns)
            .field("nonzeros", nonzeros)
            .finish()
    }
}
