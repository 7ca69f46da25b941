"""The generated C: names, sums, storage and what a failed check leaves behind."""

import math

import numpy as np
import pytest

from tests.support import agree, assert_same, normal
from tuner import pipeline
from tuner.codegen import expressions
from tuner.codegen.storage import Storage, with_distinct_buffers
from tuner.runtime import host, toolchain
from tuner.runtime.kernel import Failed, Kernel
from tuner.transforms import recipe
from tuner.transforms.expr import TRUE, Buffer, Var
from tuner.transforms.ir import Alloc, If, Store
from tuner.transforms.steps import Blas, Parallelise, Vectorise

RECIPES = {
    "plain": (),
    "vectors": (Vectorise("unit", 4),),
    "threads": (Parallelise("free"), Vectorise("unit", 1)),
}


def built(function, args, steps, math="safe"):
    prepared = pipeline.prepare(function, args, math=math)
    bodies = [recipe.adapt(steps, s, host.machine())[1] for s in prepared.subgraphs]
    source = pipeline.emit(prepared, bodies)
    return Kernel(toolchain.build(source), prepared.interface), source


def test_names_that_mean_something_in_c():
    def awkward(double, cx, thread, größe, tn_reserve, int64_t, _):
        out = double * cx + größe
        for status in range(thread):
            out += status * tn_reserve - int64_t + _
        return out

    agree(awkward, lambda: (normal(9), 2.0, 3, normal(9, seed=1), 0.5, 4, 1.5))


def test_a_scalar_takes_no_slot_from_an_array_of_its_name():
    array, scalar = Buffer("part", "float64", (Var("n"),)), Buffer("part", "float64")
    for order in ((array, scalar), (scalar, array)):
        uses = ((Alloc(x), Store(x, (Var("k"),) * len(x.shape), Var("v"))) for x in order)
        body = with_distinct_buffers(tuple(If(TRUE, use) for use in uses))
        homes = Storage(body).homes
        assert [block.then[0].buffer.name in homes for block in body] == [x is array for x in order]


def test_a_message_stays_text():
    def complain(a):
        a[0] = 1.0
        if a[1] > 0:
            raise ValueError('"); abort(); /* \\ ??/ \n ü %s')

    compiled = agree(complain, lambda: (np.ones(2),), raises=ValueError)
    with pytest.raises(ValueError) as raised:
        compiled(np.ones(2))
    assert str(raised.value) == '"); abort(); /* \\ ??/ \n ü %s'
    assert expressions.string('a"\\?') == '"a\\"\\134\\077"'


@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
@pytest.mark.parametrize("mode", ["exact", "safe"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 2e-13)])
def test_long_sums_are_accurate(steps, mode, dtype, tolerance):
    def sums(x):
        return x.sum(), x @ x

    x = np.full(3_000_001, 0.1, dtype)
    kernel, _ = built(sums, (x,), steps, mode)
    total, square = kernel((x,))
    assert total == pytest.approx(len(x) * float(x[0]), rel=tolerance)
    assert square == pytest.approx(len(x) * float(x[0]) ** 2, rel=tolerance)


@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
def test_a_product_keeps_its_order(steps):
    def products(x):
        running = 1.0
        for value in x:
            running *= value
        return x.prod(), running, x.reshape(-1, 2).prod()

    x = np.tile([2.0, 0.5], 50_000)
    assert built(products, (x,), steps)[0]((x,)) == (1.0, 1.0, 1.0)


def test_an_extreme_factor_is_not_moved_out_of_a_sum():
    def scaled(c, a, b, factor):
        for i in range(len(a)):
            for j in range(len(a)):
                for k in range(len(a)):
                    c[i, j] += factor * a[i, k] * b[k, j]

    c, huge = np.zeros((20, 20)), np.full((20, 20), 1e200)
    kernel, source = built(scaled, (c, huge, huge, 1e-200), (Blas(),))
    kernel((c, huge, huge, 1e-200))
    assert "cx->gemm(" in source
    assert_same(c, 20 * huge)


def test_the_bits_do_not_depend_on_the_run_or_the_alignment():
    def total(x):
        return np.exp(x).sum()

    data, room = normal(200_003), np.empty(200_020)
    kernel, _ = built(total, (data,), RECIPES["threads"])
    results = set()
    for offset in range(8):
        placed = room[offset : offset + len(data)]
        placed[:] = data
        results.add(kernel((placed,)).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
def test_a_failed_check_leaves_what_the_original_would(steps):
    def roots(a):
        for i in range(len(a)):
            a[i] = math.sqrt(a[i])

    start = np.full(100_000, 4.0)
    start[70_001] = -1.0
    ours, theirs = start.copy(), start.copy()
    with pytest.raises(ValueError):
        roots(theirs)
    kernel, _ = built(roots, (ours,), steps)
    with pytest.raises(Failed) as failure:
        kernel((ours,))
    assert failure.value.exception == "ValueError"
    assert failure.value.untouched == bool(steps)
    assert_same(ours, start if steps else theirs, exact=True)


def test_temporaries_that_are_never_alive_together_share_memory():
    def stages(a):
        for _ in (1, 2, 3, 4, 5, 6):
            a = np.cumsum(a[::-1]) / 8
        return a.sum()

    assert '\\"scratch\\": 2,' in agree(stages, lambda: (normal(50),)).source


def test_arrays_of_earlier_iterations_last_while_they_are_named():
    def recurrence(a, steps):
        older, old, new = a, a + 1, a + 2
        for _ in range(steps):
            older, old, new = old, new, older[::-1] + old - new[::-1]
        return older, old, new

    compiled = None
    for steps in range(7):
        compiled = agree(recurrence, lambda steps=steps: (normal(700), steps), compiled=compiled)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", ["C", "F", "strided", "reversed"])
def test_blas_takes_every_layout(dtype, layout):
    def products(a, b, x):
        return a @ b, a @ x, x @ b, b.T @ a.T

    def laid_out(*shape):
        if layout in "CF":
            return np.asarray(normal(*shape, dtype=dtype), order=layout)
        wide = normal(*(2 * n for n in shape), dtype=dtype)
        return wide[(slice(None, None, 2 if layout == "strided" else -2),) * len(shape)]

    args = laid_out(150, 230), laid_out(230, 170), laid_out(230)
    kernel, source = built(products, args, (Blas(),))
    assert source.count("cx->gemm(") == 4
    assert_same(kernel(args), products(*args))


def test_a_temporary_too_large_for_memory():
    def greedy(n):
        return np.cumsum(np.ones((n, n))).max()

    kernel, _ = built(greedy, (3,), ())
    assert kernel((3,)) == 9
    with pytest.raises(MemoryError):
        kernel((1 << 28,))
