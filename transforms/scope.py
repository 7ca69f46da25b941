"""What is known at a place in the loop IR, and traversals that keep track of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from tuner.transforms import build, walk
from tuner.transforms.bounds import Facts, inequalities
from tuner.transforms.expr import INDEX, Buffer, Expr, Op, Var
from tuner.transforms.ir import Body, For, If, Let, Overlaps, Stmt

THREADED = ("static", "dynamic")


@dataclass(frozen=True, slots=True)
class Scope:
    """The surroundings of some statements.

    No fact mentions a load, since memory changes. `threaded` says whether a parallel loop is
    around, and `private` holds the `Let`s made since it began.
    """

    facts: Facts = field(default_factory=Facts)
    overlaps: Overlaps = frozenset()
    threaded: bool = False
    private: frozenset[Var] = frozenset()

    def inside(self, loop: For) -> Scope:
        limits = (build.sub(loop.var, loop.lower), build.sub(build.sub(loop.upper, 1), loop.var))
        order = {**self.facts.order, loop.var: len(self.facts.order) + 1}
        entered = replace(self, facts=replace(self.facts, order=order))._knowing(limits)
        return replace(entered, threaded=True) if loop.kind in THREADED else entered

    def after(self, stmt: Stmt) -> Scope:
        if not isinstance(stmt, Let) or stmt.var.dtype != INDEX:
            return self
        scope = replace(self, private=self.private | {stmt.var}) if self.threaded else self
        if walk.loads(stmt.value):
            return scope
        facts = self.facts.within(stmt.var, stmt.value, build.add(stmt.value, 1))
        return replace(scope, facts=facts)

    def assuming(self, condition: Expr) -> Scope:
        return self._knowing(inequalities(condition))

    def _knowing(self, naturals: Iterable[Expr]) -> Scope:
        new = [expr for expr in naturals if not walk.loads(expr)]
        if not new:
            return self
        return replace(self, facts=replace(self.facts, known=(*self.facts.known, *new)))

    def sharing(self, names: Iterable[str]) -> set[str]:
        """The buffers named, and those that may share memory with one of them."""
        given = set(names)
        return given.union(*(pair for pair in self.overlaps if pair & given))

    def in_bounds(self, buffer: Buffer, index: tuple[Expr, ...]) -> bool:
        return all(map(self.in_range, index, buffer.shape))

    def in_range(self, subscript: Expr, extent: Expr) -> bool:
        """Whether it is so here, where a test that a `wrap` relies on may not have been made."""
        needed = [build.less_equal(0, subscript), build.less(subscript, extent)]
        for node in walk.subexpressions(subscript):
            if isinstance(node, Op) and node.name == "wrap":
                value, period = node.args
                needed.append(build.less_equal(build.sub(0, period), value))
                needed.append(build.less(value, build.mul(period, 2)))
        return all(map(self.facts.holds, needed))

    def may_ignore(self, condition: Expr) -> bool:
        """Whether touching memory where `condition` fails cannot race with another thread.

        That is so unless the proof that the threads are independent could have used the condition.
        """
        return not self.threaded or all(
            walk.loads(expr) or walk.variables(expr) & self.private
            for expr in inequalities(condition) + inequalities(build.negate(condition))
        )


def scoped(body: Iterable[Stmt], scope: Scope) -> Iterator[tuple[Stmt, Scope]]:
    """The statements of one block, each with the scope that it starts in."""
    for stmt in body:
        yield stmt, scope
        scope = scope.after(stmt)


def nested(stmt: Stmt, scope: Scope) -> list[tuple[Body, Scope]]:
    """The bodies of a statement, each with its scope."""
    if isinstance(stmt, If):
        then, otherwise = stmt.condition, build.negate(stmt.condition)
        return [(stmt.then, scope.assuming(then)), (stmt.otherwise, scope.assuming(otherwise))]
    inner = scope.inside(stmt) if isinstance(stmt, For) else scope
    return [(body, inner) for body in walk.bodies(stmt)]


def map_nested(stmt: Stmt, scope: Scope, change: Callable[[Body, Scope], Body]) -> Stmt:
    changed = iter([change(body, inner) for body, inner in nested(stmt, scope)])
    return walk.map_bodies(stmt, lambda _: next(changed))


def scoped_loops(body: Body, scope: Scope) -> Iterator[tuple[For, Scope]]:
    """Every loop, parents first, with the scope around it."""
    for stmt, here in scoped(body, scope):
        if isinstance(stmt, For):
            yield stmt, here
        for inner, within in nested(stmt, here):
            yield from scoped_loops(inner, within)


def rewrite_loops(body: Body, scope: Scope, rule: Callable[[For, Scope], Body | None]) -> Body:
    """Replaces loops from the outside in. Where `rule` gives None, the loops inside are tried."""
    result: list[Stmt] = []
    for stmt, here in scoped(body, scope):
        new = rule(stmt, here) if isinstance(stmt, For) else None
        if new is None:
            new = (map_nested(stmt, here, lambda inner, at: rewrite_loops(inner, at, rule)),)
        result += new
    return tuple(result)
