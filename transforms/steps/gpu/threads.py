"""One thread's part of a nest: its own sums and arrays, and how it shares its results."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expr import ZERO, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt, Store
from tuner.transforms.loops import Refusal, checks, extent, loops_in, relocated
from tuner.transforms.machine import Device
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope, map_nested, rewrite_loops
from tuner.transforms.steps.finish import unrolled
from tuner.transforms.steps.gpu.kernels import has_atomics, over_threads
from tuner.transforms.steps.promotion import promoted


def tidied(body: Body, scope: Scope, names: Renamer) -> Body:
    """Tiny loops are written out, and sums stay in scalars for as long as they can."""

    def promote(loop: For, here: Scope) -> Body | None:
        if any(check.ordered for check in checks(loop.body)):
            return None
        before, changed, after = promoted(loop, here, names)
        inner = map_nested(changed, here, lambda inside, at: rewrite_loops(inside, at, promote))
        return (*before, inner, *after)

    return rewrite_loops(unrolled(body, names), scope, promote)


def totals_of(loop: For, scope: Scope) -> dict[Buffer, str]:
    """The scalars that the loop only accumulates into, each with its operation."""
    outer, loaded = walk.free([loop]), walk.read([loop])
    ways: dict[Buffer, list[str | None]] = {}
    for stmt in walk.statements(loop.body):
        if isinstance(stmt, Store) and not stmt.index and stmt.buffer.name in outer:
            ways.setdefault(stmt.buffer, []).append(stmt.accumulate)
    return {
        buffer: how
        for buffer, used in ways.items()
        if (how := used[0]) and buffer.name not in loaded
        if len({build.ACCUMULATIONS.get(one or "") for one in used}) == 1
        if scope.sharing([buffer.name]) & outer.keys() == {buffer.name}
    }


def summed(
    loop: For, totals: Mapping[Buffer, str], into: Mapping[Buffer, Load], names: Renamer
) -> Body:
    """A thread loop whose threads each keep their own totals, and then add them up `into`."""
    count, other = build.integer_of(loop.upper) or 1, names.var("thread")
    private = walk.Substitution({}, {total.name: names.name(total.name) for total in totals})
    allocs: list[Stmt] = []
    starts: list[Stmt] = []
    ends: list[Stmt] = []
    sums: list[Stmt] = []
    for total, how in totals.items():
        own, target = private.buffer(total), into[total]
        kept = Buffer(names.name("kept"), total.dtype, (Const(count),), space="register")
        allocs.append(Alloc(kept))
        starts += [Alloc(own), Store(own, (), build.identity(how, total.dtype))]
        ends.append(Store(kept, (loop.var,), Load(own)))
        sums.append(Store(target.buffer, target.index, Load(kept, (other,)), how, "block"))
    work = replace(loop, body=(*starts, *private.body(loop.body), *ends))
    return (*allocs, work, over_threads(other, count, sums)) if totals else (loop,)


def with_atomics(body: Body, shared: Collection[str], device: Device) -> Body:
    """Refuses if the device cannot accumulate into those buffers atomically."""

    def rule(stmt: Stmt) -> Body:
        if not isinstance(stmt, Store) or not stmt.accumulate or stmt.buffer.name not in shared:
            return (stmt,)
        if not has_atomics(stmt.accumulate, stmt.buffer.dtype, device):
            raise Refusal(f"the device cannot update {stmt.buffer.dtype} atomically")
        return (replace(stmt, collective="atomic"),)

    return walk.rewrite_statements(body, rule)


def in_turns(loop: For, first: Expr, step: Expr, names: Renamer) -> For:
    """The loop's iterations `first`, `first + step` and so on, counted from its lower bound."""
    turn = names.var("turn")
    count = build.ceildiv(build.sub(extent(loop), first), step)
    counter = Let(loop.var, build.add(loop.lower, first, build.mul(turn, step)))
    return For(turn, ZERO, count, (counter, *loop.body), span=loop.span)


def spilled(
    body: Body, chosen: Sequence[Buffer], owners: Sequence[For], side_by_side: bool, names: Renamer
) -> tuple[Body, Body]:
    """`Alloc`s for the host, with a part for each iteration of `owners`, and the body on them.

    With `side_by_side`, neighbouring iterations' elements are neighbours in memory.
    """
    loops = (*owners, *loops_in(body))
    ranges: dict[Var, tuple[Expr, Expr]] = {loop.var: (loop.lower, loop.upper) for loop in loops}
    local = set(binders(body))
    counts = tuple(build.maximum(extent(loop), 0) for loop in owners)
    own = tuple(build.sub(loop.var, loop.lower) for loop in owners)

    def joined(inner: tuple[Expr, ...], outer: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return inner + outer if side_by_side else outer + inner

    allocs = []
    for old in dict.fromkeys(chosen):
        sizes = [most for size in old.shape if (most := hull(size, ranges, upper=True))]
        if len(sizes) < len(old.shape) or walk.loads(*sizes) or walk.variables(*sizes) & local:
            raise Refusal(f"the size of {old.name} is not known beforehand")
        shape = joined(tuple(build.maximum(size, 0) for size in sizes), counts)
        allocs.append(Alloc(new := Buffer(names.name(old.name), old.dtype, shape)))
        body = walk.rewrite_statements(body, lambda s: () if s == Alloc(old) else (s,))  # noqa: B023
        body = relocated(body, old, new, lambda index: joined(index, own))
    return tuple(allocs), body
