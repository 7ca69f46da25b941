"""Long serial sums are added in blocks, which keeps them about as accurate as NumPy's."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from tuner.transforms import build
from tuner.transforms.expr import INDEX, Buffer, Load, Var, is_inexact
from tuner.transforms.ir import Alloc, Block, Body, Check, Exit, For, If, Let, Stmt, Store, While
from tuner.transforms.walk import Substitution, map_bodies, read, statements

_BLOCK = 256
MOST_BLOCKS = 1024
"""Adding up the blocks rounds too, so in a very long sum they grow."""


def in_blocks(body: Body) -> Body:
    """Vector loops are left alone: they make their own blocks."""
    numbers = itertools.count()

    def block(stmts: Body) -> Body:
        return tuple(new for stmt in stmts for new in statement(stmt))

    def statement(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, For) and stmt.kind == "vector":
            yield stmt
        elif isinstance(stmt, For) and (totals := _sums(stmt)):
            yield from _blocked(stmt, totals, f".{next(numbers)}")
        else:
            yield map_bodies(stmt, block)

    return block(body)


def outer_scalars(body: Body) -> dict[Buffer, list[Store]]:
    """The stores to each rank-0 buffer that outlives the statements."""
    local = {stmt.buffer for stmt in statements(body) if isinstance(stmt, Alloc)}
    found: dict[Buffer, list[Store]] = {}
    for stmt in statements(body):
        if isinstance(stmt, Store) and not stmt.index and stmt.buffer not in local:
            found.setdefault(stmt.buffer, []).append(stmt)
    return found


def _sums(loop: For) -> list[Buffer]:
    """What a long innermost loop sums into, and does not otherwise touch."""
    trips = build.integer_of(build.sub(loop.upper, loop.lower))
    if loop.kind != "serial" or (trips is not None and trips <= _BLOCK):
        return []
    if any(isinstance(stmt, For | Check | Block | Exit) for stmt in statements(loop.body)):
        return []
    loaded = read(loop.body)
    return [
        buffer
        for buffer, stores in outer_scalars(loop.body).items()
        if is_inexact(buffer.dtype) and buffer.name not in loaded
        if all(store.accumulate == "sum" for store in stores)
    ]


def _blocked(loop: For, totals: list[Buffer], suffix: str) -> Iterator[Stmt]:
    stop, size, first, last = (Var(name + suffix) for name in ("stop", "size", "first", "last"))
    done, label = Buffer(f"done{suffix}", INDEX), f"summed{suffix}"
    partial = Substitution({}, {total.name: f"{total.name}.part{suffix}" for total in totals})
    parts = [partial.buffer(total) for total in totals]
    block: Body = (
        Let(first, Load(done)),
        If(build.less_equal(stop, first), (Exit(label),)),
        Let(last, build.minimum(build.add(first, size), stop)),
        *map(Alloc, parts),
        *(Store(part, (), build.identity("sum", part.dtype)) for part in parts),
        replace(loop, lower=first, upper=last, body=partial.body(loop.body)),
        *(Store(total, (), Load(part), "add") for total, part in zip(totals, parts, strict=True)),
        Store(done, (), last),
    )
    yield from (Alloc(done), Store(done, (), loop.lower), Let(stop, loop.upper))
    yield Let(size, build.maximum(_BLOCK, build.floordiv(build.sub(stop, Load(done)), MOST_BLOCKS)))
    yield Block(label, (While(block),), span=loop.span)
