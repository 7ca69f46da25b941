"""Work on `a[mask]` needs no packed arrays unless they are used as a whole."""

import numpy as np
import pytest

from tests.support import agree, normal
from tuner import pipeline
from tuner.transforms.printer import show_program


def updates(a, b, table):
    wet = a > b
    amount = (a[wet] - b[wet]) / (1 + a[wet] ** 2)
    amount *= 2
    a[wet] -= amount
    b[wet] += amount
    return amount.sum(), len(amount)


def mask_changes_in_between(a, b, table):
    before = b[a > 0]
    total = np.sum(before * a[a > 0])
    a -= 0.5
    return total + before.sum() + b[a > 0].sum()


def mask_is_overwritten(a, b, table):
    mask = a > 0
    taken = b[mask]
    mask[:] = ~mask
    b[mask] = 0
    return (taken * taken).sum()


def gathers_that_only_the_mask_allows(a, b, table):
    where = (a * 1000).astype(np.int64)
    near = np.abs(where) < len(table)
    found = table[where[near]]
    np.add.at(table, where[near], 1.0)
    b[near] = found
    return found.sum()


def reads_what_it_writes(a, b, table):
    mask = b > 0
    a[mask] = a[::-1][mask]
    a[mask] = a[::-1, ::-1][mask].copy()


def complex_steps(a, b, table):
    z = a + 1j * b
    inside = np.abs(z) < 1.5
    z[inside] = z[inside] ** 2 + z.real[inside]
    return z


def extremes(a, b, table):
    return a[b > 0].max(), a[b > 0].min(), (a[b > 0] > 2).any()


def returned(a, b, table):
    return a[b > 0] * a[b > 0], np.nonzero(b > 0), np.nonzero(b > 0)


def by_position(a, b, table):
    taken = a[b > 0]
    return np.sum(taken * np.arange(len(taken))), np.cumsum(taken), np.sum(taken[::-1] * taken)


def written_positions(a, b, table):
    rows, _ = np.nonzero(b > 0)
    rows += 1
    return a[b > 0].sum() + rows.sum()


IN_PLACE = [
    updates,
    mask_changes_in_between,
    mask_is_overwritten,
    gathers_that_only_the_mask_allows,
    reads_what_it_writes,
    complex_steps,
]


def arguments(rows=9, columns=11):
    return normal(rows, columns), normal(rows, columns, seed=1), normal(700, seed=2)


def is_packed(function):
    return "alloc filled" in show_program(pipeline.prepare(function, arguments()).program)


@pytest.mark.parametrize("function", [*IN_PLACE, returned, by_position, written_positions])
def test_results(function):
    assert is_packed(function) == (function not in IN_PLACE)
    compiled = agree(function, arguments)
    for kept in (0, 1, 2):

        def few(kept=kept):
            a, b, table = arguments(3, 5)
            a, b = -np.abs(a) - 3, -np.abs(b)
            a.flat[:kept], b.flat[:kept] = 0.5, 0.25
            return a, b, table

        agree(function, few, compiled=compiled)


def test_the_extreme_of_nothing_still_raises():
    assert not is_packed(extremes)
    compiled = agree(extremes, arguments)
    nothing = normal(4, 5), -np.ones((4, 5)), normal(700)
    agree(extremes, lambda: nothing, compiled=compiled, raises=ValueError)
