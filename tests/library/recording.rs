use std::sync::Mutex;

use ambivec::{Error, ErrorKind, Scalar};

use crate::contexts;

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
