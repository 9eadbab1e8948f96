"""Solvers, and the one call that most programs need."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._context import Context, element_type, widened
from ._native import Vector
from ._operators import Operator, as_operator

# In the order of the C interface's reasons.
OUTCOMES = (
    "converged",
    "iteration limit",
    "stagnated",
    "breakdown",
    "indefinite matrix",
    "indefinite preconditioner",
    "not finite",
    "diverged",
    "ill-conditioned",
)

Monitor = Callable[[int, float], object]


class ConvergenceWarning(RuntimeWarning):
    """A solve has stopped short of its tolerance."""


@dataclass(frozen=True, kw_only=True)
class Report:
    """How a solve went. With several right-hand sides it is the worst's, and `columns` has one for each."""

    converged: bool
    outcome: str
    iterations: int
    residual_norm: float
    relative_residual: float
    description: str
    columns: tuple["Report", ...] = ()


class Solver:
    """A method and a preconditioner for one operator. The preconditioner is kept, and refreshed after a refill.

    `solver` is "auto", "cg", "single-reduction-cg", "cocg", "minres", "bicgstab", "gmres" or "fgmres". `precond` is a
    kind of `Preconditioner`, whose options may follow; or None, or any operator. `null_space` has a column for each
    vector that the matrix takes to zero. `monitor` gets each iteration's number and its estimate of the residual's
    norm. A solve is complex if any of its operators or vectors is.
    """

    def __init__(
        self,
        a: Any,
        solver: str = "auto",
        precond: Any = "auto",
        *,
        rtol: float | None = None,
        atol: float = 0.0,
        max_iterations: int = 10_000,
        restart: int = 30,
        null_space: ArrayLike | None = None,
        monitor: Monitor | None = None,
        context: Context | None = None,
        **options: Any,
    ) -> None:
        self.operator = as_operator(a, context, None)
        self.monitor = monitor
        self._given: Operator | None = None
        if precond is not None and not isinstance(precond, str):
            self._given = as_operator(precond, self.operator.context, np.finfo(self.operator.dtype).dtype)
        options = self.operator._options(options) | {
            "preconditioner": precond if isinstance(precond, str) else "none",
            "relative_tolerance": rtol,
            "absolute_tolerance": atol,
            "max_iterations": max_iterations,
            "restart": restart,
        }
        self._native = _native.Solver(solver, options)
        self._dtype = widened(self.operator.dtype, (self._given or self.operator).dtype)
        self._null_space = None if null_space is None else np.array(null_space)
        self._null_space_type = ""
        if self._null_space is not None:
            self._dtype = widened(self._dtype, self._null_space.dtype)
        self._give_null_space(self._dtype)

    def _give_null_space(self, dtype: str) -> None:
        """The library needs it in the type of the solve."""
        if self._null_space is not None and dtype != self._null_space_type:
            self._native.set_null_space(self.operator._columns(self._null_space, "null_space", dtype))
            self._null_space_type = dtype

    def solve(self, b: Vector | ArrayLike, x0: Vector | ArrayLike | None = None) -> tuple[Any, Report]:
        """The solution, from the guess `x0` or from zero, and the report. It warns if it has not converged.

        For a vector `b` the solution is a vector, and for an array an array. That may have a column for each of several
        right-hand sides.
        """
        return self._solve(b, x0)

    def _solve(self, b: Vector | ArrayLike, x0: Vector | ArrayLike | None) -> tuple[Any, Report]:
        def columns(table: Vector | ArrayLike, name: str) -> list[Vector]:
            if isinstance(table, Vector):
                return [self.operator._vector(table, dtype)]
            return self.operator._columns(table, name, dtype)

        dtype = widened(self._dtype, *(_dtype(table) for table in (b, x0) if table is not None))
        self._give_null_space(dtype)
        loads = columns(b, "b")
        solutions = [load.zeros_like() for load in loads] if x0 is None else [x.copy() for x in columns(x0, "x0")]
        if len(solutions) != len(loads):
            raise ValueError(f"b has {len(loads)} columns, and x0 has {len(solutions)}")
        given = None if self._given is None else self._given._native
        self._native.solve(self.operator._native, given, list(zip(loads, solutions, strict=True)), self.monitor)
        report = self._report(None)
        if not report.converged:
            text = f"{report.outcome}, after {report.iterations} iterations, at a relative residual of"
            warnings.warn(f"not converged: {text} {report.relative_residual:.3e}", ConvergenceWarning, stacklevel=3)
        if isinstance(b, Vector):
            return solutions[0], report
        if np.ndim(b) == 1:
            return solutions[0].numpy(), report
        report = replace(report, columns=tuple(map(self._report, range(len(loads)))))
        return np.column_stack([x.numpy() for x in solutions]), report

    def _report(self, column: int | None) -> Report:
        reason = int(self._native.query("reason", column))
        return Report(
            converged=reason == 0,
            outcome=OUTCOMES[reason],
            iterations=int(self._native.query("iterations", column)),
            residual_norm=self._native.query("residual_norm", column),
            relative_residual=self._native.query("relative_residual", column),
            description=self._native.describe(),
        )


def _dtype(table: Vector | ArrayLike) -> np.dtype[Any]:
    return table.dtype if isinstance(table, Vector) else np.asarray(table).dtype


def solve(
    A: Any,
    b: Vector | ArrayLike,
    solver: str = "auto",
    precond: Any = "auto",
    *,
    x0: Vector | ArrayLike | None = None,
    context: Context | None = None,
    **options: Any,
) -> tuple[Any, Report]:
    """Solves A x = b until |b - A x| <= rtol |b|, and returns x and a report. It takes the options of `Solver`.

    A is any SciPy sparse matrix or linear operator, a dense array, or an `Operator`. The solve is in single precision, to
    1e-5, if A and b both are, and else in double precision, to 1e-8.
    """
    b = b if isinstance(b, Vector) else np.asarray(b)
    if isinstance(precond, Operator):
        context, dtype = context or precond.context, precond.dtype.name
    else:
        dtype = element_type(getattr(A, "dtype", np.float64), b.dtype)
    # These take so many products that the faster format pays.
    is_weak = precond is None or (isinstance(precond, str) and precond in ("none", "jacobi", "chebyshev"))
    operator = as_operator(A, context, np.finfo(dtype).dtype, format="sliced" if is_weak else "rows", refillable=False)
    return Solver(operator, solver, precond, **options)._solve(b, x0)
