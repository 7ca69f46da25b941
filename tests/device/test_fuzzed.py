"""Short, seeded runs of the fuzzer on GPU recipes."""

from collections import Counter

import pytest

from tests.fuzz import isolation
from tests.fuzz.cases import drawn
from tests.fuzz.differential import compare
from tests.fuzz.test_differential import written


@pytest.fixture
def oclgrind(opencl):
    try:
        return isolation.oclgrind()
    except FileNotFoundError as error:
        pytest.skip(str(error))


def counted(outcomes):
    assert not [outcome.failure for outcome in outcomes if outcome.failure]
    return sum((Counter(outcome.counts) for outcome in outcomes), Counter())


def test_random_kernels_match_numpy_with_no_race_and_no_stray_access(oclgrind):
    with isolation.Worker(oclgrind, "opencl") as worker:
        counts = counted([one for seed in range(4) for one in worker.compare(drawn(seed))])
    assert counts["kernel"] >= 24 and counts["first call matched"] >= 24, counts
    assert all(counts[f"kernel with {way}"] for way in ("atomic", "block", "shared")), counts


def test_random_kernels_match_numpy_in_cuda(cuda):
    assert counted(compare(drawn(5), cuda))["kernel"] >= 6


def test_a_missing_barrier_is_noticed(oclgrind):
    case = written("return x.sum()", "int")
    sabotage = "import tuner.codegen.device.module as m\nm._KernelWriter._barrier = lambda _: 0\n"
    with isolation.Worker(oclgrind, "opencl") as worker:
        assert worker.compare([case])[0].failure is None
        (outcome,) = worker.compare([case._replace(source=sabotage + case.source)])
    assert "data race" in outcome.failure
