//! Complex systems. The conformance suite has the operations on vectors.

use ambivec::{
    Complex, Context, CsrMatrix, DeviceCsr, MultiVector, SparseMatrix, Vector,
    solver::{
        Auto, Chebyshev, Diagnosis, Direct, Ilu, Jacobi, Method, Multigrid, Operator, PreconditionerKind, Solver,
        complexified,
    },
};

use crate::{builders, contexts, grids::*};

type C = Complex<f64>;
type Entries = Vec<(usize, usize, C)>;

const SIDE: usize = 20;
const N: usize = SIDE * SIDE;

fn hermitian() -> Entries {
    waves(SIDE, C::from(0.1), [C::new(1.0, 0.1), C::new(1.0, -0.1)])
}

fn damped() -> Entries {
    waves(SIDE, C::new(-0.02, 0.01), [C::ONE; 2])
}

fn general() -> Entries {
    waves(SIDE, C::new(0.1, 0.1), [C::new(1.2, 0.1), C::new(0.7, 0.2)])
}

fn solution() -> Vec<C> {
    (0..N).map(|i| C::cis(i as f64)).collect()
}

fn product(entries: &Entries, x: &[C]) -> Vec<C> {
    let mut y = vec![C::ZERO; N];
    entries.iter().for_each(|&(i, j, value)| y[i] += value * x[j]);
    y
}

fn system(context: &Context, entries: &Entries) -> (SparseMatrix<C>, Vector<C>) {
    let a = SparseMatrix::from_triplets(context, N, N, entries.iter().copied()).unwrap();
    (a, context.vector_from(&product(entries, &solution())).unwrap())
}

#[track_caller]
fn assert_near(found: &Vector<C>, expected: &[C], tolerance: f64) {
    let error = found.to_vec().unwrap().iter().zip(expected).map(|(x, y)| (x - y).norm()).fold(0.0, f64::max);
    assert!(error <= tolerance, "{error}");
}

#[test]
fn each_method_takes_each_preconditioner() {
    use Method::*;
    for context in contexts() {
        for (entries, methods) in [
            (hermitian(), &[Cg, SingleReductionCg, Minres][..]),
            (damped(), &[Cocg]),
            (general(), &[BiCgStab, Gmres, FlexibleGmres]),
        ] {
            let (a, b) = system(&context, &entries);
            let jacobi = || Jacobi::new(&a.diagonal().unwrap()).unwrap();
            let mut preconditioners: Vec<Box<dyn Operator<C>>> = vec![
                Box::new(jacobi()),
                Box::new(Multigrid::builder().build(&a).unwrap()),
                Box::new(Direct::new(&a).unwrap()),
            ];
            match methods[0] {
                Cg => preconditioners.push(Box::new(Chebyshev::new(&a, jacobi()).unwrap())),
                BiCgStab => preconditioners.push(Box::new(Ilu::new(&a, 1).unwrap())),
                _ => {}
            }
            for (method, (index, preconditioner)) in
                methods.iter().flat_map(|method| preconditioners.iter().enumerate().map(move |each| (*method, each)))
            {
                let mut x = b.zeros_like().unwrap();
                let mut solver = Solver::new(method).preconditioner(&**preconditioner).relative_tolerance(1e-9);
                let report = solver.solve(&a, &b, &mut x).unwrap();
                assert!(report.converged() && (index != 2 || report.iterations == 1), "{method:?} {index}: {report:?}");
                assert_near(&x, &solution(), 1e-6);
            }
        }
    }
}

#[test]
fn auto_tells_the_kinds_of_symmetry_apart() {
    for context in contexts() {
        for (entries, is_symmetric, is_hermitian) in
            [(hermitian(), false, true), (damped(), true, false), (general(), false, false)]
        {
            let (a, b) = system(&context, &entries);
            let diagnosis = Diagnosis::of(&a).unwrap();
            assert_eq!((diagnosis.is_symmetric, diagnosis.is_hermitian), (is_symmetric, is_hermitian));
            let has = |method| {
                let is_it = |choice: &ambivec::solver::Choice| {
                    choice.preconditioner == PreconditionerKind::Multigrid && choice.method == method
                };
                diagnosis.choices().iter().any(is_it)
            };
            assert_eq!((has(Method::Cocg), has(Method::Cg)), (is_symmetric, is_hermitian));
            let mut x = b.zeros_like().unwrap();
            assert!(Auto::new(&a).unwrap().solve(&b, &mut x).unwrap().converged());
            assert_near(&x, &solution(), 1e-5);
        }
    }
}

#[test]
fn real_operators_act_on_complex_vectors() {
    let real = diffusion(&[SIDE; 2], &[1.0; 2]);
    let as_complex: Entries = real.iter().map(|&(i, j, value)| (i, j, value.into())).collect();
    let host = CsrMatrix::from_triplets(N, N, real).unwrap();
    for context in contexts() {
        let (sliced, rows) = (SparseMatrix::new(&context, &host).unwrap(), DeviceCsr::new(&context, &host).unwrap());
        let x = context.vector_from(&solution()).unwrap();
        for matrix in [&sliced as &dyn Operator<f64>, &rows] {
            let mut y = x.zeros_like().unwrap();
            complexified::<C>(matrix).apply(context.queue(), x.view(), y.view_mut()).unwrap();
            assert_near(&y, &product(&as_complex, &solution()), 1e-14);
        }

        let (a, b) = system(&context, &damped());
        let multigrid = complexified(Multigrid::builder().build(&rows).unwrap());
        let mut x = b.zeros_like().unwrap();
        let report = Solver::new(Method::Cocg).preconditioner(&multigrid).solve(&a, &b, &mut x).unwrap();
        assert!(
            report.converged() && report.iterations < 25 && report.plan.as_ref().unwrap().is_replayed(),
            "{report:?}"
        );
        assert_near(&x, &solution(), 1e-5);
    }
}

#[test]
fn compressed_rows_multiply_and_transpose_without_conjugating() {
    let transposed: Entries = general().into_iter().map(|(i, j, value)| (j, i, value)).collect();
    for context in contexts() {
        let a = DeviceCsr::new(&context, &CsrMatrix::from_triplets(N, N, general()).unwrap()).unwrap();
        let (x, mut y) = (context.vector_from(&solution()).unwrap(), context.zeros(N).unwrap());
        a.apply(context.queue(), x.view(), y.view_mut()).unwrap();
        assert_near(&y, &product(&general(), &solution()), 1e-14);
        a.apply_transposed(context.queue(), x.view(), y.view_mut()).unwrap();
        assert_near(&y, &product(&transposed, &solution()), 1e-14);
    }
}

#[test]
fn reproducible_solves_have_the_same_bits_everywhere_and_in_columns() {
    let solve = |context: &Context| {
        let (a, b) = system(context, &damped());
        let multigrid = Multigrid::builder().build(&a).unwrap();
        let mut solver = Solver::new(Method::Cocg).preconditioner(&multigrid);
        let [mut loads, mut solutions] = [(); 2].map(|()| MultiVector::zeros_like(&b, 3).unwrap());
        loads.column_mut(1).unwrap().copy_from(&b).unwrap();
        loads.column_mut(2).unwrap().fill(C::I).unwrap();
        let reports = solver.solve_columns(&a, loads.columns(..).unwrap(), &mut solutions).unwrap();
        let mut x = b.zeros_like::<C>().unwrap();
        assert!(solver.solve(&a, &b, &mut x).unwrap().converged() && reports.iter().all(|report| report.converged()));
        assert!(solutions.column(1).unwrap().to_vec().unwrap() == x.to_vec().unwrap());
        x.to_vec().unwrap()
    };
    let expected = solve(&Context::builder().device("cpu").threads(1).reproducible(true).open().unwrap());
    builders().for_each(|builder| assert!(solve(&builder.reproducible(true).open().unwrap()) == expected));
}
