//! `ambivec poisson`: a small finite-element code, from a Gmsh mesh to a ParaView file.
//!
//! [`run`] has all the steps. The code uses only the library's public interface, and is meant to be copied from.

mod assemble;
mod basis;
mod boundary;
pub mod distribution;
mod element;
mod gmsh;
mod groups;
pub mod hex;
mod mesh;
mod offsets;
#[cfg(feature = "mpi")]
mod parts;
mod point;
pub mod problem;
pub mod shape;
mod size;
pub mod space;
pub mod unit_box;
mod vtu;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use ambivec::{Error, ErrorKind, Result, solver::from_fn};
use distribution::Distribution;
use hex::{Form, Hexahedra};
use mesh::Mesh;
use problem::Problem;
use shape::{Shape, plurals};
use size::Size;

use crate::{
    destination::Files,
    job::Job,
    krylov::{self, System},
    options::Options,
    output::{Exit, print, table},
    partition::{self, Method, Quality},
    progress::Progress,
};

/// The limit on the cells' nodes, summed over all cells. [`hex`] packs an index and two more bits in a `u32`.
const MOST_NODES: usize = (1 << 30) - 2;

#[derive(clap::Args)]
pub struct Args {
    /// A Gmsh file (2.2 or 4.1, text or binary), or - for stdin [default: the unit box, with a known solution]
    #[arg(value_name = "mesh.msh", conflicts_with_all = ["cells", "element"])]
    mesh: Option<PathBuf>,
    /// The box has N cells to a side
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..))]
    cells: u32,
    /// The cells of the box
    #[arg(long, value_enum, default_value_t = Shape::Hexahedron)]
    element: Shape,
    /// The degree: 1 or 2 for triangles and tetrahedra, 1 to 8 for hexahedra, 1 for other cells and for mixed meshes
    #[arg(long, value_name = "P", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=8))]
    order: u8,
    /// Fix u on a group; where groups meet, the later flag wins [default: 0 on the whole boundary]
    #[arg(long, value_name = "GROUP=VALUE", value_parser = setting)]
    dirichlet: Vec<(String, f64)>,
    /// The f in -div(k grad u) = f [default: 1]
    #[arg(long, value_name = "VALUE", value_parser = number, allow_hyphen_values = true)]
    source: Option<f64>,
    /// The k in a group of cells [default: 1]
    #[arg(long, value_name = "GROUP=VALUE", value_parser = conductivity)]
    conductivity: Vec<(String, f64)>,
    /// On a mesh, solve for the box's known solution, and report the error
    #[arg(long, conflicts_with_all = ["dirichlet", "source", "conductivity"])]
    manufactured: bool,
    /// Where to write the solution; on several ranks, u.pvtu and a piece for each
    #[arg(long, value_name = "u.vtu")]
    out: Option<PathBuf>,
    #[command(flatten)]
    partition: partition::Args,
    #[command(flatten)]
    pub solver: krylov::Args,
}

/// What every rank knows of the whole problem.
struct Totals {
    /// How the cells were shared out.
    method: Method,
    /// Each rank's first own cell, and lastly the number of cells.
    starts: Vec<usize>,
    nodes: usize,
    fixed_nodes: usize,
    contrast: f64,
}

fn number(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|value: &f64| value.is_finite()).ok_or("expected a finite number such as 1.5")
}

fn setting(text: &str) -> Result<(String, f64), &'static str> {
    let (group, value) = text.rsplit_once('=').ok_or("expected GROUP=VALUE, such as wall=1.5")?;
    Ok((group.into(), number(value)?))
}

fn conductivity(text: &str) -> Result<(String, f64), &'static str> {
    Some(setting(text)?).filter(|setting| setting.1 > 0.0).ok_or("a conductivity must be above zero")
}

fn invalid(why: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, why.to_string())
}

impl Args {
    /// The files that this rank checks: all of them on rank 0, and on any other its own piece of the output.
    pub fn files(&self, job: &Job) -> Result<Files> {
        let out = self.out.as_deref().map(|path| vtu::paths(path, job.rank, job.size)).transpose()?;
        let outputs = out.into_iter().flatten().map(|path| ("--out", path)).collect();
        let files = Files { inputs: self.mesh.iter().cloned().collect(), outputs };
        Ok(files.output("--plot", self.solver.plot.as_deref().filter(|_| job.rank == 0)))
    }

    fn check_order(&self, shapes: &[Shape]) -> Result<()> {
        let highest = if let [shape] = shapes { shape.highest_order() } else { 1 };
        if usize::from(self.order) <= highest {
            return Ok(());
        }
        let together = if shapes.len() > 1 { " in one mesh" } else { "" };
        let orders = if highest == 1 { "1" } else { "1 or 2" };
        Err(invalid(format!("{}{together} take --order {orders}, not {}", plurals(shapes), self.order)))
    }

    /// Hexahedra are, except at order 1 with multigrid: the matrix that it needs then serves as the operator too.
    fn is_matrix_free(&self, shapes: &[Shape]) -> bool {
        shapes == [Shape::Hexahedron] && (self.order > 1 || !self.solver.needs_matrix())
    }

    /// The least memory for one rank's share of the operator, if this share of the nodes is `free`.
    fn operator_bytes(&self, job: &Job, size: &Size, free: f64) -> f64 {
        let shapes: Vec<Shape> = size.counts.iter().map(|count| count.0).collect();
        let whole = if self.is_matrix_free(&shapes) {
            size.matrix_free_bytes(Form::Stiffness, size.order + 1, &job.context)
        } else {
            // An entry needs a free row and a free column.
            size.matrix_bytes() * free * free
        };
        whole / job.size as f64
    }

    fn mesh(&self, job: &Job) -> Result<Mesh> {
        let order = usize::from(self.order);
        let Some(path) = &self.mesh else {
            let side = self.cells as usize;
            let size = unit_box::size(self.element, side, order);
            let free = (1.0 - 2.0 / (side * order + 1) as f64).powi(self.element.dimension() as i32);
            self.check_order(&[self.element])?;
            size.check(size.mesh_bytes() + size.numbering_bytes() + self.operator_bytes(job, &size, free))?;
            return job.context.install(|| unit_box::mesh(self.element, side));
        };
        let progress = Progress::start("reading the mesh");
        let mesh = gmsh::read(progress.open(path)?, order > 1)?;
        let size = Size::of(&mesh, order);
        self.check_order(&mesh.shapes)?;
        // Which nodes are free is not known yet.
        size.check(size.numbering_bytes() + self.operator_bytes(job, &size, 0.0))?;
        Ok(mesh)
    }

    /// None for that of the manufactured solution.
    fn source(&self) -> Option<f64> {
        let is_set = self.source.is_some() || !self.dirichlet.is_empty() || !self.conductivity.is_empty();
        let manufactured = self.manufactured || (self.mesh.is_none() && !is_set);
        (!manufactured).then(|| self.source.unwrap_or(1.0))
    }

    /// The whole problem, with each rank's own cells in a run.
    fn whole_problem(&self, job: &Job, method: Method) -> Result<(Problem, Totals)> {
        let order = usize::from(self.order);
        let mut mesh = self.mesh(job)?;
        let manufactured = self.source().is_none();
        if mesh.dimension() == 2 && !mesh.has_constant_z() {
            if manufactured {
                let cells = plurals(&mesh.shapes);
                return Err(invalid(format!("--manufactured needs {cells} in a plane of constant z")));
            }
            let text = "solving on a surface; for the volume within, mesh in 3D and put it in a physical group";
            job.warn("surface_mesh", text);
        }

        let progress = Progress::start("ordering the cells");
        let context = &job.context;
        if self.mesh.is_some() || job.size > 1 || context.is_reproducible() {
            context.install(|| mesh.sort())?;
        }
        let (method, starts) = share_cells(&mut mesh, method, job.size)?;
        drop(progress);
        let progress = Progress::start("numbering the nodes");
        let mut problem = Problem::new(mesh, order, |shape| degree(shape, order), self.source());
        let (boundary, unfused) = if self.mesh.is_some() {
            context.install(|| element::check_cells(&problem.mesh, &problem.elements))??;
            let facets = context.install(|| boundary::find(&problem.mesh))??;
            let unfused = context.install(|| boundary::unfused(&problem.mesh, &facets))?;
            (facets.iter().map(|facet| facet.corners).collect(), unfused)
        } else {
            (unit_box::walls(&problem.mesh), None)
        };
        drop(progress);
        if let Some(text) = unfused {
            job.warn("unfused_mesh", text);
        }

        if self.dirichlet.is_empty() {
            problem.fix(&boundary, 0.0);
        }
        if manufactured {
            problem.fix_to_manufactured();
        }
        self.dirichlet.iter().try_for_each(|(group, value)| problem.fix_group(group, *value))?;
        self.conductivity.iter().try_for_each(|(group, value)| problem.set_conductivity(group, *value))?;
        if problem.contrast() > 1e12 {
            let text =
                "with conductivities over 1e12 apart, rounding decides the level of any good conductor that floats";
            job.warn("high_contrast", text);
        }
        problem.offsets = offsets::find(&problem)?;
        let size = Size::of(&problem.mesh, order);
        let (nodes, fixed_nodes, contrast) = (problem.space.len(), problem.fixed_nodes(), problem.contrast());
        size.check(self.operator_bytes(job, &size, 1.0 - fixed_nodes as f64 / nodes as f64))?;
        Ok((problem, Totals { method, starts, nodes, fixed_nodes, contrast }))
    }

    /// Collective. This rank's part of the problem. Rank 0 alone reads and numbers the mesh.
    fn problem(&self, job: &Job) -> Result<(Problem, Totals)> {
        let method = self.partition.method(job, self.mesh.is_some())?;
        let whole = || self.whole_problem(job, method).map_err(|error| error.during(self.name().display()));
        #[cfg(feature = "mpi")]
        if let Some(ranks) = job.ranks() {
            return parts::scatter(ranks, job.on_root(whole)?, self.order.into(), self.source());
        }
        whole()
    }

    fn name(&self) -> &Path {
        self.mesh.as_deref().unwrap_or(Path::new("built-in box"))
    }
}

/// The degree to which a cell's quadrature is exact.
fn degree(shape: Shape, order: usize) -> usize {
    if shape.is_simplex() { order } else { 2 * order }
}

/// Brings each rank's cells into a run. Returns the method that has done so, and where the runs start.
#[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
fn share_cells(mesh: &mut Mesh, method: Method, ranks: usize) -> Result<(Method, Vec<usize>)> {
    #[cfg(feature = "mpi")]
    if method == Method::Graph {
        let cells = (0..mesh.cells()).map(|cell| &mesh.corners[cell]);
        if let Some(parts) = partition::graph::of_mesh(cells, mesh.points.len(), mesh.dimension(), ranks)? {
            mesh.reorder(&parts.old);
            return Ok((method, parts.starts));
        }
    }
    Ok((Method::InOrder, partition::equal_runs(mesh.cells(), ranks)))
}

pub fn run(job: &Job, args: &Args, options: &Options) -> Result<Exit> {
    let context = &job.context;
    let (problem, totals) = args.problem(job)?;
    let distribution = &Distribution::new(job, &problem.space)?;
    let quality = distribution.quality(totals.method)?;

    let progress = Progress::start("assembling");
    let b = distribution.vector(&context.install(|| problem.right_hand_side())?)?;
    let assemble = || context.install(|| assemble::matrix(&problem))?;
    let matrix_free = args.is_matrix_free(&problem.mesh.shapes);
    let system = if matrix_free {
        let operator = Hexahedra::new(context, &problem, Form::Stiffness)?;
        let refined = || distribution.source(assemble()?);
        System {
            a: Box::new(from_fn(move |_, x, y| operator.apply(distribution, x, y))),
            rows: totals.nodes,
            nonzeros: 0,
            diagonal: distribution.vector(&context.install(|| problem.diagonal())?)?,
            contrast: totals.contrast,
            known_definite: true,
            source: args.solver.needs_matrix().then(refined).transpose()?,
            unknowns: krylov::Unknowns::default(),
            splits_rhs: false,
        }
    } else {
        System { contrast: totals.contrast, known_definite: true, ..distribution.system(assemble()?)? }
    };
    drop(progress);

    let mut solved = args.solver.solve(job, system, std::slice::from_ref(&b))?;
    solved.add(&distribution.vector(&problem.given())?)?;
    let u = [solved.worst.x.to_vec()?, distribution.ghosts_while(solved.worst.x.view(), || Ok(()))?.to_vec()?].concat();
    let l2_error = || distribution.sum(&context.install(|| problem.squared_errors(&u))?).map(f64::sqrt);
    let error = problem.source.is_none().then(l2_error).transpose()?;
    if let Some(path) = solved.path_to_write(job, args.out.as_deref()) {
        vtu::write(job, path, &problem, &totals.starts, &u)?;
    }

    let cells = totals.starts[job.size];
    let shape = plurals(&problem.mesh.shapes);
    let fixed = totals.fixed_nodes;
    if options.json {
        let mut report = solved.as_json(job, options);
        report["cells"] = cells.into();
        report["element"] = shape.into();
        report["order"] = args.order.into();
        report["boundary_rows"] = fixed.into();
        report["matrix_free"] = matrix_free.into();
        error.into_iter().for_each(|error| report["l2_error"] = error.into());
        quality.iter().for_each(|quality| report["partition"] = quality.as_json());
        print(report)?;
    } else {
        let about = format!("{}: {cells} {shape} of order {}, {fixed} fixed nodes", args.name().display(), args.order);
        let error = error.map(|error| ("error", format!("{error:.3e} in the L2 norm")));
        let head = [("problem", about)].into_iter().chain(quality.iter().map(Quality::as_line));
        print(table(0, &head.chain(solved.as_lines(job)).chain(error).collect::<Vec<_>>()))?;
    }
    solved.exit_status()
}
