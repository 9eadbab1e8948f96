//! Operators

use std::{
    any::Any,
    ffi::{c_char, c_void},
    sync::Arc,
};

use super::{
    argument::{Handle, In, Mut, Out, Slot, Text},
    context::CQueue,
    indices::apart,
    options::choose,
    recipe::Inverse,
    status::{AMBIVEC_MISMATCH, Outcome, Status, call, call_back, fail, invalid, lend_text},
    stored::{Matrix, Stored},
    vector::{CVector, Type, element_type, type_of},
};
use crate::{
    Columns, Error, MultiVector, Number, Queue, Result, VectorMut, VectorRef,
    element::Dtype,
    handle::VectorHandle,
    operator::{Operator, complex::Complexified},
};

/// A linear map: a sparse matrix, a callback or a preconditioner.
pub struct COperator(pub(super) Erased);

/// Sets y to the operator times x, and returns zero. The handles belong to the library and last for this call; x is
/// read-only, and the old entries of y are unspecified.
///
/// A callback that opens a view or reduces is called for every product. One that only queues operations may be
/// recorded and replayed without being called again, so it must queue the same ones each time.
pub type Apply =
    Option<unsafe extern "C" fn(data: *mut c_void, queue: In<CQueue>, x: In<CVector>, y: Mut<CVector>) -> i32>;

/// An object for one element type, which is known at run time.
#[derive(Clone)]
pub(super) struct Erased {
    pub dtype: Dtype,
    object: Arc<dyn Any + Send + Sync>,
}

impl Erased {
    pub fn new<T: Number>(object: impl Any + Send + Sync) -> Self {
        Self { dtype: T::DTYPE, object: Arc::new(object) }
    }

    /// A counted reference to it, which outlives the handle even if a callback destroys that.
    pub fn get<T: Number, O: Any + Send + Sync>(&self, name: &str) -> Outcome<Arc<O>> {
        self.object.clone().downcast().or_else(|_| {
            fail(AMBIVEC_MISMATCH, format!("{name} is for {:?}, and the vectors hold {:?}", self.dtype, T::DTYPE))
        })
    }
}

/// What has an operator to lend, behind a lock or made on the spot.
pub(super) trait Lender<T>: Send + Sync + 'static {
    fn lend<R>(&self, work: impl FnOnce(&dyn Operator<T>) -> R) -> R;
}

struct Borrower<L>(Arc<L>);

impl<T: Number, L: Lender<T>> Operator<T> for Borrower<L> {
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        self.0.lend(|operator| operator.apply(queue, x, y))
    }

    fn shape(&self) -> Option<(usize, usize)> {
        self.0.lend(|operator| operator.shape())
    }

    fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
        self.0.lend(|operator| operator.apply_columns(queue, x, y))
    }

    fn apply_to_parts(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        self.0.lend(|operator| operator.apply_to_parts(queue, x, y))
    }

    fn apply_transposed(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        self.0.lend(|operator| operator.apply_transposed(queue, x, y))
    }

    fn satisfy_fixed_rows(&self, b: VectorRef<'_, T>, x: VectorMut<'_, T>) -> Result<()> {
        self.0.lend(|operator| operator.satisfy_fixed_rows(b, x))
    }
}

pub(super) type Shared<T> = Arc<dyn Operator<T> + Send + Sync>;

pub(super) struct Typed<T: Number> {
    pub operator: Shared<T>,
    /// The same, if it is one of these.
    pub matrix: Option<Arc<Matrix<T>>>,
    pub inverse: Option<Arc<Inverse<T>>>,
}

impl<T: Number> Typed<T> {
    pub fn lent_by(lender: Arc<impl Lender<T>>) -> Self {
        Self { operator: Arc::new(Borrower(lender)), matrix: None, inverse: None }
    }

    /// `given` is the number of values that a refill takes, if it may have one.
    pub fn matrix(stored: Stored<T>, given: Option<usize>) -> Self {
        let matrix = Arc::new(Matrix::new(stored, given));
        Self { matrix: Some(matrix.clone()), ..Self::lent_by(matrix) }
    }

    pub fn inverse(inverse: Inverse<T>) -> Self {
        let inverse = Arc::new(inverse);
        Self { inverse: Some(inverse.clone()), ..Self::lent_by(inverse) }
    }

    pub fn as_matrix(&self) -> Outcome<&Matrix<T>> {
        self.matrix.as_deref().map_or_else(
            || invalid("the operator is no matrix, so its diagonal and its other entries are not known"),
            Ok,
        )
    }

    /// For a matrix across ranks it is collective, and gives all the failure of any.
    pub fn agree<R>(&self, outcome: Outcome<R>) -> Outcome<R> {
        match &self.matrix {
            Some(matrix) => matrix.agree(outcome),
            None => outcome,
        }
    }

    pub fn erase(self) -> COperator {
        COperator(Erased::new::<T>(self))
    }
}

impl COperator {
    pub(super) fn typed<T: Number>(&self, name: &str) -> Outcome<Arc<Typed<T>>> {
        self.0.get::<T, _>(name)
    }

    /// Whether it is real, and applies to the parts of `T`.
    pub(super) fn is_for_parts_of<T: Number>(&self) -> bool {
        T::IS_COMPLEX && self.0.dtype == T::DTYPE.part()
    }

    /// As an operator on vectors of `T`.
    pub(super) fn on<T: Number>(&self, name: &str) -> Outcome<Shared<T>> {
        if self.is_for_parts_of::<T>() {
            return Ok(Arc::new(Complexified(self.typed::<T::Part>(name)?.operator.clone())));
        }
        Ok(self.typed::<T>(name)?.operator.clone())
    }
}

struct Callback {
    apply: unsafe extern "C" fn(*mut c_void, In<CQueue>, In<CVector>, Mut<CVector>) -> i32,
    data: *mut c_void,
}

// SAFETY: it is called on the thread of a C caller, who answers for their own data.
unsafe impl Send for Callback {}
// SAFETY: as above.
unsafe impl Sync for Callback {}

impl<T: Number> Operator<T> for Callback {
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        let queue = Handle::lent(CQueue(queue.clone()));
        let [x, y] = [(x, false), (y.view(), true)]
            .map(|(view, writable)| Handle::lent(CVector::from(VectorHandle::borrowing(view, writable))));
        // SAFETY: the caller's function gets the caller's data, and handles that expire before the borrows end.
        let result = call_back(|| unsafe { (self.apply)(self.data, queue.pointer(), x.pointer(), y.pointer()) });
        match [x.object.expire(), y.object.expire()].into_iter().flatten().next() {
            Some(open) => result.and(Err(Error::invalid(format!("the operator's callback has returned, but {open}")))),
            None => result,
        }
    }
}

/// Makes an operator that calls `apply` with `data`. It serves as a matrix or as a preconditioner.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_operator_create(
    element: Type,
    apply: Apply,
    data: *mut c_void,
    op: Slot<COperator>,
) -> Status {
    call(|| {
        op.create(|| {
            let Some(apply) = apply else { return invalid("apply is null") };
            let operator = Arc::new(Callback { apply, data });
            Ok(typed!(element_type(element)?, T => Typed::<T> { operator, matrix: None, inverse: None }.erase()))
        })
    })
}

fn product(op: &In<COperator>, x: &In<CVector>, y: &Mut<CVector>, is_transposed: bool) -> Outcome {
    let mut y = y.get("y")?.write("y")?;
    let x = y.input(x.get("x")?, "x")?;
    let queue = &y.0.vector.queue;
    Ok(typed!(y.0.vector.dtype, T => {
        let operator = op.get("op")?.on::<T>("op")?;
        apart(&mut y, x.as_ref(), |y, x| match is_transposed {
            true => operator.apply_transposed(queue, x.on(queue), y),
            false => operator.apply(queue, x.on(queue), y),
        })
    })?)
}

/// y = op x, on the queue of y. If y is x, that costs a copy.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_operator_apply(op: In<COperator>, x: In<CVector>, y: Mut<CVector>) -> Status {
    call(|| product(&op, &x, &y, false))
}

/// The same with the transpose of a matrix, which the first call stores. It is not conjugated.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_operator_apply_transposed(op: In<COperator>, x: In<CVector>, y: Mut<CVector>) -> Status {
    call(|| product(&op, &x, &y, true))
}

/// Gives the operator's "element" type, or its "rows" or "columns" on this rank, which are -1 if it does not know them.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_operator_query(op: In<COperator>, name: Text, value: Out<i64>) -> Status {
    call(|| {
        let op = op.get("op")?;
        let shape = typed!(op.0.dtype, T => op.typed::<T>("op")?.operator.shape());
        let (rows, columns) = shape.map_or((-1, -1), |(rows, columns)| (rows as i64, columns as i64));
        let facts = [("element", type_of(op.0.dtype).into()), ("rows", rows), ("columns", columns)];
        value.set(choose("name", name.get("name")?, &facts)?)
    })
}

/// Gives a text to print, such as the levels of multigrid. It lives until this thread next has anything described.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_operator_describe(op: In<COperator>, text: Out<*const c_char>) -> Status {
    call(|| {
        let op = op.get("op")?;
        text.set(lend_text(typed!(op.0.dtype, T => match &*op.typed::<T>("op")? {
            Typed { matrix: Some(matrix), .. } => matrix.describe(),
            Typed { inverse: Some(inverse), .. } => inverse.describe(),
            _ => "an operator".into(),
        })))
    })
}

/// Frees the handle. An operator lives on in those that need it.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_operator_destroy(op: Slot<COperator>) -> Status {
    call(|| op.destroy())
}
