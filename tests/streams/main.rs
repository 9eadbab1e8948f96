//! Queues, transfers and users' kernels. `AMBIVEC_TEST_DEVICES` names other devices to test, with commas between.
#![allow(unsafe_code)]

mod faults;
#[expect(dead_code, reason = "these tests need only some of the machines")]
#[path = "../gpu/harness.rs"]
mod harness;
mod kernels;
mod programs;
mod queues;
mod trace;
mod transfers;

use std::{
    sync::Arc,
    task::{Poll, Wake},
    thread::{self, Thread},
};

use ambivec::{Context, Placement};

fn named_devices() -> Option<Vec<String>> {
    std::env::var("AMBIVEC_TEST_DEVICES").ok().map(|names| names.split(',').map(String::from).collect())
}

fn devices() -> Vec<String> {
    named_devices().unwrap_or_else(|| ["cpu", "sim:discrete:1", "sim:apu:2"].map(String::from).into())
}

fn contexts() -> impl Iterator<Item = Context> {
    devices().into_iter().inspect(|name| println!("on {name}")).map(|name| Context::open(&name).unwrap())
}

/// Those that run behind the host.
fn accelerators() -> impl Iterator<Item = Context> {
    contexts().filter(|context| context.placement() != Placement::HostOnly)
}

/// The smallest executor: it polls again only when woken.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) = (Arc::new(Unpark(thread::current())).into(), std::pin::pin!(future));
    loop {
        match future.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
