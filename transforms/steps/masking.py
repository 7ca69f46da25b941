"""If-conversion: doing the work of both branches, and keeping the results of one."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from tuner.transforms import build, walk
from tuner.transforms.expr import BOOL, Expr, Load
from tuner.transforms.ir import Alloc, Body, Check, For, If, Let, Stmt, Store
from tuner.transforms.loops import Changing, calls_maths, checks, elements
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, scoped


def masked(loop: For, scope: Scope, names: Renamer) -> For:
    """`if c: a[i] = x; s += y` becomes `a[i] = select(c, x, a[i]); s += select(c, y, 0)`.

    An `If` stays where an access in it could be out of bounds without its condition, where the
    condition is the same in all iterations, and where skipping it spares all maths functions.
    """
    changing = Changing.within((loop,), scope)
    always = {
        (element.buffer, element.index)
        for stmt in takewhile(_is_passed, loop.body)
        if isinstance(stmt, Store | Let) and not _chooses(stmt)
        for element in elements([stmt])
        if not walk.loads(*element.index)
    }

    def is_safe(body: Body, here: Scope) -> bool:
        return all(isinstance(stmt, Let | Alloc | Store | Check) for stmt in body) and all(
            (one.buffer, one.index) in always or here.in_bounds(one.buffer, one.index)
            for one in elements(body)
        )

    def convert(body: Body, around: Scope) -> Body:
        result: list[Stmt] = []
        for stmt, here in scoped(body, around):
            if isinstance(stmt, If):
                then, otherwise = convert(stmt.then, here), convert(stmt.otherwise, here)
                varies = changing.affects(stmt.condition) and here.may_ignore(stmt.condition)
                is_skipped = _calls_maths(then + otherwise) and not _calls_maths(loop.body)
                if varies and not is_skipped and is_safe(then + otherwise, here):
                    mask = names.var("mask", BOOL)
                    result.append(Let(mask, stmt.condition, span=stmt.span))
                    result += _under(mask, then) + _under(build.negate(mask), otherwise)
                    continue
                stmt = replace(stmt, then=then, otherwise=otherwise)
            result.append(stmt)
        return tuple(result)

    return replace(loop, body=convert(loop.body, scope.inside(loop)))


def _calls_maths(body: Body) -> bool:
    """Outside its branches."""
    values = (stmt.value for stmt in body if isinstance(stmt, Let | Store))
    return calls_maths(*values)


def _is_passed(stmt: Stmt) -> bool:
    """Whether what follows would be safe to run first."""
    return all(check.deferrable for check in checks([stmt]))


def _chooses(stmt: Stmt) -> bool:
    nodes = walk.subexpressions(*walk.expressions(stmt))
    return any(getattr(node, "name", None) == "choose" for node in nodes)


def _under(mask: Expr, body: Body) -> list[Stmt]:
    """Straight-line statements, changed to have no effect outside themselves where `mask` fails."""
    local = {stmt.buffer for stmt in body if isinstance(stmt, Alloc)}
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, Check):
            stmt = replace(stmt, condition=build.any_of(build.negate(mask), stmt.condition))
        elif isinstance(stmt, Store) and stmt.buffer not in local:
            neutral: Expr = Load(stmt.buffer, stmt.index)
            if stmt.accumulate:
                neutral = build.identity(stmt.accumulate, stmt.buffer.dtype)
            stmt = replace(stmt, value=build.select(mask, stmt.value, neutral))
        result.append(stmt)
    return result
