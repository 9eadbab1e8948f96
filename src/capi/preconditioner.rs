//! Preconditioners
//!
//! For a matrix across ranks, to make, refresh and apply one is collective. The kinds, with their options:
//!
//! "jacobi": absolute (0, 1) divides by the diagonal's absolute values, which MINRES needs.
//! "chebyshev": degree (1 to 100, by default 3); lower and upper, bounds on the eigenvalues in place of an estimate.
//! "amg": algebraic multigrid. block_size; the vector coordinates, interleaved as the unknowns are, with its dimension;
//! the vectors near_null; threshold; smoother (chebyshev, jacobi) and its steps; precision (double, or the faster
//! single). For a complex matrix it is that of a real counterpart, and those vectors are real.
//! "ilu": fill (0 to 10, by default 1); sweeps, on the triangles in place of exact solves or a GPU's own count.
//! "schur": for a saddle point. split, the unknowns on this rank that the first field has, by default as the signs of
//! the diagonal show; form (upper, lower, diagonal, full); and those of "amg", for the first field.
//! "direct": sparse Cholesky or LU on the host. memory_limit (bytes).
//! "auto": the first that suits the matrix and can be built, with the options of all.

use super::{
    argument::{In, Mut, Slot, Text},
    choice::Wishes,
    operator::{COperator, Typed},
    options::{COptions, Settings, choose},
    recipe::{Inverse, KINDS, Recipe},
    status::{Status, call, invalid},
    vector::CVector,
};

/// Makes a preconditioner for `a`. The first two kinds also take a callback's operator, with its `diagonal`. For a
/// matrix that may be null.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_preconditioner_create(
    kind: Text,
    a: In<COperator>,
    diagonal: In<CVector>,
    options: In<COptions>,
    preconditioner: Slot<COperator>,
) -> Status {
    call(|| {
        preconditioner.create_together(|place| {
            let a = a.get("a")?;
            let checked = place.and_then(|()| {
                let kinds = [&KINDS.map(|(name, kind)| (name, Some(kind)))[..], &[("auto", None)]].concat();
                let kind = choose("kind", kind.get("kind")?, &kinds)?;
                let recipe = Settings::read(&options, |settings| {
                    Recipe::read(settings, |other| kind.is_none_or(|kind| other == kind))
                })?;
                Ok((kind, recipe, diagonal.optional("diagonal")?))
            });
            typed!(a.0.dtype, T => {
                let a = a.typed::<T>("a")?;
                let (kind, recipe, diagonal) = a.agree(checked)?;
                let Some(kind) = kind else { return Wishes::first_to_build(recipe, &a).map(Typed::erase) };
                Ok(Typed::inverse(Inverse::new(kind, recipe, &a, diagonal.map(|vector| &vector.handle))?).erase())
            })
        })
    })
}

/// Follows new values of the operator, or of another with the same pattern. "amg" and "ilu" keep their patterns, and
/// the other kinds are made anew.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_preconditioner_refresh(
    preconditioner: Mut<COperator>,
    a: In<COperator>,
    diagonal: In<CVector>,
) -> Status {
    call(|| {
        let preconditioner = preconditioner.get("preconditioner")?;
        let diagonal = diagonal.optional("diagonal")?.map(|vector| &vector.handle);
        typed!(preconditioner.0.dtype, T => match &preconditioner.typed::<T>("preconditioner")?.inverse {
            Some(inverse) => inverse.refresh(&*a.get("a")?.typed("a")?, diagonal),
            None => invalid("the operator is not from ambivec_preconditioner_create"),
        })
    })
}
