"""Storing arrays so that a chosen loop steps through them element by element."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms import walk
from tuner.transforms.errors import IllegalStep
from tuner.transforms.expr import ZERO, Buffer, Expr, Load
from tuner.transforms.ir import Alloc, Body, For, Stmt, Store
from tuner.transforms.loops import addressed, coefficient, is_tiny, relocated, wrapped
from tuner.transforms.renaming import Renamer
from tuner.transforms.steps.schedule import Schedule, Step
from tuner.transforms.strides import layout
from tuner.transforms.uses import Use, uses


@dataclass(frozen=True, slots=True)
class Layout(Step):
    """`t[j, k]` becomes `t[k, j]`, for the loop over `j`.

    Temporaries change their layout. An input that other loops come back to is copied first, as
    from an array of points to an array for each coordinate.
    """

    loop: str = "inner"

    name: ClassVar = "layout"
    role_fields: ClassVar = ("loop",)

    def apply(self, schedule: Schedule) -> Schedule:
        axes, names, body = schedule.axes(self, self.loop), schedule.renamer(), schedule.body
        found = [use for stmt in body for use in uses(stmt, schedule.scope.facts)]
        exposed = addressed(body)
        changed, outside = schedule.scope.sharing(walk.written(body)), walk.free(body)
        own = {stmt.buffer for stmt in walk.statements(body) if isinstance(stmt, Alloc)}
        for array in dict.fromkeys(use.buffer for use in found):
            mine = [use for use in found if use.buffer == array]
            dimension = _stepped(mine, axes)
            if dimension is None or dimension == layout(array)[0] or array.name in exposed:
                continue
            if array in own and schedule.scope.sharing([array.name]) == {array.name}:
                body = _turned(body, array, array.name, dimension)
            elif array.name in outside and array.name not in changed and _is_reread(mine):
                name = names.name(array.name)
                body = _copy(array, name, dimension, names) + _turned(body, array, name, dimension)
        if body == schedule.body:
            raise IllegalStep(self, "the loop steps through no array that could be turned")
        return schedule.regrouped(body)

    def describe(self) -> str:
        return f"lay out arrays along the {self.loop} loop"


def _stepped(found: list[Use], axes: frozenset[str]) -> int | None:
    """The dimension that the loops step through in the deepest uses."""
    votes: Counter[tuple[int, int]] = Counter()
    for use in found:
        for loop in use.loops:
            for dimension, subscript in enumerate(use.index):
                if loop.axis in axes and coefficient(subscript, loop.var) in (1, -1):
                    votes[len(use.loops), dimension] += 1
    best = max(votes, key=lambda key: (key[0], votes[key]), default=None)
    return None if best is None else best[1]


def _is_reread(found: list[Use]) -> bool:
    """Whether a loop repeats a pass over all of the array."""
    for use in found:
        used = walk.variables(*use.index)
        loops = [loop for loop in use.loops if loop.var in used]
        sweeps = len(loops) >= sum(map(bool, map(walk.variables, use.index)))
        if sweeps and any(loop.var not in used and not is_tiny(loop) for loop in use.loops):
            return all(walk.variables(at) <= {loop.var for loop in loops} for at in use.index)
    return False


def _last(parts: tuple[Expr, ...], dimension: int) -> tuple[Expr, ...]:
    return (*parts[:dimension], *parts[dimension + 1 :], parts[dimension])


def _turned(body: Body, array: Buffer, name: str, dimension: int) -> Body:
    new = replace(array, name=name, shape=_last(array.shape, dimension), strides=None)

    def allocate(stmt: Stmt) -> Body:
        return (Alloc(new, span=stmt.span) if stmt == Alloc(array) else stmt,)

    moved = relocated(body, array, new, lambda index: _last(index, dimension))
    return walk.rewrite_statements(moved, allocate)


def _copy(array: Buffer, name: str, dimension: int, names: Renamer) -> Body:
    new = Buffer(name, array.dtype, _last(array.shape, dimension))
    loops = [For(names.var("at"), ZERO, size, ()) for size in array.shape]
    index: tuple[Expr, ...] = tuple(loop.var for loop in loops)
    return Alloc(new), *wrapped(loops, (Store(new, _last(index, dimension), Load(array, index)),))
