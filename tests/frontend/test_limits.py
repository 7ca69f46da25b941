import runpy

import numpy as np
import pytest

import tuner
from tuner.frontend import limits
from tuner.frontend.trace import trace


def long(count):
    return "def f(a):\n" + "    a[0] += 1\n" * count


def deep(count):
    return "def f(a):\n    a[0] = a[1]" + " + 1" * count


def doubling(count):
    helpers = (f"def g{k + 1}(a):\n    g{k}(a)\n    g{k}(a)\n" for k in range(count))
    return f"def g0(a):\n    a[0] += 1\n{''.join(helpers)}def f(a):\n    g{count}(a)\n"


def chain(count, call="g{}(a)"):
    helpers = (f"def g{k + 1}(a):\n    {call.format(k)}\n" for k in range(count))
    return f"def g0(a):\n    a[0] += 1\n{''.join(helpers)}def f(a):\n    g{count}(a)\n"


def loops(count):
    return chain(count, "for i in range(int(a[2])):\n        for j in range(int(a[2])): g{}(a)")


SHAPES = {
    "nodes of syntax": (long, 2000, limits.SYNTAX_NODES // 7),
    "syntax nests": (deep, 900, limits.SYNTAX_DEPTH + 10),
    "statements": (doubling, 9, 14),
    "calls nest": (chain, 20, limits.NESTED_CALLS + 1),
    "loops nest": (loops, 3, limits.NESTED_LOOPS // 2 + 1),
}


def function_of(text, tmp_path):
    path = tmp_path / f"module{len(text)}.py"
    path.write_text(text)
    return runpy.run_path(str(path))["f"]


@pytest.mark.parametrize("limit", SHAPES)
def test_beyond_a_limit_it_is_named_and_the_function_runs_as_written(limit, tmp_path):
    write, within, beyond = SHAPES[limit]
    assert trace(function_of(write(within), tmp_path), [np.ones(3)], "safe").program.body
    function, ours, theirs = function_of(write(beyond), tmp_path), np.ones(3), np.ones(3)
    compiled = tuner.jit(function)
    compiled(ours), function(theirs)
    assert ours[0] == theirs[0] > 1
    assert limit in compiled.explain()
