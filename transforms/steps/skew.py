"""Skewing recurrences in two dimensions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tuner.transforms import walk
from tuner.transforms.extremes import by_row
from tuner.transforms.ir import Body, For
from tuner.transforms.loops import Refusal, has_loops
from tuner.transforms.scope import Scope
from tuner.transforms.skewing import Rows, by_diagonals, jammed
from tuner.transforms.steps.schedule import Schedule, Step

_MOST_NODES = 3000
"""How large the rows may be together, which keeps the C compiler quick."""


@dataclass(frozen=True, slots=True)
class Skew(Step):
    """Work on `rows` rows of a recurrence at once, each a little behind the one above.

    Unless `tile` is 0, tiles of so many columns run on all threads, an anti-diagonal at a time.
    """

    rows: int = 4
    tile: int = 0

    name: ClassVar = "skew"
    choices: ClassVar = {"rows": range(1, 17), "tile": range(4097)}

    def apply(self, schedule: Schedule) -> Schedule:
        names = schedule.renamer()

        def rule(loop: For, scope: Scope) -> Body | None:
            if not loop.axis or not has_loops(loop.body):
                return None
            rows = Rows.of(by_row(loop, scope, names), scope)
            exprs = (e for stmt in walk.statements(loop.body) for e in walk.expressions(stmt))
            if self.rows * walk.count_nodes(*exprs) > _MOST_NODES:
                raise Refusal(f"loop {loop.var.name} is too large to unroll")
            if self.tile:
                return by_diagonals(rows, self.rows, self.tile, scope, names)
            if self.rows == 1:
                raise Refusal("one row without tiles is the loop as it is")
            return jammed(rows, self.rows, scope, names)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        tiles = f", in parallel tiles of {self.tile} columns" if self.tile else ""
        return f"skew {self.rows} rows at a time{tiles}"
