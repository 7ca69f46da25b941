"""Objects that the function makes itself, and `nonlocal` variables."""

import collections
import copy
import dataclasses
import functools
import operator
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import tuner
from tests.support import agree, normal

Fit = collections.namedtuple("Fit", "slope count", defaults=[3])


class Point(NamedTuple):
    x: float
    y: float = 2.0

    def norm(self):
        return (self.x**2 + self.y**2) ** 0.5


class Base:
    gain = 0.5

    def __init__(self, u):
        self.u, self.steps, self.best = u, 0, None

    @property
    def energy(self):
        return self.gain * (self.u**2).sum()


class Solver(Base):
    def __init__(self, u):
        super().__init__(u.copy())
        self.history, self.last = [], 0.0

    def step(self, x):
        self.u = self.u * 0.9 + x
        self.u += 1
        self.history.append(self.energy)
        if x < 0:
            return False
        self.steps += 1
        self.best = x
        return True

    def note(self, x):
        self.last = x * 3
        if x > 0:
            return 1
        return 2


@dataclasses.dataclass
class Body:
    mass: float
    speed: float = 1.5
    trail: list = dataclasses.field(default_factory=list)
    weight: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.weight = 9.8 * self.mass


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    x: float
    n: int = 0


class Dual:
    def __init__(self, x, slope):
        self.x, self.slope = x, slope

    def __mul__(self, other):
        other = other if isinstance(other, Dual) else Dual(other, 0.0)
        return Dual(self.x * other.x, self.x * other.slope + self.slope * other.x)

    def __radd__(self, number):
        return Dual(number + self.x, self.slope)


ORIGIN = Point(1.0)


def _larger(x):
    if x > 0:
        return Dual(x * 2, 1.0)
    return Dual(x * 3, 0.5)


def overloaded(a):
    y = Dual(1.0, 0.0)
    for x in a:
        y = 1 + y * _larger(x) * 0.5
    return y, ORIGIN._replace(x=a[0]), operator.attrgetter("slope")(y)


def _left_early(x):
    items = [1.0]
    if x > 0:
        return items
    items[0] = 2.0
    return items


def changed_after_a_return(a):
    return _left_early(a[0])[0], _left_early(-a[0])[0]


def library_forms(a):
    x = np.arange(len(a))
    try:
        ratio = 1 / int(a[0])
    except ZeroDivisionError as error:  # noqa: F841
        ratio = 0.0
    clipped = functools.partial(np.clip, a_min=0, a_max=1)(copy.copy(a), a_max=0.5)
    fit = np.polyfit(x, a, 2, cov=True)
    return ratio, clipped, fit, np.frexp(a), np.ldexp(a[0], x), np.unwrap(a * 4, discont=5.0)


def _turning(tracks):
    total = 0.0
    for track in tracks:
        total += np.diff(np.unwrap(np.diff(track, 2) * 3), 2).std() + np.gradient(track).max()
    return total


def test_a_costly_loop_over_a_given_list_is_not_unrolled():
    def source(count):
        return agree(_turning, lambda: ([normal(9 + k, seed=k) for k in range(count)],)).source

    assert len(source(80)) == len(source(40))


def solved(a):
    solver = Solver(a)
    alias = solver
    for x in a:
        alias.step(x)
    return solver.note(a[0]), solver


def named(a):
    point, fits = Point(a[0]), []
    for x in a:
        if x > 0:
            point = point._replace(y=point.norm() + x)
            fits.append(Fit(x, count=len(fits)))
    x, y = point
    return point, fits, fits[-1].slope, Fit(x)._asdict(), point == (x, y)


def data_classes(a):
    body, state, states = Body(a[0]), State(a[1]), []
    space = SimpleNamespace(total=0.0, a=a)
    for x in a:
        body.speed += x / body.weight
        body.trail.append(body.speed)
        state = dataclasses.replace(state, x=state.x + x, n=state.n + 1)
        states.append(State(x))
        space.total -= x
    return body, space, state.x, state.n, [s.x for s in states]


def counted(a):
    calls, y = 0, a * 0

    def bump(x):
        nonlocal calls, y
        if x > 0:
            calls += 1
            y = y + x
        return calls

    total = sum(bump(x) for x in a)
    return calls, y, total


def arms_of_different_ranks(a):
    out = np.zeros((4, len(a)))
    for t in range(4):
        out[t] = out[t - 1] * a if t else 0.5
        out[t] += a * (a if a[t] > 0 else 2)
    return out


def empty_indices(a):
    chosen = [k for k in range(len(a)) if a[k] > 100]
    a[chosen] = 0
    return a[chosen]


@pytest.mark.parametrize(
    "function",
    [
        overloaded,
        changed_after_a_return,
        library_forms,
        solved,
        named,
        data_classes,
        counted,
        arms_of_different_ranks,
        empty_indices,
    ],
)
def test_agrees(function):
    agree(function, lambda: (normal(9),))


def changed_after_a_choice(a):
    p, q = SimpleNamespace(x=1.0), SimpleNamespace(x=2.0)
    r = p if a[0] > 0 else q
    r.x = 5.0
    return p.x, q.x


def changed_in_a_list(a):
    kept = []
    for x in a:
        p = SimpleNamespace(x=x)
        if x > 0:
            kept.append(p)
        p.x = x * 2
    return kept


@pytest.mark.parametrize("function", [changed_after_a_choice, changed_in_a_list])
def test_a_copy_is_never_changed(function):
    with pytest.raises(tuner.Unsupported):
        tuner.jit(function, strict=True)(normal(99))


def test_deep_copies_and_attributes_by_name():
    def shifted(a, name):
        b = copy.deepcopy(a)
        b += getattr(a, name)
        return b

    agree(shifted, lambda: (normal(4, 4), "T"))
