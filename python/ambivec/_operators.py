"""Matrices, preconditioners and functions, which are SciPy's linear operators too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy.sparse.linalg import LinearOperator

from . import _native
from ._context import Context, default_context, element_type, widened
from ._native import Vector


class Operator(LinearOperator):
    """A square operator that sets y from x in `function(x, y)`. Both are vectors that last for that call.

    A function that only queues operations may be recorded and replayed without being called again, so it must queue the
    same ones each time.
    """

    dtype: np.dtype[Any]

    def __init__(
        self,
        function: Callable[[Vector, Vector], object],
        rows: int,
        *,
        dtype: DTypeLike = np.float64,
        context: Context | None = None,
    ) -> None:
        context = context or default_context()
        name = element_type(dtype)
        self._adopt(_native.Operator.function(context._native, name, rows, function), context, name, (rows, rows))

    def _adopt(self, native: _native.Operator, context: Context, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
        base: Any = super()  # SciPy's stubs do not declare its initialiser.
        base.__init__(np.dtype(dtype), shape)
        self._native = native
        self.context = context

    def vector(self, values: Vector | ArrayLike) -> Vector:
        """These values as a vector for the operator, whose reductions span its ranks.

        It is complex if they or the operator are. A vector that is so already is not copied.
        """
        return self._vector(values, self.dtype)

    def _vector(self, values: Vector | ArrayLike, dtype: DTypeLike) -> Vector:
        if not isinstance(values, Vector):
            values = self.context.vector(values, widened(dtype, np.asarray(values).dtype))
        elif values.dtype != widened(values.dtype, dtype):
            values = values + 0j
        return self._native.distributed(values)

    def _zeros(self, length: int, *others: DTypeLike) -> Vector:
        return self.vector(self.context.zeros(length, widened(self.dtype, *others)))

    def apply(self, x: Vector, y: Vector | None = None, *, transposed: bool = False) -> Vector:
        """The product with x, in y or else in a new vector."""
        y = self._zeros(self.shape[transposed], x.dtype) if y is None else y
        self._native.apply(self._vector(x, y.dtype), self._native.distributed(y), transposed)
        return y

    def __matmul__(self, x: Any) -> Any:
        return self.apply(x) if isinstance(x, Vector) else super().__matmul__(x)

    def _matvec(self, x: NDArray[Any]) -> NDArray[Any]:
        return self.apply(self.vector(np.ravel(x))).numpy()

    def _rmatvec(self, x: NDArray[Any]) -> NDArray[Any]:
        return self.apply(self.vector(np.ravel(x).conj()), transposed=True).numpy().conj()

    def _columns(self, table: ArrayLike, name: str, dtype: DTypeLike) -> list[Vector]:
        """A vector for each column of an array, or for an array with one dimension."""
        array = np.asarray(table)
        if array.ndim not in (1, 2) or len(array) != self.shape[0]:
            raise ValueError(f"{name} has the shape {array.shape}, and the matrix has {self.shape[0]} rows")
        return [self._vector(column, dtype) for column in np.atleast_2d(array.T)]

    def _options(self, options: dict[str, Any]) -> dict[str, Any]:
        """The same, with the arrays among them as vectors."""
        options, real = dict(options), np.finfo(self.dtype).dtype
        if options.get("coordinates") is not None:
            nodes = np.asarray(options["coordinates"])
            if nodes.ndim != 2 or nodes.shape[1] not in (2, 3):
                raise ValueError(
                    f"coordinates have a row for each node and 2 or 3 columns, not the shape {nodes.shape}"
                )
            options.update(coordinates=[self.context.vector(nodes.ravel(), real)], dimension=nodes.shape[1])
        if options.get("near_null") is not None:
            options["near_null"] = self._columns(options["near_null"], "near_null", real)
        return options


class Matrix(Operator):
    """A copy on the device of a SciPy sparse matrix or a dense array.

    On a context with a communicator it is this rank's rows of a square matrix, with all its columns. The `format`
    "sliced" has the faster product, and "rows" is quicker to make and to build multigrid from. That one takes a
    `block_size`.
    """

    def __init__(
        self,
        matrix: Any,
        *,
        format: str = "rows",
        block_size: int | None = None,
        refillable: bool = True,
        dtype: DTypeLike | None = None,
        context: Context | None = None,
    ) -> None:
        context = context or default_context()
        rows = _compressed(matrix, canonical=refillable)
        name = widened(element_type(rows.dtype if dtype is None else dtype), rows.dtype)
        index = np.promote_types(rows.indptr.dtype, rows.indices.dtype)
        arrays = [np.ascontiguousarray(array, index) for array in (rows.indptr, rows.indices)]
        values = np.ascontiguousarray(rows.data, name)
        options = {"format": format, "block_size": block_size, "refillable": refillable}
        shape = rows.shape
        if context.comm is not None:
            total = context.comm.allreduce(shape[0])
            if context.comm.allreduce(shape[1] != total):
                raise ValueError(f"the ranks have {total} rows in all, so each one's matrix needs as many columns")
            shape = (shape[0], shape[0])
        self._adopt(
            _native.Operator.matrix(context._native, name, shape, [*arrays, values], options), context, name, shape
        )
        self._pattern = [array.copy() for array in arrays] if refillable else []

    def refill(self, values: Any) -> None:
        """Takes the values of a sparse matrix with the same pattern, or a vector or array in the order of its CSR data."""
        if scipy.sparse.issparse(values):
            rows = _compressed(values, canonical=True)
            if not all(map(np.array_equal, self._pattern, (rows.indptr, rows.indices))):
                raise ValueError("a refill needs the pattern that the matrix was made with, and this is another")
            values = rows.data
        self._native.refill(values if isinstance(values, Vector) else self.context.vector(values, self.dtype))

    def diagonal(self) -> Vector:
        """The entries on its diagonal."""
        diagonal = self._zeros(min(self.shape))
        self._native.diagonal(diagonal)
        return diagonal


def _compressed(matrix: Any, *, canonical: bool) -> Any:
    """In compressed rows, which ascend if `canonical`. The caller's matrix is left as it is."""
    rows = scipy.sparse.csr_array(matrix)
    if rows.ndim != 2:
        raise ValueError(f"a matrix has two dimensions, and this has the shape {rows.shape}")
    element_type(rows.dtype)
    if canonical and not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def as_operator(a: Any, context: Context | None, dtype: DTypeLike | None, **layout: Any) -> Operator:
    """One of ours as it is, SciPy's linear operator through the host, and anything else as a matrix."""
    if isinstance(a, Operator):
        return a
    if not isinstance(a, LinearOperator):
        return Matrix(a, context=context, dtype=dtype, **layout)
    name = element_type(np.float64 if dtype is None else dtype, a.dtype or np.float64)
    return Operator(lambda x, y: y.write(a.matvec(x.numpy())), a.shape[0], dtype=name, context=context)


class Preconditioner(Operator):
    """An approximate inverse: "auto", "jacobi", "chebyshev", "amg", "ilu", "schur" or "direct".

    The options are those of the C interface. `coordinates` has a row for each node, and `near_null` a column for each
    vector. Jacobi and Chebyshev also take an operator that is no matrix, with its `diagonal`.
    """

    def __init__(
        self,
        a: Any,
        kind: str = "auto",
        *,
        diagonal: Vector | ArrayLike | None = None,
        context: Context | None = None,
        **options: Any,
    ) -> None:
        self.operator = as_operator(a, context, None)
        self._diagonal = None if diagonal is None else self.operator.vector(diagonal)
        native = self.operator._native.preconditioner(kind, self._diagonal, self.operator._options(options))
        self._adopt(native, self.operator.context, self.operator.dtype, self.operator.shape)

    def refresh(self) -> None:
        """Follows a refill of its `operator`."""
        self._native.refresh(self.operator._native, self._diagonal)

    def __str__(self) -> str:
        return self._native.describe()
