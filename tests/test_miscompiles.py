"""Each known kind of miscompilation in compiled code, with the call sequences that provoke it."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests import miscompiles
from tests.miscompiles import CASES, EXACT, RAISES
from tests.support import agree, assert_same, normal

PREAMBLE = """\
import numpy as np, tuner
from tests import miscompiles
from tests.support import agree, assert_same
"""


def in_new_process(code, folder=""):
    paths = os.pathsep.join([str(Path(__file__).parents[1]), str(folder)])
    command = [sys.executable, "-B", "-c", PREAMBLE + textwrap.dedent(code)]
    settings = os.environ | {"PYTHONPATH": paths}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    agree(*CASES[name], exact=name in EXACT, rtol=1e-6 if name == "float32_long_sum" else None)


@pytest.mark.parametrize("name", RAISES)
def test_exception_on_a_first_call_and_after_a_good_one(name):
    exception, bad = RAISES[name]
    function, good = CASES[name]
    agree(function, bad, raises=exception)
    agree(function, bad, raises=exception, compiled=agree(function, good))


@pytest.mark.parametrize(
    ("name", "ordinary"),
    [
        ("aliased_args", lambda: (normal(5003), normal(5003, seed=1))),
        ("broadcast_size1", lambda: (normal(11, 29, 31), normal(29, 31), normal(29, 31, seed=1))),
        ("fortran_order", lambda: (normal(61, 47), normal(61, 47, seed=1))),
    ],
)
def test_an_awkward_call_after_an_ordinary_one(name, ordinary):
    function, awkward = CASES[name]
    compiled = agree(function, ordinary)
    agree(function, awkward, compiled=compiled)
    agree(function, ordinary, compiled=compiled)


def test_a_call_that_tunes_advances_the_state_once():
    agree(*CASES["inplace_accumulate"], trials=2)


def test_globals_that_change():
    steps = """
        function, make = miscompiles.CASES["captured_global"]
        compiled = agree(function, make)
        miscompiles.GAIN = {gain}
        agree(function, make, compiled=compiled)
        miscompiles.TAPS[0] = {gain}
        agree(function, make, compiled=compiled)
    """
    in_new_process(steps.format(gain=-2.5))
    in_new_process(steps.format(gain=7))


def test_a_helper_that_is_rebound(monkeypatch):
    function, make = CASES["edited_helper"]
    compiled = agree(function, make)
    monkeypatch.setattr(miscompiles, "soften", lambda x: x - 1.0)
    agree(function, make, compiled=compiled)


def test_a_helper_that_is_edited_or_moved_after_tuning(tmp_path):
    caller = """
def smooth(v):
    out = v.copy()
    for i in range(len(v)):
        out[i] = soften(v[i])
    return out
"""
    call = "import kernel; agree(kernel.smooth, lambda: (np.arange(3001.0),), trials={})"
    (tmp_path / "kernel.py").write_text("def soften(x):\n    return x / (1.0 + x * x)\n" + caller)
    in_new_process(call.format(2), tmp_path)
    (tmp_path / "kernel.py").write_text("def soften(x):\n    return x / (2.0 + x * x)\n" + caller)
    in_new_process(call.format(0), tmp_path)
    (tmp_path / "kernel.py").write_text("from shapes import soften\n" + caller)
    for constant in (3.0, 4.0):
        (tmp_path / "shapes.py").write_text(
            f"def soften(x):\n    return x / ({constant} + x * x)\n"
        )
        in_new_process(call.format(0), tmp_path)


def test_defaults_and_keywords():
    function, make = CASES["default_args"]
    compiled = tuner.jit(function, strict=True)
    for given in ({}, {"shift": -1.0}, {"floor": 0.0}, {"scale": 2.5}, {}):
        assert_same(compiled(*make(), **given), function(*make(), **given))


def test_in_a_worker_process_and_after_a_fork():
    in_new_process("""
        import multiprocessing
        for name, start in (("default_args", "spawn"), ("fork_after_parallel", "fork")):
            function, make = miscompiles.CASES[name]
            compiled = agree(function, make)
            with multiprocessing.get_context(start).Pool(1) as pool:
                assert_same(pool.apply_async(compiled, make()).get(60), function(*make()))
    """)


@pytest.mark.parametrize("trials", [0, 2], ids=["empty database", "filled database"])
def test_calls_from_four_threads(trials, monkeypatch, tmp_path):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "cache"))
    function, make = CASES["concurrent_calls"]
    if trials:
        tuner.compile(function, *make(), trials=trials)
    compiled, together = tuner.jit(function, strict=True), threading.Barrier(4)

    def calls(seed):
        data = normal(401, 503, seed=seed)
        together.wait(60)
        return [compiled(data) for _ in range(10)], [function(data)] * 10

    with ThreadPoolExecutor(4) as pool:
        for actual, expected in pool.map(calls, range(4)):
            assert_same(actual, expected)


def test_a_long_float32_sum_is_as_accurate_as_numpys():
    function, make = CASES["float32_long_sum"]
    (x,) = make()
    truth = (x * x).sum(dtype=np.float64)
    assert abs(tuner.jit(function, strict=True)(x) - truth) <= 4e-7 * truth
