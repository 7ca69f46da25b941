"""Parting a loop's body, so that the parallel loops inside it can have threads of their own."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.expansion import expanded, inlined
from tuner.transforms.expr import ZERO
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt
from tuner.transforms.loops import Changing, Refusal, extent, rebased, unordered
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, scoped
from tuner.transforms.steps.gpu import bands

_NARROW = 8
"""A loop of fewer iterations is not worth a kernel of its own."""


@dataclass(frozen=True, slots=True)
class Fission:
    """`is_whole` tells the nests that will be mapped as they are."""

    names: Renamer
    is_whole: Callable[[For, Scope], bool]

    def parted(self, loop: For, scope: Scope) -> Body:
        """`for i: A; for j: B` becomes `for i: A` and `for i: for j: B`, after their `Alloc`s."""
        if loop.kind != "serial" or walk.loads(loop.lower, loop.upper):
            return (loop,)
        if self.is_whole(loop, scope):
            return (loop,)
        inside = scope.inside(loop)
        body = tuple(
            new
            for stmt, here in scoped(inlined(loop.body, inside), inside)
            for new in (self.parted(stmt, here) if isinstance(stmt, For) else (stmt,))
        )
        local = {thing.name for stmt in body if (thing := walk.defined(stmt))}
        wide = [self._is_wide(stmt, here, local) for stmt, here in scoped(body, inside)]
        if not any(wide):
            return (loop,)
        try:
            return unordered(self._pieces(replace(loop, body=body), wide, scope))
        except Refusal:
            return (loop,)

    def _is_wide(self, stmt: Stmt, scope: Scope, local: set[str]) -> bool:
        if not isinstance(stmt, For):
            return False
        band = bands.independent(stmt, scope)
        bounds = (bound for loop in band.loops for bound in (loop.lower, loop.upper))
        if any(var.name in local for var in walk.variables(*bounds)):
            return False
        points = build.integer_of(band.points)
        return points is None or points >= _NARROW

    def _pieces(self, loop: For, wide: Sequence[bool], scope: Scope) -> Body:
        repeatable = {
            stmt.var.name: stmt
            for position, stmt in enumerate(loop.body)
            if isinstance(stmt, Let)
            if not Changing.within(loop.body[position + 1 :], scope).affects(stmt.value)
        }
        # Statements get the number of their piece. A wide one has a piece to itself.
        numbers = list(itertools.accumulate(a or b for a, b in zip(wide, [True, *wide])))  # noqa: B905
        users: dict[str, set[int]] = {}
        for stmt, number in zip(reversed(loop.body), reversed(numbers), strict=True):
            thing = walk.defined(stmt)
            is_repeated = thing is not None and thing.name in repeatable
            running = users.get(thing.name, set()) if thing and is_repeated else {number}
            for name in walk.free([stmt]):
                users.setdefault(name, set()).update(running)
        crossing = {
            thing.name
            for stmt, number in zip(loop.body, numbers, strict=True)
            if (thing := walk.defined(stmt)) and thing.name not in repeatable
            if users.get(thing.name, set()) - {number}
        }
        # Expansion takes its `Alloc`s out of the body, and turns its `Let`s into stores.
        places = [
            (number, is_wide)
            for stmt, number, is_wide in zip(loop.body, numbers, wide, strict=True)
            if not (isinstance(stmt, Alloc) and stmt.buffer.name in crossing)
        ]
        count = build.maximum(extent(loop), 0)
        allocs, spread = expanded(loop, crossing, scope, self.names, count)
        pieces = [
            self._piece(spread, [stmt for _, stmt in group], is_wide, repeatable.keys())
            for (_, is_wide), group in itertools.groupby(
                zip(places, spread.body, strict=True), key=lambda pair: pair[0]
            )
        ]
        kept = tuple(piece for piece in pieces if piece.body)
        if len(kept) > 1 and bands.accumulated(loop, scope) is None:
            raise Refusal(f"loop {loop.var.name} must run in order")
        return allocs + kept

    def _piece(self, loop: For, own: list[Stmt], is_wide: bool, repeatable: Iterable[str]) -> For:
        """The loop around some of its statements, with the `Let`s that they need."""
        lets = {stmt.var.name: stmt for stmt in loop.body if isinstance(stmt, Let)}
        again = {name: lets[name] for name in repeatable}
        work = [stmt for stmt in own if not (isinstance(stmt, Let) and stmt.var.name in again)]
        body = _with_lets(work, again) if not is_wide else (_sunk(work[0], again),)
        copy = replace(loop, body=self.names.copy(body))
        return rebased(copy, self.names.var(loop.var.name), ZERO)


def _with_lets(body: Iterable[Stmt], lets: dict[str, Let]) -> Body:
    """Each `Let` comes just before its first use."""
    done: list[Stmt] = []
    left = dict(lets)

    def add(stmt: Stmt) -> None:
        for name in walk.free([stmt]):
            if name in left:
                add(left.pop(name))
        done.append(stmt)

    for stmt in body:
        add(stmt)
    return tuple(done)


def _sunk(nest: Stmt, lets: dict[str, Let]) -> Stmt:
    """The nest with the `Let`s inside its perfectly nested loops, as far as their bounds allow."""
    assert isinstance(nest, For)
    if any(var.name in lets for var in walk.variables(nest.lower, nest.upper)):
        raise Refusal(f"the bounds of loop {nest.var.name} are not known beforehand")
    inner = nest.body[0] if len(nest.body) == 1 else None
    if isinstance(inner, For) and not lets.keys() & walk.free([replace(inner, body=())]).keys():
        return replace(nest, body=(_sunk(inner, lets),))
    return replace(nest, body=_with_lets(nest.body, lets))
