"""A run-time estimate of a loop's work, which decides whether threads are worth starting."""

from __future__ import annotations

from collections.abc import Mapping

from tuner.transforms import build
from tuner.transforms.expr import Const, Expr, Load, Op, Var
from tuner.transforms.ir import Body, Call, For, Let, While
from tuner.transforms.machine import Machine
from tuner.transforms.operations import DIVISIONS, MATHS
from tuner.transforms.strides import lanes
from tuner.transforms.walk import (
    bodies,
    count_nodes,
    expressions,
    loads,
    subexpressions,
    substitute,
    variables,
)

WORTH_THREADS = 12_000.0
"""Instructions. Handing a loop to threads that stand by takes up to a microsecond."""
_UNKNOWN_TRIPS = Const(16)
_LARGEST_ESTIMATE = 40
"""Nodes. Through a chain of `Let`s, substitution would double the size again and again."""
_FLOAT = "float64"


def _weight(node: Expr) -> int:
    if isinstance(node, Op):
        return 16 if node.name in MATHS else 4 if node.name in DIVISIONS else 1
    return isinstance(node, Load)


def work(body: Body, machine: Machine, typical: Mapping[Var, Expr | None] | None = None) -> Expr:
    """A float64 that can be evaluated before the statements. None in `typical` means unknown."""
    typical = dict(typical or {})
    fixed = 0
    parts: list[Expr] = []

    def estimate(expr: Expr) -> Expr | None:
        inner = {var: typical[var] for var in variables(expr) if var in typical}
        known = {var: value for var, value in inner.items() if value is not None}
        if loads(expr) or len(known) < len(inner):
            return None
        value = substitute(expr, known)
        return value if count_nodes(value) <= _LARGEST_ESTIMATE else None

    def unclipped(bound: Expr, clip: str) -> Expr:
        """A share of a range whose ends are unknown counts as the whole range."""
        parts = bound.args if isinstance(bound, Op) and bound.name == clip else ()
        known = [part for part in parts if estimate(part) is not None]
        return min(known, key=count_nodes, default=bound)

    for stmt in body:
        fixed += 1 + sum(map(_weight, subexpressions(*expressions(stmt))))
        if isinstance(stmt, Let):
            typical[stmt.var] = estimate(stmt.value)
        elif isinstance(stmt, For):
            lower, upper = stmt.lower, stmt.upper
            if estimate(build.sub(upper, lower)) is None:
                lower, upper = unclipped(lower, "maximum"), unclipped(upper, "minimum")
            trips = estimate(build.sub(upper, lower)) or _UNKNOWN_TRIPS
            middle = estimate(build.floordiv(build.add(lower, upper, -1), 2))
            each = work(stmt.body, machine, {**typical, stmt.var: middle})
            if stmt.kind == "vector":
                each = build.op("multiply", [each, Const(1 / lanes(stmt.body, machine), _FLOAT)])
            parts.append(_times(trips, each))
        elif isinstance(stmt, While):
            parts.append(_times(_UNKNOWN_TRIPS, work(stmt.body, machine, typical)))
        elif isinstance(stmt, Call):
            sizes = (estimate(size) or _UNKNOWN_TRIPS for size in stmt.args[1:4])
            parts.append(_times(build.product(sizes), Const(8 / machine.vector_bytes, _FLOAT)))
        else:
            parts += (work(inner, machine, typical) for inner in bodies(stmt) if inner)
    total: Expr = Const(float(fixed), _FLOAT)
    for part in parts:
        total = build.op("add", [total, part])
    return total


def _times(trips: Expr, each: Expr) -> Expr:
    return build.op("multiply", [build.cast(trips, _FLOAT), each])
