//! Small meshes, written as Gmsh 2.2 text or made by Gmsh itself.

use std::{fs, process::Command};

use crate::desk::{Desk, skip};

#[derive(Clone, Default)]
pub struct Mesh {
    pub names: Vec<&'static str>,
    pub points: Vec<[f64; 3]>,
    /// The type, the physical group and the nodes.
    pub elements: Vec<(u32, u32, Vec<usize>)>,
}

impl Mesh {
    pub fn new(points: &[[f64; 3]], kind: u32, cells: &[&[usize]]) -> Self {
        Self {
            points: points.into(),
            elements: cells.iter().map(|&nodes| (kind, 1, nodes.into())).collect(),
            ..Self::default()
        }
    }

    /// The unit cube in `n^3` hexahedra, each turned or mirrored at random. The half with x < 0.5 is volume 1,
    /// the other volume 2, and the walls at x = 0 and 1 are surfaces 1 and 2. `bend` distorts y and z.
    pub fn hexahedra(n: usize, bend: f64) -> Self {
        let mut rng = fastrand::Rng::with_seed(n as u64);
        let digits = |index: usize, base: usize| [index % base, index / base % base, index / base / base];
        let node = |[x, y, z]: [usize; 3]| (z * (n + 1) + y) * (n + 1) + x;
        let place = |index| {
            let [x, y, z] = digits(index, n + 1).map(|at| at as f64 / n as f64);
            [x, y + bend * (3.0 * x + z).sin(), z + bend * (2.0 * x * y).cos()]
        };
        let names = vec!["2 1 \"wall\"", "2 2 \"far wall\"", "3 1 \"body\"", "3 2 \"coat\""];
        let mut mesh = Self { names, points: (0..(n + 1).pow(3)).map(place).collect(), elements: Vec::new() };
        for at in (0..n.pow(3)).map(|cell| digits(cell, n)) {
            let (mut axes, flips) = ([0, 1, 2], rng.usize(..8));
            rng.shuffle(&mut axes);
            let corner = |bits: usize| node(at) + node(axes.map(|axis| (bits ^ flips) >> axis & 1));
            mesh.elements.push((5, if 2 * at[0] < n { 1 } else { 2 }, [0, 1, 3, 2, 4, 5, 7, 6].map(corner).into()));
            for (group, x) in [(1, 0), (2, n)].into_iter().filter(|_| at[0] == 0) {
                let face = [[0, 0], [1, 0], [1, 1], [0, 1]].map(|[y, z]| node([x, at[1] + y, at[2] + z]));
                mesh.elements.push((3, group, face.into()));
            }
        }
        mesh
    }

    /// The tags have gaps, and one node is not used.
    pub fn text(&self) -> String {
        let section = |name: &str, lines: Vec<String>| {
            format!(
                "${name}\n{}\n{}$End{name}\n",
                lines.len(),
                lines.iter().map(|line| format!("{line}\n")).collect::<String>()
            )
        };
        let tag = |node: usize| (3 * node + 10).to_string();
        let nodes = self.points.iter().enumerate().map(|(k, [x, y, z])| format!("{} {x} {y} {z}", tag(k)));
        let elements = self.elements.iter().zip(1..).map(|((kind, group, nodes), number)| {
            format!("{number} {kind} 2 {group} 9 {}", nodes.iter().map(|&node| tag(node)).collect::<Vec<_>>().join(" "))
        });
        [
            "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n".into(),
            section("PhysicalNames", self.names.iter().map(|name| name.to_string()).collect()),
            section("Nodes", nodes.chain(["2 7 7 7".into()]).collect()),
            section("Elements", elements.collect()),
        ]
        .concat()
    }

    /// A desk on which this is `m.msh`.
    pub fn desk(&self) -> Desk {
        let desk = Desk::new();
        fs::write(desk.path("m.msh"), self.text()).unwrap();
        desk
    }
}

/// Has Gmsh mesh `geometry` as `m.msh`.
pub fn gmsh(geometry: &str, flags: &str) -> Option<Desk> {
    let desk = Desk::new();
    fs::write(desk.path("m.geo"), format!("{geometry}\n")).unwrap();
    let output =
        Command::new("gmsh").args(["m.geo", "-o", "m.msh"]).args(flags.split(' ')).current_dir(&desk.0).output();
    let output = output.inspect_err(|_| skip("gmsh is not installed")).ok()?;
    assert!(output.status.success(), "{output:?}");
    Some(desk)
}
