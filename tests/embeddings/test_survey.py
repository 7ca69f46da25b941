import numpy as np
import pytest

from tests.embeddings import nests
from tests.embeddings.nests import MACHINE, array, at, i, j, k, loop, m, n, subgraph, t
from tuner.embeddings.features import parts_within
from tuner.embeddings.sampling import UNKNOWN_TRIPS
from tuner.embeddings.survey import Loop, Statement, survey
from tuner.transforms import build
from tuner.transforms.expr import Address, Const, Op
from tuner.transforms.ir import Block, Call, Exit, If, Let, Store, While

pytestmark = pytest.mark.filterwarnings("error")

ONE = Const(1.0, "float64")
OUT = array("out", n)


def found(kind, nest, samples):
    return [p for p in parts_within(survey(nest, MACHINE, samples).body) if isinstance(p, kind)]


def access(name, nest, samples):
    uses = (use for part in found(Statement, nest, samples) for use in part.accesses)
    return next(use for use in uses if use.buffer.name == name)


def test_a_rectangular_nest_is_counted_exactly():
    loops = found(Loop, *nests.matmul(100))
    assert [(x.trips, x.entries) for x in loops] == [(100, 1), (100, 100), (100, 10_000)]
    assert [(x.variation, x.imbalance) for x in loops] == [(0, pytest.approx(1))] * 3
    # A multiplication, an addition and three accesses.
    assert loops[0].work == 5 * 100**3


def test_strides_and_footprints_of_a_product():
    b = access("b", *nests.matmul(100))
    assert b.strides == ("zero", "large", "unit")
    assert b.jumps == (0, 800, 8)
    assert b.footprints == (80_000, 80_000, 800)


def test_walking_down_a_column_fills_whole_cache_lines():
    a = access("a", *nests.stencil(101, points=1, transposed=True))
    assert a.strides == ("unit", "large")
    assert a.footprints[1] == 100 * 64


def test_a_sliding_window_touches_each_element_once():
    store = Store(OUT, (i,), at(array("x", m), build.add(i, j)), "add")
    nest = subgraph("window", loop(i, 0, n, loop(j, 0, 9, store)))
    assert access("x", nest, {"n": 100, "m": 10_000}).footprints[0] == 108 * 8


@pytest.mark.parametrize(
    ("index", "stride"),
    [
        (build.sub(n, i), "unit"),
        (build.mul(i, 3), "small"),
        (build.floordiv(i, 4), "small"),
        (build.mul(i, m), "large"),
        (Op("wrap", (build.add(i, 1), n), "int64"), "unit"),
        (m, "zero"),
        (at(array("computed", n, dtype="int64"), i), "indirect"),
        (build.cast(nests.times(at(OUT, i), Const(50.0, "float64")), "int64"), "indirect"),
    ],
)
def test_strides_are_classified(index, stride):
    nest = subgraph("gather", loop(i, 0, n, Store(OUT, (i,), at(array("x", 10**6), index))))
    assert access("x", nest, {"n": 1000, "m": 50}).strides == (stride,)


def test_a_triangle_is_unbalanced():
    outer, inner = found(Loop, *nests.triangle(1000))
    assert inner.trips == pytest.approx(499.5, rel=0.01)
    assert inner.variation == pytest.approx(3**-0.5, rel=0.02)
    assert outer.imbalance == pytest.approx(1.5, rel=0.02)


def test_a_condition_on_the_counters_makes_a_triangle_too():
    store = Store(OUT, (i,), build.op("exp", (at(OUT, j),)), "add")
    nest = subgraph("masked", loop(i, 0, n, loop(j, 0, n, If(build.less(j, i), (store,)))))
    assert found(Statement, nest, {"n": 1000})[1].runs == pytest.approx(500_000, rel=0.1)
    assert found(Loop, nest, {"n": 1000})[0].imbalance > 1.3


def test_row_lengths_are_read_from_the_data():
    even_outer, even = found(Loop, *nests.csr(nests.even_rows()))
    skewed_outer, skewed = found(Loop, *nests.csr(nests.skewed_rows()))
    assert (even.trips, even.variation, even_outer.imbalance) == (8, 0, pytest.approx(1))
    assert skewed.trips == pytest.approx(8, rel=0.02)
    assert skewed.variation == pytest.approx(nests.skewed_rows().std() / 8, rel=0.02)
    assert skewed_outer.imbalance == pytest.approx(15 / 8, rel=0.02)
    assert even.data_bound and not even_outer.data_bound


def test_a_single_heavy_row_is_seen():
    lengths = np.ones(10_000, int)
    lengths[7777] = 90_000
    assert found(Loop, *nests.csr(lengths))[0].imbalance > 1.8


def test_scattered_columns_are_more_irregular_than_a_band():
    scattered = access("x", *nests.csr(nests.even_rows()))
    banded = access("x", *nests.csr(nests.even_rows(), band=16))
    assert scattered.strides == banded.strides == ("indirect", "indirect")
    assert banded.irregularity < 0.15 and scattered.irregularity > 0.7
    assert access("val", *nests.csr(nests.even_rows())).strides[1] == "unit"


def test_the_context_gives_sizes_and_executions():
    context = (Let(k, build.mul(n, 2)), loop(t, 0, k), Let(m, build.sub(k, t)))
    nest = subgraph("shrinking", loop(i, 0, m, Store(OUT, (i,), ONE)), context=context)
    surveyed = survey(nest, MACHINE, {"n": 500})
    assert surveyed.executions == 1000
    assert surveyed.body[0].trips == pytest.approx(500.5, rel=0.01)
    assert surveyed.body[0].variation == 0


def test_unknown_lengths_get_defaults():
    nest, samples = nests.csr(nests.skewed_rows())
    assert found(Loop, nest, {"n": samples["n"]})[1].trips == UNKNOWN_TRIPS
    assert found(Loop, nest, {"val": np.zeros(600)})[0].trips == 300


def test_an_array_that_the_subgraph_writes_is_not_trusted():
    counts = array("counts", n, dtype="int64")
    inner = loop(j, 0, at(counts, i), Store(OUT, (i,), ONE, "add"))
    nest = subgraph("recount", loop(i, 0, n, Store(counts, (i,), i), inner))
    assert found(Loop, nest, {"n": 50, "counts": np.full(50, 999)})[1].trips == UNKNOWN_TRIPS


def test_empty_loops_keep_their_structure():
    assert [x.trips for x in found(Loop, *nests.matmul(0))] == [1, 1, 1]
    assert [x.trips for x in found(Loop, *nests.csr(np.zeros(5, int)))] == [5, 1]


def test_a_while_loop_is_a_loop_of_unknown_length():
    leave = If(build.less(at(OUT, i), ONE), (Exit("done"),))
    repeat = Block("done", (While((leave, Store(OUT, (i,), ONE, "add"))),))
    outer, inner = found(Loop, subgraph("escape", loop(i, 0, n, repeat)), {"n": 10})
    assert (inner.trips, inner.data_bound, inner.leaves_early) == (UNKNOWN_TRIPS, True, True)
    assert not outer.leaves_early


def test_a_library_product_counts_its_arithmetic():
    a, c = array("a", n, n), array("c", n, n)
    matrices = [part for x in (a, a, c) for part in (Address(x, (Const(0),) * 2), n, Const(1))]
    call = Call("dgemm", (Const(1), n, n, n, ONE, ONE, *matrices), (a,), (c,))
    assert survey(subgraph("call", call), MACHINE, {"n": 100}).work == pytest.approx(2e6, rel=0.01)
