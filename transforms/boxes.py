"""Nests that store to a box of an array, and nests that copy what lies around a box."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tuner.transforms import build, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.errors import Span
from tuner.transforms.expr import ZERO, Buffer, Expr, Load
from tuner.transforms.ir import For, Let, Stmt, Store
from tuner.transforms.loops import band, coefficient, wrapped
from tuner.transforms.renaming import Renamer

Margins = tuple[tuple[int, int], ...]
"""For each dimension, how many elements lie before a box and how many after it."""

_WIDEST = 8


@dataclass(frozen=True, slots=True)
class Filling:
    """A perfect nest that stores once to each element of a box with narrow margins."""

    loops: tuple[For, ...]
    store: Store
    margins: Margins

    @staticmethod
    def of(stmt: Stmt) -> Filling | None:
        loops = band(stmt) if isinstance(stmt, For) else []
        *lets, store = (loops[-1].body if loops else ()) or (None,)
        if not isinstance(store, Store) or store.accumulate:
            return None
        if not all(isinstance(let, Let) for let in lets):
            return None
        margins = margins_of(store.buffer, store.index, loops)
        return None if margins is None else Filling(tuple(loops), store, margins)

    @property
    def is_whole(self) -> bool:
        return not any(map(any, self.margins))

    @property
    def source(self) -> tuple[Buffer, Margins] | None:
        """The other array and its box, if the nest is a plain copy that keeps the axes."""
        value, own = self.store.value, self.store
        if not isinstance(value, Load) or len(self.loops[-1].body) > 1:
            return None
        margins = margins_of(value.buffer, value.index, list(self.loops))
        if margins is None or value.buffer == own.buffer or value.dtype != own.buffer.dtype:
            return None
        shifts = map(build.integer_of, map(build.sub, own.index, value.index))
        return None if None in shifts else (value.buffer, margins)


def margins_of(buffer: Buffer, index: tuple[Expr, ...], loops: list[For]) -> Margins | None:
    """None unless each loop sweeps one dimension, from near its start to near its end."""
    unused, found = {loop.var: loop for loop in loops}, []
    for subscript, size in zip(index, buffer.shape, strict=True):
        counters = [var for var in unused if coefficient(subscript, var) == 1]
        if len(counters) != 1:
            return None
        loop = unused.pop(counters[0])
        first, stop = (
            walk.substitute(subscript, {loop.var: end}) for end in (loop.lower, loop.upper)
        )
        before, after = build.integer_of(first), build.integer_of(build.sub(size, stop))
        if before is None or after is None or not (0 <= before <= _WIDEST >= after >= 0):
            return None
        found.append((before, after))
    return None if unused else tuple(found)


def whole(shape: tuple[Expr, ...]) -> list[tuple[Expr, Expr]]:
    return [(ZERO, size) for size in shape]


def frame(
    shape: tuple[Expr, ...], margins: Margins, facts: Facts
) -> Iterator[list[tuple[Expr, Expr]]]:
    """Ranges for each dimension that together cover all that is outside the box."""
    for dimension, (size, (before, after)) in enumerate(zip(shape, margins, strict=True)):
        first = facts.minimum(build.const(before), size)
        stop = facts.maximum(build.sub(size, after), first)
        for width, side in ((before, (ZERO, first)), (after, (stop, size))):
            if width:
                ranges = whole(shape)
                ranges[dimension] = side
                yield ranges


def copy(
    target: Buffer, source: Buffer, ranges: list[tuple[Expr, Expr]], names: Renamer, span: Span
) -> Stmt:
    loops = [For(names.var("at"), lower, upper, (), span=span) for lower, upper in ranges]
    index = tuple(
        loop.lower if build.sub(loop.upper, loop.lower) == build.const(1) else loop.var
        for loop in loops
    )
    store = Store(target, index, Load(source, index), span=span)
    return wrapped([loop for loop in loops if loop.var in index], (store,))[0]
