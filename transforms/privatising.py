"""Giving each iteration its own copy of a scratch array or scalar that it writes before reading."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import POINTER, ZERO, Buffer, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, If, Stmt, Store
from tuner.transforms.loops import (
    Changing,
    Refusal,
    addressed,
    band,
    checks,
    coefficient,
    elements,
    exposed_buffers,
    has_loops,
    obstacle,
    relocated,
    wrapped,
)
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested, nested, scoped

Box: TypeAlias = tuple[tuple[Expr, Expr], ...]
"""The elements within a range, which may be empty, in each dimension."""

_MOST_BOXES = 16


def privatise(body: Body, scope: Scope, names: Renamer) -> Body:
    """Moves scratch storage into the loops that nothing else keeps in order.

    If its values may be used afterwards, the last iteration copies them back.
    """
    allocated = {s.buffer.name for s in walk.statements(body) if isinstance(s, Alloc)}
    hidden = allocated - addressed(body)

    def block(stmts: Body, here: Scope) -> Body:
        return tuple(statement(stmt, at) for stmt, at in scoped(stmts, here))

    def statement(stmt: Stmt, here: Scope) -> Stmt:
        if isinstance(stmt, For) and has_loops(stmt.body) and not obstacle(stmt.body):
            loops = _rectangle(stmt)
            inside = here
            for loop in loops:
                inside = inside.inside(loop)
            scratch = dict(_scratch(loops[-1], inside, allocated))
            if scratch:
                dead = {b for b in scratch if b.name in hidden and _is_confined(b, stmt, body)}
                stmt = _with_private(loops, scratch, dead, here, inside, names)
        return map_nested(stmt, here, block)

    return block(body, scope)


def reads_only_its_own(buffer: Buffer, body: Body, scope: Scope) -> bool:
    """Whether the statements read no element of the buffer that they have not written."""
    try:
        _written(buffer, body, [], scope)
    except Refusal:
        return False
    return True


def _rectangle(loop: For) -> list[For]:
    """The loop, and those perfectly nested in it that hold loops and have fixed bounds."""
    found = [loop]
    for inner in band(loop)[1:]:
        steering = walk.variables(inner.lower, inner.upper) & {outer.var for outer in found}
        if steering or walk.loads(inner.lower, inner.upper) or not has_loops(inner.body):
            break
        found.append(inner)
    return found


def _is_confined(buffer: Buffer, loop: For, program: Body) -> bool:
    def uses(body: Body) -> int:
        return sum(one.buffer.name == buffer.name for one in elements(body))

    return uses((loop,)) == uses(program)


def _scratch(loop: For, inside: Scope, allocated: set[str]) -> Iterator[tuple[Buffer, list[Box]]]:
    """The buffers of which each iteration reads only what it wrote, and what it surely writes."""
    stores = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Store)]
    outside, exposed = walk.free([loop]), exposed_buffers(loop.body, inside.overlaps)
    own = {store.buffer for store in stores if loop.var in walk.variables(*store.index)}
    for buffer in dict.fromkeys(store.buffer for store in stores):
        if buffer in own or buffer.name not in outside or buffer.name in exposed:
            continue
        # A caller can see how far a failed call got with an argument.
        if buffer.dtype == POINTER or (buffer.name not in allocated and checks(loop.body)):
            continue
        try:
            yield buffer, _written(buffer, loop.body, [], inside)
        except Refusal:
            continue


def _with_private(
    loops: list[For],
    scratch: dict[Buffer, list[Box]],
    dead: set[Buffer],
    scope: Scope,
    inside: Scope,
    names: Renamer,
) -> For:
    """The nest with private copies, if that frees its outer loop, and else as it is."""
    outer, body = loops[0], loops[-1].body
    last = build.all_of(*(build.equal(loop.var, build.sub(loop.upper, 1)) for loop in loops))
    for buffer, boxes in scratch.items():
        everything = tuple((ZERO, size) for size in buffer.shape)
        whole = any(_holds(box, everything, inside) for box in boxes)
        if buffer not in dead and (walk.loads(last) or not whole):
            continue
        private = Buffer(names.name(buffer.name), buffer.dtype, buffer.shape)
        body = (Alloc(private, span=outer.span), *relocated(body, buffer, private, lambda at: at))
        if buffer not in dead:
            each = [For(names.var("i"), ZERO, size, (), span=outer.span) for size in buffer.shape]
            index = tuple(loop.var for loop in each)
            copy = Store(buffer, index, Load(private, index), span=outer.span)
            body += (If(last, wrapped(each, (copy,)), span=outer.span),)
    (changed,) = wrapped(loops, body)
    assert isinstance(changed, For)
    freed = dependences.kind(changed, scope) != "serial"
    return changed if freed else outer


def _written(
    buffer: Buffer, body: Body, boxes: list[Box], scope: Scope, check: bool = True
) -> list[Box]:
    """What has surely been written after the statements. Refuses a read of anything else."""
    for stmt, here in scoped(body, scope):
        if buffer.name not in walk.free([stmt]):
            continue
        reads = [one.index for one in walk.loads(*walk.expressions(stmt)) if one.buffer == buffer]
        if isinstance(stmt, Store) and stmt.buffer == buffer:
            reads += [stmt.index] if stmt.accumulate else []
        for index in reads if check else ():
            if not any(_holds(box, _point(index), here) for box in boxes):
                raise Refusal(f"{buffer.name} may be read before it is written")
        if isinstance(stmt, Store) and stmt.buffer == buffer and not walk.loads(*stmt.index):
            boxes = _joined(boxes, [_point(stmt.index)], here)
        elif isinstance(stmt, For):
            boxes = _through(buffer, stmt, boxes, here, check)
        elif isinstance(stmt, If):
            then, otherwise = (
                _written(buffer, b, boxes, at, check) for b, at in nested(stmt, here)
            )
            boxes = _joined(boxes, [box for box in then if box in otherwise], here)
        elif check:
            for inner, at in nested(stmt, here):
                _written(buffer, inner, boxes, at)
    return boxes


def _through(buffer: Buffer, loop: For, boxes: list[Box], scope: Scope, check: bool) -> list[Box]:
    inside, local = scope.inside(loop), Changing.within(loop.body, scope)
    each = _written(buffer, loop.body, [], inside, check=False)
    steady = not walk.loads(loop.lower, loop.upper)
    each = [box for box in each if steady and not local.affects(*sum(box, ()))]

    def until(stop: Expr) -> list[Box]:
        return [swept for box in each if (swept := _swept(box, loop, stop)) is not None]

    if check:
        _written(buffer, loop.body, _joined(boxes, until(loop.var), inside), inside)
    return _joined(boxes, until(loop.upper), scope)


def _swept(box: Box, loop: For, stop: Expr) -> Box | None:
    """All that a box covers as the counter goes up to `stop`, if it moves by one in one way."""
    moving = [k for k, ends in enumerate(box) if loop.var in walk.variables(*ends)]
    if len(moving) != 1:
        return None
    (k,) = moving
    (low, high), slope = box[k], coefficient(box[k][0], loop.var)
    if slope not in (1, -1) or build.sub(high, low) != build.const(1):
        return None
    ends: list[dict[Var, Expr]] = [{loop.var: loop.lower}, {loop.var: build.sub(stop, 1)}]
    first, last = ends[::slope]
    return (*box[:k], (walk.substitute(low, first), walk.substitute(high, last)), *box[k + 1 :])


def _point(index: tuple[Expr, ...]) -> Box:
    return tuple((at, build.add(at, 1)) for at in index)


def _holds(outer: Box, inner: Box, scope: Scope) -> bool:
    at_most = scope.facts.at_most
    return all(at_most(a, c) and at_most(d, b) for (a, b), (c, d) in zip(outer, inner, strict=True))


def _joined(boxes: list[Box], new: list[Box], scope: Scope) -> list[Box]:
    """The boxes of both lists, and those made of a new one and an old one that it touches."""
    found = [*boxes, *new]
    for old in boxes:
        for box in new:
            differing = [k for k, ends in enumerate(box) if ends != old[k]]
            if len(differing) == 1:
                (k,) = differing
                for (a, b), (c, d) in ((old[k], box[k]), (box[k], old[k])):
                    if scope.facts.at_most(c, b) and scope.facts.at_most(a, c):
                        found.append((*box[:k], (a, d), *box[k + 1 :]))
    return list(dict.fromkeys(found))[-_MOST_BOXES:]
