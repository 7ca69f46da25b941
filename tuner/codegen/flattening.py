"""Rows that follow each other in memory run as one vector loop, with one remainder in all."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ONE, ZERO, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, Let, Overlaps, Store
from tuner.transforms.loops import TINY, coefficient, elements, extent
from tuner.transforms.renaming import binders
from tuner.transforms.scope import Scope


def flattened(rows: For, overlaps: Overlaps) -> Body | None:
    """`for i in (a, b): for j in (0, n): S(i, j)` becomes `for j in (0, (b - a) * n): S(a, j)`.

    Its subscripts run past the end of a row, so no analysis may follow. Nothing runs if `a >= b`.
    """
    if not rows.body or not isinstance(row := rows.body[-1], For) or row.kind != "vector":
        return None
    return None if isinstance(extent(row), Const) else _joined(rows, row, overlaps)


def rerolled(loop: For, overlaps: Overlaps) -> For:
    """A vector loop that treats the components of each point alike, as one over all components."""
    body, component = loop.body, Var(f"{loop.var.name}.component")
    for count in (count for count in range(2, TINY + 1) if body and len(body) % count == 0):
        size = len(body) // count
        in_turn = [body[k * size : (k + 1) * size] for k in range(count)]
        for first, *others in (in_turn, [body[k::count] for k in range(count)]):
            each = _moved(first, loop.var, component)
            if all(_is_copy(other, each, component, k + 1) for k, other in enumerate(others)):
                row = replace(loop, var=component, lower=ZERO, upper=Const(count), body=each)
                flat = _joined(replace(loop, body=(row,)), row, overlaps)
                if flat and isinstance(flat[0], For):
                    return flat[0]
    return loop


def _moved(body: Body, point: Var, offset: Expr) -> Body:
    """The statements, further on in the last subscript of all that moves with the point."""

    def move(index: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return (
            (*index[:-1], build.add(index[-1], offset))
            if point in walk.variables(*index)
            else index
        )

    body = walk.rewrite_expressions(
        body, lambda node: Load(node.buffer, move(node.index)) if isinstance(node, Load) else node
    )
    return tuple(replace(s, index=move(s.index)) if isinstance(s, Store) else s for s in body)


def _is_copy(body: Body, each: Body, component: Var, number: int) -> bool:
    """Whether these are the statements of that component, but for the names that they define."""
    ours, theirs = (list(filter(None, map(walk.defined, stmts))) for stmts in (each, body))
    if list(map(type, ours)) != list(map(type, theirs)):
        return False
    pairs = list(zip(ours, theirs, strict=True))
    values: dict[Var, Expr] = {a: b for a, b in pairs if isinstance(a, Var) and isinstance(b, Var)}
    names = {a.name: b.name for a, b in pairs}
    return walk.Substitution({**values, component: Const(number)}, names).body(each) == body


def _joined(rows: For, row: For, overlaps: Overlaps) -> Body | None:
    lets, bounds = rows.body[:-1], (rows.lower, rows.upper, row.lower, row.upper)
    if not all(isinstance(let, Let) and not walk.loads(let.value) for let in lets):
        return None
    if walk.loads(*bounds) or row.ahead:
        return None
    if rows.var.name in walk.free((*lets, replace(row, body=()))):
        return None
    if not _is_elementwise(rows, row, overlaps):
        return None
    count = build.mul(build.maximum(extent(rows), 0), build.maximum(extent(row), 0))
    body = walk.Substitution({rows.var: rows.lower}).body(row.body)
    return (*lets, replace(row, upper=build.add(row.lower, count), body=body))


def _is_elementwise(rows: For, row: For, overlaps: Overlaps) -> bool:
    """Whether the counters only move all accesses alike, and iterations share nothing written."""
    if not all(isinstance(stmt, Let | Alloc | Store) for stmt in row.body):
        return False
    local, counters = set(binders(row.body)), {rows.var, row.var}
    places = {Load(one.buffer, one.index) for one in elements(row.body) if one.buffer not in local}
    values = (stmt.value for stmt in row.body if isinstance(stmt, Let | Store))
    if any(counters & _outside(value) for value in values):
        return False
    if any(one.index for one in elements(row.body) if one.buffer in local):
        return False
    changed = walk.written(row.body)
    for place in places:
        if walk.loads(*place.index) or walk.variables(*place.index) & local:
            return False
        down, along = _step(place, rows.var), _step(place, row.var)
        if along not in (ZERO, ONE) or down != build.mul(along or ZERO, extent(row)):
            return False
        sharing = Scope(overlaps=overlaps).sharing([place.buffer.name])
        alone = all(other == place for other in places if other.buffer.name in sharing)
        if place.buffer.name in changed and not (alone and along == ONE):
            return False
    return True


def _outside(value: Expr) -> set[Var]:
    """The variables that a value uses other than in subscripts."""
    if isinstance(value, Load):
        return set()
    if isinstance(value, Var):
        return {value}
    return set().union(*map(_outside, walk.operands(value)))


def _step(place: Load, counter: Var) -> Expr | None:
    """How many elements further on the access is in the next iteration."""
    factors = [coefficient(subscript, counter) for subscript in place.index]
    if None in factors:
        return None
    strides = build.strides_of(place.buffer)
    return build.add(
        *(build.mul(s, factor or 0) for s, factor in zip(strides, factors, strict=True))
    )
