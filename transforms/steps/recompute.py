"""Computing a temporary's elements again wherever they are used, in place of storing them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from tuner.transforms import walk
from tuner.transforms.boxes import Filling
from tuner.transforms.errors import IllegalStep
from tuner.transforms.expr import Expr, Load, Op, Var
from tuner.transforms.ir import Alloc, Body, For
from tuner.transforms.loops import elements, exposed_buffers
from tuner.transforms.operations import DIVISIONS, MATHS
from tuner.transforms.scope import Scope
from tuner.transforms.steps.schedule import Schedule, Step

_LARGEST = 600
"""Nodes in a statement after substitution, which keeps the C compiler quick."""


@dataclass(frozen=True, slots=True)
class Recompute(Step):
    """`t[i] = f(i)` and `y[i] = t[i] + t[i + 1]` become `y[i] = f(i) + f(i + 1)`.

    A temporary goes if that adds at most `budget` operations for each of its elements.
    """

    budget: int = 16

    name: ClassVar = "recompute"
    suits_devices: ClassVar = True
    choices: ClassVar = {"budget": range(257)}

    def apply(self, schedule: Schedule) -> Schedule:
        exposed = exposed_buffers(schedule.body, schedule.scope.overlaps)

        def block(body: Body) -> Body:
            body = tuple(walk.map_bodies(stmt, block) for stmt in body)
            for alloc in reversed([stmt for stmt in body if isinstance(stmt, Alloc)]):
                if alloc.buffer.shape and alloc.buffer.name not in exposed:
                    body = self._without(alloc, body, schedule.scope)
            return body

        body = block(schedule.body)
        if body == schedule.body:
            raise IllegalStep(self, "no temporary is cheap enough to compute again")
        return schedule.regrouped(body)

    def describe(self) -> str:
        return f"recompute temporaries (at up to {self.budget} more operations)"

    def _without(self, alloc: Alloc, body: Body, scope: Scope) -> Body:
        array = alloc.buffer
        users = [k for k, stmt in enumerate(body) if array.name in walk.free([stmt])]
        filling = Filling.of(body[users[0]]) if len(users) > 1 else None
        if not filling or not filling.is_whole or filling.store.buffer != array:
            return body
        counters = tuple(at for at in filling.store.index if isinstance(at, Var))
        value, later = filling.store.value, body[users[0] + 1 : users[-1] + 1]
        if len(counters) < len(array.shape) or len(filling.loops[-1].body) > 1:
            return body
        sources = scope.sharing(load.buffer.name for load in walk.loads(value))
        if array.name in sources or (sources | {array.name}) & walk.written(later):
            return body
        reads = [one for one in elements(later) if isinstance(one, Load) and one.buffer == array]
        if (len(set(reads)) - 1) * _cost(value) > self.budget or _is_revisited(later, reads):
            return body

        def computed(expr: Expr) -> Expr:
            if isinstance(expr, Load) and expr.buffer == array:
                return walk.substitute(value, dict(zip(counters, expr.index, strict=True)))
            return expr

        changed = walk.rewrite_expressions(later, computed)
        sizes = (walk.count_nodes(*walk.expressions(s)) for s in walk.statements(changed))
        if max(sizes) > _LARGEST:
            return body
        return (*(s for s in body[: users[0]] if s != alloc), *changed, *body[users[-1] + 1 :])


def _cost(value: Expr) -> int:
    names = [node.name for node in set(walk.subexpressions(value)) if isinstance(node, Op)]
    return sum(16 if name in MATHS else 4 if name in DIVISIONS else 1 for name in names)


def _is_revisited(body: Body, reads: list[Load]) -> bool:
    """Whether some loop comes back to the same elements, as in a product."""
    for loop in walk.statements(body):
        if isinstance(loop, For):
            inside = set(elements(loop.body)).intersection(reads)
            if any(loop.var not in walk.variables(*read.index) for read in inside):
                return True
    return False
