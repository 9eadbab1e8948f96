//! `ambivec solve`, which is also what runs without a command.

mod file_order;
mod rhs;
#[cfg(feature = "mpi")]
mod share;
mod unknowns;

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use ambivec::{Complex, Context, CsrMatrix, Error, ErrorKind, Result, io::holds_complex};
use clap::Parser;
use file_order::FileOrder;
use rhs::RightHandSides;

use crate::{
    destination::Files,
    interrupt::write_file,
    job::Job,
    krylov::{self, System},
    model,
    number::Double,
    options::Options,
    output::{Exit, eprint, print, table},
    partition::{self, Quality},
    progress::Progress,
};

/// Large enough to keep a GPU busy, and small enough for a laptop to solve in about a second.
const DEFAULT_SIZE: usize = 64;

#[derive(clap::Args)]
pub struct BuiltIn {
    /// The built-in system has N^3 unknowns [default: 64]
    #[arg(long, value_name = "N")]
    pub size: Option<usize>,
}

#[derive(Parser)]
pub struct Args {
    /// A Matrix Market file, plain or gzip, or - for stdin [default: the built-in system]
    #[arg(value_name = "A.mtx", conflicts_with = "size")]
    matrix: Option<PathBuf>,
    /// The right-hand side, or a column for each of several [default: A times a vector of ones]
    #[arg(long, value_name = "b.mtx")]
    rhs: Option<PathBuf>,
    /// Where to write the solution, or - for stdout
    #[arg(long, value_name = "x.mtx")]
    out: Option<PathBuf>,
    #[command(flatten)]
    built_in: BuiltIn,
    #[command(flatten)]
    partition: partition::Args,
    #[command(flatten)]
    pub solver: krylov::Args,
    #[command(flatten)]
    unknowns: unknowns::Args,
}

/// This rank's rows of the system.
struct Loaded<T: Double> {
    system: System<'static, T>,
    /// If one is given.
    rhs: Option<RightHandSides<T>>,
    /// On several ranks.
    quality: Option<Quality>,
    order: FileOrder,
}

/// The matrix's file on rank 0, of which only the banner has been seen.
struct Input<'a> {
    path: &'a Path,
    is_complex: bool,
    source: Box<dyn Read>,
    progress: Progress,
}

impl<'a> Input<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let progress = Progress::start("reading the matrix");
        let (is_complex, source) = holds_complex(progress.open(path).map_err(|error| error.during(path.display()))?);
        Ok(Self { path, is_complex, source: Box::new(source), progress })
    }

    fn read_square<T: Double>(self, context: &Context) -> Result<CsrMatrix<T>> {
        let Self { path, source, progress: _progress, .. } = self;
        let matrix = context.read_matrix(source).map_err(|error| error.during(path.display()))?;
        match (matrix.rows(), matrix.columns()) {
            (rows, columns) if rows == columns => Ok(matrix),
            (rows, columns) => {
                Err(invalid(path, format_args!("the matrix is {rows} by {columns}, and must be square")))
            }
        }
    }
}

fn invalid(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("{}: {why}", path.display()))
}

impl Args {
    /// The defaults of `solve`, which is what runs when no command is given.
    pub fn without_command(built_in: BuiltIn) -> Self {
        Self { built_in, ..Self::parse_from(["solve"]) }
    }

    pub fn files(&self) -> Files {
        let inputs = self.matrix.iter().chain(&self.rhs).chain(self.unknowns.inputs()).cloned().collect();
        Files { inputs, ..Files::default() }.output("--out", self.out()).output("--plot", self.solver.plot.as_deref())
    }

    fn out(&self) -> Option<&Path> {
        self.out.as_deref().map(|path| if path == Path::new("-") { Path::new("/dev/stdout") } else { path })
    }

    fn size(&self) -> usize {
        self.built_in.size.unwrap_or(DEFAULT_SIZE)
    }

    fn whole_matrix<T: Double>(&self, context: &Context, file: Option<Input<'_>>) -> Result<CsrMatrix<T>> {
        let Some(file) = file else {
            let _progress = Progress::start("assembling");
            return model::diffusion_as(self.size());
        };
        file.read_square(context)
    }

    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    fn load<T: Double>(&self, job: &Job, method: partition::Method, file: Option<Input<'_>>) -> Result<Loaded<T>> {
        #[cfg(feature = "mpi")]
        if let Some(ranks) = job.ranks() {
            return share::load(job, ranks, self, method, file);
        }
        let context = &job.context;
        let host = self.whole_matrix::<T>(context, file)?;
        let of_row = |i: usize| host.row(i).map(move |(j, value)| (i as u64, j as u64, value));
        warn_if_triangular(job, || (0..host.rows()).flat_map(of_row))?;
        let rhs = self.rhs.as_deref().map(|path| RightHandSides::read(context, path, host.rows())).transpose()?;
        let progress = Progress::start("moving the matrix to the device");
        let mut system = System::assembled(context, &host)?;
        drop((host, progress));
        system.unknowns = self.unknowns.read(context, system.rows)?.on_device(context)?;
        Ok(Loaded { system, rhs, quality: None, order: FileOrder::default() })
    }
}

pub fn run(job: &Job, args: &Args, options: &Options) -> Result<Exit> {
    let method = args.partition.method(job, args.matrix.is_some())?;
    let file = job.on_root(|| args.matrix.as_deref().map(Input::open).transpose())?.flatten();
    if job.on_any_rank(file.as_ref().is_some_and(|file| file.is_complex))? {
        solve(job, args, options, args.load::<Complex<f64>>(job, method, file)?)
    } else {
        solve(job, args, options, args.load::<f64>(job, method, file)?)
    }
}

fn solve<T: Double>(job: &Job, args: &Args, options: &Options, loaded: Loaded<T>) -> Result<Exit> {
    let out = args.out();
    let problem = match &args.matrix {
        Some(path) => path.display().to_string(),
        None => format!("built-in: diffusion in a box, trilinear elements, {}^3 unknowns", args.size()),
    };
    let Loaded { mut system, rhs, quality, order } = loaded;
    let is_split = rhs.as_ref().is_some_and(|rhs| rhs.is_split);
    system.splits_rhs = is_split;
    let b = match rhs {
        Some(rhs) => job.agree(rhs.on_device(&system.diagonal))?,
        None => vec![system.default_rhs(job)?],
    };

    let solved = job.agree(args.solver.solve(job, system, &b)).map_err(|error| order.translate(error))?;
    if let Some(path) = solved.path_to_write(job, out) {
        let _progress = (path != Path::new("/dev/stdout")).then(|| Progress::start("writing the solution"));
        let mut columns = Vec::new();
        for x in solved.solutions() {
            job.gathered(x, |x| {
                columns.push(order.restore(x).into_owned());
                Ok(())
            })?;
        }
        job.on_root(|| write_solutions(path, &columns, is_split))?;
    }
    let report = if options.json {
        let mut report = solved.as_json(job, options);
        quality.iter().for_each(|quality| report["partition"] = quality.as_json());
        report.to_string()
    } else {
        let partition = quality.iter().map(Quality::as_line).collect();
        table(0, &[vec![("problem", problem)], partition, solved.as_lines(job)].concat())
    };
    // A solution on stdout must stay readable as one file.
    if out == Some(Path::new("/dev/stdout")) {
        eprint(report);
    } else {
        print(report)?;
    }
    solved.exit_status()
}

/// Collective. Notices half of a symmetric matrix that was saved as a general one. An entry is (row, column, value).
fn warn_if_triangular<T: Double, I: Iterator<Item = (u64, u64, T)>>(job: &Job, entries: impl Fn() -> I) -> Result<()> {
    let lower = job.on_any_rank(entries().any(|(row, column, value)| value != T::default() && row > column))?;
    let upper = job.on_any_rank(entries().any(|(row, column, value)| value != T::default() && row < column))?;
    if lower != upper {
        let empty = if lower { "upper" } else { "lower" };
        let text = format!(
            "the {empty} triangle of the matrix is empty. If the file holds half of a symmetric matrix, its banner \
             is wrong: end it with `symmetric`, not `general`"
        );
        job.warn("one_triangle", text);
    }
    Ok(())
}

/// As [`ambivec::io::write_vector`], but for one or more columns, and a signal can stop it. If they are split, each two
/// are the parts of one.
fn write_solutions<T: Double>(path: &Path, columns: &[Vec<T>], is_split: bool) -> Result<()> {
    let solutions = || columns.chunks(1 + usize::from(is_split));
    let field = if T::IS_COMPLEX || is_split { "complex" } else { "real" };
    write_file(path, |sink| {
        writeln!(sink, "%%MatrixMarket matrix array {field} general\n{} {}", columns[0].len(), solutions().len())?;
        for (parts, row) in solutions().flat_map(|parts| (0..parts[0].len()).map(move |row| (parts, row))) {
            match (parts[0][row].f64_parts(), parts.get(1)) {
                ([real, _], Some(imaginary)) => writeln!(sink, "{real:?} {:?}", imaginary[row])?,
                ([real, imaginary], None) if T::IS_COMPLEX => writeln!(sink, "{real:?} {imaginary:?}")?,
                ([real, _], None) => writeln!(sink, "{real:?}")?,
            }
        }
        Ok(())
    })
}
