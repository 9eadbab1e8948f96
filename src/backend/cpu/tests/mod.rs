pub(crate) mod passes;

use std::thread;

use super::*;
use crate::{
    ErrorKind,
    element::Dtype,
    ir::{
        Arith, Columns, Fold, Input, Kernel, Mailbox, Node, Output, Pass, Project, Reduction, Scatter, Sink, Step,
        Store, accumulate::Partial, status,
    },
};

/// Long enough for three threads to share.
const LONG: usize = 3 * GRAIN / 4 + 37;

/// One thread and three, with each instruction set that this machine has.
fn every_cpu() -> impl Iterator<Item = Cpu> {
    let mut sets = vec![Arch::new(), Arch::Scalar];
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if let Arch::V4(simd) = Arch::new() {
        sets.push(Arch::V3(*simd));
    }
    sets.into_iter().flat_map(|arch| [1, 3].map(|threads| Cpu { arch, threads: Threads::new(Some(threads)).unwrap() }))
}

fn address<T>(entries: &mut [T]) -> u64 {
    entries.as_mut_ptr().expose_provenance() as u64
}

fn run(cpu: &Cpu, kernel: Kernel, words: &[u64]) {
    // SAFETY: each test passes the addresses of its own live arrays.
    unsafe { cpu.run(&Compiled::new(&kernel.into()), words) };
}

fn ramp(len: usize) -> Vec<f64> {
    (0..len).map(|i| (i % 13) as f64 - 4.0).collect()
}

#[test]
fn a_loop_stops_in_the_right_round_and_stays_stopped() {
    let halve = Pass {
        ty: Dtype::F64,
        len: 1,
        nodes: vec![Node::Load { at: 0, ty: Dtype::F64 }, Node::Scalar([0; 2]), Node::Apply(Arith::Mul, [0, 1, 0])],
        stores: vec![Store { at: 0, ty: Dtype::F64, value: 2 }],
        reductions: vec![
            Reduction { fold: Fold::Max, terms: [2, 2], sink: Sink::Var(1) },
            Reduction { fold: Fold::Sum, terms: [2, 2], sink: Sink::Partial(7) },
        ],
    };
    let below = Step::Compute { var: 2, op: Arith::Less, operands: [1, 0, 1] };
    let kernel = Kernel {
        vars: 3,
        inputs: vec![Input { var: 0, cell: 2, value: 2 }],
        steps: vec![Step::Begin, Step::Pass(halve), Step::Report(1), below, Step::Stop { when: 2, reason: 9 }],
        outputs: vec![Output { var: 1, cell: 2, mailbox: Some(Mailbox { at: 5, tag: 6 }) }],
        status: Some(3),
        repeat: Some(4),
        ..Kernel::default()
    };
    for cpu in every_cpu() {
        let (mut x, mut cell, mut state) = (vec![4.0; LONG], [0.5], [0.0; status::LEN]);
        let (mut mailbox, mut sum) = ([0_u64; 2], [Partial::default()]);
        let [x_at, cell_at, state_at] = [address(&mut x), address(&mut cell), address(&mut state)];
        let words = [x_at, LONG as u64, cell_at, state_at, 100, address(&mut mailbox), 7, address(&mut sum)];
        run(&cpu, kernel.clone(), &words);
        run(&cpu, kernel.clone(), &words);
        assert_eq!(state[..7], [9.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.0]);
        assert_eq!((x, cell, sum[0].value(Fold::Sum)), (vec![0.25; LONG], [0.25], LONG as f64 / 4.0));
        assert_eq!(mailbox, [7 << 32, 7 << 32 | 0.25_f64.to_bits() >> 32]);
    }
}

#[test]
fn a_scatter_combines_each_group() {
    let groups = LONG as u32 / 4;
    let mut table: Vec<u32> = (0..groups).rev().chain((0..=groups).map(|g| 2 * g)).chain(0..2 * groups).collect();
    let mut source = ramp(2 * groups as usize);
    for (cpu, combine) in every_cpu().zip([None, Some(Arith::Add), Some(Arith::Max)].into_iter().cycle()) {
        let mut target = vec![1.0; groups as usize];
        let array = |at| Array { at, len: 2 };
        let scatter =
            Scatter { ty: Dtype::F64, combine, groups: 0, table: array(1), source: array(3), target: array(4) };
        let words =
            [groups.into(), address(&mut table), table.len() as u64, address(&mut source), address(&mut target)];
        run(&cpu, Kernel { steps: vec![Step::Scatter(scatter)], ..Kernel::default() }, &words);
        let step = |old, &new| combine.map_or(new, |op| op.on_f64(old, new, 0.0));
        assert!(target.into_iter().eq(source.chunks(2).rev().map(|group| group.iter().fold(1.0, step))));
    }
}

#[test]
fn a_projection_gives_each_dot_product() {
    for (cpu, len) in every_cpu().flat_map(|cpu| {
        [0, 5, LONG].map(|len| (Cpu { threads: Threads::new(Some(cpu.threads())).unwrap(), ..cpu }, len))
    }) {
        let (mut all, mut x, mut out) = (ramp(5 * (len + 2)), ramp(len), [f64::NAN; 5]);
        let project = Project { ty: Dtype::F64, len: 0, columns: Columns { at: 1, stride: 2, count: 3 }, x: 4, out: 5 };
        let words = [len as u64, address(&mut all), len as u64 + 2, 5, address(&mut x), address(&mut out)];
        run(&cpu, Kernel { steps: vec![Step::Project(project)], ..Kernel::default() }, &words);
        let dot = |column: &[f64]| column.iter().zip(&x).map(|(a, b)| a * b).sum::<f64>();
        assert!(out.into_iter().eq(all.chunks(len + 2).map(dot)));
    }
}

#[test]
fn stand_alone_calls_are_right_at_every_length_and_offset() {
    for cpu in every_cpu() {
        for len in (0..140).chain([LONG]) {
            let (x, mut y) = (&ramp(len + 3)[3..], ramp(len + 7));
            let y = &mut y[len % 8..][..len];
            let expected: Vec<f64> = x.iter().zip(&*y).map(|(x, &y)| x.mul_add(0.1, y)).collect();
            assert_eq!(cpu.dot(x, y).unwrap(), x.iter().zip(&*y).map(|(x, y)| x * y).sum::<f64>());
            assert_eq!(cpu.norm(x).unwrap(), x.iter().map(|x| x * x).sum::<f64>().sqrt());
            cpu.axpy(0.1, x, y).unwrap();
            assert_eq!(y, expected);
        }
        assert_eq!(cpu.dot(&[1.0], &[]).unwrap_err().kind(), ErrorKind::Mismatch);
    }
}

#[test]
fn sums_survive_the_ends_of_the_range() {
    for cpu in every_cpu() {
        for size in [1e200, 1e-200, 5e-324, 0.0, f64::INFINITY] {
            assert_eq!(cpu.norm(&[size; 4]).unwrap(), 2.0 * size);
        }
        let huge = 2_f64.powi(700);
        assert_eq!(cpu.norm(&vec![huge; 1 << 14]).unwrap(), 128.0 * huge);
        assert!(cpu.norm(&[1e200, f64::NAN]).unwrap().is_nan());
        for size in [2_f32.powi(100), 2_f32.powi(-100)] {
            assert_eq!(cpu.norm(&[size; 64]).unwrap(), 8.0 * f64::from(size));
            assert_eq!(cpu.dot(&[size; 64], &[size; 64]).unwrap(), 64.0 * f64::from(size).powi(2));
        }
        // One accumulator of `f32` would drop every 1 after the first entry.
        let mut x = vec![1_f32; 1 << 16];
        x[0] = 16384.0;
        let lost = f64::from((1 << 28) + (1 << 16) - 1) - cpu.dot(&x, &x).unwrap();
        assert!(lost.abs() <= 512.0, "{lost}");
    }
}

#[test]
fn callers_can_share_a_cpu_and_get_the_same_bits() {
    let cpu = Cpu::new(Threads::new(Some(3)).unwrap());
    let x: Vec<f64> = (1..LONG).map(|i| 1.0 / i as f64).collect();
    let expected = cpu.dot(&x, &x).unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| assert_eq!(cpu.dot(&x, &x).unwrap(), expected)));
        }
    });
}

#[test]
fn workers_take_parts_again_after_a_sleep() {
    let pool = Threads::new(Some(3)).unwrap();
    for _ in 0..3 {
        // No part ends before all have begun, so each needs a thread of its own.
        let (all_begun, mut threads) = (std::sync::Barrier::new(3), [None; 3]);
        pool.share(3, &mut threads, 1, |_, thread| {
            all_begun.wait();
            thread[0] = Some(thread::current().id());
        });
        assert!(threads[0] != threads[1] && threads[1] != threads[2]);
        thread::sleep(std::time::Duration::from_millis(10));
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_works_alone() {
    unsafe extern "C" {
        fn fork() -> i32;
        fn waitpid(child: i32, status: *mut i32, options: i32) -> i32;
        fn _exit(status: i32) -> !;
    }
    let (cpu, x) = (Cpu::new(Threads::new(Some(3)).unwrap()), ramp(LONG));
    let expected = cpu.dot(&x, &x).unwrap();
    let mut status = -1;
    // SAFETY: the child takes no lock that another thread may hold, and leaves through `_exit`.
    unsafe {
        match fork() {
            0 => _exit(i32::from(!cpu.dot(&x, &x).is_ok_and(|found| found == expected))),
            child => waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}

#[test]
fn senseless_thread_counts_are_refused() {
    for threads in [0, usize::MAX] {
        assert!(Threads::new(Some(threads)).is_err_and(|error| error.to_string().contains("thread count")));
    }
}
