"""Pipelines: each stage computed just before the next one needs it, so temporaries stay small."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeAlias, get_args

from tuner.transforms import build, dependences, walk
from tuner.transforms.chains import Chain, Stage
from tuner.transforms.distribution import distribute
from tuner.transforms.errors import IllegalStep
from tuner.transforms.expr import ONE, THREADS, ZERO, Buffer, Const, Expr, Var
from tuner.transforms.halos import Halos
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt
from tuner.transforms.loops import (
    Refusal,
    depth,
    exposed_buffers,
    has_loops,
    relocated,
    unordered,
)
from tuner.transforms.machine import Machine
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested, scoped
from tuner.transforms.stepping import separated
from tuner.transforms.steps.schedule import Schedule, Step
from tuner.transforms.steps.sharing import with_private_totals
from tuner.transforms.steps.trapezoids import Trapezoids
from tuner.transforms.strides import lanes
from tuner.transforms.uses import Reach

Mode: TypeAlias = Literal["rolling", "tiles", "shared"]
MODES: tuple[Mode, ...] = get_args(Mode)
_PANEL = 16
"""Vectors. A narrower panel of columns uses too little of each page that it visits."""


@dataclass(frozen=True, slots=True)
class Pipeline(Step):
    """Run a sequence of nests a stretch at a time, on all threads.

    rolling   `size` rows at a time, with each temporary a ring of a few rows. A chain across
              the columns has no such rows, and runs in wide tiles.
    tiles     each tile computes the part of each temporary that it needs, halo included. A tile
              has `size` rows, or `size` vectors if it cuts the innermost loops.
    shared    in place and with whole temporaries, `size` quarters of L1 at a time
    """

    mode: Mode = "rolling"
    size: int = 1

    name: ClassVar = "pipeline"
    choices: ClassVar = {"mode": MODES, "size": range(1, 1025)}

    def apply(self, schedule: Schedule) -> Schedule:
        names, reasons = schedule.renamer(), ["there is no sequence of nests"]
        exposed = exposed_buffers(schedule.body, schedule.scope.overlaps)

        def block(body: Body, scope: Scope) -> Body:
            nests = [k for k, stmt in enumerate(body) if has_loops([stmt])]
            if len(nests) > 1:
                try:
                    return self._piped(body, nests[-1] + 1, exposed, scope, schedule.machine, names)
                except Refusal as refusal:
                    reasons.append(str(refusal))
            return tuple(
                map_nested(stmt, here, block) if _is_time_loop(stmt, here) else stmt
                for stmt, here in scoped(body, scope)
            )

        body = block(schedule.body, schedule.scope)
        if body == schedule.body:
            raise IllegalStep(self, reasons[-1])
        return replace(schedule, body=body)

    def describe(self) -> str:
        how = {"rolling": "through line buffers", "tiles": "in tiles", "shared": "in place"}
        return f"pipeline the nests {how[self.mode]} (size {self.size})"

    def _piped(
        self,
        body: Body,
        end: int,
        exposed: set[str],
        scope: Scope,
        machine: Machine,
        names: Renamer,
    ) -> Body:
        start = next(k for k, stmt in enumerate(body) if has_loops([stmt]))
        steering, work = separated(body[start:end], scope)
        before, after = body[:start] + unordered(steering), body[end:]
        for stmt in before:
            scope = scope.after(stmt)
        chain = Chain.of(_with_edges_apart(work, scope, names), scope)
        if self.mode == "rolling" and any(map(_runs_across_channels, chain.stages)):
            raise Refusal("the chain runs across the last of four axes, which is seldom long")
        if self.mode == "shared":
            tiles = Trapezoids(chain, ONE, self.size * machine.l1 // 4, machine, names)
            return (*before, *tiles.lets, *tiles.passes(ONE, lambda _: (), scope), *after)
        seen = exposed.union(walk.free(after), *(walk.free([stmt]) for stmt in before))
        arrays = (stmt.buffer for stmt in before if isinstance(stmt, Alloc))
        private = [one for one in arrays if one.name in chain.dimensions and one.name not in seen]
        shares = _Shares(Halos.of(chain, private, scope), self.size, machine, names)
        kept = tuple(stmt for stmt in before if walk.defined(stmt) not in private)
        return (*kept, *shares.body(self.mode == "rolling", scope), *after)


def _runs_across_channels(stage: Stage) -> bool:
    innermost = bool(stage.loops) and not any(has_loops(loop.body) for loop in stage.loops)
    return innermost and depth((stage.stmt,)) >= 4


def _with_edges_apart(work: Body, scope: Scope, names: Renamer) -> Body:
    """One loop along two opposite edges would tie the ends of the chain together."""
    result: Body = ()
    for stmt in work:
        is_edge = depth((stmt,)) == 1 < depth(work)
        result += distribute(stmt, scope, names) if is_edge and isinstance(stmt, For) else (stmt,)
    return result


def _is_time_loop(stmt: Stmt, scope: Scope) -> bool:
    unscheduled = isinstance(stmt, For) and stmt.kind == "serial" and stmt.axis != ""
    return unscheduled and dependences.is_sweep(stmt, scope)


class _Shares:
    """Each thread makes its share of the results, and for itself all that they need."""

    def __init__(self, halos: Halos, size: int, machine: Machine, names: Renamer) -> None:
        self._halos, self._chain, self._machine, self._names = halos, halos.chain, machine, names
        self._innermost = self._chain.is_innermost
        panels = [
            loop
            for stage in self._chain.stages
            for loop in stage.loops
            if not has_loops(loop.body) and (self._innermost or loop is not stage.stmt)
        ]
        self._unit = max((lanes(loop.body, machine) for loop in panels), default=1)
        self._size = size * self._unit
        nested = (
            loop for stage in self._chain.stages for loop in stage.loops if loop is not stage.stmt
        )
        self._cuts_rows = any(not has_loops(loop.body) for loop in nested)

    def body(self, rolling: bool, scope: Scope) -> Body:
        halos, machine = self._halos, self._machine
        parts, share, part, start, stop = map(
            self._names.var, ("parts", "share", "part", "start", "stop")
        )
        length = build.sub(halos.upper, halos.lower)
        worth = build.floordiv(build.mul(length, self._chain.row_bytes), 4 * machine.l1)
        units = build.ceildiv(length, build.mul(parts, self._unit))
        if not rolling:
            work = self._tiled(start, stop, self._size)
        elif self._cuts_rows:
            work = self._tiled(start, stop, max(self._size, _PANEL * self._unit))
        else:
            work = self._rolled(start, stop)
        body = (
            Let(start, build.add(halos.lower, build.mul(part, share))),
            Let(stop, build.minimum(build.add(start, share), halos.upper)),
            *unordered(work),
        )
        shares = For(part, ZERO, parts, body, "static")
        return (
            Let(parts, build.maximum(build.minimum(worth, THREADS), 1)),
            Let(share, build.maximum(build.mul(units, self._unit), 0)),
            *with_private_totals(shares, self._chain, scope, self._names),
        )

    def _resized(self, array: Buffer, rows: int) -> Buffer:
        dimension = self._chain.dimensions[array.name]
        shape = (*array.shape[:dimension], Const(rows), *array.shape[dimension + 1 :])
        return replace(array, shape=shape, strides=None)

    def _stage(self, stage: Stage, first: Expr, stop: Expr) -> Body:
        lower, upper = self._names.var("first"), self._names.var("stop")
        return (Let(lower, first), Let(upper, stop), *stage.clipped(lower, upper, self._names))

    def _moved(self, body: Body, array: Buffer, rows: int, origin: Expr | None) -> Body:
        """With the array cut down to `rows`, which start at `origin`, or else form a ring."""
        dimension, smaller = self._chain.dimensions[array.name], self._resized(array, rows)

        def index(old: tuple[Expr, ...]) -> tuple[Expr, ...]:
            at = (
                build.mod(old[dimension], rows)
                if origin is None
                else build.sub(old[dimension], origin)
            )
            return (*old[:dimension], at, *old[dimension + 1 :])

        return (Alloc(smaller), *relocated(body, array, smaller, index))

    def _tiled(self, start: Var, stop: Var, size: int) -> Body:
        halos = self._halos
        tile, first, last = map(self._names.var, ("tile", "start", "stop"))
        work: Body = ()
        for stage, halo in zip(self._chain.stages, halos.halos, strict=True):
            work += self._stage(stage, build.add(first, halo.low), build.add(last, halo.high))
        for array in halos.private:
            span = halos.span(array, halos.halos)
            rows = -(-(size + span.high - span.low) // self._unit) * self._unit
            work = self._moved(work, array, rows, build.add(first, span.low))
        body = (
            Let(first, build.add(start, build.mul(tile, size))),
            Let(last, build.minimum(build.add(first, size), stop)),
            *work,
        )
        return (For(tile, ZERO, build.ceildiv(build.sub(stop, start), size), body),)

    def _rolled(self, start: Var, stop: Var) -> Body:
        halos, size = self._halos, self._size
        if self._innermost:
            raise Refusal("the stages go along their innermost loops, which have no rows")
        fronts = halos.fronts()
        early = max(front - halo.low for front, halo in zip(fronts, halos.halos, strict=True))
        late = max(halo.high - front for front, halo in zip(fronts, halos.halos, strict=True))
        turn = self._names.var("turn")
        wave = build.add(start, build.mul(turn, size), -early)
        work: Body = ()
        for stage, halo, front in zip(self._chain.stages, halos.halos, fronts, strict=True):
            first = build.maximum(build.add(start, halo.low), build.add(wave, front))
            last = build.minimum(build.add(stop, halo.high), build.add(wave, front + size))
            work += self._stage(stage, first, last)
        turns = build.ceildiv(build.add(build.sub(stop, start), early + late), size)
        body: Body = (For(turn, ZERO, build.select(build.less(start, stop), turns, ZERO), work),)
        for array in halos.private:
            span = halos.span(array, [Reach(front, front) for front in fronts])
            body = self._moved(body, array, size + span.high - span.low, None)
        return body
