"""Guesses at work and bytes, for the call that is being compiled."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, ITEMSIZE, Buffer, Const, Expr, Load, Op, Var, is_inexact
from tuner.transforms.ir import Body, Call, For, If, Let, Stmt, While
from tuner.transforms.operations import DIVISIONS, MATHS

_UNKNOWN = 16
"""A length that depends on the data."""
_HOST_CALL = 1e5


def operations(*exprs: Expr) -> int:
    """In additions of vectorised floats."""
    nodes = (node for node in walk.subexpressions(*exprs) if isinstance(node, Op))
    names = [node.name for node in nodes if is_inexact(node.args[-1].dtype)]
    arithmetic = sum(12 if name in MATHS else 4 if name in DIVISIONS else 1 for name in names)
    return arithmetic + sum(bool(load.index) for load in walk.loads(*exprs))


class Costs:
    """A counter is taken to be halfway through its range."""

    def __init__(self, body: Body, samples: Mapping[str, Any]) -> None:
        self._values: dict[Var, Expr] = {
            Var(name): Const(value) for name, value in samples.items() if type(value) is int
        }
        self._known = walk.Substitution(self._values)
        self.learn(body)

    def learn(self, body: Iterable[Stmt]) -> None:
        for stmt in walk.statements(body):
            if isinstance(stmt, Let) and stmt.var.dtype == INDEX:
                self._note(stmt.var, stmt.value)
            elif isinstance(stmt, For):
                self._note(stmt.var, build.floordiv(build.add(stmt.lower, stmt.upper), 2))

    def _note(self, var: Var, expr: Expr) -> None:
        if (value := self.value(expr)) is not None:
            self._values[var] = Const(value)

    def value(self, expr: Expr) -> int | None:
        if any(isinstance(node, Load) for node in walk.subexpressions(expr)):
            return None
        return build.integer_of(self._known.expr(expr))

    def length(self, extent: Expr) -> int:
        value = self.value(extent)
        return _UNKNOWN if value is None else max(value, 1)

    def elements(self, extents: Iterable[Expr]) -> int:
        return math.prod(map(self.length, extents))

    def size(self, thing: Var | Buffer) -> int:
        """In bytes."""
        return ITEMSIZE[thing.dtype] * self.elements(getattr(thing, "shape", ()))

    def repeats(self, stmt: Stmt) -> int:
        """How often the statement evaluates its value, or runs its body."""
        if isinstance(stmt, For):
            return self.length(build.sub(stmt.upper, stmt.lower))
        axes = getattr(stmt, "axes", ()) + getattr(stmt, "over", ())
        return _UNKNOWN if isinstance(stmt, While) else self.elements(n for _, n in axes)

    def work(self, body: Iterable[Stmt]) -> float:
        total = 0.0
        for stmt in body:
            own = operations(*walk.expressions(stmt)) + sum(
                bool(b.shape) for b in walk.targets(stmt)
            )
            inner = sum(map(self.work, walk.bodies(stmt))) / (2 if isinstance(stmt, If) else 1)
            total += _HOST_CALL if isinstance(stmt, Call) else self.repeats(stmt) * (own + inner)
        return total

    def scratch(self, stmt: Stmt) -> int:
        """The bytes that a loop or a branch holds within itself."""
        return max((max(self.profile(body), default=0) for body in walk.bodies(stmt)), default=0)

    def profile(self, body: Body, views: Mapping[str, str] | None = None) -> list[int]:
        """The bytes of the block's own arrays that are alive at each of its statements."""
        known = views or {}
        last = {known.get(n, n): k for k, stmt in enumerate(body) for n in walk.free([stmt])}
        alive = [self.scratch(stmt) for stmt in body]
        for position, stmt in enumerate(body):
            made = walk.defined(stmt)
            if isinstance(made, Buffer) and made.shape and not hasattr(stmt, "address"):
                for k in range(position, max(last.get(made.name, 0), position) + 1):
                    alive[k] += self.size(made)
        return alive
