//! Multi-vectors

use super::{
    argument::{In, Mut, Slot, size},
    status::{Outcome, Status, call, invalid},
    vector::{CVector, zeros},
};
use crate::{
    Columns, MultiVector, Number,
    engine::Layout,
    handle::{Held, VectorHandle},
};

/// Several vectors of one length in one allocation, such as a Krylov basis. One pass serves many of them.
pub struct CColumns {
    all: VectorHandle,
    rows: usize,
    stride: usize,
    count: usize,
    layout: Layout,
}

impl CColumns {
    /// The entries of the first `count`.
    fn first(&self, count: usize) -> Outcome<VectorHandle> {
        if count > self.count {
            return invalid(format!("there is an entry for each of {count} columns, and only {} columns", self.count));
        }
        Ok(self.all.part(0, count * self.stride)?)
    }

    fn view<'a, T: Number>(&'a self, first: &'a Held<'_>, count: usize) -> Columns<'a, T> {
        Columns::over(first.view(), [self.rows, self.stride, count], &self.layout)
    }
}

/// Makes `count` columns of zeros, each with the type, length, queue and distribution of `like`.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_columns_create(like: In<CVector>, count: i64, columns: Slot<CColumns>) -> Status {
    call(|| {
        columns.create(|| {
            let (like, count) = (like.get("like")?, size(count, "count")?);
            let stride = typed!(like.dtype, T => MultiVector::<T>::stride(like.len(), count));
            let all = zeros(&like.queue, like.dtype, stride.saturating_mul(count), Layout::SERIAL)?.handle;
            Ok(CColumns { all, rows: like.len(), stride, count, layout: like.layout.clone() })
        })
    })
}

/// Makes a handle to a column, counted from zero, with no copy.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_columns_column(columns: In<CColumns>, index: i64, column: Slot<CVector>) -> Status {
    call(|| {
        column.create(|| {
            let (CColumns { all, rows, stride, count, layout }, index) =
                (columns.get("columns")?, size(index, "index")?);
            if index >= *count {
                return invalid(format!("there is no column {index} among {count}"));
            }
            Ok(VectorHandle { layout: layout.clone(), ..all.part(index * stride, *rows)? }.into())
        })
    })
}

/// Sets each entry of `products` to the dot product of x with that column. There may be more columns than entries.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_columns_project(columns: In<CColumns>, x: In<CVector>, products: Mut<CVector>) -> Status {
    call(|| {
        let (columns, mut products) = (columns.get("columns")?, products.get("products")?.write("products")?);
        let output = products.0.vector;
        let first = columns.first(output.len())?;
        let (first, x) = (output.operand(&first, "columns")?, output.operand(x.get("x")?, "x")?);
        Ok(typed!(output.dtype, T => columns.view::<T>(&first, output.len()).project(&x.view(), &mut products.view()))?)
    })
}

/// y = a (the sum of the first columns, each times its entry of `weights`) + b y. y may be a later column.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_columns_combine(
    y: Mut<CVector>,
    a: f64,
    columns: In<CColumns>,
    weights: In<CVector>,
    b: f64,
) -> Status {
    call(|| {
        let (columns, mut y) = (columns.get("columns")?, y.get("y")?.write("y")?);
        let weights = y.0.vector.operand(weights.get("weights")?, "weights")?;
        let count = weights.vector.len();
        let first = columns.first(count)?;
        let first = y.0.vector.operand(&first, "columns")?;
        Ok(typed!(first.vector.dtype, T => {
            columns.view::<T>(&first, count).combine(T::of_real(a), &weights.view(), T::of_real(b), &mut y.view())
        })?)
    })
}

/// Frees the handle. The memory lives on in the handles to columns.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_columns_destroy(columns: Slot<CColumns>) -> Status {
    call(|| columns.destroy())
}
