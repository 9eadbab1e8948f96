//! Assembly on the ranks' devices, into a pattern that is worked out once.

use std::fmt;

use super::{DistCsr, DistMatrix, Ranks, exchange, halo::Halo, index_map::Partition};
use crate::{
    DeviceCsr, DeviceMatrix, IndexSet, Number, Readable, Result, Vector, VectorBase,
    host::{TryCollect, TryGrow},
    site::{Origin, Site},
    sparse::Sealed,
};

/// A distributed matrix that is summed on the devices from triplets whose places stay and whose values change: an
/// [`Assembly`](crate::Assembly) across ranks.
///
/// A rank gives the triplets of its own cells, whoever owns their rows. A refill sends the others' in one exchange,
/// from device to device. Triplets that share a place are summed by rank, and within a rank in the order given.
///
/// ```no_run
/// use ambivec::{dist::{DistAssembly, Ranks}, solver::Multigrid};
/// # fn assemble(ranks: &Ranks) -> ambivec::Result<()> {
/// // The elements of a bar with 1000 nodes. A rank's last also touches the next rank's first row.
/// let own = ranks.share(1000);
/// let element = |i: u64| [(i, i), (i, i + 1), (i + 1, i), (i + 1, i + 1)];
/// let places: Vec<_> = own.clone().filter(|i| *i < 999).flat_map(element).collect();
/// let rows = own.count();
/// let mut assembly = DistAssembly::new(ranks, rows, rows, &places)?;
/// assembly.refill(&ranks.context().vector_from(&[1.5, -1.0, -1.0, 1.5].repeat(places.len() / 4))?)?;
/// let multigrid = Multigrid::<f64>::builder().build(&assembly)?;
/// # Ok(()) }
/// ```
pub struct DistAssembly<T> {
    matrix: DistMatrix<T>,
    /// The triplets count as owned entries, and those of other ranks for this one's rows as ghosts.
    halo: Halo,
    /// This rank's entries row by row, then a zero for the padding, then a place for what belongs to others.
    sums: Vector<T>,
    /// Where in `sums` the triplets of lower ranks go, the own, and those of higher ranks.
    targets: [IndexSet; 3],
    /// Where in `sums` each of the matrix's arrays finds its numbers.
    sources: Vec<IndexSet>,
}

impl<T: Number> DistAssembly<T> {
    /// Collective. A matrix of zeros with an entry at each global `(row, column)` of any rank. These may repeat, and
    /// come in any order. This rank owns so many rows, and so many entries of the vectors that the matrix multiplies.
    #[track_caller]
    pub fn new(ranks: &Ranks, owned_rows: usize, owned_columns: usize, places: &[(u64, u64)]) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let zeros = places.iter().map(|&(row, column)| (row, column, T::default()));
        let pattern = DistCsr::rectangular(ranks, owned_rows, owned_columns, zeros)?;
        let triplets = Partition::new(ranks, places.len(), 1)?;
        ranks.agree(Self::for_pattern(&pattern, &triplets, places))
    }

    fn for_pattern(pattern: &DistCsr<T>, triplets: &Partition, places: &[(u64, u64)]) -> Result<Self> {
        let ranks = &triplets.ranks;
        let own = pattern.owned_range();
        let mut lists = vec![Vec::new(); ranks.size()];
        for (index, &(row, column)) in triplets.range().zip(places).filter(|(_, (row, _))| !own.contains(row)) {
            lists[pattern.partition.locate(row).0].try_push([index, row, column])?;
        }
        let received = ranks.flushed_comm()?.all_to_all(lists)?;
        let count = received.iter().map(Vec::len).sum();
        let halo = Halo::new(triplets, received.iter().flatten().map(|[index, ..]| *index).zip(0..), count)?;

        let zero = pattern.local.nonzeros();
        let slot = |row: u64, column: u64| {
            let position = || pattern.local.position((row - own.start) as usize, pattern.column_map.local(column));
            own.contains(&row).then(position).flatten().unwrap_or(zero + 1)
        };
        let index_set = |slots: Vec<usize>| IndexSet::new(ranks.context(), &slots, zero + 2);
        let of_others =
            |lists: &[Vec<[u64; 3]>]| index_set(lists.iter().flatten().map(|&[_, i, j]| slot(i, j)).try_vec()?);
        let (lower, higher) = received.split_at(ranks.rank());
        let targets =
            [of_others(lower)?, index_set(places.iter().map(|&(i, j)| slot(i, j)).try_vec()?)?, of_others(higher)?];
        let (matrix, slots) = DistMatrix::refillable(pattern, zero)?;
        let sources = slots.into_iter().map(index_set).collect::<Result<_>>()?;
        Ok(Self { matrix, halo, sums: ranks.context().zeros(zero + 2)?, targets, sources })
    }

    /// Collective. Sets the matrix to the sum of the triplets: one value for each place given to [`new`](Self::new).
    /// The host waits only as in an exchange. Wrap it in [`Ranks::agree`] if one rank's values may have the wrong length.
    #[track_caller]
    pub fn refill(&mut self, values: &VectorBase<T, impl Readable>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        let queue = values.queue();
        let [lower, own, higher] = &self.targets;
        values.expect_len(own.len(), Origin::here("refill"))?;
        let values = values.range(..)?;
        let mut received = queue.zeros(lower.len() + higher.len())?;
        let mut sums = self.sums.on_mut(queue);
        exchange::forward(&self.halo, values, received.view_mut(), || sums.fill(T::default()))?;
        sums.scatter_add(&received.range(..lower.len())?, lower)?;
        sums.scatter_add(&values, own)?;
        sums.scatter_add(&received.range(lower.len()..)?, higher)?;
        for (array, sources) in self.matrix.arrays().zip(&self.sources) {
            array.on_mut(queue).gather(&self.sums, sources)?;
        }
        Ok(())
    }

    /// The matrix as last filled.
    pub fn matrix(&self) -> &DistMatrix<T> {
        &self.matrix
    }
}

impl<T> Sealed for DistAssembly<T> {}

impl<T: Number> DeviceMatrix<T> for DistAssembly<T> {
    fn with_csr<R>(&self, work: impl FnOnce(&DeviceCsr<T>) -> Result<R>) -> Result<R> {
        self.matrix.with_csr(work)
    }
}

impl<T> fmt::Debug for DistAssembly<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistAssembly").field("matrix", &self.matrix).field("triplets", &self.targets[1].len()).finish()
    }
}
