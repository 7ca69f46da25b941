"""Finding the loops and dimensions that run the same way through a sequence of nests."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from tuner.transforms import build, walk
from tuner.transforms.expr import Const, Expr, Op
from tuner.transforms.ir import For
from tuner.transforms.loops import Refusal, extent, is_tiny
from tuner.transforms.uses import Use


@dataclass(frozen=True, slots=True)
class Alignment:
    """One direction. A loop's counter, or an array's subscript, times its scale is a position.

    `loops` has the loops of each nest that run that way, and `dimensions` is by group of arrays.
    """

    loops: tuple[tuple[For, ...], ...]
    loop_scales: tuple[int, ...]
    dimensions: Mapping[str, int]
    array_scales: Mapping[str, int]


def align(
    nests: Sequence[Sequence[Use]], groups: Mapping[str, str], seed: tuple[int, For]
) -> Alignment:
    """Follows subscripts from one nest's loop. `groups` has the arrays that the nests write.

    A nest that this never reaches runs along its outermost loop.
    """
    search = _Search(nests, groups)
    search.spread(*seed)
    for number, found in enumerate(nests):
        touched = (groups.get(use.buffer.name) in search.dimensions for use in found)
        if not search.loops[number] and not any(touched):
            outer = (loop for use in found for loop in use.loops if not is_tiny(loop))
            if loop := next(outer, None):
                search.spread(number, loop)
    scales = [*search.loop_scales.values(), *search.array_scales.values()]
    unit = math.lcm(*(scale.denominator for scale in scales))
    return Alignment(
        tuple(tuple(loops.values()) for loops in search.loops),
        tuple(int(search.loop_scales.get(k, 1) * unit) for k in range(len(nests))),
        search.dimensions,
        {group: int(scale * unit) for group, scale in search.array_scales.items()},
    )


class _Search:
    def __init__(self, nests: Sequence[Sequence[Use]], groups: Mapping[str, str]) -> None:
        self._nests = [[use for use in found if use.buffer.name in groups] for found in nests]
        self._groups = groups
        self.loops: list[dict[str, For]] = [{} for _ in nests]
        self.loop_scales: dict[int, Fraction] = {}
        self.dimensions: dict[str, int] = {}
        self.array_scales: dict[str, Fraction] = {}

    def spread(self, number: int, loop: For, scale: Fraction = Fraction(1)) -> None:
        if loop.var.name in self.loops[number]:
            return
        self.loops[number][loop.var.name] = loop
        scale = self.loop_scales.setdefault(number, scale)
        for use in self._nests[number]:
            group = self._groups[use.buffer.name]
            if group not in self.dimensions and any(loop is one for one in use.loops):
                for dimension, subscript in enumerate(use.index):
                    if (found := _driver(subscript, use.loops)) and found[0] is loop:
                        self._into(group, dimension, scale / found[1])
                        break

    def _into(self, group: str, dimension: int, scale: Fraction) -> None:
        self.dimensions[group], self.array_scales[group] = dimension, scale
        for number, found in enumerate(self._nests):
            for use in found:
                if self._groups[use.buffer.name] == group:
                    if dimension >= len(use.index):
                        raise Refusal(f"{use.buffer.name} changes its rank")
                    if driver := _driver(use.index[dimension], use.loops):
                        self.spread(number, driver[0], scale * driver[1])


def _driver(subscript: Expr, loops: Sequence[For]) -> tuple[For, int] | None:
    """The loop that moves a subscript, and by how much. Short loops only pick neighbours."""
    if walk.loads(subscript):
        return None
    used = walk.variables(subscript)
    moving = [loop for loop in loops if loop.var in used]
    long = [loop for loop in moving if not isinstance(extent(loop), Const)] or moving
    if len(long) != 1:
        return None
    while isinstance(subscript, Op) and subscript.name in ("wrap", "remainder"):
        subscript = subscript.args[0]
    factor = build.linear(subscript)[0].get(long[0].var, 1)
    return (long[0], factor) if 0 < factor <= 8 else None
