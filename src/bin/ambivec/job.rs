//! This process, alone or as one of the ranks that a launcher has started. Only rank 0 prints.

use std::{cell::RefCell, env, fmt::Display};

#[cfg(feature = "mpi")]
use ambivec::dist::{Ranks, mpi};
use ambivec::{Context, Error, ErrorKind, Result, Vector};
use serde_json::{Value, json};

use crate::{
    options::Options,
    output::{Exit, note},
};

/// The variables in which Open MPI, MPICH and Cray's PALS, MVAPICH, Flux and Slurm give the rank and the count.
const LAUNCHERS: [[&str; 2]; 5] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    ["FLUX_TASK_RANK", "FLUX_JOB_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

/// The rank and the number of ranks, if a launcher has said so.
pub fn launched() -> Option<(usize, usize)> {
    let number = |name: &str| env::var(name).ok()?.parse().ok();
    LAUNCHERS.iter().find_map(|[rank, size]| Some((number(rank)?, number(size)?)))
}

pub struct Job {
    pub context: Context,
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// Those given so far, as objects for the JSON report.
    pub warnings: RefCell<Vec<Value>>,
    /// It runs only to find out which kernels are needed, and shows and writes nothing.
    pub is_rehearsal: bool,
    /// None if MPI has not been started.
    #[cfg(feature = "mpi")]
    pub mpi: Option<Ranks>,
}

/// The exit status of a command that has ended. If it failed, this prints the error.
pub fn conclude(outcome: Result<Exit>) -> Exit {
    outcome.inspect_err(|error| note(error)).unwrap_or_else(|error| Exit::from(&error))
}

/// Opens the device and runs `command`. MPI is started under a launcher, or if the command `wants_mpi`.
#[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
pub fn run(options: &Options, wants_mpi: bool, command: impl FnOnce(&Job) -> Result<Exit>) -> Exit {
    #[cfg(feature = "mpi")]
    if wants_mpi || launched().is_some() || ["PMIX_RANK", "PALS_RANKID"].iter().any(|name| env::var_os(name).is_some())
    {
        return run_with_mpi(options, command);
    }
    match launched() {
        // Only rank 0 fails. If another rank did, the launcher might kill rank 0 before it has printed why.
        Some((1.., _)) => Exit::Success,
        Some((_, size @ 2..)) => conclude(Err(Error::new(
            ErrorKind::Unavailable,
            format!("started as {size} ranks, but this build has no MPI: build it with `--features mpi`"),
        ))),
        _ => conclude(options.builder().open().and_then(|context| command(&Job::serial(context)))),
    }
}

/// Ends all ranks after a usage error or `--help` on this one. The other ranks may have other command lines.
#[cfg(feature = "mpi")]
pub fn refuse(usage: &clap::Error) -> Exit {
    let _universe = mpi::initialize();
    agree_on_usage(Some(usage)).unwrap_or(Exit::BadInput)
}

/// Collective. If any rank has a usage error or `--help`, the lowest such rank prints it, and all get its status.
#[cfg(feature = "mpi")]
fn agree_on_usage(own: Option<&clap::Error>) -> Option<Exit> {
    use mpi::{collective::SystemOperation, traits::*};

    let world = mpi::topology::SimpleCommunicator::world();
    // The least vote is that of the lowest rank. Its last bit is 1 for an error, and 0 for help.
    let vote = own.map_or(i64::MAX, |usage| 2 * i64::from(world.rank()) + i64::from(usage.use_stderr()));
    let mut first = 0;
    world.all_reduce_into(&vote, &mut first, SystemOperation::min());
    if let Some(usage) = own.filter(|_| vote == first) {
        if world.rank() > 0 {
            note(format_args!("on the command line of rank {}:", world.rank()));
        }
        let _ = usage.print();
    }
    (first != i64::MAX).then_some(if first % 2 == 1 { Exit::BadInput } else { Exit::Success })
}

#[cfg(feature = "mpi")]
fn run_with_mpi(options: &Options, command: impl FnOnce(&Job) -> Result<Exit>) -> Exit {
    use std::{mem::ManuallyDrop, time::Duration};

    use mpi::traits::Communicator;

    let builder = options.builder();
    ambivec::dist::select_device(&builder);
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
    if let Some(exit) = agree_on_usage(None) {
        return exit;
    }
    // A rank that panics must not wait for the others in MPI_Finalize.
    let universe = ManuallyDrop::new(universe);
    let world = mpi::topology::SimpleCommunicator::world();
    let mut usable = true;
    let outcome = match launched() {
        Some((rank, size @ 2..)) if world.size() == 1 => {
            let message = format!("started as {size} ranks by the launcher of another MPI than this build's");
            if rank == 0 { Err(Error::new(ErrorKind::Mpi, message)) } else { Ok(Exit::Success) }
        }
        _ => {
            crate::output::mute(world.rank() > 0);
            Ranks::open(&world, builder).and_then(|ranks| {
                let serial = Job::serial(ranks.context().clone());
                let job = Job { rank: ranks.rank(), size: ranks.size(), mpi: Some(ranks.clone()), ..serial };
                let outcome = ranks.agree(command(&job));
                usable = ranks.is_usable();
                outcome
            })
        }
    };
    let exit = conclude(outcome);
    if !usable {
        // An abort kills all ranks, so the others give rank 0 time to print the error.
        std::thread::sleep(Duration::from_secs(if world.rank() > 0 { 5 } else { 0 }));
        world.abort(exit as i32);
    }
    drop(ManuallyDrop::into_inner(universe));
    exit
}

impl Job {
    pub fn rehearsal(context: &Context) -> Self {
        Self { is_rehearsal: true, ..Self::serial(context.clone()) }
    }

    fn serial(context: Context) -> Self {
        Self {
            context,
            rank: 0,
            size: 1,
            warnings: RefCell::default(),
            is_rehearsal: false,
            #[cfg(feature = "mpi")]
            mpi: None,
        }
    }

    /// Reports a doubt about the answer, on stderr at once and later in the JSON report. Scripts match on `kind`, so a
    /// released one keeps its name. `docs/command-line.md` lists them.
    pub fn warn(&self, kind: &str, text: impl Display) {
        if self.is_rehearsal {
            return;
        }
        note(format_args!("warning: {text}"));
        self.warnings.borrow_mut().push(json!({ "kind": kind, "text": text.to_string() }));
    }

    /// The ranks, if there are several.
    #[cfg(feature = "mpi")]
    pub fn ranks(&self) -> Option<&Ranks> {
        self.mpi.as_ref().filter(|ranks| ranks.size() > 1)
    }

    /// Does `work`, such as reading a file, on rank 0 alone. If it fails, all ranks do.
    pub fn on_root<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<Option<R>> {
        self.agree((self.rank == 0).then(work).transpose())
    }

    /// If any rank has failed, all do.
    pub fn agree<R>(&self, result: Result<R>) -> Result<R> {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = self.ranks() {
            return ranks.agree(result);
        }
        result
    }

    /// Collective. Whether a condition `holds` on any rank.
    pub fn on_any_rank(&self, holds: bool) -> Result<bool> {
        Ok(self.sum(holds.into())? > 0)
    }

    /// Collective. The sum of all ranks' counts.
    pub fn sum(&self, count: usize) -> Result<usize> {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = self.ranks() {
            let mut counts = ambivec::dist::IndexMap::new(ranks, 1, &[])?.zeros::<f64>()?;
            counts.fill(count as f64)?;
            return Ok(counts.sum()?.get()? as usize);
        }
        Ok(count)
    }

    /// Gives all ranks' entries of `x` to `write`, on rank 0.
    pub fn gathered<T: ambivec::Number>(&self, x: &Vector<T>, write: impl FnOnce(&[T]) -> Result<()>) -> Result<()> {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = self.ranks() {
            let whole = ranks.gather(x)?;
            return self.on_root(|| write(&whole)).map(drop);
        }
        write(x.host()?)
    }

    /// The context, for a command that has no distributed form.
    pub fn serial_context(&self, command: &str) -> Result<&Context> {
        match self.size {
            1 => Ok(&self.context),
            size => Err(Error::new(ErrorKind::InvalidInput, format!("{command} runs on one rank, not {size}"))),
        }
    }
}
