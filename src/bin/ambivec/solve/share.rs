//! Gives each of several ranks its rows of a system.

use std::{ops::Range, path::Path};

use ambivec::{
    CsrMatrix, Result,
    dist::{DistCsr, Ranks},
};

use super::{Args, FileOrder, Input, Loaded, RightHandSides, unknowns::Tables, warn_if_triangular};
use crate::{
    job::Job,
    krylov::System,
    model,
    number::Double,
    partition::{
        Method, Quality, equal_runs,
        graph::{self, Parts},
    },
    progress::Progress,
};

/// How the ranks number the rows: rank 0 has the first run, rank 1 the next, and so on. The rows of a node stay
/// together. After a cut of the graph, only rank 0 knows it.
struct Numbering {
    /// Each rank's first row, and lastly the number of rows.
    starts: Vec<usize>,
    order: FileOrder,
}

impl Numbering {
    fn in_order(ranks: &Ranks, rows: usize, block: usize) -> Self {
        Self::of_nodes(Parts { old: Vec::new(), starts: equal_runs(rows / block, ranks.size()) }, block)
    }

    fn of_nodes(Parts { old, starts }: Parts, block: usize) -> Self {
        let rows = old.iter().flat_map(|node| node * block..(node + 1) * block).collect();
        Self { starts: starts.iter().map(|node| node * block).collect(), order: FileOrder(rows) }
    }

    fn rows_of(&self, rank: usize) -> Range<usize> {
        self.starts[rank]..self.starts[rank + 1]
    }

    /// Collective. This rank's rows of rank 0's table, which has `width` entries in a row and is in the file's order.
    fn scatter<T: Double>(&self, ranks: &Ranks, table: &[T], width: usize) -> Result<Vec<T>> {
        let of_row = |row: usize| &table[self.order.row(row) * width..][..width];
        ranks.scatter_with(|rank| Ok(self.rows_of(rank).flat_map(of_row).copied().collect()))
    }
}

/// A rank's rows, with what rank 0 has read of the unknowns.
struct Share<T> {
    rows: DistCsr<T>,
    method: Method,
    numbering: Numbering,
    tables: Tables,
}

/// Collective. Only rank 0 opens files.
pub fn load<T: Double>(
    job: &Job,
    ranks: &Ranks,
    args: &Args,
    method: Method,
    file: Option<Input<'_>>,
) -> Result<Loaded<T>> {
    let Share { rows, method, numbering, tables } = match (method, &args.matrix) {
        (Method::Graph, _) => by_graph(job, ranks, args, file)?,
        (Method::InOrder, Some(path)) => streamed(job, ranks, args, path, file)?,
        (Method::InOrder, None) => built_in(job, ranks, args)?,
    };
    let own = rows.owned_range();
    let count = (own.end - own.start) as usize;
    let columns = (0..count).flat_map(|row| rows.row(row)).map(|(column, _)| column);
    let ghosts: rustc_hash::FxHashSet<u64> = columns.filter(|column| !own.contains(column)).collect();
    let quality = Quality::new(ranks, method, count, ghosts.len())?;
    let mut system = System::distributed(&rows)?;
    drop(rows);

    let read = |path| -> Result<_> {
        let whole = job.on_root(|| RightHandSides::read(&job.context, path, system.rows))?.unwrap_or_default();
        let count = job.sum(whole.count)?;
        let is_split = job.on_any_rank(whole.is_split)?;
        Ok(RightHandSides { count, is_split, entries: numbering.scatter(ranks, &whole.entries, count)? })
    };
    let rhs = args.rhs.as_deref().map(read).transpose()?;
    let tables = tables.share(|table, width| numbering.scatter(ranks, table, width))?;
    system.unknowns = job.agree(tables.on_device(&job.context))?;
    Ok(Loaded { system, rhs, quality: Some(quality), order: numbering.order })
}

/// Rank 0 reads the whole matrix, cuts its graph, and sends the rows out.
fn by_graph<T: Double>(job: &Job, ranks: &Ranks, args: &Args, file: Option<Input<'_>>) -> Result<Share<T>> {
    let whole = job.on_root(|| args.whole_matrix(&job.context, file))?;
    let whole = whole.map_or_else(|| CsrMatrix::from_triplets(0, 0, []), Ok)?;
    let of_row = |i: usize| whole.row(i).map(move |(j, value)| (i as u64, j as u64, value));
    warn_if_triangular(job, || (0..whole.rows()).flat_map(of_row))?;
    let tables = args.unknowns.read_on_root(job, ranks, whole.rows())?;
    let block = tables.block();
    let (method, numbering) = match job.on_root(|| graph::of_matrix(&whole, block, ranks.size()))?.flatten() {
        Some(parts) => (Method::Graph, Numbering::of_nodes(parts, block)),
        None => (Method::InOrder, Numbering::in_order(ranks, whole.rows(), block)),
    };

    let _progress = Progress::start("sending the rows");
    let mut renumbered = vec![0; whole.rows()];
    (0..whole.rows()).for_each(|row| renumbered[numbering.order.row(row)] = row as u64);
    let rows_of = |rank: usize| numbering.rows_of(rank).map(|row| whole.row(numbering.order.row(row)));
    let starts = ranks.scatter_with(|rank| {
        let ends = rows_of(rank).scan(0, |end, row| {
            *end += row.len();
            Some(*end)
        });
        Ok([0].into_iter().chain(ends).collect())
    })?;
    let columns = ranks.scatter_with(|rank| Ok(rows_of(rank).flatten().map(|(j, _)| renumbered[j]).collect()))?;
    let values = ranks.scatter_with(|rank| Ok(rows_of(rank).flatten().map(|(_, value)| value).collect()))?;
    drop(whole);
    Ok(Share { rows: DistCsr::new(ranks, &starts, &columns, &values)?, method, numbering, tables })
}

/// Rank 0 passes the entries on as it reads them, so that no rank holds the whole matrix.
fn streamed<T: Double>(
    job: &Job,
    ranks: &Ranks,
    args: &Args,
    path: &Path,
    file: Option<Input<'_>>,
) -> Result<Share<T>> {
    let (source, progress) = file.map(|file| (file.source, file.progress)).unzip();
    let read = DistCsr::read(ranks, source).map_err(|error| error.during(path.display()))?;
    drop(progress);
    warn_if_triangular(job, || entries(&read))?;
    let total = job.sum(read.owned_range().count())?;
    let tables = args.unknowns.read_on_root(job, ranks, total)?;
    let numbering = Numbering::in_order(ranks, total, tables.block());
    // The rows were dealt out before the size of a node was known.
    let rows = if tables.block() == 1 {
        read
    } else {
        DistCsr::from_triplets(ranks, numbering.rows_of(ranks.rank()).len(), entries(&read))?
    };
    Ok(Share { rows, method: Method::InOrder, numbering, tables })
}

/// Each rank assembles its own rows.
fn built_in<T: Double>(job: &Job, ranks: &Ranks, args: &Args) -> Result<Share<T>> {
    let total = model::unknowns(args.size())?;
    let tables = args.unknowns.read_on_root(job, ranks, total)?;
    let numbering = Numbering::in_order(ranks, total, tables.block());
    let own = numbering.rows_of(ranks.rank());
    let entries = ranks.agree(model::entries(args.size(), own.clone()))?;
    let rows =
        DistCsr::from_triplets(ranks, own.len(), entries.map(|(i, j, value)| (i as u64, j as u64, T::from(value))))?;
    Ok(Share { rows, method: Method::InOrder, numbering, tables })
}

fn entries<T: Double>(rows: &DistCsr<T>) -> impl Iterator<Item = (u64, u64, T)> {
    rows.owned_range().enumerate().flat_map(|(local, i)| rows.row(local).map(move |(j, value)| (i, j, value)))
}
