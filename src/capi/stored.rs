//! A matrix in any of its forms, behind a lock so that it can be refilled.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;

use super::{
    operator::Lender,
    status::{AMBIVEC_BUSY, AMBIVEC_MISMATCH, Outcome, as_error, fail, invalid},
    vector::CVector,
};
#[cfg(feature = "mpi")]
use crate::dist::{DistAssembly, DistDeviceCsr, DistMatrix};
use crate::{
    Assembly, DeviceCsr, DeviceMatrix, Number, Result, SparseMatrix, Vector, operator::Operator, solver::Submatrix,
    sparse::Sealed,
};

#[allow(clippy::large_enum_variant, reason = "each lies behind a pointer already")]
pub(super) enum Stored<T> {
    Sliced(SparseMatrix<T>),
    Compressed(DeviceCsr<T>),
    Assembled(Assembly<T>),
    Block(Submatrix<T>),
    #[cfg(feature = "mpi")]
    DistSliced(DistMatrix<T>),
    #[cfg(feature = "mpi")]
    DistCompressed(DistDeviceCsr<T>),
    #[cfg(feature = "mpi")]
    DistAssembled(DistAssembly<T>),
}

/// Evaluates `$body` for the matrix, whichever its type.
macro_rules! with_matrix {
    ($self:expr, $matrix:ident => $body:expr) => {
        match &*$self.stored.read_recursive() {
            Stored::Sliced($matrix) => $body,
            Stored::Compressed($matrix) => $body,
            Stored::Assembled(assembly) => {
                let $matrix = assembly.matrix();
                $body
            }
            Stored::Block($matrix) => $body,
            #[cfg(feature = "mpi")]
            Stored::DistSliced($matrix) => $body,
            #[cfg(feature = "mpi")]
            Stored::DistCompressed($matrix) => $body,
            #[cfg(feature = "mpi")]
            Stored::DistAssembled(assembly) => {
                let $matrix = assembly.matrix();
                $body
            }
        }
    };
}

pub(super) struct Matrix<T> {
    stored: RwLock<Stored<T>>,
    /// How many values a refill takes, if it may have one.
    given: Option<usize>,
    refills: AtomicU64,
}

impl<T: Number> Matrix<T> {
    pub fn new(stored: Stored<T>, given: Option<usize>) -> Self {
        Self { stored: RwLock::new(stored), given, refills: AtomicU64::new(0) }
    }

    pub fn refills(&self) -> u64 {
        self.refills.load(Relaxed)
    }

    pub fn diagonal(&self) -> Result<Vector<T>> {
        with_matrix!(self, matrix => matrix.diagonal())
    }

    pub fn describe(&self) -> String {
        with_matrix!(self, matrix => format!("{matrix:?}"))
    }

    /// Across ranks it is collective, and gives all the failure of any.
    pub fn agree<R>(&self, outcome: Outcome<R>) -> Outcome<R> {
        Ok(match &*self.stored.read_recursive() {
            Stored::Block(block) => block.agree(as_error(outcome))?,
            #[cfg(feature = "mpi")]
            Stored::DistSliced(matrix) => matrix.ranks().agree(as_error(outcome))?,
            #[cfg(feature = "mpi")]
            Stored::DistCompressed(matrix) => matrix.ranks().agree(as_error(outcome))?,
            #[cfg(feature = "mpi")]
            Stored::DistAssembled(assembly) => assembly.matrix().ranks().agree(as_error(outcome))?,
            _ => outcome?,
        })
    }

    pub fn refill(&self, values: Outcome<&CVector>) -> Outcome {
        // No rank may begin to send unless all will.
        let held = self.agree(values.and_then(|values| match self.given {
            None => invalid("the matrix was not made with the option refillable"),
            Some(given) if (given, T::DTYPE) != (values.len(), values.dtype) => {
                let (len, dtype) = (values.len(), values.dtype);
                fail(
                    AMBIVEC_MISMATCH,
                    format!("a refill takes {given} values of {:?}, not {len} of {dtype:?}", T::DTYPE),
                )
            }
            Some(_) => Ok(values.read("values")?),
        }))?;
        let Some(mut stored) = self.stored.try_write() else { return fail(AMBIVEC_BUSY, "the matrix is in use") };
        self.refills.fetch_add(1, Relaxed);
        let values = &held.view::<T>();
        Ok(match &mut *stored {
            Stored::Compressed(matrix) => matrix.set_values(values),
            Stored::Assembled(assembly) => assembly.refill(values),
            #[cfg(feature = "mpi")]
            Stored::DistCompressed(matrix) => matrix.set_values(values),
            #[cfg(feature = "mpi")]
            Stored::DistAssembled(assembly) => assembly.refill(values),
            _ => unreachable!("a refillable matrix has one of these forms"),
        }?)
    }
}

impl<T: Number> Lender<T> for Matrix<T> {
    fn lend<R>(&self, work: impl FnOnce(&dyn Operator<T>) -> R) -> R {
        with_matrix!(self, matrix => work(matrix))
    }
}

impl<T> Sealed for Matrix<T> {}

impl<T: Number> DeviceMatrix<T> for Matrix<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        with_matrix!(self, matrix => matrix.with_csr(work))
    }
}
