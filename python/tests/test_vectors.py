import gc
import sys
import weakref

import ambivec
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_arithmetic_is_numpys(context, dtype):
    a, b = np.random.default_rng(1).uniform(1, 2, (2, 37)).astype(dtype)
    a[3] = np.inf

    def formulas(x, y):
        z = -(x + y) * 2 - 3 / y + abs(1 - x) / 4 + (dtype(0.5) * x - y) / y + (x * y - 1) + (2 + y)
        z += x
        z *= y
        z -= 1
        z /= z * 0 + y
        return z

    with np.errstate(invalid="ignore"):
        expected = formulas(a, b)
    found = formulas(context.vector(a), context.vector(b))
    assert found.dtype == dtype
    np.testing.assert_allclose(found.numpy(), expected, rtol=100 * np.finfo(dtype).eps)


def test_parts_reductions_and_formulas(context):
    x = context.vector([3, -4, 0, 0])
    assert (x.norm(), x.norm(1), x.norm(np.inf), x.sum(), x.min(), x.max(), x @ x) == (5, 7, 4, -1, -4, 3, 25)
    x[2:] = x[:2]
    x[:1] = 1
    x[-1:].axpy(2, x[:1], 0.5)
    x.assign("v0 > c0 ? log(exp(v0)) : pow(v0, 2)", x, 0)
    np.testing.assert_allclose(np.asarray(x), [1, 16, 3, 0])
    assert len(x[9:]) == 0 and x[9:].numpy().shape == (0,)


def test_bad_input_names_its_cause(context):
    x = context.zeros(3)
    for error, words, work in [
        (ValueError, "length", lambda: x + context.zeros(4)),
        (ValueError, "F32", lambda: x + context.zeros(3, np.float32)),
        (ValueError, r"shape \[2\]", lambda: x.write([1, 2])),
        (TypeError, "complex", lambda: x.write([1j, 0, 0])),
        (TypeError, "int32", lambda: context.zeros(1, np.int32)),
        (TypeError, "unsupported operand", lambda: x + "1"),
        (ValueError, "negative", lambda: context.zeros(-1)),
        (ValueError, "no step", lambda: x[::2]),
        (BufferError, "overlaps", lambda: x[1:].write(x[:2])),
        (ValueError, "unknown option", lambda: ambivec.Context("cpu", thread=1)),
        (ambivec.Error, "hip:99", lambda: ambivec.Context("hip:99")),
    ]:
        with pytest.raises(error, match=words):
            work()


def test_a_host_view_excludes_writers_and_stays_safe(context):
    x = context.vector(np.arange(100_000.0))
    with x.host(write=True) as kept:
        kept[0] = 7
        line = sys._getframe().f_lineno - 2
        with pytest.raises(BufferError, match=f"test_vectors.py:{line} is still open"):
            x *= 2
    with x.host() as first, x.host() as second:
        assert first[0] == 7 and np.shares_memory(first, second) and not first.flags.writeable
    assert not kept.flags.writeable
    del x, first, second
    gc.collect()
    others = [context.vector(np.full(100_000, -1.0)) for _ in range(3)]
    for other in others:
        with other.host():
            pass
    assert kept[0] == 7 and kept[-1] == 99_999
    with context.zeros(0).host() as empty:
        assert empty.shape == (0,)


def test_a_view_that_is_entered_again_keeps_its_first_array_alive(context):
    view = context.vector([1.0, 2.0]).host()
    with view as first:
        pass
    with view as second:
        assert np.shares_memory(first, second)


def test_the_ledger_names_the_python_line(context):
    before = context.ledger()
    x = context.vector(np.ones(5000))
    x *= 2
    ledger = context.ledger(before)
    last = sys._getframe().f_lineno - 2
    assert {entry.file for entry in ledger.entries} == {__file__}
    assert {entry.line for entry in ledger.entries} <= {last - 1, last}
    assert ledger.host_waits == 0 and "test_vectors.py" in str(ledger)


class Old:
    """An array from before version 1 of DLPack."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [lambda array: array, Old])
def test_dlpack_shares_a_host_array_and_gives_it_back(context, wrap):
    array = np.arange(4.0)
    alive = weakref.ref(array)
    x = context.from_dlpack(wrap(array[1:]))
    part = x[1:]
    del x
    part *= 10
    if context.device.startswith(("cpu", "sim")):
        back = np.from_dlpack(wrap(part))
        assert back.tolist() == [20, 30] and np.shares_memory(back, array)
        with pytest.raises(BufferError, match="still open"):
            part *= 2
        del back
    part.__dlpack__()
    part += 1
    del part
    assert array.tolist() == [0, 1, 21, 31]
    del array
    assert alive() is None


def test_dlpack_refuses_what_it_cannot_share(context):
    with pytest.raises(TypeError, match="float64, float32"):
        context.from_dlpack(np.arange(3))
    for array in [np.ones(6)[::2], np.ones((2, 2))]:
        with pytest.raises(ValueError, match="contiguous"):
            context.from_dlpack(array)
    frozen = np.ones(3)
    frozen.flags.writeable = False
    x = context.from_dlpack(frozen)
    with pytest.raises(ValueError, match="read-only"):
        x *= 2
    assert x.sum() == 3


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_gpus_array_passes_through_behind_long_work(context, library):
    if not context.device.startswith(("cuda", "hip")):
        pytest.skip("it needs a GPU")
    other = pytest.importorskip(library)
    where = {"device": "cuda"} if library == "torch" else {}
    array = other.zeros(1 << 26, dtype=other.float64, **where)
    for _ in range(50):
        array += 1
    before = context.ledger()
    x = context.from_dlpack(array)
    x.axpy(2, x)
    back = other.from_dlpack(x)
    ledger = context.ledger(before)
    assert (ledger.host_waits, ledger.bytes_to_host, ledger.bytes_to_device) == (0, 0, 0)
    assert float(back.min()) == float(back.max()) == 150
    assert (back.data_ptr() == array.data_ptr()) if library == "torch" else (back.data.ptr == array.data.ptr)
