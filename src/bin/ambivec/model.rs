//! The built-in problem: steady diffusion through a box of varied material.

use ambivec::{CsrMatrix, Error, ErrorKind, Result};

/// The sides of the box. In a cube, nodes that share an edge would couple with a weight of exactly zero.
const SIDES: [f64; 3] = [1.0, 0.9, 0.8];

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

/// The conductivity of each cell, x fastest: smooth, and between 0.1 and 1.9.
fn conductivities(cells: usize) -> Vec<f64> {
    let wave = |frequency: f64| -> Vec<f64> {
        (0..cells).map(|cell| (frequency * (cell as f64 + 0.5) / cells as f64).sin()).collect()
    };
    let (xs, ys, zs) = (wave(7.0), wave(5.0), wave(3.0));
    let mut all = Vec::with_capacity(cells.pow(3));
    for z in &zs {
        for y in &ys {
            all.extend(xs.iter().map(|x| 1.0 + 0.9 * x * y * z));
        }
    }
    all
}

fn room_for<V>(len: usize) -> Result<Vec<V>> {
    let mut array = Vec::new();
    let lack = |_| Error::new(ErrorKind::OutOfMemory, format!("out of host memory for a matrix of {len} entries"));
    array.try_reserve_exact(len).map_err(lack)?;
    Ok(array)
}

/// The matrix of `-div(k grad u) = f` with trilinear elements and `u = 0` on the boundary.
///
/// The unknowns are the `n^3` interior nodes, x fastest. Each couples with up to 27, and the matrix is
/// positive definite and exactly symmetric.
pub fn diffusion(n: usize) -> Result<CsrMatrix<f64>> {
    let Some(rows) = n.checked_pow(3).filter(|&rows| u32::try_from(rows).is_ok()) else {
        return Err(Error::new(ErrorKind::InvalidInput, format!("{n}^3 unknowns are more than a matrix can have")));
    };
    let entries = (3 * n).saturating_sub(2).pow(3);
    let (mut columns, mut values, mut starts) = (room_for(entries)?, room_for(entries)?, room_for(rows + 1)?);
    let cells = n + 1;
    let (stiffness, k) = (cell_stiffness(SIDES.map(|side| side / cells as f64)), conductivities(cells));
    // Node i lies between the cells i and i + 1, so two nodes share the cells from the later one to just
    // after the earlier one.
    let near = |i: usize| (i.saturating_sub(1)..n.min(i + 2)).map(move |j| (j, i.max(j)..i.min(j) + 2));
    starts.push(0);
    for row in 0..rows {
        let (x, y, z) = (row % n, row / n % n, row / n / n);
        for (to_z, shared_z) in near(z) {
            for (to_y, shared_y) in near(y) {
                let mut along_x = [0.0; 2];
                for cell_z in shared_z.clone() {
                    for cell_y in shared_y.clone() {
                        let first = (cell_z * cells + cell_y) * cells + x;
                        along_x = [along_x[0] + k[first], along_x[1] + k[first + 1]];
                    }
                }
                for (to_x, shared_x) in near(x) {
                    let differ = usize::from(to_x != x) | usize::from(to_y != y) << 1 | usize::from(to_z != z) << 2;
                    columns.push((to_z * n + to_y) * n + to_x);
                    values.push(stiffness[differ] * shared_x.map(|cell| along_x[cell - x]).sum::<f64>());
                }
            }
        }
        starts.push(columns.len());
    }
    CsrMatrix::new(rows, rows, &starts, &columns, &values)
}
