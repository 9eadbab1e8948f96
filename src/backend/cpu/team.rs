//! Threads that start work within a microsecond.
//!
//! Handing a job to a sleeping pool takes longer than a dot product of 100,000 entries. So a rayon worker
//! that has done a part stays in its *seat* and spins for the next, and returns to the pool to sleep only
//! after a quiet spell. All sweeps of a solver loop thus run in one parallel region.
//!
//! The caller takes back each part that no worker has begun by the time its own is done. Progress never
//! depends on a worker being scheduled, or even existing, as in the child of a `fork`. Who runs a part has
//! no effect on its result.

use std::{
    cell::UnsafeCell,
    hint,
    panic::{self, AssertUnwindSafe},
    process,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// How often a waiting thread looks before it starts to yield its core between looks.
const SPINS: u32 = 256;
/// How long a worker stays seated without work.
const LINGER: Duration = Duration::from_millis(1);

const VACANT: u8 = 0;
const IDLE: u8 = 1;
const POSTED: u8 = 2;
const TAKEN: u8 = 3;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// Where one worker gets its part. It fills a pair of cache lines, which prefetchers move together.
#[repr(align(128))]
struct Seat {
    state: AtomicU8,
    job: UnsafeCell<Job<'static>>,
}

// SAFETY: the leader writes `job` only while the seat is vacant or idle, and the worker reads it only
// after it has moved the seat from posted to taken.
unsafe impl Sync for Seat {}

impl Seat {
    fn shift(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    fn serve(&self, part: usize) {
        loop {
            let mut quiet_since = None;
            wait_until(
                || self.state.load(Ordering::Relaxed) == POSTED,
                || quiet_since.get_or_insert_with(Instant::now).elapsed() < LINGER,
            );
            if self.shift(POSTED, TAKEN) {
                // SAFETY: the leader keeps the job alive, and leaves the cell alone, until the seat is idle.
                unsafe { (*self.job.get())(part) };
                self.state.store(IDLE, Ordering::Release);
            } else if quiet_since.is_some_and(|since| since.elapsed() >= LINGER) && self.shift(IDLE, VACANT) {
                return;
            }
        }
    }
}

/// Spins until `ready`. After a while it yields between looks, for as long as it is `patient`.
fn wait_until(ready: impl Fn() -> bool, mut patient: impl FnMut() -> bool) {
    for _ in 0..SPINS {
        if ready() {
            return;
        }
        hint::spin_loop();
    }
    while !ready() && patient() {
        thread::yield_now();
    }
}

struct Crew {
    /// `None` if the system refused the threads.
    pool: Option<ThreadPool>,
    seats: Vec<Arc<Seat>>,
    process: u32,
}

impl Crew {
    fn new(workers: usize) -> Self {
        let pool = ThreadPoolBuilder::new().num_threads(workers).thread_name(|n| format!("ambivec-{n}")).build().ok();
        let seat = |_| Arc::new(Seat { state: AtomicU8::new(VACANT), job: UnsafeCell::new(&|_| ()) });
        Self { pool, seats: (0..workers).map(seat).collect(), process: process::id() }
    }

    /// A forked child has none of the pool's threads, and may have its locks in any state.
    fn forked(&self) -> bool {
        self.process != process::id()
    }

    fn run(&self, parts: usize, job: Job<'_>) {
        let seats = &self.seats[..parts - 1];
        // SAFETY: only the lifetime changes, and no seat is posted or taken when this function ends.
        let lent = unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) };
        for (seat, part) in seats.iter().zip(1..) {
            // SAFETY: there is one leader at a time, and the last one left every seat idle or vacant.
            unsafe { *seat.job.get() = lent };
            if seat.state.swap(POSTED, Ordering::AcqRel) == VACANT
                && !self.forked()
                && let Some(pool) = &self.pool
            {
                let seat = Arc::clone(seat);
                pool.spawn(move || seat.serve(part));
            }
        }
        let own_work = || {
            job(0);
            for (seat, part) in seats.iter().zip(1..) {
                if seat.state.load(Ordering::Relaxed) == POSTED && seat.shift(POSTED, IDLE) {
                    job(part);
                }
            }
        };
        // Unwinding would free what the workers still use. Rayon aborts on a worker's panic likewise.
        panic::catch_unwind(AssertUnwindSafe(own_work)).unwrap_or_else(|_| process::abort());
        for seat in seats {
            wait_until(|| seat.state.load(Ordering::Acquire) != TAKEN, || true);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if self.forked() {
            std::mem::forget(self.pool.take());
        }
    }
}

/// The caller and `threads - 1` workers, which start on first use.
pub(super) struct Team {
    threads: usize,
    /// Only ever tried: a second caller works alone rather than wait.
    crew: Mutex<Option<Crew>>,
}

/// The start of a slice whose disjoint pieces go to different threads.
struct Pieces<R>(*mut R);

// SAFETY: each piece is used by one thread, as if it were a `&mut [R]` sent there.
unsafe impl<R: Send> Sync for Pieces<R> {}

impl Team {
    pub const fn new(threads: usize) -> Self {
        Self { threads, crew: Mutex::new(None) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `job` once for each of `parts`, at most one to a thread, with its `piece` entries of `out`.
    /// The last pieces may be short or empty. Part `k` goes to the same thread each time, if it is free.
    pub fn share<R: Send>(&self, parts: usize, out: &mut [R], piece: usize, job: impl Fn(usize, &mut [R]) + Sync) {
        let (pieces, len) = (Pieces(out.as_mut_ptr()), out.len());
        let job = move |part: usize| {
            let pieces = &pieces;
            let start = (part * piece).min(len);
            // SAFETY: the piece lies inside `out`, apart from all others, and each part runs once.
            job(part, unsafe { std::slice::from_raw_parts_mut(pieces.0.add(start), piece.min(len - start)) });
        };
        if parts > 1
            && let Some(mut crew) = self.crew.try_lock()
        {
            crew.get_or_insert_with(|| Crew::new(self.threads - 1)).run(parts, &job);
        } else {
            (0..parts).for_each(job);
        }
    }
}
