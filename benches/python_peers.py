"""Times a whole solve from Python, from a SciPy matrix to a NumPy solution, beside CuPy's CG and PyAMG.

    python benches/python_peers.py A.mtx b.mtx

The matrix is symmetric positive definite. Each row is the median of several runs after a first one, which compiles
kernels. A peer that is not installed is left out.
"""

import importlib
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ambivec
import numpy as np
import scipy.io
import scipy.sparse

TOLERANCE = 1e-8
Solve = Callable[[Any, Any], Any]


def with_cupy(is_preconditioned: bool, a: Any, b: Any) -> Any:
    cupy, sparse, linalg = map(importlib.import_module, ("cupy", "cupyx.scipy.sparse", "cupyx.scipy.sparse.linalg"))
    matrix, jacobi = sparse.csr_matrix(a), None
    if is_preconditioned:
        inverse = 1 / matrix.diagonal()
        jacobi = linalg.LinearOperator(matrix.shape, lambda r: inverse * r, dtype=matrix.dtype)
    return linalg.cg(matrix, cupy.asarray(b), rtol=TOLERANCE, M=jacobi)[0].get()


def with_pyamg(kind: str, a: Any, b: Any) -> Any:
    return getattr(importlib.import_module("pyamg"), kind)(a).solve(b, tol=TOLERANCE, accel="cg", maxiter=1000)


def solvers() -> dict[str, Solve]:
    found: dict[str, Solve] = {
        "ambivec.solve(A, b)": lambda a, b: ambivec.solve(a, b)[0],
        "ambivec, cg and amg": lambda a, b: ambivec.solve(a, b, "cg", "amg")[0],
        "ambivec, cg and jacobi": lambda a, b: ambivec.solve(a, b, "cg", "jacobi")[0],
    }
    if importlib.util.find_spec("cupy"):
        found |= {"CuPy, CG": partial(with_cupy, False), "CuPy, CG and Jacobi": partial(with_cupy, True)}
    if importlib.util.find_spec("pyamg"):
        for kind in ("smoothed_aggregation_solver", "ruge_stuben_solver"):
            found[f"PyAMG, {kind}"] = partial(with_pyamg, kind)
    return found


def main(matrix: str, load: str) -> None:
    a, b = scipy.sparse.csr_matrix(scipy.io.mmread(matrix)), np.asarray(scipy.io.mmread(load)).ravel()
    print(f"{a.shape[0]} rows on {ambivec.default_context().name}\n\n| solver | ms | residual | ratio |\n|-|-|-|-|")
    ours = 0.0
    for name, solve in solvers().items():
        residual = np.linalg.norm(b - a @ solve(a, b)) / np.linalg.norm(b)
        times: list[float] = []
        while len(times) < 3 or (len(times) < 15 and sum(times) < 1):
            start = time.perf_counter()
            solve(a, b)
            times.append(time.perf_counter() - start)
        median = statistics.median(times)
        ours = ours or median
        print(f"| {name} | {1e3 * median:.1f} | {residual:.1e} | {median / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
