//! The source of one pass. Its accumulators live in a struct named after the step's index.

use super::writer::{Writer, arith, line, pointer};
use crate::ir::{Columns, Fold, Node, Pass, Sink};

/// The type in `kernels/accumulate.h`.
pub(super) fn accumulator(fold: Fold, reproducible: bool) -> String {
    let sum = if reproducible { "AvBinned" } else { "AvPlain" };
    match fold {
        Fold::Sum | Fold::Dot => sum.into(),
        Fold::Norm => format!("AvNorm<{sum}>"),
        Fold::Min | Fold::Max => format!("AvExtreme<{}>", fold == Fold::Max),
    }
}

pub(super) fn declare_sums(out: &mut Writer, index: usize, pass: &Pass, reproducible: bool) {
    if pass.reductions.is_empty() {
        return;
    }
    let each = |call: fn(usize) -> String| (0..pass.reductions.len()).map(call).collect::<String>();
    line!(out, "struct Sums{index} {{");
    for (k, reduction) in pass.reductions.iter().enumerate() {
        line!(out, "{} r{k};", accumulator(reduction.fold, reproducible));
    }
    line!(out, "AV_INLINE void clear() {{ {}}}", each(|k| format!("r{k}.clear(); ")));
    let merges = each(|k| format!("r{k}.merge(other.r{k}); "));
    line!(out, "AV_INLINE void merge(const Sums{index}& other) {{ {merges}}}");
    line!(out, "}};");
}

pub(super) fn start_sums(out: &mut Writer, index: usize, pass: &Pass) {
    if !pass.reductions.is_empty() {
        line!(out, "Sums{index} sums{index};");
        line!(out, "sums{index}.clear();");
    }
}

/// Each thread takes `unroll` positions, a block apart. In a reduction they are a wavefront apart instead, so that a
/// wavefront reads contiguous memory (4% faster in `f32`), and bounds are checked only in the last tile.
pub(super) fn sweep(out: &mut Writer, index: usize, pass: &Pass, unroll: usize) {
    line!(out, "const u64 n = a.w[{}], tile = AV_BLOCK * {unroll};", pass.len);
    let many = unroll > 1 && !pass.reductions.is_empty();
    line!(out, "constexpr u32 apart = {};", if many { "AV_WAVE" } else { "AV_BLOCK" });
    let own = if many {
        format!("threadIdx.x / apart * (apart * {unroll}) + threadIdx.x % apart")
    } else {
        "threadIdx.x".into()
    };
    line!(out, "#pragma unroll 1");
    line!(out, "for (u64 first = blockIdx.x * tile + ({own}); first < n; first += gridDim.x * tile) {{");
    if many {
        line!(out, "if (first + {} * apart < n) {{", unroll - 1);
        positions(out, index, pass, unroll, false);
        line!(out, "continue;");
        line!(out, "}}");
    }
    positions(out, index, pass, unroll, true);
    line!(out, "}}");
    if !pass.reductions.is_empty() {
        line!(out, "av_deposit(sums{index}, partials);");
    }
}

/// All loads come first: the compiler cannot know that the stores leave later loads alone, and would
/// otherwise wait for each in turn.
fn positions(out: &mut Writer, index: usize, pass: &Pass, unroll: usize, checked: bool) {
    let ty = pass.ty.in_source();
    let each_position = |out: &mut Writer| {
        line!(out, "#pragma unroll");
        line!(out, "for (int u = 0; u < {unroll}; ++u) {{");
        line!(out, "const u64 i = first + u * apart;");
        if checked {
            line!(out, "if (u > 0 && i >= n) continue;");
        }
    };
    let loads = || pass.nodes.iter().enumerate().filter(|(_, node)| reads_memory(node));
    for (k, _) in loads() {
        line!(out, "{ty} loaded{k}[{unroll}];");
    }
    each_position(out);
    for (k, node) in loads() {
        line!(out, "loaded{k}[u] = {};", value(pass, node));
    }
    line!(out, "}}");
    each_position(out);
    for (k, node) in pass.nodes.iter().enumerate() {
        let text = if reads_memory(node) { format!("loaded{k}[u]") } else { value(pass, node) };
        line!(out, "const {ty} v{k} = {text};");
    }
    for store in &pass.stores {
        let part = if pass.ty.is_complex() && !store.ty.is_complex() { ".re" } else { "" };
        line!(out, "{}[i] = ({})v{}{part};", pointer(store.ty, store.at), store.ty.in_source(), store.value);
    }
    let parts: &[&str] = if pass.ty.is_complex() { &[".re", ".im"] } else { &[""] };
    for (k, reduction) in pass.reductions.iter().enumerate() {
        for part in parts {
            match (reduction.fold, reduction.terms) {
                (Fold::Dot, [a, b]) => line!(out, "sums{index}.r{k}.add(v{a}{part}, v{b}{part});"),
                (_, [a, _]) => line!(out, "sums{index}.r{k}.add(v{a}{part});"),
            }
        }
    }
    line!(out, "}}");
}

fn reads_memory(node: &Node) -> bool {
    !matches!(node, Node::Scalar(_) | Node::Apply(..))
}

/// The expression for a node at position `i`.
fn value(pass: &Pass, node: &Node) -> String {
    let ty = pass.ty.in_source();
    let typed = |at| pointer(pass.ty, at);
    match *node {
        Node::Scalar([real, imaginary]) if pass.ty.is_complex() => format!("{ty}(s{real}, s{imaginary})"),
        Node::Scalar([var, _]) => format!("({ty})s{var}"),
        Node::Apply(op, operands) => arith(op, pass.ty, operands.map(|operand| format!("v{operand}"))),
        Node::Load { at, ty: stored } => format!("({ty}){}[i]", pointer(stored, at)),
        Node::Gather { indices, source } => format!("{}[((const u32*)a.w[{indices}])[i]]", typed(source.at)),
        Node::Product { pattern, values, x } => {
            format!("av_product((const u32*)a.w[{}], {}, {}, i)", pattern.at, typed(values.at), typed(x.at))
        }
        Node::Combine { columns: Columns { at, stride, count }, weights } => {
            format!("av_combine({}, a.w[{stride}], (u32)a.w[{count}], {}, i)", typed(at), typed(weights))
        }
    }
}

pub(super) fn collect(out: &mut Writer, index: usize, pass: &Pass) {
    line!(out, "av_collect(sums{index}, partials);");
    for (k, reduction) in pass.reductions.iter().enumerate() {
        match reduction.sink {
            Sink::Var(var) => line!(out, "s{var} = sums{index}.r{k}.value();"),
            Sink::Partial(at) => line!(out, "if (leader) av_save_partial(sums{index}.r{k}, a.w[{at}]);"),
        }
    }
}
