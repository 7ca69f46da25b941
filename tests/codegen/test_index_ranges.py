"""Index arrays are scanned before a call, or tested as they are loaded. Both catch the same."""

from functools import partial

import numpy as np
import pytest

from tests.codegen.test_c import built
from tests.support import agree
from tests.transforms.compiled import matches
from tuner import pipeline
from tuner.runtime import toolchain
from tuner.runtime.kernel import Kernel, Rejected
from tuner.transforms.steps import Fuse, Parallelise, Recompute, Vectorise

REJECTS = "TN_CHECK - TN_REJECTED"


def gather(x, at):
    return 2 * x[at]


def gather_twice(x, at):
    return x[at[at]]


def gather_into(x, at):
    out = x[at]
    x[0] = 7.0
    return out


def gather_often(x, at):
    y = np.zeros(len(at))
    for step in range(len(x)):
        y = step * y[::-1] / 1000 + x[at]
    return y


def rows(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for r in range(len(y)):
        y[r] = values[starts[r] : starts[r + 1]] @ x[columns[starts[r] : starts[r + 1]]]
    return y


def indices(dtype, n=100, change=None):
    at = np.random.default_rng(0).permutation(n).astype(dtype)
    if change:
        at[change[0]] = change[1]
    return np.arange(float(n)), at


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64"])
def test_a_bad_index_is_caught_where_it_is_loaded(dtype):
    compiled = agree(gather, partial(indices, dtype))
    assert REJECTS in compiled.source
    negative = [(-100, None), (-101, IndexError)] if dtype.startswith("int") else []
    for index, error in [(100, IndexError), (np.iinfo(dtype).max, IndexError), *negative]:
        for place in (99, 50, 0):
            changed = partial(indices, dtype, 100, (place, index))
            agree(gather, changed, compiled=compiled, raises=error)


@pytest.mark.parametrize("function", [gather_twice, gather_into, gather_often])
def test_only_a_program_that_reads_once_and_writes_nothing_is_spared_the_scan(function):
    compiled = agree(function, lambda: indices("int64"))
    assert (REJECTS in compiled.source) == (function is gather_twice)
    agree(
        function, lambda: indices("int64", 100, (60, 1 << 40)), compiled=compiled, raises=IndexError
    )
    agree(function, lambda: indices("int64", 100, (60, -1)), compiled=compiled)


def head(x, at):
    return 2 * x[at][:30]


def chosen(x, at):
    return np.where(np.arange(len(at)) < 30, x[at], 0.0)


def until_enough(x, at):
    total = 0.0
    for k in range(len(at)):
        value = x[at[k]]
        if k >= 30:
            continue
        total += value
    return total


def unused(x, at):
    _ = x[at]
    return x[at[:30]]


def odd_ones(x, at):
    return 2 * x[at].reshape(-1, 2)[:, 1]


def overwritten(x, at):
    work = np.zeros(len(at))
    for k in range(len(at)):
        work[k] = x[at[k]]
    work[:] = 1
    return work + x[at[0]]


@pytest.mark.parametrize("function", [head, chosen, until_enough, unused, odd_ones, overwritten])
def test_a_bad_index_raises_though_its_element_is_not_needed(function):
    compiled = agree(function, lambda: indices("int64"))
    agree(function, lambda: indices("int64", 100, (60, 100)), compiled=compiled, raises=IndexError)


def test_a_step_that_drops_part_of_a_temporary_hides_no_bad_index():
    def through_a_temporary(x, at):
        work = np.empty(len(at))
        work[:] = x[at]
        return 2 * work[:30]

    kernel, _ = built(through_a_temporary, indices("int64"), (Recompute(),))
    with pytest.raises(Rejected):
        kernel(indices("int64", 100, (60, 100)))


@pytest.mark.parametrize("place", [0, 299_999, 300_002, 600_002])
def test_threads_scan_every_element(place):
    n = 600_003
    prepared = pipeline.prepare(gather_into, indices("int32", n))
    source = pipeline.emit(prepared, [subgraph.body for subgraph in prepared.subgraphs])
    kernel = Kernel(toolchain.build(source), prepared.interface)
    assert kernel.accepts(indices("int32", n))
    assert not kernel.accepts(indices("int32", n, (place, n)))
    assert not kernel.accepts(indices("int32", n, (place, -1)))


def test_an_empty_array_has_no_bad_index():
    compiled = agree(gather, lambda: indices("int64"))
    agree(gather, lambda: (np.ones(3), np.zeros(0, np.int64)), compiled=compiled)


def test_compressed_rows_are_vectorised_along_each_row():
    def arguments(n):
        random = np.random.default_rng(n)
        starts = np.append(0, np.cumsum(random.choice([0, 3, 8, 37, 512, 513, 1700], n)))
        return (
            starts,
            random.integers(0, n, starts[-1]),
            random.random(starts[-1]),
            random.random(n),
        )

    steps = (Fuse(), Parallelise("free"), Vectorise("unit"))
    assert matches(rows, arguments, [(50,), (33,)], steps, "safe", rtol=1e-12) == set(steps)
    assert all(scan.keeps_loads for scan in pipeline.prepare(rows, arguments(50)).program.ranges)


def test_a_check_on_wide_numbers_fits_a_loop_of_narrow_ones():
    def scaled_rows(a, x):
        out = np.zeros_like(a)
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[i, j] = a[i, j] * x[i]
        return out

    def flags(n):
        random = np.random.default_rng(n)
        return random.random((n, 2 * n)) < 0.5, random.random(n) < 0.5

    steps = (Vectorise("unit", 1, masks=False),)
    assert matches(scaled_rows, flags, [(40,), (3,)], steps, speculate=False) == set(steps)
