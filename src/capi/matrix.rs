//! Matrices

use std::{borrow::Cow, ffi::c_void};

use super::{
    argument::{In, Mut, Slot, array, size},
    context::CQueue,
    indices::Numbering,
    operator::{COperator, Typed},
    options::{COptions, Settings},
    status::{Outcome, Status, call, invalid},
    stored::Stored,
    vector::{AMBIVEC_I32, CVector, Type, element_type},
};
use crate::{
    Assembly, Context, CsrMatrix, DeviceCsr, ErrorKind, IndexArray, Number, Result, SparseMatrix, host::TryCollect,
};

/// How a caller wants a matrix stored.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub is_compressed: bool,
    pub is_refillable: bool,
    pub block_size: usize,
}

impl Layout {
    pub fn read(settings: &mut Settings) -> Outcome<Self> {
        let is_compressed = settings.choice("format", &[("sliced", false), ("rows", true)])?.unwrap_or(false);
        let block_size = if is_compressed { settings.value("block_size")? } else { None };
        Ok(Self { is_compressed, is_refillable: settings.flag("refillable")?, block_size: block_size.unwrap_or(1) })
    }
}

/// The compressed rows that a caller passes.
pub(super) struct Rows<'a, T, I> {
    pub starts: Vec<usize>,
    pub columns: Vec<I>,
    pub values: &'a [T],
}

impl<T, I: TryFrom<i64>> Rows<'_, T, I> {
    /// # Safety
    /// There are `rows + 1` starts, and as many columns and values as the last start says.
    pub unsafe fn read(
        numbering: Numbering,
        rows: usize,
        [starts, columns, values]: [*const c_void; 3],
    ) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let starts: Vec<usize> = numbering.read(starts, rows + 1, "row_starts")?;
            // Starts that do not count from the base would make the last one overstate the arrays.
            if starts[0] != 0 || !starts.is_sorted() {
                return invalid(format!("row_starts must begin at the base {}, and never fall", numbering.1));
            }
            let columns = numbering.read(columns, starts[rows], "column_indices")?;
            Ok(Self { values: array(values.cast(), starts[rows], "values")?, starts, columns })
        }
    }
}

impl<T, I: Copy + Ord> Rows<'_, T, I> {
    /// Whether the columns of each row do, so that the values are in the order in which they are stored.
    #[cfg(feature = "mpi")]
    pub fn ascends(&self) -> bool {
        self.starts.windows(2).all(|row| self.columns[row[0]..row[1]].is_sorted_by(|a, b| a < b))
    }

    /// The row, as `name` calls it, and the column of each value.
    pub fn places(&self, name: impl Fn(usize) -> I) -> Result<Vec<(I, I)>> {
        let row =
            |(i, row): (usize, &[usize])| std::iter::repeat(name(i)).zip(self.columns[row[0]..row[1]].iter().copied());
        self.starts.windows(2).enumerate().flat_map(row).try_vec()
    }
}

/// # Safety
/// There are `count` rows and as many columns.
pub(super) unsafe fn places<I: TryFrom<i64>>(
    numbering: Numbering,
    count: i64,
    [rows, columns]: [*const c_void; 2],
) -> Outcome<Vec<(I, I)>> {
    let count = size(count, "count")?;
    // SAFETY: the caller's promise.
    let (rows, columns) =
        unsafe { (numbering.read(rows, count, "row_indices")?, numbering.read(columns, count, "column_indices")?) };
    Ok(rows.into_iter().zip(columns).try_vec()?)
}

/// Uploads the caller's arrays as they are and checks them on the device, which spares the host several passes over
/// them. None if they need more than that, as with duplicates or a fault.
///
/// # Safety
/// As for [`Rows::read`].
unsafe fn upload<T: Number>(
    context: &Context,
    numbering: Numbering,
    (rows, width): (usize, usize),
    [starts, columns, values]: [*const c_void; 3],
) -> Outcome<Option<DeviceCsr<T>>> {
    // SAFETY: the caller's promise. The last start is trusted only once all are in order.
    let (starts, columns, values) = unsafe {
        let starts = numbering.read::<u32>(starts, rows + 1, "row_starts");
        let Some(starts) = starts.ok().filter(|starts| starts[0] == 0 && starts.is_sorted()) else { return Ok(None) };
        let count = starts[rows] as usize;
        let columns = match (numbering.0, numbering.1) {
            // A negative one reads as one past the width.
            (AMBIVEC_I32, 0) if width <= 1 << 31 => array(columns.cast(), count, "column_indices").map(Cow::Borrowed),
            _ => numbering.read::<u32>(columns, count, "column_indices").map(Cow::Owned),
        };
        let Ok(columns) = columns else { return Ok(None) };
        (starts, columns, array(values.cast::<T>(), count, "values")?)
    };
    let [starts, columns] = [IndexArray::new(context, &starts)?, IndexArray::new(context, &columns)?];
    match DeviceCsr::from_arrays(rows, width, &starts, columns, context.vector_from(values)?) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
        made => Ok(Some(made?)),
    }
}

fn store<T: Number>(context: &Context, rows: &Rows<'_, T, usize>, columns: usize, layout: Layout) -> Result<Stored<T>> {
    let count = rows.starts.len() - 1;
    if layout.is_refillable {
        let mut assembly = Assembly::new(context, count, columns, &rows.places(|row| row)?)?;
        return assembly.refill(&context.vector_from(rows.values)?).map(|()| Stored::Assembled(assembly));
    }
    let csr = CsrMatrix::new(count, columns, &rows.starts, &rows.columns, rows.values)?;
    Ok(match layout.is_compressed {
        true => Stored::Compressed(DeviceCsr::new(context, &csr)?.with_block_size(layout.block_size)?),
        false => Stored::Sliced(SparseMatrix::new(context, &csr)?),
    })
}

/// Copies a matrix in compressed rows to the device. Row i has the entries from `row_starts[i]` up to
/// `row_starts[i + 1]`, in any order, and duplicates are summed. Both index arrays have the type `index` and count
/// from `base`, 0 or 1.
///
/// Options: format (sliced, rows); the first has the faster product, and the second is quicker to make and to build
/// multigrid from. block_size, for the format rows. refillable (0, 1). host_copy (0, 1) has no effect.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_matrix_create(
    queue: In<CQueue>,
    element: Type,
    rows: i64,
    columns: i64,
    index: Type,
    base: i32,
    row_starts: *const c_void,
    column_indices: *const c_void,
    values: *const c_void,
    options: In<COptions>,
    matrix: Slot<COperator>,
) -> Status {
    call(|| {
        matrix.create(|| {
            let context = queue.get("queue")?.0.context();
            let arrays = [row_starts, column_indices, values];
            let (rows, columns) = (size(rows, "rows")?, size(columns, "columns")?);
            let layout = Settings::read(&options, |settings| settings.flag("host_copy").and(Layout::read(settings)))?;
            typed!(element_type(element)?, T => {
                let (numbering, shape) = (Numbering(index, base), (rows, columns));
                // SAFETY: the header asks for arrays of these lengths.
                let uploaded = layout.is_compressed.then(|| unsafe { upload::<T>(&context, numbering, shape, arrays) });
                if let Some(matrix) = uploaded.transpose()?.flatten() {
                    let given = layout.is_refillable.then_some(matrix.nonzeros());
                    return Ok(Typed::matrix(Stored::Compressed(matrix.with_block_size(layout.block_size)?), given).erase());
                }
                // SAFETY: as above.
                let read = unsafe { Rows::<T, usize>::read(numbering, rows, arrays)? };
                let given = layout.is_refillable.then_some(read.values.len());
                Ok(Typed::matrix(store(&context, &read, columns, layout)?, given).erase())
            })
        })
    })
}

/// Makes a matrix of zeros with an entry at each of `count` places, to be refilled. They may repeat, and come in any
/// order, as those of element matrices do. A refill sums them on the device, in that order.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_matrix_create_triplets(
    queue: In<CQueue>,
    element: Type,
    rows: i64,
    columns: i64,
    index: Type,
    base: i32,
    count: i64,
    row_indices: *const c_void,
    column_indices: *const c_void,
    matrix: Slot<COperator>,
) -> Status {
    call(|| {
        matrix.create(|| {
            let context = queue.get("queue")?.0.context();
            let (rows, columns) = (size(rows, "rows")?, size(columns, "columns")?);
            // SAFETY: the header asks for `count` of each.
            let places = unsafe { places(Numbering(index, base), count, [row_indices, column_indices])? };
            typed!(element_type(element)?, T => {
                let assembly = Assembly::<T>::new(&context, rows, columns, &places)?;
                Ok(Typed::matrix(Stored::Assembled(assembly), Some(places.len())).erase())
            })
        })
    })
}

/// Gives new values to a matrix that is refillable or made from triplets, in the order of the arrays that it was
/// made from. For a matrix across ranks it is collective.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_matrix_refill(matrix: Mut<COperator>, values: In<CVector>) -> Status {
    call(|| {
        let matrix = matrix.get("matrix")?;
        typed!(matrix.0.dtype, T => matrix.typed::<T>("matrix")?.as_matrix()?.refill(values.get("values")))
    })
}

/// Sets `diagonal` to the diagonal of a matrix.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_matrix_diagonal(matrix: In<COperator>, diagonal: Mut<CVector>) -> Status {
    call(|| {
        let matrix = matrix.get("matrix")?;
        let mut held = diagonal.get("diagonal")?.write("diagonal")?;
        typed!(held.0.vector.dtype, T => {
            Ok(held.view::<T>().copy_from(&matrix.typed::<T>("matrix")?.as_matrix()?.diagonal()?)?)
        })
    })
}
