"""Fusion, and the contraction of temporaries that it allows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tuner.transforms.contraction import contract
from tuner.transforms.errors import IllegalStep
from tuner.transforms.fusion import fuse
from tuner.transforms.steps.schedule import Schedule, Step

DEEPEST = 8


@dataclass(frozen=True, slots=True)
class Fuse(Step):
    """`for i: t[i] = x` and `for i: y[i] = t[i]` become `for i: let t = x; y[i] = t`.

    Loops are fused in the outer `depth` levels, so a depth of 1 leaves temporaries one row long.
    """

    depth: int = DEEPEST

    name: ClassVar = "fuse"
    suits_devices: ClassVar = True
    choices: ClassVar = {"depth": range(1, DEEPEST + 1)}

    def apply(self, schedule: Schedule) -> Schedule:
        refusals = ["there are no two loops to fuse"]
        body = contract(fuse(schedule.body, schedule.scope, self.depth, refusals), schedule.scope)
        if body == schedule.body:
            raise IllegalStep(self, refusals[-1])
        return schedule.regrouped(body)

    def describe(self) -> str:
        return "fuse" if self.depth == DEEPEST else f"fuse to depth {self.depth}"
