"""Arrays move only when they must, and a failed call leaves the caller's as they were."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tuner
from tests.device import functions as f
from tests.device.support import OnDevice
from tests.support import agree, assert_same, normal
from tuner.runtime.device import drivers

ILLEGAL_ADDRESS, OUT_OF_MEMORY, INVALID_VALUE = 700, 2, 1


def test_arrays_stay_on_the_device_across_time_steps(target):
    run = OnDevice(f.diffuse, (normal(40, 50), 30), target)
    visit = run.check(lambda: (normal(40, 50), 30), exact=True)
    assert visit.launches >= 30
    assert visit.uploaded == visit.downloaded == 40 * 50 * 8


def test_only_what_the_host_reads_comes_back(target):
    def relax(x):
        steps = 0
        while (x * x).sum() > 1 and x[3] != 0:
            x = x / 2
            steps += 1
        return steps

    visit = OnDevice(relax, (normal(999),), target).check(lambda: (normal(999),))
    assert visit.downloaded < 200 < 999 * 8 <= visit.uploaded < 999 * 8 + 200


def test_host_loops_and_library_calls_see_what_kernels_wrote(target):
    def mixed(x):
        x *= 3
        for i in range(1, len(x)):
            x[i] += x[i - 1] / 2
        y = np.sort(x * x)
        x[5] = y[7]
        return x + y, x[::2]

    OnDevice(mixed, (normal(99),), target).check(lambda: (normal(99),))


@pytest.mark.parametrize("passed", [20, 40])
def test_what_the_function_does_not_write_is_left_to_other_threads(opencl, passed):
    whole, started, changed = np.ones((300, 40)), threading.Event(), threading.Event()

    def left(x):
        x[:, :20] *= 2
        print(x[0, 0])
        x[:, :20] += 1

    class Meddler:
        def write(self, text):
            started.set()
            assert changed.wait(60)

    compiled = tuner.compile(left, whole[:, :passed], target=opencl, strict=True)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr("sys.stdout", Meddler())
        call = pool.submit(compiled, whole[:, :passed])
        assert started.wait(60)
        whole[:, 20:] = 7
        changed.set()
        call.result()
    assert "OpenCL" in compiled.explain()
    assert (whole[:, :20] == 3).all() and (whole[:, 20:] == 7).all()


def gather_twice(x, where):
    x += 1
    x[0] = x[1]
    return x[where * 2] * x[where * 2][::-1]


def gather_and_count(x, where):
    out, counts = np.zeros(len(where)), np.zeros(len(x))
    for i in range(len(where)):
        out[i] = x[int(where[i] * 1.5)]
    for i in range(len(where)):
        counts[int(where[i] * 1.5)] += out[-1 - i]
    return counts


@pytest.mark.parametrize("function", [gather_twice, gather_and_count])
def test_an_index_out_of_range_raises_as_the_original_does(target, function):
    def arguments(last=3):
        where = np.arange(300) % 20
        where[-1] = last
        return normal(99), where

    compiled = agree(function, arguments, target=target)
    assert "host" not in compiled.explain()
    assert ("tn_status" in compiled.source) == (function is gather_and_count)
    agree(function, lambda: arguments(10**12), compiled=compiled, raises=IndexError)
    agree(function, arguments, compiled=compiled)


def test_threads_may_call_at_once(opencl):
    compiled = tuner.compile(f.softmax, normal(40, 50), target=opencl, strict=True)
    given = [normal(40, 50, seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(compiled, given)), list(map(f.softmax, given)))


def both_sides(x):
    x *= 2
    for i in range(1, 20):
        x[i] += x[i - 1]
    y = x[::-1] + 1
    return y * y[::-1]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("function", "code", "after", "message"),
    [
        ("cuMemAlloc_v2", INVALID_VALUE, 1, "invalid argument"),
        ("cuLaunchKernel", INVALID_VALUE, 1, "invalid argument"),
        ("kernel", ILLEGAL_ADDRESS, 1, "illegal memory access.*only in a new process"),
    ],
)
def test_a_fault_midway_leaves_the_arguments_untouched(driver, function, code, after, message):
    x = normal(999)
    compiled = tuner.compile(both_sides, x, target="cuda", strict=True)
    driver.mock_fail(function.encode(), code, after)
    with pytest.raises(tuner.DeviceError, match=message):
        compiled(x)
    assert_same(x, normal(999), exact=True)
    driver.mock_recover()
    agree(both_sides, lambda: (normal(999),), compiled=compiled)


@pytest.mark.gpu
def test_without_room_on_the_device_the_original_runs(driver, monkeypatch):
    def arguments():
        return normal(700, 700), normal(700, 700, seed=1)

    compiled, given = tuner.compile(f.scale, *arguments(), target="cuda"), arguments()
    assert "CUDA" in compiled.explain()
    monkeypatch.setenv("MOCK_CUDA_BYTES", str(driver.mock_count(b"bytes used") + 9_000_000))
    with pytest.warns(RuntimeWarning, match=r"ran as written.*out of memory for 3.7 MiB"):
        result = compiled(*given)
    assert_same((result, given), (f.scale(*(expected := arguments())), expected), exact=True)


@pytest.mark.gpu
def test_device_memory_is_reused_and_none_is_lost(driver):
    compiled = tuner.compile(both_sides, normal(999), target="cuda", strict=True)
    before = driver.mock_count(b"bytes used")
    compiled(normal(999))
    allocations = driver.mock_count(b"cuMemAlloc_v2")
    compiled(normal(999))
    assert driver.mock_count(b"cuMemAlloc_v2") == allocations
    drivers.current("cuda").runtime.tuner_trim(0)
    assert driver.mock_count(b"bytes used") == before
