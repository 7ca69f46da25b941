"""Blocking factorisations, triangular solves and rows of products."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from tuner.transforms import dependences
from tuner.transforms.bulk import blocked
from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import Body, For
from tuner.transforms.loops import has_loops, with_own_axes
from tuner.transforms.normal import normalised
from tuner.transforms.scope import Scope, rewrite_loops
from tuner.transforms.steps.schedule import Schedule, Step


@dataclass(frozen=True, slots=True)
class Blocks(Step):
    """Run a loop in blocks of `size`, and gather most of a block's sums into matrix products.

    As a first step it starts from the loops as written if more can be gathered from those.
    """

    size: int = 32

    name: ClassVar = "blocks"
    choices: ClassVar = {"size": range(2, 513)}

    def apply(self, schedule: Schedule) -> Schedule:
        subgraph, found = schedule.subgraph, []
        if subgraph.written and schedule.body is subgraph.body:
            with suppress(IllegalStep):
                found.append(self._gathered(schedule.regrouped(subgraph.written)))
        try:
            if not found or found[0][0]:
                found.append(self._gathered(schedule))
        except IllegalStep:
            if not found:
                raise
        return min(found, key=lambda result: result[0])[1]

    def describe(self) -> str:
        return f"gather products from blocks of {self.size}"

    def _gathered(self, schedule: Schedule) -> tuple[int, Schedule]:
        """How many accumulations were missed, and the result."""
        names, missed = schedule.renamer(), []

        def rule(loop: For, scope: Scope) -> Body | None:
            if not loop.axis or scope.threaded or not has_loops(loop.body):
                return None
            result = blocked(loop, self.size, scope, names)
            missed.append(result.missed)
            return result.body

        body = schedule.rewrite(self, rule).body
        names = schedule.regrouped(body).renamer()

        def tidy(loop: For, scope: Scope) -> Body | None:
            """A serial loop stays where it is, lest the exchange that freed its rows be undone."""
            serial = dependences.kind(loop, scope) == "serial"
            return None if serial else normalised((loop,), scope, names)

        body = rewrite_loops(body, schedule.scope, tidy)
        return sum(missed), schedule.regrouped(with_own_axes(body))
