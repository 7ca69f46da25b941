"""A short, seeded run of the fuzzer. `scripts/fuzz.py` makes long ones."""

import re
from collections import Counter

import pytest

from tests.fuzz.differential import CALLS, Mismatch, check
from tuner import pipeline

PROGRAMS = 70


def test_random_programs_under_random_recipes_match_numpy():
    counts = sum(map(check, range(PROGRAMS)), Counter())
    # Programs that are refused, raise, or fail their guards would pass without being compared.
    assert counts["first call matched"] >= 0.85 * PROGRAMS, counts
    assert counts["later call matched"] >= 0.4 * PROGRAMS * (CALLS - 1), counts
    assert counts["later call rejected"], counts
    for step in ("fuse", "interchange", "tile", "parallelise", "unroll_jam", "vectorise"):
        assert counts[f"step {step}"] >= 5, counts


def test_a_wrong_loop_bound_is_noticed_and_can_be_repeated(monkeypatch):
    emit = pipeline.emit

    def one_short(*args):
        return re.sub(r"(for \(int64_t \w+ = [^;]*; \w+) <", r"\1 + 1 <", emit(*args))

    monkeypatch.setattr(pipeline, "emit", one_short)
    with pytest.raises(Mismatch, match=r"(?s)scripts/fuzz.py --seed \d.*def program"):
        for seed in range(5):
            check(seed)
