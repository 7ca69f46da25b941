"""Each way of writing, under each way of keeping what the way back needs, and on each target."""

import inspect

import numpy as np
import pytest

import tuner
from tests.device.conftest import compiler, cuda, opencl, target  # noqa: F401
from tests.gradients import constructs
from tests.gradients.differences import check, with_its_writes
from tests.support import normal
from tuner import pipeline
from tuner.runtime.options import Derivative
from tuner.transforms import dependences
from tuner.transforms.loops import has_loops
from tuner.transforms.scope import Scope, scoped_loops

BY_FIRST = Derivative("gradient", ((0,),))

FUNCTIONS = {
    name: one for name, one in inspect.getmembers(constructs, inspect.isfunction) if name[0] != "_"
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_construct(name):
    check(with_its_writes(FUNCTIONS[name]), normal(11, 10), normal(10, seed=1))


def test_arrays_end_in_the_right_place_after_any_number_of_turns():
    function = with_its_writes(constructs.three_take_turns)
    for steps in range(12, 15):
        check(function, normal(steps, 10), normal(10, seed=1))


def plate(u, stiffness, steps):
    for _ in range(steps):
        bend = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        u[1:-1, 1:-1] += 0.1 * np.tanh(stiffness[1:-1, 1:-1] * bend)
    return (u @ stiffness.T).max(axis=1)


def test_on_a_device(target):  # noqa: F811
    args = normal(20, 24), normal(20, 24, seed=1), 4
    pullback = check(plate, *args, target=target, strict=True)
    assert "compiled to C " not in pullback.explain() and "runs: in " in pullback.explain()


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return (u * u).sum()


def diffuse_by_element(u, steps):
    new = u.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            new[i] = u[i] + 0.2 * (u[i + 1] - 2 * u[i] + u[i - 1])
        u, new = new, u
    return (u * u).sum()


@pytest.mark.parametrize("function", [diffuse, diffuse_by_element])
def test_a_linear_stencil_needs_no_tape_and_is_reversed_in_parallel(function):
    u, gradient = normal(100_000), tuner.grad(function, memory_limit="4 MB")
    gradient(u, 500)
    assert "reversed with no tape" in gradient.explain()
    prepared = pipeline.prepare(function, (u, 500), derivative=BY_FIRST)
    nests = [
        pair for one in prepared.subgraphs for pair in scoped_loops(one.body, Scope(one.facts))
    ]
    inner = [(loop, scope) for loop, scope in nests if not has_loops(loop.body)]
    assert inner and {dependences.kind(*pair) for pair in inner} == {"parallel"}


def test_only_what_lies_between_input_and_result_is_differentiated():
    def function(x, table):
        spectrum = np.abs(np.fft.fft(table))
        for _ in range(50):
            table = np.sin(table)
        return (x * spectrum * table).sum()

    gradient, table = tuner.grad(function), normal(5000)
    expected = function(np.ones(5000), table)
    assert gradient(normal(5000, seed=1), table).sum() == pytest.approx(expected)
    assert "tape" not in gradient.explain() and gradient.peak_bytes <= 8 * table.nbytes


def test_rows_that_are_read_before_any_write_are_not_taped():
    def loss(a, x):
        constructs.rows_from_untouched_rows(a, x)
        return (a * a).sum()

    gradient, a = tuner.grad(loss, (0, 1)), normal(11, 3000)
    gradient(a, normal(10))
    assert gradient.peak_bytes <= 4 * a.nbytes


def test_a_point_that_is_not_selected_gives_no_nan():
    gradient = tuner.grad(lambda x: np.where(x > 0, np.sqrt(x), 0.0).sum())
    assert gradient(np.array([4.0, 0.0, -1.0])).tolist() == [0.25, 0, 0]


def test_ties_share_the_gradient():
    assert tuner.grad(lambda x: x.max())(np.array([1.0, 3.0, 3.0])).tolist() == [0, 0.5, 0.5]
