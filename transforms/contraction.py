"""Shrinking temporaries that live for one iteration: `t[n, m]` to `t[m]`, `t`, and a `Let`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tuner.transforms import walk
from tuner.transforms.expr import Buffer, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, Let, Store
from tuner.transforms.loops import (
    Changing,
    coefficient,
    elements,
    exposed_buffers,
    relocated,
)
from tuner.transforms.scope import Scope


def contract(body: Body, scope: Scope) -> Body:
    """Moves each `Alloc` into the loop that alone uses it, if iterations share none of it."""
    return _contract(body, exposed_buffers(body, scope.overlaps), scope)


def _contract(body: Body, exposed: set[str], scope: Scope) -> Body:
    allocs = [stmt for stmt in body if isinstance(stmt, Alloc)]
    inside = walk.statements(body if allocs else ())
    stores = Counter(stmt.buffer.name for stmt in inside if isinstance(stmt, Store))
    for alloc in allocs:
        varying = not alloc.buffer.shape and stores[alloc.buffer.name] > 1
        if alloc.buffer.name not in exposed and not varying:
            body = _sunk(alloc, body, scope) if alloc.buffer.shape else _as_let(alloc, body)
    return tuple(
        walk.map_bodies(stmt, lambda inner: _contract(inner, exposed, scope)) for stmt in body
    )


def _users(buffer: Buffer, body: Body) -> list[int]:
    return [
        position
        for position, stmt in enumerate(body)
        if any(element.buffer.name == buffer.name for element in elements([stmt]))
    ]


def _sunk(alloc: Alloc, body: Body, scope: Scope) -> Body:
    buffer, users = alloc.buffer, _users(alloc.buffer, body)
    if len(users) != 1 or not isinstance(loop := body[users[0]], For) or loop.kind == "vector":
        return body
    dimension = _private_dimension(buffer, loop, scope)
    if dimension is None:
        return body

    def without(parts: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return parts[:dimension] + parts[dimension + 1 :]

    smaller = replace(buffer, shape=without(buffer.shape), strides=None)
    inner = (replace(alloc, buffer=smaller), *relocated(loop.body, buffer, smaller, without))
    return tuple(
        replace(loop, body=inner) if stmt is loop else stmt for stmt in body if stmt != alloc
    )


def _private_dimension(buffer: Buffer, loop: For, scope: Scope) -> int | None:
    """A dimension in which each iteration keeps to a subscript of its own."""
    if any(load.buffer.name == buffer.name for load in walk.loads(loop.lower, loop.upper)):
        return None
    indices = [one.index for one in elements(loop.body) if one.buffer.name == buffer.name]
    changing = Changing.within(loop.body, scope)
    for dimension, subscripts in enumerate(zip(*indices, strict=True)):
        subscript = subscripts[0]
        steady = len(set(subscripts)) == 1 and not changing.affects(subscript)
        if steady and coefficient(subscript, loop.var):
            return dimension
    return None


def _as_let(alloc: Alloc, body: Body) -> Body:
    """A scalar that is stored once, before any use, needs no storage."""
    buffer, users = alloc.buffer, _users(alloc.buffer, body)
    if not users or not isinstance(store := body[users[0]], Store):
        return body
    rest = body[users[0] + 1 :]
    if store.buffer != buffer or store.accumulate or buffer.name in walk.read([store]):
        return body
    if buffer.name in walk.written(rest):
        return body
    var, load = Var(buffer.name, buffer.dtype), Load(buffer)
    before = (stmt for stmt in body[: users[0]] if stmt != alloc)
    rest = walk.rewrite_expressions(rest, lambda expr: var if expr == load else expr)
    return (*before, Let(var, store.value, span=store.span), *rest)
