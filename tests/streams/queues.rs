//! What queues cost, whom they block, and the caller's streams and memory.

use std::{
    alloc::{self, Layout},
    collections::BTreeMap,
    ptr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use ambivec::{
    Allocator, Context, ErrorKind, PinnedBuffer, Queue, Result, Transfer, Vector,
    kernel::{Grid, Kernel, Write},
    ledger,
};

use crate::{accelerators, alone, contexts, harness::on_mock};

#[test]
fn handles_cross_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Context, Queue, Vector<f64>, Kernel<(Write<f32>,)>, Transfer<Vec<f64>>, Transfer<PinnedBuffer<f32>>)>(
    );
}

#[test]
fn a_chain_of_short_operations_records_at_most_one_event_in_eight_launches() -> Result<()> {
    for context in accelerators() {
        let (x, mut y) = (context.vector_from(&[1.0; 1000])?, context.zeros::<f64>(1000)?);
        let before = context.ledger();
        (0..800).try_for_each(|_| y.axpy(1.0, &x))?;
        let totals = context.ledger().since(&before).totals();
        assert!(totals.launches >= 800 && totals.events <= 100 && totals.queue_waits <= 1, "{totals:?}");
        assert_eq!(y.host()?[999], 800.0);
    }
    Ok(())
}

#[test]
fn queues_wait_for_each_other_only_where_they_share_data() -> Result<()> {
    for context in accelerators() {
        let (urgent, idle) = (context.new_queue_with_priority(i32::MAX)?, context.new_queue_with_priority(i32::MIN)?);
        if context.device().starts_with("cuda") {
            priorities_reach_nvidias_driver(&context)?;
        }
        let (mut x, before) = (context.zeros::<f64>(100)?, context.ledger());
        let (mut left, mut right) = x.split_at_mut(50)?;
        left.on_mut(&urgent).fill(1.0)?;
        right.on_mut(&idle).fill(2.0)?;
        assert_eq!(context.ledger().since(&before).totals().queue_waits, 0);
        right.on_mut(&idle).axpy(1.0, &left)?;
        right.on_mut(&idle).axpy(1.0, &left)?;
        let totals = context.ledger().since(&before).totals();
        assert_eq!((totals.queue_waits, totals.host_waits), (1, 0));
        assert_eq!(x.sum()?.get()?, 250.0);
    }
    Ok(())
}

fn priorities_reach_nvidias_driver(context: &Context) -> Result<()> {
    let level = |priority| {
        let (queue, mut level) = (context.new_queue_with_priority(priority)?, i32::MAX);
        // SAFETY: the stream is alive, and `level` outlives the call.
        unsafe { cudarc::driver::sys::cuStreamGetPriority(queue.raw_stream().cast(), &mut level) }.result().unwrap();
        Result::<i32>::Ok(level)
    };
    // To the driver, lower is more urgent. The second round gets the streams of dropped queues.
    for _ in 0..2 {
        assert_eq!([level(i32::MIN)? >= 0, level(0)? == 0, level(1)? == -1, level(i32::MAX)? <= -1], [true; 4]);
    }
    Ok(())
}

#[test]
fn priorities_reach_the_driver() {
    on_mock(&["h100"], &[], |_| priorities_reach_nvidias_driver(&Context::open("cuda:0").unwrap()).unwrap());
}

/// A kernel announces itself in one word of page-locked memory, and ends only when the other is set.
#[test]
fn one_threads_wait_does_not_block_anothers_launches() -> Result<()> {
    let source = "__device__ void hold(double* released, unsigned long long at) {
        volatile unsigned* flags = (volatile unsigned*)at;
        flags[0] = 1;
        __threadfence_system();
        for (int look = 0; look < 10000000 && !flags[1]; look++) {}
        *released = flags[1];
    }";
    // SAFETY: the address is that of the two words below, which outlive the kernel.
    let flags_at = |at: usize| unsafe { &*(at as *const [AtomicU32; 2]) };
    // A driver holds up all launches while it waits to load a kernel or free memory, as for another test.
    alone(|context| {
        let hold = Kernel::<(Write<f64>, usize)>::builder("hold", source)
            .block([1; 3])
            .on_host(move |(released, at)| {
                let (flags, start) = (flags_at(at), Instant::now());
                flags[0].store(1, SeqCst);
                while flags[1].load(SeqCst) == 0 && start.elapsed() < Duration::from_secs(20) {
                    thread::yield_now();
                }
                released[0] = flags[1].load(SeqCst).into();
            })
            .compile(context)?;
        let (mut words, side) = (context.pinned::<f32>(2)?, context.new_queue()?);
        let (mut released, mut y, at) =
            (context.zeros::<f64>(1)?, context.zeros::<f64>(8)?, words.as_mut_ptr() as usize);
        // Drivers may wait for the device to load a kernel or to allocate.
        y.fill(1.0).and(y.scale(1.0)).and(released.fill(0.0)).and(released.host().map(drop))?;
        // SAFETY: the kernel sets the one entry, and touches the two words while they are ours.
        unsafe { hold.launch(context.queue(), Grid::new([1; 3]), (released.view_mut(), at))? };
        thread::scope(|scope| {
            let waiter = scope.spawn(|| released.host().map(|released| released[0]));
            while flags_at(at)[0].load(SeqCst) == 0 && !waiter.is_finished() {
                thread::yield_now();
            }
            thread::sleep(Duration::from_millis(20));
            (0..100).try_for_each(|step| y.on_mut(if step < 50 { &side } else { context.queue() }).scale(2.0))?;
            flags_at(at)[1].store(1, SeqCst);
            waiter.join().unwrap().map(|released| assert_eq!(released, 1.0, "the launches came after the wait"))
        })?;
        assert_eq!(y.host()?[0], 2f64.powi(100));
        Ok(())
    })
}

fn works_on_adopted_streams(context: &Context) -> Result<()> {
    let lender = context.new_queue()?;
    for stream in [ptr::null_mut(), lender.raw_stream()] {
        let mut x = context.vector_from(&[1.0, 2.0])?;
        // SAFETY: both are streams of this device, and the lender outlives the queue.
        let adopted = unsafe { context.adopt_stream(stream)? };
        assert_eq!(adopted.raw_stream(), stream);
        x.scale(2.0)?;
        x.on_mut(&adopted).scale(3.0)?;
        let sum = x.sum()?;
        x.on_mut(&adopted).scale(5.0)?;
        drop(adopted);
        assert_eq!((sum.get()?, x.host()?), (18.0, &[30.0, 60.0][..]));
    }
    Ok(())
}

#[test]
fn adopted_streams_are_ordered_with_ours_the_null_stream_too() -> Result<()> {
    contexts().try_for_each(|context| works_on_adopted_streams(&context))
}

#[test]
fn adopted_streams_work_on_both_vendors() {
    on_mock(&["mi300x"], &[], |_| {
        ["hip:1", "cuda:1"].iter().try_for_each(|name| works_on_adopted_streams(&Context::open(name)?)).unwrap();
    });
}

/// Hands out at most a megabyte of host memory, which a simulated device takes for its own.
#[derive(Default)]
struct Budget(Mutex<BTreeMap<usize, usize>>);

// SAFETY: each allocation is fresh, and aligned as asked.
unsafe impl Allocator for Budget {
    fn allocate(&self, bytes: usize) -> *mut u8 {
        let mut live = self.0.lock().unwrap();
        if live.values().sum::<usize>() + bytes > 1 << 20 {
            return ptr::null_mut();
        }
        // SAFETY: the library never asks for no bytes.
        let memory = unsafe { alloc::alloc_zeroed(Layout::from_size_align(bytes, 256).unwrap()) };
        live.insert(memory as usize, bytes);
        memory
    }

    unsafe fn free(&self, memory: *mut u8, bytes: usize) {
        assert_eq!(self.0.lock().unwrap().remove(&(memory as usize)), Some(bytes));
        // SAFETY: it came from `allocate`, with this layout.
        unsafe { alloc::dealloc(memory, Layout::from_size_align(bytes, 256).unwrap()) }
    }
}

#[test]
fn the_callers_allocator_supplies_device_memory_and_gets_it_all_back() -> Result<()> {
    let budget = Arc::new(Budget::default());
    let context = Context::builder().device("sim:discrete:3").allocator(budget.clone()).open()?;
    let mut x = context.zeros::<f64>(100_000)?;
    x.fill(1.0)?;
    let at = x.with_device(context.queue(), |at| at as usize)?;
    assert!(budget.0.lock().unwrap().contains_key(&at));
    let error = context.zeros::<f64>(50_000)?.fill(1.0).unwrap_err();
    assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains("caller's allocator"), "{error}");
    x.scale(2.0)?;
    drop(x);
    // The idle slab has the wrong size, so it must go back first, and not before its work has ended.
    let mut y = context.zeros::<f64>(50_000)?;
    y.fill(3.0)?;
    assert_eq!(y.host()?[49_999], 3.0);
    y.scale(2.0)?;
    drop((y, context));
    assert!(budget.0.lock().unwrap().is_empty());
    Ok(())
}

#[test]
fn strict_mode_names_the_line_binds_one_thread_and_loses_nothing() -> Result<()> {
    for context in accelerators() {
        let mut x = context.zeros::<f64>(4)?;
        x.fill(1.0)?;
        let (error, line) = (ledger::strict(|| x.host()).unwrap_err(), line!());
        assert!(
            error.kind() == ErrorKind::Strict && error.to_string().contains(&format!("queues.rs:{line}")),
            "{error}"
        );
        let elsewhere = ledger::strict(|| thread::scope(|scope| scope.spawn(|| x.to_vec()).join().unwrap()));
        assert_eq!(elsewhere?, [1.0; 4]);
        x.scale(2.0)?;
        assert_eq!(ledger::strict(|| ledger::expected(|| x.host()))?, [2.0; 4]);
    }
    Ok(())
}
