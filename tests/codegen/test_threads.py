"""Parallel loops, whether the threads stand by through a call or are started for each loop."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.codegen.test_c import built
from tests.support import assert_same, normal
from tuner.runtime.kernel import Failed
from tuner.transforms.steps import Parallelise


def relax(u, v, steps):
    for _ in range(steps):
        v[1:-1] = 0.5 * (u[2:] + u[:-2])
        u[1:-1] = v[1:-1] + 0.25 * (v[2:] - v[:-2])


def relaxes(kernel, rows, steps):
    ours, theirs = ((normal(rows, 300), normal(rows, 300, seed=1), steps) for _ in range(2))
    kernel(ours)
    relax(*theirs)
    assert_same(ours, theirs, exact=True)


def relaxer(schedule="static"):
    args = normal(40, 300), normal(40, 300), 50
    kernel, source = built(relax, args, (Parallelise("free", schedule, 3),))
    assert "cx->parallel(" in source
    return kernel


@pytest.mark.parametrize("schedule", ["static", "dynamic"])
def test_long_and_short_calls_in_any_order(schedule):
    kernel = relaxer(schedule)
    for rows, steps in [(40, 500), *[(4, 1)] * 6, (40, 1), (90, 3), (41, 200), (3, 9), (17, 0)]:
        relaxes(kernel, rows, steps)


def test_more_callers_than_cores():
    kernel, callers = relaxer(), 2 * len(os.sched_getaffinity(0)) + 1
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(lambda rows: relaxes(kernel, rows, 300), range(30, 30 + callers)))


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=1", "OMP_WAIT_POLICY=passive"])
def test_threads_that_never_come_or_never_spin(setting):
    code = "from tests.codegen.test_threads import *; relaxes(relaxer(), 40, 300)"
    environment = os.environ | dict([setting.split("=")])
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", code], cwd=root, env=environment, check=True, timeout=120)


def leave_daemons_running():
    def squashed(u, steps):
        for _ in range(steps):
            u = np.tanh(u[::-1])
        return u

    args = normal(30_000), 5
    kernel, source = built(squashed, args, (Parallelise("free"),))
    assert "cx->parallel(" in source

    def forever():
        while True:
            kernel(args)

    for _ in range(8):
        threading.Thread(target=forever, daemon=True).start()
    time.sleep(0.05)


def test_python_exits_while_daemon_threads_are_in_a_call():
    code = "from tests.codegen.test_threads import *; leave_daemons_running()"
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", code], cwd=root, env=environment, check=True, timeout=120)


@pytest.mark.parametrize("place", [0, 19_999])
def test_a_check_fails_in_any_share_of_a_late_step(place):
    def walk(table, start, steps):
        at = start.copy()
        for _ in range(steps):
            for i in range(len(at)):
                at[i] = at[i] + table[at[i]]
        return at

    table, start = np.ones(100, np.int64), np.zeros(20_000, np.int64)
    kernel, source = built(walk, (table, start, 50), (Parallelise("free"),))
    assert "cx->parallel(" in source
    start[place] = 70
    with pytest.raises(Failed, match="IndexError"):
        kernel((table, start, 50))
    assert_same(kernel((table, start, 30)), start + 30)
