"""Random triangular nests, recurrences and scratch arrays keep their results under their steps."""

import random

import pytest

from tests.transforms.notation import SMALL, outputs, program
from tuner.transforms.cut import assemble, cut
from tuner.transforms.printer import show
from tuner.transforms.recipe import adapt
from tuner.transforms.steps import Blas, Blocks, Fuse, Parallelise, Skew, UnrollJam, Vectorise


def indented(heading, lines):
    return [heading, *("    " + line for line in lines)]


def mostly(rng, usual, *others):
    return usual if rng.random() < 0.8 else rng.choice(others)


def triangle(rng):
    """Factorisations and solves, with slips that often forbid reordering."""

    def element(*index):
        name = rng.choice("AAB")
        return f"{name}[{mostly(rng, ', '.join(index), *('j, k', 'k, i', 'i, j', 'k + 1, j'))}]"

    def span(outer):
        return rng.choice([outer, outer, f"{outer} + 1, n", f"{outer}, n", "m", f"n - {outer}, n"])

    def nest():
        term = f"{element('i', 'k')} * {element(*rng.sample('kj', 2))}"
        terms = f"for k in range({span(rng.choice('ij'))}):"
        if rng.random() < 0.3:
            update = f"A[j, k] += {element('j', 'i')} * {element('i', 'k')} % 3"
            scale = ["A[j, i] = (A[j, i] + A[i, i]) % 5"] if rng.random() < 0.5 else []
            inner = indented(f"for k in range({span('i')}):", [update])
            return indented(f"for j in range({span('i')}):", scale + inner)
        target = mostly(rng, "A[i, j]", "A[j, i]", "C[i, j]")
        if rng.random() < 0.3:
            body = [*indented(terms, [f"{target} += {term} % 3"]), f"{target} = {target} % 5"]
        else:
            body = ["t = alloc()", f"t = {rng.choice(['0.0', target])}"]
            body += [*indented(terms, [f"t += {term}"]), f"{target} = (t + A[j, j]) % 5"]
        return indented(f"for j in range({span('i')}):", body)

    def row():
        term = f"{rng.choice(['A[i, k]', 'A[k, i]'])} * X[{mostly(rng, 'k', 'i', 'k + 1')}]"
        sums = indented(f"for k in range({span('i')}):", [f"s += {term}"])
        return ["s = alloc()", "s = 0.0", *sums, f"{mostly(rng, 'X[i]', 'X[n - i]')} = s % 5"]

    body = row() if rng.random() < 0.15 else nest()
    body += rng.choice([[], [], ["A[i, i] = (A[i, i] + A[i, 0]) % 5"], nest()])
    return indented(f"for i in range({mostly(rng, 'n', '1, n')}):", body)


def recurrence(rng):
    def near():
        return f"A[i + {rng.choice([-1, -1, 0, 1])}, j + {rng.choice([-1, 0, 0, 1, 2])}]"

    def loop(*lines):
        return indented(
            f"for j in range({mostly(rng, '1, m', '2, m', '1, p', 'i, m', '1, i')}):", lines
        )

    body = ["t = alloc(size)", "left = alloc()", f"left = {mostly(rng, 'X[i]', 'A[i - 1, 2]')}"]
    body += [f"v = {mostly(rng, 'Y[i] + 1.0', 'alpha * alpha', 'S + 1.0')}"]
    if rng.random() < 0.5:
        body += indented("for j in range(1, m):", [f"t[j] = ({near()} + {near()}) % 5"])
        body += indented("for j in range(1, m):", ["A[i, j] = t[j]"])
    work = [f"A[i, j] = (A[i, j - 1] + {near()} + {rng.choice(['v', near()])}) % 7"]
    work += rng.choice([[], ["left = (left + A[i, j]) % 3", "B[i, j] = left"], ["S += A[i, j]"]])
    work += rng.choice([[], [], ["Z[j] = (Z[j] + A[i, j]) % 5"], [f"{near()} = 1.0"]])
    search = ["h = A[i, j] - 4.0", *indented("if h > R:", ["R = h", mostly(rng, "Q = j", "S = i")])]
    work += rng.choice([[], [], search])
    body += loop(*work) + rng.choice([[], ["C[i, 0] = left"], ["A[i, 1] = left"]])
    return indented("for i in range(1, n):", body)


def scratch(rng):
    name = rng.choice("tX")
    first = f"{name}[0] = B[i, 0]"
    whole = mostly(rng, "size", "m", "1, m", "i")
    fills = [
        indented(f"for j in range({whole}):", [f"{name}[j] = A[i, j]"]),
        indented(f"for j in range({whole}):", [f"{name}[size - 1 - j] = A[i, j]"]),
        indented(f"for j in range({whole}):", indented("if Y[j] > 0:", [f"{name}[j] = A[i, j]"])),
        [
            mostly(rng, first, "S = 1.0"),
            *indented(
                "for j in range(1, size):", [f"{name}[j] = {name}[j + {mostly(rng, -1, 0)}] + 1.0"]
            ),
        ],
    ]
    use = indented("for j in range(m):", [f"C[i, j] = {name}[{mostly(rng, 'j', 'j + 1', 'I[j]')}]"])
    clear = ["t = alloc(size)", *indented("for j in range(size):", ["t[j] = 2.0"])]
    after = rng.choice([[], indented("for j in range(size):", ["Z[j] = t[j]"])])
    return clear + indented("for i in range(n):", rng.choice(fills) + use) + after


def random_recipe(rng):
    threads = Parallelise("free", rng.choice(["static", "balanced"]))
    steps = [
        Blocks(rng.choice([2, 3])),
        Blas(),
        Fuse(),
        Skew(rng.choice([1, 2, 3]), rng.choice([0, 3])),
    ]
    steps += [threads, UnrollJam(rng.choice(["next", "third"]), 2), Vectorise("unit", 1)]
    return [step for step in steps if rng.random() < (0.9 if type(step) in (Blocks, Skew) else 0.4)]


def check_seed(writer, seed):
    rng = random.Random(seed)
    source = "\n".join(writer(rng))
    original = program(source)
    normal, subgraphs = cut(original)
    adapted = [adapt(tuple(random_recipe(rng)), subgraph, SMALL) for subgraph in subgraphs]
    code = assemble(normal, [body for _, body in adapted])
    large = (rng.choice([5, 18]), 27, 22) if writer is recurrence else (7, 5, 3)
    for sizes in (large, tuple(rng.choice([0, 1, 2, 4]) for _ in range(3))):
        try:
            assert outputs(code, *sizes) == outputs(original, *sizes)
        except (AssertionError, KeyError) as error:
            error.add_note(f"seed {seed}, sizes {sizes}:\n{source}\n{show(code.body)}")
            raise
    return [step.name for recipe, _ in adapted for step in recipe]


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("writer", [triangle, recurrence, scratch])
def test_results_are_kept(writer, seed):
    check_seed(writer, seed)
