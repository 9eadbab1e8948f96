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
    env,
    process::Command,
    sync::Arc,
    task::{Poll, Wake},
    thread::{self, Thread},
};

use ambivec::{Context, Placement, Result};

fn named_devices() -> Option<Vec<String>> {
    env::var("AMBIVEC_TEST_DEVICES").ok().map(|names| names.split(',').map(String::from).collect())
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

/// Runs `test`, which is the whole of the calling test, on each accelerator. A real one gets a process of its own.
fn alone(test: impl Fn(&Context) -> Result<()>) -> Result<()> {
    const ALONE: &str = "AMBIVEC_TEST_ALONE";
    for device in devices().into_iter().filter(|device| device != "cpu") {
        if device.starts_with("sim") || env::var_os(ALONE).is_some() {
            test(&Context::open(&device)?)?;
            continue;
        }
        let mut child = Command::new(env::current_exe().unwrap());
        harness::rerun(child.env(ALONE, "1").env("AMBIVEC_TEST_DEVICES", &device), &device);
    }
    Ok(())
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
