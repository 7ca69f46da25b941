"""Functions with lines that cannot be compiled keep their meaning, and their loops are compiled."""

import contextlib
import copy
import statistics
import subprocess
import sys
import threading
import traceback
import zlib
from textwrap import dedent

import numpy as np
import pytest
from scipy import special

import tuner
from tuner.runtime.kernel import Kernel

CALLS = 0


def unknown(value):
    return zlib.crc32(b"") + value


def same(function, *args):
    """Compares results and arguments with the original's. Returns the tuned function."""
    tuned = tuner.jit(function, math="exact")
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    np.testing.assert_equal(tuned(*ours), function(*theirs))
    np.testing.assert_equal(ours, theirs)
    return tuned


def pieces(tuned):
    return tuned.explain().count("compiled to C")


def data(n=500):
    return np.random.default_rng(0).random(n)


def around(a, log):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * a[i]
    log.append(total)
    b = special.jv(1, a)
    for i in range(1, len(a)):
        b[i] += b[i - 1] / total
    return b, total


def test_the_loops_around_an_unknown_line_are_compiled():
    tuned = same(around, data(), [])
    assert pieces(tuned) == 2
    assert f"test_splitting.py:{around.__code__.co_firstlineno + 5} stays" in tuned.explain()
    assert tuned.source.count("/* around:") == 2
    with pytest.raises(tuner.Unsupported):
        tuner.jit(around, strict=True)(data(), [])


def stepping(a, log):
    global CALLS
    for step in range(9):
        if step == 1:
            continue
        with contextlib.nullcontext():
            for i in range(1, len(a)):
                a[i] = last = 0.5 * (a[i] + a[i - 1])
        CALLS += 1
        log.append((step, last))
        if step == 4:
            break
    else:
        log.append("never")
    for i in range(len(a)):
        if a[i] > 0.6:
            return i
    return None


def test_control_flow_crosses_the_cuts():
    before = CALLS
    assert pieces(same(stepping, data(), [])) == 2
    assert CALLS == before + 8


def smooth_and_summarise(a):
    for i in range(1, len(a)):
        a[i] += 0.5 * a[i - 1]
    return statistics.fmean(a.tolist())


class Model:
    def __init__(self):
        self.u = data(20_000)

    def advance(self, scale=2.0, *, shift=1.0):
        self.u = self.u * scale + self.u * self.u - shift
        return [smooth_and_summarise(self.u) for _ in range(2)]


def test_methods_and_helpers_are_split():
    ours, theirs = Model(), Model()
    tuned = tuner.jit(ours.advance, math="exact")
    assert tuned() == theirs.advance()
    np.testing.assert_equal(ours.u, theirs.u)
    assert "  Model.advance:" in tuned.explain() and "  smooth_and_summarise:" in tuned.explain()


def aliasing(a, given):
    unknown(0)
    alias = given
    first = second = []
    for i in range(len(a)):
        a[i] += given[0]
    unknown(0)
    first.append(1)
    return alias is given, second


def test_lists_keep_their_identity():
    assert pieces(same(aliasing, data(), [1.0])) == 1


def caught(a, index):
    done = -1
    try:
        for i in range(len(index)):
            a[i] += a[index[i] + int(a[0])]
            done = i
    except IndexError as error:
        return done, str(error), traceback.extract_tb(error.__traceback__)[-1].line
    return done


def test_a_handler_sees_the_variables_as_python_leaves_them():
    index = np.arange(500)
    assert pieces(same(caught, data() / 4, index)) == 1
    index[300] = 9999
    same(caught, data() / 4, index)


def maybe_unbound(a, limit):
    unknown(0)
    for i in range(len(a)):
        a[i] *= 2
        if a[i] > limit:
            found = i
    unknown(0)
    try:
        return found
    except UnboundLocalError:
        return "unbound"


def test_a_variable_may_stay_unbound():
    assert pieces(same(maybe_unbound, data(), 1.0)) == 1
    same(maybe_unbound, data(), 5.0)


def test_closures_see_the_variables_of_the_moment():
    count = 0

    def function(a):
        nonlocal count
        scale = 1.0
        scaled = lambda x: x * scale  # noqa: E731
        unknown(0)
        scale = 3.0
        for i in range(len(a)):
            a[i] = scaled(a[i])
        count += 1
        return scaled.__qualname__

    assert pieces(same(function, data())) == 1
    assert count == 2


def scalar_work(a):
    total = 0.0
    for i in range(len(a)):
        x = a[i] * 2 + 1
        for k in range(3):
            x += k * x
        total += special.jv(1, x)
    return total


def generator(a):
    for i in range(len(a)):
        yield a[i] * 2


def introspective(a):
    for i in range(len(a)):
        a[i] += 1
    return sorted(locals())


def test_what_is_left_alone():
    assert same(scalar_work, data()).source is None
    assert same(introspective, data()).source is None
    assert list(tuner.jit(generator)(data())) == list(generator(data()))


def test_a_hit_in_a_new_process_loads_no_compiler(tmp_path):
    script = tmp_path / "script.py"
    text = """
        import sys, zlib, numpy as np, tuner
        @tuner.jit
        def f(a):
            for i in range(len(a)):
                a[i] += i
            return zlib.crc32(a)
        print(f(np.zeros(999)), bool(f.source), "tuner.compilation" in sys.modules)
    """
    script.write_text(dedent(text))
    first, second = (
        subprocess.check_output([sys.executable, script], text=True).split() for _ in range(2)
    )
    assert first[1:] == ["True", "True"]
    assert second == [first[0], "True", "False"]


def test_an_errstate_that_raises_is_honoured():
    def function(a):
        with np.errstate(divide="raise"):
            for i in range(len(a)):
                a[i] = 1 / a[i]

    with pytest.raises(FloatingPointError):
        tuner.jit(function)(np.zeros(500))


def uneven(a, trips):
    for i in range(2000):
        k = 0
        while k < trips:
            a[i] += k
            k += 1
        unknown(0)


@pytest.mark.parametrize(("trips", "least", "most"), [(2, 1, 100), (100, 2000, 2000)])
def test_loops_that_turn_out_short_go_back_to_python(monkeypatch, trips, least, most):
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    calls, call = [], Kernel.__call__
    monkeypatch.setattr(Kernel, "__call__", lambda *args: calls.append(1) or call(*args))
    same(uneven, data(2000), trips)
    assert least <= len(calls) <= most
