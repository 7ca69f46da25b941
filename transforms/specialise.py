"""Turning the small numbers of a large problem into constants, under guards.

Three colour channels, a window of five, a stride of two and a table of lattice directions seldom
change from call to call. As constants they unroll, and subscripts that hold them become affine.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, TRUE, Const, Expr, Load, Op, Var, is_integer
from tuner.transforms.ir import Body, For, Let, Map, Program, Reduce, Stmt, Update

SMALL = 16
_LARGE = 256
"""Elements in the largest input. Below this, sizes are more often trials than the real thing."""
_LARGEST_TABLE = 32


def with_small_constants(program: Program, samples: Mapping[str, Any]) -> Program:
    """Fixes the small extents of the arrays, and the small integers that shape inner loops."""
    if not _is_large(program, samples):
        return program
    extents = walk.variables(*(size for buffer in program.parameters for size in buffer.shape))
    candidates = extents | _shaping(program.body)
    values: dict[Var, Expr] = {
        word: Const(value)
        for word in program.words
        if word in candidates and word.dtype == INDEX
        if type(value := samples.get(word.name)) is int and 1 <= value <= SMALL
    }
    if not values:
        return program
    fixed = walk.Substitution(values)
    guards = (*(build.equal(*pair) for pair in values.items()), *map(fixed.expr, program.guards))
    return replace(
        program,
        parameters=tuple(map(fixed.buffer, program.parameters)),
        body=fixed.body(program.body),
        guards=tuple(guard for guard in guards if guard != TRUE),
        ranges=tuple(replace(scan, buffer=fixed.buffer(scan.buffer)) for scan in program.ranges),
    )


def with_constant_tables(
    program: Program, samples: Mapping[str, Any], tables: Sequence[str]
) -> Program:
    """Fixes the elements that are read at constant places in the short integer arrays `tables`."""
    if not _is_large(program, samples):
        return program
    changing = walk.written(program.body).union(*program.overlaps)
    usable = {
        buffer
        for buffer in program.parameters
        if buffer.name in tables and buffer.name not in changing and is_integer(buffer.dtype)
        if all(isinstance(size, Const) for size in buffer.shape)
        if np.size(samples[buffer.name]) <= _LARGEST_TABLE
    }
    if not usable:
        return program
    guards: dict[Expr, None] = {}

    def look_up(expr: Expr) -> Expr:
        if not isinstance(expr, Load) or expr.buffer not in usable:
            return expr
        table, places = samples[expr.buffer.name], list(map(build.integer_of, expr.index))
        if not all(at in range(size) for at, size in zip(places, table.shape, strict=True)):
            return expr
        value = build.const(table[tuple(places)].item(), expr.dtype)
        guards[build.equal(expr, value)] = None
        return value

    body = walk.rewrite_expressions(program.body, look_up)
    return replace(program, body=body, guards=(*program.guards, *guards))


def _is_large(program: Program, samples: Mapping[str, Any]) -> bool:
    return any(np.size(samples.get(buffer.name, 0)) >= _LARGE for buffer in program.parameters)


def _shaping(body: Body) -> set[Var]:
    """What alone decides the length of an inner loop, or multiplies a counter in a subscript.

    Whatever bounds an outermost loop is left out: it counts steps, and may well change.
    """
    sources: dict[Var, set[Var]] = {}

    def behind(*exprs: Expr) -> set[Var]:
        return {source for var in walk.variables(*exprs) for source in sources.get(var, {var})}

    counters = {var for stmt in walk.statements(body) for var in walk.counters(stmt)}
    found: set[Var] = set()
    for stmt in walk.statements(body):
        if isinstance(stmt, Let):
            sources[stmt.var] = behind(stmt.value)
        for length in _lengths(stmt):
            found |= used if len(used := behind(length)) == 1 else set()
        for node in walk.subexpressions(*walk.expressions(stmt)):
            if isinstance(node, Op) and (node.name, node.dtype) == ("multiply", INDEX):
                factors = sorted(map(behind, node.args), key=counters.isdisjoint)
                found |= factors[1] if factors[0] & counters else set()
    steps = (bound for stmt in body if isinstance(stmt, For) for bound in (stmt.lower, stmt.upper))
    return found - behind(*steps)


def _lengths(stmt: Stmt) -> Iterator[Expr]:
    if isinstance(stmt, For) and not any(
        isinstance(inner, Map | Reduce | Update) and inner.axes
        for inner in walk.statements(stmt.body)
    ):
        yield build.sub(stmt.upper, stmt.lower)
    elif isinstance(stmt, Reduce):
        yield from (extent for _, extent in stmt.over)
