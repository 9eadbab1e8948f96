//! `-div(k grad u) = f` on a mesh: its data, its right-hand side, and the error of a solution.

use std::f64::consts::PI;

use ambivec::Result;
use rayon::prelude::*;

use super::{
    basis,
    element::{Element, Map, Mapped},
    invalid,
    mesh::{Mesh, Piece, Shape},
    point::Point,
    space::{Part, Space},
};

/// How many of the cells' results are held at once, before they are summed in order.
const BATCH_NODES: usize = 1 << 20;

pub struct Problem {
    pub mesh: Mesh,
    pub space: Space,
    pub element: Element,
    pub conductivity: Vec<f64>,
    /// The given value of each node that has one.
    pub fixed: Vec<Option<f64>>,
    /// A constant, or none for the source of the [known solution](known).
    pub source: Option<f64>,
}

/// A solution that vanishes around the unit box and is no eigenfunction, and its source.
pub fn known(shape: Shape, at: Point) -> (f64, f64) {
    at.iter().zip([1.0, -0.5, 0.25]).take(shape.dimension()).fold((1.0, 0.0), |(u, f), (x, rate)| {
        let ((sin, cos), growth) = ((PI * x).sin_cos(), (rate * x).exp());
        let curvature = growth * ((rate * rate - PI * PI) * sin + 2.0 * rate * PI * cos);
        (u * growth * sin, f * growth * sin - u * curvature)
    })
}

impl Problem {
    /// With a conductivity of one, nothing fixed, and a rule that is exact to `degree`.
    pub fn new(mesh: Mesh, order: usize, degree: usize, source: Option<f64>) -> Result<Self> {
        let (space, element) = (Space::new(&mesh, order)?, Element::new(&mesh, order, degree));
        Ok(Self { conductivity: vec![1.0; mesh.cells()], fixed: vec![None; space.len()], mesh, space, element, source })
    }

    pub fn points(&self, cell: usize) -> Vec<Mapped> {
        self.element.map.apply(&self.mesh.outline_points(cell))
    }

    /// Gives the places of a cell's nodes.
    pub fn places(&self) -> impl Fn(usize) -> Vec<Point> + Sync {
        let map = Map::of(&self.mesh, basis::node_rule(self.mesh.shape, self.space.order));
        move |cell| map.apply(&self.mesh.outline_points(cell)).iter().map(|point| point.at).collect()
    }

    pub fn fix(&mut self, pieces: &[Piece], value: f64) {
        pieces.iter().flat_map(|&piece| self.space.on(piece)).for_each(|node| self.fixed[node] = Some(value));
    }

    pub fn fix_group(&mut self, name: &str, value: f64) -> Result<()> {
        let (space, mut any) = (&self.space, false);
        for group in self.mesh.find(name, 0)? {
            let in_cells = group.cells.iter().flat_map(|&cell| space.nodes(cell)).map(|&node| node as usize);
            for node in group.pieces.iter().flat_map(|&piece| space.on(piece)).chain(in_cells) {
                (self.fixed[node], any) = (Some(value), true);
            }
        }
        if any { Ok(()) } else { Err(invalid(format!("the group {name:?} touches no cell; embed it in the mesh"))) }
    }

    /// Gives the fixed nodes the values of the known solution.
    pub fn fix_to_known(&mut self) {
        let (mut fixed, places) = (self.fixed.clone(), self.places());
        for cell in
            (0..self.mesh.cells()).filter(|&cell| self.space.brought_by(cell).any(|node| self.fixed[node].is_some()))
        {
            for (&node, at) in self.space.nodes(cell).iter().zip(places(cell)) {
                fixed[node as usize].iter_mut().for_each(|value| *value = known(self.mesh.shape, at).0);
            }
        }
        drop(places);
        self.fixed = fixed;
    }

    pub fn set_conductivity(&mut self, name: &str, value: f64) -> Result<()> {
        let groups = self.mesh.find(name, self.mesh.shape.dimension())?;
        groups.iter().flat_map(|group| &group.cells).for_each(|&cell| self.conductivity[cell] = value);
        Ok(())
    }

    /// The greatest conductivity over the least.
    pub fn contrast(&self) -> f64 {
        let [most, least] =
            [f64::max, f64::min].map(|pick| self.conductivity.iter().copied().reduce(pick).unwrap_or(1.0));
        most / least
    }

    /// Refuses a connected part of the mesh with no fixed node, on which the solution would not be unique.
    pub fn check_anchored(&self) -> Result<()> {
        fn root(parents: &mut [usize], mut at: usize) -> usize {
            while parents[at] != at {
                parents[at] = parents[parents[at]];
                at = parents[at];
            }
            at
        }
        // One more stands for all that is fixed.
        let (mesh, anchor) = (&self.mesh, self.mesh.points.len());
        let mut parents: Vec<usize> = (0..=anchor).collect();
        for cell in 0..mesh.cells() {
            let anchored = self.space.nodes(cell).iter().any(|&node| self.fixed[node as usize].is_some());
            for other in mesh.corners(cell).iter().map(|&corner| corner as usize).chain(anchored.then_some(anchor)) {
                let (a, b) = (root(&mut parents, mesh.corners(cell)[0] as usize), root(&mut parents, other));
                parents[a.max(b)] = a.min(b);
            }
        }
        match (0..mesh.cells())
            .find(|&cell| root(&mut parents, mesh.corners(cell)[0] as usize) != root(&mut parents, anchor))
        {
            None => Ok(()),
            Some(cell) => Err(invalid(format!(
                "no node is fixed in the part of the mesh that holds {}, so the solution is not unique; give it a --dirichlet",
                mesh.describe(cell)
            ))),
        }
    }

    /// Sums the values that `of_cell` gives for each cell's nodes, at the owned nodes. The fixed ones get `at_fixed`.
    fn sum_at_nodes(&self, part: &Part, at_fixed: f64, of_cell: impl Fn(usize) -> Vec<f64> + Sync) -> Vec<f64> {
        let mut sums = vec![0.0; part.owned.len()];
        for cells in part.cells.chunks(BATCH_NODES / self.space.per_cell) {
            let terms: Vec<f64> = cells.par_iter().flat_map_iter(|&cell| of_cell(cell)).collect();
            let nodes = cells.iter().flat_map(|&cell| self.space.nodes(cell)).map(|&node| node as usize);
            for (node, term) in nodes.zip(terms).filter(|(node, _)| part.owned.contains(node)) {
                sums[node - part.owned.start] += term;
            }
        }
        sums.iter().zip(&self.fixed[part.owned.clone()]).map(|(&sum, fixed)| fixed.map_or(sum, |_| at_fixed)).collect()
    }

    /// The right-hand side for the solution less its given values. The residual is then that of the free nodes alone.
    pub fn right_hand_side(&self, part: &Part) -> Vec<f64> {
        self.sum_at_nodes(part, 0.0, |cell| {
            let points = self.points(cell);
            let mut load = self.element.load(&points, |at| self.source.unwrap_or_else(|| known(self.mesh.shape, at).1));
            let given = self.space.nodes(cell).iter().map(|&node| self.fixed[node as usize].unwrap_or(0.0));
            if given.clone().any(|value| value != 0.0) {
                self.element.add_stiffness(&points, -self.conductivity[cell], &given.collect::<Vec<_>>(), &mut load);
            }
            load
        })
    }

    /// The diagonal of the stiffness matrix, without the matrix.
    pub fn diagonal(&self, part: &Part) -> Vec<f64> {
        let of_cell = self.element.diagonal();
        self.sum_at_nodes(part, 1.0, |cell| {
            of_cell(&self.points(cell)).iter().map(|entry| self.conductivity[cell] * entry).collect()
        })
    }

    /// The integral of the squared error over each of this rank's cells. `u` has the ghosts too.
    pub fn squared_errors(&self, part: &Part, u: &[f64]) -> Vec<f64> {
        let element = Element::new(&self.mesh, self.space.order, 2 * self.space.order + 2);
        let of_cell = |cell: usize| {
            let values: Vec<f64> = self.space.nodes(cell).iter().map(|&node| u[part.local(node as usize)]).collect();
            let points = element.map.apply(&self.mesh.outline_points(cell));
            let error =
                |(point, value): (&Mapped, f64)| point.weight() * (value - known(self.mesh.shape, point.at).0).powi(2);
            points.iter().zip(element.interpolate(&values)).map(error).sum()
        };
        part.own_cells.clone().into_par_iter().map(of_cell).collect()
    }
}
