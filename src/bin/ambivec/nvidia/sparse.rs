//! cuSPARSE's product, in whichever of its formats and algorithms is fastest for the matrix.

use std::{ffi::c_int, ptr::null_mut, time::Instant};

use ambivec::{CsrMatrix, Number, Result};

use super::{Aligned, Array, Handle, Libraries, failure, function};

/// `CUDA_R_64F`, `CUDA_C_64F` and `CUSPARSE_INDEX_32I`.
const TYPES: [c_int; 2] = [1, 5];
const INDEX_32: c_int = 2;
const SLICE: usize = 32;

/// `y = A x`, for two fixed device arrays.
pub struct Product {
    pub format: &'static str,
    pub run: Box<dyn Fn() -> Result<()>>,
}

/// A matrix as cuSPARSE takes it. `offsets` says where each row starts, or each slice of rows.
struct Arrays<T> {
    offsets: Vec<i32>,
    columns: Vec<i32>,
    values: Vec<T>,
}

fn csr<T: Number>(matrix: &CsrMatrix<T>) -> Arrays<T> {
    let mut offsets = vec![0];
    (0..matrix.rows()).for_each(|row| offsets.push(offsets[row] + matrix.row(row).len() as i32));
    let entries = (0..matrix.rows()).flat_map(|row| matrix.row(row));
    let (columns, values) = entries.map(|(column, value)| (column as i32, value)).unzip();
    Arrays { offsets, columns, values }
}

/// None if the padding would more than double the matrix.
fn sliced_ell<T: Number>(matrix: &CsrMatrix<T>) -> Option<Arrays<T>> {
    let mut ell = Arrays { offsets: vec![0], columns: Vec::new(), values: Vec::new() };
    for first in (0..matrix.rows()).step_by(SLICE) {
        let rows = first..matrix.rows().min(first + SLICE);
        let start = ell.values.len();
        let end = start + SLICE * rows.clone().map(|row| matrix.row(row).len()).max()?;
        ell.offsets.push(i32::try_from(end).ok().filter(|_| end <= 2 * matrix.nonzeros())?);
        ell.columns.resize(end, -1);
        ell.values.resize(end, T::default());
        for row in rows {
            for (place, (column, value)) in (start + row - first..).step_by(SLICE).zip(matrix.row(row)) {
                ell.columns[place] = column as i32;
                ell.values[place] = value;
            }
        }
    }
    Some(ell)
}

impl Product {
    pub fn fastest<T: Number<Part = f64>>(
        libraries: &Libraries,
        matrix: &CsrMatrix<T>,
        x: *mut f64,
        y: *mut f64,
    ) -> Result<Self> {
        i32::try_from(matrix.nonzeros()).map_err(|_| failure("the matrix has more than 2^31 entries"))?;
        let csr = csr(matrix);
        let ell = sliced_ell(matrix);
        // The numbers are values of `cusparseSpMVAlg_t`.
        let choices =
            [("CSR, algorithm 1", 2, Some(&csr)), ("CSR, algorithm 2", 3, Some(&csr)), ("sliced ELL", 5, ell.as_ref())];
        let mut timed = Vec::new();
        for (format, algorithm, arrays) in choices {
            let Some(arrays) = arrays else { continue };
            let product = Self::new(libraries, matrix, (format, algorithm), arrays, [x, y])?;
            let time = || {
                let start = Instant::now();
                (0..20).try_for_each(|_| (product.run)()).and(libraries.wait()).map(|()| start.elapsed())
            };
            timed.push((time()?.min(time()?).min(time()?), product));
        }
        Ok(timed.into_iter().min_by_key(|(time, _)| *time).expect("CSR fits every matrix").1)
    }

    fn new<T: Number>(
        libraries: &Libraries,
        matrix: &CsrMatrix<T>,
        (format, algorithm): (&'static str, c_int),
        Arrays { offsets, columns, values }: &Arrays<T>,
        vectors: [*mut f64; 2],
    ) -> Result<Self> {
        let library = &libraries.cusparse;
        let handle = libraries.sparse;
        let ty = TYPES[usize::from(T::IS_COMPLEX)];
        let n = matrix.rows() as i64;
        let entries = matrix.nonzeros() as i64;
        let arrays = [Array::holding(offsets)?, Array::holding(columns)?, Array::holding(values)?];
        let [offsets, columns, stored] = arrays.each_ref().map(|array| array.at(0));
        let [mut a, mut x, mut y] = [null_mut(); 3];
        if format == "sliced ELL" {
            let create = function!(library, "cusparseCreateSlicedEll", a: *mut Handle, rows: i64, width: i64, entries: i64, stored: i64,
                slice: i64, offsets: Handle, columns: Handle, values: Handle, wide: c_int, narrow: c_int, base: c_int, ty: c_int);
            let padded = values.len() as i64;
            create(&mut a, n, n, entries, padded, SLICE as _, offsets, columns, stored, INDEX_32, INDEX_32, 0, ty)?;
        } else {
            let create = function!(library, "cusparseCreateCsr", a: *mut Handle, rows: i64, width: i64, entries: i64,
                offsets: Handle, columns: Handle, values: Handle, wide: c_int, narrow: c_int, base: c_int, ty: c_int);
            create(&mut a, n, n, entries, offsets, columns, stored, INDEX_32, INDEX_32, 0, ty)?;
        }
        let dense = function!(library, "cusparseCreateDnVec", x: *mut Handle, len: i64, values: *mut f64, ty: c_int);
        dense(&mut x, n, vectors[0], ty).and(dense(&mut y, n, vectors[1], ty))?;

        // The three calls differ in their last argument alone.
        let stage = |name: &str| -> Result<_> {
            let call = function!(library, name, handle: Handle, transpose: c_int, alpha: *const f64, a: Handle, x: Handle,
                beta: *const f64, y: Handle, ty: c_int, algorithm: c_int, last: Handle);
            Ok(move |last: Handle| {
                let (one, zero) = (Aligned([1.0, 0.0]), Aligned([0.0; 2]));
                call(handle, 0, one.0.as_ptr(), a, x, zero.0.as_ptr(), y, ty, algorithm, last)
            })
        };
        let mut bytes = 0_usize;
        stage("cusparseSpMV_bufferSize")?((&raw mut bytes).cast())?;
        let buffer = Array::holding(&vec![0_u8; bytes])?;
        // Only newer releases have this, and only some formats take it.
        let _ = stage("cusparseSpMV_preprocess").and_then(|preprocess| preprocess(buffer.at(0)));
        let multiply = stage("cusparseSpMV")?;
        let run = Box::new(move || {
            // The closure owns the arrays, to which cuSPARSE holds pointers.
            let _kept = &arrays;
            multiply(buffer.at(0))
        });
        Ok(Self { format, run })
    }
}
