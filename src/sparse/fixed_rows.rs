//! Rows that only fix their unknown, as a boundary value's does when its row is replaced and its column stays.
//!
//! Such a matrix is not symmetric. But once the guess satisfies those rows, the residual stays zero in them, and
//! a method sees only the symmetric rest.

use super::{DeviceCsr, kernels};
use crate::{Number, Result, Vector, VectorMut, VectorRef, primitives::Items};

/// Whether a row has nothing but zeros beside its entry in column `diagonal`.
pub(crate) fn is_fixed<T: Number>(mut row: impl Iterator<Item = (usize, T)>, diagonal: usize) -> bool {
    row.all(|(column, value)| column == diagonal || value == T::default())
}

/// Takes a Jacobi step in those rows alone. They are found on the device, as their values may have been set there:
/// in them the matrix acts as its diagonal does.
pub(crate) fn satisfy<T: Number>(
    multiply: impl Fn(VectorRef<'_, T>, VectorMut<'_, T>) -> Result<()>,
    diagonal: VectorRef<'_, T>,
    b: VectorRef<'_, T>,
    mut x: VectorMut<'_, T>,
) -> Result<()> {
    let mut probe = x.zeros_like::<T>()?;
    let mut image = x.zeros_like::<T>()?;
    let mut product = x.zeros_like::<T>()?;
    probe.fill(T::of_real(1.0))?;
    multiply(probe.view(), image.view_mut())?;
    multiply(x.view(), product.view_mut())?;
    let is_fixed = image.expr().equal(&diagonal) * &diagonal;
    x.update(|x| is_fixed.select(x.clone() + (&b - &product) / &diagonal, x))
}

/// As [`satisfy`], for a square matrix whose rows can be looked at.
pub(crate) fn satisfy_in<T: Number>(a: &DeviceCsr<T>, b: VectorRef<'_, T>, mut x: VectorMut<'_, T>) -> Result<()> {
    let queue = x.queue().clone();
    kernels::solve_fixed_rows(
        Items::new(&queue, a.rows()),
        &*a.plain.pattern,
        &a.plain.values,
        a.ghosts.map.below,
        &b,
        &mut x,
    )
}

/// The size of each row's greatest entry beside the diagonal, which is zero in just those rows.
pub(crate) fn greatest_beside_diagonal<T: Number>(a: &DeviceCsr<T>) -> Result<Vector<f64>> {
    let mut sizes = a.queue().zeros(a.rows())?;
    let items = Items::new(a.queue(), a.rows());
    kernels::measure_beside_diagonal(items, &*a.plain.pattern, &a.plain.values, a.ghosts.map.below, &mut sizes)?;
    Ok(sizes)
}
