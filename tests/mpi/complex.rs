//! Complex halos, reductions and solves across ranks.

use ambivec::{
    Complex, CsrMatrix, DeviceCsr, ErrorKind,
    dist::{Combine, DistCsr, DistDeviceCsr, DistMatrix, DistVector, IndexMap, Ranks},
    solver::{Direct, Ilu, Jacobi, Method, Multigrid, Operator, Solver, complexified},
};

use crate::{
    algebra::{serial, spread, uneven},
    command::{report, write},
    grids::{diffusion, waves},
    launch,
};

type C = Complex<f64>;

const SIDE: usize = 24;
const N: usize = SIDE * SIDE;

fn halos_and_sums_keep_both_parts(ranks: &Ranks) {
    let (rank, size) = (ranks.rank(), ranks.size());
    let entry = |index: usize| Complex::new(index as f32, 1.0 - index as f32);
    let next = 2 * ((rank + 1) % size);
    let map = IndexMap::with_block_size(ranks, 2, &[next as u64], 1).unwrap();
    let local = ranks.context().vector_from(&[entry(2 * rank), entry(2 * rank + 1), Complex::ZERO]).unwrap();
    let mut x = DistVector::from_local(&map, local).unwrap();
    x.forward().unwrap();
    assert_eq!(x.ghosts().unwrap().to_vec().unwrap(), [entry(next)]);
    x.reverse(Combine::Add).unwrap();
    assert_eq!(x.owned().to_vec().unwrap(), [2.0 * entry(2 * rank), entry(2 * rank + 1)]);

    let all = || (0..2 * size).map(|index| entry(index) * [2.0, 1.0][index % 2]);
    let owned = x.owned();
    let found = [owned.sum(), owned.dot(&owned), owned.dot_unconjugated(&owned)].map(|sum| sum.unwrap().get().unwrap());
    assert_eq!(found, [all().sum(), all().map(|z| z.conj() * z).sum(), all().map(|z| z * z).sum()]);
    assert!((owned.norm().unwrap().get().unwrap() / found[1].re.sqrt() - 1.0).abs() < 1e-6);
    assert_eq!(x.reverse(Combine::Max).unwrap_err().kind(), ErrorKind::InvalidInput);
}

fn solves_give_the_serial_solution(ranks: &Ranks) {
    let (own, entries) = (uneven(ranks, N, 1), waves(SIDE, C::new(-0.01, 0.02), [C::ONE; 2]));
    let load: Vec<C> = (0..N).map(|i| C::cis(i as f64)).collect();
    let cpu = serial();
    let whole = DeviceCsr::new(&cpu, &CsrMatrix::from_triplets(N, N, entries.clone()).unwrap()).unwrap();
    let mut expected = cpu.zeros(N).unwrap();
    Direct::new(&whole)
        .unwrap()
        .apply(cpu.queue(), cpu.vector_from(&load).unwrap().view(), expected.view_mut())
        .unwrap();
    let expected = expected.to_vec().unwrap();

    let given = entries.iter().filter(|_| ranks.rank() == 0).map(|&(i, j, value)| (i as u64, j as u64, value));
    let csr = DistCsr::rectangular(ranks, own.len(), own.len(), given).unwrap();
    let (sliced, rows) = (DistMatrix::new(&csr).unwrap(), DistDeviceCsr::new(&csr).unwrap());
    let real = DistDeviceCsr::new(&spread(ranks, [own.len(); 2], &diffusion(&[SIDE; 2], &[1.0; 2]))).unwrap();
    let mut b = sliced.zeros().unwrap();
    b.copy_from_slice(&load[own.clone()]).unwrap();
    let cases: [(Method, &dyn Operator<C>, &dyn Operator<C>); 5] = [
        (Method::Cocg, &sliced, &Jacobi::new(&sliced.diagonal().unwrap()).unwrap()),
        (Method::Cocg, &rows, &Multigrid::builder().build(&rows).unwrap()),
        (Method::BiCgStab, &sliced, &complexified(Multigrid::builder().build(&real).unwrap())),
        (Method::Gmres, &rows, &Ilu::new(&rows, 1).unwrap()),
        (Method::Gmres, &sliced, &Direct::new(&sliced).unwrap()),
    ];
    for (method, a, preconditioner) in cases {
        let mut x = b.zeros_like().unwrap();
        let report = Solver::new(method).preconditioner(preconditioner).solve(a, &b, &mut x).unwrap();
        let is_near = |(x, y): (&C, &C)| (x - y).norm() < 1e-5;
        assert!(
            report.converged() && x.to_vec().unwrap().iter().zip(&expected[own.clone()]).all(is_near),
            "{report:?}"
        );
    }
}

#[test]
fn three_ranks_work_with_complex_numbers() {
    let Some(_universe) = launch::on(&[3], "complex::three_ranks_work_with_complex_numbers") else { return };
    launch::every_route().iter().for_each(halos_and_sums_keep_both_parts);
    launch::devices().iter().for_each(|device| solves_give_the_serial_solution(&launch::open(device, false)));
}

#[test]
fn the_command_gives_the_same_file_on_one_and_three_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let lower = waves(SIDE, C::from(0.1), [C::new(1.0, 0.1), C::new(1.0, -0.1)]).into_iter().filter(|(i, j, _)| i >= j);
    let lines = Vec::from_iter(lower.map(|(i, j, value)| format!("{} {} {} {}\n", i + 1, j + 1, value.re, value.im)));
    let matrix = write(
        folder.path(),
        "a",
        "coordinate complex hermitian",
        &format!("{N} {N} {}\n{}", lines.len(), lines.concat()),
    );
    let rhs = write(folder.path(), "b", "coordinate real general", &format!("{N} 1 1\n7 1 1\n"));
    let out = folder.path().join("x");
    let solve = |ranks, partition| {
        let flags = ["--json", "--reproducible", "--device", "cpu", "--solver", "cg", "--partition", partition];
        report(ranks, &[&["solve", &matrix, "--rhs", &rhs, "--out", out.to_str().unwrap()], &flags[..]].concat())?;
        Some(ambivec::io::read_vector::<C>(&out).unwrap())
    };
    let expected = solve(1, "in-order");
    assert!(solve(3, "in-order").is_none_or(|found| Some(found) == expected));
}
