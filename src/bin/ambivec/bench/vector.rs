//! `ambivec bench vector`: vector operations over a range of lengths, beside cuBLAS.

use ambivec::{Complex, Context, Number, Result, Scalar, Vector};
use serde_json::json;

use super::{table::Table, timing::time_in_turns};
use crate::nvidia::Routine;

#[derive(clap::Args)]
pub struct Args {
    /// The lengths, as powers of two [default: 10 to 28 on a GPU, 6 to 24 elsewhere]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(0..=34))]
    powers: Vec<u32>,
    /// Use f32 instead of f64
    #[arg(long)]
    single: bool,
    /// Use complex numbers
    #[arg(long)]
    complex: bool,
}

const HEADER: &str = "operation | log2 length | µs | GB/s | library µs | speed-up";

/// The vectors that the operations use. The last two belong to a context in reproducible mode.
struct Operands<T> {
    x: Vector<T>,
    y: Vector<T>,
    z: Vector<T>,
    reproducible: [Vector<T>; 2],
}

/// An operation: its name, how many vectors it reads or writes, our call, and the equivalent routine of the library.
type Case<T> = (&'static str, usize, fn(&mut Operands<T>, T) -> Result<()>, Option<Routine>);

fn cases<T: Number>() -> [Case<T>; 13] {
    [
        ("copy", 2, |v, _| v.z.copy_from(&v.x), Some(Routine::Copy)),
        ("scale", 2, |v, a| v.y.scale(a), Some(Routine::Scale)),
        ("axpy", 3, |v, a| v.y.axpy(a, &v.x), Some(Routine::Axpy)),
        ("dot", 2, |v, _| v.x.dot(&v.y).map(drop), Some(Routine::Dot)),
        ("dot, unconjugated", 2, |v, _| v.x.dot_unconjugated(&v.y).map(drop), Some(Routine::DotUnconjugated)),
        ("dot, to the host", 2, |v, _| v.x.dot(&v.y)?.get().map(drop), Some(Routine::DotToHost)),
        ("norm", 1, |v, _| v.x.norm().map(drop), Some(Routine::Norm)),
        ("norm_1", 1, |v, _| v.x.norm_1().map(drop), Some(Routine::Norm1)),
        ("norm_max", 1, |v, _| v.x.norm_max().map(drop), Some(Routine::NormMax)),
        (
            "axpy, lazy coefficient + dot",
            5,
            |v, a| v.y.axpy(v.x.dot(&v.z)?.equal(a).select(Scalar::from(a), a), &v.x),
            None,
        ),
        ("merged axpy + axpy + dot", 5, merged, None),
        ("reproducible dot", 2, |v, _| v.reproducible[0].dot(&v.reproducible[1]).map(drop), None),
        ("driver's copy", 2, |v, _| v.z.copy_from(&v.x), Some(Routine::DriverCopy)),
    ]
}

fn merged<T: Number>(Operands { x, y, z, .. }: &mut Operands<T>, a: T) -> Result<()> {
    x.queue().record(|| y.axpy(a, x).and(z.axpy(a, x)).and(y.dot(z))).map(drop)
}

pub fn run(context: &Context, args: &Args, json: bool) -> Result<()> {
    let usual: &[u32] =
        if super::is_real_gpu(context) { &[10, 14, 17, 20, 22, 24, 26, 28] } else { &[6, 10, 14, 17, 20, 24] };
    let powers = if args.powers.is_empty() { usual } else { &args.powers };
    let kind = if args.complex { "complex " } else { "" };
    let title = format!("{kind}{} on {}", if args.single { "f32" } else { "f64" }, context.info().name);
    let mut table = Table::new(&title, HEADER, json)?;
    let sweeps = [[sweep::<f64>, sweep::<f32>], [sweep::<Complex<f64>>, sweep::<Complex<f32>>]];
    sweeps[usize::from(args.complex)][usize::from(args.single)](context, powers, &mut table)?;
    table.finish()
}

fn sweep<T: Number>(context: &Context, powers: &[u32], table: &mut Table) -> Result<()> {
    let libraries = super::libraries(context)?;
    let reproducible = Context::builder().device(context.device()).reproducible(true).open()?;
    for &power in powers {
        let len = 1_usize << power;
        let mut operands = Operands {
            x: random::<T>(context, len)?,
            y: random(context, len)?,
            z: random(context, len)?,
            reproducible: [random(&reproducible, len)?, random(&reproducible, len)?],
        };
        let count = ((1_u64 << 28) >> power).clamp(4, 400);
        for (name, arrays, ours, routine) in cases::<T>() {
            let library = libraries.as_ref().zip(routine);
            let is_twin = match routine {
                Some(Routine::DriverCopy) => library.is_none(),
                Some(Routine::DotUnconjugated) => !T::IS_COMPLEX,
                _ => false,
            };
            if is_twin {
                continue;
            }
            let cases = if library.is_some() { &[None, library][..] } else { &[None] };
            let times = time_in_turns(cases, |library| {
                // Alternating signs keep the entries from overflowing.
                let mut coefficients =
                    (0..count).map(|call| T::from_f64_parts(if call % 2 == 0 { 1.0001 } else { -0.9999 }, 0.001));
                if let Some((libraries, routine)) = library {
                    libraries.repeat(routine, coefficients, &operands.x, &mut operands.y, &mut operands.z)?;
                    context.queue().wait().map(|()| count)
                } else {
                    coefficients.try_for_each(|a| ours(&mut operands, a))?;
                    context.queue().wait().and(reproducible.queue().wait()).map(|()| count)
                }
            })?;
            let rate = (arrays * len * size_of::<T>()) as f64 / times[0] / 1e3;
            let theirs = times.get(1);
            table.row(json!([name, power, times[0], rate, theirs, theirs.map(|theirs| theirs / times[0])]))?;
        }
        drop(operands);
        context.trim().and(reproducible.trim())?;
    }
    Ok(())
}

/// Random numbers, repeated on the device past the first million.
fn random<T: Number>(context: &Context, len: usize) -> Result<Vector<T>> {
    let values: Vec<T> =
        (0..len.min(1 << 20)).map(|_| T::from_f64_parts(fastrand::f64() - 0.5, fastrand::f64() - 0.5)).collect();
    let first = context.vector_from(&values)?;
    let mut all = context.zeros(len)?;
    for start in (0..len).step_by(values.len()) {
        all.range_mut(start..start + values.len())?.copy_from(&first)?;
    }
    Ok(all)
}
