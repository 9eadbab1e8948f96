//! `ambivec bench cg`: the time of an iteration of Jacobi CG, COCG or GMRES, beside
//! the same method on NVIDIA's libraries.

use std::{fs::File, path::PathBuf};

use ambivec::{
    Complex, Context, CsrMatrix, Error, ErrorKind, Number, Result, SparseMatrix, io,
    solver::{Jacobi, Method, Solver},
};
use clap::ValueEnum;
use serde_json::{Value, json};

use super::{matrices, table::Table, timing::time_in_turns};
use crate::{
    model,
    nvidia::{Libraries, LibrarySolver, Variant},
};

#[derive(clap::Args)]
pub struct Args {
    /// Points along each side of the cube [default: 16,32,48,100,200 on a GPU, 16,32,64 elsewhere]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(8..=1000))]
    sizes: Vec<u16>,
    /// The kinds of matrix
    #[arg(long, value_enum, value_delimiter = ',', default_value = "grid", ignore_case = true)]
    matrix: Vec<Kind>,
    /// Symmetric matrices in Matrix Market files, instead of those. A complex one gets COCG
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["sizes", "matrix"])]
    files: Vec<PathBuf>,
    /// Time GMRES(30) instead
    #[arg(long)]
    gmres: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    /// The built-in 27-point problem
    Grid,
    /// Ragged rows and scattered columns
    Unstructured,
    /// The same with a few very long rows
    Skewed,
}

pub fn run(context: &Context, args: &Args, json: bool) -> Result<()> {
    let usual: &[u16] = if super::is_real_gpu(context) { &[16, 32, 48, 100, 200] } else { &[16, 32, 64] };
    let (name, library_columns) = match args.gmres {
        false => ("CG", "host scalars µs | speed-up | graph µs | speed-up over graph"),
        true => ("GMRES(30)", "dot and axpy µs | speed-up | gemv µs | speed-up over gemv"),
    };
    let header = format!("matrix | rows | bytes per entry | µs | library format | {library_columns}");
    let mut table = Table::new(&format!("Jacobi {name} on {}, per iteration", context.info().name), &header, json)?;
    let libraries = super::libraries(context)?;
    let libraries = libraries.as_ref();
    for path in &args.files {
        let name = &path.file_stem().unwrap_or_default().to_string_lossy();
        table.row(match File::open(path).is_ok_and(|file| io::holds_complex(file).0) {
            true => measure::<Complex<f64>>(context, libraries, name, &io::read_matrix(path)?, args.gmres),
            false => measure::<f64>(context, libraries, name, &io::read_matrix(path)?, args.gmres),
        }?)?;
        context.trim()?;
    }
    for kind in args.matrix.iter().filter(|_| args.files.is_empty()) {
        for &size in if args.sizes.is_empty() { usual } else { &args.sizes } {
            let matrix = match kind {
                Kind::Grid => model::diffusion(size.into())?,
                Kind::Unstructured => matrices::unstructured(size.into())?,
                Kind::Skewed => matrices::skewed(size.into())?,
            };
            table.row(measure(context, libraries, &format!("{kind:?}").to_lowercase(), &matrix, args.gmres)?)?;
            context.trim()?;
        }
    }
    table.finish()
}

/// One row of the table. Each solver starts from zero and tests for convergence, to a tolerance that none reaches.
fn measure<T: Number<Part = f64>>(
    context: &Context,
    libraries: Option<&Libraries>,
    name: &str,
    matrix: &CsrMatrix<T>,
    gmres: bool,
) -> Result<Value> {
    const TOLERANCE: f64 = 1e-100;
    let (method, iterations, variants) = match gmres {
        true if T::IS_COMPLEX => {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("--gmres times real matrices, and {name} is complex"),
            ));
        }
        false => {
            (if T::IS_COMPLEX { Method::Cocg } else { Method::Cg }, 224, [Variant::CgHostScalars, Variant::CgGraph])
        }
        true => (Method::Gmres, 60, [Variant::GmresDots, Variant::GmresGemv]),
    };
    let a = SparseMatrix::new(context, matrix)?;
    let jacobi = Jacobi::new(&a.diagonal()?)?;
    let rhs: Vec<T> = (0..a.rows()).map(|_| T::from_f64_parts(fastrand::f64(), fastrand::f64())).collect();
    let b = context.vector_from(&rhs)?;
    let mut x = context.zeros::<T>(a.rows())?;
    let mut solve = |iterations: u64| {
        x.fill(T::default())?;
        let solver = Solver::new(method).preconditioner(&jacobi).relative_tolerance(TOLERANCE);
        solver.max_iterations(iterations).solve(&a, &b, &mut x)
    };
    let library = libraries.map(|libraries| LibrarySolver::new(libraries, matrix, &rhs)).transpose()?;

    // Equal residuals show that all solvers do the same arithmetic. The first case, with no library, is our own.
    let wanted = solve(16)?.residual_norm;
    let mut cases = vec![None];
    for (library, variant) in library.iter().flat_map(|library| variants.map(|variant| (library, variant))) {
        let found = library.solve(variant, 16, TOLERANCE)?;
        if !(0.999..1.001).contains(&(found / wanted)) {
            let message = format!("{variant:?} has the residual {found:e}, and we have {wanted:e}");
            return Err(Error::new(ErrorKind::Device, message));
        }
        cases.push(Some((library, variant)));
    }
    let times = time_in_turns(&cases, |case| match case {
        None => solve(iterations).map(|report| report.iterations),
        Some((library, variant)) => library.solve(variant, iterations, TOLERANCE).map(|_| iterations),
    })?;

    let per_entry = a.bytes() as f64 / a.nonzeros() as f64;
    let format = library.as_ref().map(LibrarySolver::format);
    let speed_up = |case: usize| times.get(case).map(|theirs| theirs / times[0]);
    Ok(json!([name, a.rows(), per_entry, times[0], format, times.get(1), speed_up(1), times.get(2), speed_up(2)]))
}
