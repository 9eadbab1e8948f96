//! Seeded random passes against an evaluator that goes position by position.

use std::sync::Arc;

use fastrand::Rng;

use super::{
    super::{Compiled, elementwise::OPS},
    LONG, every_cpu,
};
use crate::{
    Element,
    element::Dtype,
    ir::{
        Arith, Array, Columns, Fold, Input, Kernel, Node, Output, Pass, Reduction, Sink, Step, Store,
        accumulate::Partial,
        sliced::{self, Order},
    },
};

const FOLDS: [Fold; 5] = [Fold::Sum, Fold::Dot, Fold::Norm, Fold::Min, Fold::Max];
/// The types of the arrays that a pass loads and stores.
const TYPES: [Dtype; 4] = [Dtype::F32, Dtype::F32, Dtype::F64, Dtype::F64];

fn round(ty: Dtype, value: f64) -> f64 {
    if ty == Dtype::F32 { f64::from(value as f32) } else { value }
}

fn evaluate(ty: Dtype, op: Arith, [a, b, c]: [f64; 3]) -> f64 {
    if ty == Dtype::F32 { op.on_f32(a as f32, b as f32, c as f32).into() } else { op.on_f64(a, b, c) }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// A pass in the making, with the memory of its launch and the expected values of its nodes.
struct Case {
    rng: Rng,
    ty: Dtype,
    len: usize,
    /// Whether some entries are infinite, NaN or tiny.
    wild: bool,
    order: Order,
    kernel: Kernel,
    words: Vec<u64>,
    buffers: Vec<Vec<u64>>,
    nodes: Vec<Node>,
    values: Vec<Vec<f64>>,
}

impl Case {
    fn word(&mut self, word: usize) -> usize {
        self.words.push(word as u64);
        self.words.len() - 1
    }

    fn place<T: bytemuck::Pod>(&mut self, entries: &[T]) -> Array {
        let mut buffer: Vec<u64> = bytemuck::pod_collect_to_vec(entries);
        let at = self.word(if entries.is_empty() { 0 } else { buffer.as_mut_ptr().expose_provenance() });
        self.buffers.push(buffer);
        Array { at, len: self.word(entries.len()) }
    }

    fn numbers(&mut self, ty: Dtype, len: usize) -> Vec<f64> {
        let odd = [0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, -1e-30, 1e-200, 1e30, -1e200];
        let mut number = |_| match self.rng.usize(..if self.wild { odd.len() * 4 } else { 12 }) {
            k if k < if self.wild { odd.len() } else { 3 } => odd[k],
            _ => self.rng.f64() * 4.0 - 1.0,
        };
        (0..len).map(|i| round(ty, number(i))).collect()
    }

    fn vector(&mut self, ty: Dtype, len: usize) -> (Array, Vec<f64>) {
        let numbers = self.numbers(ty, len);
        let narrow: Vec<f32> = numbers.iter().map(|&number| number as f32).collect();
        (if ty == Dtype::F32 { self.place(&narrow) } else { self.place(&numbers) }, numbers)
    }

    fn sum_of_products(&self, terms: impl Iterator<Item = (f64, f64)>) -> f64 {
        terms.fold(0.0, |sum, (a, b)| evaluate(self.ty, Arith::Fma, [a, b, sum]))
    }

    fn product<T: Element>(&mut self) -> (Node, Vec<f64>) {
        let width = [self.len + 1, 70_000][usize::from(self.rng.u8(..8) == 0)];
        let columns = sliced::tests::random_columns(&mut self.rng, self.len, width as u32);
        let entries: Vec<Vec<T>> =
            columns.iter().map(|row| self.numbers(self.ty, row.len()).into_iter().map(T::narrow).collect()).collect();
        let (pattern, values) =
            sliced::tests::encode(self.len, self.order, |row| (&columns[row][..], &entries[row][..])).unwrap();
        let (x, numbers) = self.vector(self.ty, width);
        let expected = columns.iter().zip(&entries).map(|(columns, entries)| {
            self.sum_of_products(entries.iter().zip(columns).map(|(a, &at)| (a.widen(), numbers[at as usize])))
        });
        let expected = expected.collect();
        (Node::Product { pattern: self.place(&pattern), values: self.place(&values), x }, expected)
    }

    fn add_node(&mut self, arrays: &[(Array, Vec<f64>)]) {
        let (ty, len) = (self.ty, self.len);
        let (node, values) = match self.rng.u8(..if self.nodes.is_empty() { 9 } else { 20 }) {
            0..5 => {
                let k = self.rng.usize(..arrays.len());
                // Now and then an array goes by a second name.
                let at = arrays[k].0.at;
                let at = if self.rng.u8(..8) == 0 { self.word(self.words[at] as usize) } else { at };
                (Node::Load { at, ty: TYPES[k] }, arrays[k].1.iter().map(|&entry| round(ty, entry)).collect())
            }
            5 => {
                let (var, value) = (self.kernel.inputs.len(), self.numbers(Dtype::F64, 1)[0]);
                let input = Input { var, cell: self.word(0), value: self.word(value.to_bits() as usize) };
                self.kernel.inputs.push(input);
                (Node::Scalar([var; 2]), vec![round(ty, value); len])
            }
            6 => {
                let (source, numbers) = self.vector(ty, 50);
                let indices: Vec<u32> = (0..len).map(|_| self.rng.u32(..50)).collect();
                let values = indices.iter().map(|&at| numbers[at as usize]).collect();
                (Node::Gather { indices: self.place(&indices).at, source }, values)
            }
            7 if ty == Dtype::F32 => self.product::<f32>(),
            7 => self.product::<f64>(),
            8 => {
                let (count, stride) = (self.rng.usize(..7), len + 3);
                let ((all, entries), (weights, factors)) = (self.vector(ty, count * stride), self.vector(ty, count));
                let columns = Columns { at: all.at, stride: self.word(stride), count: weights.len };
                let sum = |i| self.sum_of_products((0..count).map(|j| (entries[j * stride + i], factors[j])));
                (Node::Combine { columns, weights: weights.at }, (0..len).map(sum).collect())
            }
            _ => {
                let op = OPS[self.rng.usize(..OPS.len())];
                let mut operands = [self.rng.usize(..self.nodes.len()); 3];
                operands[1..op.arity()].fill_with(|| self.rng.usize(..self.nodes.len()));
                let values = (0..len).map(|i| evaluate(ty, op, operands.map(|operand| self.values[operand][i])));
                (Node::Apply(op, operands), values.collect())
            }
        };
        self.nodes.push(node);
        self.values.push(values);
    }

    fn check_reduction(&self, reduction: &Reduction, found: f64) {
        let (fold, [a, b]) = (reduction.fold, reduction.terms.map(|term| &self.values[term]));
        let (mut exact, mut size) = (Partial::empty(fold), Partial::empty(fold));
        for (&a, &b) in a.iter().zip(b) {
            exact.add(fold, true, a, b);
            size.add(fold, false, a.abs(), b.abs());
        }
        let (expected, rounds) =
            (exact.value(fold), !self.kernel.reproducible && !matches!(fold, Fold::Min | Fold::Max));
        let tolerance = size.value(fold) * if self.ty == Dtype::F32 { 1e-5 } else { 1e-12 };
        assert!(
            same(found, expected) || rounds && (found - expected).abs() <= tolerance,
            "{fold:?}: {found} {expected}"
        );
    }
}

/// Makes a pass from the seed, and checks what `run` leaves in the buffers that the words point to.
pub(crate) fn check_random_pass(
    seed: u64,
    device: &str,
    order: Order,
    run: impl FnOnce(&Arc<Kernel>, &[u64], &mut [Vec<u64>]),
) {
    let mut rng = Rng::with_seed(seed);
    let len = match seed % 30 {
        0 => 0,
        1 => LONG,
        2..6 => rng.usize(500..1200),
        _ => rng.usize(..140),
    };
    let (ty, wild, kernel) =
        (TYPES[rng.usize(..4)], rng.bool(), Kernel { reproducible: rng.bool(), ..Kernel::default() });
    let mut case = Case {
        rng: rng.fork(),
        ty,
        len,
        wild,
        order,
        kernel,
        words: vec![],
        buffers: vec![],
        nodes: vec![],
        values: vec![],
    };
    let mut arrays = TYPES.map(|ty| case.vector(ty, len));
    let nodes = if seed % 30 == 7 { 900 } else { rng.usize(1..12) };
    (0..nodes).for_each(|_| case.add_node(&arrays));

    let mut stores = Vec::new();
    for ((array, expected), ty) in arrays.iter_mut().zip(TYPES) {
        if rng.bool() {
            let value = rng.usize(..nodes);
            stores.push(Store { at: array.at, ty, value });
            *expected = case.values[value].iter().map(|&value| round(ty, value)).collect();
        }
    }
    let mut reductions = Vec::new();
    case.kernel.vars = case.kernel.inputs.len();
    for _ in 0..rng.usize(..4) {
        let (fold, a, var) = (FOLDS[rng.usize(..5)], rng.usize(..nodes), case.kernel.vars);
        let terms = [a, if fold == Fold::Dot { rng.usize(..nodes) } else { a }];
        reductions.push(Reduction { fold, terms, sink: Sink::Var(var) });
        let cell = case.place(&[0.0]).at;
        case.kernel.outputs.push(Output { var, cell, mailbox: None });
        case.kernel.vars += 1;
    }
    let pass = Pass { ty, len: arrays[0].0.len, nodes: case.nodes.clone(), stores, reductions: reductions.clone() };
    case.kernel.steps.push(Step::Pass(pass));

    run(&Arc::new(case.kernel.clone()), &case.words, &mut case.buffers);

    for (((_, expected), ty), buffer) in arrays.iter().zip(TYPES).zip(&case.buffers) {
        for (i, &expected) in expected.iter().enumerate() {
            let narrow = bytemuck::cast_slice::<_, f32>(buffer)[i];
            let found = if ty == Dtype::F32 { narrow.into() } else { f64::from_bits(buffer[i]) };
            assert!(same(found, expected), "seed {seed}, {device}: {found} for {expected} at {i}");
        }
    }
    let cells = &case.buffers[case.buffers.len() - reductions.len()..];
    for (reduction, cell) in reductions.iter().zip(cells) {
        case.check_reduction(reduction, f64::from_bits(cell[0]));
    }
}

#[test]
fn random_passes_match_a_plain_evaluator() {
    for cpu in every_cpu() {
        for seed in 0..150 {
            let order = [Order::AsGiven, Order::LongestFirst][seed as usize / 75];
            check_random_pass(seed, cpu.instructions(), order, |kernel, words, _| {
                // SAFETY: the words point into the buffers, which are as long as the kernel needs.
                unsafe { cpu.run(&Compiled::new(kernel), words) }
            });
        }
    }
}
