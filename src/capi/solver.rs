//! Solvers

use std::{
    ffi::{c_char, c_void},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    argument::{In, Mut, Out, Slot, Text, handles, size},
    choice::{Memory, Wishes, worst},
    constraints::CNullSpace,
    operator::{COperator, Erased, Lender, Shared, Typed},
    options::{COptions, Settings, choose},
    recipe::{KINDS, Recipe},
    status::{AMBIVEC_MISMATCH, AMBIVEC_NOT_CONVERGED, Outcome, Status, call, call_back, fail, invalid, lend_text},
    vector::CVector,
};
use crate::{
    Number, Result, Vector, VectorMut,
    handle::{Held, HeldMut},
    operator::{Operator, complex::Complexified},
    solver::{self, Method, NullSpace, Progress, Report, Solver},
};

/// A Krylov method with its options, and the result of its latest solve.
pub struct CSolver {
    setup: Mutex<Setup>,
    /// Shared with a solve in progress, whose callbacks could destroy the handle.
    state: Arc<Mutex<State>>,
}

/// Is told each iteration's estimate of |b - A x|, in order but in batches. Iteration 0 is the initial guess.
pub type Monitor = Option<unsafe extern "C" fn(data: *mut c_void, iteration: i64, residual_norm: f64)>;

/// A monitor that returns zero, or else ends the solve with AMBIVEC_CALLBACK_FAILED. Across ranks all must do the same.
pub type Supervisor = Option<unsafe extern "C" fn(data: *mut c_void, iteration: i64, residual_norm: f64) -> i32>;

/// Why a solver stopped. Later releases may add reasons.
pub type Reason = i32;
/// A residual computed afresh meets the tolerance.
pub const AMBIVEC_CONVERGED: Reason = 0;
/// The iterations ran out.
pub const AMBIVEC_ITERATION_LIMIT: Reason = 1;
/// The true residual no longer falls.
pub const AMBIVEC_STAGNATED: Reason = 2;
/// The method would divide by zero.
pub const AMBIVEC_BREAKDOWN: Reason = 3;
/// CG met curvature of both signs, or none.
pub const AMBIVEC_INDEFINITE_MATRIX: Reason = 4;
/// The preconditioner gave products of both signs.
pub const AMBIVEC_INDEFINITE_PRECONDITIONER: Reason = 5;
/// A NaN or an infinity appeared.
pub const AMBIVEC_NOT_FINITE: Reason = 6;
/// The residual has grown without bound.
pub const AMBIVEC_DIVERGED: Reason = 7;
/// The matrix is singular, or too badly conditioned for this precision.
pub const AMBIVEC_ILL_CONDITIONED: Reason = 8;

pub(super) const METHODS: [(&str, Option<Method>); 8] = [
    ("cg", Some(Method::Cg)),
    ("single-reduction-cg", Some(Method::SingleReductionCg)),
    ("minres", Some(Method::Minres)),
    ("cocg", Some(Method::Cocg)),
    ("bicgstab", Some(Method::BiCgStab)),
    ("gmres", Some(Method::Gmres)),
    ("fgmres", Some(Method::FlexibleGmres)),
    ("auto", None),
];

fn reason(outcome: solver::Outcome) -> Reason {
    use solver::Outcome::*;
    match outcome {
        Converged => AMBIVEC_CONVERGED,
        IterationLimit => AMBIVEC_ITERATION_LIMIT,
        Stagnated => AMBIVEC_STAGNATED,
        Breakdown => AMBIVEC_BREAKDOWN,
        IndefiniteMatrix => AMBIVEC_INDEFINITE_MATRIX,
        IndefinitePreconditioner => AMBIVEC_INDEFINITE_PRECONDITIONER,
        NotFinite => AMBIVEC_NOT_FINITE,
        Diverged => AMBIVEC_DIVERGED,
        IllConditioned => AMBIVEC_ILL_CONDITIONED,
    }
}

#[derive(Clone, Copy, Default)]
struct Limits {
    relative_tolerance: Option<f64>,
    absolute_tolerance: Option<f64>,
    max_iterations: Option<u64>,
    restart: Option<usize>,
}

#[derive(Clone)]
struct Setup {
    wishes: Wishes,
    limits: Limits,
    null_space: Option<Erased>,
    monitor: (Monitor, *mut c_void),
    supervisor: (Supervisor, *mut c_void),
}

#[derive(Default)]
struct State {
    /// For each column of the latest solve.
    reports: Vec<Report>,
    memory: Memory,
}

impl Limits {
    /// These, with any that the options name in their place.
    fn read(self, settings: &mut Settings) -> Outcome<Self> {
        Ok(Self {
            relative_tolerance: settings.value("relative_tolerance")?.or(self.relative_tolerance),
            absolute_tolerance: settings.value("absolute_tolerance")?.or(self.absolute_tolerance),
            max_iterations: settings.value("max_iterations")?.or(self.max_iterations),
            restart: settings.value("restart")?.or(self.restart),
        })
    }

    fn solver<'a, T: Number>(
        self,
        method: Method,
        preconditioner: Option<&'a dyn Operator<T>>,
        null_space: Option<&'a NullSpace<T>>,
    ) -> Solver<'a, T> {
        let mut solver = Solver::new(method);
        solver = preconditioner.into_iter().fold(solver, Solver::preconditioner);
        solver = null_space.into_iter().fold(solver, Solver::null_space);
        solver = self.relative_tolerance.into_iter().fold(solver, Solver::relative_tolerance);
        solver = self.absolute_tolerance.into_iter().fold(solver, Solver::absolute_tolerance);
        solver = self.max_iterations.into_iter().fold(solver, Solver::max_iterations);
        self.restart.into_iter().fold(solver, Solver::restart)
    }
}

impl Setup {
    fn null_space<T: Number>(&self) -> Outcome<Option<Arc<NullSpace<T>>>> {
        self.null_space.as_ref().map(|null_space| null_space.get::<T, _>("the null space")).transpose()
    }

    fn tell(&self, Progress { iteration, residual_norm, .. }: Progress) -> Result<()> {
        if let (Some(monitor), data) = self.monitor {
            // SAFETY: the caller's function gets the caller's data.
            unsafe { monitor(data, iteration as i64, residual_norm) };
        }
        let (Some(supervisor), data) = self.supervisor else { return Ok(()) };
        // SAFETY: as above.
        call_back(|| unsafe { supervisor(data, iteration as i64, residual_norm) })
    }

    /// A `b` that is none is its own `x`.
    fn solve<T: Number>(
        &self,
        memory: &mut Memory,
        [a, given]: [&In<COperator>; 2],
        b: &[Option<Held<'_>>],
        x: &mut [HeldMut<'_>],
    ) -> Outcome<Vec<Report>> {
        let a = a.get("a")?;
        let operator = a.on::<T>("a")?;
        let given = given.optional("preconditioner")?.map(|given| given.on::<T>("preconditioner")).transpose()?;
        let null_space = self.null_space::<T>()?;
        let mut x: Vec<VectorMut<'_, T>> = x.iter_mut().map(HeldMut::view).collect();
        let copies = b.iter().zip(&x).map(|(b, x)| b.is_none().then(|| x.duplicate()).transpose());
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let views =
            b.iter().zip(&copies).flat_map(|(b, copy)| b.as_ref().map(Held::view).or(copy.as_ref().map(Vector::view)));
        let b: Vec<_> = views.collect();
        for (other_b, other_x) in b.iter().zip(&x).skip(1) {
            if (other_b.len(), other_x.len()) != (b[0].len(), x[0].len()) {
                return fail(AMBIVEC_MISMATCH, "the right-hand sides, or the solutions, differ in length");
            }
            other_b
                .expect_same_ranks(&b[0], "the right-hand sides")
                .and(other_x.expect_same_ranks(&x[0], "the solutions"))?;
        }
        let mut solve =
            |method, preconditioner: Option<&dyn Operator<T>>, patience: u64, x: &mut [VectorMut<'_, T>]| {
                let max_iterations = Some(patience.min(self.limits.max_iterations.unwrap_or(10_000)));
                let solver =
                    Limits { max_iterations, ..self.limits }.solver(method, preconditioner, null_space.as_deref());
                Ok(solver.supervisor(|progress| self.tell(progress)).solve_each(&operator, &b, x)?)
            };
        match given {
            Some(given) => solve(self.wishes.method.unwrap_or(Method::Gmres), Some(&given), u64::MAX, &mut x),
            // A real matrix gets real preconditioners.
            None if a.is_for_parts_of::<T>() => {
                let mut parts: Vec<_> = x.iter_mut().map(VectorMut::as_real_mut).collect();
                memory.solve(&self.wishes, &*a.typed("a")?, &mut parts, &mut |method, real, patience, parts| {
                    let mut x: Vec<_> = parts.iter_mut().map(VectorMut::as_numbers_mut).collect();
                    solve(method, real.map(Complexified).as_ref().map(|inverse| inverse as _), patience, &mut x)
                })
            }
            None => memory.solve(&self.wishes, &*a.typed("a")?, &mut x, &mut solve),
        }
    }
}

fn solve(solver: &Mut<CSolver>, operators: [&In<COperator>; 2], b: &[&CVector], x: &[&CVector]) -> Outcome {
    let solver = solver.get("solver")?;
    let (setup, state) = (solver.setup.lock().clone(), solver.state.clone());
    state.lock().reports.clear();
    let Some(first) = x.first() else { return invalid("there is no right-hand side") };
    if x.iter().any(|x| x.dtype != first.dtype) {
        return fail(AMBIVEC_MISMATCH, "the solutions differ in type");
    }
    let mut x = x.iter().map(|x| x.write("x")).collect::<Result<Vec<_>, _>>()?;
    let b = x.iter().zip(b).map(|(x, b)| x.input(b, "b")).collect::<Result<Vec<_>, _>>()?;
    // The lock is not held meanwhile, so that a callback can query the solver.
    let mut memory = std::mem::take(&mut state.lock().memory);
    let reports = typed!(first.dtype, T => setup.solve::<T>(&mut memory, operators, &b, &mut x));
    let mut state = state.lock();
    state.memory = memory;
    state.reports = reports?;
    match worst(&state.reports) {
        report if report.converged() => Ok(()),
        Report { outcome, iterations, relative_residual, .. } => fail(
            AMBIVEC_NOT_CONVERGED,
            format!("{outcome}, after {iterations} iterations, at a relative residual of {relative_residual:.3e}"),
        ),
    }
}

/// Makes a solver for the method "cg", "single-reduction-cg", "minres", "cocg", "bicgstab", "gmres", "fgmres" or "auto".
///
/// Options: relative_tolerance (1e-8, or 1e-5 for float), absolute_tolerance (0), max_iterations (10000) and
/// restart (30). With the option preconditioner, and that kind's options, the solver makes its own, keeps it for as
/// long as it gets the same matrix, and refreshes it after a refill. It is a kind, "none" or "auto"; the last is the
/// default for the method "auto". Multigrid's precision is then single by default, except for MINRES.
///
/// "auto" looks at the matrix's symmetry, diagonal and size, and goes on to a stronger choice when one fails.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_create(method: Text, options: In<COptions>, solver: Slot<CSolver>) -> Status {
    call(|| {
        solver.create(|| {
            let method = choose("method", method.get("method")?, &METHODS)?;
            let kinds = KINDS.map(|(name, kind)| (name, Some(Some(kind))));
            let kinds = [&kinds[..], &[("none", Some(None)), ("auto", None)]].concat();
            let (limits, wishes) = Settings::read(&options, |settings| {
                let limits = Limits::default().read(settings)?;
                let preconditioner = settings.choice("preconditioner", &kinds)?.unwrap_or(method.map(|_| None));
                let recipe = Recipe::read(settings, |kind| preconditioner.is_none_or(|wanted| wanted == Some(kind)))?;
                Ok((limits, Wishes { method, preconditioner, recipe }))
            })?;
            let null = std::ptr::null_mut();
            let setup = Setup { wishes, limits, null_space: None, monitor: (None, null), supervisor: (None, null) };
            Ok(CSolver { setup: Mutex::new(setup), state: Arc::default() })
        })
    })
}

/// Changes those of relative_tolerance, absolute_tolerance, max_iterations and restart that the options name.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_set(solver: Mut<CSolver>, options: In<COptions>) -> Status {
    call(|| {
        let limits = &mut solver.get("solver")?.setup.lock().limits;
        Settings::read(&options, |settings| limits.read(settings)).map(|read| *limits = read)
    })
}

/// Sets the monitor, or removes it if that is null. It costs no wait.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_monitor(solver: Mut<CSolver>, monitor: Monitor, data: *mut c_void) -> Status {
    call(|| solver.get("solver").map(|solver| solver.setup.lock().monitor = (monitor, data)))
}

/// The same for a supervisor, which is told after the monitor.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_supervisor(solver: Mut<CSolver>, supervisor: Supervisor, data: *mut c_void) -> Status {
    call(|| solver.get("solver").map(|solver| solver.setup.lock().supervisor = (supervisor, data)))
}

/// Sets the null space, or removes it if that is null. The part of b in it is left out of a solve, and x has none.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_null_space(solver: Mut<CSolver>, null_space: In<CNullSpace>) -> Status {
    call(|| {
        let null_space = null_space.optional("null_space")?.map(|null_space| null_space.0.clone());
        solver.get("solver").map(|solver| solver.setup.lock().null_space = null_space)
    })
}

/// Solves a x = b on the queue of x, starting from the x given. The preconditioner may be null; if not, it takes
/// the place of the solver's own.
///
/// Success means that a residual computed afresh from x meets the tolerance. With AMBIVEC_NOT_CONVERGED, the
/// message names the cause and x is the last iterate, or with "auto" the best.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solve(
    solver: Mut<CSolver>,
    a: In<COperator>,
    preconditioner: In<COperator>,
    b: In<CVector>,
    x: Mut<CVector>,
) -> Status {
    call(|| solve(&solver, [&a, &preconditioner], &[b.get("b")?], &[x.get("x")?]))
}

/// The same for `count` right-hand sides. Up to eight share each product, and each stops by itself.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solve_many(
    solver: Mut<CSolver>,
    a: In<COperator>,
    preconditioner: In<COperator>,
    count: i64,
    b: *const In<CVector>,
    x: *const In<CVector>,
) -> Status {
    call(|| {
        // SAFETY: the header asks for `count` of each.
        let (b, x) = unsafe { (handles(b, count, "one of b")?, handles(x, count, "one of x")?) };
        solve(&solver, [&a, &preconditioner], &b, &x)
    })
}

fn query(solver: &In<CSolver>, column: Option<usize>, name: &Text) -> Outcome<f64> {
    let State { reports, memory } = &*solver.get("solver")?.state.lock();
    let report = match column {
        _ if reports.is_empty() => {
            return invalid("the solver has no result: it has not run, or its latest solve failed");
        }
        Some(column) if column >= reports.len() => {
            return invalid(format!("column is {column}, and the latest solve had {}", reports.len()));
        }
        Some(column) => &reports[column],
        None => worst(reports),
    };
    let facts = [
        ("iterations", report.iterations as f64),
        ("residual_norm", report.residual_norm),
        ("relative_residual", report.relative_residual),
        ("reason", reason(report.outcome).into()),
        ("builds", memory.builds as f64),
        ("refreshes", memory.refreshes as f64),
    ];
    choose("name", name.get("name")?, &facts)
}

/// Gives the latest solve's "iterations", "residual_norm", "relative_residual" or "reason"; of several right-hand
/// sides, the worst's. "builds" and "refreshes" count those of the solver's own preconditioners so far.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_query(solver: In<CSolver>, name: Text, value: Out<f64>) -> Status {
    call(|| value.set(query(&solver, None, &name)?))
}

/// The same for one right-hand side, counted from zero.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_query_column(solver: In<CSolver>, column: i64, name: Text, value: Out<f64>) -> Status {
    call(|| value.set(query(&solver, Some(size(column, "column")?), &name)?))
}

/// Gives a text to print: what the latest solve with the solver's own preconditioner has tried, and why. It lives until
/// this thread next has anything described.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_describe(solver: In<CSolver>, text: Out<*const c_char>) -> Status {
    call(|| text.set(lend_text(solver.get("solver")?.state.lock().memory.story.join("\n"))))
}

struct InnerSolver<T: Number> {
    method: Method,
    limits: Limits,
    null_space: Option<Arc<NullSpace<T>>>,
    a: Shared<T>,
    preconditioner: Option<Shared<T>>,
}

impl<T: Number> Lender<T> for InnerSolver<T> {
    fn lend<R>(&self, work: impl FnOnce(&dyn Operator<T>) -> R) -> R {
        let preconditioner = self.preconditioner.as_ref().map(|preconditioner| preconditioner as _);
        work(&self.limits.solver(self.method, preconditioner, self.null_space.as_deref()).inverse_of(&self.a))
    }
}

/// Makes an operator that solves with `a` from zero in each product, by the solver's method, limits and null space as
/// they are now. As a preconditioner it needs "fgmres" outside, unless its tolerance is tight. `preconditioner` may be
/// null.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_inverse(
    solver: In<CSolver>,
    a: In<COperator>,
    preconditioner: In<COperator>,
    inverse: Slot<COperator>,
) -> Status {
    call(|| {
        inverse.create(|| {
            let (setup, a) = (solver.get("solver")?.setup.lock().clone(), a.get("a")?);
            let Wishes { method: Some(method), preconditioner: Some(None), .. } = setup.wishes else {
                return invalid("an inner solver needs a method by name, and takes no option preconditioner");
            };
            let preconditioner = preconditioner.optional("preconditioner")?;
            typed!(a.0.dtype, T => {
                let shared = |operator: &COperator, name| operator.on::<T>(name);
                let preconditioner = preconditioner.map(|given| shared(given, "preconditioner")).transpose()?;
                let (a, null_space) = (shared(a, "a")?, setup.null_space()?);
                let inner = InnerSolver { method, limits: setup.limits, null_space, a, preconditioner };
                Ok(Typed::lent_by(Arc::new(inner)).erase())
            })
        })
    })
}

/// Frees the solver.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_solver_destroy(solver: Slot<CSolver>) -> Status {
    call(|| solver.destroy())
}
