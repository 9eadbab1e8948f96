//! Every kernel that the library's own code asks for.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashSet;

use crate::{
    Context, Element, Result, SparseMatrix,
    backend::runtime::zeroing_kernel,
    ir::{Dtype, Kernel},
    queue::template::Code,
    scalar::Value,
    solver::{Jacobi, Method, Solver},
};

/// Each built-in operation, and the merged kernels of each solver, in both element types.
pub static KERNELS: LazyLock<FxHashSet<Arc<Kernel>>> = LazyLock::new(|| {
    let mut all = FxHashSet::from_iter([zeroing_kernel()]);
    for (code, ty) in Code::ALL.iter().flat_map(|code| [(code, Dtype::F32), (code, Dtype::F64)]) {
        let template = code.template(ty);
        let mut words = 0;
        template.step.clone().each_arg(&mut |arg| words = words.max(*arg + 1));
        // Only a sum changes in reproducible mode.
        for reproducible in [false, template.results > 0] {
            all.insert(template.kernel(words, &vec![&Value::Number(1.0); template.scalars], true, reproducible).into());
        }
    }
    for device in SIMULATED {
        let context = Context::open(device).unwrap();
        solve_with_each::<f32>(&context).unwrap();
        solve_with_each::<f64>(&context).unwrap();
        all.extend(context.queue().shared().kernels.all());
    }
    all
});

/// One of the two takes a whole loop as one kernel, and the other does not.
const SIMULATED: [&str; 2] = ["sim:discrete:0", "sim:discrete:1"];

fn solve_with_each<T: Element + From<f32>>(context: &Context) -> Result<()> {
    let entries = [(0, 0, 4.0), (0, 1, 1.0), (1, 0, 1.0), (1, 1, 3.0)].map(|(i, j, value)| (i, j, T::from(value)));
    let a = SparseMatrix::from_triplets(context, 2, 2, entries)?;
    let (b, jacobi) = (context.vector_from(&[T::from(1.0); 2])?, Jacobi::new(&a.diagonal()?)?);
    for method in [Method::Cg, Method::Minres, Method::BiCgStab, Method::Gmres] {
        Solver::new(method).preconditioner(&jacobi).relative_tolerance(1e-4).solve(&a, &b, &mut context.zeros(2)?)?;
    }
    Ok(())
}

#[test]
fn holds_whole_loops_and_their_pieces() {
    let looping = KERNELS.iter().filter(|kernel| kernel.status.is_some());
    let (whole, pieces): (Vec<_>, Vec<_>) = looping.partition(|kernel| kernel.repeat.is_some());
    assert!(!whole.is_empty() && pieces.len() > whole.len());
}
