"""Spells out, in the loop IR, how an innermost loop keeps its partial results.

The order of the additions is then ours and not the C compiler's, so it is the same on every run,
and any operation can be a vector reduction.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from tuner.transforms import build
from tuner.transforms.expr import ITEMSIZE, ZERO, Buffer, Const, Expr, Load, Op, Var, is_inexact
from tuner.transforms.ir import Alloc, Body, Check, For, If, Let, Stmt, Store
from tuner.transforms.walk import (
    Substitution,
    expressions,
    read,
    rewrite_statements,
    statements,
    subexpressions,
)

_BLOCK = 64
"""How many terms a partial result of a `sum` takes before it is added to the total."""
_SERIAL_BLOCK = 256
_MOST_BLOCKS = 1024
"""Adding up the blocks rounds too, so in a very long sum they grow."""


def expand(body: Body, vector_bytes: int) -> Body:
    """Afterwards a vector loop holds no check, and the only scalars it reduces are integers."""
    numbers = itertools.count()

    def rule(stmt: Stmt) -> Body:
        if not isinstance(stmt, For):
            return (stmt,)
        if stmt.kind != "vector" and any(isinstance(s, For) for s in statements(stmt.body)):
            return (stmt,)
        return tuple(_Lanes(stmt, next(numbers), vector_bytes).statements())

    return rewrite_statements(body, rule)


def outer_scalars(body: Body) -> dict[Buffer, list[Store]]:
    """The stores to each rank-0 buffer that outlives the statements."""
    local = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Alloc)}
    found: dict[Buffer, list[Store]] = {}
    for stmt in statements(body):
        if isinstance(stmt, Store) and not stmt.index and stmt.buffer not in local:
            found.setdefault(stmt.buffer, []).append(stmt)
    return found


class _Lanes:
    def __init__(self, loop: For, number: int, vector_bytes: int) -> None:
        self._loop, self._suffix = loop, f".{number}"
        self._is_vector = loop.kind == "vector"
        nodes = [n for s in statements(loop.body) for n in subexpressions(*expressions(s))]
        self._widest = max((ITEMSIZE[n.dtype] for n in nodes if is_inexact(n.dtype)), default=4)
        default = max(vector_bytes // self._widest, 2)
        # Compilers want a whole vector of the narrowest type, such as the bytes of a mask.
        narrow = (ITEMSIZE[n.dtype] for n in nodes if isinstance(n, Load) and n.index)
        least = max((vector_bytes // size for size in narrow if size < 4), default=1)
        wanted = max(loop.width if loop.width > 1 else default, least)
        wanted = min(wanted, max(build.integer_of(build.sub(loop.upper, loop.lower)) or wanted, 2))
        self._width = wanted if self._is_vector else 1

    def statements(self) -> Iterator[Stmt]:
        loop = self._loop
        checks = [s for s in statements(loop.body) if isinstance(s, Check) and self._is_vector]
        failed = Buffer(f"failed{self._suffix}", "int64" if self._widest > 4 else "int32")
        if checks:
            yield from (Alloc(failed), Store(failed, (), Const(0, failed.dtype)))
            loop = replace(loop, body=rewrite_statements(loop.body, lambda s: _deferred(s, failed)))
        accumulators = self._accumulators(loop.body)
        if any(is_inexact(buffer.dtype) for buffer in accumulators):
            yield from self._split(loop, accumulators)
        else:
            yield from self._with_local_totals(loop, accumulators)
        if checks:
            yield replace(checks[0], condition=build.equal(Load(failed), Const(0, failed.dtype)))

    def _accumulators(self, body: Body) -> dict[Buffer, list[Store]]:
        found = outer_scalars(body)
        if self._is_vector:
            return found
        trips = build.integer_of(build.sub(self._loop.upper, self._loop.lower))
        if self._loop.kind != "serial" or (trips is not None and trips <= _SERIAL_BLOCK):
            return {}
        loaded = read(body)
        return {
            buffer: stores
            for buffer, stores in found.items()
            if buffer.name not in loaded and all(store.accumulate == "sum" for store in stores)
            if not any(isinstance(s, Check) or hasattr(s, "label") for s in statements(body))
        }

    def _with_local_totals(
        self, loop: For, accumulators: dict[Buffer, list[Store]]
    ) -> Iterator[Stmt]:
        """Integers give one result in any order, so OpenMP may reduce them, in local variables."""
        names = {buffer.name: f"{buffer.name}.total{self._suffix}" for buffer in accumulators}
        local = Substitution({}, names)
        for buffer, (store, *_) in accumulators.items():
            yield Alloc(local.buffer(buffer))
            yield Store(
                local.buffer(buffer), (), build.identity(str(store.accumulate), buffer.dtype)
            )
        yield replace(loop, body=local.body(loop.body)) if names else loop
        for buffer, (store, *_) in accumulators.items():
            yield replace(store, value=Load(local.buffer(buffer)))

    def _lane_loop(self, make: Stmt | Body, width: int | None = None) -> Body:
        body = make if isinstance(make, tuple) else (make,)
        lane = Var(f"lane{self._suffix}")
        if (width or self._width) == 1:
            return Substitution({lane: ZERO}).body(body)
        return (For(lane, ZERO, Const(width or self._width), body, "vector", span=self._loop.span),)

    def _split(self, loop: For, accumulators: dict[Buffer, list[Store]]) -> Iterator[Stmt]:
        width, lane = self._width, Var(f"lane{self._suffix}")
        start, groups, group, block = (
            Var(f"{name}{self._suffix}") for name in ("start", "groups", "group", "block")
        )
        how = {buffer: str(stores[0].accumulate) for buffer, stores in accumulators.items()}
        totals = {b: self._lanes(b, "lanes", b.dtype) for b in accumulators}
        parts = {
            buffer: self._lanes(buffer, "part", _summed_in(stores) if width > 1 else buffer.dtype)
            for buffer, stores in accumulators.items()
            if how[buffer] == "sum"
        }

        def cleared(arrays: dict[Buffer, Buffer]) -> Iterator[Stmt]:
            for buffer, lanes in arrays.items():
                yield Alloc(lanes)
                yield from self._lane_loop(
                    Store(lanes, (lane,), build.identity(how[buffer], lanes.dtype))
                )

        def redirected(stmt: Stmt) -> Body:
            if not isinstance(stmt, Store) or stmt.buffer not in accumulators:
                return (stmt,)
            lanes = parts.get(stmt.buffer) or totals[stmt.buffer]
            return (
                replace(
                    stmt, buffer=lanes, index=(lane,), value=build.cast(stmt.value, lanes.dtype)
                ),
            )

        position = Let(loop.var, build.add(start, build.mul(group, width), lane))
        step = self._lane_loop((position, *rewrite_statements(loop.body, redirected)))
        main: Stmt = For(group, ZERO, groups, step)
        if parts:
            size: Expr = Const(_BLOCK if self._is_vector else _SERIAL_BLOCK)
            if all(part.dtype == buffer.dtype for buffer, part in parts.items()):
                size = build.maximum(size, build.floordiv(groups, _MOST_BLOCKS))
            first = build.mul(block, size)
            inner = For(group, first, build.minimum(build.add(first, size), groups), step)
            flush = (
                Store(totals[b], (lane,), build.cast(Load(part, (lane,)), b.dtype), "add")
                for b, part in parts.items()
            )
            blocks = (*cleared(parts), inner, *self._lane_loop(tuple(flush)))
            main = For(block, ZERO, build.ceildiv(groups, size), blocks)
        combined = [s for b, lanes in totals.items() for s in self._folded(b, lanes, how[b])]
        yield Let(start, loop.lower)
        yield Let(groups, build.floordiv(build.maximum(build.sub(loop.upper, start), 0), width))
        yield If(build.less(0, groups), (*cleared(totals), main, *combined))
        if width > 1:
            yield replace(loop, lower=build.add(start, build.mul(groups, width)), kind="serial")

    def _lanes(self, buffer: Buffer, role: str, dtype: str) -> Buffer:
        name = f"{buffer.name}.{role}{self._suffix}"
        return Buffer(name, dtype, (Const(self._width),), space="register")

    def _folded(self, buffer: Buffer, lanes: Buffer, accumulate: str) -> Iterator[Stmt]:
        lane, width = Var(f"lane{self._suffix}"), self._width
        while width > 1:
            half = width // 2
            upper = Load(lanes, (build.add(lane, width - half),))
            yield from self._lane_loop(Store(lanes, (lane,), upper, accumulate), half)
            width -= half
        yield Store(buffer, (), Load(lanes, (ZERO,)), accumulate)


def _deferred(stmt: Stmt, failed: Buffer) -> Body:
    if not isinstance(stmt, Check):
        return (stmt,)
    flag = build.select(stmt.condition, Const(0, failed.dtype), Const(-1, failed.dtype))
    return (Store(failed, (), flag, "bitwise_or"),)


def _summed_in(stores: list[Store]) -> str:
    """A short block of single-precision terms needs no wider partial sum."""

    def narrow(value: Expr) -> str:
        widened = isinstance(value, Op) and value.name == "cast" and value.dtype == "float64"
        return "float32" if widened and value.args[0].dtype == "float32" else value.dtype  # type: ignore[union-attr]

    kinds = {narrow(store.value) for store in stores}
    return kinds.pop() if len(kinds) == 1 else stores[0].buffer.dtype
