"""Setting apart a product that temporaries tie to the other statements of its loops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.bounds import hull
from tuner.transforms.distribution import distribute
from tuner.transforms.expr import ITEMSIZE, ZERO, Buffer, Expr
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt, Store
from tuner.transforms.loops import (
    Changing,
    checks,
    depth,
    exposed_buffers,
    extent,
    obstacle,
    relocated,
)
from tuner.transforms.machine import Machine
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested, scoped
from tuner.transforms.steps.neighbours import definition, is_private

_ROOM = 64
"""How many times the size of L2 the temporaries may grow to."""

Take = Callable[[Body, Stmt, Body, Scope], tuple[Body, Body] | None]
"""From a statement and those before and after it: all that is then done, and all that remains."""


def rewrite_products(
    body: Body, scope: Scope, take: Take, machine: Machine, names: Renamer, isolate: bool = True
) -> Body:
    """Offers `take` each statement from the outside in, then what can be isolated from loops."""

    def block(stmts: Body, here: Scope, isolate: bool = isolate) -> Body:
        return rewrite_products(stmts, here, take, machine, names, isolate)

    done: Body = ()
    while body:
        stmt, body = body[0], body[1:]
        if taken := take(done, stmt, body, scope):
            done, body = taken
        elif (changed := map_nested(stmt, scope, block)) != stmt:
            done += (changed,)
        elif isolate and isinstance(stmt, For) and _may_hold_product(stmt):
            before, loop = _with_own_scratch(done, stmt, body, scope)
            pieces = _isolated(loop, scope, machine, names)
            rewritten = block(pieces, scope, isolate=False)
            done = (*done, stmt) if rewritten == pieces else before + rewritten
        else:
            done += (stmt,)
        scope = scope.after(stmt)
    return done


def _may_hold_product(loop: For) -> bool:
    inside = walk.statements(loop.body)
    if depth((loop,)) < 3 or not any(isinstance(s, Store) and s.accumulate for s in inside):
        return False
    return _is_plain(loop) and not checks(loop.body) and not obstacle(loop.body)


def _with_own_scratch(before: Body, loop: For, after: Body, scope: Scope) -> tuple[Body, For]:
    """Moves into the loop the arrays that only it uses, and that each iteration first fills."""
    for alloc in [stmt for stmt in before if isinstance(stmt, Alloc)]:
        buffer = alloc.buffer
        first = next((stmt for stmt in loop.body if buffer.name in walk.free([stmt])), None)
        fill = first and definition(first, scope)
        if not fill or fill.buffer != buffer or buffer.name in walk.read([fill]):
            continue
        if is_private(buffer, before, after, scope) and not walk.loads(*buffer.shape):
            before = tuple(stmt for stmt in before if stmt != alloc)
            loop = replace(loop, body=(alloc, *loop.body))
    return before, loop


def _isolated(loop: For, scope: Scope, machine: Machine, names: Renamer) -> Body:
    """`for i: t = x[i] @ B; use(t)` becomes `for i: T[i] = x[i] @ B` and `for i: use(T[i])`.

    That is done for as many iterations at a time as there is room for. It gives nothing if the
    loop does not come apart.
    """
    body = tuple(
        new
        for stmt, here in scoped(loop.body, scope.inside(loop))
        for new in (_opened(stmt, here, names) if isinstance(stmt, For) else (stmt,))
    )
    loop = replace(loop, body=body)
    sizes = [
        build.mul(build.product(shape), ITEMSIZE[buffer.dtype])
        for buffer, shape in _expandable(loop, scope).items()
    ]
    if not sizes:
        pieces = _opened(loop, scope, names)
        return pieces if len(pieces) > 1 else ()
    height, number, first, stop = map(names.var, ("height", "batch", "first", "stop"))
    room = build.floordiv(_ROOM * machine.l2, build.maximum(build.add(*sizes), 1))
    batches = For(number, ZERO, build.ceildiv(extent(loop), height), (), span=loop.span)
    # The maximum changes nothing, but lets later proofs see that `first` is in range.
    begin = build.maximum(build.add(loop.lower, build.mul(number, height)), loop.lower)
    lets = Let(first, begin), Let(stop, build.minimum(build.add(first, height), loop.upper))
    here = scope.inside(batches).after(lets[0]).after(lets[1])
    pieces = _opened(replace(loop, lower=first, upper=stop), here, names)
    if sum(isinstance(piece, For) for piece in pieces) < 2:
        return ()
    return Let(height, build.maximum(room, 1)), replace(batches, body=(*lets, *pieces))


def _is_plain(loop: For) -> bool:
    return loop.kind == "serial" and bool(loop.axis) and not walk.loads(loop.lower, loop.upper)


def _opened(loop: For, scope: Scope, names: Renamer) -> Body:
    """The loop distributed, once each iteration has its own part of each temporary."""
    if not _is_plain(loop):
        return (loop,)
    allocs: list[Stmt] = []
    body, at = loop.body, build.sub(loop.var, loop.lower)
    for buffer, shape in _expandable(loop, scope).items():
        wide = Buffer(buffer.name, buffer.dtype, (scope.facts.maximum(extent(loop), ZERO), *shape))
        allocs.append(Alloc(wide))
        others = tuple(stmt for stmt in body if stmt != Alloc(buffer))
        body = relocated(others, buffer, wide, lambda index: (at, *index))
    pieces = distribute(replace(loop, body=body), scope, names)
    if len(pieces) == 1:
        return (loop,)
    labelled = (replace(one, axis=names.name(loop.axis)) for one in pieces if isinstance(one, For))
    return (*allocs, *labelled)


def _expandable(loop: For, scope: Scope) -> dict[Buffer, tuple[Expr, ...]]:
    """The temporaries of the loop's body, each with a shape that is enough for any iteration."""
    exposed = exposed_buffers(loop.body, scope.overlaps)
    changing, ranges = Changing.within((loop,), scope), {loop.var: (loop.lower, loop.upper)}
    found = {}
    for buffer in (stmt.buffer for stmt in loop.body if isinstance(stmt, Alloc)):
        shape = [most for size in buffer.shape if (most := hull(size, ranges, upper=True))]
        steady = len(shape) == len(buffer.shape) and not changing.affects(*shape)
        if steady and buffer.name not in exposed:
            found[buffer] = tuple(scope.facts.maximum(size, ZERO) for size in shape)
    return found
