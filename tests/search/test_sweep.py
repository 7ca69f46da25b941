from dataclasses import replace

import numpy as np
import pytest

from tests.measure import sabotage
from tests.search.kernels import blur, grids, two_parts
from tuner.measure.harness import Harness, Invocation
from tuner.measure.messages import Result
from tuner.measure.turns import Turns
from tuner.runtime import host
from tuner.search.cases import cases_of
from tuner.search.sweep import sweep
from tuner.transforms import recipe as recipes
from tuner.transforms.steps import Blas, Parallelise, Vectorise

THREADS, VECTORS = (Parallelise("free"),), (Vectorise("unit", 2),)
TEMPLATES = ((), THREADS, VECTORS, (Blas(), *VECTORS))


def swept(function, *args):
    with Turns() as turns:
        return sweep(Invocation(function, args, {}, "safe"), "f", TEMPLATES, {}, turns).cases


@pytest.fixture
def clock(monkeypatch):
    """Gives `blur`'s candidates, in the order of their first runs, the times that a test sets."""

    def install(seconds):
        order, time = [], Harness.time

        def scripted(harness, built, limits, regions):
            result = time(harness, built, limits, regions)
            if limits.trusted:
                return result
            order.append(built)
            taken = seconds(list(dict.fromkeys(order)).index(built), order.count(built))
            return replace(result, seconds=taken, regions=(taken,), repeats=1)

        monkeypatch.setattr(Harness, "time", scripted)
        return order

    return install


def test_equal_code_is_timed_once_in_each_of_several_interleaved_passes(clock):
    order = clock(lambda candidate, run: (1 + candidate) * (0.0015 if run > 1 else 0.001))
    (case,) = swept(blur, *grids())
    assert len(set(order)) == 3
    assert order[:3] == order[3:6]
    assert case.results[VECTORS] == case.results[TEMPLATES[-1]]
    assert case.results[THREADS] == Result("ok", "", 0.001, (), order.count(order[0]), 0.5)


def test_a_burst_of_noise_is_forgotten_and_a_hopeless_candidate_is_run_once(clock):
    clock(lambda candidate, run: [0.1 if run == 1 else 0.001, 0.002, 5.0][candidate])
    (case,) = swept(blur, *grids())
    assert case.results[THREADS].seconds == 0.001
    assert case.results[()].repeats == 1


@pytest.mark.parametrize("status", ["wrong", "crashed"])
def test_a_bad_candidate_costs_the_other_cases_nothing(monkeypatch, status):
    arguments = (*grids(), 2)
    prepared = Invocation(two_parts, arguments, {}, "safe").prepare()
    guilty, adapt = cases_of(prepared, host.machine())[-1], recipes.adapt

    def spoiling(recipe, subgraph, machine):
        legal, body = adapt(recipe, subgraph, machine)
        spoil = recipe == THREADS and subgraph.key == guilty.members[0].key
        return legal, sabotage.BY_STATUS[status](body) if spoil else body

    monkeypatch.setattr(recipes, "adapt", spoiling)
    cases = swept(two_parts, *arguments)
    assert all(case.results.keys() == set(TEMPLATES) for case in cases)
    failed = [(c.case.key, t, r.status) for c in cases for t, r in c.results.items() if not r.ok]
    assert failed == [(guilty.key, THREADS, status)]


def leftover(x, mean):
    total = 0.0
    for i in range(len(x)):
        total += x[i] - mean
    return total


def test_a_result_that_is_all_rounding_error_is_not_called_wrong():
    x = np.random.default_rng(0).random(5000)
    (case,) = swept(leftover, x, x.mean())
    assert {result.status for result in case.results.values()} == {"ok"}
