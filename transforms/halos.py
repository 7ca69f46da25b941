"""How much of each stage of a chain one stretch of its results needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from tuner.transforms import build, walk
from tuner.transforms.chains import Chain, Stage
from tuner.transforms.expr import Buffer, Expr
from tuner.transforms.loops import Changing, Refusal, loops_in, spanned
from tuner.transforms.renaming import binders
from tuner.transforms.scope import Scope
from tuner.transforms.uses import Reach


@dataclass(frozen=True, slots=True)
class Halos:
    """For the results from `a` to `b`, a stage runs from `a + halo.low` to `b + halo.high`.

    Stretches repeat each other's work on the `private` arrays, and on nothing else. All results
    lie between `lower` and `upper`.
    """

    chain: Chain
    private: tuple[Buffer, ...]
    halos: tuple[Reach, ...]
    lower: Expr
    upper: Expr

    @staticmethod
    def of(chain: Chain, private: Sequence[Buffer], scope: Scope) -> Halos:
        if not private:
            raise Refusal("the nests pass on no temporary")
        if chain.margin or chain.is_scaled:
            raise Refusal("the stages wrap around, or go at different paces")
        names = {array.name for array in private}
        names |= {thing.name for stage in chain.stages for thing in binders((stage.stmt,))}
        shared = {t.group for stage in chain.stages for t in stage.touches} - names
        places: dict[str, int] = {}
        halos: dict[int, Reach] = {}
        ranges = []
        for number, stage in reversed(list(enumerate(chain.stages))):
            needed = _needed(stage, [(chain.stages[k], halo) for k, halo in halos.items()], names)
            touches = [touch for touch in stage.touches if touch.group in shared]
            shift = next((places.get(t.group, 0) - t.reach.low for t in touches), 0)
            halo = halos[number] = needed or Reach(shift, shift)
            if walk.written([stage.stmt]) - names:
                if halo.low != halo.high:
                    raise Refusal("a result is also needed with a halo")
                ranges.append([build.sub(end, halo.low) for end in _range(stage, scope)])
            for touch in touches:
                first, last = halo.low + touch.reach.low, halo.high + touch.reach.high
                if not places.setdefault(touch.group, first) == first == last:
                    raise Refusal(f"neighbouring stretches both use an element of {touch.group}")
        if not ranges:
            raise Refusal("the nests have no result")
        lower = reduce(scope.facts.minimum, (first for first, _ in ranges))
        upper = reduce(scope.facts.maximum, (stop for _, stop in ranges))
        return Halos(chain, tuple(private), tuple(halos.values())[::-1], lower, upper)

    def fronts(self) -> list[int]:
        """How far ahead of the last stage each must be when all advance together."""
        stages, ahead = self.chain.stages, dict[int, int]()
        for number, stage in reversed(list(enumerate(stages))):
            needs = ((front, stages[k].needs(stage)) for k, front in ahead.items())
            demands = (front + need.high for front, need in needs if need)
            ahead[number] = max(demands, default=self.halos[number].high)
        return [ahead[k] for k in range(len(stages))]

    def span(self, array: Buffer, positions: Sequence[Reach]) -> Reach:
        """The part of the array that the stages use when each is at its `positions`."""
        return reduce(
            or_,
            (
                Reach(at.low + touch.reach.low, at.high + touch.reach.high)
                for stage, at in zip(self.chain.stages, positions, strict=True)
                for touch in stage.touches
                if touch.group == array.name
            ),
        )


def _needed(stage: Stage, later: list[tuple[Stage, Reach]], private: set[str]) -> Reach | None:
    spans = [
        Reach(
            halo.low + theirs.reach.low - ours.reach.high,
            halo.high + theirs.reach.high - ours.reach.low,
        )
        for ours in stage.touches
        if ours.writes and ours.group in private
        for other, halo in later
        for theirs in other.touches
        if theirs.group == ours.group
    ]
    return reduce(or_, spans) if spans else None


def _range(stage: Stage, scope: Scope) -> tuple[Expr, Expr]:
    """The first position of a stage, and the one after its last."""
    ends = [(stage.place(one, one.lower), stage.place(one, one.upper)) for one in stage.loops]
    if stage.position is not None:
        ends = [(stage.position, build.add(stage.position, 1))]
    body = (stage.stmt,)
    if not (span := spanned(ends, loops_in(body), Changing.within(body, scope), scope)):
        raise Refusal("the range of a stage depends on data")
    return span
