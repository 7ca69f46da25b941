"""Shares of equal work for threads, found from the loops' own bounds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, ZERO, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, If, Let, Store
from tuner.transforms.loops import Changing, band, coefficient, extent, has_loops
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope

Work: TypeAlias = Callable[[Expr], Expr]
"""How much is done before the iteration given, give or take a constant."""

_ROW_COST = 4
"""What a row costs beside its elements, counted in elements."""
_HALVINGS = 32


def uneven_work(loop: For, scope: Scope) -> Work | None:
    """The work of a loop over the rows of a triangle, or over compressed rows."""
    values: dict[Var, Expr] = {}
    changing = Changing.within(loop.body, scope)
    for stmt in loop.body:
        if isinstance(stmt, Let):
            values[stmt.var] = walk.substitute(stmt.value, values)
        elif isinstance(stmt, For):
            start, length = (walk.substitute(e, values) for e in (stmt.lower, extent(stmt)))
            if changing.affects(start, length):
                continue
            if not walk.loads(length) and coefficient(length, loop.var):
                return _triangle(loop, length)
            if _are_offsets(start, length, loop, scope):
                total = build.add(start, build.mul(loop.var, _ROW_COST))
                return lambda at: walk.substitute(total, {loop.var: at})
    return None


def _triangle(loop: For, length: Expr) -> Work:
    def cost(at: Expr) -> Expr:
        return build.add(build.maximum(walk.substitute(length, {loop.var: at}), 0), _ROW_COST)

    return lambda at: build.mul(build.sub(at, loop.lower), build.add(cost(loop.lower), cost(at)))


def _are_offsets(start: Expr, length: Expr, loop: For, scope: Scope) -> bool:
    """Whether each row ends where the next one starts, and all the starts may be loaded."""
    loads, following = walk.loads(start), walk.substitute(start, {loop.var: build.add(loop.var, 1)})
    if not loads or following == start or following not in walk.subexpressions(length):
        return False
    inside = scope.inside(loop)
    return all(inside.in_bounds(one.buffer, one.index) for one in walk.loads(start, following))


def balanced(loop: For, work: Work, part: Var, parts: Var, names: Renamer) -> tuple[Body, Body]:
    """What finds the shares, and what runs the one numbered `part`.

    Bisection for a greater goal never ends further down, so no data can make shares overlap.
    """
    cuts = Buffer(names.name("cuts"), INDEX, (build.add(parts, 1),))
    low, high = (Buffer(names.name(hint), INDEX) for hint in ("low", "high"))
    cut, goal, middle = map(names.var, ("cut", "goal", "middle"))
    total = build.sub(work(loop.upper), work(loop.lower))
    short = build.less(build.sub(work(middle), work(loop.lower)), goal)
    halve = (
        Let(middle, build.floordiv(build.add(Load(low), Load(high)), 2)),
        If(short, (Store(low, (), middle),), (Store(high, (), middle),)),
    )
    search = (
        Let(goal, build.mul(build.maximum(build.floordiv(total, parts), 0), cut)),
        *(Alloc(low), Store(low, (), loop.lower), Alloc(high), Store(high, (), loop.upper)),
        For(names.var("halving"), ZERO, Const(_HALVINGS), halve),
        Store(cuts, (cut,), Load(high)),
    )
    some = build.less(loop.lower, loop.upper)
    finding = (
        Alloc(cuts),
        Store(cuts, (ZERO,), loop.lower),
        For(cut, Const(1), parts, (Store(cuts, (cut,), loop.lower), If(some, search))),
        Store(cuts, (parts,), loop.upper),
    )
    first, stop = names.var("first"), names.var("stop")
    own = replace(
        loop, lower=build.maximum(loop.lower, first), upper=build.minimum(loop.upper, stop)
    )
    ends = Let(first, Load(cuts, (part,))), Let(stop, Load(cuts, (build.add(part, 1),)))
    return finding, (*ends, own)


def next_level(loop: For) -> For | None:
    """The loop that is all of this one's body, if its range is fixed and it holds loops too."""
    for inner in band(loop)[1:2]:
        bounds = inner.lower, inner.upper
        fixed = loop.var not in walk.variables(*bounds) and not walk.loads(*bounds)
        if fixed and inner.kind == "serial" and has_loops(inner.body):
            return inner
    return None


def collapsed(loop: For, inner: For, part: Var, parts: Var, names: Renamer) -> tuple[Body, Body]:
    """The same for two loops, whose pairs of iterations are shared out in order."""
    length, share = names.var("length"), names.var("share")
    pairs = build.mul(build.maximum(extent(loop), 0), length)
    finding = Let(length, build.maximum(extent(inner), 1)), Let(share, build.ceildiv(pairs, parts))
    start = build.mul(part, share)
    rows = build.floordiv(start, length), build.ceildiv(build.add(start, share), length)
    first, stop, skipped = map(names.var, ("first", "stop", "skipped"))
    stretch = replace(
        inner,
        lower=build.maximum(inner.lower, skipped),
        upper=build.minimum(inner.upper, build.add(skipped, share)),
    )
    passed = build.mul(build.sub(loop.var, loop.lower), length)
    own = replace(
        loop,
        lower=build.maximum(loop.lower, first),
        upper=build.minimum(loop.upper, stop),
        body=(Let(skipped, build.add(inner.lower, build.sub(start, passed))), stretch),
    )
    ends = (
        Let(var, build.add(loop.lower, row)) for var, row in zip((first, stop), rows, strict=True)
    )
    return finding, (*ends, own)
