"""A device, the vectors that are made on it, and its ledger."""

import functools
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._native import Vector


def element_type(*dtypes: DTypeLike) -> str:
    """In single precision if all are, and complex if any is."""
    types = [np.dtype(given) for given in dtypes]
    for dtype in types:
        if dtype.kind not in "biufc":
            raise TypeError(f"ambivec works on real and complex numbers, not on {dtype}")
    precision = np.float32 if all(dtype in (np.float32, np.complex64) for dtype in types) else np.float64
    return widened(precision, *types)


def widened(dtype: DTypeLike, *others: DTypeLike) -> str:
    """`dtype`, or the complex type of its precision if one of the others is complex."""
    is_complex = any(np.dtype(other).kind == "c" for other in others)
    return np.promote_types(dtype, np.complex64 if is_complex else dtype).name


class Entry(NamedTuple):
    """What has happened at one line, for which operation, how often, and its bytes and waiting time in all."""

    activity: str
    cause: str
    file: str
    line: int
    times: int
    bytes: int
    seconds: float


class Ledger:
    """A snapshot of a context's waits, copies, allocations and launches. It prints as a table."""

    def __init__(self, snapshot: _native.Snapshot) -> None:
        self._snapshot = snapshot
        self.entries = [Entry(*snapshot.entry(index)) for index in range(snapshot.query("entries"))]
        self.host_waits = snapshot.query("host_waits")
        self.device_wide_syncs = snapshot.query("device_wide_syncs")
        self.bytes_to_host = snapshot.query("bytes_to_host")
        self.bytes_to_device = snapshot.query("bytes_to_device")
        self.allocations = snapshot.query("allocations")
        self.launches = snapshot.query("launches")

    def __str__(self) -> str:
        return self._snapshot.table()


class Context:
    """A device: "auto", "cpu", "cuda:N", "hip:N", "sim:discrete" or "sim:apu".

    With an mpi4py communicator `comm` this is collective, the ranks of a node take its GPUs in turn, and each matrix is
    this rank's rows. The options are placement, threads, reproducible, blas and memory_limit.
    """

    def __init__(self, device: str = "auto", *, comm: Any = None, **options: str | int | bool) -> None:
        self._native = _native.Context(device, None if comm is None else comm.py2f(), options)
        self.comm = comm
        self.device = self._native.query("device")
        self.name = self._native.query("name")
        self.placement = self._native.query("placement")

    def __repr__(self) -> str:
        return f"<ambivec.Context on {self.device} ({self.name}), {self.placement}>"

    def zeros(self, length: int, dtype: DTypeLike = np.float64) -> Vector:
        """A vector of float64, float32, complex128 or complex64."""
        return self._native.zeros(length, np.dtype(dtype).name)

    def vector(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Vector:
        """A copy of a host array with one dimension."""
        array = np.asarray(values)
        if array.ndim != 1:
            raise ValueError(f"a vector has one dimension, and this array has the shape {array.shape}")
        vector = self.zeros(len(array), element_type(array.dtype) if dtype is None else dtype)
        vector.write(array)
        return vector

    def from_dlpack(self, array: object) -> Vector:
        """A vector on the memory of an array of NumPy, CuPy, PyTorch or JAX, with no copy.

        Leave the array alone while the vector lives, and reach its entries through the vector.
        """
        return self._native.wrap(array)

    def wait(self) -> None:
        """Waits for all queued work. This is for timing: views and reductions wait for what they need."""
        self._native.wait()

    def ledger(self, since: Ledger | None = None) -> Ledger:
        """What has happened since an earlier snapshot, or so far."""
        return Ledger(self._native.snapshot(None if since is None else since._snapshot))


@functools.cache
def default_context() -> Context:
    """The one that is used where none is given: on the device in AMBIVEC_DEVICE, or the first GPU, or the CPU."""
    return Context()


# A forked child cannot use its parent's device.
os.register_at_fork(after_in_child=default_context.cache_clear)
