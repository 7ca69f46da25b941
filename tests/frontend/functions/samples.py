"""Inputs for the tests of the function table, and the comparisons that they share."""

import copy

import numpy as np
import pytest

import tuner
from tests.support import agree, normal


def sample(dtype, *shape, seed=0):
    """Values of either sign. Integers are small, so that they tie."""
    values, kind = 3 * normal(*shape, seed=seed), np.dtype(dtype).kind
    if kind == "c":
        values = values + 1j * normal(*shape, seed=seed + 100)
    return (values > 0 if kind == "b" else abs(values) if kind == "u" else values).astype(dtype)


def awkward(dtype=np.float64):
    return np.array([0.0, -0.0, 0.5, -1.5, 2.5, 1.0, np.inf, -np.inf, np.nan, 7.25, -3, 2], dtype)


def with_gaps(dtype=np.float64):
    """A matrix with some NaN, and a row of nothing else."""
    a = sample(dtype, 4, 6)
    a[0, 1] = a[0, 4] = a[2] = np.nan
    return a


def check(function, *args, **options):
    return agree(function, lambda: copy.deepcopy(args), **options)


def refused(function, *args):
    with pytest.raises(tuner.Unsupported):
        tuner.compile(function, *args, strict=True)
