"""What the graph says of real functions."""

import math

import numpy as np
import pytest

from tuner import pipeline
from tuner.embeddings import features
from tuner.embeddings.outlines import Outlines
from tuner.embeddings.probes import outline
from tuner.search.cases import cases_of
from tuner.transforms import recipe
from tuner.transforms.machine import Machine
from tuner.transforms.templates import TEMPLATES

RANDOM = np.random.default_rng(0)


def heaviest(function, *args):
    return max(cases_of(pipeline.prepare(function, args), Machine()), key=lambda c: c.graph.work)


def of_statement(graph, name):
    row = max(graph.statements, key=lambda row: row[features.STATEMENT.index("share")])
    return row[features.STATEMENT.index(name)]


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.25 * (u[:-2] + u[2:]) + 0.5 * u[1:-1]


def product(a, b):
    return a @ b


def substitute(lower, x):
    for i in range(len(x)):
        for j in range(i):
            x[i] -= lower[i, j] * x[j]


def soften(x, out, threshold):
    for i in range(len(x)):
        if x[i] > threshold:
            out[i] = math.exp(-x[i])


def test_a_time_loop():
    graph = heaviest(diffuse, RANDOM.random(5000), 63).graph
    assert "time_tile" in graph.steps and "pack" not in graph.steps
    assert graph.feature("time_steps") == pytest.approx(6, abs=1)
    assert graph.feature("passes") > 4


def test_the_shape_of_a_product():
    graph = heaviest(product, RANDOM.random((31, 127)), RANDOM.random((127, 511))).graph
    assert {"pack", "blas", "gemm"} <= graph.steps
    shape = [of_statement(graph, name) for name in ("least_reuse", "terms", "most_reuse")]
    assert shape == [5, 7, 9]
    with_vector = heaviest(product, RANDOM.random((31, 127)), RANDOM.random(127)).graph
    assert of_statement(with_vector, "least_reuse") == 1
    assert "gemm" not in with_vector.steps


def test_a_triangle_is_no_time_loop():
    graph = heaviest(substitute, RANDOM.random((200, 200)), RANDOM.random(200)).graph
    assert [row[features.LOOP.index("triangular")] for row in graph.loops] == [0, 1]
    assert graph.feature("time_steps") == 0


def test_branches_on_floats_are_read_from_the_data():
    x = RANDOM.random(20_000)
    half, rare, steady = (
        heaviest(soften, data, np.zeros_like(x), threshold).graph
        for data, threshold in ((x, 0.5), (x, 0.97), (np.sort(x), 0.5))
    )
    assert rare.feature("idle") > half.feature("idle") + 1
    assert rare.key != half.key
    assert half.feature("flips") > 0.3 > 0.02 > steady.feature("flips")


@pytest.mark.parametrize(
    ("function", "shapes"), [(product, [(40, 50), (50, 60)]), (substitute, [(50, 50), (50,)])]
)
def test_the_probes_never_rule_out_a_step_that_applies(function, shapes):
    case = heaviest(function, *map(RANDOM.random, shapes))
    outlines = Outlines({recipe.digest(one): outline(one) for one in TEMPLATES})
    for template in TEMPLATES:
        kept = outlines.kept(recipe.digest(template), case.graph.steps).steps
        assert set(map(repr, case.legal(template))) <= set(kept)
