//! Operations as data: the one description that every back end runs.
//!
//! A [`Kernel`] is structure only. Addresses, lengths and constants arrive at launch, as a flat list
//! of 64-bit *words* that an [`Arg`] indexes. So one compiled kernel serves every size and operand.
//! A stand-alone `axpy` is a kernel of one [`Pass`]; a recorded solver loop is a kernel of several.

pub(crate) mod accumulate;
mod arith;
mod complex;
pub(crate) mod sliced;
mod visit;

pub(crate) use arith::Arith;
pub(crate) use visit::Access;

use crate::element::Dtype;

/// An index into the words of a launch.
pub(crate) type Arg = usize;
/// A scalar variable of a kernel. Scalars are `f64` whatever the vectors hold, and start at zero.
pub(crate) type Var = usize;
/// An index into [`Pass::nodes`], always of an earlier node.
pub(crate) type Val = usize;

/// Memory that is not indexed by the position in the pass: its address, and its length in entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Array {
    pub at: Arg,
    pub len: Arg,
}

/// `count` columns, `stride` entries apart, each as long as the step that uses them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Columns {
    pub at: Arg,
    pub stride: Arg,
    pub count: Arg,
}

/// A value at position `i` of a pass, of the pass's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// `at[i]`, converted from `ty`. A real pass has only real arrays.
    Load { at: Arg, ty: Dtype },
    /// A scalar, rounded to the pass's type, by its real and imaginary part. A real pass repeats the first.
    Scalar([Var; 2]),
    /// Operands past the operation's arity repeat the first.
    Apply(Arith, [Val; 3]),
    /// `source[indices[i]]`, with `u32` indices.
    Gather { indices: Arg, source: Array },
    /// Row `i` of a [`sliced`] matrix times `x`: from zero, one fused multiply-add for each entry, in
    /// stored order. The pattern's length counts `u32`s.
    Product { pattern: Array, values: Array, x: Array },
    /// The sum over `j` of `columns[j][i] * weights[j]`: from zero, by fused multiply-adds, in order.
    Combine { columns: Columns, weights: Arg },
}

/// `at[i] = value`, converted to `ty`. A real array gets the real part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    pub at: Arg,
    pub ty: Dtype,
    pub value: Val,
}

/// How a reduction folds its terms. See [`accumulate`] for the exact rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    Sum,
    /// The sum of the products of two values.
    Dot,
    /// The 2-norm, free of overflow and underflow.
    Norm,
    Min,
    Max,
}

/// Where a reduction leaves its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sink {
    Var(Var),
    /// An unfinished [`accumulate::Partial`] at this address, for other ranks to add to.
    Partial(Arg),
}

/// A fold over all positions of a pass. Only [`Fold::Dot`] uses the second term; others repeat the first.
///
/// Its result is real. In a complex pass both parts of each value are terms, so a dot product is the real part of the
/// complex one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduction {
    pub fold: Fold,
    pub terms: [Val; 2],
    pub sink: Sink,
}

/// One sweep over `len` positions, in any order. At each, all nodes are evaluated before any store.
///
/// A stored array is either the very array of a [`Node::Load`] or apart from all else in the pass.
/// `len` may be zero, and an empty array's address may be null.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    pub ty: Dtype,
    pub len: Arg,
    pub nodes: Vec<Node>,
    pub stores: Vec<Store>,
    pub reductions: Vec<Reduction>,
}

/// For each group `g` of `groups`, and each `k` in `starts[g]..starts[g + 1]` in order:
/// `target[targets[g]] = combine(target[targets[g]], source[sources[k]])`.
///
/// `table` holds `u32`s: `targets` (distinct), then `starts` (`groups + 1` of them), then `sources`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scatter {
    pub ty: Dtype,
    /// `Add`, `Min` or `Max`; with none, the source replaces the target.
    pub combine: Option<Arith>,
    pub groups: Arg,
    pub table: Array,
    pub source: Array,
    pub target: Array,
}

/// `out[j]` = the dot product of `columns[j]`, conjugated, and `x`, for at most [`Project::MAX_COLUMNS`] columns.
/// Never part of a reproducible kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Project {
    pub ty: Dtype,
    pub len: Arg,
    pub columns: Columns,
    pub x: Arg,
    pub out: Arg,
}

impl Project {
    pub const MAX_COLUMNS: usize = 64;
}

/// `var` = the value of `count` merged [`accumulate::Partial`]s of the array `at`: from `first` on, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Total {
    pub var: Var,
    pub fold: Fold,
    pub at: Arg,
    pub first: usize,
    pub count: usize,
    pub stride: usize,
}

impl Total {
    /// Their indices, in the order in which they are merged.
    pub fn indices(&self) -> impl Iterator<Item = usize> {
        (self.first..).step_by(self.stride).take(self.count)
    }
}

/// One step of a kernel. Each sees all that earlier steps wrote.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Pass(Pass),
    Scatter(Scatter),
    Project(Project),
    /// `var = op(operands)`. Operands past the operation's arity repeat the first.
    Compute {
        var: Var,
        op: Arith,
        operands: [Var; 3],
    },
    Total(Total),
    /// Adds one to the status's iteration count.
    Begin,
    /// Notes `var` in the status's history, at `(iterations - 1) % HISTORY`.
    Report(Var),
    /// If `when` is not zero, sets the status's reason (never zero) and skips all later steps.
    Stop {
        when: Var,
        reason: u32,
    },
}

/// The status of a loop: an array of `f64` in device memory. Once it has a reason, later launches do nothing.
pub(crate) mod status {
    /// Where the reason for stopping is; zero while the loop runs.
    pub const REASON: usize = 0;
    /// Where the count of iterations begun is.
    pub const ITERATIONS: usize = 1;
    /// Where the history starts.
    pub const HEADER: usize = 2;
    /// How many reported values the history keeps.
    pub const HISTORY: usize = 256;
    pub const LEN: usize = HEADER + HISTORY;
}

/// Sets `var` from the `f64` at address `cell`, or from the bits of `value` when that address is null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    pub var: Var,
    pub cell: Arg,
    pub value: Arg,
}

/// Writes `var` to the `f64` at address `cell`, which may be an input's too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    pub var: Var,
    pub cell: Arg,
    pub mailbox: Option<Mailbox>,
}

/// Two aligned `u64`s of page-locked memory, through which a result reaches a polling host.
///
/// They get `tag << 32 | low` and `tag << 32 | high`, the halves of the value's bits. Each word is
/// written atomically and carries the tag, so the device needs no fence between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mailbox {
    pub at: Arg,
    pub tag: Arg,
}

impl Mailbox {
    /// The value in the two words, if both carry `tag`.
    #[inline]
    pub fn decode([low, high]: [u64; 2], tag: u32) -> Option<f64> {
        ([low >> 32, high >> 32] == [u64::from(tag); 2]).then(|| f64::from_bits(high << 32 | low & 0xffff_ffff))
    }
}

/// A BLAS routine that computes the same as a whole kernel, which has one pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Blas {
    /// The parts of the coefficient are the kernel's only inputs.
    Axpy {
        x: Arg,
        y: Arg,
    },
    Dot {
        x: Arg,
        y: Arg,
        conjugates: bool,
    },
    Norm {
        x: Arg,
    },
}

/// What one launch does: read the inputs, run the steps, write the outputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    /// An identifier for profiles and messages.
    pub name: &'static str,
    /// How many words a launch passes: at most [`Kernel::MAX_WORDS`].
    pub words: usize,
    /// How many variables there are.
    pub vars: usize,
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    /// Written after a stop too.
    pub outputs: Vec<Output>,
    /// The address of a [`status`]. If its reason is set on entry, the launch does nothing at all.
    pub status: Option<Arg>,
    /// How often to run the steps, if not once. Variables keep their values between rounds.
    pub repeat: Option<Arg>,
    /// Whether sums must give the same bits in any order.
    pub reproducible: bool,
    pub blas: Option<Blas>,
}

impl Kernel {
    /// Kernel parameters hold 4 KiB on every GPU.
    pub const MAX_WORDS: usize = 500;
    /// The most reductions in one pass.
    pub const MAX_REDUCTIONS: usize = 8;

    /// The nodes of all passes.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.steps.iter().flat_map(|step| if let Step::Pass(pass) = step { &pass.nodes[..] } else { &[] })
    }

    /// Whether the kernel changes its status, beyond checking on entry that the loop has not stopped.
    pub fn writes_status(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Begin | Step::Report(_) | Step::Stop { .. }))
    }
}

impl Pass {
    /// The index of `node`, which is added if the pass lacks it.
    pub fn intern(&mut self, node: Node) -> Val {
        self.nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }
}

impl Step {
    /// The type of its arrays, if it sweeps over memory.
    pub fn ty(&self) -> Option<Dtype> {
        match self {
            Self::Pass(Pass { ty, .. }) | Self::Scatter(Scatter { ty, .. }) | Self::Project(Project { ty, .. }) => {
                Some(*ty)
            }
            _ => None,
        }
    }

    /// The word that counts the positions of this step, if it sweeps over memory.
    pub fn extent(&self) -> Option<Arg> {
        match self {
            Self::Pass(pass) => Some(pass.len),
            Self::Scatter(scatter) => Some(scatter.groups),
            Self::Project(project) => Some(project.len),
            _ => None,
        }
    }
}
