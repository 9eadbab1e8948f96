//! Formulas
//!
//! A formula works entry by entry and runs as one kernel, such as "abs(v0) > c0 ? v1 / v0 : 0". It is written as in
//! C, with vectors v0, v1, ..., constants c0, c1, ..., numbers, + - * /, < <= > >= == != (which give 1 or 0), ?:,
//! abs, sqrt, exp, log, pow, min, max and fma. It may have 128 terms. A GPU compiles each formula once, whatever its
//! constants.
//!
//! conj, real, imag and complex(re, im) are for complex numbers, with which real vectors of the same precision may mix.
//! Nothing complex may be ordered, or go to a real vector. A formula with any complex value takes sqrt, log and pow as
//! complex.

use smallvec::SmallVec;

use super::{
    argument::{In, Mut, Out, Text, array, handles, size},
    parse::{Term, parse},
    status::{Outcome, Status, call, invalid},
    vector::CVector,
};
use crate::{
    Complex, Error, Expr, Number, Result, Scalar, VectorMut,
    element::Dtype,
    handle::Held,
    ir::{self, Arith},
};

/// One that is real costs what a real one does.
pub(super) type Constant = Scalar<Complex<f64>>;

/// How ambivec_reduce joins the entries. Each keeps a NaN.
pub type Fold = i32;
/// Their sum.
pub const AMBIVEC_FOLD_SUM: Fold = 1;
/// Their 2-norm.
pub const AMBIVEC_FOLD_NORM: Fold = 2;
/// The least, or infinity if there are none.
pub const AMBIVEC_FOLD_MIN: Fold = 3;
/// The greatest, or minus infinity if there are none.
pub const AMBIVEC_FOLD_MAX: Fold = 4;

/// A formula with its operands.
pub(super) struct Formula<'a> {
    terms: Vec<Term>,
    vectors: &'a [&'a CVector],
    constants: &'a [Constant],
    /// Whether any of its values is complex, and whether the result is.
    has_complex: bool,
    is_complex: bool,
}

/// `other` names the call that gives both parts.
pub(super) fn real_value(scalar: &Constant, other: &str) -> Outcome<f64> {
    if scalar.is_real() { Ok(scalar.real().get()?) } else { invalid(format!("the value is complex: use {other}")) }
}

impl<'a> Formula<'a> {
    pub fn new(text: &Text, vectors: &'a [&'a CVector], constants: &'a [Constant]) -> Outcome<Self> {
        let terms = parse(text.get("formula")?, vectors.len(), constants.len())?;
        let is_complex = |term: &Term| match *term {
            Term::Vector(index) => vectors[index].dtype.is_complex(),
            Term::Constant(index) => !constants[index].is_real(),
            Term::Number(_) => false,
            Term::Apply(op) => op == Arith::Compose,
        };
        let has_complex = terms.iter().any(is_complex);
        let formula = Self { terms, vectors, constants, has_complex, is_complex: false };
        if !has_complex {
            return Ok(formula);
        }
        let is_complex = formula.evaluate(
            |term| is_complex(&term),
            |op, operands| {
                use Arith::*;
                let any = operands.contains(&true);
                Ok(match op {
                    Min | Max | Less | LessEqual if any => {
                        return invalid("the formula orders complex numbers; take their abs, real or imag first");
                    }
                    Compose if any => return invalid("the formula gives complex() a part that is itself complex"),
                    Abs | Real | Imaginary | Equal => false,
                    Compose | Sqrt | Log | Pow => true,
                    Select => operands[1..].contains(&true),
                    _ => any,
                })
            },
        )?;
        Ok(Self { is_complex, ..formula })
    }

    /// Works through the terms, with a value for each `leaf` and each result of `apply`.
    fn evaluate<V>(
        &self,
        leaf: impl Fn(Term) -> V,
        apply: impl Fn(Arith, SmallVec<[V; 3]>) -> Outcome<V>,
    ) -> Outcome<V> {
        let mut stack = SmallVec::<[V; 4]>::new();
        for &term in &self.terms {
            let value = match term {
                Term::Apply(op) => apply(op, stack.drain(stack.len() - op.arity()..).collect())?,
                _ => leaf(term),
            };
            stack.push(value);
        }
        Ok(stack.swap_remove(0))
    }

    /// The type in which it is worked out, for `first`, its output or its first vector.
    fn working_type(&self, first: &CVector) -> Outcome<Dtype> {
        match self.vectors.iter().find(|vector| vector.dtype.part() != first.dtype.part()) {
            Some(other) => {
                let message =
                    format!("one of vectors holds {:?}, and the other operands {:?}", other.dtype, first.dtype);
                Err(Error::mismatch(message).into())
            }
            None if self.has_complex => Ok(if first.dtype.is_single() { Dtype::C32 } else { Dtype::C64 }),
            None => Ok(first.dtype),
        }
    }

    /// An input that is none is `own`.
    fn build<'v, T: Number>(&self, inputs: &'v [Option<Held<'_>>], own: Option<Expr<'v, T>>) -> Expr<'v, T> {
        let leaf = |term| match term {
            Term::Vector(index) => match &inputs[index] {
                Some(held) => Expr::of_entries(held.view::<T::Part>(), held.vector.dtype),
                None => own.clone().expect("the output is given if it is an input"),
            },
            Term::Constant(index) => self.constants[index].retyped::<T>().into(),
            Term::Number(number) => T::of_real(number).into(),
            Term::Apply(_) => unreachable!("it is no leaf"),
        };
        let apply = |op, mut operands: SmallVec<[Expr<'v, T>; 3]>| Ok(operands.remove(0).apply(op, operands));
        self.evaluate(leaf, apply).unwrap_or_else(|_| unreachable!("nothing in it fails"))
    }

    fn store<T: Number>(&self, mut y: VectorMut<'_, T>, inputs: &[Option<Held<'_>>]) -> Result<()> {
        if self.terms.iter().any(|term| matches!(term, Term::Vector(index) if inputs[*index].is_none())) {
            y.update(|own| self.build(inputs, Some(own)))
        } else {
            y.assign(self.build(inputs, None))
        }
    }

    /// For a real output of complex work.
    fn store_real<T: Number>(&self, mut y: VectorMut<'_, T::Part>, inputs: &[Option<Held<'_>>]) -> Result<()> {
        let copy = inputs.iter().any(Option::is_none).then(|| y.duplicate()).transpose()?;
        y.assign_real(self.build::<T>(inputs, copy.as_ref().map(Expr::from_real)))
    }

    pub fn assign(&self, y: &CVector) -> Outcome {
        if self.is_complex && !y.dtype.is_complex() {
            return invalid("the formula is complex, and y is real; take its abs, real or imag");
        }
        let mut output = y.write("y")?;
        let ty = self.working_type(y)?;
        let read = |x: &&'a CVector| (!x.region().is_same(&y.region())).then(|| x.read("one of vectors")).transpose();
        let held = self.vectors.iter().map(read).collect::<Result<SmallVec<[_; 4]>, _>>()?;
        Ok(typed!(ty, T => match ty == y.dtype {
            true => self.store::<T>(output.view(), &held),
            false => self.store_real::<T>(output.view(), &held),
        })?)
    }

    pub fn reduce(&self, fold: Fold) -> Outcome<Constant> {
        let Some(first) = self.vectors.first() else { return invalid("there is no vector to reduce") };
        let ty = self.working_type(first)?;
        let held = self.vectors.iter().map(|vector| vector.read("one of vectors").map(Some));
        let held = held.collect::<Result<Vec<_>, _>>()?;
        typed!(ty, T => {
            let expression = self.build::<T>(&held, None);
            Ok(match fold {
                AMBIVEC_FOLD_SUM if self.is_complex => expression.sum()?.retyped(),
                AMBIVEC_FOLD_SUM => expression.sum()?.real_as(),
                AMBIVEC_FOLD_NORM => expression.norm()?.real_as(),
                AMBIVEC_FOLD_MIN | AMBIVEC_FOLD_MAX if self.is_complex => {
                    return invalid("complex numbers have no least or greatest; take their abs, real or imag first");
                }
                AMBIVEC_FOLD_MIN => expression.extreme(ir::Fold::Min)?.real_as(),
                AMBIVEC_FOLD_MAX => expression.extreme(ir::Fold::Max)?.real_as(),
                _ => return invalid(format!("fold is {fold}: use one of AMBIVEC_FOLD_*")),
            })
        })
    }

    /// For one without vectors.
    pub fn compute(&self) -> Outcome<Constant> {
        let leaf = |term| match term {
            Term::Constant(index) => self.constants[index].clone(),
            Term::Number(number) => Complex::from(number).into(),
            _ => unreachable!("the parser knows of no vector"),
        };
        self.evaluate(leaf, |op, operands: SmallVec<[Constant; 3]>| {
            Ok(match (op, &operands[..]) {
                (Arith::Compose, [a, b]) => Scalar::from_parts(a.real(), b.real()),
                (Arith::Sqrt, [a]) if self.has_complex => a.sqrt(),
                _ if operands.iter().all(Scalar::is_real) => {
                    Scalar::apply(op, &operands.iter().map(|operand| &operand.real).collect::<Vec<_>>())
                }
                (Arith::Neg, [a]) => -a,
                (Arith::Abs, [a]) => a.abs(),
                (Arith::Conj, [a]) => a.conj(),
                (Arith::Real, [a]) => a.real_as(),
                (Arith::Imaginary, [a]) => Scalar::from_real(a.imaginary()),
                (Arith::Add, [a, b]) => a + b,
                (Arith::Sub, [a, b]) => a - b,
                (Arith::Mul, [a, b]) => a * b,
                (Arith::Div, [a, b]) => a / b,
                (Arith::Equal, [a, b]) => a.equal(b),
                (Arith::Fma, [a, b, c]) => a * b + c,
                (Arith::Select, [a, b, c]) => a.select(b, c),
                _ => return invalid("exp, log and pow take complex vectors, but only real scalars"),
            })
        })
    }
}

/// # Safety
/// There are `count` constants.
unsafe fn numbers(constants: *const f64, count: i64) -> Outcome<SmallVec<[Constant; 2]>> {
    // SAFETY: the caller's promise.
    let constants = unsafe { array(constants, size(count, "constant_count")?, "constants")? };
    Ok(constants.iter().map(|&number| Complex::from(number).into()).collect())
}

/// Sets each entry of y to the formula's. y may be among the vectors.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_assign(
    y: Mut<CVector>,
    formula: Text,
    vector_count: i64,
    vectors: *const In<CVector>,
    constant_count: i64,
    constants: *const f64,
) -> Status {
    call(|| {
        // SAFETY: the header asks for arrays of these lengths.
        let (vectors, constants) =
            unsafe { (handles(vectors, vector_count, "one of vectors")?, numbers(constants, constant_count)?) };
        Formula::new(&formula, &vectors, &constants)?.assign(y.get("y")?)
    })
}

/// Joins the formula's entries into one number, with the queue and distribution of the first vector that it names.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_reduce(
    fold: Fold,
    formula: Text,
    vector_count: i64,
    vectors: *const In<CVector>,
    constant_count: i64,
    constants: *const f64,
    result: Out<f64>,
) -> Status {
    call(|| {
        // SAFETY: the header asks for arrays of these lengths.
        let (vectors, constants) =
            unsafe { (handles(vectors, vector_count, "one of vectors")?, numbers(constants, constant_count)?) };
        result.set(real_value(&Formula::new(&formula, &vectors, &constants)?.reduce(fold)?, "ambivec_scalar_reduce")?)
    })
}
