//! The diagonal preconditioner.

use crate::{
    Error, Number, Queue, Readable, Result, Vector, VectorBase, VectorMut, VectorRef,
    element::Wide,
    ir::{Arith, Fold},
    operator::{Operator, read},
    site::Site,
};

/// Divides by a matrix's diagonal.
#[derive(Debug)]
pub struct Jacobi<T: Number> {
    pub(super) inverse: Vector<T>,
}

impl<T: Number> Jacobi<T> {
    /// From the diagonal, such as [`SparseMatrix::diagonal`](crate::SparseMatrix::diagonal). An entry that is
    /// zero or no finite number is an error that names its row.
    #[track_caller]
    pub fn new(diagonal: &VectorBase<T, impl Readable>) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let mut inverse = diagonal.zeros_like()?;
        let largest = diagonal.queue().record(|| {
            inverse.copy_from(diagonal)?;
            inverse.reciprocal()?;
            inverse.expr().abs().apply(Arith::Max, [diagonal.expr().abs()]).extreme(Fold::Max)
        })?;
        if read(&largest)? < f64::INFINITY {
            return Ok(Self { inverse });
        }
        let is_finite = |number: T| T::of_real(number.widen().abs()).widen().is_finite();
        let unusable =
            |entry: &T| !is_finite(*entry) || !is_finite(T::narrow(T::Wide::of_real(1.0).over(entry.widen())));
        let entries = diagonal.to_vec()?;
        let own =
            entries.iter().position(unusable).map(|index| (diagonal.first_index() + index as u64, entries[index]));
        // All ranks name the first such row of any.
        let layout = diagonal.parts().layout;
        let row = layout.fold_numbers(Fold::Min, &[own.map_or(f64::INFINITY, |(row, _)| row as f64)])?[0] as u64;
        let entry = own.filter(|own| own.0 == row).map_or([0.0; 2], |(_, entry)| entry.f64_parts());
        let parts = layout.fold_numbers(Fold::Sum, &entry)?;
        let fault = match T::from_f64_parts(parts[0], parts[1]) {
            entry if entry == T::default() => "a zero diagonal entry".into(),
            entry if T::IS_COMPLEX => format!("the diagonal entry {entry}"),
            entry => format!("the diagonal entry {entry:?}"),
        };
        Err(Error::invalid(format!("Jacobi cannot divide by {fault} in row {} (index {row})", row + 1)))
    }

    /// From the diagonal's absolute values, which MINRES needs when the matrix is indefinite.
    #[track_caller]
    pub fn absolute(diagonal: &VectorBase<T, impl Readable>) -> Result<Self> {
        let mut jacobi = Self::new(diagonal)?;
        jacobi.inverse.update(|inverse| inverse.abs())?;
        Ok(jacobi)
    }
}

impl<T: Number> Operator<T> for Jacobi<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.inverse.len(), self.inverse.len()))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        y.on_mut(queue).multiply(&self.inverse, &x)
    }
}
