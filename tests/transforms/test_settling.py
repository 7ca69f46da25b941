"""Masked iterations run point by point, and stop when a point no longer changes."""

import numpy as np
import pytest

from tests.transforms.compiled import matches, normal_form
from tuner.transforms.templates import CAUTIOUS

SIZES = [(5, 19, 12), (3, 2, 0), (2, 33, 1)]


def plane(rows, columns, limit):
    c = np.linspace(-2, 0.6, columns) + np.linspace(-1, 1.1, rows)[:, None]
    c.flat[::11] = np.nan
    return np.zeros_like(c), c, limit


def last_step_inside(z, c, limit):
    last = np.zeros(c.shape, np.int32)
    for n in range(limit):
        inside = abs(z) < 2
        last[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return last


def chosen_and_counted(z, c, limit):
    count = np.zeros(c.shape, np.int64)
    for _ in range(limit):
        inside = z * z < 4
        z[:] = np.where(inside, z * z + c, z)
        count += inside
    return count


def with_flags(z, c, limit):
    live = np.ones(c.shape, bool)
    for _ in range(limit):
        z[live] = z[live] * z[live] + c[live]
        live &= z < 1
    return live


def woken_by_another_mask(z, c, limit):
    for _ in range(limit):
        z[z > 1] -= 1.5
        z[c < 0] += 0.75


def rebound(z, c, limit):
    count = np.zeros(c.shape, np.int64)
    for _ in range(limit):
        inside = z * z < 4
        z, before = np.where(inside, z * z + c, z), z
        count = count + (inside & (z > before))
    return z, count


def rebound_and_swapped(z, c, limit):
    for _ in range(limit):
        z, c = np.where(c < 0, z + 1, c), np.where(z < 2, c - 1, z)
    return z, c


def woken_by_the_counter(z, c, limit):
    for n in range(limit):
        level = n * 0.25
        z[c + 2 < level] += 1


def with_neighbours(z, c, limit):
    for _ in range(limit):
        np.copyto(z, z[::-1] + c, where=z < 1)


def with_a_corner(z, c, limit):
    for _ in range(limit * (z.size > 0)):
        z[z < 1] += z[0, 1] + 0.25


def partly_unmasked(z, c, limit):
    for _ in range(limit):
        z[c > 0] = 1
        c += 0.5


@pytest.mark.parametrize("steps", [(), CAUTIOUS])
@pytest.mark.parametrize(
    "function", [last_step_inside, chosen_and_counted, with_flags, woken_by_another_mask, rebound]
)
def test_a_point_leaves_once_no_mask_holds(function, steps):
    assert "exit settled" in normal_form(function, plane(*SIZES[0]))
    matches(function, plane, SIZES, steps, speculate=False)


@pytest.mark.parametrize(
    "function",
    [woken_by_the_counter, with_neighbours, with_a_corner, partly_unmasked, rebound_and_swapped],
)
def test_points_that_may_change_again_stay_together(function):
    assert "exit settled" not in normal_form(function, plane(*SIZES[0]))
    matches(function, plane, SIZES[:1], CAUTIOUS)


def test_arguments_that_overlap_stay_together():
    z, _, limit = plane(*SIZES[0])
    assert "exit settled" not in normal_form(last_step_inside, (z, z[::-1], limit))
