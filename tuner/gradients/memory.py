"""The most memory that a program allocates, by the very slots that its C will use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tuner.codegen.storage import Storage, extents, with_distinct_buffers
from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, ITEMSIZE, THREADS, Affine, Buffer, Const, Expr, Op, Var
from tuner.transforms.ir import Alias, Alloc, Body, Check, For, Let, Program, Stmt
from tuner.transforms.scope import THREADED

Interval = tuple[float, float]
_ANY: Interval = (-math.inf, math.inf)


@dataclass(frozen=True, slots=True)
class Footprint:
    """`open` counts the slots, beyond the `known` bytes, whose size only the run shows.

    It holds for every call whose `words` are as in this one.
    """

    known: int
    open: int
    words: tuple[Var, ...]


class _Sizes:
    """Interval arithmetic on integers, in the order of the statements."""

    def __init__(self, program: Program, samples: Mapping[str, Any], threads: int) -> None:
        given = {w: samples[w.name] for w in program.words if type(samples.get(w.name)) is int}
        self._values: dict[Var, Interval] = {w: (x, x) for w, x in given.items()}
        self._values[THREADS] = 1, threads
        self._sources = {word: {word} for word in given}
        self.consulted: set[Var] = set()

    def learn(self, stmt: Stmt) -> None:
        if isinstance(stmt, Let) and stmt.var.dtype == INDEX:
            self._values[stmt.var] = self._of(stmt.value)
        elif isinstance(stmt, For):
            self._values[stmt.var] = self._of(stmt.lower)[0], self._of(stmt.upper)[1] - 1
        else:
            return
        self._sources[stmt.var] = self._behind(*walk.expressions(stmt))

    def _behind(self, *exprs: Expr) -> set[Var]:
        return {word for var in walk.variables(*exprs) for word in self._sources.get(var, ())}

    def bytes(self, buffer: Buffer) -> float:
        self.consulted |= self._behind(*extents(buffer))
        lengths = [max(self._of(extent)[1], 0) for extent in extents(buffer)]
        return ITEMSIZE[buffer.dtype] * math.prod(lengths) if all(lengths) else 0

    def _of(self, expr: Expr) -> Interval:
        if isinstance(expr, Const) and type(expr.value) is int:
            return expr.value, expr.value
        if isinstance(expr, Affine):
            terms = [sorted(k * end for end in self._of(atom)) for atom, k in expr.terms]
            return expr.constant + sum(t[0] for t in terms), expr.constant + sum(
                t[1] for t in terms
            )
        if not isinstance(expr, Op) or len(expr.args) < 2 or expr.dtype != INDEX:
            return self._values.get(expr, _ANY) if isinstance(expr, Var) else _ANY
        (a, b), (c, d) = map(self._of, expr.args[-2:])
        if expr.name in ("minimum", "maximum"):
            pick: Callable[..., float] = min if expr.name == "minimum" else max
            return pick(a, c), pick(b, d)
        if expr.name in ("select", "choose"):
            return min(a, c), max(b, d)
        if expr.name in ("remainder", "wrap") and c > 0:
            return 0, d - 1
        if not all(map(math.isfinite, (a, b, c, d))):
            return _ANY
        if expr.name == "multiply" or (expr.name == "floor_divide" and c > 0):
            ends = [x * y if expr.name == "multiply" else x // y for x in (a, b) for y in (c, d)]
            return min(ends), max(ends)
        return _ANY


def footprint(program: Program, samples: Mapping[str, Any], threads: int) -> Footprint:
    """Of a program in the loop IR, with its results. A slot is as large as its largest array."""
    body, sizes = with_distinct_buffers(program.body), _Sizes(program, samples, threads)
    homes = Storage(body).homes
    slots: dict[tuple[bool, int, int], int] = {}
    unbounded: set[tuple[bool, int, int]] = set()
    for stmt, is_threaded in _with_threads(body, False):
        sizes.learn(stmt)
        if isinstance(stmt, Alloc) and (home := homes.get(stmt.buffer.name)):
            size = sizes.bytes(stmt.buffer)
            for turn in range(len(home.cells) + 1):
                for thread in range(threads if is_threaded else 1):
                    slot = home.is_result, home.slot + turn, thread
                    if math.isfinite(size):
                        slots[slot] = max(slots.get(slot, 0), int(size))
                    else:
                        unbounded.add(slot)
    words = tuple(word for word in program.words if word in sizes.consulted)
    return Footprint(sum(slots.values()), len(unbounded), words)


def _with_threads(body: Body, is_threaded: bool) -> Iterator[tuple[Stmt, bool]]:
    for stmt in body:
        yield stmt, is_threaded
        for inner in walk.bodies(stmt):
            yield from _with_threads(inner, is_threaded or getattr(stmt, "kind", "") in THREADED)


def with_checks(program: Program, samples: Mapping[str, Any], most: int) -> Program:
    """An array program that raises before an array of unforeseen size exceeds `most` bytes."""
    sizes = _Sizes(program, samples, 1)
    message = "an array whose size depends on the data does not fit in memory_limit"

    def block(body: Body) -> Iterator[Stmt]:
        for stmt in body:
            sizes.learn(stmt)
            array = None if isinstance(stmt, Alias) else walk.defined(stmt)
            if isinstance(array, Buffer) and not math.isfinite(sizes.bytes(array)):
                fits = build.less_equal(build.product(array.shape), most // ITEMSIZE[array.dtype])
                yield Check(fits, "MemoryError", message, span=stmt.span)
            yield walk.map_bodies(stmt, lambda inner: tuple(block(inner)))

    return replace(program, body=tuple(block(program.body)))
