"""The few forms of statement that have adjoint rules, and names for the values worth keeping."""

from __future__ import annotations

import math
from dataclasses import replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import INDEX, TRUE, ZERO, Address, Buffer, Expr, Load, Op, Var, is_float
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Body,
    For,
    If,
    Let,
    Map,
    Program,
    Reduce,
    Scan,
    Stmt,
    Store,
    Update,
    While,
)
from tuner.transforms.loops import band
from tuner.transforms.lower import lower
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import forms
from tuner.transforms.reverse.arenas import offset_of
from tuner.transforms.reverse.subject import Subject
from tuner.transforms.reverse.task import Task
from tuner.transforms.scope import Scope, map_nested, scoped

_LARGEST_RAISED = 400
"""Nodes."""
SUMS = ("add", "sum")
EXTREMES = ("minimum", "maximum", "first_min", "first_max")


def prepared(body: Body, task: Task, scope: Scope, names: Renamer) -> tuple[Body, set[str]]:
    """The body, and the values in it that should be stored rather than loaded again."""
    body = _at_roots(body)
    subject = Subject(body, task, set(), names)
    body = _simple(body, replace(scope, overlaps=subject.overlaps), subject)
    subject = Subject(body, task, set(), names)
    return _Naming(subject).block(body, ()), subject.pinned


def _at_roots(body: Body) -> Body:
    """With every address in terms of an allocation, not of a view of it."""
    views: dict[str, Address] = {}

    def resolved(node: Expr) -> Expr:
        if not isinstance(node, Address) or not (base := views.get(node.buffer.name)):
            return node
        if not base.index:
            return base
        last = build.add(base.index[-1], offset_of(node.buffer, node.index))
        return Address(base.buffer, (*base.index[:-1], last))

    for stmt in walk.statements(body):
        if isinstance(stmt, Alias) and isinstance(base := resolved(stmt.address), Address):
            same = base.buffer.dtype == stmt.buffer.dtype
            if same and build.strides_of(base.buffer)[-1:] in ((), (build.const(1),)):
                views[stmt.buffer.name] = base
    return walk.rewrite_expressions(body, resolved) if views else body


def _simple(body: Body, scope: Scope, subject: Subject) -> Body:
    """Scans, products and scatters become loops, and stencils in loops become array statements."""
    result: list[Stmt] = []
    for stmt, here in scoped(body, scope):
        if not subject.activity.touches(stmt):
            result.append(stmt)
        elif _needs_loops(stmt):
            result += _lowered(stmt, subject)
        elif isinstance(stmt, For) and (updates := _raised(stmt, here, subject)):
            result += updates
        else:
            result.append(map_nested(stmt, here, lambda inner, at: _simple(inner, at, subject)))
    return tuple(result)


def _needs_loops(stmt: Stmt) -> bool:
    if isinstance(stmt, Reduce):
        return stmt.accumulate not in SUMS + EXTREMES
    if isinstance(stmt, Update) and stmt.accumulate not in SUMS:
        return bool(stmt.accumulate) or not forms.is_injective(stmt.index, stmt.axes)
    return isinstance(stmt, Scan)


def _lowered(stmt: Stmt, subject: Subject) -> Body:
    def plain(one: Stmt) -> Body:
        if not isinstance(one, Store) or not one.accumulate:
            return (one,)
        old, name = Load(one.buffer, one.index), build.ACCUMULATIONS[one.accumulate]
        return (replace(one, value=build.op(name, [old, one.value]), accumulate=None),)

    loops = lower(Program("", "exact", (), (), (stmt,), overlaps=subject.overlaps)).body
    made = int(walk.defined(stmt) is not None)
    return loops[:made] + subject.names.copy(walk.rewrite_statements(loops[made:], plain))


def _raised(loop: For, scope: Scope, subject: Subject) -> Body:
    """A parallel nest that reads neighbours, as whole-array statements. Else nothing."""
    loops = band(loop)
    body, counters = loops[-1].body, {one.var for one in loops}
    bounds = [bound for one in loops for bound in (one.lower, one.upper)]
    if walk.loads(*bounds) or walk.variables(*bounds) & counters:
        return ()
    if not all(isinstance(stmt, Let | Store) for stmt in body):
        return ()
    values: dict[Var, Expr] = {one.var: build.add(one.var, one.lower) for one in loops}
    axes = tuple(
        (one.var, scope.facts.maximum(ZERO, build.sub(one.upper, one.lower))) for one in loops
    )
    updates: list[Stmt] = []
    named: set[str] = set()
    for stmt in body:
        placed = walk.map_parts(stmt, walk.Substitution(values).expr)
        if walk.count_nodes(*walk.expressions(placed)) > _LARGEST_RAISED:
            return ()
        if isinstance(placed, Let):
            values[placed.var] = placed.value
            named |= subject.homes(walk.read([stmt]))
        elif isinstance(placed, Store):
            disturbs = subject.home(placed.buffer.name) in named and stmt is not body[-1]
            if disturbs or placed.accumulate or not forms.is_injective(placed.index, axes):
                return ()
            updates.append(
                Update(placed.buffer, axes, placed.index, placed.value, TRUE, span=stmt.span)
            )
    if not any(_reads_neighbours(one, subject) for one in updates):
        return ()
    for one in loops:
        if dependences.kind(one, scope) != "parallel":
            return ()
        scope = scope.inside(one)
    return tuple(new for one in updates for new in subject.names.copy((one,)))


def _reads_neighbours(stmt: Stmt, subject: Subject) -> bool:
    loads = {load for load in walk.loads(*walk.expressions(stmt)) if load in subject.activity}
    shapes = {
        (x.buffer, *(frozenset(build.linear(at)[0].items()) for at in x.index)) for x in loads
    }
    return len(shapes) < len(loads)


class _Naming:
    """Names what steers a loop, a branch or a subscript, so that it is one value to keep.

    Also pins the loads that are cheaper to record one by one than by copies of their array.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    def block(self, body: Body, around: tuple[For | While, ...]) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            if self._subject.activity.touches(stmt) or not walk.bodies(stmt):
                inside = (*around, stmt) if isinstance(stmt, For | While) else around
                stmt = self._named(stmt, around, result)
                stmt = walk.map_bodies(stmt, lambda inner: self.block(inner, inside))  # noqa: B023
            result.append(stmt)
        return tuple(result)

    def _named(self, stmt: Stmt, around: tuple[For | While, ...], out: list[Stmt]) -> Stmt:
        subject, known = self._subject, dict[Expr, Expr]()
        axes = getattr(stmt, "axes", ()) + getattr(stmt, "over", ())
        is_scalar = isinstance(stmt, Let | Store | Alias) or not axes
        is_lazy = isinstance(stmt, Update) and stmt.mask != TRUE

        def name(expr: Expr, pin: bool) -> Expr:
            if expr not in known:
                own = tuple(axis for axis in axes if axis[0] in walk.variables(expr))
                array = Buffer(subject.names.name("held"), expr.dtype, forms.shape_of(own))
                var = Var(array.name, expr.dtype)
                made = (
                    Map(array, own, expr, span=stmt.span) if own else Let(var, expr, span=stmt.span)
                )
                out.append(made)
                known[expr] = Load(array, forms.index_of(own)) if own else var
                subject.pinned |= {array.name} if pin else set()
            return known[expr]

        def is_digest(factor: Expr, other: Expr) -> bool:
            """Whether one value on a tape can stand for several that the loop overwrites."""
            if getattr(stmt, "over", ()) or not is_float(factor.dtype):
                return False
            changed = subject.changed(*around[-1].body)
            lost = {
                x for x in walk.loads(factor) if x.index and subject.home(x.buffer.name) in changed
            }
            return len(lost) > 1 and subject.chain.varies(other)

        def visit(expr: Expr, steers: bool) -> Expr:
            if isinstance(expr, Op) and expr.name == "choose":
                return walk.with_operands(expr, (visit(expr.args[0], steers), *expr.args[1:]))
            is_place = isinstance(expr, Load | Address)
            old = walk.operands(expr)
            new = tuple(visit(one, steers or (is_place and is_scalar)) for one in old)
            if around and not is_lazy and isinstance(expr, Op) and expr.name == "multiply":
                pairs = zip(new, old[::-1], strict=True)
                new = tuple(name(x, False) if is_digest(x, other) else x for x, other in pairs)
            whole = expr if new == old else walk.with_operands(expr, new)
            if not isinstance(whole, Load) or whole.dtype == "pointer":
                return whole
            if isinstance(expr, Load) and self._is_fleeting(expr, stmt, around):
                return name(whole, True)
            return name(whole, False) if steers else whole

        if is_lazy or (isinstance(stmt, Alias) and stmt.buffer.name in subject.volatile):
            return stmt
        if isinstance(stmt, If) and walk.loads(stmt.condition):
            return replace(stmt, condition=name(visit(stmt.condition, False), False))
        if isinstance(stmt, For):
            bounds = (visit(bound, False) for bound in (stmt.lower, stmt.upper))
            lower, upper = (name(end, False) if walk.loads(end) else end for end in bounds)
            return replace(stmt, lower=lower, upper=upper)
        if not isinstance(stmt, Let | Store | Alias | Map | Reduce | Update | Alloc):
            return stmt
        if isinstance(stmt, Store):
            stmt = replace(stmt, index=tuple(visit(at, True) for at in stmt.index))
        return walk.map_parts(stmt, lambda expr: visit(expr, False))

    def _is_fleeting(self, load: Load, stmt: Stmt, around: tuple[For | While, ...]) -> bool:
        subject, name = self._subject, load.buffer.name
        if name in subject.volatile:
            return True
        if not around or not load.index or not self._is_indirect(load, around):
            return False
        for depth in reversed(range(len(around))):
            body = around[depth].body
            if subject.home(name) in subject.homes(walk.written(body)):
                count = math.prod(map(subject.costs.repeats, (*around[depth + 1 :], stmt)))
                return count < subject.costs.elements(load.buffer.shape)
        return False

    def _is_indirect(self, load: Load, around: tuple[For | While, ...]) -> bool:
        lets = (stmt for stmt in walk.statements(around[:1]) if isinstance(stmt, Let))
        read = {let.var for let in lets if let.var.dtype == INDEX and walk.loads(let.value)}
        return bool(walk.loads(*load.index) or walk.variables(*load.index) & read)
