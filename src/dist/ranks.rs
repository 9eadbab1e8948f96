//! A communicator with each rank's device.

use std::{env, fmt, ops::Range, sync::Arc};

use bytemuck::Pod;
use mpi::traits::Communicator;

use super::{Route, support::Routes};
use crate::{
    Context, ContextBuilder, Error, Number, Readable, Result, VectorBase,
    dist::comm::{Comm, Link, describe_nccl, machine},
    engine::{
        Cut,
        record::{self, messages::Transport},
    },
    host::TryCollect,
    site::Origin,
};

/// This process's number on its node, if Open MPI, MPICH, MVAPICH, Flux, Cray's PALS or Slurm has started it. Slurm
/// comes last, since the others may run inside its job.
fn launched_on_node() -> Option<usize> {
    const NAMES: [&str; 6] = [
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "MV2_COMM_WORLD_LOCAL_RANK",
        "FLUX_TASK_LOCAL_ID",
        "PALS_LOCAL_RANKID",
        "SLURM_LOCALID",
    ];
    NAMES.iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

/// Selects, on this thread, the GPU that [`Ranks::open`] will take with these options. It stays open for good.
///
/// Call it before `MPI_Init`: a GPU-aware MPI may bind to the GPU that is selected then, and Open MPI turns its
/// transport between a node's GPUs off if there is none. A failure is left for `Ranks::open` to report.
pub fn select_device(options: &ContextBuilder) {
    let opened = options.clone().sharing_a_node(launched_on_node().unwrap_or_default(), 1).open();
    let Ok(context) = opened else { return };
    if let Some(gpu) = context.queue().device().accelerator() {
        std::mem::forget(gpu.backend.select());
        std::mem::forget(context);
    }
}

/// The ranks of a communicator, each with its [`Context`].
///
/// It works on duplicates of the communicator, so its messages never match yours. It neither starts nor ends
/// MPI; after `MPI_Finalize` every use is an error, and dropping it is quiet. Clones are the same ranks.
#[derive(Clone)]
pub struct Ranks {
    comm: Arc<Comm>,
    context: Context,
    routes: Routes,
    link: Arc<Link>,
}

impl Ranks {
    /// Collective. Joins contexts that are already open. Their devices may differ from rank to rank.
    pub fn new(communicator: &(impl Communicator + ?Sized), context: &Context) -> Result<Self> {
        Self::join(Comm::new(communicator)?, Ok(context.clone()))
    }

    /// Collective. Opens a context on each rank. Unless `options` name a device's number, the ranks of a node
    /// take its GPUs in turn, but a rank that is bound to most of the cores next to one GPU takes that one. Unless the
    /// options give a number of threads, the ranks share the node's cores.
    pub fn open(communicator: &(impl Communicator + ?Sized), options: ContextBuilder) -> Result<Self> {
        Self::open_on(Comm::new(communicator)?, Ok(options))
    }

    pub(crate) fn open_on(comm: Arc<Comm>, options: Result<ContextBuilder>) -> Result<Self> {
        let rank_on_node = launched_on_node().unwrap_or(comm.node.rank);
        let threads = comm.node.threads;
        Self::join(comm, options.and_then(|options| options.sharing_a_node(rank_on_node, threads).open()))
    }

    pub(crate) fn join(comm: Arc<Comm>, context: Result<Context>) -> Result<Self> {
        let joined = context.and_then(|context| {
            let is_gpu = ["cuda", "hip"].iter().any(|vendor| context.device().starts_with(vendor));
            let evidence = is_gpu.then(|| machine::evidence(context.device())).transpose()?;
            let gpu = context.queue().device().accelerator();
            let unified = gpu.is_some_and(|gpu| gpu.backend.facts().memory.host_reaches_device);
            let routes = Routes::new(context.placement(), unified, evidence);
            let ranks = Self::routed(&comm, context, routes);
            let forced = env::var("AMBIVEC_MPI_ROUTE").ok().filter(|name| !name.is_empty() && name != "auto");
            let Some(name) = forced else { return Ok(ranks) };
            name.parse().and_then(|route| ranks.with_route(route)).map_err(|error| error.during("AMBIVEC_MPI_ROUTE"))
        });
        let ranks = comm.agreed(joined)?;
        let modes = comm.all_gather(u8::from(ranks.context.is_reproducible()))?;
        if modes.contains(&0) && modes.contains(&1) {
            return Err(Error::mismatch("the contexts of some ranks are reproducible, and those of others are not"));
        }
        Ok(ranks)
    }

    fn routed(comm: &Arc<Comm>, context: Context, routes: Routes) -> Self {
        let link = Link::new(comm, &context, routes.gpu_aware == Some(true));
        Self { comm: comm.clone(), context, routes, link }
    }

    /// The same ranks, whose new index maps and matrices take `route` on this rank. `AMBIVEC_MPI_ROUTE` does
    /// the same. Where MPI does not say whether it is GPU-aware, forcing [`Route::Device`] vouches that it is.
    ///
    /// [`Route::Nccl`] loads the library here, and the first map or matrix sets it up. Keep the result for all of them.
    pub fn with_route(&self, route: Route) -> Result<Self> {
        let mut routes = self.routes.forced(route)?;
        if route == Route::Nccl {
            if self.uses_nccl() {
                return Ok(self.clone());
            }
            let library = describe_nccl(&self.context).map_err(|why| why.during("the route nccl is closed"))?;
            routes.reason = format!("forced, with {library}");
        }
        Ok(Self::routed(&self.comm, self.context.clone(), routes))
    }

    /// The routes that this rank may take. If there are several, each index map times them and keeps the best.
    pub fn routes(&self) -> &[Route] {
        self.routes.allowed
    }

    pub(super) fn uses_nccl(&self) -> bool {
        self.routes() == [Route::Nccl]
    }

    pub(super) fn link(&self) -> &Link {
        &self.link
    }

    pub(super) fn transport(&self) -> Arc<dyn Transport> {
        self.link.clone()
    }

    /// Why those are the routes.
    pub fn routes_reason(&self) -> &str {
        &self.routes.reason
    }

    /// This rank's number, from zero.
    pub fn rank(&self) -> usize {
        self.comm.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.comm.size
    }

    /// This rank's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// This rank's part, when `len` things are dealt out in order and as evenly as can be.
    pub fn share(&self, len: u64) -> Range<u64> {
        self.share_of(self.rank(), len)
    }

    pub(super) fn share_of(&self, rank: usize, len: u64) -> Range<u64> {
        let start = |rank: usize| (u128::from(len) * rank as u128 / self.size() as u128) as u64;
        start(rank)..start(rank + 1)
    }

    /// Collective. Returns `result` if all ranks have succeeded, and else the same error on all: that of the
    /// lowest rank that failed, with its number.
    ///
    /// Wrap it around any stretch of work, collective calls included. If one rank fails midway, the others'
    /// waits for it end with an error, which brings them here too. After that these ranks can only agree,
    /// and [`is_usable`](Self::is_usable) says so. An error that is already agreed on passes straight through,
    /// so calls may nest; add to its message with [`Error::during`], as a new error would be agreed on again.
    pub fn agree<T>(&self, result: Result<T>) -> Result<T> {
        let flushed = self.flushed_comm().map(drop);
        let result = result.and_then(|value| flushed.map(|()| value));
        self.comm.agreed(result)
    }

    /// False once a failure has left a transfer unfinished. Some MPIs then hang in `MPI_Finalize`, so end
    /// with `MPI_Abort`.
    pub fn is_usable(&self) -> bool {
        !self.comm.is_broken()
    }

    /// Collective. The entries of `part` from all ranks, in order, on rank 0; the others get none.
    #[track_caller]
    pub fn gather<T: Number>(&self, part: &VectorBase<T, impl Readable>) -> Result<Vec<T>> {
        let mut lists = vec![Vec::new(); self.size()];
        lists[0] = self.agree(part.to_vec())?;
        self.agree(self.comm.all_to_all(lists)).and_then(|parts| self.agree(parts.into_iter().flatten().try_vec()))
    }

    /// Collective. This rank's [share](Self::share) of rank 0's `values`. Those of other ranks are ignored.
    pub fn scatter<T: Number>(&self, values: &[T]) -> Result<Vec<T>> {
        self.scatter_with(|rank| {
            let Range { start, end } = self.share_of(rank, values.len() as u64);
            values[start as usize..end as usize].iter().copied().try_vec()
        })
    }

    /// Collective. What rank 0's `part` gives for this rank's number. Only one part exists there at a time, and other
    /// ranks never call `part`.
    pub fn scatter_with<T: Pod>(&self, part: impl Fn(usize) -> Result<Vec<T>>) -> Result<Vec<T>> {
        self.agree(self.flushed_comm().and_then(|comm| comm.scatter_with(part)))
    }

    /// The communicator, after running this thread's recorded work, as a call into MPI needs.
    #[track_caller]
    pub(super) fn flushed_comm(&self) -> Result<&Arc<Comm>> {
        record::interrupt(self.context.queue(), &[], Cut::Host, Origin::here("MPI call"))?;
        Ok(&self.comm)
    }

    /// The communicator, for a caller that has run the recorded work itself.
    pub(crate) fn comm(&self) -> &Arc<Comm> {
        &self.comm
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ranks({} of {}, on {})", self.rank(), self.size(), self.context.device())
    }
}
