"""Running a nest over one stretch of an axis at a time, as tiles and threads both do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tuner.transforms import build, dependences, walk
from tuner.transforms.dependences import Dependence
from tuner.transforms.expr import Expr, Var
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt
from tuner.transforms.loops import Changing, Refusal, clipped, obstacle, spanned
from tuner.transforms.scope import Scope


@dataclass(frozen=True, slots=True)
class Panels:
    """The nest `root` seen along the axis of its loops `targets`, which spans `lower` to `upper`.

    `root` may itself be the only target. `around` are the loops that enclose targets, and `local`
    the buffers that they allocate. Both are repeated for each stretch.
    """

    root: For
    targets: tuple[For, ...]
    around: tuple[For, ...]
    local: frozenset[str]
    lower: Expr
    upper: Expr
    scope: Scope

    @staticmethod
    def of(root: For, targets: list[For], scope: Scope) -> Panels:
        if reason := obstacle(root.body):
            raise Refusal(f"loop {root.var.name} must run in order: {reason}")
        frame = list(_frame((root,), targets))
        around = tuple(stmt for stmt in frame if isinstance(stmt, For))
        ends = [(loop.lower, loop.upper) for loop in targets]
        if not (span := spanned(ends, around, Changing.within((root,), scope), scope)):
            raise Refusal(f"the range of loop {targets[0].var.name} depends on data")
        local = frozenset(stmt.buffer.name for stmt in frame if isinstance(stmt, Alloc))
        return Panels(root, tuple(targets), around, local, *span, scope)

    def crossing(self, order: dependences.Order | None = None) -> Iterator[Dependence]:
        """The dependences from a position on the axis to a lower one, in `order` otherwise."""
        position = self.targets[0].var
        same: dict[Var, Expr] = {loop.var: position for loop in self.targets[1:]}
        body = walk.Substitution(same).body((self.root,)) if same else (self.root,)
        return dependences.between(body, body, {**(order or {}), position: ">"}, self.scope)

    def accumulated(self) -> set[tuple[str, str]]:
        """The buffers and operations by which stretches accumulate together.

        Refuses if they depend on each other in any other way.
        """
        found = set()
        for dependence in self.crossing():
            if not dependence.reorderable or dependence.first.buffer in self.local:
                raise Refusal(f"loop {self.targets[0].var.name} carries {dependence}")
            found.add((dependence.first.buffer, dependence.first.mode))
        return found

    def clipped(self, start: Expr, size: Expr) -> Body:
        """The nest's work in one stretch."""
        limits = start, build.add(start, size)
        return clipped((self.root,), {loop.var: limits for loop in self.targets})


def _frame(body: Body, targets: list[For]) -> Iterator[Stmt]:
    """The statements outside the targets. They must be harmless to repeat."""
    for stmt in body:
        if any(stmt is target for target in targets):
            continue
        if not isinstance(stmt, Let | Alloc | If | For):
            raise Refusal(f"there is other work beside loop {targets[0].var.name}")
        if isinstance(stmt, For) and stmt.kind != "serial":
            raise Refusal(f"loop {stmt.var.name} is already {stmt.kind}")
        yield stmt
        for inner in walk.bodies(stmt):
            yield from _frame(inner, targets)


def outermost(body: Body, axes: frozenset[str]) -> list[For]:
    """The loops of `axes` that lie in no other such loop."""
    found: list[For] = []
    for stmt in body:
        if isinstance(stmt, For) and stmt.axis in axes:
            found.append(stmt)
        else:
            found += (loop for inner in walk.bodies(stmt) for loop in outermost(inner, axes))
    return found
