# ruff: noqa: E501
"""Each step: what it makes of a nest, and what it refuses. `scheduled` also checks results."""

from textwrap import dedent

import pytest

from tests.transforms.notation import SMALL, scheduled, subgraph
from tuner.transforms import walk
from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import Call, Check, For, If
from tuner.transforms.printer import show
from tuner.transforms.recipe import apply
from tuner.transforms.steps import (
    AsWritten,
    Blas,
    Fuse,
    Interchange,
    Parallelise,
    Tile,
    UnrollJam,
    Vectorise,
)

PRODUCT = """
    for i in range(n):
        for j in range(m):
            C[i, j] = 0.0
            for k in range(p):
                C[i, j] += A[i, k] * B[k, j]
"""
SEMIRING = """
    for i in range(n):
        for k in range(p):
            for j in range(m):
                least(C[i, j], A[i, k] + B[k, j])
"""
SKEWED = """
    for i in range(1, n):
        for j in range(m):
            A[i, j] = A[i - 1, j + 1] + 1.0
"""
SWEEP = """
    for i in range(1, n):
        for j in range(m):
            A[i, j] = A[i - 1, j] + B[i, j]
"""
RECURRENCE = """
    for i in range(1, n):
        X[i] = X[i - 1] + Y[i]
"""
ROWS = """
    for i in range(n):
        d = alloc()
        d = 0.0
        for j in range(m):
            d += A[i, j] * X[j]
        for j in range(m):
            Y[j] += d * A[i, j]
"""
PAIRS = """
    for i in range(n):
        for j in range(i + 1, n):
            d = X[i] - X[j]
            if d < 1.0:
                S += d
                Y[i] += d
                Y[j] += -d
"""
PIPELINE = """
    t = alloc(n, m)
    for i in range(n):
        for j in range(m):
            t[i, j] = A[i, j] * 2.0
    for i in range(n):
        for j in range(m):
            B[i + 1, j + 1] = t[i, j] + 1.0
"""


def golden(text):
    return dedent(text).strip()


def refusal(source, *steps, **options):
    with pytest.raises(IllegalStep) as raised:
        apply(steps, subgraph(source, **options), SMALL)
    assert raised.value.step == steps[-1]
    return raised.value.reason


def found(kind, body):
    return [stmt for stmt in walk.statements(body) if isinstance(stmt, kind)]


def kinds(body):
    return [loop.kind for loop in found(For, body)]


def test_as_written_undoes_the_normal_form():
    assert show(scheduled(PRODUCT, AsWritten())) == golden("""
        for i in range(0, n):
            for j in range(0, m):
                C[i, j] = 0.0
                alloc total__1: float64
                total__1 = -0.0
                for k in range(0, p):
                    total__1 += A[i, k] * B[k, j]
                C[i, j] += total__1
    """)


def test_as_written_needs_a_difference_and_comes_first():
    assert "as written" in refusal(SWEEP, AsWritten())
    assert "first" in refusal(PRODUCT, Fuse(), AsWritten())


def test_fuse_aligns_loops_and_contracts_a_temporary_to_a_let():
    assert show(scheduled(PIPELINE, Fuse())) == golden("""
        for i in range(0, n):
            for j in range(0, m):
                let t = A[i, j] * 2.0
                B[i + 1, j + 1] = t + 1.0
    """)


def test_shallow_fusion_keeps_a_row():
    assert "alloc t: float64[m]" in show(scheduled(PIPELINE, Fuse(1)))


def test_fuse_refuses_to_read_a_sum_before_it_is_complete():
    assert "dependence on d" in refusal(ROWS, Fuse())


def test_interchange_swaps_triangular_loops():
    source = """
        for i in range(n):
            for j in range(i + 1, m):
                A[i, j] = B[i, j]
    """
    assert show(scheduled(source, Interchange("outer", "inner"))) == golden("""
        for j in range(1, m):
            for i in range(0, minimum(j, n)):
                A[i, j] = B[i, j]
    """)


def test_interchange_distributes_an_imperfect_nest():
    body = scheduled(PRODUCT, Fuse(), Interchange("outer", "next"))
    assert [loop.var.name[0] for loop in found(For, body)] == list("ijkij")


def test_interchange_refuses_to_reverse_a_dependence():
    reason = refusal(SKEWED, Interchange("outer", "inner"))
    assert "read-after-write dependence on A" in reason


def test_tile_hoists_panels_over_a_serial_loop():
    assert show(scheduled(SWEEP, Tile("inner", 1))) == golden("""
        for tile__1 in range(0, (m + 3) // 4):
            for i in range(1, n):
                for j in range(maximum(0, 4*tile__1), minimum(m, 4*tile__1 + 4)):
                    A[i, j] = A[i - 1, j] + B[i, j]
    """)


def test_tile_takes_sibling_loops_together():
    (tiles,) = scheduled(PRODUCT, Fuse(), Tile("inner", 1))
    assert tiles.var.name.startswith("tile")
    assert show(tiles.body).count(f"4*{tiles.var.name} + 4") == 2


def test_tile_refuses_to_reverse_a_dependence():
    assert "dependence on A" in refusal(SKEWED, Tile("inner"))


def test_unroll_jam_shares_loops_and_merges_accumulations():
    assert show(scheduled(ROWS, UnrollJam("outer", 2))) == golden("""
        for i__1 in range(0, n // 2):
            alloc d__1: float64
            alloc d__2: float64
            d__1 = 0.0
            d__2 = 0.0
            for j__2 in range(0, m):
                d__1 += A[2*i__1, j__2] * X[j__2]
                d__2 += A[2*i__1 + 1, j__2] * X[j__2]
            for j__3 in range(0, m):
                alloc total__1: float64
                total__1 = d__1 * A[2*i__1, j__3]
                total__1 += d__2 * A[2*i__1 + 1, j__3]
                Y[j__3] += total__1
        for i in range(maximum(0, 2*maximum(0, n // 2)), n):
            alloc d: float64
            d = 0.0
            for j in range(0, m):
                d += A[i, j] * X[j]
            for j__1 in range(0, m):
                Y[j__1] += d * A[i, j__1]
    """)


def test_unroll_jam_takes_a_serial_loop_only_if_order_is_kept():
    assert len(found(For, scheduled(SWEEP, UnrollJam("outer", 3)))) == 4
    assert "dependence on A" in refusal(SKEWED, UnrollJam("outer", 2))


def test_vectorise_peels_the_edges():
    source = """
        for i in range(n):
            X[i] = Y[wrap(i - 1, n)] + (Y[i + 1] if i < n - 1 else 0.0)
    """
    assert show(scheduled(source, Vectorise("unit"))) == golden("""
        if 0 < minimum(n, 1):
            X[0] = Y[n - 1] + choose(0 < n - 1, Y[1], 0.0)
        for i in vector(1, n - 1, width=4):
            X[i] = Y[i - 1] + Y[i + 1]
        if maximum(1, n - 1) < n:
            X[n - 1] = Y[n - 2] + 0.0
    """)


def test_vectorise_peels_clamped_subscripts():
    source = """
        for i in range(n):
            X[i] = Y[minimum(maximum(i - 2, 0), n - 1)] - Y[minimum(i + 1, n - 1)]
    """
    (interior,) = (
        loop for loop in scheduled(source, Vectorise("unit")) if "vector" in kinds([loop])
    )
    assert show(interior.body) == golden("X[i] = Y[i - 2] - Y[i + 1]")


def test_vectorise_promotes_sums_and_converts_branches():
    assert show(scheduled(PAIRS, Vectorise("inner"))) == golden("""
        for i in range(0, n):
            alloc total__1: float64
            total__1 = -0.0
            for j in vector(i + 1, n, width=4):
                let d = X[i] - X[j]
                let mask__1 = d < 1.0
                S += select(mask__1, d, -0.0)
                total__1 += select(mask__1, d, -0.0)
                Y[j] += select(mask__1, negative(d), -0.0)
            Y[i] += total__1
    """)


def test_vectorise_keeps_branches_on_request_or_when_they_guard_an_access():
    assert found(If, scheduled(PAIRS, Vectorise("inner", masks=False)))
    source = """
        for i in range(n):
            if I[i] < size - 5:
                X[i] = Y[I[i] + 5]
    """
    assert found(If, scheduled(source, Vectorise("inner")))


def test_vectorising_an_outer_loop_gives_a_register_tile():
    steps = Interchange("next", "inner"), UnrollJam("outer", 2), Vectorise("unit", 2)
    strips = scheduled(SEMIRING, *steps)[0].body[:1]
    assert show(strips) == golden("""
        for strip__1 in range(0, m // 4):
            alloc total__3: float64[4] in register
            alloc total__4: float64[4] in register
            for lane__2 in vector(0, 4, width=4):
                total__3[lane__2] = inf
                total__4[lane__2] = inf
            for k__2 in range(0, p):
                for lane__3 in vector(0, 4, width=4):
                    total__3[lane__3] minimum= A[2*i__1, k__2] + B[k__2, lane__3 + 4*strip__1]
                    total__4[lane__3] minimum= A[2*i__1 + 1, k__2] + B[k__2, lane__3 + 4*strip__1]
            for lane__4 in vector(0, 4, width=4):
                C[2*i__1, lane__4 + 4*strip__1] minimum= total__3[lane__4]
                C[2*i__1 + 1, lane__4 + 4*strip__1] minimum= total__4[lane__4]
    """)


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (RECURRENCE, {}, "read-after-write dependence on X"),
        ("for i in range(n): X[I[i]] += 1.0", {}, "accumulation into X"),
        ("for i in range(n): X[i] = Y[i]", {"overlaps": ["XY"]}, "dependence on Y or X"),
    ],
)
def test_vectorise_refuses(source, options, reason):
    assert reason in refusal(source, Vectorise("inner"), **options)


def test_parallelise_marks_an_independent_loop():
    assert kinds(scheduled(SEMIRING, Parallelise("outer"))) == ["static", "serial", "serial"]
    (loop,) = scheduled(SEMIRING, Parallelise("outer", "dynamic", 4))
    assert (loop.kind, loop.width) == ("dynamic", 4)


def test_parallelise_gives_each_thread_a_panel_of_a_sweep():
    assert show(scheduled(SWEEP, Parallelise("free"))) == golden("""
        let parts__1 = minimum(threads, maximum(1, ((10*m + 2) * (n - 1) + 2) // 32))
        let share__1 = maximum(0, 16*((m + 16*parts__1 - 1) // (16*parts__1)))
        for part__1 in static(0, parts__1):
            for i in range(1, n):
                for j in range(maximum(0, part__1 * share__1), minimum(m, share__1 + part__1 * share__1)):
                    A[i, j] = A[i - 1, j] + B[i, j]
    """)


@pytest.mark.parametrize("schedule", ["static", "cyclic", "dynamic"])
@pytest.mark.parametrize("source", [ROWS, PAIRS, "for i in range(n): S += X[i]"])
def test_parallelise_accumulates_in_private(source, schedule):
    body = scheduled(source, Parallelise("outer", schedule, 2), Vectorise("inner"))
    assert "alloc partial" in show(body)
    assert {"static", "dynamic"} & set(kinds(body))


def test_parallelise_passes_over_a_tiny_loop():
    source = """
        for i in range(3):
            for j in range(n):
                X[j] += A[i, j]
                Y[i] = 1.0
    """
    assert "static" in kinds(scheduled(source, Parallelise("outer")))


def test_parallelise_refuses_a_carried_dependence_and_nesting():
    assert "dependence on X" in refusal(RECURRENCE, Parallelise("outer"))
    assert "already parallel" in refusal(SEMIRING, Parallelise("outer"), Parallelise("inner"))


def test_moving_work_across_a_check_is_recorded():
    source = "for i in range(n): assert X[i] < 9.0, 'deferrable'; Y[i] = X[i]"
    assert found(Check, scheduled(source))[0].ordered
    for step in (Parallelise("outer"), Vectorise("inner")):
        assert not found(Check, scheduled(source, step))[0].ordered


def test_blas_absorbs_the_zero_fill():
    (choice,) = scheduled(PRODUCT, Blas())
    assert show(choice.then) == golden("""
        call dgemm(threads, n, m, p, 1.0, 0.0, &A[0, 0], size, 1, &B[0, 0], size, 1, &C[0, 0], size, 1)
    """)


@pytest.mark.parametrize(
    "update",
    [
        "C[j, i] += A[k + 1, i] * B[j, k] * alpha",
        "X[i] += -(A[k, i] * B[k, j + 1])",
        "X[i] += A[i, k] * Y[size - 1 - k]",
    ],
)
def test_blas_takes_transposes_offsets_and_factors(update):
    source = f"""
        for k in range(p):
            for j in range(m):
                for i in range(n):
                    {update}
    """
    assert found(Call, scheduled(source, Blas(parallel=False)))


def test_blas_refuses_other_semirings_shared_memory_and_inexact_scaling():
    assert "matrix product" in refusal(SEMIRING, Blas())
    assert refusal(PRODUCT.replace("B[k, j]", "X[k + j]"), Blas())
    assert refusal(PRODUCT.replace("C[i, j] = 0.0", "v = 0"), Blas(), overlaps=["AC"])
    assert refusal(PRODUCT.replace("+= ", "+= alpha * "), Blas(), math="exact")


def test_the_empty_recipe_promotes_sums_and_unrolls_tiny_loops():
    source = """
        for i in range(n):
            for k in range(m):
                for d in range(2):
                    A[i, d] += B[i, k] * C[k, d]
    """
    assert show(scheduled(source)) == golden("""
        for i in range(0, n):
            alloc total__1: float64
            total__1 = -0.0
            alloc total__2: float64
            total__2 = -0.0
            for k in range(0, m):
                total__1 += B[i, k] * C[k, 0]
                total__2 += B[i, k] * C[k, 1]
            A[i, 0] += total__1
            A[i, 1] += total__2
    """)
