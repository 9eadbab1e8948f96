//! The matrices that a set-up on the device can start from.

use std::any::Any;

use super::{Assembly, DeviceCsr, SparseMatrix};
use crate::{Error, Number, Result};

/// A matrix whose entries are on the device: a [`SparseMatrix`], an [`Assembly`] or a [`DeviceCsr`], or one of their
/// likes across ranks. The trait is sealed.
pub trait DeviceMatrix<T: Number>: sealed::Sealed {
    /// Lends the matrix in compressed rows. Across ranks it is collective, and all get the same error.
    #[doc(hidden)]
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R>;

    /// The same, for work that takes only real matrices.
    #[doc(hidden)]
    fn with_real_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T::Part>) -> Result<R>) -> Result<R> {
        let complex = || Error::invalid("this needs a real matrix, and was given a complex one");
        self.with_csr(|matrix| work((matrix as &dyn Any).downcast_ref().ok_or_else(complex)?))
    }
}

pub(super) mod sealed {
    pub trait Sealed {}
}

impl<T> sealed::Sealed for DeviceCsr<T> {}
impl<T> sealed::Sealed for SparseMatrix<T> {}
impl<T> sealed::Sealed for Assembly<T> {}

impl<T: Number> DeviceMatrix<T> for DeviceCsr<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        work(self)
    }
}

impl<T: Number> DeviceMatrix<T> for SparseMatrix<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        work(&self.to_csr()?)
    }
}

impl<T: Number> DeviceMatrix<T> for Assembly<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        self.matrix().with_csr(work)
    }
}
