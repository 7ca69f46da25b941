"""Running many steps of a chain on each stretch of its arrays, in place and on all threads.

Each thread sweeps a wave through its own share, which shrinks at both ends from stage to stage so
that it needs nothing from the others. Then the threads fill the gaps between the shares. The gap
around the two ends of the arrays is one gap, which is where periodic boundaries meet.

     step ^   \\  gap  /             \\  gap  /
          |    \\     /   a share     \\     /
          |     \\   /  / / / / / / /  \\   /
          +----------------------------------> position
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tuner.transforms import build, walk
from tuner.transforms.chains import Chain, Stage
from tuner.transforms.expr import ONE, THREADS, ZERO, Const, Expr, Var
from tuner.transforms.ir import Body, For, Let, Stmt
from tuner.transforms.loops import has_loops, unordered
from tuner.transforms.machine import Machine
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.steps.sharing import with_private_totals

_FAR = Const(1 << 56)
"""Beyond every position."""
_ALIGNMENT = 16
"""Elements. A slope that is a multiple of this keeps each step's vectors aligned alike."""


@dataclass(frozen=True, slots=True)
class _Slope:
    """How far each stage stays back from one end of a share, and how much more in each step."""

    stages: tuple[int, ...]
    step: int

    @staticmethod
    def of(chain: Chain, ahead: bool) -> _Slope:
        stages = chain.stages

        def demands(stage: Stage, lags: Sequence[int]) -> list[int]:
            needs = ((lag, stage.needs(one)) for one, lag in zip(stages, lags, strict=False))
            return [lag + (need.high if ahead else -need.low) for lag, need in needs if need]

        lags: list[int] = []
        for stage in stages:
            lags.append(max(demands(stage, lags), default=0))
        pairs = zip(stages, lags, strict=True)
        step = max((d - lag for stage, lag in pairs for d in demands(stage, lags)), default=0)
        if chain.is_innermost:
            step = -(-step // _ALIGNMENT) * _ALIGNMENT
        return _Slope(tuple(lags), max(step, 0))

    def at(self, stage: int, step: Expr) -> Expr:
        return build.add(build.mul(step, self.step), self.stages[stage])


class Trapezoids:
    """`lets` come first. They set `depth`, how many of the `most` steps one pass may take."""

    def __init__(
        self, chain: Chain, most: Expr, chunk_bytes: int, machine: Machine, names: Renamer
    ) -> None:
        self._chain, self._names = chain, names
        self._lag, self._lead = (_Slope.of(chain, ahead) for ahead in (True, False))
        reaches = (touch.reach for stage in chain.stages for touch in stage.touches)
        widest = max((max(-one.low, one.high) for one in reaches), default=0)
        spread = max(map(abs, self._lag.stages + self._lead.stages))
        self._edge = chain.margin + widest + spread if chain.margin else 0
        self._inner = build.sub(chain.length, 2 * self._edge)
        self._parts, self.depth, self._chunk = map(names.var, ("parts", "depth", "chunk"))
        # Gaps must not meet, nor use the same elements.
        least, slope = 2 * (spread + widest) + 1, self._lag.step + self._lead.step
        # What lies in a gap moves between cores, so only steps that leave narrow gaps repay them.
        paying = build.minimum(most, build.add(build.floordiv(chain.length, 8 * max(slope, 1)), 1))
        data = build.mul(build.mul(chain.length, chain.row_bytes), paying)
        parts = build.minimum(build.floordiv(data, 8 * machine.l1), THREADS)
        parts = build.minimum(parts, build.floordiv(self._inner, least + slope))
        share = build.sub(build.floordiv(self._inner, self._parts), least)
        depth = build.minimum(most, build.floordiv(share, slope) if slope else most)
        cached = build.floordiv(machine.l3 // machine.threads // 2, chain.row_bytes)
        depth = build.minimum(depth, build.floordiv(cached, max(self._lag.step, 1)))
        if not any(has_loops(body) for stage in chain.stages for body in walk.bodies(stage.stmt)):
            # With no rows to share between stretches, nothing is gained by leaving that cache.
            chunk_bytes = min(chunk_bytes, 3 * machine.l1 // 4)
        rows = build.floordiv(chunk_bytes, chain.row_bytes)
        rows = build.sub(
            rows, build.select(build.less(rows, 64), ZERO, build.mod(rows, _ALIGNMENT))
        )
        values = {self._parts: parts, self.depth: depth, self._chunk: rows}
        self.lets: Body = tuple(Let(var, build.maximum(v, 1)) for var, v in values.items())

    def _cut(self, part: Expr) -> Expr:
        return build.add(self._edge, build.floordiv(build.mul(self._inner, part), self._parts))

    def passes(self, steps: Expr, prologue: Callable[[Var], Body], scope: Scope) -> Body:
        """Runs `steps` steps, at most `depth`. `prologue` defines what one step's stages use."""
        phase, part, piece, step = map(self._names.var, ("phase", "part", "piece", "step"))
        lets: list[Stmt] = []

        def named(hint: str, value: Expr) -> Var:
            lets.append(Let(var := self._names.var(hint), value))
            return var

        gap = build.equal(phase, 1)
        start, stop = named("start", self._cut(part)), named("stop", self._cut(build.add(part, 1)))
        pieces = build.select(gap, ONE, build.ceildiv(build.sub(stop, start), self._chunk))
        ends = build.all_of(gap, build.equal(part, 0))
        sides = named("sides", build.select(ends, Const(2), ONE))
        outer, lets = tuple(lets), []
        wave, never = build.add(start, build.mul(piece, self._chunk)), build.sub(0, _FAR)
        first = build.select(build.equal(piece, 0), never, wave)
        limits = (
            named("left", build.select(gap, never, start)),
            named("behind", build.select(gap, build.select(ends, never, start), first)),
            named(
                "ahead", build.select(gap, _FAR, build.minimum(build.add(wave, self._chunk), stop))
            ),
            named("right", build.select(gap, start, _FAR)),
        )
        stages = (self._stage(k, step, sides, limits) for k in range(len(self._chain.stages)))
        each = For(step, ZERO, steps, (*prologue(step), *stages))
        body = (*outer, For(piece, ZERO, pieces, (*lets, each)))
        shares = For(part, ZERO, self._parts, unordered(body), "static")
        return (
            For(
                phase, ZERO, Const(2), with_private_totals(shares, self._chain, scope, self._names)
            ),
        )

    def _stage(self, number: int, step: Var, sides: Var, limits: tuple[Var, ...]) -> Stmt:
        lag, lead = self._lag.at(number, step), self._lead.at(number, step)
        left, behind, ahead, right = limits
        side, first, stop = map(self._names.var, ("side", "first", "stop"))
        lower = build.maximum(build.add(left, lead), build.sub(behind, lag))
        upper = build.minimum(build.sub(ahead, lag), build.add(right, lead))
        last = build.maximum(upper, build.sub(build.add(self._edge, self._inner), lag))
        near = build.equal(side, 0)
        body = (
            Let(first, build.select(near, lower, last)),
            Let(stop, build.select(near, upper, _FAR)),
            *self._chain.stages[number].clipped(first, stop, self._names),
        )
        return For(side, ZERO, sides, body)
