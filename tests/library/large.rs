//! Lengths at which 32-bit counters and single-precision sums fail. They take gigabytes and an optimised
//! build: `cargo test --release --test library -- --ignored`.

use ambivec::{BlasPolicy, Context, ContextBuilder};

fn real_devices() -> impl Iterator<Item = Context> {
    let policies = |builder: ContextBuilder| [builder.clone(), builder.blas(BlasPolicy::Always)];
    let opened = crate::builders().flat_map(policies).map(|builder| builder.threads(1).open().unwrap());
    opened.filter(|context| !context.device().starts_with("sim"))
}

#[test]
#[ignore = "needs 16 GiB"]
fn lengths_past_two_to_the_31() {
    let len = (1 << 31) + 5;
    for context in real_devices() {
        let (mut x, mut y) = (context.zeros::<f32>(len).unwrap(), context.zeros::<f32>(len).unwrap());
        x.range_mut(len - 1..).unwrap().fill(3.0).unwrap();
        y.axpy(1.0, &x).unwrap();
        let results = [y.dot(&x), y.norm(), y.norm_1(), y.norm_max()];
        assert_eq!(results.map(|result| result.unwrap().get().unwrap()), [9.0, 3.0, 3.0, 3.0]);
    }
}

#[test]
#[ignore = "needs 2 GiB"]
fn a_single_precision_sum_keeps_growing() {
    for context in real_devices() {
        let mut ones = context.zeros::<f32>(1 << 29).unwrap();
        ones.fill(1.0).unwrap();
        assert_eq!([ones.sum(), ones.dot(&ones)].map(|sum| sum.unwrap().get().unwrap()), [2f32.powi(29); 2]);
    }
}
