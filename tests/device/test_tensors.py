"""Arguments that are on the device already."""

import gc
import sys

import numpy as np
import pytest

import tuner
from tests.device import functions as f
from tests.device.conftest import HAS_GPU
from tests.device.emulator import arrays
from tests.support import assert_same, normal
from tuner.runtime.device import drivers


@pytest.fixture
def cupy(cuda, monkeypatch):
    if HAS_GPU:
        return pytest.importorskip("cupy")
    monkeypatch.setitem(sys.modules, "cupy", arrays)
    return arrays


def moved(driver):
    return driver.mock_count(b"bytes up") + driver.mock_count(b"bytes down")


def test_results_are_arrays_of_the_same_library_and_arguments_change_in_place(cupy):
    def parts(x, y):
        x *= 2
        return {"same": x, "view": x[1:, ::-1], "new": (x + y)[::2], "none": y[:0], "sum": y.sum()}

    x, y = normal(40, 50), normal(80, 50, seed=1)
    given = cupy.asarray(x), cupy.asarray(y)[::2]
    result, expected = tuner.jit(parts, target="cuda", strict=True)(*given), parts(x, y[::2])
    assert result["same"] is given[0]
    assert_same(result.pop("sum"), expected.pop("sum"))
    assert_same({key: value.get() for key, value in result.items()}, expected, exact=True)


def test_overlapping_arguments(cupy):
    x = normal(300)
    there = cupy.asarray(x)
    result = tuner.jit(f.scale, target="cuda", strict=True)(there[:-1], there[1:])
    assert_same((result.get(), there.get()), (f.scale(x[:-1], x[1:]), x), exact=True)


def test_a_function_that_is_serial_or_not_compiled_still_takes_them(cupy):
    def uncompiled(x):
        x += len(repr(object))
        return x[::-1].copy()

    for function in (f.recurrence, uncompiled):
        there, x = cupy.asarray(normal(99)), normal(99)
        result = tuner.jit(function, target="cuda")(there)
        assert_same((result.get(), there.get()), (function(x), x))


def test_after_a_failed_check_they_are_as_the_original_leaves_them(cupy):
    def shift(x, where):
        x += 1
        x[where * 2] = 0

    x, where = normal(99), np.arange(60)
    there = cupy.asarray(x)
    with pytest.raises(IndexError):
        tuner.jit(shift, target="cuda")(there, cupy.asarray(where))
    assert_same(there.get(), x + 1, exact=True)


@pytest.mark.gpu
def test_nothing_is_copied_and_the_callers_stream_is_used(driver, cupy, monkeypatch):
    def pick(x, where):
        return x[where] * 2

    monkeypatch.setattr(cupy.stream, "ptr", cupy.new_stream())
    x, where = normal(999), np.arange(999)[::-1]
    given = cupy.asarray(x), cupy.asarray(where)
    compiled = tuner.compile(pick, *given, target="cuda", strict=True)
    before = moved(driver)
    result = compiled(*given)
    assert moved(driver) - before < 100
    assert driver.mock_count(b"launches on %d" % cupy.stream.ptr) > 0
    assert_same(result.get(), pick(x, where), exact=True)
    with pytest.raises(IndexError):
        compiled(given[0], cupy.asarray(where + 1))


@pytest.mark.gpu
def test_a_result_owns_its_memory_until_it_goes(driver, cupy):
    compiled, given = tuner.jit(f.softmax, target="cuda"), cupy.asarray(normal(40, 50))
    before = driver.mock_count(b"bytes used")
    first = compiled(given)
    compiled(cupy.asarray(normal(40, 50, seed=1)))
    assert_same(first.get(), f.softmax(normal(40, 50)))
    del first
    gc.collect()
    drivers.current("cuda").runtime.tuner_trim(0)
    assert driver.mock_count(b"bytes used") == before + 40 * 50 * 8


@pytest.mark.gpu
def test_an_array_on_another_device_is_refused(driver, cupy):
    elsewhere = cupy.ndarray(cupy.asarray(normal(9)).description, number=1)
    with pytest.raises(tuner.DeviceError, match=r"on device 1.*TUNER_DEVICE"):
        tuner.jit(f.recurrence, target="cuda")(elsewhere)


@pytest.mark.gpu
def test_torch_tensors_on_a_stream_of_their_own(gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.tensor(normal(2000, 3000), device="cuda").exp().T
        result = tuner.jit(f.softmax, target="cuda", strict=True)(x)
        torch.testing.assert_close(result, torch.softmax(x, 1))
