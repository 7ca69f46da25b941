"""Arrays of points with a few components each."""

import numpy as np
import pytest

from tests.transforms.compiled import matches
from tuner import pipeline
from tuner.runtime import host
from tuner.transforms import recipe
from tuner.transforms.steps import Fuse, Parallelise, Vectorise


def kick(x, v, f):
    v += 0.1 * f
    x += 0.1 * v


def shared(x, v, f):
    both = np.sqrt(x + v)
    return both * f, both - f


def by_mass(x, v, f):
    v += x / f[:, :1]


def turned(x, v, f):
    return x[:, ::-1] + v


def all_but_one(x, v, f):
    x[:, 1:] += v[:, 1:]


def two_of_a_kind(x, v, f):
    for i in range(len(x)):
        x[i, 0] += v[i, 0]
        x[i, 1] -= v[i, 1]


@pytest.mark.parametrize("components", [2, 3])
@pytest.mark.parametrize("function", [kick, shared, by_mass, turned, all_but_one, two_of_a_kind])
def test_components_that_are_treated_alike_run_as_one_loop(function, components):
    def points(n):
        return tuple(1 + np.random.default_rng(n).random((3, n, components)))

    steps = (Fuse(), Parallelise("free"), Vectorise("unit"))
    matches(function, points, [(301,), (1,), (2,), (1030,)], steps)
    prepared = pipeline.prepare(function, points(301))
    bodies = [recipe.adapt(steps, one, host.machine())[1] for one in prepared.subgraphs]
    assert ("_component" in pipeline.emit(prepared, bodies)) == (function in (kick, shared))
