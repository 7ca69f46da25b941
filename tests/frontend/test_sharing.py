"""Views, closures and results that share a container, and containers that only resemble lists."""

import collections
import dataclasses
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import tuner
from tests.support import agree


def data():
    return (np.array([1.0, -2.0, 3.0] * 20),)


class Clipped:
    def __init__(self, u):
        self._u = u

    @property
    def u(self):
        return self._u

    @u.setter
    def u(self, value):
        self._u[:] = np.minimum(value, 1.5)


def bump(owner):
    owner.u += 1


@pytest.mark.parametrize(
    "cls",
    [
        Clipped,
        collections.namedtuple("Named", "u"),
        dataclasses.make_dataclass("Frozen", ["u"], frozen=True),
    ],
)
def test_an_update_that_does_more_than_write_the_array_is_refused(cls):
    with pytest.raises(tuner.Unsupported, match="attribute is assigned"):
        tuner.jit(bump, strict=True)(cls(np.ones(3)))


@pytest.mark.parametrize("slots", [False, True])
def test_a_plain_attribute_is_updated(slots):
    owner = dataclasses.make_dataclass("Plain", ["u"], slots=slots)(np.ones(3))
    tuner.jit(bump, strict=True)(owner)
    assert owner.u.tolist() == [2.0] * 3


def live_views(a):
    d = {"x": a[0], "y": a[1]}
    values, total = d.values(), 0.0
    for _, value in d.items():
        d["y"] = a[2] * 10
        total += value
    d["z"] = a[0] * 99
    return total, sum(values), max(values), len(values), a[0] in values, sorted(d.keys())


def view_of_a_record(a):
    d = {"n": 0, "total": 0.0}
    values = d.values()
    for x in a:
        d["total"] += float(x)
    return sum(values)


def early_closure(a):
    def make():
        held = [0.0]

        def get():
            return held[0]

        if a[0] > 0:
            return get
        held[0] = 5.0
        return get

    return make()()


def early_method(a):
    def make():
        table = {"k": 0.0}
        get = table.get
        if a[0] > 0:
            return get
        table["k"] = 5.0
        return get

    return make()("k", 1.0)


def closure_in_a_try(a):
    held = [0.0]
    get = lambda: held[0]  # noqa: E731
    try:
        held[0] = 1 / float(a[0] - 1)
    except ZeroDivisionError:
        held[0] += 2.0
    return get()


def deque_and_list(a):
    return deque([1]) == [1], deque([1]) == deque([1])


def sorted_apart(a):
    low, high = [], []
    for x in a:
        p = SimpleNamespace(x=x)
        if x < 0:
            low.append(p)
        else:
            high.append(p)
    return low, high


@pytest.mark.parametrize(
    "function",
    [live_views, view_of_a_record, closure_in_a_try, deque_and_list, sorted_apart],
)
def test_agrees(function):
    agree(function, data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", [early_closure, early_method])
def test_an_early_return_misses_later_changes(function):
    assert tuner.jit(function)(*data()) == 0.0


def transposed_update(a):
    a.T += 1


def repeated_object(a):
    c = SimpleNamespace(x=1.0)
    return [c for _ in a]


def chosen_beside_source(a):
    p, q = SimpleNamespace(x=1.0), SimpleNamespace(x=2.0)
    return p, p if a[0] > 0 else q


@pytest.mark.parametrize(
    "function",
    [
        transposed_update,
        repeated_object,
        chosen_beside_source,
        lambda a: {"x": 1}.keys(),
        lambda a: {"x": 1, "y": 1}.keys() == {"y": 1, "x": 1}.keys(),
        lambda a: {"y": 1}.keys() <= {"x": 1, "y": 1}.keys(),
        lambda a: deque([1]) + deque([2]),
        lambda a: deque([1]) * 2,
        lambda a: deque([1, 2])[1:],
        lambda a: [deque([x]) for x in a][int(a[0])] + [1],
    ],
)
def test_refused(function):
    with pytest.raises(tuner.Unsupported):
        tuner.jit(function, strict=True)(*data())


def key_added(a):
    d = {"x": 1.0}
    for _ in d:
        d["y"] = 2.0


def deque_turned(a):
    q = deque([1.0, 2.0])
    for _ in q:
        q.append(q.popleft())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", [key_added, deque_turned])
def test_a_change_during_iteration_raises(function):
    with pytest.raises(RuntimeError, match="during iteration"):
        tuner.jit(function)(*data())


def test_results_keep_their_identity():
    @tuner.jit(strict=True)
    def shared(a, given, table):
        c, own = SimpleNamespace(x=a[0]), [a[1]]
        return c, c, own, {"own": own}, given, table["inner"], table

    for _ in range(2):
        given, table = [1.0], {"inner": [2.0]}
        r = shared(*data(), given, table)
        pairs = (r[0], r[1]), (r[2], r[3]["own"]), (r[4], given), (r[5], table["inner"])
        assert all(x is y for x, y in (*pairs, (r[6], table)))


def test_a_list_that_is_appended_twice_stays_one():
    @tuner.jit(strict=True)
    def repeated(a):
        row = [1.0, 2.0]
        return [row for _ in a]

    rows = repeated(*data())
    assert rows[0] is rows[1]
