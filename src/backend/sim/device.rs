//! The state that all streams of a simulated device share, and the scheduler that runs their work.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::{
    Model,
    clock::Clock,
    footprint::Footprint,
    history::{Access, History, describe, end},
    memory::{AddressSpace, Agent},
    program::Work,
};
use crate::{
    Error, ErrorKind, Result,
    backend::{Address, Touch, cpu::Cpu},
    host::Threads,
    site::Origin,
};

/// Where the handles of the streams that we make start, far from the small numbers that tests adopt.
const FIRST_HANDLE: usize = 0x5100_0000;

struct Operation {
    work: Work,
    origin: Origin,
    /// All that has to run first.
    after: Clock,
}

#[derive(Default)]
struct Timeline {
    /// The handle that stands for a vendor's.
    raw: usize,
    /// How many stream objects wrap it.
    handles: usize,
    /// All that comes before the next operation.
    clock: Clock,
    queue: VecDeque<Operation>,
}

/// The last launch that was queued to fill a mailbox.
struct Delivery {
    tag: u32,
    stream: usize,
    clock: Clock,
}

#[derive(Default)]
struct Order {
    streams: Vec<Timeline>,
    /// What the host has waited for.
    host: Clock,
    /// What has run, which is often more.
    ran: Clock,
    history: History,
    mail: FxHashMap<Address, Delivery>,
}

pub(super) struct State {
    pub memory: AddressSpace,
    pub device_syncs: u64,
    pub events_recorded: u64,
    pub fault_next: bool,
    seed: u64,
    rng: fastrand::Rng,
    streams_made: usize,
    order: Order,
    failure: Option<Error>,
}

impl State {
    /// Keeps `error` unless an earlier one is kept, and returns the one that is.
    pub fn fail(&mut self, error: Error) -> Error {
        self.failure.get_or_insert(error).clone()
    }

    fn race(&self, first: impl std::fmt::Display, second: impl std::fmt::Display) -> Error {
        let seed = self.seed;
        Error::new(ErrorKind::Race, format!("race: {first}, and with no order between them, {second} (seed {seed})"))
    }

    fn check_reach(&self, agent: Agent, touch: Touch, origin: Origin) -> Result<()> {
        let Some(why) = self.memory.refusal(agent, touch.at..end(touch)) else { return Ok(()) };
        Err(Error::new(ErrorKind::Device, format!("illegal access: {}, but {why}", describe(touch, origin))))
    }

    /// An error unless `agent` reaches the memory, and the host has waited for all work that conflicts with `touch`.
    pub fn host_touches(&self, agent: Agent, touch: Touch, origin: Origin) -> Result<()> {
        self.check_reach(agent, touch, origin)?;
        match self.order.history.racing(touch, &self.order.host) {
            Some(earlier) => Err(self.race(earlier, format_args!("{} on the host", describe(touch, origin)))),
            None => Ok(()),
        }
    }

    /// The number and handle of a new stream, or of the one whose handle is `raw`.
    pub fn open_stream(&mut self, raw: Option<usize>) -> (usize, usize) {
        self.streams_made += 1;
        let raw = raw.unwrap_or(FIRST_HANDLE + self.streams_made);
        let Order { streams, host, .. } = &mut self.order;
        // A new stream can take an old one's place once that adds no order, which keeps clocks short.
        let vacant = |stream: &Timeline| stream.handles == 0 && host.covers(&stream.clock);
        let index = streams.iter().position(|stream| stream.raw == raw).or_else(|| streams.iter().position(vacant));
        let index = index.unwrap_or_else(|| {
            streams.push(Timeline::default());
            streams.len() - 1
        });
        streams[index].raw = raw;
        streams[index].handles += 1;
        (index, raw)
    }

    pub fn close_stream(&mut self, stream: usize) {
        self.order.streams[stream].handles -= 1;
    }

    /// All that comes before the next operation of `stream`.
    pub fn tail(&mut self, stream: usize) -> &mut Clock {
        &mut self.order.streams[stream].clock
    }

    pub fn queue(&mut self, stream: usize, work: Work, footprint: Footprint, origin: Origin) -> Result<()> {
        if let Some([stored, other]) = footprint.clash {
            return Err(self.race(describe(stored, origin), describe(other, origin)));
        }
        let mut clock = self.order.streams[stream].clock.clone();
        clock.join(&self.order.host);
        let after = clock.clone();
        let number = clock.tick(stream);
        for (agent, touch) in footprint.touches {
            self.check_reach(agent, touch, origin)?;
            let access = Access { touch, origin, stream, number };
            if let Some(earlier) = self.order.history.racing(touch, &clock) {
                return Err(self.race(earlier, access));
            }
            self.order.history.add(access, &clock);
        }
        for (at, tag) in footprint.mail {
            self.order.mail.insert(at, Delivery { tag, stream, clock: clock.clone() });
        }
        let timeline = &mut self.order.streams[stream];
        timeline.clock = clock;
        timeline.queue.push_back(Operation { work, origin, after });
        Ok(())
    }

    /// What must run before polling `stream` can find `tag` in the mailbox at `at`.
    pub fn delivery(&self, stream: usize, at: Address, tag: u32) -> Option<Clock> {
        let last = self.order.mail.get(&at).filter(|last| last.tag == tag)?;
        (last.stream == stream || self.order.host.covers(&last.clock)).then(|| last.clock.clone())
    }

    #[cfg(test)]
    pub fn pending(&self) -> usize {
        self.order.streams.iter().flat_map(|stream| &stream.queue).filter(|next| !next.work.is_marker()).count()
    }

    fn everything(&self) -> Clock {
        let mut all = Clock::default();
        self.order.streams.iter().for_each(|stream| all.join(&stream.clock));
        all
    }

    fn host_learns(&mut self, clock: &Clock) {
        if !self.order.host.covers(clock) {
            self.order.host.join(clock);
            self.order.history.forget_before(&self.order.host);
        }
    }

    /// Takes an operation that can run now, or none once `goal` is reached. A seed may pick one that `goal` does
    /// not need.
    fn take_next(&mut self, goal: &Clock) -> Option<(usize, Operation)> {
        let Order { streams, ran, .. } = &mut self.order;
        if ran.covers(goal) {
            return None;
        }
        let stray = self.seed != 0 && self.rng.u8(..4) == 0;
        let first = self.rng.usize(..streams.len());
        let index = (first..streams.len()).chain(0..first).find(|&index| {
            let wanted = stray || ran.get(index) < goal.get(index);
            wanted && streams[index].queue.front().is_some_and(|next| ran.covers(&next.after))
        })?;
        Some((index, streams[index].queue.pop_front()?))
    }
}

/// What runs the work.
pub(super) struct Engine {
    cpu: Cpu,
    #[cfg(feature = "capi")]
    pub guards: super::guard::Guards,
}

pub(super) struct Device {
    state: Mutex<State>,
    /// Held while work runs, and taken before `state`. So a thread that waits never holds up one that queues.
    engine: Mutex<Engine>,
}

impl Device {
    pub fn new(model: Model, seed: u64, memory_bytes: u64) -> Self {
        let state = State {
            memory: AddressSpace::new(model, memory_bytes),
            device_syncs: 0,
            events_recorded: 0,
            fault_next: false,
            seed,
            rng: fastrand::Rng::with_seed(seed),
            streams_made: 0,
            order: Order::default(),
            failure: None,
        };
        let threads = Threads::new(Some(1)).expect("one is a valid count");
        let engine = Engine {
            cpu: Cpu::new(threads),
            #[cfg(feature = "capi")]
            guards: Default::default(),
        };
        Self { state: Mutex::new(state), engine: Mutex::new(engine) }
    }

    /// Waits for running work, and keeps more from starting.
    #[cfg(feature = "capi")]
    pub fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The state, unless the device has failed.
    pub fn healthy(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state();
        state.failure.clone().map_or(Ok(state), Err)
    }

    /// Acts on a healthy device, which fails for good if the action does.
    pub fn checked<R>(&self, action: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        let mut state = self.healthy()?;
        action(&mut state).map_err(|error| state.fail(error))
    }

    /// Runs at most `limit` operations on the way to `goal`.
    fn advance(&self, engine: &Engine, goal: &Clock, limit: usize) -> Result<()> {
        #[cfg(feature = "capi")]
        engine.guards.allow(true);
        let outcome = self.run_operations(&engine.cpu, goal, limit);
        #[cfg(feature = "capi")]
        engine.guards.allow(false);
        outcome
    }

    fn run_operations(&self, cpu: &Cpu, goal: &Clock, limit: usize) -> Result<()> {
        for _ in 0..limit {
            let mut state = self.healthy()?;
            let Some((stream, Operation { work, origin, .. })) = state.take_next(goal) else { break };
            let injected = !work.is_marker() && std::mem::take(&mut state.fault_next);
            drop(state);
            let fault = |why: &str| Err(Error::new(ErrorKind::Device, why));
            let outcome = if injected {
                fault("a fault was injected")
            } else {
                // SAFETY: the footprint was live and free of races when the work was queued. Slabs are freed
                // only after a drain, and foreign memory that leaves early fails the device, which stops all work.
                catch_unwind(AssertUnwindSafe(|| unsafe { work.run(cpu) })).or_else(|_| fault("it panicked"))
            };
            self.checked(|state| {
                state.order.ran.tick(stream);
                outcome.map_err(|error| error.during(format_args!("`{}` at {} failed", origin.what, origin.site)))
            })?;
        }
        Ok(())
    }

    /// Runs all that comes before `goal`, without ordering the host after it.
    pub fn run(&self, goal: &Clock) -> Result<()> {
        if self.healthy().is_ok_and(|state| state.order.ran.covers(goal)) {
            return Ok(());
        }
        // After a failure this still waits for running work, since the caller may now release its memory.
        self.advance(&self.engine.lock(), goal, usize::MAX)
    }

    pub fn drain(&self) -> Result<Clock> {
        let all = self.state().everything();
        self.run(&all).map(|()| all)
    }

    /// Runs all that comes before `goal`, and orders the host after it.
    pub fn wait(&self, goal: &Clock) -> Result<()> {
        self.run(goal).map(|()| self.state().host_learns(goal))
    }

    pub fn synchronize(&self) -> Result<()> {
        self.state().device_syncs += 1;
        self.wait(&self.drain()?)
    }

    /// Whether `goal` is reached. If not, a few operations run, so that a polling loop ends.
    pub fn query(&self, goal: &Clock) -> Result<bool> {
        let mut state = self.healthy()?;
        if state.order.ran.covers(goal) {
            state.host_learns(goal);
            return Ok(true);
        }
        let steps = if state.seed == 0 { 1 } else { state.rng.usize(..4) };
        drop(state);
        self.engine.try_lock().map_or(Ok(()), |engine| self.advance(&engine, goal, steps)).map(|()| false)
    }

    /// Takes foreign memory out of use. If it goes back `to_host`, unfinished work on it is a race, which is kept
    /// for the next call that can return it.
    pub fn unregister(&self, at: Address, bytes: usize, to_host: bool) {
        let mut state = self.state();
        let outcome = state.memory.unregister(at, bytes).and_then(|gone| {
            let mut touches = gone.iter().map(|range| Touch { at: range.start, bytes: range.len(), write: true });
            match touches.find_map(|touch| state.order.history.racing(touch, &state.order.host)) {
                Some(earlier) if to_host => Err(state.race(earlier, "that memory goes back to its owner")),
                _ => Ok(()),
            }
        });
        if let Err(error) = outcome {
            state.fail(error);
        }
        if state.failure.is_some() {
            // Another thread may be in the middle of work on this memory.
            drop(state);
            drop(self.engine.lock());
        }
    }
}
