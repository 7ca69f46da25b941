"""Blocking factorisations, triangular solves and rows of products."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms import dependences, walk
from tuner.transforms.bulk import blocked
from tuner.transforms.errors import IllegalStep
from tuner.transforms.expr import Expr, Op
from tuner.transforms.ir import Body, For, Store
from tuner.transforms.loops import has_loops, with_own_axes
from tuner.transforms.normal import normalised
from tuner.transforms.renaming import Renamer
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

        if schedule.subgraph.math != "exact":
            schedule = replace(schedule, body=_with_products_apart(schedule, names))
        body = schedule.rewrite(self, rule).body
        names = schedule.regrouped(body).renamer()

        def tidy(loop: For, scope: Scope) -> Body | None:
            """A serial loop stays where it is, lest the exchange that freed its rows be undone."""
            serial = dependences.kind(loop, scope) == "serial"
            return None if serial else normalised((loop,), scope, names)

        body = rewrite_loops(body, schedule.scope, tidy)
        return sum(missed), schedule.regrouped(with_own_axes(body))


def _with_products_apart(schedule: Schedule, names: Renamer) -> Body:
    """`for k: c += a * b + d * e` becomes `for k: c += a * b` and `for k: c += d * e`."""

    def is_product(term: Expr) -> bool:
        return isinstance(term, Op) and term.name == "multiply" and len(walk.loads(term)) == 2

    def rule(loop: For, scope: Scope) -> Body | None:
        match loop.body:
            case (Store(accumulate="add" | "sum", value=Op(name="add", args=terms)) as store,):
                target = scope.sharing([store.buffer.name])
                if all(map(is_product, terms)) and not target & walk.read([loop]):
                    parts = (replace(loop, body=(replace(store, value=term),)) for term in terms)
                    return tuple(stmt for part in parts for stmt in names.copy((part,)))
        return None

    return rewrite_loops(schedule.body, schedule.scope, rule)
