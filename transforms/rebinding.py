"""A loop that rebinds names to new arrays, as one that updates copies of the first in place.

for n in range(limit):                 z = z.copy()
    z = where(abs(z) < 2, f(z), z)     for n in range(limit): z[...] = where(...)
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.transforms import aliasing, build, walk
from tuner.transforms.expr import BOOL, POINTER, TRUE, ZERO, Address, Buffer, Expr, Load, Op
from tuner.transforms.ir import Alias, Body, For, If, Let, Map, Stmt, Store, Update
from tuner.transforms.loops import Changing, Refusal
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope


@dataclass(frozen=True, slots=True)
class _Carried:
    """Each step sees the last one's array through `view`, makes `new`, and passes it on."""

    view: Alias
    new: Map
    passing: Store


@dataclass(frozen=True, slots=True)
class InPlace:
    """`loop` works on the arrays that `before` makes, and `after` binds the names to them."""

    before: Body
    loop: For
    after: Body

    def around(self, work: Body) -> Body:
        """All of it, with `work` for the loop. Without a step, the names keep their arrays."""
        if not self.before:
            return work
        runs = build.less(self.loop.lower, self.loop.upper)
        return (If(runs, (*self.before, *work, *self.after), span=self.loop.span),)


def in_place(loop: For, scope: Scope, names: Renamer) -> InPlace:
    """Raises `Refusal` unless each array that is rebound passes to the next step under its name."""
    carried = [_carried(stmt, loop, scope) for stmt in loop.body if isinstance(stmt, Alias)]
    if not carried:
        return InPlace((), loop, ())
    plain = all(isinstance(stmt, Alias | Let | Map | Update | Store) for stmt in loop.body)
    if not plain or len({one.new.out for one in carried}) < len(carried):
        raise Refusal("the loop does more than make a new array for each name")
    before: list[Stmt] = []
    body, updates = list(loop.body), list[Stmt]()
    for one in carried:
        axes, span = one.new.axes, one.new.span
        before += (one.view, replace(one.new, value=Load(one.view.buffer, _index(one.new))))
        parts, value = _with_named_parts(one, names)
        position = next(k for k, stmt in enumerate(body) if walk.defined(stmt) == one.new.out)
        body[position : position + 1] = parts
        body = [stmt for stmt in body if stmt not in (one.view, one.passing)]
        updates.append(Update(one.new.out, axes, _index(one.new), value, TRUE, span=span))
    news = {one.new.out: update for one, update in zip(carried, updates, strict=True)}
    olds = {one.view.buffer: one.new.out for one in carried}

    def redirected(node: Expr) -> Expr:
        if isinstance(node, Load) and isinstance(update := news.get(node.buffer), Update):
            at = dict(zip(walk.counters(update), node.index, strict=True))
            return walk.rewrite(walk.substitute(update.value, at), renamed)
        return renamed(node)

    def renamed(node: Expr) -> Expr:
        if isinstance(node, Load) and node.buffer in olds:
            return Load(olds[node.buffer], node.index)
        return node

    step = walk.rewrite_expressions((*body, *updates), redirected)
    return InPlace(tuple(before), replace(loop, body=step), tuple(one.passing for one in carried))


def _index(new: Map) -> tuple[Expr, ...]:
    return walk.counters(new)


def _carried(view: Alias, loop: For, scope: Scope) -> _Carried:
    cell, later = aliasing.source(view.address), loop.body[loop.body.index(view) :]
    stores = [s for s in later if isinstance(s, Store) and s.buffer.dtype == POINTER]
    match [store for store in stores if store.buffer.name == cell and not store.index]:
        case [Store(value=Address(buffer=out, index=corner)) as passing] if set(corner) == {ZERO}:
            new = next((s for s in later if isinstance(s, Map) and s.out == out), None)
        case _:
            raise Refusal(f"{view.buffer.name} does not come from the last step")
    if new is None or replace(view.buffer, name=out.name) != out:
        raise Refusal(f"{view.buffer.name} changes its shape")
    updated = walk.written(stmt for stmt in loop.body if isinstance(stmt, Update))
    moves = Changing.within((loop,), scope).affects(*out.shape)
    if moves or scope.sharing([view.buffer.name, out.name]) & updated:
        raise Refusal(f"{view.buffer.name} changes in other ways too")
    return _Carried(view, new, passing)


def _with_named_parts(one: _Carried, names: Renamer) -> tuple[list[Stmt], Expr]:
    """Maps, and the new value in terms of only them and the old, so that it can be stored last."""
    new, parts = one.new, list[Stmt]()
    old = Load(one.view.buffer, _index(new))

    def named(value: Expr) -> Expr:
        if value == old:
            return value
        if isinstance(value, Op) and value.name == "cast" and value.args[0].dtype == BOOL:
            return build.cast(named(value.args[0]), value.dtype)
        part = Buffer(names.name(new.out.name), value.dtype, new.out.shape)
        parts.append(replace(new, out=part, value=value))
        return Load(part, _index(new))

    operands = walk.operands(new.value)
    is_lazy = isinstance(new.value, Op) and new.value.name == "choose"
    if old not in operands or is_lazy or isinstance(new.value, Load):
        return parts, named(new.value)
    return parts, walk.with_operands(new.value, tuple(map(named, operands)))
