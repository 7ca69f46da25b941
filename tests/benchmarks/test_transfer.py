"""The evaluation of transfer, on a small part of the shipped table."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.transfer import command, live, methods, scores
from benchmarks.transfer.table import Table
from tuner.db import starter
from tuner.embeddings import encoder, training

KERNEL = """
import numpy as np

def damp(x):
    for i in range(len(x)):
        x[i] = 0.5 * x[i] + 1.0

def example_damp():
    return np.ones(4000)
"""


@pytest.fixture
def small(tmp_path, monkeypatch):
    """One case from each of twelve families, as the starter records."""
    records = starter.read()
    cases = tuple({case.family: case for case in records.cases}.values())[:12]
    keys = {case.key for case in cases}
    times = tuple(one for one in records.measurements if one.case in keys)
    monkeypatch.setattr(starter, "PATH", tmp_path / "small.json.gz")
    starter.write(replace(records, cases=cases, measurements=times), starter.PATH)
    return starter.read(starter.PATH)


def test_every_method_is_reported_and_a_second_run_only_reads(small, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(methods, "_ROUNDS", (3, 5))
    options = ["table", "--out", str(tmp_path), "--folds", "2", "--epochs", "2"]
    assert command.main([*options, "--figures", str(tmp_path)]) == 0
    first = capsys.readouterr().out
    for method in methods.METHODS:
        row = next(line for line in first.splitlines() if line.startswith(f"| {method} |"))
        shares = [float(cell.split()[0]) for cell in row.split("|")[3:-1]]
        assert shares == sorted(shares) and 0 < shares[0] < shares[-1] <= 100
    assert (tmp_path / "transfer.png").exists() and (tmp_path / "embedding.png").exists()
    monkeypatch.delattr(training, "fit")
    assert command.main(options) == 0
    second = capsys.readouterr().out
    assert "working out" not in second and second in first


def test_intervals_resample_whole_families():
    regrets = np.repeat([0.0, math.log(2)], 50)
    by_case = scores.Estimate.of(scores.resampled([str(k) for k in range(100)], regrets))
    by_family = scores.Estimate.of(scores.resampled(["a"] * 50 + ["b"] * 50, regrets))
    assert by_case.value == by_family.value == pytest.approx(0.5**0.5)
    assert (by_family.low, by_family.high) == pytest.approx((0.5, 1.0))
    assert 0.64 < by_case.low < by_case.high < 0.78


def test_a_lucky_pass_does_not_score():
    choosing, scoring = {"lucky": 1.0, "b": 2.0, "best": 0.5}, {"lucky": 3.0, "b": 2.0, "best": 1.0}
    assert scores.regret(["lucky", "b"], choosing, scoring) == pytest.approx(math.log(3))


def test_a_live_run_holds_the_family_out_of_the_records_and_the_weights(small, tmp_path):
    table, family = Table(small, tmp_path, 3, 0, 1), small.cases[0].family
    (fold,) = (f for f in table.folds if family not in {example.family for example in f.known})
    with command.without(table, family, is_shipped=True):
        assert len(families := {case.family for case in starter.read(starter.PATH).cases}) == 8
        assert family not in families
        assert encoder.Encoder.load().version == table.encoder(fold).version


def test_the_trials_that_a_cold_search_needs():
    ours = {"0": 4.0, "5": 2.0, "20": 1.0}
    results = {
        ("a", "a"): {"ours": ours, "cold": {"5": 10.0, "10": 2.0, "20": 2.0}},
        ("b", "b"): {"ours": ours, "cold": {"5": 10.0, "10": 4.0, "20": 4.0}},
    }
    lines = list(live.report(results, 20))
    assert "| a | 25 | 50 | 10 | 50 | 10 |" in lines
    assert "| b | 25 | 50 | 10 | 25 | over 20 |" in lines


def test_a_live_run(tmp_path, capsys):
    (tmp_path / "kernel.py").write_text(KERNEL)
    options = ["live", str(tmp_path / "kernel.py"), "--out", str(tmp_path), "--trials", "6"]
    assert command.main(options) == 0
    assert "| damp | " in capsys.readouterr().out
