//! The simulated devices, driven straight through the back-end interface.

use std::sync::{Arc, Barrier};

use super::{Model, Sim};
use crate::{
    ErrorKind, Result,
    backend::{Address, Backend, CopyKind, DriverStream, Event, Executable, Launch, Memory, Touch, UserKernel},
    element::Dtype,
    ir::{Arith, Array, Fold, Input, Kernel, Mailbox, Node, Output, Pass, Reduction, Sink, Step, Store},
    site::{Origin, Site},
};

const ENTRY: usize = size_of::<f64>();
const LOAD: Node = Node::Load { at: 1, ty: Dtype::F64 };

#[track_caller]
fn here(what: &'static str) -> Origin {
    Origin { what, site: Site::caller() }
}

/// A kernel of one pass over `words[0]` positions that stores its last node at `words[2]`.
fn storing(words: usize, nodes: Vec<Node>) -> Kernel {
    let stores = vec![Store { at: 2, ty: Dtype::F64, value: nodes.len() - 1 }];
    let pass = Pass { ty: Dtype::F64, len: 0, nodes, stores, reductions: vec![] };
    Kernel { name: "test", words, vars: 1, steps: vec![Step::Pass(pass)], ..Kernel::default() }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, text: &str) {
    let error = result.err().expect("the call should fail");
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

/// A device with three streams, and 512 entries of each kind of memory. The page-locked ones are zero.
struct Fixture {
    sim: Arc<Sim>,
    streams: [Box<dyn DriverStream>; 3],
    device: Address,
    pinned: Address,
}

impl Fixture {
    fn new(model: Model, seed: u64) -> Self {
        let sim = Sim::new(model, seed, 1 << 20);
        let [device, pinned] = [Memory::Device, Memory::Pinned].map(|kind| sim.allocate(kind, 512 * ENTRY).unwrap());
        // SAFETY: the slab is this long, and no work is queued.
        unsafe { std::ptr::write_bytes(pinned as *mut f64, 0, 512) };
        Self { streams: [0, 0, 1].map(|priority| sim.stream(priority).unwrap()), sim, device, pinned }
    }

    #[track_caller]
    fn run(&self, stream: usize, executable: &Arc<dyn Executable>, words: &[usize], touches: &[Touch]) -> Result<()> {
        let words: Vec<u64> = words.iter().map(|&word| word as u64).collect();
        // SAFETY: the simulated device refuses work on dead memory, and work that races.
        unsafe { self.streams[stream].launch(Launch { executable, words: &words, touches, origin: here("test") }) }
    }

    #[track_caller]
    fn launch(&self, stream: usize, kernel: Kernel, words: &[usize]) -> Result<()> {
        self.run(stream, &self.sim.compile(&Arc::new(kernel))?, words, &[])
    }

    fn adder(&self) -> Arc<dyn Executable> {
        let mut kernel = storing(5, vec![LOAD, Node::Scalar([0; 2]), Node::Apply(Arith::Add, [0, 1, 0])]);
        kernel.inputs.push(Input { var: 0, cell: 3, value: 4 });
        self.sim.compile(&Arc::new(kernel)).unwrap()
    }

    /// `to = from + 1`
    #[track_caller]
    fn increment(&self, stream: usize, to: Address, from: Address, len: usize) -> Result<()> {
        self.run(stream, &self.adder(), &[len, from, to, 0, 1f64.to_bits() as usize], &[])
    }

    /// Posts the sum of four entries.
    fn sum(&self, stream: usize, from: Address, mailbox: Address, tag: usize) -> Result<()> {
        let reductions = vec![Reduction { fold: Fold::Sum, terms: [0, 0], sink: Sink::Var(0) }];
        let steps = vec![Step::Pass(Pass { ty: Dtype::F64, len: 0, nodes: vec![LOAD], stores: vec![], reductions })];
        let outputs = vec![Output { var: 0, cell: 2, mailbox: Some(Mailbox { at: 3, tag: 4 }) }];
        let kernel = Kernel { words: 5, vars: 1, steps, outputs, ..Kernel::default() };
        self.launch(stream, kernel, &[4, from, self.device, mailbox, tag])
    }

    fn user(&self, body: impl Fn(&[u64]) + Send + Sync + 'static) -> Arc<dyn Executable> {
        let (name, source, on_host) = ("user".into(), "".into(), Some(Arc::new(body) as _));
        self.sim
            .compile_user(&UserKernel { name, source, parameters: vec![], block: [1; 3], on_host, exact: false })
            .unwrap()
    }

    fn copy(&self, to: Address, from: Address, kind: CopyKind) -> Result<()> {
        // SAFETY: as in `run`.
        unsafe { self.streams[0].copy(to, from, 4 * ENTRY, kind, here("copy")) }
    }

    fn mark(&self, stream: usize) -> Box<dyn Event> {
        let event = self.sim.event(false).unwrap();
        self.streams[stream].record(&*event).unwrap();
        event
    }

    fn read(&self, at: Address, len: usize) -> Result<Vec<f64>> {
        self.sim.host_touches(Touch { at, bytes: len * ENTRY, write: false }, here("read"))?;
        // SAFETY: the device has just checked that the memory is live and that no work writes it.
        Ok(unsafe { std::slice::from_raw_parts(at as *const f64, len) }.to_vec())
    }
}

#[test]
fn a_wait_runs_what_it_needs_and_no_more() -> Result<()> {
    let fixture = Fixture::new(Model::Discrete, 0);
    let [a, b, c] = [0, 64, 128].map(|offset| fixture.device + offset);
    fixture.copy(a, fixture.pinned, CopyKind::Up)?;
    fixture.streams[1].wait(&*fixture.mark(0))?;
    fixture.increment(1, b, a, 4)?;
    fixture.streams[0].wait(&*fixture.mark(1))?;
    fixture.copy(fixture.pinned, b, CopyKind::Down)?;
    let done = fixture.mark(0);
    fixture.increment(0, b, b, 4)?;
    fixture.increment(2, c, c, 4)?;
    assert_eq!(fixture.sim.pending(), 5);
    done.wait()?;
    assert_eq!(fixture.read(fixture.pinned, 4)?, [1.0; 4]);
    assert_eq!((fixture.sim.pending(), fixture.sim.events_recorded(), fixture.sim.device_syncs()), (2, 3, 0));
    Ok(())
}

#[test]
fn a_race_names_both_lines_and_the_seed_and_sticks() {
    let fixture = Fixture::new(Model::Discrete, 77);
    let line = line!();
    fixture.increment(0, fixture.device, fixture.pinned, 4).unwrap();
    let race = fixture.increment(1, fixture.device + 64, fixture.device + 3 * ENTRY, 1);
    for text in [format!("tests.rs:{} writes", line + 1), format!("tests.rs:{} reads", line + 2), "seed 77".into()] {
        assert_fails(race.clone(), ErrorKind::Race, &text);
    }
    assert_fails(fixture.sim.synchronize(), ErrorKind::Race, "seed 77");
}

/// Random programs against an oracle that keeps, for each operation, the set of all earlier ones.
#[test]
fn exactly_the_unordered_conflicts_are_races() {
    const HOST: usize = 3;
    let (mut raced, mut clean) = (0, 0);
    'programs: for seed in 0..600 {
        let (fixture, mut rng) = (Fixture::new(Model::Apu, seed), fastrand::Rng::with_seed(seed));
        let (mut known, mut accesses, mut model) = ([0u64; 4], Vec::new(), [0.0; 32]);
        for id in 0..rng.u32(2..16) {
            let (who, other, len) = (rng.usize(..4), rng.usize(..3), rng.usize(1..5));
            if rng.bool() {
                let event = fixture.mark(other);
                match who {
                    HOST if rng.bool() => while !event.is_done().unwrap() {},
                    HOST => event.wait().unwrap(),
                    _ => fixture.streams[who].wait(&*event).unwrap(),
                }
                known[who] |= known[other];
            }
            let (from, to) = (rng.usize(..12), rng.usize(16..28));
            let (from, to) = if rng.bool() { (from, to) } else { (to, from) };
            let mut ranges = vec![(from, false)];
            let outcome = if who == HOST {
                fixture.read(fixture.pinned + from * ENTRY, len).map(|seen| assert_eq!(seen, model[from..from + len]))
            } else {
                ranges.push((to, true));
                (0..len).for_each(|i| model[to + i] = model[from + i] + 1.0);
                fixture.increment(who, fixture.pinned + to * ENTRY, fixture.pinned + from * ENTRY, len)
            };
            known[who] |= known[HOST] | 1 << id;
            let races = ranges.iter().any(|&(at, write)| {
                accesses.iter().any(|&(old, start, end, wrote): &(u32, usize, usize, bool)| {
                    known[who] >> old & 1 == 0 && (write || wrote) && at < end && start < at + len
                })
            });
            assert_eq!(outcome.err().map(|error| error.kind()), races.then_some(ErrorKind::Race), "seed {seed}");
            if races {
                raced += 1;
                continue 'programs;
            }
            accesses.extend(ranges.iter().map(|&(at, write)| (id, at, at + len, write)));
        }
        fixture.sim.synchronize().unwrap();
        assert_eq!(fixture.read(fixture.pinned, 32).unwrap(), model, "seed {seed}");
        clean += 1;
    }
    assert!(raced > 100 && clean > 100, "{raced} programs raced and {clean} did not");
}

#[test]
fn work_that_happens_to_have_run_is_still_unordered() {
    let fixture = Fixture::new(Model::Apu, 0);
    fixture.increment(0, fixture.device, fixture.pinned, 4).unwrap();
    drop(fixture.sim.stream(0));
    assert_eq!(fixture.sim.pending(), 0);
    assert_fails(fixture.read(fixture.device, 1), ErrorKind::Race, "on the host");
}

#[test]
fn memory_out_of_reach_is_refused() {
    type Attempt = fn(&Fixture, Address) -> Result<()>;
    let cases: [(Attempt, &str, bool); 6] = [
        (|fixture, _| fixture.increment(0, fixture.device + 510 * ENTRY, fixture.pinned, 4), "outside", false),
        (|fixture, _| fixture.read(fixture.device, 1).map(drop), "host cannot reach", true),
        (|fixture, _| fixture.copy(fixture.pinned, fixture.device, CopyKind::OnHost), "host cannot reach", true),
        (|fixture, lent| fixture.increment(0, fixture.device, lent, 4), "pageable", true),
        (|fixture, lent| fixture.copy(fixture.device, lent, CopyKind::Up), "not page-locked", false),
        (|fixture, _| fixture.sum(0, fixture.pinned, fixture.device + 64, 1), "not page-locked", false),
    ];
    let lent = [0.0f64; 4];
    for (attempt, text, fine_on_apu) in cases {
        for model in [Model::Discrete, Model::Apu] {
            let fixture = Fixture::new(model, 0);
            fixture.sim.foreign_memory(lent.as_ptr() as Address, 32, Some(Memory::Pinned));
            match attempt(&fixture, lent.as_ptr() as Address) {
                outcome if model == Model::Apu && fine_on_apu => outcome.unwrap(),
                outcome => assert_fails(outcome, ErrorKind::Device, text),
            }
        }
    }
}

#[test]
fn foreign_memory_stays_until_its_last_loan_ends() -> Result<()> {
    let lent = [0.0f64; 8];
    let (fixture, at) = (Fixture::new(Model::Apu, 0), lent.as_ptr() as Address);
    fixture.sim.foreign_memory(at, 64, Some(Memory::Pinned));
    fixture.sim.foreign_memory(at + 32, 32, Some(Memory::Pinned));
    fixture.increment(0, fixture.device, at + 32, 4)?;
    fixture.sim.foreign_memory(at, 64, None);
    let event = fixture.mark(0);
    fixture.sim.foreign_memory(at + 32, 32, None);
    assert_fails(event.wait(), ErrorKind::Race, "back to its owner");
    Ok(())
}

#[test]
fn slabs_are_poisoned_limited_and_freed_with_a_sync() -> Result<()> {
    let fixture = Fixture::new(Model::Apu, 0);
    assert!(fixture.read(fixture.device, 512)?.iter().all(|entry| entry.is_nan()));
    assert_fails(fixture.sim.allocate(Memory::Device, 1 << 20), ErrorKind::OutOfMemory, "1048576 bytes");
    fixture.increment(0, fixture.device, fixture.pinned, 4)?;
    // SAFETY: the slab came from `allocate`, and the device refuses the later use.
    unsafe { fixture.sim.free(Memory::Pinned, fixture.pinned, 512 * ENTRY) };
    assert_eq!(fixture.read(fixture.device, 4)?, [1.0; 4]);
    assert_eq!((fixture.sim.device_syncs(), fixture.sim.live_bytes()), (1, 4096));
    assert_fails(fixture.increment(0, fixture.device, fixture.pinned, 4), ErrorKind::Device, "outside");
    Ok(())
}

#[test]
fn polling_stops_at_the_launch_that_posts() -> Result<()> {
    let fixture = Fixture::new(Model::Discrete, 0);
    let (mailbox, later) = (fixture.pinned + 256, fixture.pinned + 512);
    // SAFETY: the mailbox is in a live page-locked slab.
    let poll = |stream: usize, tag| unsafe { fixture.streams[stream].poll(mailbox, tag) };
    fixture.increment(0, fixture.pinned, fixture.pinned, 4)?;
    fixture.sum(0, fixture.pinned, mailbox, 9)?;
    fixture.increment(0, later, later, 4)?;
    assert_fails(poll(0, 8), ErrorKind::Device, "tag 8");
    assert_fails(poll(1, 9), ErrorKind::Device, "on this stream");
    assert_eq!((poll(0, 9)?, fixture.sim.pending()), (4.0, 1));
    assert_eq!(fixture.read(fixture.pinned, 4)?, [1.0; 4]);
    assert_fails(fixture.read(later, 1), ErrorKind::Race, "on the host");
    Ok(())
}

#[test]
fn a_pass_may_not_store_over_what_other_positions_read() {
    let fixture = Fixture::new(Model::Discrete, 0);
    assert_fails(fixture.increment(0, fixture.device + ENTRY, fixture.device, 4), ErrorKind::Race, "writes");
    let fixture = Fixture::new(Model::Discrete, 0);
    let gather = storing(4, vec![Node::Gather { indices: 3, source: Array { at: 1, len: 0 } }]);
    assert_fails(
        fixture.launch(0, gather, &[4, fixture.device, fixture.device, fixture.pinned]),
        ErrorKind::Race,
        "writes",
    );
}

#[test]
fn loops_are_refused_where_the_device_says_so() {
    let answers = [0, 1].map(|seed| {
        let sim = Sim::new(Model::Discrete, seed, 0);
        let looping = Kernel { repeat: Some(3), ..storing(4, vec![LOAD]) };
        assert_eq!(sim.compile(&Arc::new(looping)).is_ok(), sim.runs_whole_loops(0));
        sim.runs_whole_loops(0)
    });
    assert_eq!(answers, [false, true]);
}

#[test]
fn a_graph_replays_its_launches() -> Result<()> {
    let fixture = Fixture::new(Model::Discrete, 3);
    let (executable, words) = (&fixture.adder(), &[1, fixture.pinned as u64, fixture.pinned as u64, 0, 2f64.to_bits()]);
    let graph =
        fixture.streams[0].graph(&[Launch { executable, words, touches: &[], origin: here("add") }; 2])?.unwrap();
    assert_eq!(fixture.sim.pending(), 0);
    (0..3).try_for_each(|_| fixture.run(0, &graph, &[], &[]))?;
    fixture.mark(0).wait()?;
    assert_eq!(fixture.read(fixture.pinned, 1)?, [12.0]);
    assert_fails(fixture.run(1, &graph, &[], &[]), ErrorKind::InvalidInput, "another stream");
    Ok(())
}

#[test]
fn a_status_skips_a_users_kernel_and_a_panic_is_a_fault() -> Result<()> {
    let fixture = Fixture::new(Model::Discrete, 0);
    let (failing, set, clear) =
        (fixture.user(|_| std::panic::resume_unwind(Box::new(()))), fixture.pinned, fixture.pinned + 64);
    fixture.increment(0, set, set, 1)?;
    fixture.run(0, &failing, &[set, 1, 1, 1, 0], &[])?;
    fixture.mark(0).wait()?;
    fixture.run(0, &failing, &[clear, 1, 1, 1, 0], &[])?;
    assert_fails(fixture.mark(0).wait(), ErrorKind::Device, "panicked");
    Ok(())
}

#[test]
fn an_injected_fault_names_the_operation() {
    let fixture = Fixture::new(Model::Discrete, 0);
    fixture.copy(fixture.device, fixture.pinned, CopyKind::Up).unwrap();
    fixture.sim.inject_fault();
    assert_fails(fixture.mark(0).wait(), ErrorKind::Device, "`copy` at");
    assert_fails(fixture.increment(1, fixture.device, fixture.device, 1), ErrorKind::Device, "`copy` at");
}

#[test]
fn foreign_work_is_ordered_by_its_stream_alone() -> Result<()> {
    let mut fixture = Fixture::new(Model::Apu, 0);
    // SAFETY: the adopted stream outlives its use.
    fixture.streams[1] = unsafe { fixture.sim.adopt_stream(fixture.streams[0].raw()) }?;
    let touch = Touch { at: fixture.device, bytes: ENTRY, write: true };
    fixture.increment(0, fixture.device, fixture.pinned, 4)?;
    fixture.streams[1].foreign_work(touch, here("mine"))?;
    assert_eq!(fixture.sim.pending(), 0);
    assert_fails(fixture.read(fixture.device, 1), ErrorKind::Race, "`mine`");
    Ok(())
}

#[test]
fn a_waiting_thread_does_not_hold_up_launches() -> Result<()> {
    let (fixture, gate) = (Fixture::new(Model::Discrete, 0), Arc::new(Barrier::new(2)));
    let inside = gate.clone();
    fixture.run(0, &fixture.user(move |_| (0..2).for_each(|_| _ = inside.wait())), &[0, 1, 1, 1, 0], &[])?;
    let event = fixture.mark(0);
    std::thread::scope(|scope| {
        scope.spawn(|| event.wait().unwrap());
        gate.wait();
        let meanwhile = (fixture.increment(1, fixture.device, fixture.pinned, 4).is_ok(), event.is_done().ok());
        gate.wait();
        assert_eq!(meanwhile, (true, Some(false)));
    });
    Ok(())
}

#[test]
fn timed_events_have_a_time_once_done() -> Result<()> {
    let fixture = Fixture::new(Model::Discrete, 0);
    let (start, stop) = (fixture.sim.event(true)?, fixture.sim.event(true)?);
    fixture.streams[0].record(&*start)?;
    fixture.increment(0, fixture.device, fixture.pinned, 512)?;
    fixture.streams[0].record(&*stop)?;
    assert_fails(stop.seconds_since(&*start), ErrorKind::InvalidInput, "done");
    stop.wait()?;
    assert!(stop.seconds_since(&*start)? > 0.0);
    Ok(())
}
