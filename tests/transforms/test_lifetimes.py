"""Work arrays that are used again and again."""

import re

import numpy as np
import pytest

from tests.support import normal
from tests.transforms.compiled import matches, normal_form
from tuner.transforms.steps import Fuse, Parallelise, Pipeline, Vectorise
from tuner.transforms.templates import CAUTIOUS

SIZES = [(23, 19), (4, 5), (40, 33)]


def two_phases(x):
    work = np.empty_like(x)
    work[:, 0] = x[:, 0]
    for j in range(1, x.shape[1]):
        work[:, j] = x[:, j] + 0.5 * work[:, j - 1]
    x += work
    work[0] = 1
    for i in range(1, len(x)):
        work[i] = x[i] - 0.5 * work[i - 1]
    x *= work


def second_phase_keeps_a_row(x):
    work = np.empty_like(x)
    work[:] = 2 * x
    x += work
    for i in range(1, len(x)):
        work[i] = x[i] - 0.5 * work[i - 1]
    x *= work


def every_step(x):
    flux = np.ndarray(x.shape, dtype=x.dtype)
    flux[:] = 0
    for _ in range(3):
        flux[1:] = x[1:] - x[:-1]
        x[1:-1] += 0.25 * (flux[2:] - flux[1:-1])


def every_step_keeps_a_row(x):
    flux = np.zeros_like(x)
    for _ in range(3):
        flux[1:] = x[1:] - x[:-1]
        x[:-1] += 0.25 * (flux[1:] - flux[:-1])


def read_after_the_last_step(x):
    flux = np.zeros_like(x)
    for _ in range(3):
        flux[1:] = x[1:] - x[:-1]
        x[1:-1] += 0.25 * (flux[2:] - flux[1:-1])
    x += flux


def arguments(*shape):
    return (normal(*shape),)


@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (two_phases, 2),
        (second_phase_keeps_a_row, 1),
    ],
)
def test_an_array_is_new_only_where_nothing_old_is_read(function, arrays):
    text = normal_form(function, arguments(*SIZES[0]))
    assert len(re.findall(r"alloc \S+ float64\[x_n0, x_n1\]", text)) == arrays
    matches(function, arguments, SIZES, CAUTIOUS)


@pytest.mark.parametrize("function", [every_step, every_step_keeps_a_row, read_after_the_last_step])
def test_an_array_belongs_to_a_step_only_if_nothing_outlasts_it(function):
    before, _ = normal_form(function, arguments(*SIZES[0])).split("for _ in")
    assert ("alloc" in before) == (function is not every_step)
    matches(function, arguments, SIZES, CAUTIOUS)


def test_fused_edges_do_not_stop_a_pipeline():
    def down_and_up(x, y):
        work = np.empty_like(x)
        work[0] = x[0]
        for i in range(1, len(x)):
            work[i] = x[i] + 0.5 * work[i - 1]
        for i in range(len(x) - 2, -1, -1):
            y[i] = work[i] - 0.5 * y[i + 1]
        y[:, 0] = 1
        y[:, -1] = 2

    def pair(*shape):
        return normal(*shape), normal(*shape, seed=1)

    steps = (Fuse(), Pipeline("tiles", 2), Parallelise("free"), Vectorise("unit"))
    assert set(steps[:2]) <= matches(down_and_up, pair, SIZES, steps)
