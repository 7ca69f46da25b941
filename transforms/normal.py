"""The normal form, in which one computation looks the same however it was written."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.contraction import contract
from tuner.transforms.distribution import distribute
from tuner.transforms.expansion import expanded, inlined
from tuner.transforms.expr import ZERO, Expr, Load, Var
from tuner.transforms.fusion import fuse
from tuner.transforms.ir import Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import (
    Changing,
    Refusal,
    coefficient,
    elements,
    has_loops,
    is_tiny,
    obstacle,
    rebased,
)
from tuner.transforms.permutation import swap
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope, map_nested, scoped
from tuner.transforms.strides import FAR, jump_cost, step_cost, stride_costs
from tuner.transforms.turning import turned


def shifted(body: Body, around: frozenset[Var] = frozenset()) -> Body:
    """`for i in range(n): a[i + 1] = ...` becomes `for i in range(1, n + 1): a[i] = ...`."""
    result = []
    for stmt in body:
        inside = around
        if isinstance(stmt, For):
            offset, inside = _offset(stmt, around), around | {stmt.var}
            stmt = stmt if offset == ZERO else rebased(stmt, stmt.var, offset)
        result.append(walk.map_bodies(stmt, lambda inner: shifted(inner, inside)))  # noqa: B023
    return tuple(result)


def _offset(loop: For, around: frozenset[Var]) -> Expr:
    """What the main subscript adds to the counter: that of the first store, or else load."""
    local = {thing.name for thing in binders(loop.body)}
    # Following another counter would make a rectangle into a parallelogram.
    barred = local | {var.name for var in around - walk.variables(loop.lower, loop.upper)}
    for element in sorted(elements(loop.body), key=lambda one: not isinstance(one, Store)):
        for subscript in () if element.buffer.name in local else element.index:
            if coefficient(subscript, loop.var) == 1:
                offset = build.sub(subscript, loop.var)
                names = {var.name for var in walk.variables(offset)}
                if not names & barred and not walk.loads(offset):
                    return offset
    return ZERO


def normalised(body: Body, scope: Scope, names: Renamer) -> Body:
    """The loops distributed as far as they can be, and ordered for the smallest strides."""
    return _ordered(_distributed(body, scope, names), scope)


def _distributed(body: Body, scope: Scope, names: Renamer) -> Body:
    result: list[Stmt] = []
    for stmt, here in scoped(body, scope):
        stmt = map_nested(stmt, here, lambda inner, at: _distributed(inner, at, names))
        if not isinstance(stmt, For):
            result.append(stmt)
            continue
        for piece in (stmt,) if dependences.is_sweep(stmt, here) else distribute(stmt, here, names):
            assert isinstance(piece, For)
            result += _around_pivot(piece, here, names) or _by_rows(piece, here, names)
    return tuple(result)


def _around_pivot(loop: For, scope: Scope, names: Renamer) -> Body:
    """`for j: a[j] = f(a[k])` is cut before and after `k`, if only that keeps it in order."""
    if has_loops(loop.body) or is_tiny(loop) or walk.loads(loop.lower, loop.upper):
        return ()
    found, changing = elements(loop.body), Changing.within((loop,), scope)
    pivots = (
        at
        for store, load in itertools.product(found, found)
        if isinstance(store, Store) and isinstance(load, Load) and store.buffer == load.buffer
        for own, at in zip(store.index, load.index, strict=True)
        if own == loop.var and not walk.loads(at) and not changing.affects(at)
    )
    pivot = next(pivots, None)
    if pivot is None or dependences.kind(loop, scope) != "serial":
        return ()
    if not scope.facts.at_most(loop.lower, pivot):
        return ()
    below = replace(loop, upper=scope.facts.minimum(loop.upper, pivot))
    above = replace(loop, lower=build.add(pivot, 1))
    if any(dependences.kind(part, scope) == "serial" for part in (below, above)):
        return ()
    at = If(build.less(pivot, loop.upper), names.copy(loop.body, {loop.var: pivot}), span=loop.span)
    return below, at, *names.copy((above,))


def _by_rows(loop: For, scope: Scope, names: Renamer) -> Body:
    """`for j: t = 0; for k: t += a[k, j]; F(t)` becomes `t[:] = 0; for k: for j: ...; for j: F`.

    If `F` feeds later sums, the nest is turned instead. A loop that gains nothing stays as it is.
    """
    if len(loop.body) < 2 or not _column_walks(loop) or obstacle(loop.body):
        return (loop,)
    plain = replace(loop, body=inlined(loop.body, scope))
    used = walk.free(plain.body[position] for position in _column_walks(plain))
    scalars = {name for name, one in used.items() if isinstance(one, Var) or not one.shape}
    try:
        allocs, wide = expanded(plain, scalars, scope, names)
    except Refusal:
        return (loop,)
    pieces = distribute(wide, scope, names)
    changed = tuple(new for piece in pieces for new in _exchanged(piece, scope, names))
    return (loop,) if changed == pieces else allocs + changed


def _column_walks(loop: For) -> list[int]:
    """The positions of the inner loops that leap through memory where this loop would not."""
    if is_tiny(loop) or walk.loads(loop.lower, loop.upper):
        return []
    return [
        position
        for position, inner in enumerate(loop.body)
        if isinstance(inner, For) and not is_tiny(inner) and not has_loops(inner.body)
        if jump_cost(inner.body, loop.var) == 0 and _leaps(inner)
    ]


def _leaps(loop: For) -> bool:
    return any(step_cost(one.buffer, one.index, loop.var) >= FAR for one in elements(loop.body))


def _exchanged(loop: Stmt, scope: Scope, names: Renamer) -> Body:
    assert isinstance(loop, For)
    for position in _column_walks(loop):
        with suppress(Refusal):
            if len(loop.body) == 1:
                return (swap(loop, scope),)
            return turned(loop, position, scope, names)
    return (loop,)


def _ordered(body: Body, scope: Scope) -> Body:
    """An insertion sort: each loop sinks into the sorted loops below it as far as it should."""
    result = []
    for stmt, here in scoped(body, scope):
        stmt = map_nested(stmt, here, _ordered)
        result.append(_sunk(stmt, here) if isinstance(stmt, For) else stmt)
    return tuple(result)


def _sunk(loop: For, scope: Scope) -> For:
    whole = _as_one_nest(loop, scope)
    if len(whole.body) != 1 or not isinstance(inner := whole.body[0], For):
        return loop
    own, other = stride_costs(inner.body, loop.var), stride_costs(inner.body, inner.var)
    # A loop that moves through no memory only repeats, and repeats best on the outside.
    if own[0] == 0 or own >= other:
        return loop
    try:
        swapped = swap(whole, scope)
    except Refusal:
        return loop
    (below,) = swapped.body
    assert isinstance(below, For)
    return replace(swapped, body=(_sunk(below, scope.inside(swapped)),))


def _as_one_nest(loop: For, scope: Scope) -> For:
    """The passes of `for k: a[:, k] = ...; b[:, k] = ...` fused, so that `k` can go inside them."""
    passes = [stmt for stmt in loop.body if isinstance(stmt, For)]
    stores = (one for one in elements(loop.body) if isinstance(one, Store))
    along = any(step_cost(one.buffer, one.index, loop.var) == 1 for one in stores)
    if len(loop.body) < 2 or not passes or not along:
        return loop
    inside = scope.inside(loop)
    if any(dependences.kind(one, inside) != "parallel" for one in passes):
        return loop
    *lets, inner = contract(fuse(loop.body, inside, 1), inside)
    if not isinstance(inner, For) or not all(isinstance(stmt, Let) for stmt in lets):
        return loop
    stale = Changing.within((inner,), inside).affects(
        *(e for s in lets for e in walk.expressions(s))
    )
    if stale or Changing.within(tuple(lets), inside).affects(inner.lower, inner.upper):
        return loop
    return replace(loop, body=(replace(inner, body=(*lets, *inner.body)),))
