use ambivec::{
    Context, Element, SparseMatrix,
    solver::{Chebyshev, Jacobi, Method, Outcome, Report, Solver, from_fn},
};

use crate::{builders, contexts};

const METHODS: [Method; 5] = [Method::Cg, Method::Minres, Method::BiCgStab, Method::Gmres, Method::FlexibleGmres];

fn dense<const N: usize>(context: &Context, rows: [[f64; N]; N]) -> SparseMatrix<f64> {
    SparseMatrix::from_triplets(context, N, N, (0..N * N).map(|k| (k / N, k % N, rows[k / N][k % N]))).unwrap()
}

/// Second differences, plus `shift` and a little variety on the diagonal.
fn chain<T: Element + From<f32>>(context: &Context, n: usize, shift: f32) -> SparseMatrix<T> {
    let diagonal = (0..n).map(|i| (i, i, 2.0 + shift + (i % 3) as f32 / 7.0));
    let entries = diagonal.chain((1..n).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]));
    SparseMatrix::from_triplets(context, n, n, entries.map(|(i, j, value)| (i, j, value.into()))).unwrap()
}

fn solve<T: Element>(mut solver: Solver<'_, T>, a: &SparseMatrix<T>, b: &[T]) -> (Report, Vec<T>) {
    let b = a.queue().context().vector_from(b).unwrap();
    let mut x = b.zeros_like().unwrap();
    (solver.solve(a, &b, &mut x).unwrap(), x.to_vec().unwrap())
}

#[test]
fn a_zero_right_hand_side_gives_zero_at_once() {
    for context in contexts() {
        for method in METHODS {
            let (a, mut x) =
                (dense(&context, [[1.0, -1.0], [-1.0, 1.0]]), context.vector_from(&[3.0, f64::NAN]).unwrap());
            let report = Solver::new(method).solve(&a, &context.zeros(2).unwrap(), &mut x).unwrap();
            assert_eq!((report.converged(), report.iterations, report.relative_residual), (true, 0, 0.0));
            assert_eq!(x.host().unwrap(), [0.0; 2]);
        }
    }
}

#[test]
fn one_unknown_takes_one_iteration_at_any_scale() {
    for context in contexts() {
        for (method, size) in METHODS.into_iter().flat_map(|method| [1.0, 1e200, 1e-200].map(|size| (method, size))) {
            let (report, x) = solve(Solver::new(method), &dense(&context, [[-4.0]]), &[size]);
            assert_eq!((report.outcome, report.iterations), (Outcome::Converged, 1), "{method:?} {size}");
            assert!((x[0] / size + 0.25).abs() < 1e-15);
        }
    }
}

#[test]
fn failures_are_named() {
    for context in contexts() {
        let outcome = |method, a: &SparseMatrix<f64>, b: &[f64]| solve(Solver::new(method), a, b).0.outcome;
        let indefinite = dense(&context, [[2.0, 0.0], [0.0, -1.0]]);
        assert_eq!(outcome(Method::Cg, &indefinite, &[1.0, 1.0]), Outcome::IndefiniteMatrix);
        assert_eq!(
            outcome(Method::BiCgStab, &dense(&context, [[0.0, 1.0], [-1.0, 0.0]]), &[1.0, 0.0]),
            Outcome::Breakdown
        );
        let jacobi = Jacobi::new(&indefinite.diagonal().unwrap()).unwrap();
        let (report, _) = solve(Solver::new(Method::Minres).preconditioner(&jacobi), &indefinite, &[1.0, 1.0]);
        assert_eq!(report.outcome, Outcome::IndefinitePreconditioner);
        for method in METHODS {
            assert_eq!(outcome(method, &indefinite, &[1.0, f64::NAN]), Outcome::NotFinite);
            let singular = outcome(method, &dense(&context, [[1.0, 0.0], [0.0, 0.0]]), &[1.0, 1.0]);
            assert_ne!(singular, Outcome::Converged, "{method:?}");
            let (report, _) = solve(Solver::new(method).max_iterations(3), &chain(&context, 50, 0.0), &[1.0; 50]);
            assert_eq!((report.outcome, report.iterations), (Outcome::IterationLimit, 3));
        }
        let zero = Jacobi::new(&context.vector_from(&[1.0, 0.0]).unwrap()).unwrap_err();
        assert!(zero.to_string().contains("zero diagonal entry in row 2"), "{zero}");
    }
}

#[test]
fn a_tolerance_below_rounding_is_never_called_met() {
    for context in contexts() {
        let a = chain::<f32>(&context, 60, 0.0);
        let b: Vec<f32> = (0..60).map(|i| (i as f32).sin()).collect();
        for method in [Method::Cg, Method::Gmres] {
            assert_eq!(solve(Solver::new(method), &a, &b).0.outcome, Outcome::Converged);
            let (report, _) = solve(Solver::new(method).relative_tolerance(1e-12), &a, &b);
            assert_eq!(report.outcome, Outcome::Stagnated, "{method:?}");
            assert!(report.relative_residual > 1e-12 && report.relative_residual < 1e-5);
        }
    }
}

#[test]
fn minres_solves_what_is_indefinite() {
    for context in contexts() {
        let a = chain::<f64>(&context, 40, -3.0);
        let jacobi = Jacobi::absolute(&a.diagonal().unwrap()).unwrap();
        let mut last = 0.0;
        let solver = Solver::new(Method::Minres).preconditioner(&jacobi).monitor(|now| last = now.relative_residual);
        let (report, _) = solve(solver, &a, &[1.0; 40]);
        assert!(report.converged() && report.plan.unwrap().is_replayed());
        assert!((last - report.relative_residual).abs() < 1e-12, "the estimate is of the true residual");
    }
}

#[test]
fn an_initial_guess_is_used_and_chebyshev_helps() {
    for context in contexts() {
        let (a, b) = (chain::<f64>(&context, 200, -0.1), context.vector_from(&[1.0; 200]).unwrap());
        let chebyshev = Chebyshev::new(&a, Jacobi::new(&a.diagonal().unwrap()).unwrap()).unwrap();
        for method in METHODS {
            let (plain, _) = solve(Solver::new(method), &a, &[1.0; 200]);
            let (mut solver, mut x) = (Solver::new(method).preconditioner(&chebyshev), b.zeros_like().unwrap());
            let report = solver.solve(&a, &b, &mut x).unwrap();
            assert!(
                report.converged() && 3 * report.iterations < 2 * plain.iterations,
                "{method:?} {report:?} {plain:?}"
            );
            assert_eq!(solver.solve(&a, &b, &mut x).unwrap().iterations, 0);
        }
    }
}

#[test]
fn an_operator_on_the_host_gives_the_same_iterations() {
    for context in contexts() {
        let a = chain::<f64>(&context, 30, 0.0);
        let on_host = from_fn(|_, x, mut y| {
            let x: &[f64] = x.host()?;
            for (i, y) in y.host_write()?.iter_mut().enumerate() {
                let neighbours = x.get(i.wrapping_sub(1)).unwrap_or(&0.0) + x.get(i + 1).unwrap_or(&0.0);
                *y = f64::from(2.0 + (i % 3) as f32 / 7.0) * x[i] - neighbours;
            }
            Ok(())
        });
        let b = context.vector_from(&[1.0; 30]).unwrap();
        for method in [Method::Cg, Method::Minres, Method::Gmres] {
            let solver = || Solver::new(method).relative_tolerance(1e-3);
            let report = solver().solve(&on_host, &b, &mut b.zeros_like().unwrap()).unwrap();
            assert!(report.converged());
            assert_eq!(report.iterations, solve(solver(), &a, &[1.0; 30]).0.iterations, "{method:?}");
        }
    }
}

#[test]
fn reproducible_solves_have_the_same_bits_everywhere() {
    let n = 20_000;
    let b: Vec<f64> = (0..n).map(|i| ((i * 37 % 101) as f64 - 50.0) / 7.0).collect();
    let bits = |builder: ambivec::ContextBuilder, method| {
        let context = builder.reproducible(true).open().unwrap();
        // One row and column are long enough to be cut into pieces.
        let arrow = (2..700).flat_map(|i| [(0, i, 1e-4), (i, 0, 1e-4)]);
        let entries = (0..n)
            .map(|i| (i, i, 4.0 + (i % 11) as f64))
            .chain((1..n).flat_map(|i| [(i, i - 1, -1.1), (i - 1, i, -1.1)]));
        let a = SparseMatrix::from_triplets(&context, n, n, entries.chain(arrow)).unwrap();
        let jacobi = Jacobi::new(&a.diagonal().unwrap()).unwrap();
        let (report, x) = solve(Solver::new(method).preconditioner(&jacobi).max_iterations(6), &a, &b);
        (report.residual_norm.to_bits(), x.into_iter().map(f64::to_bits).collect::<Vec<_>>())
    };
    for method in [Method::Cg, Method::Gmres] {
        let wanted = bits(Context::builder().device("cpu").threads(1), method);
        assert!(builders().all(|builder| bits(builder.threads(3), method) == wanted), "{method:?}");
    }
}

#[test]
fn gmres_takes_the_cpus_steps_however_far_it_runs_ahead() {
    let history = |context: &Context, restart: usize| {
        let (mut norms, b): (Vec<f64>, Vec<f64>) = (Vec::new(), (0..400).map(|i| f64::from(i * i % 17)).collect());
        let solver = Solver::new(Method::Gmres).restart(restart).relative_tolerance(1e-30).max_iterations(150);
        let diagonal = (0..400).map(|i| (i, i, 2.0));
        let others = (1..400).flat_map(|i| [(i, i - 1, -1.1), (i - 1, i, -0.9)]);
        let a = SparseMatrix::from_triplets(context, 400, 400, diagonal.chain(others)).unwrap();
        _ = solve(solver.monitor(|progress| norms.push(progress.residual_norm)), &a, &b);
        norms
    };
    for restart in [1, 7, 11, 64, 140] {
        let expected = history(&Context::open("cpu").unwrap(), restart);
        for context in contexts() {
            let found = history(&context, restart);
            assert_eq!((found.len(), expected.len()), (151, 151), "restart {restart}");
            assert!(found.iter().zip(&expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-6), "restart {restart}");
        }
    }
}
