"""Triangular nests, recurrences, scratch arrays and uneven rows: their forms, and their steps."""

from textwrap import dedent

import pytest

from tests.transforms.notation import SMALL, program, scheduled, subgraph
from tuner.transforms import dependences, walk
from tuner.transforms.cut import cut
from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import Call, For
from tuner.transforms.loops import loops_in
from tuner.transforms.printer import show
from tuner.transforms.recipe import apply
from tuner.transforms.scope import Scope
from tuner.transforms.steps import Blas, Blocks, Parallelise, Skew, UnrollJam

SUBSTITUTION = """
    for j in range(n):
        t = alloc()
        t = 0.0
        for k in range(j):
            t += X[k] * A[k, j]
        X[j] = (X[j] + t) % 5
"""
FACTORS = """
    for i in range(n):
        for j in range(i):
            t = alloc()
            t = 0.0
            for k in range(j):
                t += A[i, k] * A[k, j]
            A[i, j] = (A[i, j] + t + A[j, j]) % 5
        for j in range(i, n):
            t = alloc()
            t = 0.0
            for k in range(i):
                t += A[i, k] * A[k, j]
            A[i, j] = (A[i, j] + t) % 5
"""
ELIMINATION = """
    for k in range(n):
        for i in range(k + 1, n):
            f = A[i, k] % 3
            for j in range(k, n):
                A[i, j] += f * (A[k, j] % 3)
"""
SEIDEL = """
    for i in range(1, n):
        for j in range(1, m):
            A[i, j] = (A[i, j - 1] + A[i - 1, j + {ahead}]) % 7
"""
SCRATCH = """
    t = alloc(size)
    for i in range(n):
        t[0] = X[i]
        for j in range(1, {written}):
            t[j] = t[j - 1] + A[i, j]
        for j in range(m):
            B[i, j] = t[m - 1 - j]
"""


def kinds(body):
    return [loop.kind for loop in loops_in(body)]


def products(body):
    """How many calls multiply two matrices."""
    calls = (stmt for stmt in walk.statements(body) if isinstance(stmt, Call))
    return sum(all(walk.variables(size) for size in call.args[1:4]) for call in calls)


def outer_kind(source):
    part = cut(program(source))[1][-1]
    loop = next(stmt for stmt in part.body if isinstance(stmt, For))
    return dependences.kind(loop, Scope(part.facts))


def test_a_sum_down_a_column_becomes_updates_along_rows():
    assert show(scheduled(SUBSTITUTION)).strip() == dedent("""
        alloc t__1: float64[n]
        for j in range(0, n):
            t__1[j] = 0.0
        for j__1 in range(0, n):
            X[j__1] = (X[j__1] + t__1[j__1]) % 5.0
            for j__2 in range(j__1 + 1, n):
                t__1[j__2] += X[j__1] * A[j__1, j__2]
    """).strip()  # fmt: skip


def test_a_sum_stays_if_its_terms_change_before_it_is_due():
    changing = SUBSTITUTION + "        X[0] = X[j]\n"
    assert subgraph(changing).written is None


def test_a_loop_is_cut_around_its_pivot():
    source = """
        for k in range(n):
            for j in range(n):
                X[j] = minimum(X[j], X[k] + A[k, j])
    """
    part = subgraph(source)
    outer, *inner = loops_in(scheduled(source))
    scope = Scope(part.facts).inside(outer)
    assert [dependences.kind(loop, scope) for loop in inner] == ["parallel", "parallel"]


@pytest.mark.parametrize(("source", "count"), [(FACTORS, 2), (ELIMINATION, 1)])
def test_blocks_make_matrix_products(source, count):
    assert products(scheduled(source, Blocks(2), Blas())) == count


@pytest.mark.parametrize(
    "source",
    [
        SUBSTITUTION + "        X[0] = X[j]\n",
        ELIMINATION.replace("A[i, k] % 3", "A[i, n - 1] % 3"),
    ],
)
def test_blocks_refuse_work_that_is_needed_or_changed_within_a_block(source):
    for part in cut(program(source))[1]:
        with pytest.raises(IllegalStep, match="no product can be gathered"):
            apply((Blocks(2),), part, SMALL)


@pytest.mark.parametrize("ahead", [0, 1, 2])
def test_skew_puts_several_rows_in_one_loop(ahead):
    body = scheduled(SEIDEL.format(ahead=ahead), Skew(3))
    assert max(len(loop.body) for loop in loops_in(body) if not loops_in(loop.body)) == 3


@pytest.mark.parametrize("rows", [1, 2])
def test_skew_shares_a_diagonal_of_tiles_among_threads(rows):
    assert kinds(scheduled(SEIDEL.format(ahead=1), Skew(rows, 2)))[:2] == ["serial", "dynamic"]


def test_skew_refuses_a_row_that_needs_the_end_of_the_one_above():
    source = SEIDEL.replace("j + {ahead}", "m - 1")
    with pytest.raises(IllegalStep, match="would reverse a read-after-write dependence on A"):
        apply((Skew(),), subgraph(source), SMALL)


def test_skew_refuses_tiles_that_share_a_sum():
    source = SEIDEL.format(ahead=0) + "            S += A[i, j]\n"
    scheduled(source, Skew(2))
    with pytest.raises(IllegalStep, match="the tiles would share an accumulation into S"):
        apply((Skew(2, 4),), subgraph(source), SMALL)


@pytest.mark.parametrize("test", ["h > S", "S < h", "h < S"])
@pytest.mark.parametrize("step", [Skew(3), Skew(1, 2)])
def test_skew_finds_the_first_of_equally_good_elements(test, step):
    search = f"""
            h = A[i, j] - 5.0
            if {test}:
                S = h
                R = i
                C = j
    """
    assert scheduled(SEIDEL.format(ahead=0) + search, step)


def test_a_variable_keeps_one_scalar_through_joins():
    source = """
        x = alloc()
        x = 0.0
        for i in range(n):
            old = x
            y = alloc()
            if X[i] > 0:
                y = Y[i]
            else:
                y = old
            x = y
        S = x
    """
    assert show(scheduled(source)).strip() == dedent("""
        for i in range(0, n):
            if X[i] > 0.0:
                x = Y[i]
    """).strip()  # fmt: skip


def test_a_scratch_array_becomes_private():
    assert outer_kind(SCRATCH.format(written="m")) == "parallel"
    assert "static" in kinds(scheduled(SCRATCH.format(written="m"), Parallelise("outer")))


def test_a_scratch_array_that_is_partly_left_over_stays_shared():
    normal, _ = cut(program(SCRATCH.format(written="m - 1")))
    assert "t__" not in show(normal.body)


def test_the_last_iteration_keeps_a_scratch_argument():
    source = SCRATCH.replace("t = alloc(size)", "").replace("t[", "Y[").format(written="size")
    assert "static" in kinds(scheduled(source, Parallelise("outer")))


def test_rows_of_a_triangle_are_jammed_over_their_common_range():
    source = """
        for i in range(n):
            for j in range(i):
                X[i] += A[i, j] * Y[j]
    """
    body = scheduled(source, UnrollJam("outer", 3))
    assert max(len(loop.body) for loop in loops_in(body) if not loops_in(loop.body)) == 3


@pytest.mark.parametrize(
    ("inner", "marker"),
    [
        ("for j in range(i):\n        X[i] += A[i, j]", "cuts"),
        ("for j in range(I[i], I[i + 1]):\n        X[i] += Y[j]", "cuts"),
        (
            "for j in range(m):\n        for k in range(p):\n            A[i, j] += B[j, k]",
            "skipped",
        ),
    ],
)
def test_balanced_shares_come_from_the_bounds(inner, marker):
    body = scheduled(f"for i in range(n):\n    {inner}", Parallelise("outer", "balanced"))
    assert marker in show(body)
