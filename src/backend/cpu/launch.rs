//! Runs the steps of a kernel. The calling thread does the scalar ones, and shares out each sweep.

use std::{
    slice,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytemuck::cast_slice;
use smallvec::{SmallVec, smallvec};

use super::{Cpu, Words, pass::Sweep, program::Lowered, range_of, real::Entry, reduce};
use crate::{
    backend::{HostKernel, UserKernel},
    element::with_type,
    host::PartResult,
    ir::{
        Arith, Kernel, Node, Pass, Project, Scatter, Sink, Step,
        accumulate::{Binned, Partial},
        status,
    },
};

/// A kernel made ready for the CPU.
pub(crate) struct Compiled {
    pub kernel: Arc<Kernel>,
    /// One for each step; present for passes.
    lowered: Vec<Option<Lowered>>,
}

impl Compiled {
    pub(crate) fn new(kernel: &Arc<Kernel>) -> Self {
        let lower = |step: &Step| if let Step::Pass(pass) = step { Some(Lowered::new(pass)) } else { None };
        Self { kernel: Arc::clone(kernel), lowered: kernel.steps.iter().map(lower).collect() }
    }
}

const _: () = assert!(size_of::<PartResult>() >= Kernel::MAX_REDUCTIONS * size_of::<Partial>());
const _: () = assert!(size_of::<PartResult>() >= Project::MAX_COLUMNS * size_of::<[f64; 2]>());

type Partials = SmallVec<[Partial; Kernel::MAX_REDUCTIONS]>;

/// Writes the `k`th partial of a part's result. Default mode uses no bins, and leaving them out saves cache lines.
fn write_partial(result: &mut PartResult, k: usize, partial: &Partial, reproducible: bool) {
    if reproducible {
        bytemuck::cast_slice_mut(result)[k] = *partial;
    } else {
        result.as_chunks_mut().0[k] = partial.parts.map(|part| part.plain);
    }
}

fn read_partial(result: &PartResult, k: usize, reproducible: bool) -> Partial {
    if reproducible {
        bytemuck::cast_slice(result)[k]
    } else {
        Partial { parts: result.as_chunks().0[k].map(|plain| Binned { plain, ..Binned::default() }) }
    }
}

/// The size of a vector on which an axpy takes about as long as this step.
fn weight(step: &Step, words: Words<'_>) -> usize {
    match step {
        Step::Pass(pass) => {
            let len = words.count(pass.len);
            let entries = pass.nodes.iter().map(|node| match node {
                Node::Product { values, .. } => words.count(values.len) / 2,
                Node::Combine { columns, .. } => len * words.count(columns.count) / 2,
                _ => 0,
            });
            (len + entries.sum::<usize>()) * pass.ty.size()
        }
        Step::Scatter(scatter) => words.count(scatter.table.len) * scatter.ty.size(),
        Step::Project(project) => words.count(project.len) * words.count(project.columns.count) / 2 * project.ty.size(),
        _ => 0,
    }
}

struct Execution<'a> {
    cpu: &'a Cpu,
    words: Words<'a>,
    reproducible: bool,
    vars: SmallVec<[f64; 32]>,
    /// Null if the kernel has none.
    status: *mut f64,
    /// The extent and the parts of the heaviest sweep. All sweeps of that extent are cut alike, so that
    /// each thread finds its entries in its own cache.
    widest: (usize, usize),
}

impl Cpu {
    /// Runs a kernel to its end.
    ///
    /// # Safety
    /// Each address in the words is host memory, valid for what the kernel does there, and nothing else
    /// makes a conflicting access during the call. Indices and patterns stay inside their arrays.
    pub(crate) unsafe fn run(&self, compiled: &Compiled, words: &[u64]) {
        let kernel = &*compiled.kernel;
        let words = Words(words);
        let status = kernel.status.map_or(std::ptr::null_mut(), |at| words.pointer::<f64>(at));
        let mut widest = (0, 1);
        if self.threads() > 1 {
            let sweeps =
                kernel.steps.iter().filter_map(|step| Some((words.count(step.extent()?), weight(step, words))));
            widest = sweeps.max_by_key(|sweep| sweep.1).map_or(widest, |(len, weight)| (len, self.parts(weight)));
        }
        let vars = smallvec![0.0; kernel.vars];
        let mut execution = Execution { cpu: self, words, reproducible: kernel.reproducible, vars, status, widest };

        // SAFETY: the caller vouches for every address.
        unsafe {
            if !status.is_null() && *status.add(status::REASON) != 0.0 {
                return;
            }
            for input in &kernel.inputs {
                let cell = words.pointer::<f64>(input.cell);
                execution.vars[input.var] = if cell.is_null() { f64::from_bits(words.0[input.value]) } else { *cell };
            }
            'rounds: for _ in 0..kernel.repeat.map_or(1, |rounds| words.0[rounds]) {
                for (step, lowered) in kernel.steps.iter().zip(&compiled.lowered) {
                    if !execution.step(step, lowered.as_ref()) {
                        break 'rounds;
                    }
                }
            }
            for output in &kernel.outputs {
                let value = execution.vars[output.var];
                *words.pointer(output.cell) = value;
                if let Some(mailbox) = output.mailbox.filter(|mailbox| words.0[mailbox.at] != 0) {
                    let at = words.pointer::<u64>(mailbox.at);
                    let tag = words.0[mailbox.tag] << 32;
                    AtomicU64::from_ptr(at).store(tag | value.to_bits() & 0xffff_ffff, Ordering::Release);
                    AtomicU64::from_ptr(at.add(1)).store(tag | value.to_bits() >> 32, Ordering::Release);
                }
            }
        }
    }
}

/// Runs the host version of a user's kernel, unless its loop has stopped.
///
/// # Safety
/// The first word is null or the address of a status.
pub(crate) unsafe fn run_user(body: &HostKernel, words: &[u64]) {
    let status = Words(words).pointer::<f64>(0);
    // SAFETY: the caller's promise.
    if status.is_null() || unsafe { *status.add(status::REASON) } == 0.0 {
        body(&words[UserKernel::PREFIX..]);
    }
}

// The safety condition of each method is that of `Cpu::run`.
impl Execution<'_> {
    /// Returns whether to go on.
    unsafe fn step(&mut self, step: &Step, lowered: Option<&Lowered>) -> bool {
        let parts = match step.extent() {
            Some(len) if self.words.count(len) == self.widest.0 => self.widest.1,
            Some(_) if self.widest.1 > 1 => self.cpu.parts(weight(step, self.words)),
            _ => 1,
        };
        // SAFETY: the addresses of the launch are valid, the status's included.
        unsafe {
            let status = self.status.cast::<[f64; status::LEN]>().as_mut();
            match (step, status) {
                (Step::Pass(pass), _) => self.pass(pass, lowered.expect("every pass is lowered"), parts),
                (Step::Scatter(scatter), _) => with_type!(scatter.ty, T => self.scatter::<T>(scatter, parts)),
                (Step::Project(project), _) => with_type!(project.ty, T => self.project::<T>(project, parts)),
                (&Step::Compute { var, op, operands: [a, b, c] }, _) => {
                    self.vars[var] = op.on_f64(self.vars[a], self.vars[b], self.vars[c]);
                }
                (Step::Total(total), _) => {
                    let mut merged = Partial::empty(total.fold);
                    let all = self.words.pointer::<Partial>(total.at);
                    total.indices().for_each(|index| merged.merge(total.fold, &*all.add(index)));
                    self.vars[total.var] = merged.value(total.fold);
                }
                (Step::Begin, Some(status)) => status[status::ITERATIONS] += 1.0,
                (&Step::Report(var), Some(status)) => {
                    let latest = (status[status::ITERATIONS] as usize).wrapping_sub(1);
                    status[status::HEADER + latest % status::HISTORY] = self.vars[var];
                }
                (&Step::Stop { when, reason }, status) if self.vars[when] != 0.0 => {
                    if let Some(status) = status {
                        status[status::REASON] = reason.into();
                    }
                    return false;
                }
                (Step::Begin | Step::Report(_) | Step::Stop { .. }, _) => {}
            }
        }
        true
    }

    unsafe fn pass(&mut self, pass: &Pass, lowered: &Lowered, parts: usize) {
        let Self { cpu, words, reproducible, .. } = *self;
        let sweep =
            Sweep { arch: cpu.arch, pass, program: lowered.program(words.0), words, vars: &self.vars, reproducible };
        let empty = || pass.reductions.iter().map(|reduction| Partial::empty(reduction.fold));
        let mut totals = Partials::new();
        totals.extend(empty());
        if parts == 1 {
            // SAFETY: no other thread takes part.
            unsafe { with_type!(pass.ty, T => sweep.run::<T>(0..words.count(pass.len), &mut totals)) };
        } else {
            let job = move |part, result: &mut PartResult| {
                let mut partials: Partials = empty().collect();
                // SAFETY: the parts' ranges are disjoint.
                unsafe { with_type!(pass.ty, T => sweep.run::<T>(sweep.range_of(parts, part), &mut partials)) };
                partials.iter().enumerate().for_each(|(k, partial)| write_partial(result, k, partial, reproducible));
            };
            cpu.threads.gather(parts, job, |result| {
                for (k, (total, reduction)) in totals.iter_mut().zip(&pass.reductions).enumerate() {
                    total.merge(reduction.fold, &read_partial(result, k, reproducible));
                }
            });
        }
        for (total, reduction) in totals.iter().zip(&pass.reductions) {
            match reduction.sink {
                Sink::Var(var) => self.vars[var] = total.value(reduction.fold),
                // SAFETY: the launch has a partial there.
                Sink::Partial(at) => unsafe { *words.pointer(at) = *total },
            }
        }
    }

    unsafe fn scatter<T: Entry>(&self, scatter: &Scatter, parts: usize) {
        let words = self.words;
        let groups = self.words.count(scatter.groups);
        if groups == 0 {
            return;
        }
        // SAFETY: the launch has this table.
        let (targets, rest) = unsafe { words.array::<u32>(scatter.table) }.split_at(groups);
        let (starts, sources) = rest.split_at(groups + 1);
        let job = move |part, _: &mut PartResult| {
            let [source, target] = [scatter.source.at, scatter.target.at].map(|at| words.pointer::<T>(at));
            let range = range_of(groups, parts, part);
            // Without repeats, as in most halos, each group is one pair.
            if sources.len() == groups && matches!(scatter.combine, None | Some(Arith::Add)) {
                for (&to, &from) in targets[range.clone()].iter().zip(&sources[range]) {
                    // SAFETY: as below.
                    unsafe {
                        let target = target.add(to as usize);
                        let term = *source.add(from as usize);
                        *target =
                            if scatter.combine.is_some() { T::apply(Arith::Add, *target, term, term) } else { term };
                    }
                }
                return;
            }
            for group in range {
                // SAFETY: the table's indices lie in their arrays, and no two groups have one target.
                unsafe {
                    let target = target.add(targets[group] as usize);
                    for &from in &sources[starts[group] as usize..starts[group + 1] as usize] {
                        let term = *source.add(from as usize);
                        *target = scatter.combine.map_or(term, |op| T::apply(op, *target, term, term));
                    }
                }
            }
        };
        self.cpu.threads.gather(parts, job, |_| ());
    }

    unsafe fn project<T: Entry>(&self, project: &Project, parts: usize) {
        // So many entries of `x` stay in the L2 cache while the columns stream past. A complex column is read twice.
        let block = if T::IS_COMPLEX { 2048 } else { 8192 };
        let Self { cpu: &Cpu { arch, .. }, words, .. } = *self;
        let [len, count, stride] =
            [project.len, project.columns.count, project.columns.stride].map(|at| words.count(at));
        let job = move |part, result: &mut PartResult| {
            let range = range_of(len, parts, part);
            let sums = &mut result.as_chunks_mut::<2>().0[..count];
            sums.fill([0.0; 2]);
            let dot = |a: &[T], b: &[T]| reduce::dot::<T::Summed>(arch, cast_slice(a), cast_slice(b));
            let mut turned = Vec::new();
            for start in range.clone().step_by(block) {
                // SAFETY: `x` and each column have `len` entries.
                let window = |at, offset: usize| unsafe {
                    slice::from_raw_parts(words.pointer::<T>(at).add(offset + start), block.min(range.end - start))
                };
                let x = window(project.x, 0);
                // The imaginary part of a product with x is the real part of that with -i x.
                if T::IS_COMPLEX {
                    turned.clear();
                    turned.extend(x.iter().map(|x| x.f64_parts()).map(|[a, b]| T::from_f64_parts(b, -a)));
                }
                for (j, [real, imaginary]) in sums.iter_mut().enumerate() {
                    let column = window(project.columns.at, j * stride);
                    *real += dot(column, x);
                    *imaginary += if T::IS_COMPLEX { dot(column, &turned) } else { 0.0 };
                }
            }
        };
        let mut totals = [0.0; 2 * Project::MAX_COLUMNS];
        self.cpu.threads.gather(parts, job, |result| (0..2 * count).for_each(|k| totals[k] += result[k]));
        for (j, &[real, imaginary]) in totals.as_chunks().0[..count].iter().enumerate() {
            // SAFETY: `out` has an entry for each column.
            unsafe { *words.pointer::<T>(project.out).add(j) = T::from_f64_parts(real, imaginary) };
        }
    }
}
