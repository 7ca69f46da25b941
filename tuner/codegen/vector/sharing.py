"""Naming the values that a vector loop would otherwise compute or load again.

C compilers do this for scalars, but cannot see through shuffles and masked accesses.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, Expr, Load, Op, Var
from tuner.transforms.ir import Alloc, Body, For, Let, Overlaps, Stmt, Store
from tuner.transforms.operations import MATHS

_WORTH_A_NAME = 6
"""Nodes."""


def shared(loop: For, overlaps: Overlaps) -> For:
    """The same loop, with each run of assignments tidied."""
    names = (f"{loop.var.name}.shared{number}" for number in itertools.count())

    def block(body: Body) -> Body:
        result: list[Stmt] = []
        for plain, run in itertools.groupby(body, lambda s: isinstance(s, Let | Alloc | Store)):
            if plain:
                result += _common(_forwarded(tuple(run), overlaps, names), names)
            else:
                result += (walk.map_bodies(stmt, block) for stmt in run)
        return tuple(result)

    return replace(loop, body=block(loop.body))


def _may_meet(a: Load, b: Load, overlaps: Overlaps) -> bool:
    if a.buffer.name != b.buffer.name:
        return frozenset((a.buffer.name, b.buffer.name)) in overlaps
    gaps = (build.sub(x, y) for x, y in zip(a.index, b.index, strict=True) if not walk.loads(x))
    return not any(map(build.integer_of, gaps))


def _forwarded(run: Body, overlaps: Overlaps, names: Iterator[str]) -> Body:
    """`a[i] = x; b[i] = a[i]; a[i] = y` becomes `t = x; b[i] = t; a[i] = y`."""
    result: list[Stmt | None] = []
    known: dict[Expr, Expr] = {}
    unread: dict[Load, int] = {}
    for position, stmt in enumerate(run):
        stmt = walk.map_parts(stmt, lambda e: walk.rewrite(e, lambda node: known.get(node, node)))
        needed = walk.loads(*walk.expressions(stmt))
        place = Load(stmt.buffer, stmt.index) if isinstance(stmt, Store) else None
        needed += [place] if place and isinstance(stmt, Store) and stmt.accumulate else []
        for old in [old for old in unread if any(_may_meet(old, n, overlaps) for n in needed)]:
            del unread[old]
        if place and isinstance(stmt, Store):
            for old in [k for k in known if isinstance(k, Load) and _may_meet(k, place, overlaps)]:
                del known[old]
            if stmt.index and not stmt.accumulate and not walk.loads(*stmt.index):
                later = (e for other in run[position + 1 :] for e in walk.expressions(other))
                if place in walk.loads(*later):
                    known[place] = value = Var(next(names), place.dtype)
                    result.append(Let(value, stmt.value, span=stmt.span))
                    stmt = replace(stmt, value=value)
                if place in unread:
                    result[unread[place]] = None
                unread[place] = len(result)
        result.append(stmt)
    return tuple(filter(None, result))


def _common(run: Body, names: Iterator[str]) -> Body:
    """Names the operations that recur, up to the first store that could change them."""
    result: list[Stmt] = []
    while run:
        length = next((k + 1 for k, stmt in enumerate(run) if isinstance(stmt, Store)), len(run))
        result += _named(run[:length], names)
        run = run[length:]
    return tuple(result)


def _named(run: Body, names: Iterator[str]) -> Body:
    counts: Counter[Expr] = Counter()
    stack = [stmt.value for stmt in run if isinstance(stmt, Let | Store)]
    while stack:
        node = stack.pop()
        counts[node] += 1
        if isinstance(node, Op) and counts[node] == 1:
            stack += node.args[:1] if node.name == "choose" else node.args
    result: list[Stmt] = []
    named: dict[Expr, Var] = {}

    def visit(node: Expr) -> Expr:
        if node in named or not isinstance(node, Op):
            return named.get(node, node)
        sure = 1 if node.name == "choose" else len(node.args)
        new = Op(node.name, (*map(visit, node.args[:sure]), *node.args[sure:]), node.dtype)
        if counts[node] < 2 or node.dtype == INDEX or not _is_long(new):
            return new
        named[node] = Var(next(names), node.dtype)
        result.append(Let(named[node], new))
        return named[node]

    for stmt in run:
        if isinstance(stmt, Let | Store):
            stmt = replace(stmt, value=visit(stmt.value))
        result.append(stmt)
    return tuple(result)


def _is_long(op: Op) -> bool:
    return op.name in MATHS or walk.count_nodes(op) >= _WORTH_A_NAME
