"""Running a few iterations of an outer loop side by side, one in each vector lane."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ZERO, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import (
    Changing,
    Refusal,
    addressed,
    elements,
    has_loops,
    loops_in,
    relocated,
)
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope
from tuner.transforms.strides import step_cost

LANE = "lane"
"""The axis of the loops made here, until the caller has vectorised them."""


def side_by_side(
    loop: For, first: Expr, count: Expr, width: int, scope: Scope, names: Renamer
) -> Body:
    """`count` independent iterations from `first` on, with the loop over them moved innermost.

    `count` is from 1 to `width`. A local that outlives a lane loop gets one element per lane.
    """
    lane = names.var("lane")
    body = names.copy(loop.body, {loop.var: build.add(first, lane)})
    if addressed(body):
        raise Refusal(f"loop {loop.var.name} takes the address of an array")
    template = For(lane, ZERO, count, (), axis=LANE, span=loop.span)
    return _Sinker(template, width, _varying(body, lane, scope), names).block(body)


def with_rows_copied(loop: For, scope: Scope, names: Renamer) -> For:
    """A row that one iteration reads many times is first copied to a local array.

    That array then gets its lanes innermost, so the row is gathered only once.
    """
    changing, inside = Changing.within(loop.body, scope), scope.inside(loop)
    copying: list[Stmt] = []
    copies: dict[Expr, Expr] = {}
    for repeat in loops_in(loop.body):
        for along in loops_in(repeat.body):
            others = Changing(changing.names - {along.var.name})
            if along.lower != ZERO or changing.affects(along.upper) or walk.loads(along.upper):
                continue
            for load in elements(along.body):
                if not isinstance(load, Load) or load in copies or others.affects(load):
                    continue
                moves = along.var in walk.variables(load) and not walk.loads(*load.index)
                is_far = step_cost(load.buffer, load.index, loop.var) > 1
                if moves and is_far and inside.inside(along).in_bounds(load.buffer, load.index):
                    size = inside.facts.maximum(along.upper, ZERO)
                    row = Buffer(names.name("row"), load.dtype, (size,))
                    fill = replace(along, body=(Store(row, (along.var,), load),), axis="")
                    copying += (Alloc(row, span=loop.span), *names.copy((fill,)))
                    copies[load] = Load(row, (along.var,))
    body = walk.rewrite_expressions(loop.body, lambda node: copies.get(node, node))
    return replace(loop, body=(*copying, *body))


def _varying(body: Body, lane: Var, scope: Scope) -> Changing:
    """What may differ from lane to lane."""
    allocated = (thing.name for thing in binders(body) if isinstance(thing, Buffer))
    varying = Changing(frozenset(scope.sharing(walk.written(body)).union(allocated, [lane.name])))
    for stmt in walk.statements(body):
        if isinstance(stmt, Let) and varying.affects(stmt.value):
            varying = Changing(varying.names | {stmt.var.name})
    return varying


def _definitions(body: Body) -> list[str | None]:
    return [thing.name if thing else None for thing in map(walk.defined, body)]


class _Sinker:
    def __init__(self, template: For, width: int, varying: Changing, names: Renamer) -> None:
        self._template, self._width, self._varying, self._names = template, width, varying, names

    def block(self, body: Body) -> Body:
        result: list[Stmt] = []
        while body:
            length = next((k for k, stmt in enumerate(body) if has_loops([stmt])), len(body))
            if length == 0:
                result.append(self._around(body[0]))
                body = body[1:]
            else:
                shared, run, body = self._widened(body[:length], body[length:])
                result += shared
                result += self._names.copy((replace(self._template, body=run),)) if run else ()
        return tuple(result)

    def _around(self, stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For | If) or self._varying.affects(*walk.expressions(stmt)):
            raise Refusal("an inner loop runs differently from one iteration to the next")
        return walk.map_bodies(stmt, self.block)

    def _widened(self, run: Body, rest: Body) -> tuple[Body, Body, Body]:
        """What goes before the lane loop, what goes in it, and the statements after it."""
        shared: list[Stmt] = []
        later, lane = walk.free(rest), self._template.var
        for name in filter(None, _definitions(run)):
            position = _definitions(run).index(name)
            stmt, head, tail = run[position], run[:position], run[position + 1 :]
            if isinstance(stmt, Let) and name not in self._varying.names:
                shared.append(stmt)
                run = head + tail
            elif isinstance(stmt, Let) and name in later:
                wide = self._wide(Buffer(name, stmt.var.dtype))
                shared.append(Alloc(wide, span=stmt.span))
                reading = walk.Substitution({stmt.var: Load(wide, (lane,))})
                store = Store(wide, (lane,), stmt.value, span=stmt.span)
                run, rest = (*head, store, *reading.body(tail)), reading.body(rest)
            elif isinstance(stmt, Alloc) and name in later:
                wide = self._wide(stmt.buffer)
                shared.append(replace(stmt, buffer=wide))
                run = relocated(head + tail, stmt.buffer, wide, lambda index: (*index, lane))
                rest = relocated(rest, stmt.buffer, wide, lambda index: (*index, lane))
        return tuple(shared), run, rest

    def _wide(self, buffer: Buffer) -> Buffer:
        if self._varying.affects(*buffer.shape):
            raise Refusal(f"the size of {buffer.name} differs from one iteration to the next")
        size = build.integer_of(build.product(buffer.shape))
        small = size is not None and size <= 16
        shape = (*buffer.shape, Const(self._width))
        return Buffer(buffer.name, buffer.dtype, shape, space="register" if small else "main")
