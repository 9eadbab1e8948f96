//! Several vectors that share a pass over a matrix.
//!
//! Once the matrix is shared, the gathers from the vectors are most of a product's cost. So the vectors are
//! interleaved: entry `i` of vector `j` lies at `i * width + j`, and one line of the cache serves them all. The width is
//! a power of two.

use std::{ops::Range, sync::OnceLock};

use super::{expect_product, get_or_make, kernels};
use crate::{Columns, MultiVector, Number, Queue, Result, Vector, VectorMut, VectorRef, primitives::Items};

/// The most vectors in a pass. More would need more memory, and save little: the vectors are then most of the bytes.
pub(crate) const MOST_COLUMNS: usize = 8;

/// Whether so many columns should take a copy of a sliced matrix in compressed rows. Two gain nothing from it, and in
/// reproducible mode each must get the bits that it would alone.
pub(crate) fn wants_compressed_rows<T: Number>(queue: &Queue, count: usize) -> bool {
    count > 2 && !T::IS_COMPLEX && !queue.shared().reproducible
}

/// Sets `y` to a `rows` by `columns` operator times `x`. `apply` gets a width and so many interleaved columns.
#[track_caller]
pub(crate) fn apply_interleaved<T: Number, V: Number<Wide = T::Wide>>(
    queue: &Queue,
    (rows, columns): (usize, usize),
    x: Columns<'_, T>,
    y: &mut MultiVector<T>,
    apply: impl Fn(usize, &Vector<T>) -> Result<Vector<V>>,
) -> Result<()> {
    x.expect_count(y.count())?;
    expect_product(rows, columns, x.rows(), y.rows())?;
    let most = MOST_COLUMNS / T::DTYPE.parts();
    queue.record(|| {
        for first in (0..x.count()).step_by(most) {
            let some = first..x.count().min(first + most);
            let width = some.len().next_power_of_two();
            let mut woven = queue.zeros(columns * width)?;
            weave(queue, x, some.clone(), &mut woven.view_mut())?;
            unweave(queue, width, apply(width, &woven)?.view(), y, some)?;
        }
        Ok(())
    })
}

/// Interleaves some columns of `x`, to the next width.
#[track_caller]
pub(crate) fn weave<T: Number>(
    queue: &Queue,
    x: Columns<'_, T>,
    some: Range<usize>,
    woven: &mut VectorMut<'_, T>,
) -> Result<()> {
    let (count, log_width) = (some.len(), some.len().next_power_of_two().ilog2() as usize);
    // Each column is an argument by itself: a loop is not replayed if it reads padding that it has not set.
    let sources = (0..MOST_COLUMNS).map(|j| x.column(some.start + j % count)).collect::<Result<Vec<_>>>()?;
    let [x0, x1, x2, x3, x4, x5, x6, x7] = std::array::from_fn(|j| &sources[j]);
    kernels::weave_columns(Items::new(queue, woven.len()), count, log_width, x0, x1, x2, x3, x4, x5, x6, x7, woven)
}

/// The opposite.
#[track_caller]
pub(crate) fn unweave<T: Number, V: Number<Wide = T::Wide>>(
    queue: &Queue,
    width: usize,
    woven: VectorRef<'_, V>,
    y: &mut MultiVector<T>,
    some: Range<usize>,
) -> Result<()> {
    let (count, rows) = (some.len(), woven.len() / width);
    let mut target = y.padded_mut(some)?;
    let stride = target.len() / count;
    let items = Items::new(queue, stride * width);
    kernels::unweave_columns(items, count, width.ilog2() as usize, rows, stride, &woven, &mut target)
}

/// Something for each width, made when that is first used.
pub(crate) struct ByWidth<E> {
    pub single: E,
    wider: [OnceLock<E>; MOST_COLUMNS.ilog2() as usize],
}

impl<E> ByWidth<E> {
    pub fn new(single: E) -> Self {
        Self { single, wider: Default::default() }
    }

    pub fn get(&self, width: usize, make: impl FnOnce() -> Result<E>) -> Result<&E> {
        let Some(place) = width.ilog2().checked_sub(1).map(|k| &self.wider[k as usize]) else {
            return Ok(&self.single);
        };
        get_or_make(place, make)
    }
}
