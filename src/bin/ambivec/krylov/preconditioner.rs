//! Builds the preconditioner that the flags name.

use std::sync::Arc;

use ambivec::{
    CsrMatrix, DeviceCsr, DeviceMatrix, Error, ErrorKind, Result, SparseMatrix,
    solver::{BlockForm, Chebyshev, Diagnosis, Direct, Fields, Ilu, Jacobi, Operator, Precision, from_fn},
};

use super::{Args, PrecondFlag, SolverFlag, System, Unknowns, multigrid::Description};
use crate::{
    job::Job,
    number::{Double, real_parts},
};

/// The matrix that a preconditioner is built from.
pub enum Source<T> {
    /// The system's own matrix.
    Device(Arc<SparseMatrix<T>>),
    #[cfg(feature = "mpi")]
    Distributed(Arc<ambivec::dist::DistMatrix<T>>),
    /// An approximation of a matrix-free operator.
    Host(CsrMatrix<T>),
}

/// Evaluates `$body` for the source's matrix on the device, whichever its type.
macro_rules! with_matrix {
    ($source:expr, $system:expr, $matrix:ident => $body:expr) => {
        match $source {
            Source::Device(shared) => {
                let $matrix = &**shared;
                $body
            }
            #[cfg(feature = "mpi")]
            Source::Distributed(shared) => {
                let $matrix = &**shared;
                $body
            }
            Source::Host(host) => {
                let $matrix = &DeviceCsr::new(&$system.diagonal.queue().context(), host)?;
                $body
            }
        }
    };
}

impl<T: Double> Source<T> {
    pub(super) fn diagnosis(&self, system: &System<'_, T>) -> Result<Diagnosis> {
        with_matrix!(self, system, matrix => Diagnosis::of(matrix))
    }
}

pub struct Preconditioner<'a, T: Double> {
    pub inverse: Option<Box<dyn Operator<T> + 'a>>,
    pub hierarchy: Option<Description>,
}

impl<'a, T: Double> Preconditioner<'a, T> {
    fn of(inverse: impl Operator<T> + 'a) -> Self {
        Self { inverse: Some(Box::new(inverse)), hierarchy: None }
    }
}

impl Args {
    /// Warns of options that the preconditioner has no use for.
    pub(super) fn warn_of_unused(&self, job: &Job, unknowns: &Unknowns) {
        use PrecondFlag::{Amg, Auto, Ilu, Schur};
        let has_modes = unknowns.block_size.is_some() || unknowns.near_null.is_some();
        let multigrid = match self.precond {
            Amg | Auto => false,
            Schur => has_modes,
            _ => has_modes || self.multigrid.any_given(),
        };
        let split = unknowns.in_first_field.is_some() && !matches!(self.precond, Schur | Auto);
        for (is_unused, text) in [
            (multigrid, "the options of multigrid have no effect without --precond amg"),
            (self.fill.is_some() && !matches!(self.precond, Ilu | Auto), "--fill has no effect without --precond ilu"),
            (split, "--split has no effect without --precond schur"),
        ] {
            if is_unused {
                job.warn("unused_option", text);
            }
        }
    }

    /// A direct solver's factors may take `direct_bytes`.
    pub(super) fn preconditioner<'a, T: Double>(
        &self,
        system: &'a System<'_, T>,
        source: Option<&Source<T>>,
        direct_bytes: usize,
    ) -> Result<Preconditioner<'a, T>> {
        let System { a, diagonal, .. } = system;
        let is_minres = self.solver == SolverFlag::Minres;
        let built = match self.precond {
            PrecondFlag::None => return Ok(Preconditioner { inverse: None, hierarchy: None }),
            PrecondFlag::Jacobi if is_minres => return Ok(Preconditioner::of(Jacobi::absolute(diagonal)?)),
            PrecondFlag::Jacobi => Preconditioner::of(Jacobi::new(diagonal)?),
            PrecondFlag::Chebyshev => Preconditioner::of(Chebyshev::new(a, Jacobi::new(diagonal)?)?),
            _ => {
                let source = source.expect("the command asked needs_matrix");
                with_matrix!(source, system, matrix => self.built_from(matrix, system, direct_bytes)?)
            }
        };
        // MINRES needs a positive definite preconditioner, even for a negative definite matrix.
        if !is_minres
            || self.precond == PrecondFlag::Schur
            || real_parts(diagonal, diagonal.expr())?.max()?.get()? >= 0.0
        {
            return Ok(built);
        }
        let negated = |inverse: Box<dyn Operator<T> + 'a>| -> Box<dyn Operator<T> + 'a> {
            Box::new(from_fn(move |queue, x, mut y| {
                inverse.apply(queue, x, y.view_mut())?;
                y.scale(T::from(-1.0))
            }))
        };
        Ok(Preconditioner { inverse: built.inverse.map(negated), ..built })
    }

    fn built_from<'a, T: Double>(
        &self,
        matrix: &impl DeviceMatrix<T>,
        system: &System<'_, T>,
        direct_bytes: usize,
    ) -> Result<Preconditioner<'a, T>> {
        let precision = if self.solver == SolverFlag::Minres { Precision::Double } else { Precision::Single };
        Ok(match self.precond {
            PrecondFlag::Ilu => Preconditioner::of(Ilu::new(matrix, self.fill.map_or(1, usize::from))?),
            PrecondFlag::Direct => Preconditioner::of(Direct::within(matrix, direct_bytes)?),
            PrecondFlag::Schur => {
                let form = if self.solver.needs_symmetry() { BlockForm::Diagonal } else { BlockForm::Upper };
                let scalar = Unknowns::default();
                let multigrid = self.multigrid.builder(&scalar, precision)?;
                Preconditioner::of(T::saddle_point(form, matrix, || fields(matrix, system), multigrid)?)
            }
            _ => {
                let multigrid = self.multigrid.builder(&system.unknowns, precision)?.build(matrix)?;
                Preconditioner { hierarchy: Some(Description::of(&multigrid)), inverse: Some(Box::new(multigrid)) }
            }
        })
    }
}

/// Those of `--split`, or else those that the diagonal shows.
fn fields<T: Double>(matrix: &impl DeviceMatrix<T>, system: &System<'_, T>) -> Result<Fields> {
    let Some(in_first) = &system.unknowns.in_first_field else {
        let text = "--precond schur needs --split N, as the signs of the diagonal show no two fields";
        return Diagnosis::of(matrix)?.fields.ok_or_else(|| Error::new(ErrorKind::InvalidInput, text));
    };
    let field = |is_first| (0..in_first.len()).filter(move |&row| in_first[row] == is_first);
    Fields::new(&system.diagonal, [true, false].map(field))
}
