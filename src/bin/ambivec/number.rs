//! The two types of a system, and what differs between them.

use ambivec::{
    Complex, DeviceMatrix, Error, ErrorKind, Expr, Number, Result, Vector,
    solver::{BlockForm, BlockPreconditioner, Fields, MultigridBuilder, Operator},
};

/// `f64` or `Complex<f64>`.
pub trait Double: Number<Part = f64> + From<f64> {
    /// As [`BlockPreconditioner::saddle_point`].
    fn saddle_point(
        form: BlockForm,
        matrix: &impl DeviceMatrix<Self>,
        fields: impl FnOnce() -> Result<Fields>,
        multigrid: MultigridBuilder<'_, Self>,
    ) -> Result<Box<dyn Operator<Self>>>;
}

impl Double for f64 {
    fn saddle_point(
        form: BlockForm,
        matrix: &impl DeviceMatrix<f64>,
        fields: impl FnOnce() -> Result<Fields>,
        multigrid: MultigridBuilder<'_, f64>,
    ) -> Result<Box<dyn Operator<f64>>> {
        Ok(Box::new(BlockPreconditioner::saddle_point(form, matrix, &fields()?, multigrid)?))
    }
}

impl Double for Complex<f64> {
    fn saddle_point(
        _: BlockForm,
        _: &impl DeviceMatrix<Self>,
        _: impl FnOnce() -> Result<Fields>,
        _: MultigridBuilder<'_, Self>,
    ) -> Result<Box<dyn Operator<Self>>> {
        Err(Error::new(ErrorKind::InvalidInput, "--precond schur needs a real matrix, and this is complex"))
    }
}

/// The real parts of an expression of vectors such as `like`, for comparisons.
pub fn real_parts<T: Double>(like: &Vector<T>, expression: Expr<'_, T>) -> Result<Vector<f64>> {
    let mut parts = like.zeros_like()?;
    parts.assign_real(expression).map(|()| parts)
}
