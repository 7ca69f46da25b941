"""The harness's logic. It needs no Numba, JAX or DaCe."""

import json
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import cases, command, contest, larger, products, report
from benchmarks.cases import Case
from benchmarks.contest import Result, Settings
from benchmarks.processes import Processes
from benchmarks.roofline import Roof
from tuner.measure.outputs import outputs_of

KERNEL = """
import numpy as np

def damp(u, rate):
    u[1:] += rate * u[:-1]
    return u.sum()

def example_damp(size):
    return np.random.default_rng(0).random(1000), 0.5

def cost(u, rate):
    return 3 * u.size, 2 * u.nbytes
"""

# Stands in for Numba, so that a peer's version can be any Python.
NUMBA = """
def njit(**options):
    def compiled(function):
        function.signatures = [()]
        return function

    return compiled
"""


@pytest.fixture
def case(tmp_path, monkeypatch):
    for name, text in {
        "kernels/damp.py": KERNEL,
        "site/numba.py": NUMBA,
        "site/numba-0.dist-info/METADATA": "Name: numba\nVersion: 0\n",
        "peers/numba/damp.py": KERNEL,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return Case(
        "kernels", "damp", "cache", tmp_path / "kernels/damp.py", ("numpy", "numba", "dace")
    )


@pytest.fixture
def settings(tmp_path):
    return Settings(tmp_path, tmp_path / "cache", tmp_path / "one.db", cases.PEERS, 1, rounds=2)


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as running:
        yield running


def rewrite_peer(case, body):
    case.source("numba").write_text("def damp(u, rate):\n" + textwrap.indent(body, "    "))


def test_a_wrong_peer_is_a_mismatch_and_is_not_timed(case, settings, processes):
    roof = Roof(1e9, ((1, 1e9),))
    first = contest.measure(case, replace(settings, memory=True), processes, roof)
    assert set(first.seconds) == {"numpy", "numba", "ours"}
    assert {peer: status for peer, (status, _) in first.excluded.items()} == {"dace": "missing"}
    assert first.roofline_seconds == pytest.approx(16e-6)
    assert first.tuning["trials"] == 1
    assert set(first.peak_bytes) == {"numpy", "ours"}

    rewrite_peer(case, "u[1:] += rate * u[:-1]\nreturn u[1:].sum()")
    second = contest.measure(case, settings, processes)
    assert second.excluded["numba"][0] == "mismatch"
    assert set(second.seconds) == {"numpy", "ours"}
    assert "mismatch" in report.row(second, ["numpy", "numba", "ours"])
    assert second.tuning == {}, "the stored tuning is reused"


def test_each_way_to_fail_has_its_status_and_the_next_case_goes_on(case, settings, processes):
    def status(body, **changes):
        rewrite_peer(case, body)
        result = contest.measure(case, replace(settings, preparing=True, **changes), processes)
        return result.excluded.get("numba", ["ok"])[0]

    assert status("return u.sum() + rate * u[:-1].sum()") == "mismatch", "u is not updated"
    assert status("raise TypeError('no')") == "refused"
    assert status("import os\nos._exit(3)") == "crashed"
    assert status("import time\ntime.sleep(600)", limit=3) == "timeout"
    assert status("u[1:] += rate * u[:-1]\nreturn u.sum()") == "ok"


def test_only_peers_are_forgiven_their_types():
    def problem(want, got, strict):
        return contest.mismatch(outputs_of(want, [], []), outputs_of(got, [], []), strict)

    counts = np.arange(3)
    assert problem(counts, counts.astype(np.int32), strict=True)
    assert not problem(counts, counts.astype(np.int32), strict=False)
    assert not problem(np.float64(2), np.array([2.0]), strict=False)
    assert problem(counts, counts + 0.5, strict=False)
    assert problem((counts, counts), (counts,), strict=False)


def test_the_summary_is_against_the_fastest_peer_and_names_failures():
    results = [
        Result("programs", "a", "ordinary", seconds={"numpy": 16, "numba": 8, "ours": 1}),
        Result("programs", "b", "ordinary", seconds={"numpy": 4, "ceiling": 1, "ours": 2}),
        Result("programs", "c", "ordinary", seconds={"numpy": 1}, excluded={"ours": ("a", "b")}),
    ]
    figures = report.summary(results)
    speed = figures["programs against the fastest of NumPy and Numba"]
    assert speed["geometric_mean"] == pytest.approx(4)
    assert (speed["minimum"], speed["cases"], speed["of"]) == ((2, "b"), 2, 3)
    assert figures["programs against their tuned C"]["minimum"] == (0.5, "b")
    assert report.describe_summary(results).endswith("left out above: c")


def test_the_roofline_is_the_tighter_of_two_bounds():
    roof = Roof(flops=100, bandwidths=((8, 1000), (800, 10)))
    assert roof.seconds(500, 80, [np.ones(10)]) == 5
    assert roof.seconds(500, 80, [np.ones(10, np.float32)]) == 2.5
    assert roof.seconds(500, 800, [np.ones(100)]) == 80


def test_resuming_measures_only_what_is_not_finished(tmp_path, monkeypatch, capsys):
    measured = []

    def measure(case, *_):
        measured.append(case.name)
        if case.name == "lj_forces":
            return Result(case.suite, case.name, case.size, excluded={"ours": ("mismatch", "")})
        return Result(case.suite, case.name, case.size, seconds={"numpy": 3, "ours": 1})

    monkeypatch.setattr(contest, "measure", measure)
    arguments = ["gray_scott", "lj_forces", "--json", "--resume", str(tmp_path / "kept.json")]
    for extra in ([], [], ["--trials", "3"]):
        assert command.main(arguments + extra) == 1
        assert json.loads(capsys.readouterr().out)["results"][0]["seconds"]["numpy"] == 3
    assert measured == ["gray_scott", "lj_forces", "lj_forces", "gray_scott", "lj_forces"]


def test_every_kernel_is_finite_and_has_a_cost_and_its_peers():
    kernels = [case for case in cases.suite("kernels") if case.size == "cache"]
    assert len(kernels) >= 40
    for case in kernels:
        module, arguments = cases.load(case.path), case.arguments(case.size)
        assert min(module.cost(*arguments)) > 0, case.name
        result = getattr(module, case.name)(*arguments)
        for output in outputs_of(result, arguments, range(len(arguments))):
            assert isinstance(output.value, str) or np.isfinite(output.value).all(), case.name
        assert all(case.source(peer).exists() for peer in case.peers), case.name


def test_every_order_of_loops_is_the_product():
    A, B = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    for order in products.ORDERS:
        np.testing.assert_array_equal(getattr(products, order)(A, B), A @ B)


@pytest.mark.parametrize("name", ["bilateral_denoise", "lj_forces", "minplus_routes"])
def test_larger_arguments_have_ten_times_the_data(name):
    ordinary = getattr(cases.load(cases.PROGRAMS / f"{name}.py"), f"example_{name}")()
    assert larger.enlarge(name, ordinary)[0].nbytes / ordinary[0].nbytes == pytest.approx(10, 0.1)
