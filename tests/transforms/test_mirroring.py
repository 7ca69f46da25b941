import numpy as np
import pytest

from tests.transforms.compiled import matches, normal_form
from tuner.transforms.steps import Parallelise, Vectorise


def reflect(a):
    a[:, 1:] -= 0.5 * a[:, 1:][:, ::-1]


def upside_down(a):
    a[:] = a[::-1]


def both_sides(a):
    a[0] = a[0] * np.flip(a[0]) + a[1]


def rotate(a):
    a[:] = a[::-1, ::-1]


def shifted(a):
    a[:, 1:] += a[:, :-1][:, ::-1]


def grid(n, m):
    return (np.random.default_rng(0).random((n, m)),)


SIZES = [(20, 40), (2, 2), (3, 3), (21, 43), (18, 1030), (19, 17)]


@pytest.mark.parametrize("function", [reflect, upside_down, both_sides])
def test_a_mirror_image_needs_no_temporary(function):
    assert "saved" not in normal_form(function, grid(20, 40))
    steps = (Parallelise("free"), Vectorise("unit"))
    assert Vectorise("unit") in matches(function, grid, SIZES, steps, speculate=False)


@pytest.mark.parametrize("function", [rotate, shifted])
def test_other_overlaps_are_still_saved(function):
    assert "saved" in normal_form(function, grid(20, 40))
    matches(function, grid, SIZES, (Vectorise("unit"),), speculate=False)
