//! Cells of one shape, with named groups.

use std::fmt;

use ambivec::Result;
use rayon::prelude::*;

use super::{
    MOST_NODES, invalid,
    point::{self, Point},
};

/// Fills the places of a [`Piece`] that has fewer than four corners.
pub const NONE: u32 = u32::MAX;

/// A point, an edge or a face: its corners in turn.
pub type Piece = [u32; 4];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shape {
    #[value(name = "tri")]
    Triangle,
    #[value(name = "tet")]
    Tetrahedron,
    /// Its nodes are stored with x running fastest, then y, then z.
    #[value(name = "hex", help = "Matrix-free")]
    Hexahedron,
}

impl Shape {
    pub fn dimension(self) -> usize {
        if self == Self::Triangle { 2 } else { 3 }
    }

    pub fn corners(self) -> usize {
        if self == Self::Hexahedron { 8 } else { self.dimension() + 1 }
    }

    /// The edges of a simplex, in the order in which Gmsh numbers their middles.
    pub fn edges(self) -> &'static [[usize; 2]] {
        &[[0, 1], [1, 2], [0, 2], [0, 3], [2, 3], [1, 3]][..3 * (self.dimension() - 1)]
    }

    fn facets(self) -> &'static [&'static [usize]] {
        match self {
            Self::Triangle => &[&[0, 1], &[1, 2], &[0, 2]],
            Self::Tetrahedron => &[&[0, 1, 2], &[0, 1, 3], &[0, 2, 3], &[1, 2, 3]],
            Self::Hexahedron => {
                &[&[0, 2, 6, 4], &[1, 3, 7, 5], &[0, 1, 5, 4], &[2, 3, 7, 6], &[0, 1, 3, 2], &[4, 5, 7, 6]]
            }
        }
    }

    pub fn nodes(self, order: usize) -> usize {
        if self == Self::Hexahedron { (order + 1).pow(3) } else { self.corners() + (order - 1) * self.edges().len() }
    }

    pub fn check_size(self, cells: f64, order: usize) -> Result<()> {
        let nodes = self.nodes(order);
        if cells * nodes as f64 > MOST_NODES as f64 {
            return Err(invalid(format!(
                "{cells} cells of {nodes} nodes each are past the limit of {MOST_NODES} in all"
            )));
        }
        Ok(())
    }

    pub fn plural(self) -> &'static str {
        ["triangles", "tetrahedra", "hexahedra"][self as usize]
    }
}

pub fn piece(corners: impl IntoIterator<Item = u32>) -> Piece {
    let mut corners = corners.into_iter();
    std::array::from_fn(|_| corners.next().unwrap_or(NONE))
}

/// The same for any order of the corners.
pub fn key(mut piece: Piece) -> Piece {
    piece.sort_unstable();
    piece
}

/// A physical group. Its number is unique only within its dimension.
#[derive(Default)]
pub struct Group {
    pub dimension: usize,
    pub number: i64,
    pub name: Option<String>,
    pub cells: Vec<usize>,
    pub pieces: Vec<Piece>,
}

impl Group {
    pub fn label(&self) -> String {
        format!("{}:{}", ["point", "curve", "surface", "volume"][self.dimension], self.number)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name:?} ({})", self.label()),
            None => f.write_str(&self.label()),
        }
    }
}

pub struct Mesh {
    pub shape: Shape,
    pub points: Vec<Point>,
    pub corners: Vec<u32>,
    /// All nodes of each cell, if the cells are curved.
    pub curved: Vec<u32>,
    /// Each cell's number in the file, for messages.
    pub tags: Vec<u64>,
    pub groups: Vec<Group>,
}

impl Mesh {
    /// The unit square or cube, `n` cells to a side before they are cut into simplices. One too large for
    /// elements of this order is refused.
    pub fn unit_box(shape: Shape, n: usize, order: usize) -> Result<Self> {
        let (dimension, side) = (shape.dimension(), n + 1);
        let digits = |index: usize, base: usize| [index % base, index / base % base, index / base / base];
        let cuts: &[&[usize]] = match shape {
            Shape::Triangle => &[&[0, 1, 3], &[0, 3, 2]],
            Shape::Tetrahedron => {
                &[&[0, 1, 3, 7], &[0, 5, 1, 7], &[0, 3, 2, 7], &[0, 2, 6, 7], &[0, 4, 5, 7], &[0, 6, 4, 7]]
            }
            Shape::Hexahedron => &[&[0, 1, 2, 3, 4, 5, 6, 7]],
        };
        shape.check_size((n as f64).powi(dimension as i32) * cuts.len() as f64, order)?;
        let points = (0..side.pow(dimension as u32)).map(|i| digits(i, side).map(|at| at as f64 / n as f64)).collect();
        let number = |[x, y, z]: [usize; 3]| ((z * side + y) * side + x) as u32;
        let corners: Vec<u32> = (0..n.pow(dimension as u32))
            .flat_map(|cube| {
                cuts.iter().copied().flatten().map(move |&at| number(digits(cube, n)) + number(digits(at, 2)))
            })
            .collect();
        let tags = (1..=(corners.len() / shape.corners()) as u64).collect();
        let mut mesh = Self { shape, points, corners, curved: Vec::new(), tags, groups: Vec::new() };
        for (wall, name) in ["left", "right", "front", "back", "bottom", "top"][..2 * dimension].iter().enumerate() {
            let on_wall = |&at: &u32| at == NONE || mesh.points[at as usize][wall / 2] == (wall % 2) as f64;
            let near = (0..mesh.cells()).into_par_iter().filter(|&cell| mesh.corners(cell).iter().any(on_wall));
            let pieces =
                near.flat_map_iter(|cell| mesh.facets(cell)).filter(|facet| facet.iter().all(on_wall)).collect();
            let (number, name) = (wall as i64 + 1, Some(name.to_string()));
            mesh.groups.push(Group { dimension: dimension - 1, number, name, pieces, ..Group::default() });
        }
        let cells = (0..mesh.cells()).collect();
        mesh.groups.push(Group { dimension, number: 7, name: Some("box".into()), cells, ..Group::default() });
        Ok(mesh)
    }

    /// The boundary of the unit box.
    pub fn walls(&self) -> Vec<Piece> {
        self.groups.iter().flat_map(|group| &group.pieces).copied().collect()
    }

    /// Whether all cells lie in one plane of constant z.
    pub fn is_level(&self) -> bool {
        let [x, y, z] = point::extent(self.corners.iter().map(|&corner| self.points[corner as usize]));
        z <= 1e-10 * x.max(y)
    }

    pub fn cells(&self) -> usize {
        self.tags.len()
    }

    pub fn corners(&self, cell: usize) -> &[u32] {
        &self.corners[cell * self.shape.corners()..][..self.shape.corners()]
    }

    /// The nodes that give a cell its form.
    pub fn outline(&self, cell: usize) -> &[u32] {
        match self.curved.len() / self.cells() {
            0 => self.corners(cell),
            count => &self.curved[cell * count..][..count],
        }
    }

    pub fn outline_points(&self, cell: usize) -> Vec<Point> {
        self.outline(cell).iter().map(|&node| self.points[node as usize]).collect()
    }

    fn facets(&self, cell: usize) -> impl Iterator<Item = Piece> {
        self.shape.facets().iter().map(move |facet| piece(facet.iter().map(|&k| self.corners(cell)[k])))
    }

    fn centre(&self, corners: &[u32]) -> Point {
        let used = corners.iter().filter(|&&at| at != NONE);
        let share = 1.0 / used.clone().count() as f64;
        used.fold([0.0; 3], |sum, &at| point::add(sum, share, self.points[at as usize]))
    }

    pub fn describe(&self, cell: usize) -> String {
        let [x, y, z] = self.centre(self.corners(cell)).map(|at| at as f32);
        format!("element {} near ({x:?}, {y:?}, {z:?})", self.tags[cell])
    }

    /// The facets that belong to one cell only. Two cells on the same side of a facet are an error; the
    /// order of a cell's corners does not matter.
    pub fn boundary(&self) -> Result<Vec<Piece>> {
        let of_cell = |cell: usize| (0..).zip(self.facets(cell)).map(move |(k, facet)| (key(facet), cell as u32, k));
        let mut all: Vec<(Piece, u32, u8)> = (0..self.cells()).into_par_iter().flat_map_iter(of_cell).collect();
        all.par_sort_unstable();
        let mut boundary = Vec::new();
        for sharers in all.chunk_by(|a, b| a.0 == b.0) {
            let (_, cell, k) = sharers[0];
            let facet = piece(self.shape.facets()[k as usize].iter().map(|&k| self.corners(cell as usize)[k]));
            boundary.extend((sharers.len() == 1).then_some(facet));
            for (k, &(_, first, _)) in sharers.iter().enumerate() {
                let folds = |other: u32| point::dot(self.inward(facet, first), self.inward(facet, other)) > 1.0 - 1e-12;
                if let Some(&(_, second, _)) = sharers[..k].iter().find(|other| folds(other.1)) {
                    let [first, second] = [first, second].map(|cell| self.describe(cell as usize));
                    return Err(invalid(format!("the mesh is tangled: {first} is folded over {second}")));
                }
            }
        }
        Ok(boundary)
    }

    /// The unit vector from a facet into a cell, at right angles to the facet.
    fn inward(&self, facet: Piece, cell: u32) -> Point {
        let between =
            |from: usize, to: usize| point::sub(self.points[facet[to] as usize], self.points[facet[from] as usize]);
        let away = point::sub(self.centre(self.corners(cell as usize)), self.centre(&facet));
        let normal = match self.shape {
            Shape::Triangle => point::cross(between(0, 1), point::unit(point::cross(away, between(0, 1)))),
            Shape::Tetrahedron => point::cross(between(0, 1), between(0, 2)),
            Shape::Hexahedron => point::cross(between(0, 2), between(1, 3)),
        };
        point::unit(normal).map(|part| part * point::dot(normal, away).signum())
    }

    /// Orders the cells by recursive coordinate bisection. Neighbours then lie near each other in memory, and
    /// any run of cells is a compact part for one rank.
    pub fn sort(&mut self) {
        fn bisect(cells: &mut [(Point, usize)]) {
            if cells.len() > 4 {
                let extent = point::extent(cells.iter().map(|cell| cell.0));
                let axis = (0..3).fold(0, |best, axis| if extent[axis] > extent[best] { axis } else { best });
                let half = cells.len() / 2;
                cells.select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]).then(a.1.cmp(&b.1)));
                let (low, high) = cells.split_at_mut(half);
                rayon::join(|| bisect(low), || bisect(high));
            }
        }
        let mut cells: Vec<_> = (0..self.cells()).map(|cell| (self.centre(self.corners(cell)), cell)).collect();
        bisect(&mut cells);
        let old = || cells.iter().map(|cell| cell.1);
        if !self.curved.is_empty() {
            self.curved = old().flat_map(|cell| self.outline(cell)).copied().collect();
        }
        self.corners = old().flat_map(|cell| self.corners(cell)).copied().collect();
        self.tags = old().map(|cell| self.tags[cell]).collect();
        let mut new = vec![0; cells.len()];
        old().enumerate().for_each(|(place, cell)| new[cell] = place);
        self.groups.iter_mut().flat_map(|group| &mut group.cells).for_each(|cell| *cell = new[*cell]);
    }

    /// The groups that `wanted` names, among those of at least this dimension: all with that name, or else
    /// the one with that label or number.
    pub fn find(&self, wanted: &str, dimension: usize) -> Result<Vec<&Group>> {
        let known: Vec<&Group> = self.groups.iter().filter(|group| group.dimension >= dimension).collect();
        let pick =
            |test: &dyn Fn(&Group) -> bool| known.iter().copied().filter(|group| test(group)).collect::<Vec<_>>();
        let list = |groups: &[&Group]| groups.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let named = pick(&|group| group.name.as_deref() == Some(wanted));
        let numbered = pick(&|group| group.label() == wanted || wanted.parse() == Ok(group.number));
        let kind = if dimension > 0 { format!(" of {}", self.shape.plural()) } else { String::new() };
        let found = match numbered.len() {
            _ if !named.is_empty() => named,
            1 => numbered,
            0 if known.is_empty() => return Err(invalid(format!("no group {wanted:?}: the mesh has no groups{kind}"))),
            0 => return Err(invalid(format!("no group {wanted:?}{kind}; the mesh has {}", list(&known)))),
            _ => return Err(invalid(format!("{wanted} is ambiguous; name one of {}", list(&numbered)))),
        };
        if found.iter().all(|group| group.cells.is_empty() && group.pieces.is_empty()) {
            return Err(invalid(format!("the file has no elements for the group {}", list(&found))));
        }
        Ok(found)
    }
}
