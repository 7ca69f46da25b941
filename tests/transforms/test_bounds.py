"""The prover against brute force: all that it proves is true, and it proves a fair share."""

import itertools
import random

import numpy as np

from tuner.transforms import build
from tuner.transforms.bounds import Facts, hull
from tuner.transforms.expr import ZERO, Affine, Const, Var

N, K, I, J = map(Var, "nkij")
GRID = dict(
    zip((N, K, I, J), np.array([*itertools.product(range(-4, 8), repeat=4)]).T, strict=True)
)
BINARY = ("add", "add", "subtract", "subtract", "multiply", "minimum", "maximum", "bitwise_and")


def values(expr):
    if isinstance(expr, Const):
        return np.full(len(GRID[N]), expr.value)
    if isinstance(expr, Var):
        return GRID[expr]
    if isinstance(expr, Affine):
        return expr.constant + sum(factor * values(atom) for atom, factor in expr.terms)
    with np.errstate(all="ignore"):
        return getattr(np, expr.name.replace("select", "where"))(*map(values, expr.args))


def expression(rng, names, depth):
    if not depth:
        return rng.choice([*names, *names, Const(rng.randint(-2, 4))])
    x, y = (expression(rng, names, rng.randrange(depth)) for _ in range(2))
    divisor = rng.choice([y, Const(2), Const(3), Const(-2)])
    rare = [build.floordiv(x, divisor), build.mod(x, divisor), build.op("absolute", [x])]
    rare += [build.select(build.less(x, 1), x, y), build.op("right_shift", [x, y])]
    return rng.choice([*(build.op(name, [x, y]) for name in BINARY), *rare])


def situation(rng):
    """Two nested loops under a condition, with the points of the grid that they reach."""
    loops = {
        I: (rng.choice([ZERO, expression(rng, [K], 1)]), expression(rng, [N], rng.randrange(2))),
        J: (rng.choice([ZERO, I, build.add(I, 1)]), expression(rng, [N, K, I], rng.randrange(2))),
    }
    sides = (expression(rng, [N, K, I, J], 1) for _ in range(2))
    condition = build.compare(rng.choice(list(build.COMPARISONS)), *sides)
    facts, reached = Facts(), values(condition)
    for var, (lower, upper) in loops.items():
        facts = facts.within(var, lower, upper)
        reached = reached & (values(lower) <= GRID[var]) & (GRID[var] < values(upper))
    return loops, facts.assuming(condition), reached


def test_what_is_proved_is_true():
    rng, true, proved = random.Random(0), 0, 0
    for _ in range(500):
        _, facts, reached = situation(rng)
        for _ in range(8 * int(reached.any())):
            sides = (expression(rng, [N, K, I, J], rng.randrange(3)) for _ in range(2))
            claim = build.compare(rng.choice(["less", "less_equal", "not_equal"]), *sides)
            holds, shown = values(claim)[reached].all(), facts.holds(claim)
            assert holds or not shown, (facts, claim)
            true, proved = true + holds, proved + shown
    # Many claims are true only because the grid is small.
    assert proved > true / 3 > 100


def test_a_hull_bounds_every_iteration():
    rng, found = random.Random(1), 0
    for _ in range(500):
        loops, _, reached = situation(rng)
        expr = expression(rng, [N, I, J], 2)
        for upper, sign in ((True, 1), (False, -1)):
            if (bound := hull(expr, loops, upper)) is not None:
                assert (sign * (values(bound) - values(expr))[reached] >= 0).all(), (loops, expr)
                found += 1
    assert found > 300


def test_a_flattened_index_is_in_range():
    facts = Facts().assuming(build.less_equal(0, K)).within(I, ZERO, N).within(J, ZERO, K)
    index = build.add(build.mul(I, K), J)
    assert facts.at_most(0, index)
    assert not facts.at_most(1, index)


def test_a_square_is_bounded_by_both_ends_of_its_range():
    facts = Facts().within(I, Const(-5), Const(4))
    assert facts.at_most(build.mul(I, I), 25)
    assert not facts.at_most(build.mul(I, I), 24)


def test_nothing_is_proved_by_coefficients_that_wrap_around():
    facts = Facts().within(I, Const(4), N)
    assert not facts.at_most(build.mul(I, 2**62), 0)
