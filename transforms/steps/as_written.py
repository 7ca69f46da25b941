"""The user's own schedule, as a starting point."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tuner.transforms.errors import IllegalStep
from tuner.transforms.steps.schedule import Schedule, Step


@dataclass(frozen=True, slots=True)
class AsWritten(Step):
    """Undo the normal form: start from the loops in the grouping and order that the user gave."""

    name: ClassVar = "as_written"
    suits_devices: ClassVar = True

    def apply(self, schedule: Schedule) -> Schedule:
        if schedule.subgraph.written is None:
            raise IllegalStep(self, "the normal form is as written")
        if schedule.body is not schedule.subgraph.body:
            raise IllegalStep(self, "it must be the first step")
        return schedule.regrouped(schedule.subgraph.written)

    def describe(self) -> str:
        return "keep the loops as written"
