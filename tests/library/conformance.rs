use ambivec::{
    BlasPolicy, Context, ContextBuilder, Placement,
    selftest::{self, Verdict},
};

use crate::builders;

fn conforms(builder: ContextBuilder) {
    let checks = selftest::run(&builder.open().unwrap(), 1, |check| println!("{check:?}"));
    let failed: Vec<_> = checks.iter().filter(|check| check.verdict == Verdict::Failed).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn every_device_conforms() {
    builders().for_each(conforms);
}

#[test]
fn every_device_conforms_in_reproducible_mode() {
    builders().map(|builder| builder.reproducible(true).threads(3)).for_each(conforms);
}

#[test]
fn every_device_conforms_in_the_placement_that_it_would_not_choose() {
    for builder in builders() {
        match builder.open().unwrap().placement() {
            Placement::Mirrored => conforms(builder.placement(Placement::Aliased)),
            Placement::Aliased => conforms(builder.placement(Placement::Mirrored)),
            _ => {}
        }
    }
}

#[test]
fn a_real_gpu_conforms_through_its_blas() {
    match Context::builder().blas(BlasPolicy::Always).open().unwrap() {
        context if context.placement() == Placement::HostOnly => println!("skipped: there is no GPU with a BLAS"),
        context => conforms(Context::builder().device(context.device()).blas(BlasPolicy::Always)),
    }
}
