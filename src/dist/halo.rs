//! Who sends which entries to whom, and by which route.

use std::{ops::Range, sync::Arc, time::Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Combine, Ranks, Route, exchange, index_map::Partition};
use crate::{
    Context, Error, IndexSet, Number, Result, VectorMut, VectorRef,
    engine::{Code, record::messages::Transport},
    host::{TryCollect, TryGrow},
    runtime::Buffer,
    site::Origin,
};

/// Positions in a vector, which are copied as one block if they follow each other.
pub(super) struct Positions {
    set: IndexSet,
    run: Option<Range<usize>>,
}

fn as_run(positions: &[usize]) -> Option<Range<usize>> {
    let first = positions.first().copied().unwrap_or_default();
    Some(first..first + positions.len()).filter(|run| positions.iter().copied().eq(run.clone()))
}

impl Positions {
    pub fn new(context: &Context, positions: &[usize], bound: usize) -> Result<Self> {
        Ok(Self { set: IndexSet::new(context, positions, bound)?, run: as_run(positions) })
    }

    pub fn len(&self) -> usize {
        self.set.len()
    }

    /// The length of the vectors that they lie in.
    pub fn bound(&self) -> usize {
        self.set.bound()
    }

    pub fn pack<T: Number>(&self, whole: VectorRef<'_, T>, mut packed: VectorMut<'_, T>) -> Result<()> {
        match &self.run {
            Some(run) => packed.copy_from(&whole.range(run.clone())?),
            None => packed.gather(&whole, &self.set),
        }
    }

    pub fn unpack<T: Number>(&self, packed: VectorRef<'_, T>, how: Combine, mut whole: VectorMut<'_, T>) -> Result<()> {
        let code = match (how, self.run.clone()) {
            (Combine::Insert, Some(run)) => return whole.range_mut(run)?.copy_from(&packed),
            (Combine::Add, Some(run)) => return whole.range_mut(run)?.axpy(T::of_real(1.0), &packed),
            (Combine::Insert, None) => Code::Scatter,
            (Combine::Add, None) => Code::ScatterAdd,
            (Combine::Min, _) => Code::ScatterMin,
            (Combine::Max, _) => Code::ScatterMax,
        };
        whole.scatter_with(code, &packed, &self.set)
    }
}

/// This rank's end of the messages in one direction: its owned entries that others need, or its ghosts.
pub(super) struct Endpoint {
    /// By rank, then in the order of the message.
    pub positions: Positions,
    /// Each other rank, and its part of the positions.
    pub peers: Vec<(usize, Range<usize>)>,
    /// For each peer its range of the vector, if every message is such a range and needs no packing.
    pub runs: Option<Vec<Range<usize>>>,
    interleavings: Mutex<FxHashMap<usize, Arc<[Positions]>>>,
}

impl Endpoint {
    /// `lists` are the positions of blocks, for each rank.
    fn new(context: &Context, lists: &[Vec<usize>], block: usize, bound: usize) -> Result<Self> {
        let mut positions = Vec::new();
        let mut peers = Vec::new();
        for (rank, list) in lists.iter().enumerate().filter(|(_, list)| !list.is_empty()) {
            peers.push((rank, positions.len()..positions.len() + list.len() * block));
            positions.try_extend(list.iter().flat_map(|position| position * block..(position + 1) * block))?;
        }
        let runs = peers.iter().map(|(_, part)| as_run(&positions[part.clone()])).collect();
        let positions = Positions::new(context, &positions, bound * block)?;
        Ok(Self { positions, peers, runs, interleavings: Mutex::default() })
    }

    /// Where the packed entries of each of `width` vectors lie, when each peer's message holds all of them.
    pub fn interleaving(&self, context: &Context, width: usize) -> Result<Arc<[Positions]>> {
        let mut known = self.interleavings.lock();
        if let Some(places) = known.get(&width) {
            return Ok(places.clone());
        }
        let of_vector = |index: usize| {
            let place = |part: &Range<usize>| (part.start * width + index * part.len()..).take(part.len());
            let places: Vec<usize> = self.peers.iter().flat_map(|(_, part)| place(part)).try_vec()?;
            Positions::new(context, &places, width * self.positions.len())
        };
        let places: Arc<[Positions]> = crate::ledger::expected(|| (0..width).map(of_vector).collect::<Result<_>>())?;
        known.insert(width, places.clone());
        Ok(places)
    }
}

pub(super) struct Halo {
    pub ranks: Ranks,
    pub owned: Endpoint,
    pub ghosts: Endpoint,
    pub route: Route,
    pub transport: Arc<dyn Transport>,
    /// Message buffers that no exchange uses.
    pub spare: Mutex<Vec<Buffer>>,
}

impl Halo {
    /// Collective. `ghosts` are valid global block indices, each with its position among `bound` blocks.
    pub fn new(partition: &Partition, mut ghosts: impl Iterator<Item = (u64, usize)>, bound: usize) -> Result<Self> {
        let Partition { ranks, block, .. } = partition;
        // For each owner: where the ghosts are in its vector, and where they go in ours.
        let [mut wanted, mut places] = [(); 2].map(|()| vec![Vec::new(); ranks.size()]);
        ranks.agree(ghosts.try_for_each(|(index, position)| {
            let (owner, offset) = partition.locate(index);
            wanted[owner].try_push(offset)?;
            places[owner].try_push(position)
        }))?;
        let halo = ranks.agree(ranks.flushed_comm()?.all_to_all(wanted).and_then(|asked| {
            Ok(Self {
                ranks: ranks.clone(),
                owned: Endpoint::new(ranks.context(), &asked, *block, partition.owned())?,
                ghosts: Endpoint::new(ranks.context(), &places, *block, bound)?,
                route: ranks.routes()[0],
                transport: ranks.transport(),
                spare: Mutex::default(),
            })
        }))?;
        let nccl = usize::from(ranks.uses_nccl()) + usize::from(halo.transport.is_on_stream());
        let all = ranks.comm().all_gather([ranks.routes().len(), nccl])?;
        if all.iter().any(|[_, other]| *other != nccl) {
            return Err(Error::mismatch("all ranks or none must take the route nccl, from the same `with_route`"));
        }
        if ranks.uses_nccl() {
            let mut peers: Vec<usize> = halo.owned.peers.iter().chain(&halo.ghosts.peers).map(|peer| peer.0).collect();
            peers.sort_unstable();
            peers.dedup();
            ranks.agree(ranks.link().connect(ranks.context(), &peers))?;
        }
        if all.iter().all(|[routes, _]| *routes == 1) {
            return Ok(halo);
        }
        ranks.agree(halo.with_fastest_route())
    }

    /// Times each route on these very messages. Which wins depends on their size, on the network, and on
    /// whether the neighbours share the node, so no table would do.
    ///
    /// A sample is several exchanges in a row, as a solver makes them: a wait after each would favour the route that
    /// leaves less work queued. The routes take turns, so that a slow spell of the machine meets both.
    fn with_fastest_route(mut self) -> Result<Self> {
        const SAMPLES: usize = 3;
        const IN_A_ROW: usize = 4;
        let ranks = self.ranks.clone();
        let context = ranks.context();
        let routes = ranks.routes();
        let mut owned = context.zeros::<f64>(self.owned.positions.bound())?;
        let mut ghosts = context.zeros::<f64>(self.ghosts.positions.bound())?;
        owned.fill(0.0)?;
        let candidates = [routes[0], routes[routes.len() - 1]];
        let mut seconds = [f64::INFINITY; 2];
        for _ in 0..SAMPLES {
            for (route, least) in candidates.into_iter().zip(&mut seconds) {
                self.route = route;
                let mut step = || exchange::forward(&self, owned.view(), ghosts.view_mut(), || Ok(()));
                // The first takes buffers, compiles kernels, makes connections and brings the ranks in step.
                step()?;
                let start = Instant::now();
                (0..IN_A_ROW).try_for_each(|_| step())?;
                *least = least.min(start.elapsed().as_secs_f64());
                crate::ledger::expected(|| context.queue().wait())?;
                self.spare.get_mut().clear();
            }
        }
        let all = ranks.comm().all_gather(seconds)?;
        let slowest = |candidate: usize| all.iter().map(|seconds| seconds[candidate]).fold(0.0, f64::max);
        self.route = candidates[usize::from(slowest(1) < slowest(0))];
        Ok(self)
    }

    /// An error unless a vector has the context and the length of `end`.
    pub fn expect<T: Number>(&self, end: &Endpoint, vector: VectorRef<'_, T>, origin: Origin) -> Result<()> {
        self.ranks.context().queue().device().expect_same(&vector.parts().view.region().storage.device, origin)?;
        let wanted = end.positions.bound();
        let found = vector.len();
        if wanted == found {
            return Ok(());
        }
        let Origin { what, site } = origin;
        let part = if std::ptr::eq(end, &self.owned) { "owned" } else { "ghost" };
        Err(Error::mismatch(format!("{what} at {site} needs {wanted} {part} entries, but the vector has {found}")))
    }
}
