"""Times SciPy's Jacobi CG for the benchmark, which passes a system's file and an iteration count.

Each line on standard input asks for one solve. The answer is its seconds and its true relative residual.
"""

import sys
import time

import numpy as np
import scipy
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg


def main() -> None:
    """Reads the system in PETSc's binary format, and answers requests."""
    path, iterations = sys.argv[1], int(sys.argv[2])
    with open(path, "rb") as file:
        _, rows, _, entries = np.fromfile(file, ">i4", 4).tolist()
        starts = np.zeros(rows + 1, np.int32)
        starts[1:] = np.cumsum(np.fromfile(file, ">i4", rows))
        columns = np.fromfile(file, ">i4", entries).astype(np.int32)
        values = np.fromfile(file, ">f8", entries).astype(np.float64)
        b = np.fromfile(file, ">f8", rows, offset=8).astype(np.float64)
    matrix = csr_array((values, columns, starts), shape=(rows, rows))
    inverse = 1.0 / matrix.diagonal()
    jacobi = LinearOperator(shape=(rows, rows), matvec=lambda r: inverse * r, dtype=np.float64)

    print("SciPy", scipy.__version__, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        x, _ = cg(matrix, b, rtol=1e-30, maxiter=iterations, M=jacobi)
        seconds = time.perf_counter() - start
        print(seconds, np.linalg.norm(b - matrix @ x) / np.linalg.norm(b), flush=True)


if __name__ == "__main__":
    main()
