"""`Pack`, and the parts that `Blas` shares with it, against the reference interpreter."""

import random
from dataclasses import replace

import pytest

from tests.transforms.notation import SMALL, outputs, program, subgraph
from tuner.transforms import walk
from tuner.transforms.cut import assemble, cut
from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import Alloc, Call, For
from tuner.transforms.printer import show
from tuner.transforms.recipe import adapt, apply
from tuner.transforms.steps import Blas, Fuse, Gemm, Pack, Parallelise, Vectorise

CRAMPED = replace(SMALL, l1=16, l2=64)
"""A machine on which a few iterations make several blocks of each kind, and several threads."""
SIZES = [(10, 9, 5), (0, 4, 3), (5, 0, 1), (2, 3, 0), (1, 1, 1)]


def nest(update, i="n", k="p", j="m", before="", after=""):
    return (
        f"{before}\nfor i in range({i}):\n for k in range({k}):\n  for j in range({j}):\n"
        f"   {update}\n{after}"
    )


def each(update, i="n", j="m"):
    return f"for i in range({i}):\n for j in range({j}):\n  {update}\n"


def rewritten(source, *steps, sizes=SIZES, threads=3, machine=CRAMPED):
    """The steps that were accepted and the statements, which are shown to keep their results."""
    original = program(source)
    normal, subgraphs = cut(original)
    adapted = [adapt(steps, one, machine) for one in subgraphs]
    code = assemble(normal, [body for _, body in adapted])
    for size in sizes:
        same = outputs(code, *size, threads) == outputs(original, *size)
        assert same, f"{size}, {steps}:\n{source}\n{show(code.body)}"
    return {step for kept, _ in adapted for step in kept}, code.body


def found(kind, body):
    return [stmt for stmt in walk.statements(body) if isinstance(stmt, kind)]


def untouched_loops(body):
    return [loop for loop in found(For, body) if loop.axis]


ADD = "C[i, j] += A[i, k] * B[k, j]"
WHOLLY_PACKED = {
    "plain": nest(ADD),
    "semiring": nest("least(C[i, j], A[i, k] + B[k, j])"),
    "transposed": nest("C[j, i] += -(A[k, i] * B[j, k + 1])", i="1, n"),
    "distances": nest("C[i, j] += (A[i, k] - B[j, k]) * (A[i, k] - B[j, k])"),
    "two products": nest("C[i, j] += A[i, k] * B[j, k] + B[i, k] * alpha * A[j, k]"),
    "gathered": nest("C[i, j] += A[I[i], k] * X[k] * (B[k, j - 1] if j > 0 else 1.0)"),
    "counters": nest("C[i, j] += (i + j) * B[k, j]"),
    "cleared": nest(ADD, before=each("C[i, j] = 0.0")),
    "scaled": nest(ADD, before=each("C[i, j] = C[i, j] * alpha")),
    "used": nest(ADD, before=each("C[i, j] = X[j]"), after=each("D[i, j] = C[i, j] + Y[i]")),
    "clipped in place": nest(ADD, after=each("C[i, j] = maximum(C[i, j], 0.0)")),
    "lower": nest(ADD, j="i + 1", before=each("C[i, j] = C[i, j] * alpha", j="i + 1")),
    "upper": nest(ADD, j="i + 1, m"),
    "guarded": nest(f"if j <= i and i < j + 4:\n    {ADD}"),
    "terms before the row": nest(ADD, k="i + 1", before=each("C[i, j] = 1.0")),
    "terms after the row": nest(ADD, k="i + 1, p", after=each("D[i, j] = C[i, j]")),
    "terms up to the column": nest(ADD, j="k, m"),
    "terms between": nest(ADD, k="i, p", j="k, m"),
    "terms from the column": nest(ADD, j="k + 1"),
    "named factor": """
        for i in range(n):
            for k in range(p):
                a = alpha * A[i, k]
                for j in range(m):
                    C[i, j] += a * B[k, j]
    """,
}


@pytest.mark.parametrize("name", WHOLLY_PACKED)
def test_products_are_packed_with_their_neighbours(name):
    step = Pack(True, 3, 1)
    kept, body = rewritten(WHOLLY_PACKED[name], step)
    assert kept == {step}
    assert not untouched_loops(body)


def stack(update):
    return (
        "for b in range(m):\n for c in range(p):\n  for i in range(n):\n   for k in range(p):\n"
        f"    for j in range(m):\n     {update}"
    )


@pytest.mark.parametrize(
    "update",
    [
        "C[b, c, i, j] += A[b, c, i, k] * B[b, c, k, j]",
        "C[b, c, i, j] += A[b, c, i, k] * B[k, j]",
        "C[b, c, i, j] += A[k, i] * B[b, k, c, j]",
        "C[b, i, j] += A[b, c, k, i] * B[j, c, k]",
        "C[i, b, j] += A[i, c, k] * B[(b + c) // 2, (j + k) // 2]",
    ],
)
@pytest.mark.parametrize("step", [Pack(True, 2, 1), Pack(False, 3, 2)], ids=["threads", "serial"])
def test_rows_columns_and_terms_may_each_be_several_loops(update, step):
    kept, body = rewritten(stack(update), step, sizes=[(5, 3, 3), (2, 2, 0), (1, 4, 2)], threads=4)
    assert kept == {step}
    assert not untouched_loops(body)


def test_temporaries_around_a_product_are_not_filled():
    source = nest(
        "t[i, j] += s[i, k] * B[k, j]",
        before="s = alloc(n, p)\nt = alloc(n, m)\n"
        + each("s[i, j] = alpha * A[i, j]", j="p")
        + each("t[i, j] = 0.0"),
        after=each("C[i, j] = t[i, j] + alpha * C[i, j]"),
    )
    for step, gone in ((Pack(), {"s"}), (Blas(), {"s", "t"})):
        _, body = rewritten(source, step)
        assert not untouched_loops(body)
        assert not gone & {stmt.buffer.name for stmt in found(Alloc, body)}
    assert show(tuple(found(Call, body))).startswith("call dgemm(threads, n, m, p, alpha, alpha,")


IN_PLACE = """
    for i in range(n):
        for j in range(m):
            t = alloc()
            t = 0.0
            for k in range(i + 1, n):
                t += A[k, i] * B[k, j]
            B[i, j] = B[i, j] + t
"""
MIRRORED = """
    for i in range(n):
        t = alloc(n - i)
        for j in range(n - i):
            t[j] = 0.0
        for k in range(p):
            for j in range(n - i):
                t[j] += A[k, i] * A[k, i + j]
        for j in range(i, n):
            C[i, j] = t[j - i]
        for j in range(i, n):
            C[j, i] = t[j - i]
"""
ROW_BY_ROW = """
    for i in range(n):
        t = alloc(m)
        for j in range(m):
            t[j] = 0.0
        for k in range(m):
            for j in range(m):
                t[j] += A[i, k] * B[k, j]
        for j in range(m):
            A[i, j] = t[j]
"""
SYMMETRIC = """
    t = alloc(m)
    for i in range(n):
        for j in range(m):
            for k in range(i):
                C[k, j] += B[i, j] * A[i, k]
            t[j] = 0.0
            for k in range(i):
                t[j] += B[k, j] * A[i, k]
        for j in range(m):
            C[i, j] = C[i, j] + t[j]
"""


def test_both_halves_of_a_symmetric_product_are_packed():
    _, body = rewritten(SYMMETRIC, Pack())
    assert sum(loop.kind == "static" for loop in found(For, body)) == 2


@pytest.mark.parametrize("source", [IN_PLACE, MIRRORED, ROW_BY_ROW], ids=["own", "mirror", "row"])
def test_a_product_is_parted_from_the_uses_of_its_temporary(source):
    assert rewritten(source, Pack(), sizes=[*SIZES, (26, 23, 1)])[0] == {Pack()}


def test_rows_of_products_become_one_call():
    assert rewritten(ROW_BY_ROW, Gemm())[0] == {Gemm()}


@pytest.mark.parametrize(
    ("source", "overlaps"),
    [
        (nest("C[i, j] += C[i, k] * B[k, j]"), ()),
        (nest(ADD), ["AC"]),
        (nest("C[i, j] += A[i, j] * B[k, j]"), ()),
        (nest("C[i, j] += A[i, k]"), ()),
        (nest("X[i + j] += A[i, k] * B[k, j]"), ()),
        (nest("C[I[i], j] += A[i, k] * B[k, j]"), ()),
        (nest("C[i, j] = A[i, k] * B[k, j]"), ()),
        (nest("C[i, j] += A[i, k] * B[k, j]", k="3"), ()),
        (nest("C[i, j] += A[i, k] * B[k, I[j]]", j="i"), ()),
        (IN_PLACE.replace("i + 1, n", "i"), ()),
    ],
)
def test_what_is_not_an_independent_product_is_refused(source, overlaps):
    with pytest.raises(IllegalStep, match="no nest is a product"):
        apply((Pack(),), subgraph(source, overlaps=overlaps), CRAMPED)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (each("C[i, j] = 0.0", i="1, n"), ""),
        (each("C[i, j] = C[i + 1, j]"), ""),
        ("", each("A[i, j] = C[i, j]")),
        ("", each("D[i, j] = C[i, j] + C[i, j + 1]")),
        ("", each("X[j] = C[i, j]")),
    ],
)
def test_neighbours_that_depend_on_the_order_stay_apart(before, after):
    kept, body = rewritten(nest(ADD, before=before, after=after), Pack())
    assert kept == {Pack()}
    assert untouched_loops(body)


def test_no_second_team_starts_inside_a_parallel_loop():
    source = stack("C[b, c, i, j] += A[b, c, i, k] * B[b, c, k, j]")
    kept, body = rewritten(source, Parallelise("outer"), Pack(), sizes=[(3, 3, 2)])
    assert len(kept) == 2
    assert sum(loop.kind == "static" for loop in found(For, body)) == 1


def test_gemm_leaves_vectors_to_other_steps():
    source = each("X[i] += A[i, j] * Y[j]")
    assert rewritten(source, Gemm(), Blas())[0] == {Blas()}


def random_product(rng):
    i = rng.choice(["n", "1, n", "n + 1"])
    k = rng.choice(["p", "p", "1, p", "i", "i, p", "i + 2, n"])
    j = rng.choice(["m", "m", "2, m", "i + 1", "i, m", "k", "k + 1, m"])
    left = rng.choice(["A[i, k]", "A[k, i]", "alpha * A[i, k + 1]", "X[k] * Y[i]", "C[i, k]"])
    right = rng.choice(["B[k, j]", "B[j, k]", "A[j, k]", "B[k, j + 1]", "(B[k, j] - X[j])"])
    target = rng.choice(["C[i, j]", "C[i, j]", "C[j, i]", "C[i + 1, j]"])
    update = rng.choice(["{} += {} * {}", "{} += {} * {}", "least({}, {} + {})"])
    own = rng.choice(["m", j]) if "k" not in j else "m"
    before = rng.choice(["{0} = 0.0", "{0} = {0} * alpha", "{0} = D[i, j]", "A[i, j] = {0}"])
    after = rng.choice(["D[i, j] = {0}", "D[j, i] += {0}", "{0} = -{0}", "B[i, j] = {0}"])
    sides = (each(one.format(target), i, own) * rng.randrange(2) for one in (before, after))
    return nest(update.format(target, left, right), i, k, j, *sides)


def check_seed(seed):
    rng = random.Random(seed)
    pack = Pack(rng.random() < 0.7, rng.choice([1, 2, 3]), rng.choice([1, 2]))
    first = rng.choice([(), (), (), (Blas(),), (Fuse(),)])
    steps = (*first, pack, Fuse(), Parallelise("free"), Vectorise("unit"))
    sizes = [tuple(rng.choice([0, 1, 2, 5, 8, 9]) for _ in range(3)), (9, 10, 7)]
    options = {"threads": rng.randint(1, 4), "machine": replace(CRAMPED, l2=rng.choice([8, 64]))}
    return pack in rewritten(random_product(rng), *steps, sizes=sizes, **options)[0]


def test_random_products_keep_their_results():
    assert sum(map(check_seed, range(16))) >= 6
