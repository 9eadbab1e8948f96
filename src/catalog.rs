//! Every kind of kernel that the library generates, for the tests that compile them for GPUs.

use std::sync::Arc;

use crate::{
    Complex, Context, Number, SparseMatrix,
    element::Dtype,
    engine::{Code, Value},
    ir::{Fold, Kernel, Output, Step, Total},
    runtime::Plain,
    solver::{Jacobi, Method, Solver},
};

/// The built-in operations in all types and both modes, and what the solvers' recordings become on a device
/// that does not run whole loops.
pub(crate) fn kernels() -> Vec<Arc<Kernel>> {
    let mut all = vec![Plain::Zero.kernel(), Plain::Copy.kernel()];
    for (code, ty) in Code::ALL.iter().flat_map(|code| Dtype::ALL.map(|ty| (code, ty))) {
        let template = code.template(ty);
        let scalars = vec![&Value::Number(0.0); template.scalars];
        for reproducible in [false, true].into_iter().take(1 + template.results) {
            all.push(Arc::new(template.kernel(8, &scalars, true, reproducible)));
        }
    }
    all.extend([false, true].map(totals));
    let split = |kernel: &Arc<Kernel>| !crate::backend::gpu::codegen::cooperative(kernel);
    all.extend(recorded().into_iter().filter(split));
    all
}

/// What follows an all-reduce on a stream.
fn totals(reproducible: bool) -> Arc<Kernel> {
    let folds = [Fold::Sum, Fold::Norm, Fold::Max];
    let total = |(var, fold)| Step::Total(Total { var, fold, at: 0, first: var, count: 5, stride: folds.len() });
    let steps = folds.into_iter().enumerate().map(total).collect();
    let outputs = (0..folds.len()).map(|var| Output { var, cell: 1 + var, mailbox: None }).collect();
    Arc::new(Kernel { name: "merged", words: 4, vars: 3, steps, outputs, reproducible, ..Kernel::default() })
}

/// The source of each kernel of the sparse algorithms, for scalars and for blocks, with an entry point `entry`.
pub(crate) fn sparse_sources() -> Vec<String> {
    const ENTRY: &str = "template <class... A> AV_INLINE void call(void (*f)(A...), av_u64* w) { f(*(A*)w++...); }
        extern \"C\" __global__ void entry(av_u64* words) { call(AV_NAME, words); }\n";
    let texts = [
        crate::primitives::kernels::ALL,
        crate::sparse::kernels::ALL,
        crate::precond::amg::kernels::ALL,
        crate::precond::ilu::kernels::ALL,
    ];
    let variants = [([Dtype::F32, Dtype::F64], [1, 1, 1]), ([Dtype::F64, Dtype::F32], [3, 6, 6])];
    let for_gpus = texts.into_iter().flatten().filter(|text| text.source.is_some());
    let mut sources = Vec::new();
    for text in for_gpus {
        sources.extend(variants.map(|(types, sizes)| text.source_for(&types, &sizes) + ENTRY));
        if !text.is_real {
            let first = if text.types.first() == Some(&"W") { Dtype::C64 } else { Dtype::C32 };
            sources.push(text.source_for(&[first, Dtype::C64][..text.types.len().min(2)], &[3, 6, 6]) + ENTRY);
        }
    }
    sources.dedup();
    // Its shared memory depends on the size.
    let product = |c| crate::sparse::kernels::MULTIPLY_MATRICES.source_for(&[Dtype::F64; 2], &[1, 1, c]) + ENTRY;
    sources.extend((2..=crate::sparse::kernels::product::WIDEST).map(product));
    sources
}

/// The kernels of the solvers' recordings, whole loops included.
pub(crate) fn recorded() -> Vec<Arc<Kernel>> {
    let mut all = Vec::new();
    for seed in 0..4 {
        let reproducible = seed >= 2;
        let context =
            Context::builder().device(&format!("sim:discrete:{seed}")).reproducible(reproducible).open().unwrap();
        if !reproducible {
            solve::<f32>(&context);
        }
        solve::<f64>(&context);
        if seed % 2 == 0 {
            [solve::<Complex<f32>>, solve::<Complex<f64>>][seed / 2](&context);
        }
        for kernel in context.queue().shared().kernels.all() {
            if ["merged", "loop"].contains(&kernel.name) && !all.contains(&kernel) {
                all.push(kernel);
            }
        }
    }
    all
}

fn solve<T: Number>(context: &Context) {
    let entries =
        (0..7).map(|i| (i, i, 3.0 + i as f64)).chain((1..7).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]));
    let a = SparseMatrix::from_triplets(context, 7, 7, entries.map(|(i, j, value)| (i, j, T::of_real(value)))).unwrap();
    let b = a.diagonal().unwrap();
    let jacobi = Jacobi::new(&b).unwrap();
    let symmetric = if T::IS_COMPLEX { Method::Cocg } else { Method::Minres };
    for method in [Method::Cg, symmetric, Method::BiCgStab, Method::Gmres] {
        let mut solver = Solver::new(method).preconditioner(&jacobi).relative_tolerance(1e-4);
        let report = solver.solve(&a, &b, &mut b.zeros_like().unwrap()).unwrap();
        assert!(report.converged());
    }
}
