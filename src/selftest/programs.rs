//! Seeded random programs of operations and views, against a model of plain `Vec`s.
//!
//! All values are small whole numbers, so every sum is exact and the results must be equal.

use std::ops::Range;

use fastrand::Rng;

use super::{Finding, expect_entries, expect_equal, is_gpu};
use crate::{
    Complex, Context, Expr, IndexSet, Number, Queue, Result, Scalar, SparseMatrix, Vector, VectorMut, VectorRef,
    element::is_single,
};

const VECTORS: usize = 4;
const LEN: usize = 600;
const ROUNDS: u64 = 5;

/// The model's numbers. For a real type their imaginary parts stay zero.
type Exact = Complex<f64>;

/// The size from which a part of an entry is set back to 1 after a block, and the most instructions in one. They keep
/// the sums within the digits of `T`.
const fn limits<T: Number>() -> (f64, usize) {
    if is_single::<T>() { (4.0, 3) } else { (50.0, 7) }
}

/// `real + imaginary i`, as far as `T` holds it.
fn exact<T: Number>(real: impl Into<f64>, imaginary: impl Into<f64>) -> Exact {
    Exact::new(real.into(), if T::IS_COMPLEX { imaginary.into() } else { 0.0 })
}

fn stored<T: Number>(number: Exact) -> T {
    T::from_f64_parts(number.re, number.im)
}

fn all_stored<T: Number>(numbers: &[Exact]) -> Vec<T> {
    numbers.iter().copied().map(stored).collect()
}

/// What the host writes at an index.
fn from_host<T: Number>(index: usize) -> Exact {
    exact::<T>((index % 7) as f64 - 3.0, (index % 2) as f64)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Fill,
    Copy,
    Axpy,
    Axpby,
    ThroughTemporary,
    Dot,
    Max,
    Product,
    Gather,
    ScatterAdd,
    HostRead,
    HostChange,
    HostWrite,
    ReadScalar,
    Prefetch,
    Replace,
}

const QUEUED: [Kind; 10] = {
    use Kind::*;
    [Fill, Copy, Axpy, Axpby, ThroughTemporary, Dot, Max, Product, Gather, ScatterAdd]
};
const CUTTING: [Kind; 6] =
    [Kind::HostRead, Kind::HostChange, Kind::HostWrite, Kind::ReadScalar, Kind::Prefetch, Kind::Replace];

/// Acts on a range of vector `y`, with an equally long range of another vector `x`.
#[derive(Clone, Debug)]
struct Instruction {
    kind: Kind,
    queue: usize,
    y: (usize, Range<usize>),
    x: (usize, Range<usize>),
    /// None stands for the running scalar.
    coefficient: Option<Exact>,
}

impl Instruction {
    fn random<T: Number>(rng: &mut Rng, cutting_share: f64) -> Self {
        let kind = if rng.f64() < cutting_share {
            CUTTING[rng.usize(..CUTTING.len())]
        } else {
            QUEUED[rng.usize(..QUEUED.len())]
        };
        let whole = matches!(kind, Kind::Product | Kind::Gather | Kind::ScatterAdd | Kind::Replace) || rng.bool();
        let len = if whole { LEN } else { [0, 100, 300, 300][rng.usize(..4)] };
        let y = rng.usize(..VECTORS);
        let x = (y + rng.usize(1..VECTORS)) % VECTORS;
        let [y, x] = [y, x].map(|vector| {
            let start = 100 * rng.usize(..=(LEN - len) / 100);
            (vector, start..start + len)
        });
        Self {
            kind,
            queue: rng.usize(..3),
            y,
            x,
            coefficient: rng.bool().then(|| exact::<T>(rng.i32(-2..=2), rng.i32(-1..=1))),
        }
    }
}

/// A few instructions, of which about `cutting_share` cut a recording.
fn random_block<T: Number>(rng: &mut Rng, cutting_share: f64) -> Vec<Instruction> {
    (0..rng.usize(2..=limits::<T>().1)).map(|_| Instruction::random::<T>(rng, cutting_share)).collect()
}

fn shuffled(index: usize) -> usize {
    index * 14 % LEN
}

#[derive(Clone)]
struct Model {
    vectors: Vec<Vec<Exact>>,
    scalar: Exact,
}

impl Model {
    fn step<T: Number>(&mut self, instruction: &Instruction) {
        let clamped = |number: Exact| Exact::new(number.re.clamp(-2.0, 2.0), number.im.clamp(-2.0, 2.0));
        let a = instruction.coefficient.unwrap_or(self.scalar);
        let x = self.vectors[instruction.x.0][instruction.x.1.clone()].to_vec();
        let y = &mut self.vectors[instruction.y.0][instruction.y.1.clone()];
        let mut each =
            |new: &dyn Fn(usize, Exact) -> Exact| y.iter_mut().enumerate().for_each(|(i, y)| *y = new(i, *y));
        match instruction.kind {
            Kind::Fill => each(&|_, _| a),
            Kind::Copy => each(&|i, _| x[i]),
            Kind::Axpy => each(&|i, y| a * x[i] + y),
            Kind::Axpby => each(&|i, y| x[i] + a * y),
            Kind::ThroughTemporary => each(&|i, y| y - (x[i] + a)),
            Kind::Product => each(&|i, _| x[i] - x[(i + 1) % LEN]),
            Kind::Gather => each(&|i, _| x[shuffled(i)]),
            Kind::ScatterAdd => x.iter().enumerate().for_each(|(i, x)| y[shuffled(i)] += x),
            Kind::HostChange => each(&|i, y| y + (i % 3) as f64),
            Kind::HostWrite => each(&|i, _| from_host::<T>(i)),
            Kind::Replace => each(&|_, _| Exact::ZERO),
            Kind::Dot => self.scalar = clamped(x.iter().zip(&*y).map(|(x, y)| x.conj() * y).sum::<Exact>() - a),
            Kind::Max => {
                let parts = y.iter().flat_map(|y| [y.re, if T::IS_COMPLEX { y.im } else { y.re }]);
                self.scalar = clamped(parts.fold(f64::NEG_INFINITY, f64::max) - a);
            }
            Kind::HostRead | Kind::ReadScalar | Kind::Prefetch => {}
        }
    }

    fn reset_large<T: Number>(&mut self, vector: usize) {
        let parts = self.vectors[vector].iter_mut().flat_map(|entry| [&mut entry.re, &mut entry.im]);
        parts.filter(|part| part.abs() >= limits::<T>().0).for_each(|part| *part = 1.0);
    }
}

struct Machine<T: Number> {
    queues: [Queue; 3],
    vectors: Vec<Vector<T>>,
    scalar: Scalar<T>,
    difference: SparseMatrix<T>,
    shuffle: IndexSet,
}

impl<T: Number> Machine<T> {
    /// `model` is the state before the step.
    fn step(&mut self, instruction: &Instruction, model: &Model) -> Result<()> {
        let queue = &self.queues[instruction.queue];
        if instruction.kind == Kind::Replace {
            // The old one goes first, so that the new one takes over its memory and its pending work.
            self.vectors[instruction.y.0] = queue.zeros(LEN)?;
            return Ok(());
        }
        let a = instruction.coefficient.map_or_else(|| self.scalar.clone(), |a| stored::<T>(a).into());
        let clamped = |number: Scalar<T>| {
            let [real, imaginary] = [number.real(), number.imaginary()]
                .map(|part| part.min(T::Part::of_real(2.0)).max(T::Part::of_real(-2.0)));
            Scalar::<T>::from_parts(real, imaginary).evaluate()
        };
        let Ok([y, x]) = self.vectors.get_disjoint_mut([instruction.y.0, instruction.x.0]) else { return Ok(()) };
        let mut y: VectorMut<'_, T> = y.on_mut(queue).into_range(instruction.y.1.clone())?;
        let x: VectorRef<'_, T> = x.on(queue).into_range(instruction.x.1.clone())?;
        match instruction.kind {
            Kind::Fill => y.fill(a)?,
            Kind::Copy => y.copy_from(&x)?,
            Kind::Axpy => y.axpy(a, &x)?,
            Kind::Axpby => y.axpby(T::of_real(1.0), &x, a)?,
            Kind::ThroughTemporary => {
                let mut temporary = x.zeros_like()?;
                temporary.assign(&x + a)?;
                y.axpy(T::of_real(-1.0), &temporary)?;
            }
            Kind::Product => self.difference.multiply(&x, &mut y)?,
            Kind::Gather => y.gather(&x, &self.shuffle)?,
            Kind::ScatterAdd => y.scatter_add(&x, &self.shuffle)?,
            Kind::Dot => self.scalar = clamped(x.dot(&y)? - a)?,
            Kind::Max => self.scalar = clamped(Scalar::<T>::from_real(y.as_real().max()?) - a)?,
            Kind::HostRead => expect_entries(
                "a host view",
                y.host()?,
                &all_stored(&model.vectors[instruction.y.0][instruction.y.1.clone()]),
            )?,
            Kind::HostChange => y
                .host_mut()?
                .iter_mut()
                .enumerate()
                .for_each(|(i, y)| *y = T::narrow(y.widen() + T::Wide::of_real((i % 3) as f64))),
            Kind::HostWrite => y.host_write()?.iter_mut().enumerate().for_each(|(i, y)| *y = stored(from_host::<T>(i))),
            Kind::ReadScalar => expect_equal("the scalar", self.scalar.get()?, stored(model.scalar))?,
            Kind::Prefetch => drop(y.prefetch_host().and(x.prefetch_device())?),
            Kind::Replace => {}
        }
        Ok(())
    }

    /// Runs a block, then resets the entries that grew too large. The model does the same.
    fn block(&mut self, block: &[Instruction], model: &mut Model) -> Result<()> {
        for instruction in block {
            self.step(instruction, model)?;
            model.step::<T>(instruction);
        }
        for vector in written(block) {
            let [limit, one] = [limits::<T>().0, 1.0].map(T::Part::of_real);
            self.vectors[vector]
                .as_real_mut()
                .update(|x: Expr<'_, T::Part>| x.clone().abs().less(limit).select(x, one))?;
            model.reset_large::<T>(vector);
        }
        Ok(())
    }

    /// Repeats a block until the scalar is negative.
    fn repeat(&mut self, block: &[Instruction], model: &mut Model) -> Result<()> {
        let queue = self.queues[block[0].queue].clone();
        let mut unused = model.clone();
        let looped = queue.repeat(ROUNDS, |iteration| {
            self.block(block, &mut unused)?;
            iteration.stop_if(self.scalar.real().less(T::Part::default()), 7)
        })?;
        let stopped_at = (1..=ROUNDS).find(|_| {
            block.iter().for_each(|instruction| model.step::<T>(instruction));
            written(block).for_each(|vector| model.reset_large::<T>(vector));
            model.scalar.re < 0.0
        });
        let wanted = (stopped_at.unwrap_or(ROUNDS), stopped_at.map(|_| 7));
        expect_equal("the end of a loop", (looped.iterations, looped.reason), wanted)?;
        if stopped_at.is_some() && !looped.plan.is_some_and(|plan| plan.is_replayed()) {
            // A body that is called after the stop makes unspecified scalars.
            self.scalar = stored::<T>(model.scalar).into();
        }
        Ok(())
    }
}

fn written(block: &[Instruction]) -> impl Iterator<Item = usize> {
    let grows =
        |instruction: &Instruction| !matches!(instruction.kind, Kind::Fill | Kind::Dot | Kind::Max | Kind::HostRead);
    (0..VECTORS).filter(move |vector| block.iter().any(|instruction| instruction.y.0 == *vector && grows(instruction)))
}

/// Runs the program of `seed`: `blocks` short blocks, one operation at a time unless `record`.
pub(crate) fn run<T: Number>(context: &Context, seed: u64, blocks: usize, record: bool) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let random_vector = |_| (0..LEN).map(|_| exact::<T>(rng.i32(-3..=3), rng.i32(-3..=3))).collect();
    let mut model = Model { vectors: (0..VECTORS).map(random_vector).collect(), scalar: Exact::ONE };
    let differences = (0..LEN).flat_map(|i| [(i, i, T::of_real(1.0)), (i, (i + 1) % LEN, T::of_real(-1.0))]);
    let mut machine = Machine {
        queues: [context.queue().clone(), context.new_queue()?, context.new_queue()?],
        vectors: model
            .vectors
            .iter()
            .map(|values| context.vector_from(&all_stored::<T>(values)))
            .collect::<Result<_>>()?,
        scalar: stored::<T>(model.scalar).into(),
        difference: SparseMatrix::from_triplets(context, LEN, LEN, differences)?,
        shuffle: IndexSet::new(context, &(0..LEN).map(shuffled).collect::<Vec<_>>(), LEN)?,
    };
    let mut run = || {
        for _ in 0..blocks {
            if !record {
                machine.block(&random_block::<T>(&mut rng, 0.4), &mut model)?;
            } else if rng.bool() {
                machine.repeat(&random_block::<T>(&mut rng, 0.0), &mut model)?;
            } else {
                let block = random_block::<T>(&mut rng, 0.1);
                machine.queues[block[0].queue].clone().record(|| machine.block(&block, &mut model))?;
            }
        }
        expect_equal("the last scalar", machine.scalar.get()?, stored(model.scalar))?;
        let mut pairs = machine.vectors.iter().zip(&model.vectors);
        pairs.try_for_each(|(found, wanted)| expect_entries("the end", &found.to_vec()?, &all_stored(wanted)))
    };
    run().map_err(|error| error.during(format_args!("program {seed}")))
}

pub(super) fn one_by_one<T: Number>(context: &Context, effort: u64) -> Result<Finding> {
    (0..8 * effort).try_for_each(|seed| run::<T>(context, seed, 12, false))?;
    Ok(Finding::Measured(format!("{} programs", 8 * effort)))
}

pub(super) fn recorded<T: Number>(context: &Context, effort: u64) -> Result<Finding> {
    let programs = effort * if is_gpu(context) { 2 } else { 12 };
    (0..programs).try_for_each(|seed| run::<T>(context, seed, 6, true))?;
    Ok(Finding::Measured(format!("{programs} programs")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, coherence::Rule};

    #[test]
    fn every_schedule_gives_the_models_result() {
        for seed in 1..=40 {
            for model in ["discrete", "apu"] {
                let context = Context::open(&format!("sim:{model}:{seed}")).unwrap();
                run::<f64>(&context, 100 + seed, 10, seed % 2 == 0).unwrap();
                [run::<Complex<f64>>, run::<Complex<f32>>][seed as usize / 2 % 2](&context, seed, 6, seed % 2 == 0)
                    .unwrap();
            }
        }
    }

    #[test]
    fn removing_any_one_wait_is_found() {
        let of = |host| [Rule::ReadAfterWrite { host }, Rule::WriteAfterWrite { host }, Rule::WriteAfterRead { host }];
        for rule in of(true).into_iter().chain(of(false)).chain([Rule::ReuseAfterFree]) {
            for model in ["sim:discrete", "sim:apu"] {
                Rule::DROPPED.set(Some(rule));
                let error = (0..200).find_map(|seed| run::<f64>(&Context::open(model).unwrap(), seed, 12, false).err());
                Rule::DROPPED.set(None);
                assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::Race), "{rule:?} on {model}");
            }
        }
    }
}
