//! Cuts the graph of a matrix or a mesh with METIS.

use std::fmt::Display;

use ambivec::{CsrMatrix, Error, ErrorKind, Number, Result};
use metis::Idx;

use crate::progress::Progress;

/// With fewer vertices for each part, METIS may run out of them as it bisects, and then complains on stdout.
const FEWEST_VERTICES: usize = 32;
/// For the same reason, a vertex weighs at most this many times the median.
const HEAVIEST: usize = 8;
/// The work on the vectors for one row, in entries of the matrix.
const ROW_WEIGHT: usize = 8;

/// A new numbering, in which each rank has a run. Within a run the old order is kept.
pub struct Parts {
    /// The old number of each new one.
    pub old: Vec<usize>,
    /// Where each rank's run starts, and lastly the length.
    pub starts: Vec<usize>,
}

impl Parts {
    fn new(owners: &[Idx], ranks: usize) -> Self {
        let mut old: Vec<usize> = (0..owners.len()).collect();
        old.sort_by_key(|&item| owners[item]);
        let starts = (0..=ranks).map(|rank| old.partition_point(|&item| (owners[item] as usize) < rank)).collect();
        Self { old, starts }
    }
}

fn failure(kind: ErrorKind, why: impl Display) -> Error {
    Error::new(kind, format!("METIS cannot partition this: {why}; try --partition in-order"))
}

fn from_metis(error: impl Into<metis::Error>) -> Error {
    match error.into() {
        metis::Error::Memory => failure(ErrorKind::OutOfMemory, "out of host memory"),
        other => failure(ErrorKind::InvalidInput, other),
    }
}

fn index(count: usize) -> Result<Idx> {
    count.try_into().map_err(|_| failure(ErrorKind::InvalidInput, "the graph is too large for its 32-bit indices"))
}

/// The owner of each vertex of a symmetric graph without loops.
fn cut(starts: &[Idx], neighbours: &[Idx], weights: Option<&[Idx]>, ranks: usize) -> Result<Vec<Idx>> {
    let mut owners = vec![0; starts.len() - 1];
    let graph = metis::Graph::new(1, index(ranks)?, starts, neighbours).map_err(from_metis)?;
    weights.into_iter().fold(graph, metis::Graph::set_vwgt).part_kway(&mut owners).map_err(from_metis)?;
    Ok(owners)
}

/// Shares out the nodes of a square matrix, which are groups of `block` rows. None if they are too few to be worth it.
pub fn of_matrix(matrix: &CsrMatrix<impl Number>, block: usize, ranks: usize) -> Result<Option<Parts>> {
    let nodes = matrix.rows() / block;
    if nodes < FEWEST_VERTICES * ranks {
        return Ok(None);
    }
    let _progress = Progress::start("partitioning");
    let (starts, neighbours) = node_graph(matrix, block)?;
    let owners = cut(&starts, &neighbours, Some(&node_weights(matrix, block)), ranks)?;
    Ok(Some(Parts::new(&owners, ranks)))
}

/// Where each node's neighbours start, and those. An entry in either triangle makes two nodes neighbours.
fn node_graph(matrix: &CsrMatrix<impl Number>, block: usize) -> Result<(Vec<Idx>, Vec<Idx>)> {
    let nodes = index(matrix.rows() / block)? as usize;
    let mut starts = vec![0];
    let mut named: Vec<Idx> = Vec::new();
    let mut list = Vec::new();
    for node in 0..nodes {
        let columns = (node * block..(node + 1) * block).flat_map(|row| matrix.row(row));
        list.extend(columns.map(|(column, _)| (column / block) as Idx).filter(|&other| other as usize != node));
        list.sort_unstable();
        list.dedup();
        named.append(&mut list);
        starts.push(index(named.len())?);
    }
    let of = |node: Idx| &named[starts[node as usize] as usize..starts[node as usize + 1] as usize];
    let mirrored = (0..nodes as Idx).flat_map(|node| of(node).iter().map(move |&other| (other, node)));
    let mut missing: Vec<_> = mirrored.filter(|(node, other)| of(*node).binary_search(other).is_err()).collect();
    if missing.is_empty() {
        return Ok((starts, named));
    }
    missing.sort_unstable();
    let mut missing = missing.into_iter().peekable();
    let (mut all_starts, mut all) = (vec![0], Vec::with_capacity(named.len() + missing.len()));
    for node in 0..nodes as Idx {
        all.extend(of(node));
        all.extend(std::iter::from_fn(|| missing.next_if(|edge| edge.0 == node)).map(|edge| edge.1));
        all_starts.push(index(all.len())?);
    }
    Ok((all_starts, all))
}

/// The work of each node in an iteration, scaled so that METIS can add it up.
fn node_weights(matrix: &CsrMatrix<impl Number>, block: usize) -> Vec<Idx> {
    let of_node = |first: usize| (first..first + block).map(|row| matrix.row(row).len() + ROW_WEIGHT).sum();
    let work: Vec<usize> = (0..matrix.rows()).step_by(block).map(of_node).collect();
    let most = HEAVIEST * *work.clone().select_nth_unstable(work.len() / 2).1;
    let unit = work.iter().sum::<usize>().div_ceil(1 << 29);
    work.iter().map(|&work| work.min(most).div_ceil(unit) as Idx).collect()
}

/// Shares out cells, given by their corners among so many `points`. None if they are too few to be worth it.
pub fn of_mesh<'a>(
    cells: impl ExactSizeIterator<Item = &'a [u32]>,
    points: usize,
    dimension: usize,
    ranks: usize,
) -> Result<Option<Parts>> {
    let mut owners = vec![0; cells.len()];
    // Points that are no cell's corner would count as work, so the corners get numbers of their own.
    let mut numbers: Vec<Option<Idx>> = vec![None; points];
    let (mut starts, mut corners, mut count) = (vec![0], Vec::new(), 0);
    for cell in cells {
        for &corner in cell {
            corners.push(*numbers[corner as usize].get_or_insert_with(|| (count, count += 1).0));
        }
        starts.push(index(corners.len())?);
    }
    let count = count as usize;
    if count.min(owners.len()) < FEWEST_VERTICES * ranks {
        return Ok(None);
    }
    // The smaller graph is the quicker to cut: that of the corners for simplices, and of the cells for hexahedra.
    if count < owners.len() {
        let mesh = metis::Mesh::new(index(ranks)?, &starts, &corners).map_err(from_metis)?;
        mesh.part_nodal(&mut owners, &mut vec![0; count]).map_err(from_metis)?;
    } else {
        let dual = metis::mesh_to_dual(&starts, &corners, dimension as Idx).map_err(from_metis)?;
        owners = cut(dual.xadj(), dual.adjncy(), None, ranks)?;
    }
    Ok(Some(Parts::new(&owners, ranks)))
}
