"""Tiling for the caches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import ZERO, Const
from tuner.transforms.ir import Body, For
from tuner.transforms.loops import Changing, Refusal, band, has_loops, unordered
from tuner.transforms.scope import Scope
from tuner.transforms.steps.panels import Panels, outermost
from tuner.transforms.steps.schedule import Schedule, Step, is_point_loop
from tuner.transforms.strides import itemsize


@dataclass(frozen=True, slots=True)
class Tile(Step):
    """`for i: for j: S` becomes `for tile: for i: for j in tile: S`.

    The loop over tiles goes as far out as it may, so the last tiling ends up outermost. A tile is
    so long that `rows` rows of that length fill the first-level cache.
    """

    loop: str
    rows: int = 32

    name: ClassVar = "tile"
    role_fields: ClassVar = ("loop",)
    choices: ClassVar = {"rows": range(1, 1025)}

    def apply(self, schedule: Schedule) -> Schedule:
        axes, names = schedule.axes(self, self.loop), schedule.renamer()

        def rule(root: For, scope: Scope) -> Body | None:
            targets = outermost((root,), axes)
            if not targets or not all(is_point_loop(loop, axes) for loop in targets):
                return None
            if targets[0] is root and (root.kind != "serial" or not has_loops(root.body)):
                return None
            panels = Panels.of(root, targets, scope)
            _require_order_kept(panels)
            fitting = schedule.machine.l1 // (itemsize(root.body) * self.rows)
            size = Const(1 << max(1, fitting.bit_length() - 1))
            if any(loop.kind not in ("serial", "vector") for loop in targets):
                raise Refusal(f"loop {targets[0].var.name} is already parallel")
            tile = names.var("tile")
            body = panels.clipped(build.add(panels.lower, build.mul(tile, size)), size)
            count = build.ceildiv(build.sub(panels.upper, panels.lower), size)
            body = unordered(body) if panels.around else body
            return (For(tile, ZERO, count, body, axis=targets[0].axis, span=root.span),)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        return f"tile the {self.loop} loop ({self.rows} rows to L1)"


def _require_order_kept(panels: Panels) -> None:
    """In a perfect nest later tiles may depend on earlier ones. Elsewhere none may on another."""
    if len(band(panels.root)) <= len(panels.around) or len(panels.targets) > 1:
        panels.accumulated()
        return
    for depth, loop in enumerate(panels.around):
        order = {**{outer.var: "=" for outer in panels.around[:depth]}, loop.var: "<"}
        if dependence := dependences.binding(panels.crossing(order)):
            raise Refusal(f"tiling loop {panels.targets[0].var.name} would reverse {dependence}")
    changing = Changing.within((panels.root,), panels.scope)
    for loop in panels.around:
        if any(map(changing.affects, walk.loads(loop.lower, loop.upper))):
            raise Refusal(f"the range of loop {loop.var.name} depends on data")
