"""Changing the order of a nest's loops."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms.distribution import distribute
from tuner.transforms.ir import Body, For, Let, Stmt
from tuner.transforms.loops import Changing, Refusal, loops_in
from tuner.transforms.permutation import swap
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, scoped
from tuner.transforms.steps.schedule import Schedule, Step, is_point_loop


@dataclass(frozen=True, slots=True)
class Interchange(Step):
    """Move the loop `inner` to just outside the loop `outer`: (i, k, j) becomes (j, i, k).

    The loops in between are distributed where they hold other statements.
    """

    outer: str
    inner: str

    name: ClassVar = "interchange"
    role_fields: ClassVar = ("outer", "inner")

    def apply(self, schedule: Schedule) -> Schedule:
        outer, inner = schedule.axes(self, self.outer), schedule.axes(self, self.inner)
        names = schedule.renamer()

        def rule(loop: For, scope: Scope) -> Body | None:
            if not is_point_loop(loop, outer) or not _holds(loop, inner):
                return None
            return _lifted(loop, inner, scope, names)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        return f"move the {self.inner} loop outside the {self.outer} loop"


def _holds(loop: For, axes: frozenset[str]) -> bool:
    return any(inner.axis in axes for inner in loops_in(loop.body))


def _lifted(loop: For, axes: frozenset[str], scope: Scope, names: Renamer) -> Body:
    """The loop's work, with the loops of `axes` that it holds now outermost."""
    body: list[Stmt] = []
    for stmt, here in scoped(loop.body, scope.inside(loop)):
        if isinstance(stmt, For) and stmt.axis not in axes and _holds(stmt, axes):
            body += _lifted(stmt, axes, here, names)
        else:
            body.append(stmt)
    result: list[Stmt] = []
    for piece in distribute(replace(loop, body=tuple(body)), scope, names):
        assert isinstance(piece, For)
        result.append(swap(_perfect(piece, scope), scope) if _holds(piece, axes) else piece)
    return tuple(result)


def _perfect(loop: For, scope: Scope) -> For:
    """The loop with the `Let`s before its only inner loop moved into that."""
    *lets, inner = loop.body
    values = [let.value for let in lets if isinstance(let, Let)]
    if isinstance(inner, For) and len(values) == len(lets):
        stale = Changing.within((inner,), scope).affects(*values)
        if not stale and not Changing.within(tuple(lets), scope).affects(inner.lower, inner.upper):
            return replace(loop, body=(replace(inner, body=(*lets, *inner.body)),))
    raise Refusal(f"the statements of loop {loop.var.name} cannot be separated")
