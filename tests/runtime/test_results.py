"""Large results reuse the memory of dropped ones, and are ordinary arrays all the same."""

import pickle

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import tuner

LARGE = 1_200_000


@pytest.fixture(scope="module")
def doubled():
    def double(x):
        return 2 * x

    return tuner.jit(double, strict=True)


def test_a_dropped_result_serves_the_next_and_a_live_one_does_not(doubled):
    x = np.arange(float(LARGE))
    first = doubled(x)
    view, start = first[5:], first.ctypes.data
    del first
    second = doubled(x + 1)
    assert not np.shares_memory(view, second)
    np.testing.assert_array_equal(view, 2 * x[5:])
    del view
    third = doubled(x + 2)
    assert abs(third.ctypes.data - start) < 4096
    np.testing.assert_array_equal(second, 2 * (x + 1))
    np.testing.assert_array_equal(third, 2 * (x + 2))


@pytest.mark.parametrize("n", [5000, LARGE])
def test_a_result_owns_its_data_and_can_be_resized(doubled, n):
    x = np.arange(float(n))
    y = doubled(x)
    assert y.flags.owndata and y.base is None and y.ctypes.data % 64 == 0
    for size in (2 * LARGE, n + 3):
        y.resize(size, refcheck=False)
        np.testing.assert_array_equal(y, np.append(2 * x, np.zeros(size - n)))
    y.resize(7, refcheck=False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(y)), 2 * x[:7])


def test_other_arrays_keep_their_allocator_even_after_a_failure():
    def ones(n):
        return np.ones(n)

    compiled, before = tuner.jit(ones, strict=True), get_handler_name()
    assert get_handler_name(compiled(LARGE)) != before
    with pytest.raises(MemoryError):
        compiled(1 << 56)
    assert get_handler_name() == get_handler_name(np.ones(LARGE)) == before
