//! What a loop's body can tell its loop, and what the recording knows of it.

use std::{marker::PhantomData, sync::Arc};

use super::{Recorder, messages::Transport, segment::Item, totals, with_recorder};
use crate::{
    Element, Error, Queue, Result, Scalar,
    engine::Value,
    ir::{Step, Var, status},
    ledger,
    runtime::Buffer,
    site::Origin,
};

pub(super) struct LoopState {
    /// On the device: why the loop has stopped, its iteration count and its reports, as [`status`] lays them out.
    pub status: Arc<Buffer>,
    /// A stop has been recorded since the host last read the status.
    pub may_have_stopped: bool,
    /// The body has changed something outside the recording, where a stop cannot prevent it.
    pub bypassed: bool,
    /// See [`Iteration::run_ahead`].
    pub runs_ahead: bool,
    /// Whether the iteration has reported yet, and the reasons of the stops that came before that.
    pub reported: bool,
    pub stops_before_report: Vec<u32>,
    /// How often the body has been called.
    pub calls: u64,
    /// Those of its recorded steps with other ranks.
    pub transports: Vec<Arc<dyn Transport>>,
    /// The ranks have agreed that it cannot be replayed.
    pub left_to_hosts: bool,
}

impl LoopState {
    pub fn new(status: Arc<Buffer>) -> Self {
        Self {
            status,
            may_have_stopped: false,
            bypassed: false,
            runs_ahead: false,
            reported: false,
            stops_before_report: Vec::new(),
            calls: 0,
            transports: Vec::new(),
            left_to_hosts: false,
        }
    }
}

/// The handle through which the body of [`Queue::repeat`] ends the loop or reports on it.
#[derive(Debug)]
pub struct Iteration<'a> {
    queue: &'a Queue,
    /// The address of the loop's status, which tells it from a loop within it.
    identity: usize,
    /// A recording belongs to its thread.
    not_shared: PhantomData<*const ()>,
}

impl<'a> Iteration<'a> {
    pub(super) fn new(queue: &'a Queue, status: &Arc<Buffer>) -> Self {
        Self { queue, identity: Arc::as_ptr(status) as usize, not_shared: PhantomData }
    }

    /// Ends the loop here if `condition` is not zero. No later operation or inner loop has any effect, and later
    /// scalars are unspecified.
    ///
    /// The rest of the body's host code still runs. Views, transfers and work on other contexts count as that, so
    /// put those that write before the test.
    #[track_caller]
    pub fn stop_if<T: Element>(&self, condition: impl Into<Scalar<T>>, reason: u16) -> Result<()> {
        let mut condition = condition.into().real;
        let reason = u32::from(reason) + 1;
        let origin = Origin::here("stop_if");
        // Scalars from before the stop must get their values before it.
        totals::close_all(self.queue, origin)?;
        if let Value::Unreduced(unreduced) = &condition {
            condition = Value::Number(unreduced.read(origin)?);
        }
        self.push(&condition, origin, |state, follows_host| {
            // A loop that is never replayed need not record a condition that the host knows to be false.
            if follows_host && matches!(condition, Value::Number(number) if number == 0.0) {
                return None;
            }
            state.may_have_stopped = true;
            if !state.reported && !state.stops_before_report.contains(&reason) {
                state.stops_before_report.push(reason);
            }
            Some(move |when| Step::Stop { when, reason })
        })
    }

    /// Notes this iteration's value for the watcher of [`Queue::repeat_watched`], which costs no wait.
    #[track_caller]
    pub fn report<T: Element>(&self, value: &Scalar<T>) -> Result<()> {
        self.push(&value.real, Origin::here("report"), |state, _| {
            state.reported = true;
            Some(Step::Report)
        })
    }

    /// Lets the host queue ahead although the body writes through device views or transfers. Those may then happen
    /// up to 16 more times after the stop, which is harmless if they set only work vectors. Without this, such a
    /// loop makes the host wait in each iteration.
    pub fn run_ahead(&self) {
        with_recorder(self.queue, |recorder| self.own_state(recorder).map(|state| state.runs_ahead = true));
    }

    /// This loop's state, or none while an inner loop runs.
    fn own_state<'r>(&self, recorder: &'r mut Recorder) -> Option<&'r mut LoopState> {
        recorder.looping.as_mut().filter(|state| Arc::as_ptr(&state.status) as usize == self.identity)
    }

    /// Records a step that reads `value`. `step` gets the loop's state and [`Recorder::follows_host`], and may decline.
    fn push<S: FnOnce(Var) -> Step>(
        &self,
        value: &Value,
        origin: Origin,
        step: impl FnOnce(&mut LoopState, bool) -> Option<S>,
    ) -> Result<()> {
        value.expect_on(self.queue.device(), origin)?;
        let pushed = with_recorder(self.queue, |recorder| {
            let follows_host = recorder.follows_host();
            let Some(step) = step(self.own_state(recorder)?, follows_host) else { return Some(Ok(())) };
            let segment = &mut recorder.segment;
            Some(segment.var(value, origin).map(|var| segment.shape.items.push(Item::step(None, step(var)))))
        });
        let outer =
            || Err(Error::invalid(format!("{} at {} names a loop other than the innermost", origin.what, origin.site)));
        pushed.flatten().unwrap_or_else(outer)
    }
}

/// The first `len` numbers of a loop's status, after a wait for what has been queued.
pub(super) fn read_status(status: &Buffer, len: usize, origin: Origin) -> Result<&[f64]> {
    let origin = Origin { what: "look at a loop's status", ..origin };
    ledger::expected(|| status.view().part(0..len * size_of::<f64>()).host(origin))
}

/// Whether this thread is in a loop that the work run so far has stopped. It waits only if that is in doubt.
pub(crate) fn loop_has_stopped(queue: &Queue, origin: Origin) -> Result<bool> {
    let in_doubt = |recorder: &mut Recorder| {
        recorder.looping.as_ref().filter(|state| state.may_have_stopped).map(|state| state.status.clone())
    };
    let Some(status) = with_recorder(queue, in_doubt).flatten() else { return Ok(false) };
    Ok(read_status(&status, status::HEADER, origin)?[status::REASON] != 0.0)
}
