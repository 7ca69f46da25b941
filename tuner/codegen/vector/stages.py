"""Cutting a long chain of operations into stages, each of which runs over a block of vectors.

A processor holds only so many waiting instructions. The shorter each iteration's chain, the more
iterations it overlaps, which repays passing a few values through the first cache.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tuner.transforms import walk
from tuner.transforms.expr import Expr, Load, Op, Var
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt, Store
from tuner.transforms.operations import MATHS
from tuner.transforms.variation import Variation

_CYCLES = {**dict.fromkeys(MATHS, 55), "divide": 12, "sqrt": 16}
_OTHER_CYCLES = 3
_LONG_CHAIN, _SHORT_CHAIN = 60, 12
"""Cycles. A chain that grows long is cut, unless what comes before the cut is short."""
_MOST_PASSED = 12
"""Vectors that may cross one cut."""


@dataclass(frozen=True, slots=True)
class Stage:
    """It `takes` vectors from earlier stages, and `gives` some to later ones."""

    body: Body
    takes: tuple[Var, ...]
    gives: tuple[Var, ...]


def with_calls_named(loop: For) -> For:
    """The arguments and results of maths functions get names, so that cuts can fall beside them."""
    if not _is_straight(loop.body):
        return loop
    variation, body = Variation(loop), list[Stmt]()

    def named(value: Expr, known: dict[Expr, Var]) -> Expr:
        if value not in known:
            known[value] = Var(f"{loop.var.name}.stage{len(body)}", value.dtype)
            body.append(Let(known[value], value))
        return known[value]

    def varies(node: Expr) -> bool:
        return isinstance(node, Op) and node.name != "choose" and variation.step(node) is None

    def visit(node: Expr, known: dict[Expr, Var], is_argument: bool = False) -> Expr:
        if not isinstance(node, Op) or not varies(node):
            return node
        is_call = node.name in MATHS
        new = Op(node.name, tuple(visit(arg, known, is_call) for arg in node.args), node.dtype)
        return named(new, known) if is_call or is_argument else new

    for stmt in loop.body:
        if isinstance(stmt, Let | Store):
            stmt = replace(stmt, value=visit(stmt.value, {}))
        body.append(stmt)
    return replace(loop, body=tuple(body))


def stages(body: Body, variation: Variation) -> list[Stage]:
    """The body in order. A scalar that later stages need is worked out again in each."""
    if not _is_straight(body):
        return [Stage(body, (), ())]
    cuts, ready = [0], dict[Expr, int]()
    for position, stmt in enumerate(body):
        if not isinstance(stmt, Let | Store) or variation.is_uniform(stmt.value):
            continue
        waited = max((ready.get(node, 0) for node in walk.subexpressions(stmt.value)), default=0)
        cycles = _latency(stmt.value, ready)
        both_count = min(waited, cycles - waited) >= _SHORT_CHAIN
        if cycles > _LONG_CHAIN and both_count and _may_cut(body, position, variation):
            cuts.append(position)
            ready, cycles = {}, _latency(stmt.value, {})
        if isinstance(stmt, Let):
            ready[stmt.var] = cycles
        elif stmt.buffer.name in variation.locals:
            place = Load(stmt.buffer, stmt.index)
            ready[place] = max(cycles, ready.get(place, 0)) + _OTHER_CYCLES
    return [_stage(body, *ends, variation) for ends in itertools.pairwise([*cuts, len(body)])]


def _is_straight(body: Body) -> bool:
    return all(isinstance(stmt, Let | Alloc | Store) for stmt in body)


def _latency(value: Expr, ready: Mapping[Expr, int]) -> int:
    if not isinstance(value, Op):
        return ready.get(value, 0)
    return _CYCLES.get(value.name, _OTHER_CYCLES) + max(_latency(arg, ready) for arg in value.args)


def _is_scalar(stmt: Stmt, variation: Variation) -> bool:
    return isinstance(stmt, Let) and variation.step(stmt.var) is not None


def _passed(earlier: Body, later: Body, variation: Variation) -> tuple[Var, ...]:
    used = walk.free(later)
    lets = (stmt for stmt in earlier if isinstance(stmt, Let) and not _is_scalar(stmt, variation))
    return tuple(let.var for let in lets if let.var.name in used)


def _may_cut(body: Body, position: int, variation: Variation) -> bool:
    earlier, later = body[:position], body[position:]
    own = {stmt.buffer.name for stmt in earlier if isinstance(stmt, Alloc)}
    scalars = [stmt for stmt in earlier if _is_scalar(stmt, variation)]
    if own & walk.free(later).keys() or walk.read(scalars):
        return False
    return len(_passed(earlier, later, variation)) <= _MOST_PASSED


def _stage(body: Body, start: int, stop: int, variation: Variation) -> Stage:
    earlier, own = body[:start], body[start:stop]
    scalars = tuple(stmt for stmt in earlier if _is_scalar(stmt, variation))
    gives = _passed(own, body[stop:], variation)
    return Stage(scalars + own, _passed(earlier, own, variation), gives)
