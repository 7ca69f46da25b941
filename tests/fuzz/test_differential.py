"""A short, seeded run of the fuzzer, and checks that it can fail."""

import json
import re
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from tests.fuzz import building
from tests.fuzz.cases import CALLS, DATA, FAMILIES, REAL_DATA, Case, drawn, shrunk
from tests.fuzz.differential import compare
from tests.fuzz.gradients import GradientTrial
from tests.fuzz.inputs import Call
from tests.fuzz.isolation import Worker
from tuner import pipeline
from tuner.transforms.reverse import rules

SEEDS = 7


def written(line, data):
    """A case of one line, on a vector `x`."""
    call = Call({"n": 9, "m": 1}, {}, "", "", False, False, 0, 0, 0)
    dtypes = {"x": "int64" if data == "int" else "float64"}
    source = f"def program(x):\n    {line}\n"
    return Case("mixture", data, source, ["x"], dtypes, [call], "exact", True, False, ["0000"])


def test_random_programs_under_random_recipes_match_numpy():
    counts, programs = Counter(), 0
    for seed in range(SEEDS):
        for outcome in compare(drawn(seed)):
            if outcome.failure:
                small = shrunk(seed, lambda case: compare([case])[0].failure)
                pytest.fail(f"seed {seed}:\n{small or outcome.failure}", pytrace=False)
            counts.update(outcome.counts)
            programs += 1
    # Programs that are refused, raise, or fail their guards would pass without being compared.
    assert counts["first call matched"] >= 0.85 * programs >= 6 * SEEDS, counts
    assert counts["later call matched"] >= 0.5 * programs * (CALLS - 1), counts
    assert counts["later call rejected"] and counts["compiled with optimisation"], counts
    for step in ("fuse", "interchange", "tile", "parallelise", "unroll_jam", "vectorise"):
        assert counts[f"step {step}"] >= 5, counts


def test_gradients_of_random_programs_match_their_slopes():
    counts = Counter()
    for seed in range(4):
        for outcome in compare(drawn(seed, 0, REAL_DATA), kind=GradientTrial):
            assert not outcome.failure, f"seed {seed}:\n{outcome.failure}"
            counts.update(outcome.counts)
    assert counts["first call matched"] >= 28 and counts["later call matched"] >= 28, counts
    assert all(counts[f"plan with {kind}"] for kind in ("tapes", "recomputation", "checkpoints"))


def test_a_wrong_derivative_is_noticed(monkeypatch):
    case = written("return np.sin(x)", "real")
    assert compare([case], kind=GradientTrial)[0].counts["first call matched"]
    monkeypatch.setitem(rules._UNARY, "sin", lambda s, x, y: s * (x.apply("cos") * 1.001))
    assert "for a slope of" in compare([case], kind=GradientTrial)[0].failure


def test_programs_are_repeatable_varied_and_not_tiny():
    cases = [case for seed in range(40) for case in drawn(seed)]
    assert drawn(0) == cases[: len(drawn(0))]
    assert len({case.digest for case in cases}) >= 0.95 * len(cases)
    assert statistics.median(case.statements for case in cases) >= 5
    assert {case.family for case in cases} == set(FAMILIES)
    assert {case.data for case in cases} == set(DATA)


def test_a_failure_shrinks_to_a_small_program():
    def fails_on_integers(case):
        return case if case.data == "int" else None

    first = next(filter(fails_on_integers, drawn(0)))
    small = shrunk(0, fails_on_integers)
    assert small.data == "int" and small.statements == 2 < first.statements
    assert shrunk(0, lambda case: None) is None


def test_a_wrong_loop_bound_is_noticed(monkeypatch):
    emit = pipeline.emit

    def one_short(*args):
        return re.sub(r"(for \(int64_t \w+ = [^;]*; \w+ <)", r"\1 -1 +", emit(*args))

    monkeypatch.setattr(pipeline, "emit", one_short)
    case = written("x += 1", "int")
    for _, failure in compare([case, case, case._replace(optimise=True)]):
        assert re.search(r"(?s)def program.*recipe: .*call 0: .*Arrays are not equal", failure)


def test_kernels_built_together_stay_apart():
    with mock.patch.object(
        building, "build_unoptimised", wraps=building.build_unoptimised
    ) as build:
        outcomes = compare([written("return x % 3", "int"), written("return x[1:] % 2", "int")])
    assert build.call_count == 1
    assert [counts["first call matched"] for counts, _ in outcomes] == [1, 1]


@pytest.mark.parametrize(
    ("body", "wrong"),
    [
        ("np.sqrt(x * x)", "__builtin_pow(x, 0.5) * (1 + 0x1p-52)"),
        ("np.sqrt(x * x) * 0", "-__builtin_pow(x, 0.5)"),
    ],
)
def test_real_data_are_compared_to_the_last_bit_and_the_sign_of_zero(monkeypatch, body, wrong):
    case = written(f"return {body}", "real")
    assert compare([case])[0].failure is None
    emit = pipeline.emit
    monkeypatch.setattr(
        pipeline, "emit", lambda *args: f"#define __builtin_sqrt(x) ({wrong})\n{emit(*args)}"
    )
    assert "Arrays are not equal" in compare([case])[0].failure


def test_a_crash_is_laid_to_its_own_program():
    good = written("return x + x", "int")
    # The module's text is run when the function is defined.
    crashing = good._replace(source=f"import os\nos.abort()\n{good.source}")
    with Worker({}) as worker:
        outcomes = worker.compare([crashing, good])
    assert "the process ended: Abort" in outcomes[0].failure
    assert outcomes[1].failure is None and outcomes[1].counts["first call matched"]


def test_the_script_resumes_and_counts_distinct_programs(tmp_path):
    log, script = tmp_path / "log", Path(__file__).parents[2] / "scripts/fuzz.py"
    entry = {"seed": 0, "family": "mixture", "data": "int", "statements": 3, "failure": None}
    earlier = [("one", {}), ("one", {}), ("two", {"refused": 1})]
    entries = [{**entry, "digest": digest, "counts": counts} for digest, counts in earlier]
    log.write_text(json.dumps(entries) + '\n[{"seed": 1, "dig')
    command = [sys.executable, script, "--programs", "2", "--jobs", "1", "--log", log]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    added = json.loads(log.read_text().splitlines()[-1])
    assert [entry["digest"] for entry in added] == [case.digest for case in drawn(1)]
    assert re.search(rf"\b{1 + len(added)} distinct .* in {3 + len(added)} runs, 0 failed", said)
