//! A kernel that faults.

use ambivec::{
    Context, ErrorKind, Result,
    kernel::{Grid, Kernel, ReadWrite},
};

use crate::{alone, block_on};

fn fails_cleanly(context: &Context) -> Result<()> {
    let source = "__device__ void stray(double* x) { *(volatile double*)8 = x[0]; }";
    let stray = Kernel::<(ReadWrite<f64>,)>::builder("stray", source)
        .on_host(|_| panic!("a fault, on purpose"))
        .compile(context)?;
    let (mut x, healthy) = (context.vector_from(&[1.0; 8])?, Context::open("sim:discrete")?);
    let (mut pinned, mut elsewhere) = (Some(context.pinned(8)?), healthy.zeros::<f64>(8)?);
    context.start_trace()?;
    // SAFETY: the device stops at the store, to an address that is never mapped.
    let (launched, line) = (unsafe { stray.launch(context.queue(), Grid::new([1; 3]), (x.view_mut(),)) }, line!());
    launched?;
    // Each of these may be queued before the fault shows, or be refused.
    let pageable = x.download(vec![0.0; 8]);
    let pinned = x.download(pinned.take().unwrap());
    let relayed = elsewhere.transfer_from(&x);
    let errors = [
        pageable.and_then(block_on).unwrap_err(),
        pinned.and_then(|transfer| transfer.wait()).unwrap_err(),
        relayed.and_then(|_| elsewhere.host().map(drop)).unwrap_err(),
        x.host().unwrap_err(),
        x.sum().and_then(|sum| sum.get()).unwrap_err(),
        x.upload(vec![0.0; 8]).and_then(|transfer| transfer.wait()).unwrap_err(),
        context.zeros::<f64>(8)?.fill(1.0).unwrap_err(),
        context.queue().wait().unwrap_err(),
    ];
    for error in errors {
        let text = error.to_string();
        assert!(error.kind() == ErrorKind::Device && text.contains("stray"), "{error:?}");
        assert!(text.contains(&format!("faults.rs:{line}")), "{text}");
    }
    assert!(context.finish_trace()?.spans().iter().any(|span| span.cause == "stray"));
    assert_eq!(healthy.vector_from(&[2.0])?.sum()?.get()?, 2.0);
    Ok(())
}

#[test]
fn a_fault_names_its_operation_and_later_calls_fail_cleanly() -> Result<()> {
    // A real GPU is lost to the whole process.
    alone(fails_cleanly)
}
