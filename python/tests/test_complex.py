import operator

import ambivec
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, spsolve

N = 24
LINE = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(N, N))
REAL = sp.csr_array(sp.kronsum(LINE, LINE))
ONE, SHIFT = sp.identity(N * N), sp.diags([1.0], [1], shape=REAL.shape)
DAMPED = REAL + (0.02j - 0.01) * ONE
HERMITIAN = REAL + 0.3 * ONE + 0.1j * (SHIFT - SHIFT.T)
GENERAL = DAMPED + 0.2j * SHIFT + 0.3 * ONE
B = np.exp(1j * np.arange(N * N))


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_arithmetic_is_numpys(context, dtype):
    z = np.array([1 + 2j, -3j, 0.5 - 1j], dtype)
    arrays = [z, z[::-1] * 2, z.imag.copy()]
    operands = [(array, context.vector(array)) for array in arrays]
    numbers = [(number, number) for number in (2, 0.5, 1 - 2j, dtype(3j))]

    def expect(found, wanted):
        assert found.dtype == wanted.dtype
        np.testing.assert_allclose(found.numpy(), wanted, rtol=10 * np.finfo(dtype).eps)

    for a, x in operands:
        for function in (abs, operator.neg, lambda v: v.real, lambda v: v.imag, lambda v: v.conj()):
            expect(function(x), function(a))
        for b, y in operands + numbers:
            for function in (operator.add, operator.sub, operator.mul, operator.truediv):
                expect(function(x, y), function(a, b))
                expect(function(y, x), function(b, a))
        for b, y in operands:
            assert (x @ y, x.dot(y), x.vdot(y), x.sum()) == (a @ b, a @ b, np.vdot(a, b), a.sum())
            result = context.vector(z)
            result.axpy(2j, y, 1 - 1j)
            expect(result, 2j * b + (1 - 1j) * z)
    x = operands[0][1]
    assert x.norm() == pytest.approx(np.linalg.norm(z)) and x.norm(np.inf) == 3
    x[:1] = 4j
    with x.host() as view:
        assert view.dtype == dtype and list(view) == [4j, *z[1:]]


def test_dlpack_shares_complex_memory():
    array = np.array([1j, 2])
    x = ambivec.Context("cpu").from_dlpack(array)
    x *= 1j
    back = np.from_dlpack(x)
    assert list(back) == [-1, 2j] and np.shares_memory(back, array)


def test_what_has_no_meaning_is_refused(context):
    x, z = context.zeros(2), context.vector([1j, 2])
    for words, work in [
        ("no least or greatest", z.min),
        ("orders complex", lambda: z.assign("v0 < 1", z)),
        ("is real", lambda: x.write(z)),
        ("is real", lambda: operator.imul(x, 1j)),
        ("are real", lambda: x.axpy(1j, x)),
    ]:
        with pytest.raises(ValueError, match=words):
            work()


@pytest.mark.parametrize(
    ("a", "b", "solver", "precond"),
    [
        (DAMPED, B, "auto", "auto"),
        (DAMPED, B.real, "cocg", "amg"),
        (DAMPED.astype(np.complex64), B.astype(np.complex64), "cocg", "jacobi"),
        (HERMITIAN, B, "cg", "jacobi"),
        (HERMITIAN, B, "minres", None),
        (GENERAL, B, "auto", "auto"),
        (GENERAL, B, "bicgstab", "ilu"),
        (GENERAL, B, "gmres", "direct"),
        (aslinearoperator(GENERAL), B.real, "gmres", None),
        (REAL, B, "auto", "auto"),
        (aslinearoperator(REAL), B, "cg", None),
    ],
)
def test_solves(context, a, b, solver, precond):
    x, report = ambivec.solve(a, b, solver, precond, context=context)
    assert report.converged and x.dtype == np.result_type(a.dtype, b.dtype)
    assert np.linalg.norm(a @ x - b) <= (2e-5 if x.dtype == np.complex64 else 2e-8) * np.linalg.norm(b)


def test_multigrid_of_a_real_matrix_preconditions_a_complex_one(context):
    multigrid = ambivec.Preconditioner(REAL, "amg", context=context)
    x, report = ambivec.solve(DAMPED, B, "cocg", multigrid)
    assert report.iterations < 30
    np.testing.assert_allclose(x, spsolve(DAMPED.tocsc(), B), atol=1e-5)


def test_products_and_adjoints(context):
    for a in (GENERAL, REAL):
        matrix = ambivec.Matrix(a, context=context)
        for x in (B, B.real):
            np.testing.assert_allclose(matrix @ x, a @ x, atol=1e-14)
            np.testing.assert_allclose((matrix @ context.vector(x)).numpy(), a @ x, atol=1e-14)
            np.testing.assert_allclose(matrix.H @ x, a.conj().T @ x, atol=1e-14)


def test_one_solver_takes_real_and_complex_loads_with_its_null_space(context):
    singular = REAL - sp.diags(REAL.sum(axis=1))
    solver = ambivec.Solver(singular, null_space=np.ones(N * N), context=context)
    for b in (B.real, B, B.imag):
        x, report = solver.solve(b - b.mean())
        assert report.converged and x.dtype == b.dtype and abs(x.sum()) < 1e-8
