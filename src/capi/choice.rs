//! A solver's own preconditioner: chosen, built, and refreshed when the matrix has been refilled.

use std::{
    any::Any,
    sync::{Arc, Weak},
};

use super::{
    operator::Typed,
    recipe::{Inverse, KINDS, Kind, Recipe},
    solver::METHODS,
    status::{AMBIVEC_INVALID, AMBIVEC_OUT_OF_MEMORY, Failure, Outcome, invalid},
    stored::Matrix,
};
use crate::{
    Number, VectorMut,
    operator::Operator,
    solver::{BlockForm, Diagnosis, Method, Precision, PreconditionerKind, Report},
};

/// What the caller has asked for. Whatever is none is to be chosen.
#[derive(Clone)]
pub(super) struct Wishes {
    pub method: Option<Method>,
    pub preconditioner: Option<Option<Kind>>,
    pub recipe: Recipe,
}

#[derive(Clone, Copy)]
struct Candidate {
    method: Method,
    kind: Option<Kind>,
    patience: u64,
    reason: &'static str,
}

/// What converged last, and for which values.
struct Kept<T: Number> {
    candidate: Candidate,
    inverse: Option<Typed<T>>,
    matrix: Weak<Matrix<T>>,
    refills: u64,
}

/// What a solver remembers from one solve to the next.
#[derive(Default)]
pub(super) struct Memory {
    /// A [`Kept`].
    kept: Option<Box<dyn Any + Send>>,
    pub builds: u64,
    pub refreshes: u64,
    /// A line for each try of the latest solve, and then its preconditioner.
    pub story: Vec<String>,
}

/// Solves by a method, with a preconditioner, in at most so many iterations.
pub(super) type Solve<'a, T> =
    &'a mut dyn FnMut(Method, Option<&dyn Operator<T>>, u64, &mut [VectorMut<'_, T>]) -> Outcome<Vec<Report>>;

/// Whether another preconditioner may still work.
fn leaves_hope(failure: &Failure) -> bool {
    matches!(failure.status, AMBIVEC_INVALID | AMBIVEC_OUT_OF_MEMORY)
}

impl Candidate {
    fn ended(self, how: impl std::fmt::Display) -> String {
        let method = METHODS.iter().find(|(_, method)| *method == Some(self.method)).map_or("", |(name, _)| name);
        let kind = KINDS.iter().find(|(_, kind)| Some(*kind) == self.kind).map_or("none", |(name, _)| name);
        format!("{method} with {kind}, since {}: {how}", self.reason)
    }
}

impl Wishes {
    fn candidates<T: Number>(&self, a: &Typed<T>) -> Outcome<Vec<Candidate>> {
        let plain = |method, kind, reason| Candidate { method, kind, patience: u64::MAX, reason };
        let matrix = match (self.method, self.preconditioner, &a.matrix) {
            (Some(method), Some(kind), _) => return Ok(vec![plain(method, kind, "the options say so")]),
            (method, kind, None) => {
                return Ok(vec![plain(method.unwrap_or(Method::Gmres), kind.flatten(), "the operator is no matrix")]);
            }
            (.., Some(matrix)) => matrix,
        };
        let diagnosis = Diagnosis::of(&**matrix)?;
        if let Some(kind) = self.preconditioner {
            let keeps_symmetry = !matches!(kind, Some(Kind::Ilu | Kind::Schur | Kind::Direct));
            let cg = match (diagnosis.is_hermitian, diagnosis.is_symmetric) {
                (true, _) => diagnosis.has_definite_diagonal.then_some(plain(
                    Method::Cg,
                    kind,
                    "the matrix is symmetric, and its diagonal has one sign",
                )),
                (false, true) => Some(plain(Method::Cocg, kind, "the matrix is complex symmetric")),
                (false, false) => None,
            };
            return Ok(cg
                .into_iter()
                .filter(|_| keeps_symmetry)
                .chain([plain(Method::Gmres, kind, "it needs no symmetry")])
                .collect());
        }
        let named = plain(self.method.unwrap_or(Method::Gmres), Some(Kind::Schur), "split names two fields");
        let chosen = diagnosis.choices().into_iter().map(|choice| Candidate {
            method: self.method.unwrap_or(choice.method),
            kind: match choice.preconditioner {
                PreconditionerKind::None => None,
                PreconditionerKind::Multigrid => Some(Kind::Multigrid),
                PreconditionerKind::Ilu => Some(Kind::Ilu),
                PreconditionerKind::SaddlePoint => Some(Kind::Schur),
                PreconditionerKind::Direct => Some(Kind::Direct),
            },
            patience: choice.patience,
            reason: choice.reason,
        });
        Ok(self.recipe.has_split().then_some(named).into_iter().chain(chosen).collect())
    }

    /// The first of the matrix's choices that can be built, for a solver of the caller's.
    pub fn first_to_build<T: Number>(recipe: Recipe, a: &Typed<T>) -> Outcome<Typed<T>> {
        a.as_matrix()?;
        let wishes = Self { method: None, preconditioner: None, recipe };
        let mut refusals = Vec::new();
        for (method, kind) in wishes.candidates(a)?.into_iter().filter_map(|it| Some((it.method, it.kind?))) {
            match wishes.build(method, kind, a) {
                Err(failure) if leaves_hope(&failure) => refusals.push(failure.message),
                built => return built,
            }
        }
        invalid(format!("no preconditioner suits the matrix: {}", refusals.join("; ")))
    }

    /// With the defaults that suit the method.
    fn build<T: Number>(&self, method: Method, kind: Kind, a: &Typed<T>) -> Outcome<Typed<T>> {
        let mut recipe = self.recipe.clone();
        let is_minres = method == Method::Minres;
        recipe.absolute |= is_minres;
        recipe.precision.get_or_insert(if is_minres { Precision::Double } else { Precision::Single });
        recipe.form = recipe.form.or(is_minres.then_some(BlockForm::Diagonal));
        if self.preconditioner.is_none() {
            recipe.memory_limit.get_or_insert(Diagnosis::DIRECT_BYTES);
        }
        if kind == Kind::Schur && !recipe.has_split() {
            recipe = recipe.without_modes();
        }
        Inverse::new(kind, recipe, a, None).map(Typed::inverse)
    }
}

impl Memory {
    /// What converged last, if that was for this matrix and follows its values.
    fn recall<T: Number>(&mut self, a: &Typed<T>) -> Option<(Candidate, Option<Typed<T>>)> {
        let kept = self.kept.take()?.downcast::<Kept<T>>().ok()?;
        let matrix = a.matrix.as_ref().filter(|matrix| Arc::as_ptr(matrix) == kept.matrix.as_ptr())?;
        let inverse = kept.inverse.as_ref().and_then(|typed| typed.inverse.as_ref());
        if let Some(inverse) = inverse.filter(|_| kept.refills != matrix.refills()) {
            // A new one either works or names the cause.
            inverse.refresh(a, None).ok()?;
            self.refreshes += 1;
        }
        Some((kept.candidate, kept.inverse))
    }

    /// Tries the candidates in turn, each from the `x` given. If none converges, `x` is that with the least residual.
    pub fn solve<T: Number>(
        &mut self,
        wishes: &Wishes,
        a: &Typed<T>,
        x: &mut [VectorMut<'_, T>],
        solve: Solve<'_, T>,
    ) -> Outcome<Vec<Report>> {
        self.story.clear();
        let has_choices = wishes.method.is_none() || wishes.preconditioner.is_none();
        let copies = |x: &[VectorMut<'_, T>]| x.iter().map(VectorMut::duplicate).collect::<crate::Result<Vec<_>>>();
        let guesses = if has_choices { copies(x)? } else { Vec::new() };
        let mut recalled = self.recall(a);
        // The matrix is looked at only if nothing is recalled, or that fails.
        let mut waiting: Option<std::vec::IntoIter<Candidate>> = None;
        let mut best = None;
        loop {
            let (candidate, inverse) = match recalled.take() {
                Some(recalled) => recalled,
                None => {
                    let waiting = match &mut waiting {
                        Some(waiting) => waiting,
                        None => waiting.insert(wishes.candidates(a)?.into_iter()),
                    };
                    let Some(candidate) = waiting.next() else { break };
                    self.builds += u64::from(candidate.kind.is_some());
                    match candidate.kind.map(|kind| wishes.build(candidate.method, kind, a)).transpose() {
                        Err(failure) if wishes.preconditioner.is_none() && leaves_hope(&failure) => {
                            self.story.push(candidate.ended(failure.message));
                            continue;
                        }
                        built => (candidate, built?),
                    }
                }
            };
            let reports =
                solve(candidate.method, inverse.as_ref().map(|inverse| &inverse.operator as _), candidate.patience, x)?;
            let worst = worst(&reports);
            self.story.push(candidate.ended(format_args!("{} after {} iterations", worst.outcome, worst.iterations)));
            if worst.converged() || !has_choices {
                self.story.extend(inverse.iter().flat_map(|typed| &typed.inverse).map(|inverse| inverse.describe()));
                let kept = |matrix| Kept {
                    candidate,
                    inverse,
                    matrix: Arc::downgrade(matrix),
                    refills: Matrix::refills(matrix),
                };
                self.kept = a.matrix.as_ref().map(kept).map(|kept| Box::new(kept) as _);
                return Ok(reports);
            }
            let residual = worst.relative_residual;
            if best.as_ref().is_none_or(|(least, ..): &(f64, _, _)| least.is_nan() || residual < *least) {
                best = Some((residual, reports, copies(x)?));
            }
            x.iter_mut().zip(&guesses).try_for_each(|(x, guess)| x.copy_from(guess))?;
        }
        let (_, reports, iterates) = best.expect("the last choice has no preconditioner that could fail");
        x.iter_mut().zip(&iterates).try_for_each(|(x, iterate)| x.copy_from(iterate))?;
        Ok(reports)
    }
}

/// The column that speaks for all: the furthest from solved, or else the one that took longest. There is one.
pub(super) fn worst(reports: &[Report]) -> &Report {
    // These bits are ordered as the numbers are, with NaN last.
    let badness = |report: &&Report| {
        ((!report.converged()).then_some(report.relative_residual.abs().to_bits()), report.iterations)
    };
    reports.iter().max_by_key(badness).expect("a solve has a column")
}
