"""Moves scalars and maps into the statements that use them, and drops what nothing uses.

The front end names every intermediate value. This pass rebuilds expression trees, so that
`a * b + c` on arrays is one loop nest, and `s = s + x` is one statement.
"""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tuner.transforms import aliasing, build
from tuner.transforms.expr import (
    INDEX,
    ONE,
    Address,
    Buffer,
    Const,
    Expr,
    Load,
    Op,
    Var,
    is_complex,
)
from tuner.transforms.ir import (
    Body,
    Check,
    For,
    If,
    Let,
    Map,
    Program,
    Stmt,
    Store,
    Update,
    While,
)
from tuner.transforms.operations import DIVISIONS, MATHS
from tuner.transforms.walk import (
    bodies,
    count_nodes,
    counters,
    defined,
    expressions,
    geometry,
    loads,
    map_bodies,
    map_parts,
    rewrite,
    statements,
    subexpressions,
    substitute,
    variables,
    written,
)

_LARGEST_STATEMENT = 400
"""Nodes. Beyond this a value stays where it is, which keeps compile time linear."""
_CHEAP_OPERATIONS = 3


def inline(program: Program) -> Program:
    return replace(program, body=_Inliner(program).block(program.body))


def _mentions(*exprs: Expr) -> Iterator[str]:
    for node in subexpressions(*exprs):
        if isinstance(node, Var):
            yield node.name
        elif isinstance(node, Load | Address):
            yield node.buffer.name


def _all_mentions(stmt: Stmt) -> Iterator[str]:
    for inner in statements([stmt]):
        yield from _mentions(*expressions(inner))


def _size(stmt: Stmt) -> int:
    return count_nodes(*expressions(stmt))


def _is_magnitude(value: Expr) -> bool:
    return isinstance(value, Op) and value.name == "absolute" and is_complex(value.args[0].dtype)


def _compares(value: Expr, magnitudes: set[Buffer]) -> bool:
    """Whether it is `abs(z) < r`, which takes no root as long as it stays in one piece."""
    is_test = isinstance(value, Op) and value.name in build.COMPARISONS
    return is_test and any(load.buffer in magnitudes for load in loads(value))


def _is_cheap(value: Expr, axes: set[Var]) -> bool:
    """Whether computing it again costs no more than loading it. Broadcast operands are cached."""
    operations = [node for node in subexpressions(value) if isinstance(node, Op)]
    names = [op.name for op in operations if op.dtype != INDEX or variables(op) & axes or loads(op)]
    costly = any(name in MATHS or name in DIVISIONS or name in ("choose", "wrap") for name in names)
    costly |= any(map(_is_magnitude, operations))
    sources = [load.buffer for load in loads(value) if axes <= variables(*load.index)]
    if len(sources) == 2 and sources[0] == sources[1]:
        return not costly and len(names) == 1  # A difference of neighbours.
    return not costly and len(names) <= _CHEAP_OPERATIONS and len(sources) <= 1


def _load_sites(
    stmt: Stmt, buffer: Buffer, around: frozenset[Var] | None
) -> Iterator[tuple[Stmt, bool]]:
    """Each statement that loads from a buffer, and whether that load meets an element only once."""
    axes = getattr(stmt, "axes", ()) + getattr(stmt, "over", ())
    own = None if around is None else around | {var for var, extent in axes if extent != ONE}
    for load in loads(*expressions(stmt)):
        if load.buffer == buffer:
            told = (_told_by(part, own, dict(axes)) for part in load.index) if own else ()
            yield stmt, own is not None and own <= set().union(*told)
    inside = None if around is None or isinstance(stmt, While) else around | set(counters(stmt))
    for body in bodies(stmt):
        for inner in body:
            yield from _load_sites(inner, buffer, inside)


def _told_by(subscript: Expr, counters: frozenset[Var], extents: dict[Var, Expr]) -> set[Var]:
    """The counters that follow from a subscript's value, as both do from `2 * i + k` if `k < 2`."""
    used = set() if loads(subscript) else variables(subscript) & counters
    if len(used) == 2:
        terms = build.linear(subscript)[0]
        fine, coarse = sorted(used, key=lambda var: terms.get(var, 0))
        if terms.get(fine) == 1 and extents.get(fine) == Const(terms.get(coarse, 0)):
            return used
    return used if len(used) == 1 else set()


class _Inliner:
    """Goes backwards, so that a value is moved when its users have their final place."""

    def __init__(self, program: Program) -> None:
        self._related = aliasing.neighbours(program.overlaps)
        self._uses = Counter(name for stmt in program.body for name in _all_mentions(stmt))
        self._pinned: set[str] = set()
        maps = (stmt for stmt in statements(program.body) if isinstance(stmt, Map))
        self._magnitudes = {stmt.out for stmt in maps if _is_magnitude(stmt.value)}
        for stmt in statements(program.body):
            if isinstance(stmt, Store | Update):
                self._pinned.add(stmt.buffer.name)
            if isinstance(thing := defined(stmt), Buffer):
                self._pinned.update(_mentions(*geometry(thing)))
            nodes = subexpressions(*expressions(stmt))
            self._pinned.update(node.buffer.name for node in nodes if isinstance(node, Address))

    def block(self, body: Body) -> Body:
        kept: dict[int, Stmt] = {}
        users: dict[str, set[int]] = {}
        writers: dict[str, list[int]] = {}
        """Negated positions, so that appending while going backwards keeps them sorted."""
        for position in reversed(range(len(body))):
            stmt = map_bodies(body[position], self.block)
            thing = defined(stmt)
            sites = sorted(users.pop(thing.name, ())) if thing else []
            if self._is_dead(stmt):
                self._uses.subtract(_mentions(*expressions(stmt)))
                continue
            if isinstance(stmt, Let | Map) and self._may_move(stmt, sites, kept, writers):
                self._move(stmt, sites, kept, users)
                continue
            kept[position] = stmt
            for name in _all_mentions(stmt):
                users.setdefault(name, set()).add(position)
            for name in written([stmt]):
                writers.setdefault(name, []).append(-position)
        return tuple(kept[position] for position in sorted(kept))

    def _is_dead(self, stmt: Stmt) -> bool:
        thing = defined(stmt)
        if isinstance(stmt, For | If):
            return not any(bodies(stmt))
        return thing is not None and not self._uses[thing.name] and thing.name not in self._pinned

    def _may_move(
        self,
        stmt: Let | Map,
        sites: list[int],
        kept: dict[int, Stmt],
        writers: dict[str, list[int]],
    ) -> bool:
        name = stmt.var.name if isinstance(stmt, Let) else stmt.out.name
        if name in self._pinned or not sites:
            return False
        if isinstance(stmt, Let):
            user = kept[sites[0]]
            single = self._uses[name] == 1 and name in _mentions(*expressions(user))
            if not single or not isinstance(user, Let | Store | If | Check):
                return False
            if _size(user) + _size(stmt) > _LARGEST_STATEMENT:
                return False
            limit = sites[0]
        else:
            if not self._pays(stmt, [kept[site] for site in sites]):
                return False
            limit = sites[-1] + bool(bodies(kept[sites[-1]]))
        sources = {load.buffer.name for load in loads(stmt.value)}
        threats = (writers.get(x, []) for y in sources for x in self._related.get(y, {y}))
        return not any(bisect.bisect_right(places, -limit) < len(places) for places in threats)

    def _pays(self, stmt: Map, users: list[Stmt]) -> bool:
        sites = [site for user in users for site in _load_sites(user, stmt.out, frozenset())]
        size, cheap = _size(stmt), _is_cheap(stmt.value, {v for v, n in stmt.axes if n != ONE})
        if _compares(stmt.value, self._magnitudes):
            cheap = False
        if any(_size(user) + size > _LARGEST_STATEMENT for user, _ in sites):
            return False
        if cheap and not loads(stmt.value):
            return True
        return all(once for _, once in sites) and (cheap or len(sites) == 1)

    def _move(
        self, stmt: Let | Map, sites: list[int], kept: dict[int, Stmt], users: dict[str, set[int]]
    ) -> None:
        def rule(expr: Expr) -> Expr:
            if isinstance(stmt, Let):
                return stmt.value if expr == stmt.var else expr
            if isinstance(expr, Load) and expr.buffer == stmt.out:
                return substitute(stmt.value, dict(zip(counters(stmt), expr.index, strict=True)))
            return expr

        def changed(user: Stmt) -> Stmt:
            new = map_parts(user, lambda expr: rewrite(expr, rule))
            self._uses.subtract(_mentions(*expressions(user)))
            self._uses.update(_mentions(*expressions(new)))
            return (
                new if isinstance(stmt, Let) else map_bodies(new, lambda b: tuple(map(changed, b)))
            )

        self._uses.subtract(_mentions(*expressions(stmt)))
        for site in sites:
            kept[site] = changed(kept[site])
        for name in _mentions(stmt.value):
            users.setdefault(name, set()).update(sites)
