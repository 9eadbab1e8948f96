//! The library, through its public API. `AMBIVEC_TEST_DEVICES` names other devices to test, with commas between.

mod blocks;
mod columns;
mod complex;
mod conformance;
mod direct;
mod errors;
mod expressions;
mod finite_elements;
#[path = "../common/grids.rs"]
mod grids;
mod hard_systems;
mod ilu;
mod large;
mod memory;
mod multigrid;
mod operators;
mod recording;
mod solvers;
mod sparse_algebra;

use ambivec::{Context, ContextBuilder};

fn devices() -> Vec<String> {
    let names = std::env::var("AMBIVEC_TEST_DEVICES").unwrap_or_else(|_| "cpu,sim:discrete,sim:apu".into());
    names.split(',').map(String::from).collect()
}

fn builders() -> impl Iterator<Item = ContextBuilder> {
    devices().into_iter().map(|device| {
        println!("on {device}");
        Context::builder().device(&device)
    })
}

fn contexts() -> impl Iterator<Item = Context> {
    builders().map(|builder| builder.open().unwrap())
}
