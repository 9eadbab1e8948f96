//! The options of multigrid.

use std::{fmt, hash::BuildHasher, marker::PhantomData};

use rustc_hash::FxBuildHasher;

use super::{Multigrid, Smoother, Stored, hierarchy::Settings, modes::Modes};
use crate::{
    Columns, DeviceCsr, DeviceMatrix, Error, Number, Readable, Result, VectorBase, VectorRef,
    element::is_single,
    site::Site,
    sparse::{
        kernels::product::WIDEST,
        spread::{Ghosts, Owners},
    },
};

/// The default thresholds. Flat hexahedra need more than a quarter, which is what their false couplings reach. A node
/// of a system costs more on the next level, so its aggregates are to be larger.
const SCALAR_THRESHOLD: f64 = 0.26;
const SYSTEM_THRESHOLD: f64 = 0.05;
/// Kernels name a node of any rank with 32 bits.
const MOST_NODES: u64 = u32::MAX as u64;
/// How [`Multigrid`] stores its matrices. Its vectors and sums are `f64` either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// In `f32`, which saves a third of a cycle's bytes or more. The solver still reaches its full accuracy.
    #[default]
    Single,
    /// In `f64`. The cycle is then symmetric to rounding, which MINRES likes.
    Double,
}

#[derive(Clone, Copy)]
enum NearNull<'a, T> {
    Coordinates(VectorRef<'a, T>, usize),
    Vectors(Columns<'a, T>),
}

/// The options of a [`Multigrid`], from [`Multigrid::builder`].
#[derive(Clone, Copy)]
#[must_use]
pub struct MultigridBuilder<'a, T: Number> {
    block_size: Option<usize>,
    near_null: Option<NearNull<'a, T::Part>>,
    threshold: Option<f64>,
    smoother: Option<Smoother>,
    precision: Precision,
}

impl<T: Number> Multigrid<T> {
    /// Starts on a hierarchy for a matrix on the device.
    pub fn builder<'a>() -> MultigridBuilder<'a, T> {
        MultigridBuilder {
            block_size: None,
            near_null: None,
            threshold: None,
            smoother: None,
            precision: Precision::Single,
        }
    }
}

impl<'a, T: Number> MultigridBuilder<'a, T> {
    /// The unknowns come in interleaved groups of this many, from 1 to 12, which stay together on all levels. Unless
    /// others are given, the near-null vectors are a constant for each unknown of a group.
    pub fn block_size(self, block_size: usize) -> Self {
        Self { block_size: Some(block_size), ..self }
    }

    /// For elasticity: the position of each node, interleaved as the unknowns are, in 2 or 3 dimensions. That gives the
    /// block size, and the rigid-body modes as near-null vectors in place of any others.
    pub fn coordinates(self, coordinates: &'a VectorBase<T::Part, impl Readable>, dimension: usize) -> Self {
        Self { near_null: Some(NearNull::Coordinates(coordinates.view(), dimension)), ..self }
    }

    /// From 1 to 12 vectors that the matrix nearly annihilates, in place of any coordinates. They may depend on each other.
    pub fn near_null(self, vectors: Columns<'a, T::Part>) -> Self {
        Self { near_null: Some(NearNull::Vectors(vectors)), ..self }
    }

    /// Two nodes may share an aggregate if their coupling is at least this share of their strongest, from 0 to 1. A
    /// higher one follows anisotropy better, and makes larger coarse levels. The default is 0.26 with one near-null
    /// vector, and 0.05 with more.
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold: Some(threshold), ..self }
    }

    /// By default `Smoother::Chebyshev(2)`, or `Smoother::Jacobi(4)` for a matrix that is far from symmetric.
    pub fn smoother(self, smoother: Smoother) -> Self {
        Self { smoother: Some(smoother), ..self }
    }

    /// By default [`Precision::Single`].
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Builds the hierarchy of a square matrix, on its device. The host reads a few sizes for each level, and the
    /// coarsest matrix. An entry that is no finite number, or a zero on the diagonal, is an error that names its row.
    ///
    /// For a distributed matrix this is collective. All ranks give the same options, and their own rows of the
    /// coordinates or near-null vectors. A rank owns whole nodes.
    #[track_caller]
    pub fn build(self, matrix: &impl DeviceMatrix<T>) -> Result<Multigrid<T>> {
        let _attributed = Site::caller().attribute();
        matrix.with_csr(|matrix| self.build_from(matrix))
    }

    /// The same options, for a real matrix.
    pub(crate) fn for_parts(self) -> MultigridBuilder<'a, T::Part> {
        let Self { block_size, near_null, threshold, smoother, precision } = self;
        MultigridBuilder { block_size, near_null, threshold, smoother, precision }
    }

    fn build_from(self, matrix: &DeviceCsr<T>) -> Result<Multigrid<T>> {
        let (queue, owners) = (matrix.queue(), &matrix.ghosts.owners);
        let size = owners.agree(self.check(matrix))?;
        self.expect_same_on_all(owners, size)?;
        let modes = match self.near_null {
            Some(NearNull::Coordinates(coordinates, _)) => Some(Modes::rigid_body(queue, owners, coordinates, size)?),
            Some(NearNull::Vectors(vectors)) => Some(Modes::given(queue, owners, vectors)?),
            None => None,
        };
        let is_scalar = modes.as_ref().map_or(size, |modes| modes.count) == 1;
        let threshold = self.threshold.unwrap_or(if is_scalar { SCALAR_THRESHOLD } else { SYSTEM_THRESHOLD });
        let settings =
            Settings { threshold, smoother: self.smoother, negligible: if is_single::<T>() { 1e-4 } else { 1e-10 } };
        let stored = super::in_blocks(matrix, size, |a, nodes| {
            let ghosts =
                if size == 1 { matrix.ghosts.clone() } else { Ghosts::new(queue, &owners.of_groups(size), nodes)? };
            Stored::new(a, &ghosts, modes, settings, self.precision)
        })?;
        Ok(Multigrid { stored, element: PhantomData })
    }

    /// Returns the block size.
    fn check(self, matrix: &DeviceCsr<T>) -> Result<usize> {
        let (rows, columns) = (matrix.rows(), matrix.ghosts.owners.count());
        if rows != columns {
            return Err(Error::invalid(format!("multigrid needs a square matrix, and this is {rows} by {columns}")));
        }
        if let Some(threshold) = self.threshold.filter(|threshold| !(0.0..=1.0).contains(threshold)) {
            return Err(Error::invalid(format!("the threshold must be from 0 to 1, and {threshold} is not")));
        }
        let size = self.checked_block_size(matrix)?;
        let nodes = matrix.ghosts.owners.total() / size as u64;
        if nodes > MOST_NODES {
            return Err(Error::invalid(format!(
                "multigrid takes at most {MOST_NODES} nodes on all ranks, not {nodes}"
            )));
        }
        if let Some(NearNull::Vectors(vectors)) = self.near_null {
            let count = vectors.count();
            if !(1..=WIDEST).contains(&count) {
                return Err(Error::invalid(format!("there must be from 1 to {WIDEST} near-null vectors, not {count}")));
            }
            let len = vectors.column(0)?.len();
            if len != rows {
                return Err(Error::mismatch(format!(
                    "a near-null vector has {len} entries, but the matrix has {rows} rows"
                )));
            }
        }
        Ok(size)
    }

    /// With other options, ranks would wait for messages that never come.
    fn expect_same_on_all(self, owners: &Owners, block_size: usize) -> Result<()> {
        let modes = self.near_null.map(|near_null| match near_null {
            NearNull::Coordinates(..) => None,
            NearNull::Vectors(vectors) => Some(vectors.count()),
        });
        let options = (block_size, modes, self.threshold.map(f64::to_bits), self.smoother, self.precision);
        let all = owners.all_gather([FxBuildHasher.hash_one(options), 0, 0, 0])?;
        match all.iter().position(|options| *options != all[0]) {
            Some(rank) => Err(Error::mismatch(format!("ranks 0 and {rank} give multigrid different options"))),
            None => Ok(()),
        }
    }

    fn checked_block_size(self, matrix: &DeviceCsr<T>) -> Result<usize> {
        let Some(NearNull::Coordinates(coordinates, dimension)) = self.near_null else {
            let size = self.block_size.unwrap_or(matrix.block_size);
            return matrix.check_block_size(size).map(|()| size);
        };
        if !(2..=3).contains(&dimension) {
            return Err(Error::invalid(format!("coordinates must have 2 or 3 dimensions, not {dimension}")));
        }
        if let Some(size) = self.block_size.filter(|size| *size != dimension) {
            return Err(Error::mismatch(format!(
                "coordinates in {dimension} dimensions need the block size {dimension}, not {size}; give near-null vectors instead"
            )));
        }
        matrix.check_block_size(dimension)?;
        let (len, rows) = (coordinates.len(), matrix.rows());
        if len != rows {
            let nodes = rows / dimension;
            return Err(Error::mismatch(format!(
                "the matrix has {nodes} nodes, which need {rows} coordinates, not {len}"
            )));
        }
        Ok(dimension)
    }
}

impl<T: Number> fmt::Debug for MultigridBuilder<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MultigridBuilder")
            .field("block_size", &self.block_size)
            .field("threshold", &self.threshold)
            .field("smoother", &self.smoother)
            .field("precision", &self.precision)
            .finish_non_exhaustive()
    }
}
