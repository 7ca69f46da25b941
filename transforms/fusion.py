"""Loop fusion: `for i: A` and `for i: B` become `for i: A; B`."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, dependences, loops, walk
from tuner.transforms.expr import Expr
from tuner.transforms.gathering import Effects, Entry, gather
from tuner.transforms.ir import Body, For, Stmt
from tuner.transforms.loops import (
    Changing,
    Refusal,
    calls_maths,
    checks,
    extent,
    obstacle,
    rebased,
    unordered,
)
from tuner.transforms.scope import Scope, map_nested, scoped


def merge(first: For, second: For, scope: Scope) -> For:
    """One loop for two of equal length. It is as free to run in parallel as each of them was."""
    both = f"loops {first.var.name} and {second.var.name}"
    if first.kind != "serial" or second.kind != "serial" or not (first.axis and second.axis):
        raise Refusal(f"one of {both} is already scheduled")
    if not _equal(extent(first), extent(second), scope):
        raise Refusal(f"{both} may differ in length")
    if reason := obstacle(first.body + second.body):
        raise Refusal(f"one of {both} must stay as it is: {reason}")
    bounds = first.lower, first.upper, second.lower, second.upper
    if walk.loads(*bounds) and Changing.within((first, second), scope).affects(*bounds):
        raise Refusal(f"{both} change their own bounds")
    if any(not check.deferrable for check in checks(first.body)):
        raise Refusal(f"loop {second.var.name} may rely on a check in loop {first.var.name}")
    serial = dependences.kind(first, scope) == "serial"
    if serial != (dependences.kind(second, scope) == "serial"):
        raise Refusal(f"only one of {both} must run in order")
    aligned = rebased(second, first.var, build.sub(first.lower, second.lower))
    for relation, harm in ((">", "reverse"), ("<", "carry"))[: 1 if serial else 2]:
        found = dependences.between((first,), (aligned,), {first.var: relation}, scope)
        if dependence := dependences.binding(found):
            raise Refusal(f"fusing {both} would {harm} {dependence}")
    return replace(first, body=unordered(first.body + aligned.body))


def go_together(first: Body, second: Body) -> bool:
    """A row's worth of work beside an unrelated plane's would only get in the way of its tiles."""
    alike = loops.depth(first[-1:]) == loops.depth(second[-1:])
    return alike or bool(walk.written(first) & walk.free(second).keys())


def _would_lose_lanes(first: For, second: For) -> bool:
    """A table of maths functions is made by vectors, which it could not be at the head of rows."""
    if loops.has_loops(first.body) or not loops.has_loops(second.body):
        return False
    exprs = (expr for stmt in walk.statements(first.body) for expr in walk.expressions(stmt))
    return calls_maths(*exprs)


def _equal(a: Expr, b: Expr, scope: Scope) -> bool:
    return a == b or scope.facts.same(a, b)


def fuse(body: Body, scope: Scope, depth: int, refusals: list[str] | None = None) -> Body:
    """Fuses all that it can in the outer `depth` levels, noting why not in `refusals`."""
    if depth == 0:
        return body

    def join(first: Stmt, second: Stmt) -> Stmt | None:
        assert isinstance(first, For) and isinstance(second, For)
        if not go_together((first,), (second,)) or _would_lose_lanes(first, second):
            return None
        try:
            return merge(first, second, scope)
        except Refusal as refusal:
            if refusals is not None:
                refusals.append(str(refusal))
            return None

    def gathered(stmts: Body) -> Body:
        entries = (
            Entry(stmt, Effects.of((stmt,), scope, keep_checks=True), isinstance(stmt, For))
            for stmt in stmts
        )
        many = sum(isinstance(stmt, For) for stmt in stmts) > 1
        return tuple(gather(entries, join)) if many else stmts

    # A sum that has joined the nest that starts it may then join the one that feeds it.
    once = gathered(body)
    body = gathered(once) if len(once) < len(body) else once

    def descend(stmt: Stmt, here: Scope) -> Stmt:
        left = depth - isinstance(stmt, For)
        return map_nested(stmt, here, lambda inner, at: fuse(inner, at, left, refusals))

    return tuple(descend(stmt, here) for stmt, here in scoped(body, scope))
