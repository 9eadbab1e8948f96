//! Host views as the types of other crates, and matrices from theirs. Each is behind the feature of that name.

/// Defines the two host views for one crate, from its constructors over slices.
#[cfg(any(feature = "faer", feature = "ndarray", feature = "nalgebra"))]
macro_rules! views {
    ($feature:literal, $read:ident -> $shared:ty = $from:expr, $write:ident -> $exclusive:ty = $from_mut:expr) => {
        impl<T: crate::Number, S: crate::Readable> crate::VectorBase<T, S> {
            #[doc = concat!("As [`host`](Self::host), as a view of `", $feature, "`. Needs that feature.")]
            #[track_caller]
            pub fn $read(&self) -> crate::Result<$shared> {
                self.host().map($from)
            }
        }

        impl<T: crate::Number, S: crate::Writable> crate::VectorBase<T, S> {
            #[doc = concat!("As [`host_mut`](Self::host_mut), as a view of `", $feature, "`. Needs that feature.")]
            #[track_caller]
            pub fn $write(&mut self) -> crate::Result<$exclusive> {
                self.host_mut().map($from_mut)
            }
        }
    };
}

#[cfg(feature = "ndarray")]
views!(
    "ndarray",
    host_ndarray -> ndarray::ArrayView1<'_, T> = ndarray::ArrayView1::from,
    host_ndarray_mut -> ndarray::ArrayViewMut1<'_, T> = ndarray::ArrayViewMut1::from
);

#[cfg(feature = "nalgebra")]
views!(
    "nalgebra",
    host_nalgebra -> nalgebra::DVectorView<'_, T> = nalgebra::DVectorView::from,
    host_nalgebra_mut -> nalgebra::DVectorViewMut<'_, T> = nalgebra::DVectorViewMut::from
);

#[cfg(feature = "faer")]
mod with_faer {
    use faer::{
        ColMut, ColRef, Index,
        sparse::{SparseColMatRef, SparseRowMatRef},
    };

    use crate::{CsrMatrix, Error, Number, Result};

    views!(
        "faer",
        host_faer -> ColRef<'_, T> = ColRef::from_slice,
        host_faer_mut -> ColMut<'_, T> = ColMut::from_slice_mut
    );

    /// Needs the feature `faer`.
    impl<I: Index, T: Number> TryFrom<SparseColMatRef<'_, I, T>> for CsrMatrix<T> {
        type Error = Error;

        fn try_from(matrix: SparseColMatRef<'_, I, T>) -> Result<Self> {
            let entries = matrix.triplet_iter().map(|entry| (entry.row, entry.col, *entry.val));
            Self::from_triplets(matrix.nrows(), matrix.ncols(), entries)
        }
    }

    /// Needs the feature `faer`.
    impl<I: Index, T: Number> TryFrom<SparseRowMatRef<'_, I, T>> for CsrMatrix<T> {
        type Error = Error;

        fn try_from(matrix: SparseRowMatRef<'_, I, T>) -> Result<Self> {
            let entries = matrix.transpose().triplet_iter().map(|entry| (entry.col, entry.row, *entry.val));
            Self::from_triplets(matrix.nrows(), matrix.ncols(), entries)
        }
    }
}

/// From compressed rows or columns. Needs the feature `sprs`.
#[cfg(feature = "sprs")]
impl<T: crate::Number, I: sprs::SpIndex, P: sprs::SpIndex> TryFrom<sprs::CsMatViewI<'_, T, I, P>>
    for crate::CsrMatrix<T>
{
    type Error = crate::Error;

    fn try_from(matrix: sprs::CsMatViewI<'_, T, I, P>) -> crate::Result<Self> {
        let entries = matrix.iter().map(|(value, (row, column))| (row.index(), column.index(), *value));
        Self::from_triplets(matrix.rows(), matrix.cols(), entries)
    }
}
