//! Null spaces and constraints

use std::{ffi::c_void, sync::Arc};

use super::{
    argument::{In, Mut, Slot, handles, size},
    indices::{Numbering, apart},
    operator::{COperator, Erased, Lender, Shared, Typed},
    status::{Status, call},
    vector::{CVector, Type},
};
use crate::{
    Number, Result,
    handle::Held,
    operator::Operator,
    solver::{Constraints, NullSpace},
};

/// The vectors that a singular symmetric matrix takes to zero.
pub struct CNullSpace(pub(super) Erased);

/// Entries of the solution that are prescribed, as on a Dirichlet boundary. The matrix itself is left alone.
pub struct CConstraints(Erased);

struct Constrained<T: Number>(Arc<Constraints<T>>, Shared<T>);

impl<T: Number> Lender<T> for Constrained<T> {
    fn lend<R>(&self, work: impl FnOnce(&dyn Operator<T>) -> R) -> R {
        work(&self.0.operator(&self.1))
    }
}

/// Makes the span of `count` independent vectors such as `like`, and of the constants if `has_constants` is not zero.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_null_space_create(
    like: In<CVector>,
    has_constants: i32,
    count: i64,
    vectors: *const In<CVector>,
    null_space: Slot<CNullSpace>,
) -> Status {
    call(|| {
        null_space.create(|| {
            let like = like.get("like")?.read("like")?;
            // SAFETY: the header asks for `count` vectors.
            let vectors = unsafe { handles(vectors, count, "one of vectors")? };
            let held = vectors.iter().map(|vector| like.vector.operand(vector, "one of vectors"));
            let held = held.collect::<Result<Vec<_>, _>>()?;
            typed!(like.vector.dtype, T => {
                let mut ones = (has_constants != 0).then(|| like.view::<T>().zeros_like::<T>()).transpose()?;
                ones.iter_mut().try_for_each(|ones| ones.fill(T::of_real(1.0)))?;
                let all: Vec<_> = ones.iter().map(|ones| ones.view()).chain(held.iter().map(Held::view)).collect();
                Ok(CNullSpace(Erased::new::<T>(NullSpace::new(&all)?)))
            })
        })
    })
}

/// Takes from x its part in the null space.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_null_space_remove(null_space: In<CNullSpace>, x: Mut<CVector>) -> Status {
    call(|| {
        let (null_space, mut x) = (null_space.get("null_space")?, x.get("x")?.write("x")?);
        Ok(typed!(x.0.vector.dtype, T => null_space.0.get::<T, NullSpace<T>>("null_space")?.remove(&mut x.view()))?)
    })
}

/// Frees the handle. The null space lives on in its solvers.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_null_space_destroy(null_space: Slot<CNullSpace>) -> Status {
    call(|| null_space.destroy())
}

/// Constrains `count` entries, on this rank, of vectors such as `like`. They have the type `index`, count from `base`,
/// and may repeat.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_constraints_create(
    like: In<CVector>,
    index: Type,
    base: i32,
    count: i64,
    entries: *const c_void,
    constraints: Slot<CConstraints>,
) -> Status {
    call(|| {
        constraints.create(|| {
            let like = like.get("like")?.read("like")?;
            // SAFETY: the header asks for `count` entries.
            let entries = unsafe { Numbering(index, base).read(entries, size(count, "count")?, "entries")? };
            typed!(like.vector.dtype, T => {
                Ok(CConstraints(Erased::new::<T>(Constraints::new(&like.view::<T>(), &entries)?)))
            })
        })
    })
}

/// Sets the constrained entries of x to `value`: to one, say, in a diagonal.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_constraints_fill(constraints: In<CConstraints>, x: Mut<CVector>, value: f64) -> Status {
    call(|| {
        let (constraints, mut x) = (constraints.get("constraints")?, x.get("x")?.write("x")?);
        typed!(x.0.vector.dtype, T => {
            Ok(constraints.0.get::<T, Constraints<T>>("constraints")?.fill(&mut x.view(), T::of_real(value))?)
        })
    })
}

/// Makes b the right-hand side for the constrained operator, so that the solution takes the constrained entries of
/// `values`.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_constraints_lift(
    constraints: In<CConstraints>,
    a: In<COperator>,
    values: In<CVector>,
    b: Mut<CVector>,
) -> Status {
    call(|| {
        let mut b = b.get("b")?.write("b")?;
        let values = b.input(values.get("values")?, "values")?;
        typed!(b.0.vector.dtype, T => {
            let constraints = constraints.get("constraints")?.0.get::<T, Constraints<T>>("constraints")?;
            let a = a.get("a")?.on::<T>("a")?;
            Ok(apart(&mut b, values.as_ref(), |mut b, values| constraints.lift(&a, &values, &mut b))?)
        })
    })
}

/// Makes the operator that is `a` with the identity's rows and columns at the constrained entries.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_constraints_operator(
    constraints: In<CConstraints>,
    a: In<COperator>,
    op: Slot<COperator>,
) -> Status {
    call(|| {
        op.create(|| {
            let constraints = &constraints.get("constraints")?.0;
            typed!(constraints.dtype, T => {
                let a = a.get("a")?.on::<T>("a")?;
                Ok(Typed::lent_by(Arc::new(Constrained(constraints.get::<T, _>("constraints")?, a))).erase())
            })
        })
    })
}

/// Frees the handle. The constraints live on in their operators.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_constraints_destroy(constraints: Slot<CConstraints>) -> Status {
    call(|| constraints.destroy())
}
