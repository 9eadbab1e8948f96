//! The few steps that differ between one process and several ranks.

#[cfg(feature = "mpi")]
use ambivec::dist::{DistCsr, DistMatrix, IndexMap};
use ambivec::{Context, CsrMatrix, Result, Vector, VectorRef};

use super::space::Space;
use crate::{
    job::Job,
    krylov::{Source, System},
    partition::{Method, Quality},
};

/// How the nodes are shared among the ranks. On one process there is no map, and there are no ghosts.
pub struct Distribution {
    context: Context,
    ghosts: usize,
    #[cfg(feature = "mpi")]
    map: Option<IndexMap>,
}

impl Distribution {
    pub fn serial(context: &Context) -> Self {
        Self {
            context: context.clone(),
            ghosts: 0,
            #[cfg(feature = "mpi")]
            map: None,
        }
    }

    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub fn new(job: &Job, space: &Space) -> Result<Self> {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = job.ranks() {
            let map = IndexMap::new(ranks, space.owned(), &space.ghosts)?;
            return Ok(Self { context: job.context.clone(), ghosts: space.ghosts.len(), map: Some(map) });
        }
        Ok(Self::serial(&job.context))
    }

    /// Collective. None on one process.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub fn quality(&self, method: Method) -> Result<Option<Quality>> {
        #[cfg(feature = "mpi")]
        if let Some(map) = &self.map {
            return Quality::new(map.ranks(), method, map.owned_len(), self.ghosts).map(Some);
        }
        Ok(None)
    }

    /// The owned entries, as a vector whose sums span all ranks.
    pub fn vector(&self, owned: &[f64]) -> Result<Vector<f64>> {
        #[cfg(feature = "mpi")]
        if let Some(map) = &self.map {
            let mut vector = map.zeros()?;
            return vector.copy_from_slice(owned).map(|()| vector);
        }
        self.context.vector_from(owned)
    }

    /// Fetches the ghosts of `x` from their owners, and meanwhile runs the work that `interior` queues.
    pub fn ghosts_while(&self, x: VectorRef<'_, f64>, interior: impl FnOnce() -> Result<()>) -> Result<Vector<f64>> {
        let ghosts = x.queue().zeros(self.ghosts)?;
        #[cfg(feature = "mpi")]
        if let Some(map) = &self.map {
            let mut ghosts = ghosts;
            return map.forward_while(&x, &mut ghosts, interior).map(|()| ghosts);
        }
        interior().map(|()| ghosts)
    }

    /// The sum of all ranks' terms, in order. Only rank 0 gets it.
    pub fn sum(&self, terms: &[f64]) -> Result<f64> {
        #[cfg(feature = "mpi")]
        if let Some(map) = &self.map {
            return Ok(map.ranks().gather(&self.context.vector_from(terms)?)?.iter().sum());
        }
        Ok(terms.iter().sum())
    }

    /// The system that has these rows on this rank. Their columns are the owned nodes and then the ghosts.
    pub fn system(&self, rows: CsrMatrix<f64>) -> Result<System<'static>> {
        #[cfg(feature = "mpi")]
        if let Some(map) = &self.map {
            return System::distributed(&with_global_columns(map, rows)?);
        }
        System::assembled(&self.context, &rows)
    }

    /// What multigrid is built from, given rows as for [`Self::system`] that are not the operator's own.
    pub fn source(&self, rows: CsrMatrix<f64>) -> Result<Source<f64>> {
        #[cfg(feature = "mpi")]
        if let Some(map) = &self.map {
            return Ok(Source::Distributed(DistMatrix::new(&with_global_columns(map, rows)?)?.into()));
        }
        Ok(Source::Host(rows))
    }
}

/// Collective.
#[cfg(feature = "mpi")]
fn with_global_columns(map: &IndexMap, rows: CsrMatrix<f64>) -> Result<DistCsr<f64>> {
    let global: Vec<u64> = map.owned_range().chain(map.ghost_indices().iter().copied()).collect();
    let global = &global;
    let row = |i: usize| rows.row(i).map(move |(j, value)| (global[i], global[j], value));
    DistCsr::from_triplets(map.ranks(), rows.rows(), (0..rows.rows()).flat_map(row))
}
