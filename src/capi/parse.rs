//! From the text of a formula to its terms.

use winnow::{
    ModalResult, Parser, Stateful,
    ascii::{alphanumeric0, digit0, multispace0},
    combinator::{Infix, dispatch, expression, fail, opt, preceded},
    error::{ContextError, ErrMode},
    token::any,
};

use super::status::{Outcome, invalid};
use crate::ir::Arith;

/// Bounds the recursion.
const DEEPEST: usize = 64;
/// Bounds the work. No formula within the limit on terms needs more.
const LONGEST: usize = 4096;

const FUNCTIONS: [(&str, Arith); 12] = [
    ("abs", Arith::Abs),
    ("sqrt", Arith::Sqrt),
    ("exp", Arith::Exp),
    ("log", Arith::Log),
    ("pow", Arith::Pow),
    ("min", Arith::Min),
    ("max", Arith::Max),
    ("fma", Arith::Fma),
    ("conj", Arith::Conj),
    ("real", Arith::Real),
    ("imag", Arith::Imaginary),
    ("complex", Arith::Compose),
];

/// Operands come before their operation.
#[derive(Clone, Copy, Debug)]
pub(super) enum Term {
    Vector(usize),
    Constant(usize),
    Number(f64),
    Apply(Arith),
}

#[derive(Debug)]
struct Formula {
    vectors: usize,
    constants: usize,
    depth: usize,
    terms: Vec<Term>,
}

type Input<'a> = Stateful<&'a str, Formula>;
/// Where the terms of what was parsed start, or what is wrong with it.
type Parsed<T = usize> = ModalResult<T, ContextError<String>>;

pub(super) fn parse(text: &str, vectors: usize, constants: usize) -> Outcome<Vec<Term>> {
    let refuse = |why: String| invalid(format!("the formula {why}"));
    if text.len() > LONGEST {
        return refuse(format!("has {} characters; the limit is {LONGEST}", text.len()));
    }
    let mut input = Input { input: text, state: Formula { vectors, constants, depth: 0, terms: Vec::new() } };
    let why = match choice(&mut input) {
        Ok(_) if input.input.trim().is_empty() => return Ok(input.state.terms),
        Err(ErrMode::Cut(error)) => error.context().cloned().collect(),
        _ => "needs an operator".to_string(),
    };
    refuse(format!("{text:?} {why} at character {}", text.len() - input.input.trim_start().len() + 1))
}

fn mistake<T>(why: String) -> Parsed<T> {
    let mut error = ContextError::new();
    error.push(why);
    Err(ErrMode::Cut(error))
}

fn next_is(input: &mut Input<'_>, token: char) -> Parsed<bool> {
    opt(preceded(multispace0, token)).map(|found| found.is_some()).parse_next(input)
}

fn expect(input: &mut Input<'_>, token: char) -> Parsed<()> {
    if next_is(input, token)? { Ok(()) } else { mistake(format!("needs \"{token}\"")) }
}

fn push(input: &mut Input<'_>, start: usize, terms: &[Term]) -> Parsed {
    input.state.terms.extend(terms);
    Ok(start)
}

/// `a > b` is `b < a`.
fn push_swapped(input: &mut Input<'_>, [left, right]: [usize; 2], op: Arith) -> Parsed {
    input.state.terms[left..].rotate_left(right - left);
    push(input, left, &[Term::Apply(op)])
}

fn nested(input: &mut Input<'_>, part: fn(&mut Input<'_>) -> Parsed) -> Parsed {
    input.state.depth += 1;
    let start = if input.state.depth > DEEPEST { mistake("needs less nesting".into()) } else { part(input) };
    input.state.depth -= 1;
    start
}

fn choice(input: &mut Input<'_>) -> Parsed {
    use {Arith::*, Infix::Left, Term::Apply};
    let operator = dispatch! { (preceded(multispace0, any), opt('='));
        ('=', Some(_)) => Left(1, |i, a, _| push(i, a, &[Apply(Equal)])),
        ('!', Some(_)) => Left(1, |i, a, _| push(i, a, &[Apply(Equal), Term::Number(0.0), Apply(Equal)])),
        ('<', None) => Left(2, |i, a, _| push(i, a, &[Apply(Less)])),
        ('<', Some(_)) => Left(2, |i, a, _| push(i, a, &[Apply(LessEqual)])),
        ('>', None) => Left(2, |i, a, b| push_swapped(i, [a, b], Less)),
        ('>', Some(_)) => Left(2, |i, a, b| push_swapped(i, [a, b], LessEqual)),
        ('+', None) => Left(3, |i, a, _| push(i, a, &[Apply(Add)])),
        ('-', None) => Left(3, |i, a, _| push(i, a, &[Apply(Sub)])),
        ('*', None) => Left(4, |i, a, _| push(i, a, &[Apply(Mul)])),
        ('/', None) => Left(4, |i, a, _| push(i, a, &[Apply(Div)])),
        _ => fail,
    };
    let start = expression(operand).infix(operator).parse_next(input)?;
    if !next_is(input, '?')? {
        return Ok(start);
    }
    nested(input, choice)?;
    expect(input, ':')?;
    nested(input, choice)?;
    push(input, start, &[Apply(Select)])
}

fn operand(input: &mut Input<'_>) -> Parsed {
    let start = input.state.terms.len();
    let term = if next_is(input, '(')? {
        return nested(input, choice).and_then(|_| expect(input, ')')).map(|()| start);
    } else if next_is(input, '-')? {
        nested(input, operand).map(|_| Term::Apply(Arith::Neg))?
    } else if let Ok((number, length)) = fast_float2::parse_partial(input.input.trim_start()) {
        input.input = &input.input.trim_start()[length..];
        Term::Number(number)
    } else if let Some((_, name, _, _)) = opt((multispace0, alphanumeric0, multispace0, '(')).parse_next(input)? {
        Term::Apply(call(input, name)?)
    } else if next_is(input, 'v')? {
        Term::Vector(index(input, input.state.vectors, "vector")?)
    } else if next_is(input, 'c')? {
        Term::Constant(index(input, input.state.constants, "constant")?)
    } else {
        return mistake("needs an operand".into());
    };
    push(input, start, &[term])
}

/// The arguments of a function, after its opening bracket.
fn call(input: &mut Input<'_>, name: &str) -> Parsed<Arith> {
    let Some(&(_, op)) = FUNCTIONS.iter().find(|(known, _)| *known == name) else {
        return mistake(format!("calls {name}, which is not one of {},", FUNCTIONS.map(|(name, _)| name).join(", ")));
    };
    for argument in 1..=op.arity() {
        nested(input, choice)?;
        expect(input, if argument == op.arity() { ')' } else { ',' })?;
    }
    Ok(op)
}

fn index(input: &mut Input<'_>, count: usize, what: &str) -> Parsed {
    let index = opt(digit0.parse_to().verify(|index: &usize| *index < count)).parse_next(input)?;
    index.map_or_else(|| mistake(format!("needs a {what}'s number below {count}")), Ok)
}

#[cfg(test)]
mod tests {
    use super::{
        super::status::{AMBIVEC_INVALID, call, message},
        *,
    };

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in
            [("tan(v0)", "calls tan"), ("1 + cos (v0)", "calls cos"), ("v2", "number below 2"), ("v0 +", "operand")]
        {
            assert_eq!(call(|| parse(text, 2, 0).map(drop)), AMBIVEC_INVALID);
            assert!(message().contains(cause), "{text}: {}", message());
        }
    }
}
