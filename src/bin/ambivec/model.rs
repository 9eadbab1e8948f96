//! The built-in problem: steady diffusion through a box of varied material.

use std::ops::Range;

use ambivec::{CsrMatrix, Error, ErrorKind, Number, Result};

/// The sides of the box. In a cube, nodes that share an edge would couple with a weight of exactly zero.
const SIDES: [f64; 3] = [1.0, 0.9, 0.8];

/// The largest size whose matrix has fewer than 2^32 entries.
const MAX_SIZE: usize = 542;
/// 27 triplets, a row start and a conductivity.
const BYTES_PER_UNKNOWN: usize = 27 * 16 + 16;

/// The stiffness between two corners of a cell with sides `h` and conductivity 1. Bit `d` of the index
/// says whether the corners differ along axis `d`.
fn cell_stiffness(h: [f64; 3]) -> [f64; 8] {
    std::array::from_fn(|differ| {
        let same = |axis: usize| differ >> axis & 1 == 0;
        let mass = |axis: usize| h[axis] / if same(axis) { 3.0 } else { 6.0 };
        let slope = |axis: usize| if same(axis) { 1.0 / h[axis] } else { -1.0 / h[axis] };
        (0..3).map(|axis| slope(axis) * mass((axis + 1) % 3) * mass((axis + 2) % 3)).sum()
    })
}

/// The conductivity of each cell in some `layers`, x fastest: smooth, and between 0.1 and 1.9.
fn conductivities(cells: usize, layers: Range<usize>) -> Vec<f64> {
    let wave = |frequency: f64| -> Vec<f64> {
        (0..cells).map(|cell| (frequency * (cell as f64 + 0.5) / cells as f64).sin()).collect()
    };
    let [xs, ys, zs] = [7.0, 5.0, 3.0].map(wave);
    let mut all = Vec::with_capacity(cells.pow(2) * layers.len());
    for z in &zs[layers] {
        for y in &ys {
            all.extend(xs.iter().map(|x| 1.0 + 0.9 * x * y * z));
        }
    }
    all
}

/// The matrix of `-div(k grad u) = f` with trilinear elements and `u = 0` on the boundary.
///
/// The unknowns are the `n^3` interior nodes, x fastest. Each couples with up to 27, and the matrix is
/// positive definite and exactly symmetric.
pub fn diffusion(n: usize) -> Result<CsrMatrix<f64>> {
    diffusion_as(n)
}

/// The same, in any type.
pub fn diffusion_as<T: Number + From<f64>>(n: usize) -> Result<CsrMatrix<T>> {
    let rows = unknowns(n)?;
    CsrMatrix::from_triplets(rows, rows, entries(n, 0..rows)?.map(|(i, j, value)| (i, j, value.into())))
}

pub fn unknowns(n: usize) -> Result<usize> {
    if n > MAX_SIZE {
        return Err(Error::new(ErrorKind::InvalidInput, format!("the size can be at most {MAX_SIZE}, not {n}")));
    }
    Ok(n.pow(3))
}

/// The triplets of some rows of [`diffusion`]. The memory needed is proportional to the number of rows.
pub fn entries(n: usize, rows: Range<usize>) -> Result<impl Iterator<Item = (usize, usize, f64)>> {
    // A trial reservation fails now with a message. Running out bit by bit would get the process killed later.
    let bytes = BYTES_PER_UNKNOWN.saturating_mul(rows.len());
    if std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_err() {
        let gib = bytes as f64 / f64::from(1 << 30);
        let message = format!("out of host memory: {n}^3 unknowns take {gib:.2} GiB to assemble");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    let cells = n + 1;
    let layer = n.pow(2).max(1);
    let lowest = rows.start / layer;
    let highest = rows.end.div_ceil(layer);
    let stiffness = cell_stiffness(SIDES.map(|side| side / cells as f64));
    let k = conductivities(cells, lowest..highest + 1);
    // Along one axis: each neighbour j of node i, with the cells that touch both. Node i lies between the cells i and
    // i + 1.
    let near = move |i: usize| (i.saturating_sub(1)..n.min(i + 2)).map(move |j| (j, i.max(j)..i.min(j) + 2));
    let entries_of = move |row: usize| {
        let x = row % n;
        let y = row / n % n;
        let z = row / n / n;
        let mut entries = Vec::with_capacity(27);
        for (to_z, shared_z) in near(z) {
            for (to_y, shared_y) in near(y) {
                let mut along_x = [0.0; 2];
                for cell_z in shared_z.clone() {
                    for cell_y in shared_y.clone() {
                        let first = ((cell_z - lowest) * cells + cell_y) * cells + x;
                        along_x = [along_x[0] + k[first], along_x[1] + k[first + 1]];
                    }
                }
                for (to_x, shared_x) in near(x) {
                    let differ = usize::from(to_x != x) | usize::from(to_y != y) << 1 | usize::from(to_z != z) << 2;
                    let value = stiffness[differ] * shared_x.map(|cell| along_x[cell - x]).sum::<f64>();
                    entries.push((row, (to_z * n + to_y) * n + to_x, value));
                }
            }
        }
        entries
    };
    Ok(rows.flat_map(entries_of))
}
