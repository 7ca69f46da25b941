"""A guess at how long Python would take to interpret a function's loops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tuner.transforms import build, walk
from tuner.transforms.errors import NOWHERE
from tuner.transforms.expr import Affine, Const, Expr, Load, Op, Var
from tuner.transforms.ir import (
    Body,
    Check,
    For,
    If,
    Let,
    Map,
    Program,
    Reduce,
    Scan,
    Stmt,
    Update,
    While,
)

_SCALAR_SECONDS = 8e-8
_ARRAY_SECONDS = 1e-6
_UNKNOWN_TRIPS = 10
_SAMPLES_BY_DEPTH = (7, 3, 2)
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "minimum": min,
    "maximum": max,
    "first_min": min,
    "first_max": max,
    "cast": int,
    "left_shift": lambda a, b: a << b if 0 <= b < 64 else 0,
    "right_shift": lambda a, b: a >> b if 0 <= b < 64 else 0,
    "bitwise_and": operator.and_,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "select": lambda condition, a, b: a if condition else b,
    **build.COMPARISONS,
}


def interpreter_seconds(program: Program, samples: Mapping[str, object]) -> float:
    """For a program in the array IR. The work within whole-array statements is not counted."""
    return _seconds(program.body, {**dict(program.examples), **samples}, 0)


def _seconds(body: Body, outer: Mapping[str, object], depth: int) -> float:
    known = dict(outer)
    total = 0.0
    for stmt in body:
        total += _own_seconds(stmt)
        match stmt:
            case For() | While() if _is_ours(stmt):
                total += _ARRAY_SECONDS
            case Let():
                known[stmt.var.name] = value_of(stmt.value, known)
            case For():
                total += _loop_seconds(stmt, known, depth)
            case While():
                total += _UNKNOWN_TRIPS * _seconds(stmt.body, known, depth)
            case If():
                total += sum(_seconds(arm, known, depth) for arm in walk.bodies(stmt)) / 2
            case _:
                total += sum(_seconds(inner, known, depth) for inner in walk.bodies(stmt))
    return total


def _is_ours(loop: For | While) -> bool:
    """Whether it spells out one call, such as `sorted`, which Python does not interpret."""
    inside = (stmt.span for stmt in walk.statements(loop.body))
    return loop.span != NOWHERE and all(span in (loop.span, NOWHERE) for span in inside)


def _own_seconds(stmt: Stmt) -> float:
    if isinstance(stmt, Check):
        return 0.0
    if isinstance(stmt, Map | Reduce | Scan | Update):
        return _ARRAY_SECONDS
    nodes = walk.subexpressions(*walk.expressions(stmt))
    return _SCALAR_SECONDS * (0.5 + sum(isinstance(node, Op | Load) for node in nodes))


def _loop_seconds(loop: For, known: Mapping[str, object], depth: int) -> float:
    lower, upper = value_of(loop.lower, known), value_of(loop.upper, known)
    if lower is None or upper is None:
        return _UNKNOWN_TRIPS * _seconds(loop.body, known, depth + 1)
    points = sampled(lower, upper, depth)
    each = [_seconds(loop.body, {**known, loop.var.name: point}, depth + 1) for point in points]
    return (upper - lower) * sum(each) / len(each) if each else 0.0


def sampled(lower: int, upper: int, depth: int) -> list[int]:
    """A few iterations that stand for a loop at this depth."""
    trips = upper - lower
    count = min(trips, _SAMPLES_BY_DEPTH[depth] if depth < len(_SAMPLES_BY_DEPTH) else 1)
    return [lower + trips * (2 * k + 1) // (2 * count) for k in range(count)]


def value_of(expr: Expr, known: Mapping[str, object]) -> int | None:
    """An integer expression's value, where it follows from the inputs."""
    args: list[Any] = [value_of(operand, known) for operand in walk.operands(expr)]
    if None in args:
        return None
    value: object = None
    try:
        match expr:
            case Const():
                value = expr.value
            case Var():
                value = known.get(expr.name)
            case Affine():
                value = expr.constant + sum(
                    arg * factor for arg, (_, factor) in zip(args, expr.terms, strict=True)
                )
            case Op() if expr.name in _OPERATIONS:
                value = _OPERATIONS[expr.name](*args)
            case Load() if isinstance(array := known.get(expr.buffer.name), np.ndarray):
                value = array[tuple(args)]
    except (IndexError, ZeroDivisionError):
        return None
    return int(value) if isinstance(value, int | np.integer) else None
