"""Outer products that a loop adds to a matrix's adjoint, made after it as one matrix product.

for t: ...; w'[i, j] += g[i] * x[t, j]      for t: ...; gs[t, i] = g[i]
                                            w'[i, j] += gs[t, i] * x[t, j], over all t
"""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ONE, TRUE, ZERO, Buffer, Expr, Load, Op
from tuner.transforms.ir import Alloc, Body, For, Stmt, Update
from tuner.transforms.reverse import forms
from tuner.transforms.reverse.activity import mentioned
from tuner.transforms.reverse.subject import Subject, is_adjoint

_FEWEST_STEPS = 8
_MOST_KEPT = 4
"""Times the size of the matrix, for each factor."""


def with_products_deferred(loop: For, subject: Subject) -> Body:
    """For a loop of the way back, whose bounds do not load."""
    local = {thing.name for stmt in loop.body if (thing := walk.defined(stmt))} | {loop.var.name}
    changed, trips = (
        subject.changed(loop) | local,
        build.maximum(build.sub(loop.upper, loop.lower), 0),
    )
    read = subject.homes(walk.read(loop.body))
    before, body, after = list[Stmt](), list[Stmt](), list[Stmt]()
    for stmt in loop.body:
        if not isinstance(stmt, Update) or not _is_worth(stmt, loop, subject):
            body.append(stmt)
            continue
        others = (s for s in walk.statements(loop.body) if stmt.buffer in walk.targets(s))
        only_gains = all(getattr(one, "accumulate", None) for one in others)
        is_fixed = changed.isdisjoint(mentioned(*stmt.index, *forms.shape_of(stmt.axes)))
        if not is_fixed or not only_gains or stmt.buffer.name in read | local:
            body.append(stmt)
            continue
        step, factors = subject.names.var("step"), []
        for factor in _factors(stmt.value):
            if (changed - {loop.var.name}).isdisjoint(subject.homes(mentioned(factor))):
                factors.append(walk.substitute(factor, {loop.var: build.add(step, loop.lower)}))
                continue
            own = tuple(axis for axis in stmt.axes if axis[0] in walk.variables(factor))
            kept = Buffer(
                subject.names.name("factors"), factor.dtype, (trips, *forms.shape_of(own))
            )
            row = build.sub(loop.var, loop.lower), *forms.index_of(own)
            before.append(Alloc(kept, span=stmt.span))
            body += subject.names.copy((forms.update(kept, own, row, factor, stmt.span),))
            factors.append(Load(kept, (step, *forms.index_of(own))))
        value, axes = build.op("multiply", factors), (*stmt.axes, (step, trips))
        after.append(replace(stmt, axes=axes, value=value, accumulate="sum"))
    return *before, replace(loop, body=tuple(body)), *after


def _factors(value: Expr) -> tuple[Expr, ...]:
    if isinstance(value, Op) and value.name == "negative" and (inner := _factors(value.args[0])):
        return build.op("negative", [inner[0]]), inner[1]
    return value.args if isinstance(value, Op) and value.name == "multiply" else ()


def _is_worth(update: Update, loop: For, subject: Subject) -> bool:
    name, costs = update.buffer.name, subject.costs
    is_plain = update.accumulate == "add" and update.mask == TRUE and is_adjoint(name)
    families = (pair for pair in subject.overlaps if name in pair)
    if not is_plain or any(families) or not forms.is_injective(update.index, update.axes):
        return False
    moving = {var: extent for var, extent in update.axes if extent not in (ZERO, ONE)}
    sides = [walk.variables(factor) & moving.keys() for factor in _factors(update.value)]
    if len(sides) != 2 or not all(sides) or sides[0] & sides[1]:
        return False
    steps = costs.value(build.sub(loop.upper, loop.lower)) or 0
    longest = max(costs.elements(moving[var] for var in side) for side in sides)
    return _FEWEST_STEPS <= steps <= _MOST_KEPT * costs.elements(moving.values()) / longest
