//! A first set-up needs some thirty kernels, and each takes a GPU's compiler a tenth of a second. One after another,
//! they would be all that a new user sees. A kernel that is missing here only costs that time.

use std::sync::Arc;

use super::kernels as amg;
use crate::{
    Element, Queue, Result,
    primitives::{Compiled, kernels as primitives},
    sparse::kernels as sparse,
};

type Compile = fn(&Queue, &[usize]) -> Result<Compiled>;

/// Compiles on the context's threads what a hierarchy needs that has blocks of `b` and `m` modes, once.
pub(super) fn compile_side_by_side<S: Element>(queue: &Queue, b: usize, m: usize) -> Result<()> {
    if queue.device().runs_on_host() {
        return Ok(());
    }
    let compile_all = || {
        queue.device().threads.map(needed::<S>(b, m).into_iter(), |(compile, sizes)| compile(queue, &sizes))?;
        Ok(Arc::new(()) as Compiled)
    };
    queue.shared().kernels.typed(("multigrid", [size_of::<S>(), b, m][..].into()), compile_all).map(drop)
}

/// Those that take longest come first.
fn needed<S: Element>(b: usize, m: usize) -> Vec<(Compile, Vec<usize>)> {
    let mut all: Vec<(Compile, Vec<usize>)> = vec![(sparse::compile_merge_rows, vec![])];
    // The nodes of all levels but the finest have `m` unknowns.
    for b in [b].into_iter().chain((m != b).then_some(m)) {
        all.extend([
            (amg::compile_bound_rows::<S> as Compile, vec![b]),
            (amg::compile_split_diagonal, vec![b]),
            (amg::compile_measure_couplings, vec![b, m]),
            (amg::compile_factor_modes, vec![b, m]),
            (amg::compile_smooth_prolongation::<S>, vec![b, m]),
            (amg::compile_tie_down::<S>, vec![b, m]),
            (amg::compile_scale_restriction::<S>, vec![b, m]),
            (sparse::compile_multiply_matrices::<f64, S>, vec![b, b, m]),
            (sparse::compile_multiply_matrices::<S, f64>, vec![m, b, m]),
            (sparse::compile_transpose_values::<S>, vec![b, m]),
            (sparse::compile_multiply::<S, f64>, vec![b, b]),
        ]);
    }
    if m != b {
        all.extend([[b, m], [m, b]].map(|sizes| (sparse::compile_multiply::<S, f64> as Compile, sizes.into())));
    }
    all.push((sparse::compile_multiply::<f64, f64>, vec![m, m]));
    all.extend([(amg::compile_write_dense as Compile, vec![m]), (amg::compile_multiply_nodes::<f64>, vec![b])]);
    let without_sizes: [Compile; 17] = [
        amg::compile_count_nonzeros,
        primitives::compile_sum_tiles,
        primitives::compile_scan_tiles,
        primitives::compile_sort_runs,
        primitives::compile_merge_runs,
        sparse::compile_count_columns,
        sparse::compile_list_rows,
        amg::compile_vote_on_units,
        amg::compile_vote_on_symmetry,
        amg::compile_constant_modes,
        amg::compile_link_nodes,
        amg::compile_spread_states,
        amg::compile_choose_roots,
        amg::compile_join_roots,
        amg::compile_number_aggregates,
        amg::compile_target_entries,
        primitives::compile_cut_rows,
    ];
    all.extend(without_sizes.map(|compile| (compile, vec![])));
    all
}
