"""The rewrites that always pay, which follow every recipe."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import Expr, Op, Var
from tuner.transforms.ir import Alias, Body, Check, For, If, Let, Stmt, Store
from tuner.transforms.loops import checks, extent, is_tiny, loops_in, pinned
from tuner.transforms.operations import DIVISIONS, MATHS
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope, rewrite_loops
from tuner.transforms.steps.promotion import promoted

_MOST_UNROLLED = 96
"""How many statements a tiny loop may become."""
_CHOICES = ("wrap", "select", "choose", "minimum", "maximum", "first_min", "first_max")
_HOISTED = frozenset({*_CHOICES, *DIVISIONS, *MATHS})


def finish(body: Body, scope: Scope) -> Body:
    """Unrolls tiny loops, and takes out of innermost loops what need not be in them."""
    names = Renamer(body, scope.overlaps)

    def lighten(loop: For, here: Scope) -> Body | None:
        if loop.kind == "vector":
            lets, (steady,) = _with_invariants_hoisted((loop,), names)
            assert isinstance(steady, For)
            bounds, steady = pinned(steady, names)
            return (*lets, *bounds, steady)
        if loop.kind != "serial" or loops_in(loop.body):
            return None
        if any(check.ordered for check in checks(loop.body)):
            return None
        before, changed, after = promoted(loop, here, names)
        return (*before, changed, *after)

    def share(row: Stmt) -> Body:
        """A vector loop and its edges choose their neighbouring rows once."""
        if isinstance(row, For) and any(getattr(s, "kind", None) == "vector" for s in row.body):
            lets, rest = _with_invariants_hoisted(row.body, names)
            return (replace(row, body=lets + rest),)
        return (row,)

    return rewrite_loops(walk.rewrite_statements(unrolled(body, names), share), scope, lighten)


def _with_invariants_hoisted(body: Body, names: Renamer) -> tuple[Body, Body]:
    """C compilers leave an invariant `?:` or call in a loop."""
    bound = set(binders(body))
    lets: dict[Expr, Var] = {}

    def hoist(expr: Expr) -> Expr:
        if not isinstance(expr, Op) or expr.name not in _HOISTED:
            return expr
        if walk.loads(expr) or walk.variables(expr) & bound:
            return expr
        if expr not in lets:
            lets[expr] = names.var(expr.name, expr.dtype)
        return lets[expr]

    def statement(stmt: Stmt) -> Body:
        if isinstance(stmt, Let | Store | If | Check):
            stmt = walk.map_parts(stmt, lambda expr: walk.rewrite(expr, hoist))
        return (stmt,)

    body = walk.rewrite_statements(body, statement)
    return tuple(Let(var, value, span=body[0].span) for value, var in lets.items()), body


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
