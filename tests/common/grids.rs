//! Systems on regular grids.

use ambivec::Complex;

pub type Triplets = Vec<(usize, usize, f64)>;

/// The points of a grid, last axis fastest.
pub fn points(sides: &[usize]) -> Vec<Vec<usize>> {
    let grow = |points: Vec<Vec<usize>>, &side: &usize| {
        points.iter().flat_map(|p| (0..side).map(|k| [&p[..], &[k]].concat())).collect()
    };
    sides.iter().fold(vec![vec![]], grow)
}

/// Each pair of points that touch, diagonals included, and a point with itself.
pub fn neighbours(sides: &[usize]) -> Vec<(usize, usize, Vec<f64>)> {
    let mut pairs = Vec::new();
    let steps = points(&vec![3; sides.len()]);
    for (i, point) in points(sides).iter().enumerate() {
        for step in &steps {
            let at = |j: Option<usize>, k: usize| {
                Some(j? * sides[k] + (point[k] + step[k]).checked_sub(1).filter(|at| *at < sides[k])?)
            };
            pairs.extend(
                (0..sides.len()).fold(Some(0), at).map(|j| (i, j, step.iter().map(|&k| k as f64 - 1.0).collect())),
            );
        }
    }
    pairs
}

/// Bars between neighbours, whose null space would be the rigid-body modes if one end were not held by springs.
pub fn truss(sides: &[usize]) -> (Triplets, Vec<f64>) {
    let d = sides.len();
    let held = sides[1..].iter().product::<usize>() * d;
    let mut triplets: Triplets = (0..held).map(|i| (i, i, 1.0)).collect();
    for (i, j, bar) in neighbours(sides).into_iter().filter(|(i, j, _)| i != j) {
        let square: f64 = bar.iter().map(|x| x * x).sum();
        for (a, b) in (0..d * d).map(|k| (k / d, k % d)) {
            let stiffness = bar[a] * bar[b] / (square * square);
            triplets.extend([(i * d + a, i * d + b, stiffness), (i * d + a, j * d + b, -stiffness)]);
        }
    }
    (triplets, points(sides).concat().iter().map(|&x| x as f64 + 1e6).collect())
}

/// Multilinear elements with these sides, fixed all round.
pub fn diffusion(sides: &[usize], steps: &[f64]) -> Triplets {
    let entry = |step: &[f64]| -> f64 {
        let mass = |k: usize| steps[k] * if step[k] == 0.0 { 4.0 } else { 1.0 };
        let stiffness = |k: usize| (if step[k] == 0.0 { 2.0 } else { -1.0 }) / steps[k];
        (0..step.len()).map(|k| stiffness(k) / mass(k)).sum::<f64>() * (0..step.len()).map(mass).product::<f64>()
    };
    neighbours(sides).into_iter().map(|(i, j, step)| (i, j, entry(&step))).collect()
}

/// Bilinear diffusion on a square, with an upwind term along a slant.
pub fn convection(side: usize, wind: f64) -> Triplets {
    let upwind = |i: usize| [1, side].map(|step| i.checked_sub(step).filter(|_| step > 1 || !i.is_multiple_of(side)));
    let transport = (0..side * side)
        .flat_map(|i| upwind(i).into_iter().flatten().map(move |j| (i, j, -wind)).chain([(i, i, 2.0 * wind)]));
    diffusion(&[side, side], &[1.0, 1.0]).into_iter().chain(transport).collect()
}

/// Stokes flow in a closed square on a staggered grid, and how many velocities come before the pressures. The pressures'
/// own block is zero, and they are fixed only up to a constant.
pub fn stokes(side: usize) -> (Triplets, usize) {
    let faces = (side - 1) * side;
    let mut triplets = Triplets::new();
    for (axis, face) in (0..2 * faces).map(|k| (k / faces, k % faces)) {
        let (row, along, across) = (axis * faces + face, face / side, face % side);
        triplets.push((row, row, if across == 0 || across == side - 1 { 5.0 } else { 4.0 }));
        for before in [(across > 0).then(|| row - 1), (along > 0).then(|| row - side)].into_iter().flatten() {
            triplets.extend([(row, before, -1.0), (before, row, -1.0)]);
        }
        for (along, sign) in [(along, 1.0), (along + 1, -1.0)] {
            let cell = 2 * faces + if axis == 0 { along * side + across } else { across * side + along };
            triplets.extend([(row, cell, sign), (cell, row, sign)]);
        }
    }
    (triplets, 2 * faces)
}

/// Diffusion on a square with `shift` on its diagonal, and with `upper` and `lower` as factors on either side of that.
pub fn waves(side: usize, shift: Complex<f64>, [upper, lower]: [Complex<f64>; 2]) -> Vec<(usize, usize, Complex<f64>)> {
    let entry = |(i, j, value): (usize, usize, f64)| match i.cmp(&j) {
        std::cmp::Ordering::Less => (i, j, upper * value),
        std::cmp::Ordering::Equal => (i, j, value * (1.0 + shift)),
        std::cmp::Ordering::Greater => (i, j, lower * value),
    };
    diffusion(&[side; 2], &[1.0; 2]).into_iter().map(entry).collect()
}
