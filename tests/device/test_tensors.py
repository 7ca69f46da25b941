"""Arguments that are on the device already."""

import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tuner
from tests.device import functions as f
from tests.device.conftest import HAS_GPU
from tests.device.emulator import arrays
from tests.support import assert_same, normal
from tuner.runtime.device import drivers, tensors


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


def test_a_serial_function_takes_them_too(cupy):
    result = tuner.jit(f.recurrence, target="cuda")(cupy.asarray(normal(99)))
    assert_same(result.get(), f.recurrence(normal(99)))


def test_what_cannot_be_compiled_gets_the_arrays_themselves(cupy):
    def keep(x, state):
        state.x = x

    there, state = cupy.asarray(normal(99)), SimpleNamespace()
    tuner.jit(keep, target="cuda")(there, state)
    assert state.x is there


def test_objects_hold_device_arrays_and_views_of_numpys_stay_views(cupy):
    def pair(x, a):
        return SimpleNamespace(total=x + a, rest=a[1:])

    a = normal(99)
    result = tuner.jit(pair, target="cuda", strict=True)(cupy.asarray(a), a)
    assert_same(result.total.get(), 2 * a)
    assert np.shares_memory(result.rest, a)


def test_torchs_negated_views_are_refused_and_autograd_hears_of_writes():
    import torch

    with pytest.raises(BufferError, match="resolve_neg"):
        tensors.described(torch.tensor([1 + 2j]).conj().imag, 1)
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    tensors.note_change(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.gpu
def test_they_are_put_back_when_a_later_allocation_fails(driver, cupy):
    def two(x, a):
        x += 1
        a[:] = a * x[-1]

    there = cupy.asarray(np.zeros(99))
    compiled = tuner.compile(two, there, normal(9999), target="cuda", strict=True)
    driver.mock_fail(b"cuMemAlloc_v2", 1, 1)
    with pytest.raises(tuner.DeviceError) as failure:
        compiled(there, normal(9999))
    assert failure.value.untouched and not there.get().any()


@pytest.mark.gpu
def test_a_returned_list_does_not_bring_the_arguments_back(driver, cupy):
    def history(x, steps):
        totals = []
        for _ in range(steps):
            x *= 0.5
            totals.append(x.sum())
        return totals

    there = cupy.asarray(np.ones(1000))
    compiled = tuner.compile(history, there, 20, target="cuda", strict=True)
    before = moved(driver)
    assert compiled(there, 20)[:2] == [500, 250]
    assert moved(driver) - before < 1000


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
