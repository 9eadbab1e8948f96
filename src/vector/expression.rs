//! Element-wise formulas that run as one kernel.

use std::{borrow::Cow, fmt, marker::PhantomData, ops, sync::Arc};

use smallvec::SmallVec;

use super::{Readable, VectorBase, Writable, length_mismatch, ownership::Parts};
use crate::{
    Complex, Element, Error, Number, Result, Scalar,
    coherence::Mode,
    element::Dtype,
    engine::{Op, PassBuilder, Value, Word},
    ir::{Arith, Fold, Node, Val},
    runtime::Region,
    site::Origin,
};

/// The most terms and operations in one expression.
const MOST_TERMS: usize = 128;
/// The most lazy scalars whose arithmetic joins the kernel. More could need more words than a launch passes.
const MOST_FORMULAS: usize = 8;

#[derive(Clone)]
enum Term<'a> {
    /// With its type, which is the expression's or that of its parts.
    Vector(Parts<'a>, Dtype),
    /// The vector that [`VectorBase::update`] was called on, by its [`identity`].
    Output((usize, usize)),
    /// By its parts.
    Scalar(SmallVec<[Value; 2]>),
    /// Takes its operands from the terms before it.
    Apply(Arith),
}

/// A formula over vectors and scalars, entry by entry. Nothing runs until it is stored or reduced, and then
/// all of it runs in one pass, with each operation rounded as written.
///
/// `+`, `-`, `*` and `/` on `&vector` make one, and so does [`VectorBase::expr`]. It may have 128 terms.
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let x = context.vector_from(&[-4.0, 9.0])?;
/// let mut y = context.zeros::<f64>(2)?;
/// y.assign(x.expr().less(0.0).select(0.0, x.expr().sqrt()) + 1.0)?;
/// y.update(|y| y * &x)?;
/// assert_eq!(y.to_vec()?, [-4.0, 36.0]);
/// assert_eq!((&y - &x).abs().sum()?.get()?, 27.0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Expr<'a, T> {
    /// In postfix order.
    terms: Vec<Term<'a>>,
    element: PhantomData<T>,
}

fn identity(region: Region<'_>) -> (usize, usize) {
    (Arc::as_ptr(region.storage).addr(), region.start)
}

/// An expression as a pass, with its operands.
struct Lowered<'a> {
    pass: PassBuilder,
    value: Val,
    words: Vec<Word<'a>>,
    scalars: Vec<&'a Value>,
}

impl<'a, T: Number> Expr<'a, T> {
    fn leaf(term: Term<'a>) -> Self {
        Self { terms: vec![term], element: PhantomData }
    }

    pub(crate) fn apply(mut self, op: Arith, more: impl IntoIterator<Item = Self>) -> Self {
        self.terms.extend(more.into_iter().flat_map(|operand| operand.terms).chain([Term::Apply(op)]));
        self
    }

    /// The absolute value.
    pub fn abs(self) -> Self {
        self.apply(Arith::Abs, [])
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.apply(Arith::Sqrt, [])
    }

    /// The exponential. Its last bits, as those of `log` and `pow`, differ between devices, in reproducible mode too.
    pub fn exp(self) -> Self {
        self.apply(Arith::Exp, [])
    }

    /// The natural logarithm.
    pub fn log(self) -> Self {
        self.apply(Arith::Log, [])
    }

    /// This to the power of `exponent`.
    pub fn pow(self, exponent: impl Into<Self>) -> Self {
        self.apply(Arith::Pow, [exponent.into()])
    }

    /// The conjugate.
    pub fn conj(self) -> Self {
        self.apply(Arith::Conj, [])
    }

    /// The real part. [`VectorBase::assign_real`] stores it in a real vector.
    pub fn real(self) -> Self {
        self.apply(Arith::Real, [])
    }

    /// The imaginary part, as a real number.
    pub fn imaginary(self) -> Self {
        self.apply(Arith::Imaginary, [])
    }

    /// The entries of a real vector, in an expression that may be complex.
    pub fn from_real(real: &'a VectorBase<T::Part, impl Readable>) -> Self {
        Self::leaf(Term::Vector(real.parts(), T::DTYPE.part()))
    }

    /// The memory of `entries`, as numbers of the type `ty`, which is `T` or that of its parts.
    #[cfg(feature = "capi")]
    pub(crate) fn of_entries(entries: super::VectorRef<'a, T::Part>, ty: Dtype) -> Self {
        Self::leaf(Term::Vector(entries.data.0, ty))
    }

    /// From the real and the imaginary parts. A real type ignores the latter.
    pub fn from_parts(
        real: &'a VectorBase<T::Part, impl Readable>,
        imaginary: &'a VectorBase<T::Part, impl Readable>,
    ) -> Self {
        Self::from_real(real).apply(Arith::Compose, [Self::from_real(imaginary)])
    }

    /// 1 where this equals `other`, else 0.
    pub fn equal(self, other: impl Into<Self>) -> Self {
        self.apply(Arith::Equal, [other.into()])
    }

    /// `then` where this is not zero, else `otherwise`.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        self.apply(Arith::Select, [then.into(), otherwise.into()])
    }

    /// `self * factor + term`, rounded once.
    pub fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        self.apply(Arith::Fma, [factor.into(), term.into()])
    }

    /// The sum over all entries, on the queue of the first vector.
    #[track_caller]
    pub fn sum(&self) -> Result<Scalar<T>> {
        self.reduce(Fold::Sum)
    }

    /// The 2-norm over all entries.
    #[track_caller]
    pub fn norm(&self) -> Result<Scalar<T::Part>> {
        self.reduce(Fold::Norm)
    }

    /// The least or greatest of the real parts.
    #[track_caller]
    pub(crate) fn extreme(&self, fold: Fold) -> Result<Scalar<T>> {
        self.reduce(fold)
    }

    #[track_caller]
    fn reduce<U: Number>(&self, fold: Fold) -> Result<Scalar<U>> {
        let origin = Origin::here("expression");
        let first = self.terms.iter().find_map(|term| match term {
            Term::Vector(parts, ty) => Some((parts, ty)),
            _ => None,
        });
        let (first, ty) = first
            .ok_or_else(|| Error::invalid(format!("the expression at {} has no vector to reduce", origin.site)))?;
        let settled = self.settled(origin)?;
        let Lowered { mut pass, value, words, scalars } =
            settled.lower(first.view.region().bytes() / ty.size(), None, origin)?;
        match fold {
            Fold::Sum => pass.sum(value),
            // Both parts of a value are terms.
            Fold::Min | Fold::Max if T::IS_COMPLEX => {
                let twice = pass.apply(Arith::Compose, &[value; 2]);
                pass.reduce(fold, [twice; 2]);
            }
            _ => pass.reduce(fold, [value; 2]),
        }
        let op = Op { template: &pass.finish("expression"), words: &words, scalars: &scalars, origin };
        first.layout.reduce(first.queue, op).map(Scalar::of_results)
    }

    /// The same expression, with the lazy scalars past the first [`MOST_FORMULAS`] evaluated.
    fn settled(&self, origin: Origin) -> Result<Cow<'_, Self>> {
        let is_lazy = |value: &Value| matches!(value, Value::Formula(_));
        let lazy = (0..self.terms.len())
            .filter(|&k| matches!(&self.terms[k], Term::Scalar(parts) if parts.iter().any(is_lazy)));
        let mut settled = Cow::Borrowed(self);
        for k in lazy.skip(MOST_FORMULAS / T::DTYPE.parts().pow(2)) {
            if let Term::Scalar(parts) = &mut settled.to_mut().terms[k] {
                *parts = parts.iter().map(|part| part.evaluate(origin)).collect::<Result<_>>()?;
            }
        }
        Ok(settled)
    }

    /// Word 1 is the `output`, if there is one. A vector that appears twice is loaded once.
    fn lower<'b>(&'b self, len: usize, output: Option<Word<'b>>, origin: Origin) -> Result<Lowered<'b>> {
        let site = origin.site;
        let terms = self.terms.len();
        if terms > MOST_TERMS {
            let message = format!("the expression at {site} has {terms} terms; the limit is {MOST_TERMS}");
            return Err(Error::invalid(message));
        }
        let mut pass = PassBuilder::new(T::DTYPE);
        let mut scalars = Vec::new();
        let mut stack = Vec::new();
        let updated =
            if let Some(Word::Memory(region, Mode::ReadWrite)) = output { Some(identity(region)) } else { None };
        let mut words: Vec<Word<'b>> = [Word::Number(len)].into_iter().chain(output).collect();
        for term in &self.terms {
            let value = match term {
                &Term::Vector(parts, ty) => {
                    let region = parts.view.region();
                    if region.bytes() != len * ty.size() {
                        return Err(length_mismatch(len, region.bytes() / ty.size(), origin));
                    }
                    let known =
                        words.iter().position(|word| word.as_use().is_some_and(|(known, _)| known.is_same(&region)));
                    let at = known.unwrap_or_else(|| {
                        words.push(Word::Memory(region, Mode::Read));
                        words.len() - 1
                    });
                    pass.node(Node::Load { at, ty })
                }
                Term::Output(of) if updated == Some(*of) => pass.load(1),
                Term::Output(_) => {
                    return Err(Error::invalid(format!("the argument of update is used for another vector at {site}")));
                }
                Term::Scalar(parts) => {
                    scalars.extend(parts);
                    pass.scalar()
                }
                Term::Apply(op) => {
                    let operands = stack.split_off(stack.len() - op.arity());
                    pass.apply(*op, &operands)
                }
            };
            stack.push(value);
        }
        Ok(Lowered { pass, value: stack[0], words, scalars })
    }
}

impl<T: Element> Expr<'_, T> {
    /// The smaller of the two, or NaN if either is.
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.apply(Arith::Min, [other.into()])
    }

    /// The larger of the two, or NaN if either is.
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.apply(Arith::Max, [other.into()])
    }

    /// 1 where this is less than `other`, else 0.
    pub fn less(self, other: impl Into<Self>) -> Self {
        self.apply(Arith::Less, [other.into()])
    }

    /// 1 where this is at most `other`, else 0.
    pub fn less_equal(self, other: impl Into<Self>) -> Self {
        self.apply(Arith::LessEqual, [other.into()])
    }

    /// The least over all entries.
    #[track_caller]
    pub fn least(&self) -> Result<Scalar<T>> {
        self.reduce(Fold::Min)
    }

    /// The greatest over all entries.
    #[track_caller]
    pub fn greatest(&self) -> Result<Scalar<T>> {
        self.reduce(Fold::Max)
    }
}

impl<T: Number, S: Readable> VectorBase<T, S> {
    /// This vector, as the start of an expression.
    pub fn expr(&self) -> Expr<'_, T> {
        Expr::leaf(Term::Vector(self.parts(), T::DTYPE))
    }
}

impl<T: Number, S: Writable> VectorBase<T, S> {
    /// Sets each entry to the expression's.
    #[track_caller]
    pub fn assign<'a>(&mut self, expression: impl Into<Expr<'a, T>>) -> Result<()> {
        self.store(&expression.into(), Mode::Write)
    }

    /// As [`assign`](Self::assign), for an expression of the vector's own old entries.
    #[track_caller]
    pub fn update<'a>(&mut self, expression: impl FnOnce(Expr<'a, T>) -> Expr<'a, T>) -> Result<()> {
        let own = Term::Output(identity(self.parts().view.region()));
        self.store(&expression(Expr::leaf(own)), Mode::ReadWrite)
    }

    /// Sets each entry to the real part of an expression that may be complex.
    ///
    /// ```
    /// use ambivec::{Complex, Expr};
    /// # fn main() -> ambivec::Result<()> {
    /// let context = ambivec::Context::auto()?;
    /// let mut z = context.vector_from(&[Complex::new(3.0, 4.0)])?;
    /// let (mut size, mut imaginary) = (context.zeros::<f64>(1)?, context.zeros::<f64>(1)?);
    /// size.assign_real(z.expr().abs())?;
    /// imaginary.assign_real(z.expr().imaginary())?;
    /// z.assign(Expr::from_parts(&size, &imaginary))?;
    /// assert_eq!(z.to_vec()?, [Complex::new(5.0, 4.0)]);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn assign_real<Z: Number<Part = T>>(&mut self, expression: Expr<'_, Z>) -> Result<()> {
        self.store(&expression, Mode::Write)
    }

    /// `Z` is this vector's type, or has that for its parts.
    #[track_caller]
    fn store<Z: Number>(&mut self, expression: &Expr<'_, Z>, mode: Mode) -> Result<()> {
        let origin = Origin::here("expression");
        let expression = expression.settled(origin)?;
        let Lowered { mut pass, value, words, scalars } =
            expression.lower(self.len(), Some(self.output(mode)), origin)?;
        if Z::DTYPE == T::DTYPE {
            pass.store(1, value)
        } else {
            pass.store_real(1, value)
        }
        let op = Op { template: &pass.finish("expression"), words: &words, scalars: &scalars, origin };
        self.queue().submit(op).map(drop)
    }
}

impl<'a, T: Number, S: Readable> From<&'a VectorBase<T, S>> for Expr<'a, T> {
    fn from(vector: &'a VectorBase<T, S>) -> Self {
        vector.expr()
    }
}

impl<T: Number> From<T> for Expr<'_, T> {
    fn from(number: T) -> Self {
        Scalar::from(number).into()
    }
}

impl<T: Number> From<Scalar<T>> for Expr<'_, T> {
    fn from(scalar: Scalar<T>) -> Self {
        Self::leaf(Term::Scalar(scalar.values().cloned().collect()))
    }
}

impl<T: Number> From<&Scalar<T>> for Expr<'_, T> {
    fn from(scalar: &Scalar<T>) -> Self {
        scalar.clone().into()
    }
}

impl<T> fmt::Debug for Expr<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expr").field("terms", &self.terms.len()).finish()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        operators!(@one $name $method, [T: Number, R: Into<Expr<'a, T>>] T, Expr<'a, T>, R);
        operators!(@one $name $method, [T: Number, S: Readable, R: Into<Expr<'a, T>>] T, &'a VectorBase<T, S>, R);
        operators!(@left $name $method, f32, f64, Complex<f32>, Complex<f64>);
    )*};
    (@left $name:ident $method:ident, $($number:ty),*) => {$(
        operators!(@one $name $method, [] $number, $number, Expr<'a, $number>);
        operators!(@one $name $method, [S: Readable] $number, $number, &'a VectorBase<$number, S>);
    )*};
    (@one $name:ident $method:ident, [$($generics:tt)*] $element:ty, $left:ty, $right:ty) => {
        impl<'a, $($generics)*> ops::$name<$right> for $left {
            type Output = Expr<'a, $element>;

            fn $method(self, right: $right) -> Self::Output {
                Expr::<$element>::from(self).apply(Arith::$name, [right.into()])
            }
        }
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<T: Number> ops::Neg for Expr<'_, T> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Arith::Neg, [])
    }
}

impl<'a, T: Number, S: Readable> ops::Neg for &'a VectorBase<T, S> {
    type Output = Expr<'a, T>;

    fn neg(self) -> Expr<'a, T> {
        -self.expr()
    }
}
