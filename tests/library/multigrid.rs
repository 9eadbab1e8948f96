//! Multigrid on systems, on hard scalar problems and after a refresh, and what it refuses.

use ambivec::{
    Assembly, Context, CsrMatrix, DeviceCsr, ErrorKind, MultiVector, SparseMatrix, Vector,
    solver::{Method, Multigrid, MultigridBuilder, Operator, Precision, Smoother, Solver},
};

use crate::{builders, contexts, grids::*};

fn matrix(context: &Context, triplets: &Triplets) -> SparseMatrix<f64> {
    let n = triplets.iter().map(|(i, ..)| i + 1).max().unwrap();
    SparseMatrix::from_triplets(context, n, n, triplets.iter().copied()).unwrap()
}

fn solved(context: &Context, a: &dyn Operator<f64>, multigrid: &Multigrid<f64>) -> (u64, Vec<f64>) {
    let mut rng = fastrand::Rng::with_seed(1);
    let b: Vec<f64> = (0..a.shape().unwrap().0).map(|_| rng.f64()).collect();
    let (b, mut x) = (context.vector_from(&b).unwrap(), context.zeros(b.len()).unwrap());
    let report = Solver::new(Method::Cg).preconditioner(multigrid).max_iterations(300).solve(a, &b, &mut x).unwrap();
    assert!(report.converged(), "{multigrid}\n{report:?}");
    (report.iterations, x.to_vec().unwrap())
}

fn iterations(context: &Context, triplets: &Triplets, builder: MultigridBuilder<'_, f64>) -> u64 {
    let a = matrix(context, triplets);
    solved(context, &a, &builder.build(&a).unwrap()).0
}

fn cpu() -> Context {
    Context::open("cpu").unwrap()
}

#[test]
fn rigid_body_modes_make_elasticity_easy_and_every_device_gives_the_same_bits() {
    for sides in [&[60, 8][..], &[24, 4, 4]] {
        let (triplets, coordinates) = truss(sides);
        let solve = |context: Context| {
            let (a, coordinates) = (matrix(&context, &triplets), context.vector_from(&coordinates).unwrap());
            solved(&context, &a, &Multigrid::builder().coordinates(&coordinates, sides.len()).build(&a).unwrap())
        };
        let expected = solve(Context::builder().device("cpu").threads(1).reproducible(true).open().unwrap());
        builders().for_each(|on| assert_eq!(solve(on.reproducible(true).open().unwrap()), expected));
        let without = iterations(&cpu(), &triplets, Multigrid::builder().block_size(sides.len()));
        assert!(expected.0 <= 25 && 2 * without > 3 * expected.0, "{} with rotations, {without} without", expected.0);
    }
}

#[test]
fn explicit_zeros_change_nothing_and_may_fill_in_later() {
    let n = 3000;
    let band = |far: f64| -> Triplets {
        let pairs = (1..n).map(|i| (i, i - 1, -1.0)).chain((50..n).map(|i| (i, i - 50, -far)));
        let mirrored = pairs.flat_map(|(i, j, value)| [(i, j, value), (j, i, value)]);
        mirrored.chain((0..n).map(|i| (i, i, 2.0 + 2.0 * far))).collect()
    };
    let without: Triplets = band(0.0).into_iter().filter(|(.., value)| *value != 0.0).collect();
    for context in contexts() {
        let [zeros, without, filled] = [&band(0.0), &without, &band(3.0)].map(|triplets| matrix(&context, triplets));
        let build = |a: &SparseMatrix<f64>| Multigrid::builder().build(a).unwrap();
        let mut multigrid = build(&zeros);
        assert_eq!(multigrid.to_string(), build(&without).to_string());
        multigrid.refresh(&zeros).unwrap();
        assert_eq!(solved(&context, &without, &multigrid), solved(&context, &without, &build(&without)));
        multigrid.refresh(&filled).unwrap();
        assert_eq!(solved(&context, &filled, &multigrid), solved(&context, &filled, &build(&filled)));
        multigrid.refresh(&zeros).unwrap();
        assert_eq!(multigrid.refresh(&without).unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn dependent_modes_dropped_zeros_and_nodes_held_in_one_direction_do_no_harm() {
    let (mut triplets, xy) = truss(&[40, 10]);
    for context in contexts() {
        let mut modes = MultiVector::zeros(&context, 800, 12).unwrap();
        for (k, mut mode) in modes.columns_mut().unwrap().into_iter().enumerate() {
            let [along, across, turn] = [[1.0, 0.0, 0.0], [2.0, 0.0, 0.0], [0.0, 1e-9, 0.0], [1.0, 1.0, 1e5]][k % 4];
            let entries = xy.chunks(2).flat_map(|p| [along - turn * (p[1] - 1e6), across + turn * (p[0] - 1e6)]);
            mode.copy_from_slice(&entries.collect::<Vec<_>>()).unwrap();
        }
        let builder = Multigrid::builder().block_size(2).near_null(modes.columns(..).unwrap());
        assert!(iterations(&context, &triplets, builder) <= 25);
        // Aggregates of two or three nodes cannot tell all modes apart.
        assert!(iterations(&context, &triplets, builder.threshold(1.0)) <= 25);
        assert!(iterations(&context, &triplets, builder.block_size(1)) <= 60);
    }
    let (context, on_rollers) = (cpu(), |row: usize| row % 20 == 1);
    let coordinates = context.vector_from(&xy).unwrap();
    triplets.retain(|&(i, _, value)| value != 0.0 && !on_rollers(i));
    triplets.extend((0..800).filter(|&i| on_rollers(i)).map(|i| (i, i, 1.0)));
    let a = matrix(&context, &triplets).to_csr().unwrap();
    assert!(solved(&context, &a, &Multigrid::builder().coordinates(&coordinates, 2).build(&a).unwrap()).0 <= 25);
}

#[test]
fn flat_cells_units_contrast_and_long_rows_cost_little() {
    let context = cpu();
    let count = |triplets: &Triplets| iterations(&context, triplets, Multigrid::builder());
    let plain = diffusion(&[48, 48], &[1.0, 1.0]);
    let usual = count(&plain);
    assert!(usual <= 14, "{usual}");
    assert!(count(&diffusion(&[10, 10, 30], &[1.0, 1.0, 0.01])) <= 30);

    let mut rng = fastrand::Rng::with_seed(5);
    let units: Vec<f64> = (0..48 * 48).map(|_| 10f64.powf(3.0 * rng.f64())).collect();
    assert!(count(&plain.iter().map(|&(i, j, value)| (i, j, units[i] * value * units[j])).collect()) <= usual + 5);

    let spring = |i: usize, j: usize, k: f64| [(i, i, k), (j, j, k), (i, j, -k), (j, i, -k)];
    let inside = |i: usize| i / 48 % 12 > 5 && i % 12 > 5;
    let stiff =
        plain.iter().filter(|&&(i, j, _)| i < j && inside(i) && inside(j)).flat_map(|&(i, j, _)| spring(i, j, 1e4));
    assert!(count(&plain.iter().copied().chain(stiff).collect()) <= usual + 8);

    let wells = (0..48 * 48).flat_map(|i| spring(i, 48 * 48 + i % 3, 0.01));
    let tied: Triplets = plain.iter().copied().chain(wells).collect();
    let entries =
        |on: &Context, triplets| Multigrid::builder().build(&matrix(on, triplets)).unwrap().levels().nth(1).unwrap().1;
    for context in contexts() {
        assert!(iterations(&context, &tied, Multigrid::builder()) <= usual + 3);
        assert!(4 * entries(&context, &tied) <= 5 * entries(&context, &plain));
    }
}

#[test]
fn a_refresh_is_as_good_as_a_new_hierarchy_and_no_matrix_travels() {
    let triplets = diffusion(&[64, 64], &[1.0, 1.0]);
    let places: Vec<_> = triplets.iter().map(|&(i, j, _)| (i, j)).collect();
    for context in contexts() {
        let values = |scale: f64, shift: f64| -> Vector<f64> {
            let entry = |&(i, j, value): &(usize, usize, f64)| scale * value + if i == j { shift } else { 0.0 };
            context.vector_from(&triplets.iter().map(entry).collect::<Vec<_>>()).unwrap()
        };
        let mut assembly = Assembly::new(&context, 4096, 4096, &places).unwrap();
        assembly.refill(&values(1.0, 0.0)).unwrap();
        let before = context.ledger();
        let mut multigrid = Multigrid::builder().build(&assembly).unwrap();
        let totals = context.ledger().since(&before).totals();
        let coarsest = multigrid.levels().last().unwrap().0 as u64;
        assert!(totals.bytes_to_host.max(totals.bytes_to_device) <= 12 * (coarsest + 1).pow(2) + 64, "{totals:?}");
        let first = solved(&context, assembly.matrix(), &multigrid);

        assembly.refill(&values(1e3, 20.0)).unwrap();
        multigrid.refresh(&assembly).unwrap();
        let new = Multigrid::builder().build(&assembly).unwrap();
        assert!(solved(&context, assembly.matrix(), &multigrid).0 <= solved(&context, assembly.matrix(), &new).0 + 1);

        assembly.refill(&values(1.0, 0.0)).unwrap();
        multigrid.refresh(&assembly).unwrap();
        let moved: Triplets =
            triplets.iter().map(|&(i, j, value)| (i, if (i, j) == (0, 1) { 2 } else { j }, value)).collect();
        for other in [moved, diffusion(&[32, 128], &[1.0, 1.0]), diffusion(&[9, 9], &[1.0, 1.0])] {
            assert!(
                multigrid.refresh(&matrix(&context, &other)).unwrap_err().to_string().contains("needs the pattern")
            );
        }
        let not_finite =
            triplets.iter().map(|&(i, j, value)| (i, j, if (i, j) == (70, 71) { f64::NAN } else { value }));
        let error = multigrid.refresh(&matrix(&context, &not_finite.collect())).unwrap_err();
        assert!(error.to_string().contains("NaN or an infinity in row 71"), "{error}");
        assert_eq!(solved(&context, assembly.matrix(), &multigrid), first);
    }
}

#[test]
fn strong_convection_is_solved_by_gmres() {
    let mut triplets = diffusion(&[50, 50], &[1.0, 1.0]);
    // Central differences along a slanted wind, with diffusion along it to keep them stable.
    for (i, j, step) in neighbours(&[50, 50]).into_iter().filter(|(_, _, step)| step[0] == step[1]) {
        triplets.push((i, j, if i == j { 800.0 } else { 500.0 * step[0] - 400.0 }));
    }
    for context in contexts() {
        let a = matrix(&context, &triplets);
        let multigrid = Multigrid::builder().build(&a).unwrap();
        let (b, mut x) = (context.vector_from(&[1.0; 2500]).unwrap(), context.zeros(2500).unwrap());
        let report =
            Solver::new(Method::Gmres).preconditioner(&multigrid).max_iterations(45).solve(&a, &b, &mut x).unwrap();
        assert!(report.converged(), "{report:?}");
    }
}

#[test]
fn each_option_has_its_effect() {
    let context = cpu();
    let a = matrix(&context, &diffusion(&[14, 14, 14], &[1.0; 3]));
    let build = |builder: MultigridBuilder<'_, f64>| builder.build(&a).unwrap();
    let count = |smoother| solved(&context, &a, &build(Multigrid::builder().smoother(smoother))).0;
    let counts = [Smoother::Jacobi(1), Smoother::Jacobi(2), Smoother::Chebyshev(2), Smoother::Chebyshev(8)].map(count);
    assert!(counts.is_sorted_by(|a, b| a >= b) && counts[0] > 2 * counts[3], "{counts:?}");
    let [single, double] =
        [Precision::Single, Precision::Double].map(|precision| build(Multigrid::builder().precision(precision)));
    assert!(single.bytes() < double.bytes() && solved(&context, &a, &single).0 == solved(&context, &a, &double).0);
    assert!(build(Multigrid::builder().threshold(0.9)).levels().nth(1) > single.levels().nth(1));
    let table = single.to_string();
    assert!(table.lines().count() == single.levels().len() + 2 && table.contains("operator complexity 1."), "{table}");
}

#[test]
fn single_precision_systems_are_solved() {
    for context in contexts() {
        let triplets = diffusion(&[30, 30], &[1.0, 1.0]).into_iter().map(|(i, j, value)| (i, j, value as f32));
        let a = DeviceCsr::new(&context, &CsrMatrix::from_triplets(900, 900, triplets).unwrap()).unwrap();
        let multigrid = Multigrid::builder().build(&a).unwrap();
        let (b, mut x) = (context.vector_from(&[1.0; 900]).unwrap(), context.zeros(900).unwrap());
        let report = Solver::new(Method::Cg).preconditioner(&multigrid).solve(&a, &b, &mut x).unwrap();
        assert!(report.converged() && report.iterations <= 12, "{report:?}");
    }
}

#[test]
fn bad_input_is_named() {
    for context in contexts() {
        let (triplets, mut xy) = truss(&[5, 5]);
        let a = matrix(&context, &triplets);
        let good = context.vector_from(&xy).unwrap();
        xy[7] = f64::NAN;
        let bad = context.vector_from(&xy).unwrap();
        let short = good.range(2..).unwrap();
        let mut modes = MultiVector::zeros(&context, 50, 13).unwrap();
        modes.column_mut(0).unwrap().copy_from(&good).unwrap();
        modes.column_mut(2).unwrap().copy_from(&bad).unwrap();
        let few = MultiVector::zeros(&context, 49, 1).unwrap();
        let builder = Multigrid::builder();
        for (builder, says) in [
            (builder.block_size(3), "block size 3 does not divide the 50 rows"),
            (builder.block_size(0), "from 1 to 12"),
            (builder.block_size(25), "from 1 to 12"),
            (builder.coordinates(&short, 2), "need 50 coordinates, not 48"),
            (builder.coordinates(&good, 5), "2 or 3 dimensions"),
            (builder.coordinates(&good, 2).block_size(5), "need the block size 2"),
            (builder.coordinates(&bad, 2), "coordinates hold a NaN"),
            (builder.near_null(modes.columns(..).unwrap()), "not 13"),
            (builder.near_null(modes.columns(..0).unwrap()), "not 0"),
            (builder.near_null(modes.columns(..2).unwrap()), "vector 2 (index 1) is zero"),
            (builder.near_null(modes.columns(2..3).unwrap()), "holds a NaN"),
            (builder.near_null(few.columns(..).unwrap()), "has 49 entries"),
            (builder.threshold(f64::NAN), "from 0 to 1"),
            (builder.smoother(Smoother::Jacobi(0)), "from 1 to 8"),
        ] {
            let error = builder.build(&a).unwrap_err();
            assert!(error.to_string().contains(says), "{error}");
        }
    }
}

#[test]
fn running_out_of_device_memory_leaves_the_context_usable() {
    let (large, small) = (diffusion(&[20, 20, 20], &[1.0; 3]), diffusion(&[20, 20], &[1.0; 2]));
    for builder in builders().filter(|builder| builder.open().unwrap().device() != "cpu") {
        let mut refused = 0;
        for megabytes in 3..8 {
            let context = builder.clone().memory_limit(megabytes << 20).open().unwrap();
            let a = matrix(&context, &large);
            if let Err(error) = Multigrid::builder().build(&a) {
                assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
                refused += 1;
            }
            assert!(iterations(&context, &small, Multigrid::builder()) <= 14);
        }
        assert!(refused >= 2);
    }
}
