"""Running the rows of a two-dimensional recurrence together, each a little behind the one above."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

from tuner.transforms import build, dependences, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expansion import expanded, inlined
from tuner.transforms.expr import ZERO, Const, Expr, Var
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt
from tuner.transforms.loops import (
    Changing,
    Refusal,
    checks,
    extent,
    has_loops,
    rebased,
    require_plain,
    retired,
)
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope

_SLOPES = (0, 1, 2)
"""How many columns ahead of itself an element may look in the row above."""
_STRETCH = 8
"""How many columns a row advances at a time, if it has vector work beside its recurrence."""
_HEIGHT = 32
"""How many rows a tile has at least."""


@dataclass(frozen=True, slots=True)
class Rows:
    """A serial loop whose body is `before`, the innermost loops `strands`, and `after`.

    The strands share one counter, the position. Nothing depends on a later position, whether in
    its own row or in one above. `chains` says which of them are recurrences.
    """

    loop: For
    before: Body
    strands: tuple[For, ...]
    after: Body
    chains: tuple[bool, ...]

    @staticmethod
    def of(loop: For, scope: Scope) -> Rows:
        before, strands, after = _parted(loop, scope)
        inside = scope.inside(loop)
        chains = tuple(dependences.kind(strand, inside) == "serial" for strand in strands)
        if not any(chains) or dependences.kind(loop, scope) != "serial":
            raise Refusal(f"loop {loop.var.name} is no recurrence in two dimensions")
        first, changing = strands[0], Changing.within((loop,), scope)
        offsets = [build.sub(first.lower, strand.lower) for strand in strands]
        if changing.affects(*offsets):
            raise Refusal(f"the loops in loop {loop.var.name} start at unrelated places")
        refusal = None
        for slope in _SLOPES:
            moved = (build.add(offset, build.mul(loop.var, slope)) for offset in offsets)
            aligned = tuple(map(rebased, strands, [first.var] * len(strands), moved))
            rows = Rows(loop, before, aligned, after, chains)
            if (refusal := dependences.binding(rows.overtaken(scope))) is None:
                return rows
        raise Refusal(f"skewing loop {loop.var.name} would reverse {refusal}")

    def holding(self, *parts: Stmt) -> Body:
        """The loop around some of its statements, with the locals that they need."""
        allocs = (stmt for stmt in self.before if isinstance(stmt, Alloc) and stmt not in parts)
        return (replace(self.loop, body=(*allocs, *parts)),)

    def overtaken(self, scope: Scope) -> Iterator[dependences.Dependence]:
        """The dependences that would be reversed if all rows advanced together."""
        row, position = self.loop.var, self.strands[0].var
        middle = self.holding(*self.strands)
        yield from dependences.between(middle, middle, {row: "<", position: ">"}, scope)
        for count, strand in enumerate(self.strands[1:], 1):
            earlier, later = self.holding(*self.strands[:count]), self.holding(strand)
            yield from dependences.between(earlier, later, {row: "=", position: ">"}, scope)
        rest = self.holding(*self.strands, *self.after)
        yield from dependences.between(rest, self.holding(*self.before), {row: "<"}, scope)
        yield from dependences.between(self.holding(*self.after), middle, {row: "<"}, scope)

    def clipped(self, start: Expr | None, stop: Expr | None, names: Renamer) -> Body:
        """Copies of the strands for the positions from `start` to `stop`."""
        parts = (
            replace(
                strand,
                lower=strand.lower if start is None else build.maximum(strand.lower, start),
                upper=strand.upper if stop is None else build.minimum(strand.upper, stop),
            )
            for strand in self.strands
        )
        return tuple(stmt for part in parts for stmt in names.copy((part,)))

    def limits(self, rows: For, lag: Expr, widest: bool) -> tuple[Expr, Expr]:
        """The positions, plus `lag`, that any of the rows reach or else that all of them do."""
        ranges = {rows.var: (rows.lower, rows.upper)}
        lowers = [hull(build.add(one.lower, lag), ranges, not widest) for one in self.strands]
        uppers = [hull(build.add(one.upper, lag), ranges, widest) for one in self.strands]
        if None in lowers or None in uppers:
            raise Refusal(f"the rows of loop {rows.var.name} have no known bounds")
        low, high = (build.minimum, build.maximum) if widest else (build.maximum, build.minimum)
        return reduce(low, filter(None, lowers)), reduce(high, filter(None, uppers))


def _parted(loop: For, scope: Scope) -> tuple[Body, tuple[For, ...], Body]:
    require_plain(loop)
    body = inlined(loop.body, scope)
    places = [k for k, stmt in enumerate(body) if has_loops([stmt])]
    if not places or loop.kind != "serial" or checks(body):
        raise Refusal(f"loop {loop.var.name} has no rows to skew")
    middle = body[places[0] : places[-1] + 1]
    strands = tuple(stmt for stmt in middle if isinstance(stmt, For))
    names = tuple(stmt for stmt in middle if not isinstance(stmt, For))
    bounds = [bound for one in (loop, *strands) for bound in (one.lower, one.upper)]
    local = Changing.within(body, scope)
    if any(has_loops(strand.body) for strand in strands) or walk.loads(*bounds):
        raise Refusal(f"loop {loop.var.name} holds deeper or irregular loops")
    if local.affects(*bounds) or not all(map(_only_names, names)):
        raise Refusal(f"there is other work between the loops of loop {loop.var.name}")
    return body[: places[0]] + names, strands, body[places[-1] + 1 :]


def _only_names(stmt: Stmt) -> bool:
    return isinstance(stmt, Alloc | Let) and not walk.loads(*walk.expressions(stmt))


def _lasting(
    rows: Rows, loop: For, count: Expr | None, arrays: bool, scope: Scope, names: Renamer
) -> tuple[Body, Rows]:
    """The rows of `loop`, with locals that outlast them, and the definitions of those."""
    shared: list[Stmt] = []
    own: list[Stmt] = []
    for stmt in rows.before:
        varying = Changing.within((replace(loop, body=tuple(own)),), scope)
        steady = isinstance(stmt, Let) and _only_names(stmt) and not varying.affects(stmt.value)
        (shared if steady else own).append(stmt)
    things = filter(None, map(walk.defined, own))
    chosen = {one.name for one in things if arrays or isinstance(one, Var) or not one.shape}
    whole = replace(loop, body=(*own, *rows.strands, *rows.after))
    allocs, wide = expanded(whole, chosen, scope, names, count)
    stop = len(wide.body) - len(rows.after)
    start = stop - len(rows.strands)
    strands = tuple(stmt for stmt in wide.body[start:stop] if isinstance(stmt, For))
    return (*shared, *allocs), Rows(wide, wide.body[:start], strands, wide.body[stop:], rows.chains)


def jammed(rows: Rows, count: int, scope: Scope, names: Renamer, width: int = 0) -> Body:
    """`count` rows at a time. They take short turns, so that their delays overlap.

    A `width` that no row exceeds lets the work be estimated.
    """
    outer, group = rows.loop, names.var("group")
    first = build.add(outer.lower, build.mul(group, count))
    full = replace(outer, lower=first, upper=build.add(first, count), axis="")
    some = replace(full, upper=build.minimum(full.upper, outer.upper))
    definitions, rows = _lasting(rows, some, Const(count), True, scope, names)
    stretch = 1 if all(rows.chains) else _STRETCH
    lag = build.mul(build.sub(outer.var, first), stretch)
    start, stop = rows.limits(full, lag, widest=False)
    steps, step = names.var("steps"), names.var("step")
    possible = build.maximum(build.floordiv(build.sub(stop, start), stretch), 0)
    counted = Let(steps, build.select(build.less_equal(full.upper, outer.upper), possible, ZERO))

    def reached(number: Expr) -> Expr:
        return build.sub(build.add(start, build.mul(number, stretch)), lag)

    def edge(*body: Stmt) -> Body:
        return retired(names.copy((replace(some, body=body),)))

    together = _together(rows, full, reached(step), stretch, names)
    body = (
        *definitions,
        counted,
        *edge(*rows.before, *rows.clipped(None, reached(ZERO), names)),
        For(
            step,
            ZERO,
            build.minimum(steps, width // stretch) if width else steps,
            together,
            span=outer.span,
        ),
        *edge(*rows.clipped(reached(steps), None, names), *rows.after),
    )
    return (For(group, ZERO, build.ceildiv(extent(outer), count), body, span=outer.span),)


def _together(rows: Rows, group: For, start: Expr, stretch: int, names: Renamer) -> Body:
    """One stretch, from `start`, of each row in the group. They do not depend on each other."""
    result: list[Stmt] = []
    for strand, is_chain in zip(rows.strands, rows.chains, strict=True):
        column = names.var("column")
        body = names.copy(strand.body, {strand.var: build.add(start, column)})
        loop = replace(strand, var=column, lower=ZERO, upper=Const(stretch), body=body)
        if stretch == 1:
            numbers = range(build.integer_of(extent(group)) or 0)
            copies = (names.copy(body, {group.var: build.add(group.lower, k)}) for k in numbers)
            result.append(replace(loop, body=sum(copies, ()), axis=""))
        else:
            # Short chains, one after another, keep to registers and overlap in the processor.
            loop = replace(loop, kind="unrolled", axis="") if is_chain else loop
            result += names.copy((replace(group, body=(loop,)),))
    return tuple(result)


def by_diagonals(rows: Rows, count: int, width: int, scope: Scope, names: Renamer) -> Body:
    """Tiles of `width` columns, with those on one anti-diagonal shared among threads."""
    _require_tiles_apart(rows, scope)
    definitions, rows = _lasting(rows, rows.loop, None, False, scope, names)
    outer, height = rows.loop, count * -(-_HEIGHT // count)
    arrays = tuple(stmt for stmt in rows.before if isinstance(stmt, Alloc))
    left, right = rows.limits(outer, ZERO, widest=True)
    down, across = (
        build.ceildiv(extent(outer), height),
        build.ceildiv(build.sub(right, left), width),
    )
    diagonal, tile = names.var("diagonal"), names.var("tile")
    top = build.add(outer.lower, build.mul(tile, height))
    start = build.add(left, build.mul(build.sub(diagonal, tile), width))
    band = replace(outer, lower=top, upper=build.minimum(build.add(top, height), outer.upper))
    within = tuple(rebased(strand, strand.var, build.sub(ZERO, start)) for strand in rows.strands)
    clipped = replace(rows, strands=within).clipped(ZERO, Const(width), names)
    strands = tuple(stmt for stmt in clipped if isinstance(stmt, For))
    body = retired((replace(band, body=(*arrays, *strands)),))
    if count > 1:
        body = jammed(Rows(band, arrays, strands, (), rows.chains), count, scope, names, width)
    first = build.maximum(build.sub(build.add(diagonal, 1), across), 0)
    tiles = For(tile, first, build.minimum(build.add(diagonal, 1), down), body, "dynamic")
    diagonals = For(diagonal, ZERO, build.add(down, across, -1), (replace(tiles, span=outer.span),))

    def alone(work: Body) -> Body:
        return retired(names.copy((replace(outer, body=work),))) if work else ()

    before = tuple(stmt for stmt in rows.before if stmt not in arrays)
    return (*definitions, *alone(before), replace(diagonals, span=outer.span), *alone(rows.after))


def _require_tiles_apart(rows: Rows, scope: Scope) -> None:
    """No sum may be shared by tiles, and no row's own array may be carried from tile to tile."""
    if scope.threaded:
        raise Refusal(f"loop {rows.loop.var.name} is in a parallel loop")
    if dependence := next(rows.overtaken(scope), None):
        raise Refusal(f"the tiles would share {dependence}")
    allocs = [stmt for stmt in rows.before if isinstance(stmt, Alloc)]
    arrays = {stmt.buffer.name for stmt in allocs if stmt.buffer.shape}
    beside = walk.free(stmt for stmt in rows.before + rows.after if stmt not in allocs)
    middle, order = rows.holding(*rows.strands), {rows.strands[0].var: "<"}
    crossing = {found.first.buffer for found in dependences.between(middle, middle, order, scope)}
    if carried := arrays & (crossing | beside.keys()):
        raise Refusal(f"{min(carried)} would have to last from tile to tile")
