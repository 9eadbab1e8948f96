//! What kind of matrix this is, and which solvers suit it.

use std::fmt;

use super::{Fields, Method};
use crate::{
    DeviceCsr, DeviceMatrix, Error, Number, Result, ledger,
    operator::{probe, read},
    site::Site,
};

/// Up to this many rows, even dense factors take only seconds.
const SMALL: u64 = 2500;
/// A restarted method that needs more steps than this should give way to the next choice.
const PATIENCE: u64 = 1000;

/// A preconditioner that a [`Diagnosis`] can choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PreconditionerKind {
    /// The matrix as it is.
    None,
    /// [`Multigrid`](super::Multigrid).
    Multigrid,
    /// [`Ilu`](super::Ilu), with one level of fill.
    Ilu,
    /// [`BlockPreconditioner::saddle_point`](super::BlockPreconditioner::saddle_point), on the diagnosis's
    /// [fields](Diagnosis::fields).
    SaddlePoint,
    /// [`Direct`](super::Direct), within [`Diagnosis::DIRECT_BYTES`].
    Direct,
}

/// A method and a preconditioner that are worth a try. It prints them with its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The Krylov method.
    pub method: Method,
    /// Its preconditioner.
    pub preconditioner: PreconditionerKind,
    /// Why, as a clause that can follow "since".
    pub reason: &'static str,
    /// The iterations after which the next choice is the better hope.
    pub patience: u64,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} with the preconditioner {:?}, since {}", self.method, self.preconditioner, self.reason)
    }
}

/// The symmetry, the diagonal and the size of a matrix, from which [`Auto`](super::Auto) chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The rows on all ranks.
    pub rows: u64,
    /// Whether it is symmetric to within rounding, apart from rows that only fix their unknown.
    pub is_symmetric: bool,
    /// The same, for its conjugate transpose.
    pub is_hermitian: bool,
    /// Whether the diagonal has one sign and no zeros. That of a complex matrix which is not Hermitian only needs no zeros.
    pub has_definite_diagonal: bool,
    /// If a real diagonal is not like that, and not all zero: the unknowns with its more common sign, and the others.
    pub fields: Option<Fields>,
    is_on_gpu: bool,
    is_complex: bool,
}

impl Diagnosis {
    /// The most that the factors of a direct solver should take, when nobody has asked for one.
    pub const DIRECT_BYTES: usize = 2_000_000_000;

    /// It costs two products, and the host sees the diagonal only if its signs differ. For a distributed matrix it is
    /// collective, and all ranks get the same choices.
    #[track_caller]
    pub fn of<T: Number>(matrix: &impl DeviceMatrix<T>) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        matrix.with_csr(Self::of_rows)
    }

    fn of_rows<T: Number>(a: &DeviceCsr<T>) -> Result<Self> {
        let owners = &a.ghosts.owners;
        let (rows, columns) = (a.rows(), owners.count());
        let oblong = || Error::invalid(format!("a solver needs a square matrix, and this is {rows} by {columns}"));
        owners.agree((rows == columns).then_some(()).ok_or_else(oblong))?;
        let mut diagonal = a.queue().zeros::<f64>(rows)?.with_layout(&owners.layout()?);
        let mut sizes = diagonal.zeros_like::<f64>()?;
        a.diagonal()?.with_wide(|given| {
            diagonal.assign_real(given.expr())?;
            sizes.assign_real(given.expr().abs())
        })?;
        let [is_symmetric, is_hermitian] = probe::symmetries(a, &sizes)?;
        let diagonal = if T::IS_COMPLEX && !is_hermitian { sizes } else { diagonal };
        let negative = read(&diagonal.expr().less(0.0).sum()?)? as u64;
        let positive = read(&(diagonal.expr() * -1.0).less(0.0).sum()?)? as u64;
        let has_definite_diagonal = positive.max(negative) == owners.total();
        let fields = if has_definite_diagonal || T::IS_COMPLEX || positive + negative == 0 {
            None
        } else {
            let sign = if positive >= negative { 1.0 } else { -1.0 };
            let entries = &ledger::expected(|| diagonal.to_vec())?;
            let field = |is_first| (0..rows).filter(move |&row| (sign * entries[row] > 0.0) == is_first);
            Some(Fields::new(&diagonal, [true, false].map(field))?)
        };
        let [gpus] = owners.sum([usize::from(a.queue().cpu().is_none())])?;
        let (rows, is_on_gpu, is_complex) = (owners.total(), gpus > 0, T::IS_COMPLEX);
        Ok(Self { rows, is_symmetric, is_hermitian, has_definite_diagonal, fields, is_on_gpu, is_complex })
    }

    /// What to try, in order, until one converges.
    pub fn choices(&self) -> Vec<Choice> {
        use {Method::*, PreconditionerKind::*};
        let direct = (Gmres, Direct, "a direct solver takes any matrix that is not singular");
        let ilu = (Gmres, Ilu, "incomplete factors need neither symmetry nor a definite matrix");
        let mut all = match (self.has_definite_diagonal, self.is_hermitian) {
            (true, true) if self.is_complex => {
                vec![(Cg, Multigrid, "the matrix is Hermitian, and its diagonal has one sign"), ilu, direct]
            }
            (true, false) if self.is_symmetric => {
                vec![(Cocg, Multigrid, "the matrix is complex symmetric, as for damped waves"), direct, ilu]
            }
            (true, true) => {
                vec![(Cg, Multigrid, "the matrix is symmetric, and its diagonal has one sign"), ilu, direct]
            }
            (true, false) if self.is_on_gpu => {
                vec![(Gmres, Multigrid, "the matrix is not symmetric, and a GPU is faster with multigrid"), ilu, direct]
            }
            (true, false) => vec![
                (Gmres, Ilu, "the matrix is not symmetric, and its diagonal has one sign"),
                (Gmres, Multigrid, "multigrid copes with convection"),
                direct,
            ],
            _ if self.fields.is_some() => {
                vec![(Gmres, SaddlePoint, "the diagonal has zeros or both signs, as at a saddle point"), ilu, direct]
            }
            _ if self.is_complex => vec![(Gmres, Direct, "the diagonal has zeros or both signs"), ilu],
            _ => vec![(Gmres, Direct, "the diagonal is zero"), ilu],
        };
        if self.rows <= SMALL {
            all.retain(|(_, preconditioner, _)| *preconditioner != Direct);
            all.insert(0, (Gmres, Direct, "the matrix is small"));
        }
        let plain = if self.is_hermitian {
            Minres
        } else if self.is_symmetric {
            Cocg
        } else {
            Gmres
        };
        all.push((plain, None, "no preconditioner has helped"));
        // The others lose nothing to restarts, and say so themselves if they cannot go on.
        let patience = |method| if method == Gmres { PATIENCE } else { u64::MAX };
        let choice =
            |(method, preconditioner, reason)| Choice { method, preconditioner, reason, patience: patience(method) };
        all.into_iter().map(choice).collect()
    }
}
