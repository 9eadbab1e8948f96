//! What is particular to complex numbers, against the arithmetic of `num-complex`.

use fastrand::Rng;

use super::{
    Finding, ensure, expect_equal,
    operations::{LENGTHS, eighths},
};
use crate::{
    Complex, Context, DeviceCsr, Expr, Number, Result, Scalar, SparseMatrix, Vector,
    element::{epsilon, is_single},
    operator::Operator,
    solver::{Ilu, Jacobi, Method, Multigrid, Outcome, Solver, complexified},
};

type C = Complex<f64>;

/// Within so many roundings of `T`, relative to `size`.
fn expect_close<T: Number<Wide = C>>(what: &str, found: T, wanted: C, roundings: f64, size: f64) -> Result<()> {
    let is_close = (found.widen() - wanted).norm() <= roundings * epsilon::<T>() * size;
    ensure(is_close, || format!("{what}: found {found:?}, not {wanted:?}"))
}

pub(super) fn elementwise<T: Number<Wide = C>>(context: &Context, _: u64) -> Result<Finding> {
    type Run<'a, T> = &'a dyn Fn(&mut Vector<T>, &Vector<T>, &Vector<T>) -> Result<()>;
    // The last is how many roundings the result may be off.
    type Case<'a, T> = (&'a str, Run<'a, T>, fn(C, C, C) -> C, f64);
    const A: C = C::new(1.5, -0.25);
    const B: C = C::new(-2.0, 2.0);
    let a = T::narrow(A);
    let b = context.vector_from(&[T::narrow(B)])?.sum()?;
    let swapped = |w: &mut Vector<T>, x: &Vector<T>, _: &Vector<T>| {
        let (mut real, mut imaginary) = (x.zeros_like::<T::Part>()?, x.zeros_like::<T::Part>()?);
        real.assign_real(x.expr()).and(imaginary.assign_real(x.expr().imaginary()))?;
        w.assign(Expr::from_parts(&imaginary, &real))
    };
    let converted = |w: &mut Vector<T>, x: &Vector<T>, _: &Vector<T>| {
        let (mut narrow, mut wide) = (x.zeros_like::<Complex<f32>>()?, x.zeros_like::<C>()?);
        narrow.copy_from(x).and(wide.copy_from(&narrow)).and(w.copy_from(&wide))
    };
    let cases: [Case<'_, T>; 16] = [
        ("fill", &|w, _, _| w.fill(b.conj()), |_, _, _| B.conj(), 0.0),
        ("copy", &|w, x, _| w.copy_from(x), |_, x, _| x, 0.0),
        ("scale", &|w, _, _| w.scale(a), |w, _, _| A * w, 0.0),
        ("axpy", &|w, x, _| w.axpy(a, x), |w, x, _| A * x + w, 0.0),
        ("axpy by a scalar on the device", &|w, x, _| w.axpy(&b, x), |w, x, _| B * x + w, 0.0),
        ("axpy by a lazy scalar", &|w, x, _| w.axpy(Scalar::from(a) / &b, x), |w, x, _| A / B * x + w, 0.0),
        ("waxpby", &|w, x, y| w.waxpby(&b, x, a, y), |_, x, y| B * x + A * y, 0.0),
        ("multiply", &|w, x, y| w.multiply(x, y), |_, x, y| x * y, 0.0),
        ("divide", &|w, x, y| w.divide(x, y), |_, x, y| x / y, 6.0),
        ("reciprocal", &|w, _, _| w.reciprocal(), |w, _, _| w.inv(), 6.0),
        ("conjugate", &|w, _, _| w.conjugate(), |w, _, _| w.conj(), 0.0),
        ("abs", &|w, x, _| w.assign(x.expr().abs()), |_, x, _| x.norm().into(), 2.0),
        ("sqrt", &|w, x, _| w.assign(x.expr().sqrt()), |_, x, _| x.sqrt(), 8.0),
        (
            "exp, log and pow",
            &|w, x, y| w.assign(x.expr().exp() * y.expr().log().pow(a)),
            |_, x, y| x.exp() * y.ln().powc(A),
            64.0,
        ),
        ("real and imaginary parts", &swapped, |_, x, _| C::new(x.im, x.re), 0.0),
        ("conversion", &converted, |_, x, _| x, 0.0),
    ];
    let mut rng = Rng::with_seed(6);
    for len in LENGTHS {
        let [w, x, y] = [(); 3].map(|()| eighths::<T>(&mut rng, len));
        let (on_x, on_y) = (context.vector_from(&x)?, context.vector_from(&y)?);
        for (name, run, model, roundings) in cases {
            let mut on_w = context.vector_from(&w)?;
            run(&mut on_w, &on_x, &on_y)?;
            for (i, found) in on_w.host()?.iter().enumerate() {
                let wanted = model(w[i].widen(), x[i].widen(), y[i].widen());
                expect_close(name, *found, wanted, roundings, wanted.norm())?;
            }
        }
    }
    Ok(Finding::Passed)
}

pub(super) fn reductions<T: Number<Wide = C>>(context: &Context, _: u64) -> Result<Finding> {
    let mut rng = Rng::with_seed(7);
    for len in LENGTHS {
        // From entry 1, so that the addresses are not aligned.
        let [x, y] = [(); 2].map(|()| eighths::<T>(&mut rng, len + 1));
        let (whole_x, whole_y) = (context.vector_from(&x)?, context.vector_from(&y)?);
        let (on_x, on_y) = (whole_x.range(1..)?, whole_y.range(1..)?);
        let sum = |term: fn(C, C) -> C| x.iter().zip(&y).skip(1).map(|(x, y)| term(x.widen(), y.widen())).sum::<C>();
        let greatest = x.iter().skip(1).map(|x| x.widen().norm()).fold(0.0, f64::max);
        let real = Scalar::<T>::from_real;
        let cases = [
            ("dot", on_x.dot(&on_y)?, sum(|x, y| x.conj() * y)),
            ("dot_unconjugated", on_x.dot_unconjugated(&on_y)?, sum(|x, y| x * y)),
            ("second of several dots", on_x.dots(&[on_x, on_y])?[1].clone(), sum(|x, y| x.conj() * y)),
            ("sum", on_x.sum()?, sum(|x, _| x)),
            ("norm_1", real(on_x.norm_1()?), sum(|x, _| x.norm().into())),
            ("norm", real(on_x.norm()?), sum(|x, _| x.conj() * x).sqrt()),
            ("norm_max", real(on_x.norm_max()?), greatest.into()),
        ];
        for (name, found, wanted) in cases {
            expect_close(&format!("{name} of {len} entries"), found.get()?, wanted, 200.0, wanted.norm())?;
        }
    }
    Ok(Finding::Passed)
}

/// The squares of these numbers overflow or underflow.
pub(super) fn extremes<T: Number<Wide = C>>(context: &Context, _: u64) -> Result<Finding> {
    for exponent in if is_single::<T>() { [124, -124] } else { [1020, -1020] } {
        let size = 2f64.powi(exponent);
        let vector = |number: C| context.vector_from(&[T::narrow(number * size); 4]);
        let (x, y) = (vector(C::new(3.0, 4.0))?, vector(C::new(2.0, -1.0))?);
        let quotient = C::new(3.0, 4.0) / C::new(2.0, -1.0);
        let first = |x: &Vector<T>| x.range(..1)?.sum();
        let of = |expression: Expr<'_, T>| {
            let mut result = x.zeros_like::<T>()?;
            result.assign(expression).and_then(|()| first(&result))
        };
        let cases = [
            ("a norm", Scalar::from_real(x.norm()?), C::from(10.0 * size)),
            ("a greatest size", Scalar::from_real(x.norm_max()?), C::from(5.0 * size)),
            ("an absolute value", of(x.expr().abs())?, C::from(5.0 * size)),
            ("a quotient", of(&x / &y)?, quotient),
            ("a quotient of scalars", first(&x)? / first(&y)?, quotient),
        ];
        for (name, found, wanted) in cases {
            expect_close(&format!("{name} near 2^{exponent}"), found.get()?, wanted, 6.0, wanted.norm())?;
        }
    }
    Ok(Finding::Passed)
}

pub(super) fn solvers<T: Number<Wide = C>>(context: &Context, _: u64) -> Result<Finding> {
    const N: usize = 18;
    // A five-point matrix, with these entries on, below and above the diagonal.
    let entries = |[on, below, above]: [C; 3]| {
        (0..N * N).flat_map(move |row| {
            let before = [(row % N > 0).then(|| row - 1), row.checked_sub(N)].into_iter().flatten();
            before.flat_map(move |other| [(row, other, below), (other, row, above)]).chain([(row, row, on)])
        })
    };
    let hermitian = [C::from(4.25), C::new(-1.0, 0.125), C::new(-1.0, -0.125)];
    let symmetric = [C::new(4.0, 0.25), C::from(-1.0), C::from(-1.0)];
    let general = [C::new(4.0, 0.5), C::new(-1.25, 0.125), C::from(-0.75)];
    let real_parts = entries(symmetric).map(|(row, column, value)| (row, column, T::Part::of_real(value.re)));
    let real = DeviceCsr::new(context, &crate::CsrMatrix::from_triplets(N * N, N * N, real_parts)?)?;
    let multigrid = complexified(Multigrid::builder().build(&real)?);
    let solution = T::narrow(C::new(1.0, -2.0));
    let tolerance = if is_single::<T>() { 1e-5 } else { 1e-11 };
    for (method, stencil) in
        [(Method::Cg, hermitian), (Method::Cocg, symmetric), (Method::BiCgStab, general), (Method::Gmres, general)]
    {
        let triplets = entries(stencil).map(|(row, column, value)| (row, column, T::narrow(value)));
        let a = SparseMatrix::from_triplets(context, N * N, N * N, triplets)?;
        let mut b = context.zeros(N * N)?;
        a.multiply(&context.vector_from(&[solution; N * N])?, &mut b)?;
        let second: Box<dyn Operator<T>> = match method {
            Method::Gmres => Box::new(Ilu::new(&a, 0)?),
            _ => Box::new(&multigrid),
        };
        for preconditioner in [&Jacobi::new(&a.diagonal()?)? as &dyn Operator<T>, &*second] {
            let mut x = b.zeros_like::<T>()?;
            let mut solver = Solver::new(method).preconditioner(preconditioner).relative_tolerance(tolerance);
            expect_equal(&format!("{method:?}"), solver.solve(&a, &b, &mut x)?.outcome, Outcome::Converged)?;
            for found in x.host()? {
                expect_close(
                    &format!("{method:?}'s solution"),
                    *found,
                    solution.widen(),
                    1e3,
                    tolerance / epsilon::<T>(),
                )?;
            }
        }
    }
    Ok(Finding::Passed)
}
