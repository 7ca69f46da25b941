import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.measure import sabotage
from tuner import pipeline
from tuner.measure.estimate import interpreter_seconds
from tuner.measure.harness import Harness, Invocation, Mismatch
from tuner.measure.messages import Limits
from tuner.measure.runner import MeasurementError, Runner
from tuner.measure.shrinking import shrink

TOTALS = np.zeros(50)


def decay(x, rate):
    for i in range(len(x)):
        x[i] = x[i] * rate + 1.0
    return x


def tally(x):
    for i in range(len(x)):
        TOTALS[i] += x[i]


def shift(source, target):
    for i in range(len(source)):
        target[i] = source[i] + 1.0


def interior(x):
    out = np.empty(len(x))
    for i in range(1, len(x) - 1):
        out[i] = x[i - 1] + x[i + 1]
    return out


def pairs(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(i):
            out[i] += x[i] * x[j]
    return out


@pytest.fixture(scope="module")
def runner():
    with Runner() as runner:
        yield runner


def harness_of(runner, function, *args, **options):
    invocation = Invocation(function, args, {}, "safe")
    return Harness(invocation, invocation.prepare(), runner, **options)


def timed(harness, change=lambda body: body, limits=Limits(30)):  # noqa: B008
    bodies = [change(subgraph.body) for subgraph in harness.prepared.subgraphs]
    return harness.time(harness.build([bodies], timers=True)[0], limits, regions=True)


def test_a_good_candidate_is_repeated_and_timed_by_region(runner):
    x = np.arange(100.0)
    harness = harness_of(runner, decay, x, 0.5)
    result = timed(harness)
    assert result.ok
    assert result.repeats > 1
    assert len(result.regions) == len(harness.prepared.subgraphs)
    assert harness.original_seconds > 0
    np.testing.assert_array_equal(x, np.arange(100.0))


@pytest.mark.parametrize("status", sabotage.BY_STATUS)
def test_a_bad_candidate_is_a_status_and_the_next_still_runs(runner, status):
    harness = harness_of(runner, decay, np.arange(100.0), 0.5)
    result = timed(harness, sabotage.BY_STATUS[status], Limits(0.5 if status == "timeout" else 30))
    assert (result.status, result.seconds) == (status, 0)
    assert timed(harness).ok


def test_a_written_global_is_checked_and_left_as_it_was(runner):
    harness = harness_of(runner, tally, np.ones(50))
    assert timed(harness, sabotage.wrong).status == "wrong"
    assert not TOTALS.any()


def test_overlapping_arguments_still_overlap_in_the_worker(runner):
    line = np.zeros(60)
    assert harness_of(runner, shift, line[:-1], line[1:]).plain.ok
    assert not line.any()


def test_uninitialised_elements_do_not_make_a_candidate_wrong(runner):
    harness = harness_of(runner, interior, np.arange(100.0))
    assert timed(harness).ok
    assert timed(harness, sabotage.wrong).status == "wrong"


def test_a_candidate_that_writes_nothing_is_not_saved_by_stale_memory(runner):
    harness = harness_of(runner, interior, np.arange(100.0))
    assert timed(harness, lambda body: ()).status == "wrong"


def test_uninitialised_elements_of_a_stand_in_are_not_compared(runner):
    harness = harness_of(runner, interior, np.arange(100.0), patience=0.0)
    assert harness.original_seconds is None
    assert timed(harness).ok


def test_an_original_that_raises_is_reported(runner):
    target = np.zeros(3)
    with pytest.raises(MeasurementError, match="the original raised IndexError"):
        harness_of(runner, shift, np.ones(5), target)
    assert not target.any()


def test_compiled_code_stands_in_for_a_slow_original(runner):
    harness = harness_of(runner, pairs, np.linspace(0, 1, 5000), patience=1.0)
    assert harness.original_seconds is None
    assert "smaller case" in harness.note
    assert timed(harness, sabotage.wrong, Limits(10)).status == "wrong"


def test_a_wrong_stand_in_is_caught_on_the_smaller_case(runner, monkeypatch):
    emit = pipeline.emit
    monkeypatch.setattr(
        pipeline, "emit", lambda p, bodies, timers: emit(p, [*map(sabotage.wrong, bodies)], timers)
    )
    with pytest.raises(Mismatch):
        harness_of(runner, pairs, np.linspace(0, 1, 5000), patience=1.0)


def test_the_estimate_follows_the_trip_counts():
    def estimate(size):
        prepared = pipeline.prepare(pairs, (np.ones(size),))
        return interpreter_seconds(prepared.array_program, prepared.samples)

    assert estimate(10_000) / estimate(1000) == pytest.approx(100, rel=0.1)


def test_shrinking_keeps_sizes_related():
    edges, cells, count, steps = shrink((np.ones((1001, 3)), np.ones(1000), 1000, 2), 16)
    assert len(edges) - 1 == len(cells) == count < 20
    assert (edges.shape[1], steps) == (3, 2)


def test_too_much_memory_is_a_status(runner):
    def wasteful(x, size):
        scratch = np.empty(size)
        for i in range(len(x)):
            scratch[i] = x[i]
        for i in range(len(x)):
            x[i] = scratch[len(x) - 1 - i]

    prepared = pipeline.prepare(wasteful, (np.ones(4), 10))
    harness = harness_of(runner, wasteful, np.ones(4), 10)
    runner.load(prepared.interface.to_json(), (np.ones(4), 1 << 32), prepared.written, "safe")
    runner.expect([])
    assert timed(harness, limits=Limits(5)).status == "out_of_memory"


HANGS = """
import numpy as np
from tests.measure import sabotage, test_harness as t
runner = t.Runner()
harness = t.harness_of(runner, t.decay, np.ones(4), 0.5)
built = harness.build([[sabotage.hanging(s.body) for s in harness.prepared.subgraphs]], False)
print(runner._worker[0].pid, flush=True)
harness.time(built[0], t.Limits(60), False)
"""


def test_a_busy_worker_dies_with_its_parent(pytestconfig):
    command = [sys.executable, "-c", HANGS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as parent:
        worker = int(parent.stdout.readline())
        time.sleep(0.3)
        parent.kill()

    def running():
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(worker)], capture_output=True)
        return state.stdout.strip()[:1] not in (b"", b"Z")

    deadline = time.monotonic() + 20
    while running() and time.monotonic() < deadline:
        time.sleep(0.05)
    if running():
        os.kill(worker, signal.SIGKILL)
        pytest.fail("the worker outlived its parent")


def test_the_loops_that_spell_out_a_built_in_are_not_taken_for_the_originals():
    def ordered(x, name):
        return sorted(name), (x * 2 + 1).sum()

    prepared = pipeline.prepare(ordered, (np.arange(100_000.0), "ab"))
    assert interpreter_seconds(prepared.array_program, prepared.samples) < 0.01
