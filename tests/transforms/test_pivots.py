"""Time tiles for loops over pivots. The data are signed, so a pivot row changes in its own step."""

import numpy as np
import pytest

from tests.support import normal
from tests.transforms.compiled import matches
from tuner.transforms.steps import Fuse, TimeTile, Vectorise

SIZES = [(53,), (2,), (7,), (24,)]


def whole(d):
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k, None] + d[k, :])


def by_rows(d):
    for k in range(1, len(d)):
        for i in range(len(d) - 1):
            d[i] = np.minimum(d[i], d[i, k] + d[k])


def by_cells(d):
    n = len(d)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])


def eliminate(d):
    for k in range(len(d)):
        d[k] = d[k] / d[k, k]
        for i in range(len(d)):
            if i != k:
                d[i] -= d[i, k] * d[k]


def from_the_row_before(d):
    for k in range(1, len(d)):
        d[:] = np.minimum(d, d[:, k, None] + d[k - 1, :])


def from_a_neighbour_too(d):
    for k in range(len(d)):
        for i in range(1, len(d)):
            d[i] = np.minimum(d[i - 1], d[i, k] + d[k])


def arguments(n):
    return (normal(n, n),)


@pytest.mark.parametrize("fuse", [(), (Fuse(),)], ids=["apart", "fused"])
@pytest.mark.parametrize("function", [whole, by_rows, by_cells, eliminate])
def test_rows_take_many_steps_at_once(function, fuse):
    steps = (*fuse, TimeTile(3), Vectorise("unit"))
    assert set(steps[-2:]) <= matches(function, arguments, SIZES, steps)


@pytest.mark.parametrize("function", [from_the_row_before, from_a_neighbour_too])
def test_other_rows_may_not_be_used(function):
    assert TimeTile(3) not in matches(function, arguments, SIZES, (Fuse(), TimeTile(3)))
