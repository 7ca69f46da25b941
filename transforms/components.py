"""Writing out the short loops over components, so that the long loops inside them can be fused.

Nine statements, one for each direction of a lattice or each tap of a filter, make one pass over
their arrays. A loop over the nine makes nine.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import Buffer, Const, Load, Op, Var
from tuner.transforms.ir import Body, For, Let, Map, Program, Reduce, Stmt, Update
from tuner.transforms.loops import TINY
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.specialise import SMALL
from tuner.transforms.strides import layout

_MOST_STATEMENTS = 32
"""How many array statements one loop may become."""
_MOST_TERMS = 9
_EXTREMES = ("minimum", "maximum")


def unrolled(program: Program) -> Program:
    names = Renamer(program.body, program.overlaps)
    fixed = set().union(*program.overlaps)

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Reduce) and len(stmt.over) == 1:
            return (_written_out(stmt),) if _sums_planes(stmt) else _along_rows(stmt, names)
        if not isinstance(stmt, For) or not _is_over_components(stmt):
            return (stmt,)
        if fixed & {thing.name for thing in binders(stmt.body)}:
            return (stmt,)
        counts = range(build.integer_of(stmt.lower) or 0, build.integer_of(stmt.upper) or 0)
        return tuple(s for k in counts for s in names.copy(stmt.body, {stmt.var: Const(k)}))

    return replace(program, body=walk.rewrite_statements(program.body, rule))


def with_windows_written_out(program: Program) -> Program:
    """Pooling as one expression. It follows inlining, which leaves a map that is read twice."""

    def rule(stmt: Stmt) -> Body:
        pools = isinstance(stmt, Reduce) and (stmt.accumulate in _EXTREMES or _sums_planes(stmt))
        return (_written_out(stmt) if isinstance(stmt, Reduce) and pools else stmt,)

    return replace(program, body=walk.rewrite_statements(program.body, rule))


def _is_over_components(loop: For) -> bool:
    first, stop = build.integer_of(loop.lower), build.integer_of(loop.upper)
    if first is None or stop is None or not 0 < stop - first <= SMALL:
        return False
    arrays = [stmt for stmt in loop.body if not isinstance(stmt, Let)]
    if not 0 < len(arrays) * (stop - first) <= _MOST_STATEMENTS:
        return False
    if not all(isinstance(stmt, Map | Update) and _is_long(stmt) for stmt in arrays):
        return False
    moving = {loop.var}
    for stmt in loop.body:
        if isinstance(stmt, Let) and walk.variables(stmt.value) & moving:
            moving.add(stmt.var)
    return _gains(arrays, moving, {thing.name for thing in binders(loop.body)})


def _is_long(stmt: Map | Update | Reduce) -> bool:
    return any(not isinstance(extent, Const) for _, extent in stmt.axes)


def _gains(arrays: Sequence[Stmt], moving: set[Var], local: set[str]) -> bool:
    """Whether the components share an array, or read one at shifts of their own."""
    selects = shares = False
    for stmt in arrays:
        axes = set(walk.counters(stmt))
        own = [Load(stmt.buffer, stmt.index)] if isinstance(stmt, Update) else []
        for element in own + walk.loads(*walk.expressions(stmt)):
            used = [walk.variables(subscript) for subscript in element.index]
            if element.buffer.name not in local and any(part & axes for part in used):
                selects |= any(part & moving for part in used)
                shares |= all(part & axes for part in used if part & moving)
                shares |= any(part & axes and part & moving for part in used)
    return selects and shares


def _written_out(reduce: Reduce) -> Stmt:
    """As one expression, if it has few terms."""
    counts = [build.integer_of(extent) or 0 for _, extent in reduce.over]
    if not counts or not 0 < math.prod(counts) <= _MOST_TERMS or not _is_long(reduce):
        return reduce
    counters, name = [var for var, _ in reduce.over], build.ACCUMULATIONS[reduce.accumulate]
    value, limits = reduce.value, [reduce.initial]
    if name in _EXTREMES:
        limits = [] if reduce.initial == build.identity(name, value.dtype) else limits
        # A floor under each element of a window is a floor under its maximum.
        if isinstance(value, Op) and value.name == name and isinstance(value.args[1], Const):
            limits.append(value.args[1])
            value = value.args[0]
    terms = [
        walk.substitute(value, dict(zip(counters, map(Const, at), strict=True)))
        for at in itertools.product(*map(range, counts))
    ]
    total, *rest = terms + limits if name in _EXTREMES else limits + terms
    for term in rest:
        total = build.op(name, (total, term))
    return Map(reduce.out, reduce.axes, total, span=reduce.span)


def _sums_planes(reduce: Reduce) -> bool:
    """Whether it adds whole arrays, or else very few long rows, element by element."""
    axes, counters = ({var for var, _ in part} for part in (reduce.axes, reduce.over))
    terms = build.integer_of(build.product(extent for _, extent in reduce.over))
    if terms and terms <= TINY and reduce.axes and not isinstance(reduce.axes[-1][1], Const):
        axes = {reduce.axes[-1][0]}
    planes = [load for load in walk.loads(reduce.value) if axes <= walk.variables(*load.index)]
    along = walk.variables(*(one.index[layout(one.buffer)[0]] for one in planes if one.index))
    return reduce.accumulate == "sum" and bool(planes) and not counters & along


def _along_rows(reduce: Reduce, names: Renamer) -> Body:
    """`a @ b.T` of small matrices turns `b` first, since short dot products waste their lanes."""
    (term, depth), axes = reduce.over[0], reduce.axes
    if len(axes) < 2 or not isinstance(reduce.value, Op) or reduce.value.name != "multiply":
        return (reduce,)
    (row, _), (column, width) = axes[-2:]
    if not all(TINY < (build.integer_of(extent) or 0) <= SMALL for extent in (depth, width)):
        return (reduce,)
    for side in reduce.value.args:
        used = walk.variables(side)
        if row in used or not {term, column} <= used or len(found := walk.loads(side)) != 1:
            continue
        if term in walk.variables(found[0].index[layout(found[0].buffer)[0]]):
            own = (*(axis for axis in axes[:-1] if axis[0] in used), (term, depth), (column, width))
            turned = Buffer(names.name("turned"), side.dtype, tuple(extent for _, extent in own))
            load = Load(turned, tuple(var for var, _ in own))
            value = build.op(
                "multiply", (load if arg is side else arg for arg in reduce.value.args)
            )
            fresh = walk.Substitution({var: names.var(var.name) for var, _ in own})
            copy = fresh.body((Map(turned, own, side, span=reduce.span),))
            return *copy, replace(reduce, value=value)
    return (reduce,)
