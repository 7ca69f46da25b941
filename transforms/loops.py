"""Small questions about loops, and small changes to them, that many rewrites share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tuner.transforms import build, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expr import POINTER, Address, Buffer, Expr, Load, Op, Var
from tuner.transforms.ir import Alias, Body, Call, Check, For, Let, Overlaps, Stmt, Store, While
from tuner.transforms.operations import MATHS
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope

TINY = 4
"""Loops with a constant trip count up to this are unrolled, not scheduled."""


class Refusal(Exception):
    """Why one loop cannot be rewritten. A step that no loop accepts raises `IllegalStep`."""


def extent(loop: For) -> Expr:
    """The trip count, or something negative."""
    return build.sub(loop.upper, loop.lower)


def is_tiny(loop: For) -> bool:
    trips = build.integer_of(extent(loop))
    return trips is not None and trips <= TINY


def loops_in(body: Iterable[Stmt]) -> list[For]:
    return [stmt for stmt in walk.statements(body) if isinstance(stmt, For)]


def has_loops(body: Iterable[Stmt]) -> bool:
    """Whether there is a loop other than a tiny one."""
    return any(
        isinstance(stmt, While) or (isinstance(stmt, For) and not is_tiny(stmt))
        for stmt in walk.statements(body)
    )


def calls_maths(*exprs: Expr) -> bool:
    return any(isinstance(node, Op) and node.name in MATHS for node in walk.subexpressions(*exprs))


def depth(body: Body) -> int:
    """How deeply loops other than tiny ones are nested."""
    return max(
        (
            depth(inner) + (isinstance(stmt, For) and not is_tiny(stmt))
            for stmt in body
            for inner in walk.bodies(stmt)
        ),
        default=0,
    )


def band(loop: For) -> list[For]:
    """The loop and those perfectly nested in it, outermost first."""
    found = [loop]
    while len(found[-1].body) == 1 and isinstance(inner := found[-1].body[0], For):
        found.append(inner)
    return found


def wrapped(loops: Sequence[For], body: Body) -> Body:
    """`body` inside the headings of `loops`."""
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def rebased(loop: For, var: Var, offset: Expr) -> For:
    """The same iterations, counted by `var`, which is the old counter plus `offset`."""
    value = build.sub(var, offset)
    body = loop.body if value == loop.var else walk.Substitution({loop.var: value}).body(loop.body)
    lower, upper = build.add(loop.lower, offset), build.add(loop.upper, offset)
    return replace(loop, var=var, lower=lower, upper=upper, body=body)


def clipped(body: Body, limits: Mapping[Var, tuple[Expr, ...]]) -> Body:
    """The statements with the loops over those counters kept to a first value and a stop."""

    def clip(stmt: Stmt) -> Body:
        if not isinstance(stmt, For) or stmt.var not in limits:
            return (stmt,)
        first, stop = limits[stmt.var]
        # The old lower bound stays in view for later proofs, even where `first` implies it.
        lower, upper = build.maximum(stmt.lower, first), build.minimum(stmt.upper, stop)
        return (replace(stmt, lower=lower, upper=upper),)

    return walk.rewrite_statements(body, clip)


def spanned(
    ends: Sequence[tuple[Expr, Expr]], around: Iterable[For], changing: Changing, scope: Scope
) -> tuple[Expr, Expr] | None:
    """A range that holds all of these in every iteration of `around`, if it is known beforehand."""
    ranges = {loop.var: (loop.lower, loop.upper) for loop in around}
    lowers = [hull(lower, ranges, upper=False) for lower, _ in ends]
    uppers = [hull(upper, ranges, upper=True) for _, upper in ends]
    if any(end is None or walk.loads(end) or changing.affects(end) for end in lowers + uppers):
        return None
    facts = scope.facts
    return reduce(facts.minimum, filter(None, lowers)), reduce(facts.maximum, filter(None, uppers))


def pinned(loop: For, names: Renamer) -> tuple[Body, For]:
    """`Let`s for the bounds that load, and the loop with bounds that may be evaluated again."""
    lets: list[Stmt] = []

    def pin(bound: Expr, hint: str) -> Expr:
        if not walk.loads(bound):
            return bound
        var = names.var(hint)
        lets.append(Let(var, bound, span=loop.span))
        return var

    lower, upper = pin(loop.lower, "start"), pin(loop.upper, "stop")
    return tuple(lets), replace(loop, lower=lower, upper=upper)


def coefficient(expr: Expr, var: Var) -> int | None:
    """`c` if `expr` is `c * var` plus terms without `var`, else None."""
    terms, _ = build.linear(expr)
    if any(atom != var and var in walk.variables(atom) for atom in terms):
        return None
    return terms.get(var, 0)


def elements(body: Iterable[Stmt]) -> list[Load | Store]:
    """Every load and store."""
    found: list[Load | Store] = []
    for stmt in walk.statements(body):
        if isinstance(stmt, Store):
            found.append(stmt)
        found += walk.loads(*walk.expressions(stmt))
    return found


def relocated(
    body: Body, old: Buffer, new: Buffer, index: Callable[[tuple[Expr, ...]], tuple[Expr, ...]]
) -> Body:
    """The statements with every load and store of `old` going to `new`."""

    def load(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer == old:
            return Load(new, index(expr.index))
        return expr

    def statement(stmt: Stmt) -> Body:
        stmt = walk.map_parts(stmt, lambda expr: walk.rewrite(expr, load))
        if isinstance(stmt, Store) and stmt.buffer.name == old.name:
            return (replace(stmt, buffer=new, index=index(stmt.index)),)
        return (stmt,)

    return walk.rewrite_statements(body, statement)


def addressed(body: Iterable[Stmt]) -> set[str]:
    """The buffers whose address is taken."""
    return {
        node.buffer.name
        for stmt in walk.statements(body)
        for node in walk.subexpressions(*walk.expressions(stmt))
        if isinstance(node, Address)
    }


def exposed_buffers(body: Iterable[Stmt], overlaps: Overlaps) -> set[str]:
    """The buffers that may be reached other than by their names."""
    return addressed(body).union(*overlaps)


def checks(body: Iterable[Stmt]) -> list[Check]:
    return [stmt for stmt in walk.statements(body) if isinstance(stmt, Check)]


def unordered(body: Body) -> Body:
    """The statements with their checks marked as having had work moved across them."""
    if not any(check.ordered for check in checks(body)):
        return body
    return walk.rewrite_statements(
        body, lambda stmt: (replace(stmt, ordered=False) if isinstance(stmt, Check) else stmt,)
    )


def retired(body: Body) -> Body:
    """The statements with no `axis` on their loops, so that later steps leave them alone."""
    return walk.rewrite_statements(
        body, lambda stmt: (replace(stmt, axis="") if isinstance(stmt, For) else stmt,)
    )


def with_own_axes(body: Body) -> Body:
    """The statements with a new axis on each loop that has one, so that roles tell copies apart."""

    def relabel(stmt: Stmt) -> Body:
        return (replace(stmt, axis=stmt.var.name) if isinstance(stmt, For) and stmt.axis else stmt,)

    return walk.rewrite_statements(body, relabel)


def obstacle(body: Body) -> str | None:
    """What fixes the order of these statements whatever their dependences, if anything."""
    for stmt in walk.statements(body):
        if isinstance(stmt, Store) and stmt.buffer.dtype == POINTER:
            return f"it rebinds the array {stmt.buffer.name}"
        if isinstance(stmt, Call) and stmt.routine == "host":
            return "it calls Python"
    return "control may jump out of it" if walk.leaves(body) else None


def require_plain(loop: For) -> None:
    """Refuses a loop whose body cannot be copied and interleaved with itself."""
    if reason := obstacle(loop.body):
        raise Refusal(f"loop {loop.var.name} must stay as it is: {reason}")
    for stmt in walk.statements(loop.body):
        if isinstance(stmt, Alias):
            raise Refusal(f"loop {loop.var.name} defines the view {stmt.buffer.name}")
        if isinstance(stmt, For) and stmt.kind != "serial":
            raise Refusal(f"loop {stmt.var.name} is already {stmt.kind}")


@dataclass(frozen=True, slots=True)
class Changing:
    """The variables and buffers whose values may change while some statements run."""

    names: frozenset[str]

    @staticmethod
    def within(body: Body, scope: Scope) -> Changing:
        bound = (thing.name for thing in binders(body))
        return Changing(frozenset(scope.sharing(walk.written(body)).union(bound)))

    def affects(self, *exprs: Expr) -> bool:
        return any(
            (isinstance(node, Var) and node.name in self.names)
            or (isinstance(node, Load | Address) and node.buffer.name in self.names)
            for node in walk.subexpressions(*exprs)
        )
