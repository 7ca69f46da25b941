"""Giving each iteration's locals an element of their own, so that a loop's body can be parted."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, Buffer, Expr, Load, Op
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt, Store
from tuner.transforms.loops import Changing, Refusal, exposed_buffers, extent, relocated
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope


def inlined(body: Body, scope: Scope, scaled: bool = False) -> Body:
    """The block without the `Let`s that only name a subscript, a little arithmetic, or an element
    that stays as it is.

    With `scaled`, the element may be multiplied by scalars.
    """
    result: list[Stmt] = []
    while body:
        stmt, body = body[0], body[1:]
        if isinstance(stmt, Let) and _may_repeat(stmt.value, body, scope, scaled):
            body = walk.Substitution({stmt.var: stmt.value}).body(body)
        else:
            result.append(stmt)
    return tuple(result)


def _may_repeat(value: Expr, body: Body, scope: Scope, scaled: bool) -> bool:
    cheap = not walk.loads(value) if value.dtype == INDEX else isinstance(value, Load)
    if value.dtype != INDEX and not walk.loads(value):
        names = [node.name for node in walk.subexpressions(value) if isinstance(node, Op)]
        cheap = len(names) <= 3 and set(names) <= {"negative", "multiply", "add", "subtract"}
    if scaled and value.dtype != INDEX and len(walk.loads(value)) == 1:
        nodes = walk.subexpressions(value)
        cheap = all(node.name in ("multiply", "negative") for node in nodes if isinstance(node, Op))
    return cheap and not Changing.within(body, scope).affects(value)


def expanded(
    loop: For, chosen: Collection[str], scope: Scope, names: Renamer, count: Expr | None = None
) -> tuple[Body, For]:
    """`for i: alloc t; S(t)` becomes `alloc t[n]` and `for i: S(t[i])`, for the chosen locals.

    `count` is an upper bound of the trip count to use for `n`. The loop's bounds must not load.
    """
    count = count or scope.facts.maximum(extent(loop), build.const(0))
    slot = build.sub(loop.var, loop.lower)
    changing, exposed = Changing.within((loop,), scope), exposed_buffers(loop.body, scope.overlaps)
    buffers = (thing for thing in binders(loop.body) if isinstance(thing, Buffer))
    sizing = walk.variables(*(size for buffer in buffers for size in walk.geometry(buffer)))
    allocs: list[Stmt] = []
    done: list[Stmt] = []
    rest = loop.body
    while rest:
        stmt, rest = rest[0], rest[1:]
        if isinstance(stmt, Let) and stmt.var.name in chosen:
            if stmt.var in sizing:
                raise Refusal(f"{stmt.var.name} is the size of an array, which cannot be a load")
            wide = Buffer(names.name(stmt.var.name), stmt.var.dtype, (count,))
            done.append(Store(wide, (slot,), stmt.value, span=stmt.span))
            rest = walk.Substitution({stmt.var: Load(wide, (slot,))}).body(rest)
        elif isinstance(stmt, Alloc) and stmt.buffer.name in chosen:
            old = stmt.buffer
            if old.name in exposed or changing.affects(*old.shape):
                raise Refusal(f"{old.name} cannot outlive an iteration of loop {loop.var.name}")
            wide = Buffer(names.name(old.name), old.dtype, (count, *old.shape))
            rest = relocated(rest, old, wide, lambda index: (slot, *index))
        else:
            done.append(stmt)
            continue
        allocs.append(Alloc(wide, span=stmt.span))
    return tuple(allocs), replace(loop, body=tuple(done))
