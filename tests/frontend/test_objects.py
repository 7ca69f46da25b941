"""Helpers, closures, methods, globals and containers."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from tests.support import agree, normal

OFFSETS = ((0, 1), (1, 0), (-1, 0))
SETTINGS = {"gain": 1.5, "window": slice(1, -1), "names": ["a", "b"]}


class Grid(NamedTuple):
    values: np.ndarray
    spacing: float
    halo: int


@dataclasses.dataclass
class Model:
    rate: float
    state: np.ndarray
    order = 2

    @property
    def decay(self):
        return math.exp(-self.rate)

    @staticmethod
    def limited(x, top=1.0):
        return np.minimum(x, top)

    def step(self, forcing):
        self.state *= self.decay
        self.state[1:] += self.limited(forcing[1:] ** self.order)
        return self.state

    def __call__(self, x):
        return self.rate * x


def uses_objects(model, grid):
    values, spacing, halo = grid
    return model.step(grid.values) / spacing, grid[1] * len(grid), values[halo:], model(2.0)


def scaled(x, by=2, *more, shift=0.0, **others):
    return x * by + shift + sum(more) + len(others)


TRIPLED = functools.partial(scaled, by=3, shift=1.0)


def make_kernel(weights, activation):
    def kernel(v):
        bias = 1.0

        def term(k, scale=bias):
            return weights[k] * v * scale + bias

        bias = 2.0
        options = {"shift": 0.5, "unused": None}
        return activation(term(0) + term(1)), scaled(v, *(3, 4, 5), **options), TRIPLED(v)

    return kernel


def static_containers(a):
    window = SETTINGS["window"]
    shifted = [np.roll(a, step, axis=(0, 1)) for step in OFFSETS if step != (1, 0)]
    named = {name: a * k for k, name in enumerate(SETTINGS["names"])}
    first, *rest = shifted + [a]
    total = sum(part[window, window] for part in rest) * SETTINGS["gain"]
    for name, value in named.items():
        first = first + value * (name == "b")
    diagonal = sum(a[i, i] for i in range(len(a)) if a[i, i] > 0)
    return first, total, named, diagonal, any(x > 1 for x in a[0]), [x * 2 for x in a[1]]


def growing_lists(v, n):
    peaks, stack, counts = [], [0], [0] * n
    for i in range(1, len(v)):
        if v[i] > v[i - 1]:
            peaks.append(v[i])
        while len(stack) > 1 and v[stack[-1]] < v[i]:
            stack.pop()
        stack.append(i)
        counts[i % n] += 1
    return np.array(peaks), peaks[-1], stack, counts, max(peaks), 3 in stack


def long_lists(weights, places, v):
    total = 0.0
    for w, k in zip(weights, places, strict=False):
        total += w * v[k]
    tail = np.array(weights[-5::2])
    return total, weights[3], places[-1], len(places), v[places], tail, sum(places), max(weights)


def assignment_expressions(v):
    count = 0
    for i in range(len(v)):
        if (x := v[i] * 2) > 0:
            count += 1
            v[i] = x
    while (count := count // 2) > 1:
        v[0] += count
    return count, x


def over_a_given_range(v, places):
    for i in places:
        v[i] += i
    return len(places)


def test_methods_dataclasses_and_named_tuples():
    def make(rate):
        return lambda: (Model(rate, normal(9)), Grid(normal(9, seed=1), rate / 2, 2))

    agree(uses_objects, make(0.7), compiled=agree(uses_objects, make(0.1)))
    agree(Model.step, lambda: (Model(0.3, normal(9)), normal(9, seed=1)))


def test_closures_defaults_and_keywords():
    agree(make_kernel([0.5, 2], np.tanh), lambda: (normal(7),))
    agree(make_kernel([1.5, 3], lambda x: -x), lambda: (normal(7),))


def test_static_containers_and_comprehensions(monkeypatch):
    compiled = agree(static_containers, lambda: (normal(5, 5),))
    monkeypatch.setitem(SETTINGS, "window", slice(0, 3))
    agree(static_containers, lambda: (normal(5, 5),), compiled=compiled)


def test_lists_that_grow():
    agree(growing_lists, lambda: (normal(1000), 7))


def test_long_lists_of_numbers():
    def make(n, kind=float):
        return lambda: ([kind(x) for x in 9 * normal(n)], [k % 7 for k in range(n)], normal(7))

    compiled = agree(long_lists, make(300))
    source = compiled.source
    assert agree(long_lists, make(1001), compiled=compiled).source == source
    agree(long_lists, make(300, int), compiled=compiled)


def test_assignment_expressions():
    agree(assignment_expressions, lambda: (normal(40),))


def test_a_range_as_an_argument():
    compiled = agree(over_a_given_range, lambda: (normal(9), range(1, 8, 2)))
    agree(over_a_given_range, lambda: (normal(9), range(8, 2, -3)), compiled=compiled)
