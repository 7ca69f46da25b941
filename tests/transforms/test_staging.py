"""Many recurrences side by side, each along a row."""

import numpy as np
import pytest

from tests.support import normal
from tests.transforms.compiled import matches, normal_form
from tuner import pipeline
from tuner.runtime import host
from tuner.transforms import recipe
from tuner.transforms.printer import show
from tuner.transforms.steps import Fuse, Parallelise, Vectorise

STEPS = (Fuse(), Parallelise("free"), Vectorise("unit", 2))
SIZES = [(37, 29), (32, 3), (40, 4), (3, 21), (64, 17)]


def solve(x, k):
    c = np.empty_like(x)
    c[:, 0] = k[:, 1]
    for j in range(1, x.shape[1]):
        pivot = 1 / (9 + k[:, j] * c[:, j - 1])
        c[:, j] = k[:, j + 1] * pivot
        x[:, j] = (x[:, j] + x[:, j - 1]) * pivot
    for j in range(x.shape[1] - 2, -1, -1):
        x[:, j] += c[:, j] * x[:, j + 1]


def there_and_back(x, k):
    y = x.copy()
    for j in range(2, x.shape[1]):
        y[:, j] += 0.5 * y[:, j - 2] * k[:, j]
    for j in range(x.shape[1] - 3, 0, -1):
        y[:, j] -= 0.5 * y[:, j + 1]
    return y


def inner_part(x, k):
    x[1:, -1] = 3
    for j in range(1, x.shape[1] - 2):
        x[1:, j] = 0.5 * x[1:, j - 1] + k[1:, j] - k[:-1, j]


def sometimes(x, k):
    for i in range(len(x)):
        for j in range(1, x.shape[1]):
            if k[i, j] > 0:
                x[i, j] += x[i, j - 1]


def arguments(rows, columns, dtype=np.float64):
    return normal(rows, columns).astype(dtype), normal(rows, columns + 1, seed=1).astype(dtype)


def scheduled(function):
    (subgraph,) = pipeline.prepare(function, arguments(*SIZES[0])).subgraphs
    return show(recipe.adapt(STEPS, subgraph, host.machine())[1])


@pytest.mark.parametrize("function", [solve, there_and_back, inner_part, sometimes])
def test_the_bits_are_numpy_s(function):
    assert STEPS[-1] in matches(function, arguments, SIZES, STEPS)


def test_single_precision():
    assert STEPS[-1] in matches(solve, lambda *size: arguments(*size, np.float32), SIZES, STEPS)


def test_a_loop_over_columns_goes_inside_its_passes():
    lines = normal_form(solve, arguments(*SIZES[0])).splitlines()
    position = next(k for k, line in enumerate(lines) if "for j in" in line)
    assert "for i." in lines[position - 1]
    assert "let " in lines[position + 1]


def test_rows_are_copied_and_the_next_ones_prefetched():
    text = scheduled(solve)
    assert text.count("alloc row") == 2
    assert "prefetch(&x[" in text


def test_a_row_that_is_only_sometimes_stored_stays_in_place():
    text = scheduled(sometimes)
    assert "prefetch(&k[" in text
    assert "prefetch(&x[" not in text
