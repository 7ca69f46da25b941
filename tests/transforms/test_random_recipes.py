"""Random nests under random recipes give the results of the nests as written."""

import random

import pytest

from tests.transforms.notation import SMALL, outputs, program
from tuner.transforms import space
from tuner.transforms.cut import assemble, cut
from tuner.transforms.printer import show
from tuner.transforms.recipe import adapt
from tuner.transforms.steps import (
    AsWritten,
    Blas,
    Blocks,
    Fuse,
    Gemm,
    Interchange,
    Layout,
    Pack,
    Parallelise,
    Pipeline,
    Recompute,
    Skew,
    Tile,
    TimeTile,
    UnrollJam,
    Vectorise,
)
from tuner.transforms.steps.parallelise import SCHEDULES
from tuner.transforms.templates import TEMPLATES

ROLES = ["outer", "inner", "next", "third", "unit", "free", "parallel.0", "reduction.0"]
RANKS = {"A": 2, "B": 2, "C": 2, "X": 1, "Y": 1, "Z": 1, "S": 0}


class Writer:
    """Writes nests whose counters stay in `range(size - 1)`, so that all accesses are in bounds."""

    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.outputs = rng.sample(sorted(RANKS), rng.choice([1, 2, 3]))
        self.wildness = rng.choice([0.0, 0.05, 0.1, 0.3])
        self.lengths = rng.choice([[1], [1, 1, 1, 2], [1, 1, 1, 2, 3]])

    def sometimes(self, scale=1.0):
        return self.rng.random() < self.wildness * scale

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def source(self):
        lines, local = [], {}
        if self.rng.random() < 0.4:
            lines, local = self.temporary([], {})
        for _ in range(self.rng.choice([1, 1, 2, 3])):
            lines += self.loop([], local, self.rng.choice([1, 2, 2, 3]))
        return "\n".join(lines)

    def subscript(self, counter):
        if not self.sometimes():
            return counter
        forms = ["{} + 1", "0", "I[{}]", "wrap({} - 1, size)", "wrap({} + 2, size)", "{} // 2"]
        return self.rng.choice([*forms, "size - 1 - {}"]).format(counter)

    def element(self, name, rank, counters):
        pool = counters if len(counters) >= rank else [*counters, "0", "1"]
        chosen = (
            pool[len(pool) - rank :] if self.rng.random() < 0.5 else self.rng.sample(pool, rank)
        )
        return f"{name}[{', '.join(map(self.subscript, chosen))}]" if rank else name

    def operand(self, counters, local):
        names = [name for name in RANKS if name not in self.outputs or self.sometimes(2)]
        ranks = {**RANKS, **local}
        name = self.rng.choice(names + 3 * list(local))
        if counters and self.sometimes(0.3):
            return f"(X[{counters[-1]} - 1] if {counters[-1]} > 0 else 1.0)"
        return self.element(name, ranks[name] or 0, counters)

    def value(self, counters, local):
        a, b = self.operand(counters, local), self.operand(counters, local)
        # Values stay small whole numbers, whatever is fed back.
        if any(name in a + b for name in [*self.outputs, *local]):
            return f"({a} + {b}) % 5"
        return self.rng.choice([a, f"{a} + {b}", f"{a} * {b}", f"{a} * {b}", f"alpha * {a} * {b}"])

    def store(self, counters, local):
        ranks = {name: RANKS[name] for name in self.outputs}
        ranks |= {name: rank for name, rank in local.items() if rank is not None}
        name = self.rng.choice(list(ranks))
        target, value = self.element(name, ranks[name], counters), self.value(counters, local)
        forms = ["{} += {}"] * 3 + ["{} = {}"] * 2 + ["least({}, {})"]
        return [self.rng.choice(forms).format(target, value)]

    def temporary(self, counters, local):
        name, rank = self.name("t"), self.rng.choice([0, 0, 1])
        if rank == 0:
            return [f"{name} = alloc()", f"{name} = 0.0"], {**local, name: 0}
        fill = [f"for f in range({'size'}):", f"    {name}[f] = {self.value(['0'], local)}"]
        return [f"{name} = alloc(size)", *fill], {**local, name: 1}

    def condition(self, counters):
        last, other = counters[-1], self.rng.choice(counters)
        forms = [f"{last} > 0", f"{last} == 0", f"{last} != {other}", f"{last} < n - 1", "n > 3"]
        forms += [f"{last} < {other}", f"{last} > 0 and Z[{last}] > 0", f"{last} % 2 == 0"]
        forms += [f"I[{other}] <= {last}"]
        return self.rng.choice([*forms, f"Y[{last}] > 0", f"Y[{other}] > 0", f"I[{last}] < 3"])

    def loop(self, counters, local, depth):
        bounds = self.rng.choice(["n", "n", "n", "m", "p", "1, n + 1"])
        if self.sometimes(2):
            outer = self.rng.choice(counters or ["p"])
            forms = [
                outer,
                f"{outer} + 1, m",
                f"{outer}, n",
                f"minimum(I[{outer}], n)",
                "2",
                "size - 1",
            ]
            bounds = self.rng.choice(forms)
        counter = "ijk"[len(counters)]
        return self.indented(
            f"for {counter} in range({bounds}):", [*counters, counter], local, depth - 1
        )

    def indented(self, heading, counters, local, depth):
        lines = []
        for _ in range(self.rng.choice(self.lengths)):
            chance = self.rng.random()
            if chance < 0.1:
                name = self.name("v")
                lines.append(f"{name} = {self.value(counters, local)}")
                local = {**local, name: None}
            elif chance < 0.25 and depth:
                made, local = self.temporary(counters, local)
                lines += made
            if self.sometimes(0.1):
                lines.append(f"assert I[{counters[-1]}] >= 0" + self.rng.choice(["", ", 'later'"]))
            if self.sometimes(0.7):
                lines += self.indented(f"if {self.condition(counters)}:", counters, local, depth)
            elif depth and (not lines or self.rng.random() < 0.6):
                lines += self.loop(counters, local, depth)
            else:
                lines += self.store(counters, local)
        return [heading, *("    " + line for line in lines)]


def random_step(rng):
    role = rng.choice(ROLES)
    return rng.choice(
        [
            AsWritten(),
            Blas(),
            Gemm(),
            Pack(rng.random() < 0.5, rng.choice([2, 3]), rng.choice([1, 2])),
            Blocks(rng.choice([2, 3])),
            Skew(2, rng.choice([0, 2])),
            Fuse(rng.choice([1, 2, 8])),
            Recompute(),
            Layout(role),
            TimeTile(rng.choice([1, 2, 3]), rng.choice([1, 64])),
            Pipeline(rng.choice(["rolling", "tiles", "shared"]), rng.choice([1, 2])),
            Interchange(*rng.sample(ROLES[:4], 2)),
            Tile(role, rng.choice([1, 2])),
            UnrollJam(role, rng.choice([2, 3])),
            Parallelise(role, rng.choice(SCHEDULES), rng.choice([1, 2])),
            Vectorise(role, rng.choice([1, 2]), rng.random() < 0.8),
        ]
    )


def random_recipes(rng, subgraph):
    point = {name: rng.choice(values) for name, values in space.dimensions(subgraph, SMALL).items()}
    shuffled = tuple(random_step(rng) for _ in range(8))
    return space.recipe_of(point), rng.choice(TEMPLATES), shuffled


def check_seed(seed):
    rng = random.Random(seed)
    source = Writer(rng).source()
    original = program(source, overlaps=[("X", "Y")] if rng.random() < 0.15 else [])
    normal, subgraphs = cut(original)
    cases = [(5, 7, 3), tuple(rng.choice([0, 1, 2, 4, 6]) for _ in range(3))]
    expected = [outputs(original, *sizes) for sizes in cases]
    choices = [random_recipes(rng, subgraph) for subgraph in subgraphs]
    for recipes in zip(*choices, strict=True):
        adapted = [adapt(r, sub, SMALL) for r, sub in zip(recipes, subgraphs, strict=True)]
        code = assemble(normal, [body for _, body in adapted])
        try:
            assert [outputs(code, *sizes, rng.choice([1, 2, 3])) for sizes in cases] == expected
        except (AssertionError, KeyError) as error:
            steps = [recipe for recipe, _ in adapted]
            error.add_note(f"seed {seed}, sizes {cases}:\n{source}\n{steps}\n{show(code.body)}")
            raise


@pytest.mark.parametrize("seed", range(60))
def test_recipes_keep_results(seed):
    check_seed(seed)
