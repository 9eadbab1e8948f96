//! Multigrid, constrained entries, null spaces, and assembly on the device.

use ambivec::{
    Assembly, Context, CsrMatrix, ErrorKind, SparseMatrix,
    solver::{Constraints, Jacobi, Method, Multigrid, NullSpace, Operator, Report, Solver},
};

use crate::{builders, contexts};

type Triplets = Vec<(usize, usize, f64)>;

/// Springs between the neighbours of an `n` by `n` grid, which nothing holds in place.
fn springs(n: usize) -> Triplets {
    let pairs = (0..n * n).flat_map(|i| [(i % n > 0).then(|| (i, i - 1)), (i >= n).then(|| (i, i - n))]).flatten();
    let spring = |(i, j)| {
        let k = 1.0 + (i % 7) as f64 / 10.0;
        [(i, i, k), (j, j, k), (i, j, -k), (j, i, -k)]
    };
    pairs.flat_map(spring).collect()
}

/// Those springs, with one side tied down.
fn held(n: usize, scale: f64) -> CsrMatrix<f64> {
    let all = springs(n).into_iter().chain((0..n).map(|i| (i, i, 1.0)));
    CsrMatrix::from_triplets(n * n, n * n, all.map(|(i, j, value)| (i, j, scale * value))).unwrap()
}

fn noise(len: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.f64()).collect()
}

fn solve(context: &Context, host: &CsrMatrix<f64>, method: Method) -> (Report, Vec<f64>) {
    let build = if method == Method::Cg { Multigrid::mixed_precision } else { Multigrid::new };
    let (a, multigrid) = (SparseMatrix::new(context, host).unwrap(), build(context, host).unwrap());
    let (b, mut x) = (context.vector_from(&noise(a.rows())).unwrap(), context.zeros(a.rows()).unwrap());
    let report = Solver::new(method).preconditioner(&multigrid).solve(&a, &b, &mut x).unwrap();
    assert!(report.converged(), "{method:?} with {multigrid:?}: {report:?}");
    (report, x.to_vec().unwrap())
}

#[test]
fn multigrid_iterations_do_not_grow_with_the_grid() {
    let context = Context::open("cpu").unwrap();
    let counts = [30, 60, 120].map(|n| solve(&context, &held(n, 1.0), Method::Cg).0.iterations);
    assert!(counts[2] <= 18 && counts[2] <= counts[0] + 4, "{counts:?}");
}

#[test]
fn a_cycle_is_replayed_and_gives_the_same_bits_everywhere() {
    let results: Vec<_> =
        builders().map(|on| solve(&on.reproducible(true).open().unwrap(), &held(40, 1.0), Method::Cg)).collect();
    for (report, x) in &results {
        assert!(report.plan.as_ref().unwrap().is_replayed(), "{report:?}");
        assert_eq!(x, &results[0].1);
    }
}

#[test]
fn a_cycle_is_symmetric_and_needs_no_host() {
    for context in contexts() {
        let multigrid = Multigrid::new(&context, &held(40, 1.0)).unwrap();
        assert!(multigrid.levels().len() >= 3);
        let both = context.vector_from(&noise(3200)).unwrap();
        let (u, v, mut image) =
            (both.range(..1600).unwrap(), both.range(1600..).unwrap(), context.zeros(1600).unwrap());
        let before = context.ledger();
        let products = [(u, v), (v, u)].map(|(left, right)| {
            multigrid.apply(context.queue(), right, image.view_mut()).unwrap();
            left.dot(&image).unwrap()
        });
        let totals = context.ledger().since(&before).totals();
        assert_eq!((totals.host_waits, totals.bytes_to_host), (0, 0));
        assert!((products[0].get().unwrap() / products[1].get().unwrap() - 1.0).abs() < 1e-10);
    }
}

#[test]
fn multigrid_takes_any_scale_sign_and_method_and_matrices_with_nothing_to_coarsen() {
    let context = Context::open("cpu").unwrap();
    let usual = solve(&context, &held(20, 1.0), Method::Cg).0.iterations;
    for scale in [1e-40, 1e-14, 1e14, 1e40, -1.0] {
        assert!(solve(&context, &held(20, scale), Method::Cg).0.iterations <= usual + 1);
    }
    for method in [Method::Minres, Method::BiCgStab, Method::Gmres, Method::FlexibleGmres] {
        assert!(solve(&context, &held(20, 1.0), method).0.iterations <= usual + 3);
    }
    for n in [0, 1, 500] {
        let diagonal = CsrMatrix::from_triplets(n, n, (0..n).map(|i| (i, i, 1.0 + i as f64))).unwrap();
        assert!(solve(&context, &diagonal, Method::Cg).0.iterations <= 2);
    }
    for (columns, says) in [(2, "zero diagonal entry in row 2"), (3, "2 by 3")] {
        let error =
            Multigrid::new(&context, &CsrMatrix::from_triplets(2, columns, [(0, 0, 1.0)]).unwrap()).unwrap_err();
        assert!(error.to_string().contains(says), "{error}");
    }
}

#[test]
fn a_pure_neumann_problem_gets_the_solution_of_zero_mean() {
    for (context, n) in contexts().zip([30, 8, 20].into_iter().cycle()) {
        let host = CsrMatrix::from_triplets(n * n, n * n, springs(n)).unwrap();
        let (a, multigrid) = (SparseMatrix::new(&context, &host).unwrap(), Multigrid::new(&context, &host).unwrap());
        let (exact, mut b) = (context.vector_from(&noise(n * n)).unwrap(), context.zeros::<f64>(n * n).unwrap());
        a.multiply(&exact, &mut b).unwrap();
        b.update(|b| b + 5.0).unwrap();
        let (constants, mean) = (NullSpace::constant(&b).unwrap(), exact.sum().unwrap() / (n * n) as f64);
        for method in [Method::Cg, Method::Minres, Method::Gmres] {
            let mut x = b.duplicate().unwrap();
            let mut solver = Solver::new(method).preconditioner(&multigrid).null_space(&constants);
            let report = solver.solve(&a, &b, &mut x).unwrap();
            assert!(report.converged() && report.iterations < 25, "{method:?}: {report:?}");
            assert!((&x - &exact + &mean).abs().greatest().unwrap().get().unwrap() < 1e-5);
        }
        let mut x = b.zeros_like().unwrap();
        b.fill(0.1).unwrap();
        assert_eq!(Solver::new(Method::Cg).null_space(&constants).solve(&a, &b, &mut x).unwrap().iterations, 0);
        assert!(NullSpace::new(&[exact.view(), b.view(), exact.view()]).unwrap_err().to_string().contains("vector 2"));
    }
}

#[test]
fn constrained_entries_take_their_values_and_the_rest_is_in_balance() {
    for context in contexts() {
        let (host, entries) = (CsrMatrix::from_triplets(400, 400, springs(20)).unwrap(), [0, 7, 399, 7]);
        let (a, values) = (SparseMatrix::new(&context, &host).unwrap(), context.vector_from(&noise(400)).unwrap());
        let constraints = Constraints::new(&values, &entries).unwrap();
        let (mut b, mut diagonal) = (context.vector_from(&[0.01; 400]).unwrap(), a.diagonal().unwrap());
        constraints.lift(&a, &values, &mut b).unwrap();
        constraints.fill(&mut diagonal, 1.0).unwrap();
        let (jacobi, multigrid) =
            (Jacobi::new(&diagonal), Multigrid::new(&context, &constraints.matrix(&host).unwrap()));
        for preconditioner in [&jacobi.unwrap() as &dyn Operator<f64>, &multigrid.unwrap()] {
            let (mut x, mut forces) = (b.zeros_like().unwrap(), b.zeros_like().unwrap());
            let mut solver = Solver::new(Method::Cg).preconditioner(preconditioner).relative_tolerance(1e-12);
            assert!(solver.solve(&constraints.operator(&a), &b, &mut x).unwrap().converged());
            a.multiply(&x, &mut forces).unwrap();
            let [x, forces, values] = [&x, &forces, &values].map(|vector| vector.to_vec().unwrap());
            assert!(
                (0..400).all(|i| if entries.contains(&i) { x[i] - values[i] } else { forces[i] - 0.01 }.abs() < 1e-10)
            );
        }
        assert_eq!(Constraints::new(&values, &[400]).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_refill_gives_the_bits_of_assembly_on_the_host_and_moves_nothing() {
    let mut rng = fastrand::Rng::with_seed(7);
    let (rows, columns) = (150, 900);
    let mut places: Vec<_> = springs(8).iter().map(|&(i, j, _)| (i, j)).collect();
    places.extend((0..600).map(|_| (rng.usize(70..rows), rng.usize(..columns))));
    places.extend((0..2000).map(|k| ([3, 100][k % 2], rng.usize(..columns))));
    for context in contexts() {
        let mut assembly = Assembly::new(&context, rows, columns, &places).unwrap();
        let x = context.vector_from(&noise(columns)).unwrap();
        for step in 0..3 {
            let values: Vec<f64> = places.iter().map(|_| rng.f64() - 0.5).collect();
            let host = CsrMatrix::from_triplets(
                rows,
                columns,
                places.iter().zip(&values).map(|(&(i, j), &value)| (i, j, value)),
            )
            .unwrap();
            let values = context.vector_from(&values).unwrap();
            values.prefetch_device().unwrap();
            let before = context.ledger();
            assembly.refill(&values).unwrap();
            let totals = context.ledger().since(&before).totals();
            assert!(step == 0 || (totals.host_waits, totals.bytes_to_host, totals.bytes_to_device) == (0, 0, 0));
            let [refilled, fresh] = [assembly.matrix(), &SparseMatrix::new(&context, &host).unwrap()].map(|a| {
                let mut y = context.zeros(rows).unwrap();
                a.multiply(&x, &mut y).unwrap();
                (y.to_vec().unwrap(), a.diagonal().unwrap().to_vec().unwrap())
            });
            assert_eq!((refilled, assembly.to_host().unwrap()), (fresh, host));
        }
        assert_eq!(assembly.refill(&x).unwrap_err().kind(), ErrorKind::Mismatch);
        assert_eq!(Assembly::<f64>::new(&context, 2, 2, &[(2, 0)]).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
