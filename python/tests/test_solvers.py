import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import ambivec
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

ROOT = Path(__file__).resolve().parents[2]


def laplacian(side):
    line = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
    return sp.kronsum(line, line, format="csr")


A = laplacian(20)
KNOWN = np.sin(np.arange(400))
B = A @ KNOWN


@pytest.mark.parametrize(
    "form",
    [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_array, sp.dia_array, sp.dok_array, sp.bsr_array]
    + [lambda a: a.astype(int), lambda a: a.toarray(), spla.aslinearoperator],
)
def test_any_matrix_is_solved(form):
    x, report = ambivec.solve(form(A), B)
    assert report.converged and report.relative_residual <= 1e-8
    np.testing.assert_allclose(x, KNOWN, atol=1e-5)


def test_rows_in_any_order_are_left_as_they_are():
    a = sp.csr_array(([1.0, 2.0, 1.0, 4.0], [1, 0, 1, 1], [0, 3, 4]))
    x, _ = ambivec.solve(a, [4, 4])
    np.testing.assert_allclose(x, [1, 1])
    assert a.indices.tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize(
    ("solver", "precond", "options", "most"),
    [
        ("cg", "amg", {"smoother": "jacobi", "steps": 3, "near_null": np.ones(400)}, 10),
        ("minres", "jacobi", {}, 70),
        ("single-reduction-cg", "chebyshev", {"degree": 4}, 25),
        ("bicgstab", "ilu", {"fill": 2}, 12),
        ("gmres", "direct", {}, 1),
        ("fgmres", spla.LinearOperator(A.shape, spla.splu(A.tocsc()).solve), {}, 1),
        ("auto", None, {}, 70),
    ],
)
def test_each_method_and_preconditioner(context, solver, precond, options, most):
    x, report = ambivec.solve(A, B, solver, precond, context=context, **options)
    assert report.iterations <= most
    np.testing.assert_allclose(x, KNOWN, atol=1e-5)


def test_single_precision_several_columns_and_a_guess(context):
    x, report = ambivec.solve(A.astype(np.float32), B.astype(np.float32), "cg", "amg", context=context)
    assert x.dtype == np.float32 and report.converged
    loads = np.column_stack([B, 0 * B, 2 * B])
    x, report = ambivec.solve(A, loads, "cg", "amg", x0=np.column_stack([0 * B, B, 2 * KNOWN]), context=context)
    assert [column.iterations for column in report.columns] == [report.iterations, 0, 0]
    np.testing.assert_allclose(x, np.outer(KNOWN, [1, 0, 2]), atol=1e-5)


def test_a_null_space(context):
    floating = A - sp.diags(A @ np.ones(400))
    x, _ = ambivec.solve(floating, floating @ KNOWN + 1, "cg", "amg", null_space=np.ones(400), context=context)
    np.testing.assert_allclose(x, KNOWN - KNOWN.mean(), atol=1e-5)


def test_a_solver_follows_a_refill(context):
    matrix = ambivec.Matrix(A, context=context)
    solver, b = ambivec.Solver(matrix, "cg", "amg"), context.vector(B)
    for values, factor in [(A, 1), (4 * A.tocoo(), 4), (context.vector(A.data) * 2, 2)]:
        matrix.refill(values)
        x, report = solver.solve(b)
        assert report.iterations <= 12 and "operator complexity" in report.description
        np.testing.assert_allclose(factor * x.numpy(), KNOWN, atol=1e-5)
    np.testing.assert_allclose((matrix @ x).numpy(), B, atol=1e-6)
    assert matrix.diagonal().min() == 8
    with pytest.raises(ValueError, match="another"):
        matrix.refill(sp.eye(400))


def test_scipy_takes_our_operators(context):
    inverse = ambivec.Preconditioner(A, "amg", precision="double", context=context)
    steps = []
    x, status = spla.cg(inverse.operator, B, M=inverse, rtol=1e-10, callback=steps.append)
    assert status == 0 and len(steps) <= 14 and str(inverse).startswith("amg")
    np.testing.assert_allclose(x, KNOWN, atol=1e-7)
    before = inverse @ B
    inverse.operator.refill(2 * A)
    inverse.refresh()
    np.testing.assert_allclose(2 * (inverse @ B), before)
    wide = ambivec.Matrix(np.array([[1, 2, 3], [4, 5, 6]]), context=context)
    assert (wide.T @ np.ones(2)).tolist() == [5, 7, 9] and (wide @ np.ones(3)).tolist() == [6, 15]


def test_a_function_of_vectors_is_replayed_and_cannot_keep_them(context):
    calls = []

    def second_difference(x, y):
        calls.append(x)
        y.axpy(2, x, 0)
        y[1:].axpy(-1, x[:-1])
        y[:-1].axpy(-1, x[1:])

    operator = ambivec.Operator(second_difference, 100, context=context)
    inverse = ambivec.Preconditioner(operator, "jacobi", diagonal=np.full(100, 2))
    x, report = ambivec.solve(operator, np.ones(100), "cg", inverse)
    assert report.iterations == 50 and len(calls) < 10 and x[0] == pytest.approx(50)
    with pytest.raises(ValueError, match="finished callback"):
        calls[0].numpy()
    with pytest.raises(BufferError, match="callback's vector"):
        ambivec.Operator(lambda x, y: x[1:].host(), 1, context=context) @ np.ones(1)


def test_failures_are_exceptions_or_warnings(context):
    with pytest.warns(ambivec.ConvergenceWarning, match="after 3 iterations") as caught:
        _, report = ambivec.solve(A, B, "cg", None, max_iterations=3, context=context)
    assert (report.converged, report.outcome, caught[0].filename) == (False, "iteration limit", __file__)
    for error, words, arguments, options in [
        (ValueError, "400 rows", (A, B[1:]), {}),
        (ValueError, "square", (A[:, 1:], B), {}),
        (TypeError, "real and complex numbers", (A, B.astype(str)), {}),
        (ValueError, "use one of cg", (A, B, "lsqr"), {}),
        (ValueError, "unknown option", (A, B, "cg", "amg"), {"fill": 1}),
        (ValueError, "2 or 3 columns", (A, B), {"coordinates": np.ones(400)}),
        (ValueError, "row 1", (sp.csr_array((400, 400)), B, "cg", "jacobi"), {}),
        (ZeroDivisionError, "zero", (A, B, "cg", None), {"monitor": lambda k, norm: 1 / (k - 5)}),
        (KeyError, "mine", (ambivec.Operator(lambda x, y: {}["mine"], 400, context=context), B), {}),
    ]:
        with pytest.raises(error, match=words):
            ambivec.solve(*arguments, context=context, **options)


def test_ctrl_c_stops_a_solve_while_other_threads_run(context):
    # A job in the background starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    n = 200_000
    chain = ambivec.Matrix(sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n)), context=context)
    solver = ambivec.Solver(chain, "cg", None, rtol=0, max_iterations=10**5)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        solver.solve(np.ones(n))
    assert solver.solve(np.zeros(n))[1].converged


def test_the_readme_and_the_example_run(tmp_path):
    script = tmp_path / "readme.py"
    script.write_text(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
    assert runpy.run_path(str(script))["report"].converged
    pytest.importorskip("skfem")
    report = runpy.run_path(str(ROOT / "examples/python/elasticity.py"))["main"](6)
    assert report.converged and report.iterations <= 25


def test_three_ranks_find_the_serial_solution(context):
    pytest.importorskip("mpi4py")
    if not shutil.which("mpirun"):
        pytest.skip("there is no mpirun")
    line = ["mpirun", "-n", "3", sys.executable, "-m", "mpi4py", __file__, context.device]
    run = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    if "built without MPI" in run.stderr:
        pytest.skip("this build has no MPI")
    assert run.returncode == 0 and run.stdout.count("solved") == 3, run.stderr


if __name__ == "__main__":
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    own = np.array_split(np.arange(400), world.size)[world.rank]
    ranks = ambivec.Context(sys.argv[1], comm=world)
    matrix = ambivec.Matrix(A[own], context=ranks)
    x, report = ambivec.solve(matrix, B[own], "cg", "amg")
    np.testing.assert_allclose(x, KNOWN[own], atol=1e-5)
    assert report.iterations <= 12 and matrix.vector(B[own]).norm() == pytest.approx(np.linalg.norm(B))
    with pytest.raises(ValueError, match="as many columns"):
        ambivec.Matrix(A[own][:, world.rank :], context=ranks)
    print("solved")
