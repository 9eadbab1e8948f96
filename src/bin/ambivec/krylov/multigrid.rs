//! The flags of `--precond amg`, and what a report tells of its hierarchy.

use ambivec::{
    MultiVector, Result, Vector,
    solver::{Multigrid, MultigridBuilder, Precision, Smoother},
};
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::number::Double;

#[derive(Clone, clap::Args)]
#[group(id = "multigrid")]
#[command(next_help_heading = "Options of --precond amg")]
pub struct Args {
    /// A coupling is strong if it is this share of the strongest in its row [default: 0.26, and 0.05 for systems]
    #[arg(long, value_name = "SHARE", value_parser = share, allow_hyphen_values = true)]
    amg_threshold: Option<f64>,
    /// The smoother [default: chebyshev, and jacobi for a matrix that is far from symmetric]
    #[arg(long, value_enum, value_name = "SMOOTHER")]
    amg_smoother: Option<SmootherFlag>,
    /// Its steps before and after each coarse correction, from 1 to 8 [default: 2, and 4 for a matrix that is far from symmetric]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    amg_steps: Option<u8>,
    /// How the hierarchy's matrices are stored [default: single, and double for minres]
    #[arg(long, value_enum, value_name = "PRECISION")]
    amg_precision: Option<PrecisionFlag>,
}

#[derive(Clone, Copy, ValueEnum)]
enum SmootherFlag {
    Chebyshev,
    Jacobi,
}

#[derive(Clone, Copy, ValueEnum)]
enum PrecisionFlag {
    Single,
    Double,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("expected a number from 0 to 1")
}

/// What is known of the unknowns of a system of equations.
#[derive(Default)]
pub struct Unknowns {
    pub block_size: Option<usize>,
    /// Interleaved, with the block size as their dimension.
    pub coordinates: Option<Vector<f64>>,
    pub near_null: Option<MultiVector<f64>>,
    /// With `--split`: whether each of this rank's is in the first field.
    pub in_first_field: Option<Vec<bool>>,
}

impl Args {
    pub fn any_given(&self) -> bool {
        self.amg_threshold.is_some()
            || self.amg_smoother.is_some()
            || self.amg_steps.is_some()
            || self.amg_precision.is_some()
    }

    pub fn builder<'a, T: Double>(
        &self,
        unknowns: &'a Unknowns,
        precision: Precision,
    ) -> Result<MultigridBuilder<'a, T>> {
        let block_size = unknowns.block_size.unwrap_or(1);
        let mut builder = Multigrid::builder().block_size(block_size).precision(match self.amg_precision {
            None => precision,
            Some(PrecisionFlag::Single) => Precision::Single,
            Some(PrecisionFlag::Double) => Precision::Double,
        });
        if self.amg_smoother.is_some() || self.amg_steps.is_some() {
            let steps = self.amg_steps.map_or(2, usize::from);
            builder = builder.smoother(match self.amg_smoother {
                None | Some(SmootherFlag::Chebyshev) => Smoother::Chebyshev(steps),
                Some(SmootherFlag::Jacobi) => Smoother::Jacobi(steps),
            });
        }
        if let Some(threshold) = self.amg_threshold {
            builder = builder.threshold(threshold);
        }
        if let Some(coordinates) = &unknowns.coordinates {
            builder = builder.coordinates(coordinates, block_size);
        }
        if let Some(vectors) = &unknowns.near_null {
            builder = builder.near_null(vectors.columns(..)?);
        }
        Ok(builder)
    }
}

/// A hierarchy, for people and for programs.
pub struct Description {
    pub table: String,
    pub json: Value,
}

impl Description {
    pub fn of<T: Double>(multigrid: &Multigrid<T>) -> Self {
        let levels: Vec<_> =
            multigrid.levels().map(|(rows, nonzeros)| json!({ "rows": rows, "nonzeros": nonzeros })).collect();
        Self { table: multigrid.to_string(), json: json!({ "levels": levels, "bytes": multigrid.bytes() }) }
    }
}
