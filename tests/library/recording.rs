use std::sync::{Mutex, mpsc};

use ambivec::{Context, Error, ErrorKind, Scalar};

use crate::{builders, contexts};

#[test]
fn a_host_view_cuts_the_recording_at_the_right_place() {
    for context in contexts() {
        let mut x = context.vector_from(&[1.0]).unwrap();
        let seen = context.queue().record(|| {
            x.scale(2.0)?;
            let seen = x.host()?[0];
            x.scale(5.0).map(|()| seen)
        });
        assert_eq!((seen.unwrap(), x.host().unwrap()[0]), (2.0, 10.0));
        assert!(context.queue().last_plan().unwrap().to_string().contains("cut by host view at"));
    }
}

#[test]
fn work_before_an_error_still_runs() {
    for context in contexts() {
        let mut x = context.vector_from(&[1.0]).unwrap();
        let mut fail = || x.scale(2.0).and(Err::<(), _>(Error::new(ErrorKind::Io, "mine")));
        assert_eq!(context.queue().record(&mut fail).unwrap_err().to_string(), "mine");
        assert_eq!(context.queue().repeat(9, |_| fail()).unwrap_err().to_string(), "mine");
        assert_eq!(x.host().unwrap(), [4.0]);
    }
}

#[test]
fn loops_that_cannot_be_replayed_are_right_and_say_why() {
    for context in contexts() {
        let (queue, one) = (context.queue(), context.vector_from(&[1.0]).unwrap());
        let why = |looped: ambivec::Result<ambivec::Looped>| looped.unwrap().plan.unwrap().to_string();

        let (mut x, mut y) = (one.duplicate().unwrap(), one.duplicate().unwrap());
        let swapping = queue.repeat(9, |_| x.axpy(1.0, &y).map(|()| std::mem::swap(&mut x, &mut y)));
        assert!(why(swapping).contains("other vectors"));
        assert_eq!(y.host().unwrap(), [89.0]);

        // Both start alike, so the first two iterations cannot be told from a plain carry by their inputs.
        let start = one.sum().unwrap();
        let (mut older, mut old) = (start.clone(), start.clone());
        let keeping = queue.repeat(9, |_| {
            (older, old) = (old.clone(), &older + &old);
            Ok(())
        });
        assert!(!keeping.unwrap().plan.unwrap().is_replayed());
        assert_eq!(old.get().unwrap(), 89.0);

        let (mut older, mut old) = (start.clone(), start);
        let evaluating = queue.repeat(9, |_| {
            (older, old) = (old.evaluate()?, &older + &old);
            Ok(())
        });
        assert!(evaluating.unwrap().plan.unwrap().is_replayed());
        assert_eq!(old.get().unwrap(), 89.0);

        let mut count = 0.0;
        x.fill(0.0).unwrap();
        let counting = queue.repeat(100, |iteration| {
            count += 1.0;
            x.axpy(count, &one)?;
            iteration.stop_if(x.sum()?.equal(210.0), 0)
        });
        assert_eq!(counting.as_ref().unwrap().iterations, 20);
        assert!(why(counting).contains("comes from the host"));
        assert_eq!(x.host().unwrap(), [210.0]);
    }
}

#[test]
fn a_loop_may_hold_a_loop() {
    for context in contexts() {
        let (queue, mut x) = (context.queue(), context.vector_from(&[1.0]).unwrap());
        let outer = queue.repeat(10, |iteration| {
            queue.repeat(3, |_| x.scale(2.0))?;
            iteration.stop_if(Scalar::from(500.0).less(x.sum()?), 1)
        });
        assert_eq!((outer.unwrap().iterations, x.host().unwrap()[0]), (3, 512.0));
    }
}

#[test]
fn another_thread_cannot_slip_in_before_recorded_work() {
    for context in contexts() {
        let x = Mutex::new(context.vector_from(&[1.0]).unwrap());
        let peeked = context.queue().record(|| {
            x.lock().unwrap().scale(2.0)?;
            Ok(std::thread::scope(|scope| scope.spawn(|| x.lock().unwrap().to_vec()).join().unwrap()))
        });
        assert!(peeked.unwrap().unwrap_err().to_string().contains("unfinished recording"));
        assert_eq!(x.lock().unwrap().host().unwrap(), [2.0]);
    }
}

#[test]
fn a_long_running_sum_of_scalars_waits_for_nothing() {
    for context in contexts() {
        let x = context.vector_from(&[1.0]).unwrap();
        let sum = || (0..1500).try_fold(Scalar::from(0.0), |total, _| Ok(total + x.sum()?));
        assert_eq!(ambivec::ledger::strict(sum).unwrap().get().unwrap(), 1500.0);
        if !context.device().starts_with("cuda") {
            assert_eq!(context.queue().record(sum).unwrap().get().unwrap(), 1500.0);
        }
    }
}

#[test]
fn arithmetic_and_inner_loops_after_a_stop_do_nothing() {
    for context in contexts() {
        let (queue, mut x) = (context.queue(), context.vector_from(&[3.0, 4.0]).unwrap());
        let mut time = Scalar::from(0.0);
        let looped = queue.repeat(100, |iteration| {
            x.scale(0.5)?;
            iteration.stop_if(x.norm()?.less(0.01), 0)?;
            time = &time + 1.0;
            Ok(())
        });
        assert_eq!((looped.unwrap().iterations, time.get().unwrap()), (9, 8.0));

        x.fill(1.0).unwrap();
        let outer = queue.repeat(100, |iteration| {
            iteration.stop_if(x.sum()?.equal(16.0), 0)?;
            queue.repeat(3, |_| x.scale(2.0)).map(drop)
        });
        assert_eq!((outer.unwrap().iterations, x.host().unwrap()[0]), (2, 8.0));
    }
}

#[test]
fn transfers_and_device_views_end_with_their_loop_unless_it_runs_ahead() {
    for context in contexts() {
        let (queue, mut x, mut y) = (context.queue(), context.zeros(1).unwrap(), context.zeros::<f64>(1).unwrap());
        let mut calls = |how: &str| {
            let mut calls = 0.0;
            x.fill(1.0).unwrap();
            let looped = queue.repeat(100, |iteration| {
                calls += 1.0;
                match how {
                    "upload" => drop(y.upload(vec![calls])?),
                    "view" => y.with_device_mut(queue, drop)?,
                    _ => y.with_device_mut(queue, |_| iteration.run_ahead())?,
                }
                x.scale(2.0)?;
                iteration.stop_if(x.sum()?.equal(4.0), 0)
            });
            assert_eq!((looped.unwrap().iterations, x.host().unwrap()[0]), (2, 4.0));
            calls
        };
        assert_eq!([calls("upload"), calls("view")], [2.0, 2.0]);
        assert_eq!(calls("ahead"), if context.device() == "cpu" { 2.0 } else { 16.0 });
        assert_eq!(y.host().unwrap(), [2.0]);
    }
}

#[test]
fn a_loop_is_not_replayed_without_its_work_on_another_context() {
    for (context, other) in contexts().zip(contexts()) {
        let (mut x, mut y) = (context.vector_from(&[1.0]).unwrap(), other.vector_from(&[1.0]).unwrap());
        let looped = context.queue().repeat(100, |iteration| {
            y.axpy(1.0, &y.duplicate()?)?;
            x.scale(2.0)?;
            iteration.stop_if(x.sum()?.equal(1024.0), 0)
        });
        assert!(looped.unwrap().plan.unwrap().to_string().contains("another context"));
        assert_eq!(y.host().unwrap(), [1024.0]);
    }
}

#[test]
fn a_recording_fails_if_a_part_could_not_run() {
    for context in builders().map(|builder| builder.memory_limit(1 << 20).open().unwrap()) {
        let mut large = context.zeros::<f64>(1 << 20).unwrap();
        let heedless = context.queue().record(|| large.fill(1.0).map(|()| context.queue().wait().is_ok()));
        let expected = if context.device() == "cpu" { Ok(true) } else { Err(ErrorKind::OutOfMemory) };
        assert_eq!(heedless.map_err(|error| error.kind()), expected);
    }
}

#[test]
fn long_scalar_arithmetic_is_cut_too() {
    let context = Context::open("cpu").unwrap();
    let x = context.vector_from(&[1.0]).unwrap();
    let sum = context.queue().record(|| Ok((0..2500).fold(x.sum()?, |sum, _| sum + 1.0)));
    assert_eq!(sum.unwrap().get().unwrap(), 2501.0);
    assert!(context.queue().last_plan().unwrap().to_string().contains("the limit on a recording's length"));
}

#[test]
fn an_adopted_vector_may_be_dropped_while_another_thread_replays_work_on_it() {
    let context = Context::builder().device("cpu").threads(1).open().unwrap();
    // So large that the system unmaps it at once.
    let x = Mutex::new(Some(context.adopt(vec![1.0; 5 << 20]).unwrap()));
    let (recorded, wait) = mpsc::channel();
    let looped = std::thread::scope(|scope| {
        let replaying = scope.spawn(|| {
            context.queue().repeat(u64::MAX, |_| {
                x.lock().unwrap().as_mut().map_or(Ok(()), |x| x.scale(-1.0))?;
                recorded.send(()).map_err(|_| Error::new(ErrorKind::Io, "nobody listens"))
            })
        });
        assert_eq!(wait.iter().take(2).count(), 2);
        std::thread::sleep(std::time::Duration::from_millis(20));
        drop(x.lock().unwrap().take());
        replaying.join().unwrap()
    });
    assert!(looped.unwrap_err().to_string().contains("gone back to its owner"));
}

#[test]
fn what_a_recording_sets_before_it_reads_is_neither_uploaded_nor_zeroed() {
    for context in contexts() {
        let (queue, totals) = (context.queue(), || context.ledger().totals());
        let sum_after_setting = |x: &mut ambivec::Vector<f64>, part: std::ops::Range<usize>| {
            queue.record(|| x.range_mut(part)?.fill(2.0).and(x.sum())).unwrap().get().unwrap()
        };
        let (mut ones, before) = (context.zeros::<f64>(1000).unwrap(), totals().bytes_to_device);
        ones.host_mut().unwrap().fill(1.0);
        assert_eq!(sum_after_setting(&mut ones, 100..900), 1800.0);
        let mirrored = context.placement() == ambivec::Placement::Mirrored;
        assert_eq!(totals().bytes_to_device - before, if mirrored { 200 * 8 } else { 0 });

        let mut zeros = context.zeros::<f64>(1000).unwrap();
        zeros.range_mut(..500).unwrap().fill(1.0).unwrap();
        let before = totals().launches;
        assert_eq!(sum_after_setting(&mut zeros, 500..1000), 1500.0);
        assert!(totals().launches - before <= 2, "{}", context.ledger());
        assert!(!context.ledger().to_string().contains("zero on first use"), "{}", context.ledger());

        // A stop may skip the store, so in a loop the old values count.
        ones.host_mut().unwrap().fill(1.0);
        let stopped = queue.repeat(3, |iteration| {
            iteration.stop_if(ones.range(..1)?.sum()?, 1)?;
            ones.range_mut(100..900)?.fill(2.0).and(ones.scale(3.0))
        });
        assert_eq!((stopped.unwrap().reason, ones.sum().unwrap().get().unwrap()), (Some(1), 1000.0));
    }
}
