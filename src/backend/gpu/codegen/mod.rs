//! Turns a [`Kernel`] into source text that both CUDA's and HIP's run-time compilers take.
//!
//! Every thread holds all scalar variables and computes them alike. A kernel of one sweep is finished by
//! whichever block ends last. A whole loop is a cooperative launch, with a barrier after each sweep.

mod geometry;
mod pass;
mod user;
mod writer;

pub(crate) use geometry::{BLAS_RESULT, BLOCK, Grid, SCRATCH_BYTES, cooperative, whole_loop_bytes};
pub(crate) use user::{user_entry, user_source};

use super::{Vendor, kernels};
use crate::{
    element::Dtype,
    ir::{Arith, Blas, Columns, Kernel, Node, Output, Project, Scatter, Step, Total, sliced, status},
};
use writer::{Writer, arith, line, pointer};

/// What the source must know of the device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub vendor: Vendor,
    /// Lanes in a wavefront: 32 or 64.
    pub wave: u32,
    pub processors: u32,
}

/// The name of the kernel's entry point.
pub(crate) fn entry(kernel: &Kernel) -> String {
    format!("ambivec_{}", kernel.name)
}

/// The complete source. With `shortcut`, the kernel first looks at the result that BLAS left in the
/// scratch memory, and does its own reduction only if that may have overflowed or underflowed.
pub(crate) fn source(kernel: &Kernel, target: &Target, shortcut: bool) -> String {
    let mut out = Writer::default();
    headers(&mut out, kernel, target);
    line!(out, "struct Words {{ u64 w[{}]; }};", kernel.words.max(1));
    for (index, step) in kernel.steps.iter().enumerate() {
        if let Step::Pass(pass) = step {
            pass::declare_sums(&mut out, index, pass, kernel.reproducible);
        }
    }
    let bounds = geometry::launch_bounds(kernel, target);
    let name = entry(kernel);
    line!(out, "extern \"C\" __global__ void __launch_bounds__({bounds}) {name}(Words a, AvScratch* scratch) {{");
    line!(out, "av_await_turn();");
    line!(out, "bool leader = blockIdx.x == 0 && threadIdx.x == 0;");
    line!(out, "u64* partials = scratch->partials;");
    line!(out, "u32 reason = 0;");
    for var in 0..kernel.vars {
        line!(out, "double s{var} = 0;");
    }
    for input in &kernel.inputs {
        line!(out, "s{} = av_input(a.w[{}], a.w[{}]);", input.var, input.cell, input.value);
    }
    if let Some(at) = kernel.status {
        line!(out, "double* status = (double*)a.w[{at}];");
        line!(out, "double iterations = status[{}];", status::ITERATIONS);
        line!(out, "if (status[{}] != 0) return;", status::REASON);
    }
    if shortcut {
        adopt_blas_result(&mut out, kernel);
    }
    steps(&mut out, kernel);
    write_back(&mut out, kernel);
    line!(out, "}}");
    out.finish()
}

fn headers(out: &mut Writer, kernel: &Kernel, target: &Target) {
    let defines = [
        ("CUDA", usize::from(target.vendor == Vendor::Cuda)),
        ("WAVE", target.wave as usize),
        ("BLOCK", BLOCK as usize),
        ("WHOLE_LOOP", usize::from(cooperative(kernel))),
        ("PARTIAL_WORDS", geometry::PARTIAL_WORDS),
        ("BANDS", geometry::bands_in_flight(kernel)),
        ("DIAGONAL", sliced::DIAGONAL as usize),
        ("NARROW", sliced::NARROW as usize),
    ];
    for (name, value) in defines {
        line!(out, "#define AV_{name} {value}");
    }
    out.verbatim(kernels::PRELUDE);
    let is_of_parts = |op: &Arith| matches!(op, Arith::Modulus | Arith::RealQuotient);
    let is_complex = |step: &Step| match step {
        _ if step.ty().is_some_and(Dtype::is_complex) => true,
        Step::Pass(pass) => pass.nodes.iter().any(|node| matches!(node, Node::Apply(op, _) if is_of_parts(op))),
        Step::Compute { op, .. } => is_of_parts(op),
        _ => false,
    };
    if kernel.steps.iter().any(is_complex) {
        out.verbatim(kernels::COMPLEX);
    }
    out.verbatim(kernels::ACCUMULATE);
    out.verbatim(kernels::GRID);
    if kernel.nodes().any(|node| matches!(node, Node::Product { .. })) {
        out.verbatim(kernels::SLICED);
    }
    let has = |wanted: fn(&Step) -> bool| kernel.steps.iter().any(wanted);
    if kernel.nodes().any(|node| matches!(node, Node::Combine { .. })) || has(|step| matches!(step, Step::Project(_))) {
        out.verbatim(kernels::COLUMNS);
    }
    if has(|step| matches!(step, Step::Scatter(_))) {
        out.verbatim(kernels::SCATTER);
    }
}

fn adopt_blas_result(out: &mut Writer, kernel: &Kernel) {
    let Some(Step::Pass(pass)) = kernel.steps.first() else { return };
    // Above these sizes, whatever underflowed in the element type is too small to matter.
    let least = match (kernel.blas, pass.ty.is_single()) {
        (Some(Blas::Norm { .. }), false) => "1e-140",
        (Some(Blas::Norm { .. }), true) => "1e-10",
        (_, false) => "0",
        (_, true) => "1e-20",
    };
    line!(out, "double size = 0;");
    for (part, Output { var, .. }) in kernel.outputs.iter().enumerate() {
        line!(out, "s{var} = ((const {}*)scratch->blas_result)[{part}];", pass.ty.part().in_source());
        line!(out, "size += fabs(s{var});");
    }
    line!(out, "if (size >= {least} && size <= 0x1.fffffffffffffp1023) {{");
    write_back(out, kernel);
    line!(out, "return;");
    line!(out, "}}");
}

fn steps(out: &mut Writer, kernel: &Kernel) {
    let whole_loop = cooperative(kernel);
    match kernel.repeat {
        Some(rounds) => line!(out, "for (u64 round = 0; round < a.w[{rounds}] && !reason; ++round) {{"),
        None => line!(out, "{{"),
    }
    for (index, step) in kernel.steps.iter().enumerate() {
        if step.extent().is_none() {
            line!(out, "if (!reason) {{ {} }}", scalar_step(step, kernel.reproducible));
            continue;
        }
        if let Step::Pass(pass) = step {
            pass::start_sums(out, index, pass);
        }
        line!(out, "if (!reason) {{");
        sweep(out, kernel, index, step);
        if whole_loop {
            line!(out, "av_grid_barrier(scratch);");
        } else if geometry::has_last_block(kernel) {
            // Blocks are counted even after a stop, so that no result is written while one still starts.
            line!(out, "}}");
            line!(out, "if (!av_last_block(scratch)) return;");
            line!(out, "leader = threadIdx.x == 0;");
            line!(out, "if (!reason) {{");
        }
        finish_sweep(out, index, step, whole_loop);
        line!(out, "}}");
    }
    line!(out, "}}");
    if whole_loop {
        line!(out, "av_grid_barrier(scratch);");
    }
}

fn scalar_step(step: &Step, reproducible: bool) -> String {
    match *step {
        Step::Compute { var, op, operands } => {
            format!("s{var} = {};", arith(op, Dtype::F64, operands.map(|operand| format!("s{operand}"))))
        }
        Step::Total(Total { var, fold, at, first, count, stride }) => {
            format!(
                "s{var} = av_total<{}>(a.w[{at}], {first}, {count}, {stride});",
                pass::accumulator(fold, reproducible)
            )
        }
        Step::Begin => "iterations += 1;".into(),
        Step::Report(var) => {
            format!("if (leader) status[{} + ((u64)iterations - 1) % {}] = s{var};", status::HEADER, status::HISTORY)
        }
        Step::Stop { when, reason } => format!("if (s{when} != 0) reason = {reason}u;"),
        Step::Pass(_) | Step::Scatter(_) | Step::Project(_) => String::new(),
    }
}

fn sweep(out: &mut Writer, kernel: &Kernel, index: usize, step: &Step) {
    match step {
        Step::Pass(pass) => pass::sweep(out, index, pass, geometry::positions_per_thread(kernel, step)),
        Step::Scatter(scatter @ Scatter { table, groups, .. }) => {
            let ty = scatter.ty.in_source();
            let [source, target] = [scatter.source.at, scatter.target.at].map(|at| pointer(scatter.ty, at));
            let combined = match scatter.combine {
                Some(op) => arith(op, scatter.ty, ["old", "term", "old"].map(String::from)),
                None => "term".into(),
            };
            let combine = format!("[]({ty} old, {ty} term) {{ return {combined}; }}");
            line!(out, "av_scatter((const u32*)a.w[{}], a.w[{groups}], {source}, {target}, {combine});", table.at);
        }
        Step::Project(project) => {
            let [columns, x] = [project.columns.at, project.x].map(|at| pointer(project.ty, at));
            let Project { len, columns: Columns { stride, count, .. }, .. } = project;
            let parts = project.ty.parts();
            line!(out, "av_project<{parts}>({columns}, a.w[{stride}], (u32)a.w[{count}], {x}, a.w[{len}], partials);");
        }
        _ => {}
    }
}

/// What follows a sweep once all blocks have done it.
fn finish_sweep(out: &mut Writer, index: usize, step: &Step, whole_loop: bool) {
    match step {
        Step::Pass(pass) if !pass.reductions.is_empty() => {
            pass::collect(out, index, pass);
            if whole_loop {
                // A fast block may write its next partial while a slow one still reads, so two halves alternate.
                let offset = "partials == scratch->partials ? AV_PARTIAL_WORDS / 2 : 0";
                line!(out, "partials = scratch->partials + ({offset});");
            }
        }
        Step::Project(project) => {
            let count = project.columns.count;
            let (results, parts) = (pointer(project.ty.part(), project.out), project.ty.parts());
            let finish = format!("av_finish_projection((u32)a.w[{count}], {parts}, partials, {results});");
            if whole_loop {
                line!(out, "if (blockIdx.x == 0) {finish}");
                line!(out, "av_grid_barrier(scratch);");
            } else {
                line!(out, "{finish}");
            }
        }
        _ => {}
    }
}

fn write_back(out: &mut Writer, kernel: &Kernel) {
    line!(out, "if (leader) {{");
    for output in &kernel.outputs {
        if let Some(mailbox) = output.mailbox {
            line!(out, "av_mail(a.w[{}], a.w[{}], s{});", mailbox.at, mailbox.tag, output.var);
        }
        line!(out, "*(double*)a.w[{}] = s{};", output.cell, output.var);
    }
    if kernel.writes_status() {
        line!(out, "status[{}] = reason;", status::REASON);
        line!(out, "status[{}] = iterations;", status::ITERATIONS);
    }
    line!(out, "}}");
}
