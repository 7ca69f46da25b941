"""The first seeds of the fuzzer for C. `scripts/fuzz_c.py` runs more."""

from collections import Counter

from tests.fuzz import c_nests


def test_random_nests_leave_the_same_bytes():
    counts = sum(map(c_nests.run, range(12)), Counter())
    assert counts["calls swapped"] >= 20
    assert counts["overlapping calls as written"] >= 3
