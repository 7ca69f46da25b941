"""Private partial results, by which threads share an accumulation without sharing memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import ITEMSIZE, ZERO, Buffer, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, Stmt, Store
from tuner.transforms.loops import Changing, Refusal, wrapped
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope

_GAP = 128
"""Bytes between the parts' arrays, so that no two share a cache line."""


@dataclass(frozen=True, slots=True)
class Accumulator:
    """The elements of `buffer` that a nest accumulates into.

    `fixed` holds the subscript of each dimension in which they all agree, and None for the others.
    """

    buffer: Buffer
    accumulate: str
    fixed: tuple[Expr | None, ...]

    @staticmethod
    def of(name: str, operation: str, nest: For, scope: Scope) -> Accumulator:
        """Refuses if the nest could notice its accumulations being put off."""
        found = dependences.interference(
            (nest,), lambda access: (access.buffer, access.mode) == (name, operation), scope
        )
        changing, stores = Changing.within((nest,), scope), _stores(name, operation, (nest,))
        buffer = stores[0].buffer
        if found or name not in walk.free([nest]):
            raise Refusal(f"{name} cannot be accumulated in private: there is {found or 'a view'}")
        fixed: list[Expr | None] = []
        for dimension, size in enumerate(buffer.shape):
            subscript, *others = {store.index[dimension] for store in stores}
            steady = not others and not walk.loads(subscript) and not changing.affects(subscript)
            fixed.append(subscript if steady and scope.in_range(subscript, size) else None)
        return Accumulator(buffer, stores[0].accumulate or operation, tuple(fixed))

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.moving(self.buffer.shape)

    def moving(self, parts: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(part for part, at in zip(parts, self.fixed, strict=True) if at is None)

    def element(self, counters: tuple[Var, ...]) -> tuple[Expr, ...]:
        remaining = iter(counters)
        return tuple(at or next(remaining) for at in self.fixed)


def _stores(name: str, operation: str, body: Body) -> list[Store]:
    stores = (stmt for stmt in walk.statements(body) if isinstance(stmt, Store))
    return [store for store in stores if _accumulates(store, name, operation)]


def _accumulates(store: Store, name: str, operation: str) -> bool:
    alike = build.ACCUMULATIONS.get(store.accumulate or "") == operation
    return alike and store.buffer.name == name


def privatised(target: Accumulator, loop: For, names: Renamer) -> tuple[Stmt, For, Stmt]:
    """Gives each iteration of `loop`, which starts at 0, its own copy of the accumulator.

    Returns the copies' `Alloc`, the new loop, and the loop that combines the copies in order.
    """
    dtype, shape, part, span = target.buffer.dtype, target.shape, loop.var, loop.span
    partial = Buffer(names.name("partial"), dtype, (build.maximum(loop.upper, 0), *shape))
    start = build.identity(target.accumulate, dtype)
    if shape:
        apart = build.add(build.product(shape), _GAP // ITEMSIZE[dtype])
        partial = replace(partial, strides=(apart, *build.strides_of(partial)[1:]))
        loops, counters = _over(shape, names)
        fill = wrapped(loops, (Store(partial, (part, *counters), start, span=span),))
        body = fill + _redirected(loop.body, target, partial, (part,))
    else:
        own = Buffer(names.name("total"), dtype)
        work = _redirected(loop.body, target, own, ())
        publish = Store(partial, (part,), Load(own), span=span)
        body = (Alloc(own, span=span), Store(own, (), start, span=span), *work, publish)
    loops, counters = _over(shape, names)
    each = For(names.var("part"), ZERO, loop.upper, (), span=span)
    value = Load(partial, (each.var, *counters))
    store = Store(target.buffer, target.element(counters), value, target.accumulate, span=span)
    rows = [replace(outer, kind="static") for outer in loops[:1]]
    (combine,) = wrapped([*rows, each, *loops[1:]], (store,))
    return Alloc(partial, span=span), replace(loop, body=body), combine


def _over(shape: tuple[Expr, ...], names: Renamer) -> tuple[list[For], tuple[Var, ...]]:
    loops = [For(names.var("element"), ZERO, size, ()) for size in shape]
    return loops, tuple(loop.var for loop in loops)


def _redirected(body: Body, target: Accumulator, buffer: Buffer, head: tuple[Expr, ...]) -> Body:
    name, operation = target.buffer.name, build.ACCUMULATIONS[target.accumulate]

    def redirect(stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and _accumulates(stmt, name, operation):
            return (replace(stmt, buffer=buffer, index=head + target.moving(stmt.index)),)
        return (stmt,)

    return walk.rewrite_statements(body, redirect)
