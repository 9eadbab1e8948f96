//! Gmsh's element types, and the making of a mesh from nodes and elements of mixed dimensions.

use std::collections::{BTreeMap, hash_map::Entry};

use ambivec::Result;
use rustc_hash::FxHashMap;

use crate::poisson::{
    MOST_NODES, invalid,
    mesh::{Group, Mesh, NONE, Shape, piece},
    point::Point,
};

/// Gmsh's number of each node of a hexahedron, with x running fastest.
const HEX_CORNERS: [usize; 8] = [0, 1, 3, 2, 4, 5, 7, 6];
const HEX_NODES: [usize; 27] =
    [0, 8, 1, 9, 20, 11, 3, 13, 2, 10, 21, 12, 22, 26, 23, 15, 24, 14, 4, 16, 5, 17, 25, 18, 7, 19, 6];

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    name: &'static str,
    dimension: usize,
    corners: usize,
    pub nodes: usize,
}

impl Kind {
    pub fn of(code: i64) -> Result<Self, String> {
        let unsupported = |what| {
            Err(format!(
                "element type {code} ({what}) is not supported; use triangles, tetrahedra or hexahedra of mesh order 1 or 2"
            ))
        };
        let (name, dimension, corners, nodes) = match code {
            15 => ("points", 0, 1, 1),
            1 | 8 => ("lines", 1, 2, if code == 1 { 2 } else { 3 }),
            2 | 9 => ("triangles", 2, 3, if code == 2 { 3 } else { 6 }),
            3 => ("quadrangles", 2, 4, 4),
            10 | 16 => ("quadrangles", 2, 4, if code == 10 { 9 } else { 8 }),
            4 | 11 => ("tetrahedra", 3, 4, if code == 4 { 4 } else { 10 }),
            5 => ("hexahedra", 3, 8, 8),
            12 | 17 => ("hexahedra", 3, 8, if code == 12 { 27 } else { 20 }),
            6 | 13 | 18 => return unsupported("prism"),
            7 | 14 | 19 => return unsupported("pyramid"),
            20..=31 | 92 | 93 => return unsupported("of order 3 or more"),
            _ => return unsupported("unknown here"),
        };
        Ok(Self { name, dimension, corners, nodes })
    }
}

/// The elements of one kind.
struct Block {
    kind: Kind,
    tags: Vec<u64>,
    nodes: Vec<u32>,
    /// An element's index here, and the number of a group that it is in.
    memberships: Vec<(usize, i64)>,
}

#[derive(Default)]
pub struct Elements {
    points: Vec<Point>,
    by_tag: FxHashMap<u64, u32>,
    blocks: Vec<Block>,
    groups: BTreeMap<(usize, i64), Group>,
}

impl Elements {
    /// A negative number only says that the entity is turned over.
    pub fn group(&mut self, dimension: usize, number: i64) -> &mut Group {
        let number = number.saturating_abs();
        self.groups.entry((dimension, number)).or_insert_with(|| Group { dimension, number, ..Group::default() })
    }

    pub fn has_cells(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub fn add_node(&mut self, tag: u64, point: Point) -> Result<(), String> {
        match self.by_tag.entry(tag) {
            _ if !point.iter().all(|at| at.is_finite()) => return Err(format!("node {tag} is at {point:?}")),
            _ if self.points.len() == MOST_NODES => return Err(format!("the limit is {MOST_NODES} nodes")),
            Entry::Occupied(known) if self.points[*known.get() as usize] == point => return Ok(()),
            Entry::Occupied(_) => return Err(format!("node {tag} is given twice, in different places")),
            Entry::Vacant(place) => place.insert(self.points.len() as u32),
        };
        self.points.push(point);
        Ok(())
    }

    pub fn add(&mut self, tag: u64, kind: Kind, nodes: &[u64], groups: &[i64]) -> Result<(), String> {
        let index = self.blocks.iter().position(|block| block.kind == kind).unwrap_or_else(|| {
            self.blocks.push(Block { kind, tags: Vec::new(), nodes: Vec::new(), memberships: Vec::new() });
            self.blocks.len() - 1
        });
        let block = &mut self.blocks[index];
        for node in nodes {
            let missing = || format!("element {tag} names node {node}, which the file has not given");
            block.nodes.push(*self.by_tag.get(node).ok_or_else(missing)?);
        }
        block.memberships.extend(groups.iter().map(|&group| (block.tags.len(), group)));
        block.tags.push(tag);
        Ok(())
    }

    pub fn finish(mut self, curved: bool) -> Result<Mesh> {
        let dimension = self.blocks.iter().map(|block| block.kind.dimension).max().unwrap_or(0);
        let (top, lower): (Vec<_>, _) = self.blocks.drain(..).partition(|block| block.kind.dimension == dimension);
        let example = |Block { kind, tags, .. }: &Block| {
            format!("{} of {} nodes, such as element {}", kind.name, kind.nodes, tags[0])
        };
        let (cells, shape) = match &top[..] {
            [one, other, ..] => {
                return Err(invalid(format!("the mesh mixes {}, with {}", example(one), example(other))));
            }
            [cells] if dimension > 1 => match (dimension, cells.kind.corners) {
                (2, 3) => (cells, Shape::Triangle),
                (3, 4) => (cells, Shape::Tetrahedron),
                (3, 8) if !curved || cells.kind.nodes != 20 => (cells, Shape::Hexahedron),
                (3, _) => return Err(invalid(format!("{}, serve --order 1 only; mesh with 27 nodes", example(cells)))),
                _ => return Err(invalid(format!("{}, are not supported as cells; use triangles", example(cells)))),
            },
            _ => {
                return Err(invalid(
                    "the file has no triangles, tetrahedra or hexahedra; once there are physical groups, Gmsh saves only their elements",
                ));
            }
        };
        let points = std::mem::take(&mut self.points);
        let mut mesh =
            Mesh { shape, points, corners: Vec::new(), curved: Vec::new(), tags: Vec::new(), groups: Vec::new() };
        let place = |table: &[usize], k: usize| if shape == Shape::Hexahedron { table[k] } else { k };
        // Version 2.2 repeats a cell for each group that it is in.
        let (mut known, mut index) = (FxHashMap::default(), Vec::new());
        for (nodes, &tag) in cells.nodes.chunks(cells.kind.nodes).zip(&cells.tags) {
            let mut corners: [u32; 8] = std::array::from_fn(|k| if k < shape.corners() { nodes[k] } else { NONE });
            corners.sort_unstable();
            index.push(*known.entry(corners).or_insert_with(|| {
                mesh.corners.extend((0..shape.corners()).map(|k| nodes[place(&HEX_CORNERS, k)]));
                if curved && nodes.len() > shape.corners() {
                    mesh.curved.extend((0..nodes.len()).map(|k| nodes[place(&HEX_NODES, k)]));
                }
                mesh.tags.push(tag);
                mesh.tags.len() - 1
            }));
        }
        cells.memberships.iter().for_each(|&(k, number)| self.group(dimension, number).cells.push(index[k]));
        for Block { kind, nodes, memberships, .. } in lower {
            for (k, number) in memberships {
                let corners = nodes[k * kind.nodes..][..kind.corners].iter().copied();
                self.group(kind.dimension, number).pieces.push(piece(corners));
            }
        }
        Ok(Mesh { groups: self.groups.into_values().collect(), ..mesh })
    }
}
