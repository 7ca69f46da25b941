"""Treating several nested loops as one, without a division in each iteration."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tuner.transforms import build
from tuner.transforms.expr import INDEX, ZERO, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, Let, LoopKind, Store
from tuner.transforms.loops import extent
from tuner.transforms.renaming import Renamer
from tuner.transforms.steps.products import Loops, trips


def unravelled(loops: Loops, number: Expr) -> Body:
    """`Let`s for the loops' counters in the iteration with this number."""
    lets = []
    for loop in reversed(loops):
        size = build.maximum(extent(loop), 1)
        digit = number if loop is loops[0] else build.mod(number, size)
        lets.append(Let(loop.var, build.add(loop.lower, digit)))
        number = build.floordiv(number, size)
    return tuple(lets)


@dataclass(frozen=True, slots=True)
class Stretch:
    """`count` iterations of some nested loops, from number `first` on.

    They fall into runs of the last loop. If there are other loops, `runs` has a row for each run:
    their counters, the last counter less the position, and the range of positions. `table` then
    has all the counters at each position. A stretch that `is_whole` has all the iterations of loops
    of constant lengths, and needs neither.
    """

    loops: Loops
    first: Expr
    count: Expr
    runs: Buffer
    table: Buffer
    names: Renamer
    is_whole: bool = False

    @staticmethod
    def of(loops: Loops, first: Expr, count: Expr, names: Renamer) -> tuple[Body, Stretch]:
        """The statements that must run before it is used, and the stretch."""
        begin, size, skipped, many = map(names.var, ("begin", "count", "skipped", "runs"))
        runs = Buffer(names.name("run"), INDEX, (many, Const(len(loops) + 2)))
        table = Buffer(names.name("counters"), INDEX, (size, Const(len(loops))))
        stretch = Stretch(loops, begin, size, runs, table, names)
        if first == ZERO and isinstance(count, Const) and count == trips(loops):
            return (), Stretch(loops, first, count, runs, table, names, is_whole=True)
        lets = Let(begin, first), Let(size, count)
        if len(loops) == 1:
            return lets, stretch
        *outer, last = loops
        run, length = names.var("run"), build.maximum(extent(last), 1)
        origin = build.sub(build.mul(build.add(skipped, run), length), begin)
        entries = (
            *(loop.var for loop in outer),
            build.sub(last.lower, origin),
            build.maximum(origin, 0),
            build.minimum(build.add(origin, length), size),
        )
        fill = (Store(runs, (run, Const(k)), entry) for k, entry in enumerate(entries))
        return (
            *lets,
            Let(skipped, build.floordiv(begin, length)),
            Let(many, build.sub(build.ceildiv(build.add(begin, size), length), skipped)),
            Alloc(runs),
            For(run, ZERO, many, (*unravelled(tuple(outer), build.add(skipped, run)), *fill)),
            Alloc(table),
            *stretch.each(stretch._tabulated),
        ), stretch

    @property
    def origin(self) -> Expr:
        """The counter of a single loop at position 0."""
        (loop,) = self.loops
        return build.add(loop.lower, self.first)

    def each(self, body: Callable[[Var], Body], kind: LoopKind = "serial") -> Body:
        """`body(position)` for each iteration, with the loops' counters bound."""
        *outer, last = self.loops
        at, run = self.names.var("at"), self.names.var("run")
        if not outer:
            inside = (Let(last.var, build.add(self.origin, at)), *body(at))
            return (For(at, ZERO, self.count, inside, kind),)
        if self.is_whole:
            return self._nest(at, body(at), kind)
        shift, lower, upper = map(self.names.var, ("shift", "lower", "upper"))
        entries = (*(loop.var for loop in outer), shift, lower, upper)
        lets = (Let(var, Load(self.runs, (run, Const(k)))) for k, var in enumerate(entries))
        inner = For(at, lower, upper, (Let(last.var, build.add(shift, at)), *body(at)), kind)
        return (For(run, ZERO, self.runs.shape[0], (*lets, inner)),)

    def at(self, position: Expr) -> Body:
        """`Let`s for the loops' counters at one position."""
        if len(self.loops) == 1:
            return (Let(self.loops[0].var, build.add(self.origin, position)),)
        if self.is_whole:
            return unravelled(self.loops, position)
        numbered = enumerate(self.loops)
        return tuple(Let(one.var, Load(self.table, (position, Const(k)))) for k, one in numbered)

    def _nest(self, at: Var, body: Body, kind: LoopKind) -> Body:
        position: Expr = ZERO
        for loop in self.loops:
            position = build.add(build.mul(position, extent(loop)), build.sub(loop.var, loop.lower))
        body = (Let(at, position), *body)
        for loop in reversed(self.loops):
            own = kind if loop is self.loops[-1] else "serial"
            body = (For(loop.var, loop.lower, loop.upper, body, own),)
        return body

    def _tabulated(self, position: Expr) -> Body:
        numbered = enumerate(self.loops)
        return tuple(Store(self.table, (position, Const(k)), one.var) for k, one in numbered)
