"""What can be proved about sizes, about the counters of array statements, and about positions."""

from __future__ import annotations

from collections.abc import Mapping

from tuner.transforms import build, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import FALSE, INDEX, TRUE, ZERO, Buffer, Expr, Load, Op, Var
from tuner.transforms.ir import Program, Reduce

_MODEST = 1 << 20
"""Extents times such factors cannot overflow, so proofs about whole numbers hold for them."""


class Ranges:
    def __init__(self, program: Program) -> None:
        extents = (size for buffer in program.parameters for size in buffer.shape)
        self._sizes = tuple(dict.fromkeys(size for size in extents if isinstance(size, Var)))
        self.facts = Facts(self._sizes).assuming(*program.guards)
        self._limits: dict[Buffer, tuple[Expr, Expr]] = {}

    def learn(self, reduce: Reduce) -> None:
        """Notes the range of a least position, such as `argmin` gives. It must never change."""
        if reduce.accumulate == "minimum" and reduce.initial == build.identity("minimum", INDEX):
            runs = all(self.facts.holds(build.less(0, extent)) for _, extent in reduce.over)
            if runs and (limits := self._range(reduce.value, dict(reduce.over))):
                self._limits[reduce.out] = limits

    def decided(self, operation: Op, axes: Mapping[Var, Expr]) -> Expr:
        """A comparison as a constant, or a `wrap` as its operand, where that can be shown."""
        if not all(self._is_tame(arg, axes) for arg in operation.args):
            return operation
        facts = self.facts
        for var, extent in axes.items():
            facts = facts if walk.loads(extent) else facts.within(var, ZERO, extent)
        for load in walk.loads(operation):
            if load.buffer in self._limits:
                least, greatest = self._limits[load.buffer]
                facts = facts.assuming(
                    build.less_equal(least, load), build.less_equal(load, greatest)
                )
        if operation.name == "wrap":
            value, period = operation.args
            inside = facts.nonnegative(value) and facts.holds(build.less(value, period))
            return value if inside else operation
        if facts.holds(operation):
            return TRUE
        return FALSE if facts.holds(build.negate(operation)) else operation

    def _is_tame(self, expr: Expr, axes: Mapping[Var, Expr]) -> bool:
        """Whether it is a small sum of things no larger than an array."""
        terms, constant = build.linear(expr)
        bounded = (
            atom in self._sizes
            or atom in axes
            or (isinstance(atom, Load) and atom.buffer in self._limits)
            for atom in terms
        )
        return (
            abs(constant) < 1 << 62
            and all(bounded)
            and all(abs(k) < _MODEST for k in terms.values())
        )

    def _range(self, value: Expr, axes: Mapping[Var, Expr]) -> tuple[Expr, Expr] | None:
        if isinstance(value, Op) and value.name == "select":
            a, b = (self._range(arm, axes) for arm in value.args[1:])
            return a and b and (self.facts.minimum(a[0], b[0]), self.facts.maximum(a[1], b[1]))
        if isinstance(value, Var) and value in axes:
            return (ZERO, build.sub(axes[value], 1)) if self._is_tame(axes[value], {}) else None
        return (value, value) if self._is_tame(value, {}) and not walk.loads(value) else None
