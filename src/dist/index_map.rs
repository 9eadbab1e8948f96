//! Which entries a rank owns, and which of the others' it keeps copies of.

use std::{fmt, ops::Range, sync::Arc};

use super::{Combine, Ranks, Route, exchange, halo::Halo};
use crate::{
    Error, Number, Readable, Result, Vector, VectorBase, VectorMut, VectorRef, Writable,
    engine::{Distribution, Layout, record::messages::Transport},
    host::TryCollect,
    site::Origin,
};

/// The most owned entries of a rank, and the most ghosts: kernels index them with 32 bits.
const LIMIT: usize = u32::MAX as usize;

/// The range of blocks that each rank owns.
pub(super) struct Partition {
    pub ranks: Ranks,
    pub block: usize,
    /// Each rank's first block, then the total.
    pub starts: Arc<[u64]>,
}

impl Partition {
    /// Collective.
    pub fn new(ranks: &Ranks, owned: usize, block: usize) -> Result<Arc<Self>> {
        let gathered = ranks.flushed_comm().and_then(|comm| comm.all_gather([owned, block])).and_then(|all| {
            let first = all[0][1];
            if let Some((rank, [_, other])) = all.iter().enumerate().find(|(_, [_, it])| *it == 0 || *it != first) {
                return Err(Error::invalid(format!(
                    "the block size must be positive and the same everywhere: \
                     rank 0 has {first}, rank {rank} has {other}"
                )));
            }
            if owned.saturating_mul(block) > LIMIT {
                return Err(Error::invalid(format!("{owned} blocks of {block} are past a rank's limit of {LIMIT}")));
            }
            let ends = all.iter().scan(0u64, |end, [owned, _]| {
                *end = end.saturating_add(*owned as u64);
                Some(*end)
            });
            Ok([0].into_iter().chain(ends).collect())
        });
        Ok(Arc::new(Self { ranks: ranks.clone(), block, starts: ranks.agree(gathered)? }))
    }

    /// The same ranges, whose messages go through `ranks`.
    pub fn through(&self, ranks: &Ranks) -> Self {
        Self { ranks: ranks.clone(), block: self.block, starts: self.starts.clone() }
    }

    /// An error unless a matrix with these rows has the same `columns`.
    pub fn expect_square(&self, columns: &Self) -> Result<()> {
        let other = || Error::invalid("only a matrix whose ranks own as many columns as rows has a diagonal");
        (self.starts == columns.starts).then_some(()).ok_or_else(other)
    }

    pub fn range(&self) -> Range<u64> {
        self.starts[self.ranks.rank()]..self.starts[self.ranks.rank() + 1]
    }

    pub fn owned(&self) -> usize {
        (self.range().end - self.range().start) as usize
    }

    pub fn total(&self) -> u64 {
        self.starts[self.ranks.size()]
    }

    /// The owner of a block below the total, and the block's position there.
    pub fn locate(&self, index: u64) -> (usize, usize) {
        let owner = self.starts.partition_point(|start| *start <= index) - 1;
        (owner, (index - self.starts[owner]) as usize)
    }

    /// One rank alone needs no all-reduce, and so keeps its loops on the device. NCCL gets its calls all the same, so
    /// that one GPU can try them.
    pub fn layout(self: &Arc<Self>) -> Layout {
        Layout((self.ranks.size() > 1 || self.ranks.uses_nccl()).then(|| self.clone() as Arc<dyn Distribution>))
    }

    pub fn zeros<T: Number>(self: &Arc<Self>) -> Result<Vector<T>> {
        Ok(self.ranks.context().zeros(self.owned() * self.block)?.with_layout(&self.layout()))
    }
}

impl Distribution for Partition {
    fn first_index(&self) -> u64 {
        self.range().start * self.block as u64
    }

    #[cfg(feature = "capi")]
    fn global_len(&self) -> u64 {
        self.total() * self.block as u64
    }

    fn identity(&self) -> usize {
        Arc::as_ptr(self.ranks.comm()) as usize
    }

    fn transport(&self) -> Arc<dyn Transport> {
        self.ranks.transport()
    }
}

/// How vectors are spread over the ranks, and the plan for exchanging their ghosts.
///
/// Indices count *blocks* of [`block_size`](Self::block_size) entries, such as the components of a node. Rank 0
/// owns the first blocks, rank 1 the next, and so on. No rank holds anything of global size. Clones are the
/// same map.
///
/// Its exchanges work on any vectors of the right lengths, as a matrix-free operator needs.
/// [`DistVector`](super::DistVector) keeps both parts in one array, and splits an exchange into begin and end.
#[derive(Clone)]
pub struct IndexMap(Arc<Inner>);

struct Inner {
    partition: Arc<Partition>,
    layout: Layout,
    ghosts: Vec<u64>,
    halo: Halo,
}

impl IndexMap {
    /// Collective. This rank owns `owned` entries, and has the global entries `ghosts` as ghosts, in that order.
    ///
    /// A ghost may repeat, or be this rank's own entry, as on a periodic boundary. Ghosts that are grouped by
    /// owner are received without unpacking.
    pub fn new(ranks: &Ranks, owned: usize, ghosts: &[u64]) -> Result<Self> {
        Self::with_block_size(ranks, owned, ghosts, 1)
    }

    /// Collective. As [`new`](Self::new), where `owned` and `ghosts` count blocks of `block_size` entries.
    pub fn with_block_size(ranks: &Ranks, owned: usize, ghosts: &[u64], block_size: usize) -> Result<Self> {
        let partition = Partition::new(ranks, owned, block_size)?;
        let total = partition.total();
        let count = ghosts.len();
        ranks.agree(match ghosts.iter().position(|ghost| *ghost >= total) {
            Some(k) => {
                Err(Error::invalid(format!("ghost {k} has the index {}, which is not below {total}", ghosts[k])))
            }
            None if count.saturating_mul(block_size) > LIMIT => {
                Err(Error::invalid(format!("{count} ghosts of {block_size} are past a rank's limit of {LIMIT}")))
            }
            None => Ok(()),
        })?;
        let halo = Halo::new(&partition, ghosts.iter().copied().zip(0..), count)?;
        let ghosts = ranks.agree(ghosts.iter().copied().try_vec())?;
        Ok(Self(Arc::new(Inner { layout: partition.layout(), partition, ghosts, halo })))
    }

    /// The ranks that it spans.
    pub fn ranks(&self) -> &Ranks {
        &self.0.partition.ranks
    }

    /// The entries in a block.
    pub fn block_size(&self) -> usize {
        self.0.partition.block
    }

    /// The global indices of the blocks that this rank owns.
    pub fn owned_range(&self) -> Range<u64> {
        self.0.partition.range()
    }

    /// The global indices of this rank's ghost blocks.
    pub fn ghost_indices(&self) -> &[u64] {
        &self.0.ghosts
    }

    /// The number of blocks that all ranks own together.
    pub fn global_blocks(&self) -> u64 {
        self.0.partition.total()
    }

    /// The number of entries in a vector's owned part.
    pub fn owned_len(&self) -> usize {
        self.0.halo.owned.positions.bound()
    }

    /// The number of entries in a vector's ghost part.
    pub fn ghost_len(&self) -> usize {
        self.0.halo.ghosts.positions.bound()
    }

    /// The rank that owns a block, if there is such a block.
    pub fn owner(&self, index: u64) -> Option<usize> {
        (index < self.global_blocks()).then(|| self.0.partition.locate(index).0)
    }

    /// The route that this rank's messages take.
    pub fn route(&self) -> Route {
        self.0.halo.route
    }

    pub(super) fn locate(&self, index: u64) -> (usize, usize) {
        self.0.partition.locate(index)
    }

    pub(super) fn halo(&self) -> &Halo {
        &self.0.halo
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// Zeros for the owned entries alone. Their reductions span all ranks.
    pub fn zeros<T: Number>(&self) -> Result<Vector<T>> {
        self.0.partition.zeros()
    }

    /// A view of the owned entries, from any vector, as one whose reductions span all ranks.
    #[track_caller]
    pub fn distributed<'a, T: Number>(&'a self, owned: VectorRef<'a, T>) -> Result<VectorRef<'a, T>> {
        self.halo().expect(&self.halo().owned, owned, Origin::here("distributed view"))?;
        Ok(owned.with_layout(self.layout()))
    }

    /// As [`distributed`](Self::distributed), for an exclusive view.
    #[track_caller]
    pub fn distributed_mut<'a, T: Number>(&'a self, owned: VectorMut<'a, T>) -> Result<VectorMut<'a, T>> {
        self.distributed(owned.view())?;
        Ok(owned.with_layout(self.layout()))
    }

    /// Collective. Sets `ghosts` from their owners' entries.
    #[track_caller]
    pub fn forward<T: Number>(
        &self,
        owned: &VectorBase<T, impl Readable>,
        ghosts: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        self.forward_while(owned, ghosts, || Ok(()))
    }

    /// Collective. As [`forward`](Self::forward), and the work that `interior` queues runs meanwhile.
    ///
    /// This overlaps best: a GPU has the work before the host waits for the pack. So on a GPU the messages
    /// leave only when `interior` returns, and it should queue work rather than do it.
    #[track_caller]
    pub fn forward_while<T: Number, R>(
        &self,
        owned: &VectorBase<T, impl Readable>,
        ghosts: &mut VectorBase<T, impl Writable>,
        interior: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        exchange::forward(self.halo(), owned.view(), ghosts.view_mut(), interior)
    }

    /// Collective. Combines `ghosts` into their owners' entries, and leaves them as they are.
    #[track_caller]
    pub fn reverse<T: Number>(
        &self,
        ghosts: &VectorBase<T, impl Readable>,
        owned: &mut VectorBase<T, impl Writable>,
        how: Combine,
    ) -> Result<()> {
        self.reverse_while(ghosts, owned, how, |_| Ok(()))
    }

    /// Collective. As [`reverse`](Self::reverse), with overlap as in [`forward_while`](Self::forward_while).
    /// `interior` may change the owned entries; the ghosts are combined into its result.
    #[track_caller]
    pub fn reverse_while<T: Number, R>(
        &self,
        ghosts: &VectorBase<T, impl Readable>,
        owned: &mut VectorBase<T, impl Writable>,
        how: Combine,
        interior: impl FnOnce(VectorMut<'_, T>) -> Result<R>,
    ) -> Result<R> {
        exchange::reverse(self.halo(), ghosts.view(), owned.view_mut(), how, interior)
    }
}

impl fmt::Debug for IndexMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = self.owned_range();
        let total = self.global_blocks();
        let ghosts = self.ghost_indices().len();
        write!(f, "IndexMap({range:?} of {total}, {ghosts} ghosts, blocks of {})", self.block_size())
    }
}
