//! The generated kernels, run on the host by the mock at both wavefront widths.

use std::sync::Arc;

use super::{
    fixture::{Fixture, axpy, doubles, reduction},
    harness::on_mock,
};
use crate::{
    BlasPolicy,
    backend::cpu::{Compiled, Cpu, tests::passes::check_random_pass},
    element::Dtype,
    ir::{
        Arith, Array, Columns, Fold, Input, Kernel, Node, Output, Pass, Project, Reduction, Scatter, Sink, Step, Store,
        sliced::Order, status,
    },
};

/// 64 lanes, 32 lanes, and CUDA's variant of the source.
const WIDTHS: [&str; 3] = ["mi300x", "consumer-apu", "h100"];

/// Whole numbers, whose sums are exact in any order.
fn ramp(len: usize) -> Vec<u64> {
    doubles(&(0..len).map(|i| (i % 13) as f64 - 4.0).collect::<Vec<_>>())
}

/// Runs a kernel whose words are the buffers' addresses and then `numbers`, and expects the CPU's bits.
fn assert_as_on_cpu(fixture: &Fixture, kernel: Kernel, mut buffers: Vec<Vec<u64>>, numbers: &[u64]) -> Vec<Vec<u64>> {
    let kernel = Arc::new(Kernel { name: "trial", words: buffers.len() + numbers.len(), ..kernel });
    let words = |buffers: &mut [Vec<u64>]| -> Vec<u64> {
        buffers.iter_mut().map(|buffer| buffer.as_mut_ptr() as u64).chain(numbers.iter().copied()).collect()
    };
    let mut expected = buffers.clone();
    // SAFETY: each test gives buffers that are as long as its kernel needs.
    unsafe {
        Cpu::new(crate::host::Threads::new(Some(1)).unwrap()).run(&Compiled::new(&kernel), &words(&mut expected))
    };
    fixture.run(&kernel, &words(&mut buffers), &mut buffers);
    assert!(buffers == expected, "the GPU and the CPU differ for {numbers:?}");
    buffers
}

#[test]
fn random_passes_match_a_plain_evaluator() {
    on_mock(&WIDTHS, &[], |mock| {
        let seeds = std::env::var("AMBIVEC_TEST_SEEDS").map_or(16, |seeds| seeds.parse().unwrap());
        let fixture = Fixture::new(mock, BlasPolicy::Never);
        // Every thirtieth pass has more words than a launch holds.
        for seed in (0..seeds).filter(|seed| seed % 30 != 7) {
            check_random_pass(seed, &mock.machine, Order::AsGiven, |kernel, words, buffers| {
                fixture.run(&Arc::new(Kernel { words: words.len(), ..(**kernel).clone() }), words, buffers);
            });
        }
    });
}

#[test]
fn scatters_and_projections_match_the_cpu() {
    on_mock(&WIDTHS, &[], |mock| {
        let (fixture, ty) = (Fixture::new(mock, BlasPolicy::Never), Dtype::F64);
        let groups = 700;
        let table: Vec<u32> = (0..groups).rev().chain((0..=groups).map(|g| 2 * g)).chain(0..2 * groups).collect();
        for combine in [None, Some(Arith::Add)] {
            let [table_at, source, target] = [0, 1, 2].map(|at| Array { at, len: 4 + at });
            let steps = vec![Step::Scatter(Scatter { ty, combine, groups: 3, table: table_at, source, target })];
            let buffers = vec![bytemuck::pod_collect_to_vec(&table), ramp(1400), ramp(700)];
            let numbers = [700, table.len() as u64, 1400, 700];
            assert_as_on_cpu(&fixture, Kernel { steps, ..Kernel::default() }, buffers, &numbers);
        }
        for (len, count) in [(0, 3), (5, 1), (2000, 9), (900, Project::MAX_COLUMNS)] {
            let project = Project { ty, len: 3, columns: Columns { at: 0, stride: 4, count: 5 }, x: 1, out: 2 };
            let kernel = Kernel { steps: vec![Step::Project(project)], ..Kernel::default() };
            let buffers = vec![ramp(count * (len + 2)), ramp(len), ramp(count)];
            assert_as_on_cpu(&fixture, kernel, buffers, &[len, len + 2, count].map(|number| number as u64));
        }
    });
}

#[test]
fn a_whole_loop_stops_in_the_right_round() {
    on_mock(&["h100"], &[], |mock| {
        let (fixture, ty) = (Fixture::new(mock, BlasPolicy::Never), Dtype::F64);
        let halve = Pass {
            ty,
            len: 3,
            nodes: vec![Node::Load { at: 0, ty }, Node::Scalar([0; 2]), Node::Apply(Arith::Mul, [0, 1, 0])],
            stores: vec![Store { at: 0, ty, value: 2 }],
            reductions: vec![Reduction { fold: Fold::Sum, terms: [2, 2], sink: Sink::Var(1) }],
        };
        let below = Step::Compute { var: 2, op: Arith::Less, operands: [1, 0, 1] };
        let kernel = Kernel {
            vars: 3,
            inputs: vec![Input { var: 0, cell: 1, value: 1 }],
            steps: vec![Step::Begin, Step::Pass(halve), Step::Report(1), below, Step::Stop { when: 2, reason: 9 }],
            outputs: vec![Output { var: 1, cell: 1, mailbox: None }],
            status: Some(2),
            repeat: Some(4),
            ..Kernel::default()
        };
        for (len, rounds, expected) in [(4096, 100, [9.0, 14.0]), (4096, 3, [0.0, 3.0]), (4, 100, [9.0, 4.0])] {
            let buffers = vec![doubles(&vec![1.0; len]), doubles(&[0.5]), vec![0; status::LEN]];
            let after = assert_as_on_cpu(&fixture, kernel.clone(), buffers, &[len as u64, rounds]);
            assert_eq!(after[2][..status::HEADER], doubles(&expected));
        }
        assert_eq!(mock.count("cooperative_launches"), 3);
    });
}

#[test]
fn a_norm_that_blas_loses_is_done_again() {
    on_mock(&["mi300a", "h100"], &[], |mock| {
        let fixture = Fixture::new(mock, BlasPolicy::Always);
        let (cell, mailbox) = (fixture.upload(&[0]), fixture.pinned(&[0, 0]));
        let doubles = [1.5, 2_f64.powi(700), 2_f64.powi(-700), 0.0].map(|size| (Dtype::F64, size));
        let singles = [1.5, 2_f64.powi(100), 2_f64.powi(-100)].map(|size| (Dtype::F32, size));
        for (tag, (ty, size)) in (1..).step_by(2).zip(doubles.into_iter().chain(singles)) {
            let word =
                if ty == Dtype::F64 { size.to_bits() } else { u64::from((size as f32).to_bits()) * 0x1_0000_0001 };
            let x = fixture.upload(&[word; 4096]);
            for (tag, fold, expected) in [(tag, Fold::Norm, 64.0 * size), (tag + 1, Fold::Dot, 4096.0 * size * size)] {
                let program = fixture.gpu.compile(&reduction(ty, fold)).unwrap();
                fixture.launch(&program, &[4096, x, cell, mailbox as u64, tag.into()]).unwrap();
                // SAFETY: the mailbox is never freed.
                assert_eq!(unsafe { fixture.stream.poll(mailbox, tag) }.unwrap(), expected, "{fold:?} of {ty:?}");
            }
        }
        assert_eq!((mock.count("blas_calls"), mock.count("blas_handles"), mock.count("device_syncs")), (14, 1, 0));
    });
}

#[test]
fn axpy_takes_blas_only_where_it_gives_the_same() {
    on_mock(&["mi300x", "h100"], &[], |mock| {
        for (policy, calls) in [(BlasPolicy::Auto, 0), (BlasPolicy::Never, 0), (BlasPolicy::Always, 1)] {
            let fixture = Fixture::new(mock, policy);
            let program = fixture.gpu.compile(&axpy(Dtype::F64)).unwrap();
            let [x, y, z] =
                [[1.0, f64::INFINITY], [1.0, 1.0], [1.0, 1.0]].map(|entries| fixture.upload(&doubles(&entries)));
            fixture.launch(&program, &[2, x, y, 0, 2_f64.to_bits()]).unwrap();
            fixture.launch(&program, &[2, x, y, fixture.upload(&doubles(&[4.0])), 1_f64.to_bits()]).unwrap();
            fixture.launch(&program, &[2, x, z, 0, 0]).unwrap();
            assert_eq!(fixture.download(y, 2), doubles(&[7.0, f64::INFINITY]));
            assert!(f64::from_bits(fixture.download(z, 2)[1]).is_nan());
            assert_eq!(mock.count("blas_calls"), calls);
        }
    });
}
