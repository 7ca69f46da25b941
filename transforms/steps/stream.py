"""Hints for vector loops whose arrays do not fit in the caches. They change no result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms import build, walk
from tuner.transforms.expr import Const
from tuner.transforms.ir import Alloc, Body, For, Let, Store
from tuner.transforms.loops import Refusal, extent, loops_in
from tuner.transforms.renaming import binders
from tuner.transforms.scope import Scope
from tuner.transforms.steps.schedule import Schedule, Step
from tuner.transforms.variation import Variation


@dataclass(frozen=True, slots=True)
class Prefetch(Step):
    """In a panel of columns, ask early for the next rows, which the processor cannot guess."""

    rows: int = 8

    name: ClassVar = "prefetch"
    choices: ClassVar = {"rows": range(1, 65)}

    def apply(self, schedule: Schedule) -> Schedule:
        pairs = ((row, inner) for row in loops_in(schedule.body) for inner in row.body)
        panels = {inner.var for row, inner in pairs if isinstance(inner, For) and _cuts(inner, row)}

        def rule(loop: For, scope: Scope) -> Body | None:
            if loop.kind != "vector":
                return None
            if loop.var not in panels:
                raise Refusal(f"loop {loop.var.name} is not a panel of columns")
            return (replace(loop, ahead=self.rows),)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        return f"prefetch {self.rows} rows ahead"


def _cuts(loop: For, row: For) -> bool:
    """Whether the loop takes the same part of each row."""
    is_part = not isinstance(loop.lower, Const) or build.integer_of(extent(loop)) is not None
    is_steady = row.var not in walk.variables(loop.lower, loop.upper)
    return is_part and is_steady and bool(Variation(loop).following(row.var, 1))


@dataclass(frozen=True, slots=True)
class Stream(Step):
    """Write results that the subgraph does not read straight to memory, without fetching them."""

    name: ClassVar = "stream"

    def apply(self, schedule: Schedule) -> Schedule:
        own = (thing.name for thing in binders(schedule.body))
        needed = schedule.scope.sharing(walk.read(schedule.body).union(own))

        def rule(loop: For, scope: Scope) -> Body | None:
            if loop.kind != "vector":
                return None
            variation = Variation(loop)
            stores = [s for s in loop.body if isinstance(s, Store)]
            stores = [store for store in stores if store.buffer.name not in variation.locals]
            if not stores or not all(isinstance(stmt, Let | Alloc | Store) for stmt in loop.body):
                raise Refusal(f"loop {loop.var.name} does more than fill arrays")
            for store in stores:
                if store.accumulate or store.buffer.name in needed:
                    raise Refusal(f"{store.buffer.name} is read again")
                if not variation.fills_vectors(store):
                    raise Refusal(f"{store.buffer.name} is not written in whole vectors")
            return (replace(loop, streams=True),)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        return "store past the caches"
