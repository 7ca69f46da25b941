"""The rewrites that always pay, which follow every recipe."""

from __future__ import annotations

from tuner.transforms import build, walk
from tuner.transforms.ir import Alias, Body, For, Stmt
from tuner.transforms.loops import checks, extent, is_tiny, loops_in
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, rewrite_loops
from tuner.transforms.steps.promotion import promoted

_MOST_UNROLLED = 96
"""How many statements a tiny loop may become."""


def finish(body: Body, scope: Scope) -> Body:
    """Unrolls tiny loops, and keeps what innermost loops accumulate into one element in scalars."""
    names = Renamer(body, scope.overlaps)

    def promote(loop: For, here: Scope) -> Body | None:
        if loop.kind != "serial" or loops_in(loop.body):
            return None
        if any(check.ordered for check in checks(loop.body)):
            return None
        before, changed, after = promoted(loop, here, names)
        return (*before, changed, *after)

    return rewrite_loops(unrolled(body, names), scope, promote)


def unrolled(body: Body, names: Renamer) -> Body:
    """The statements with tiny innermost loops written out."""

    def unroll(loop: Stmt) -> Body:
        if not isinstance(loop, For) or loop.kind != "serial" or not is_tiny(loop):
            return (loop,)
        trips, inside = build.integer_of(extent(loop)) or 0, list(walk.statements(loop.body))
        if any(isinstance(stmt, For | Alias) for stmt in inside) or walk.loads(loop.lower):
            return (loop,)
        if trips * len(inside) > _MOST_UNROLLED:
            return (loop,)
        values = (build.add(loop.lower, trip) for trip in range(trips))
        return tuple(stmt for value in values for stmt in names.copy(loop.body, {loop.var: value}))

    return walk.rewrite_statements(body, unroll)
