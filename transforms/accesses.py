"""The memory that statements touch, and the iterations in which they touch it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.bounds import inequalities
from tuner.transforms.expr import Expr, Var
from tuner.transforms.ir import Alias, Alloc, Body, Call, For, If, Let, Stmt, Store

READ, WRITE = "read", "write"


@dataclass(frozen=True, slots=True)
class Access:
    """`mode` is `READ`, `WRITE`, or the operation that accumulates.

    `index` is None where any element may be meant. The access happens only where every
    expression in `domain` is `>= 0`. `owner` holds the counters of the loops around the buffer's
    `Alloc`: each of their iterations has its own copy.
    """

    buffer: str
    index: tuple[Expr, ...] | None
    mode: str
    domain: tuple[Expr, ...]
    owner: tuple[Var, ...]


@dataclass(frozen=True, slots=True)
class _Place:
    domain: tuple[Expr, ...] = ()
    counters: tuple[Var, ...] = ()


class _Collector:
    def __init__(self) -> None:
        self._owners: dict[str, tuple[Var, ...]] = {}
        self._views: set[str] = set()
        self._lets: set[Var] = set()

    def collect(self, stmt: Stmt, place: _Place) -> list[Access]:
        found: dict[Access, None] = {}
        self._visit(stmt, place, found)
        return list(found)

    def _visit(self, stmt: Stmt, place: _Place, found: dict[Access, None]) -> None:
        def note(name: str, index: tuple[Expr, ...] | None, mode: str) -> None:
            known = None if name in self._views else index
            found[Access(name, known, mode, place.domain, self._owners.get(name, ()))] = None

        for load in walk.loads(*walk.expressions(stmt)):
            note(load.buffer.name, load.index, READ)
        match stmt:
            case Store(buffer=buffer, index=index, accumulate=accumulate):
                note(buffer.name, index, build.ACCUMULATIONS[accumulate] if accumulate else WRITE)
            case Call():
                for buffer in stmt.reads:
                    note(buffer.name, None, READ)
                for buffer in stmt.writes:
                    note(buffer.name, None, WRITE)
            case Alloc():
                self._owners[stmt.buffer.name] = place.counters
            case Alias():
                self._views.add(stmt.buffer.name)
            case Let():
                self._lets.add(stmt.var)
        for body, inner in zip(walk.bodies(stmt), self._places(stmt, place), strict=False):
            for child in body:
                self._visit(child, inner, found)

    def _places(self, stmt: Stmt, place: _Place) -> list[_Place]:
        if isinstance(stmt, For):
            return [_entered(place, stmt)]
        if isinstance(stmt, If):
            return [self._given(c, place) for c in (stmt.condition, build.negate(stmt.condition))]
        return [place]

    def _given(self, condition: Expr, place: _Place) -> _Place:
        # Conditions on data are left out, which `Scope.may_ignore` relies on.
        kept = [
            expr
            for expr in inequalities(condition)
            if not walk.loads(expr) and not walk.variables(expr) & self._lets
        ]
        return replace(place, domain=(*place.domain, *kept))


def _entered(place: _Place, loop: For) -> _Place:
    limits = build.sub(loop.var, loop.lower), build.sub(build.sub(loop.upper, 1), loop.var)
    return _Place((*place.domain, *limits), (*place.counters, loop.var))


def accesses(body: Body) -> list[Access]:
    """The distinct accesses of the statements."""
    collector = _Collector()
    return list(dict.fromkeys(one for stmt in body for one in collector.collect(stmt, _Place())))


def accesses_by_statement(loop: For) -> list[list[Access]]:
    """The accesses of each statement of the loop's body."""
    collector, place = _Collector(), _entered(_Place(), loop)
    return [collector.collect(stmt, place) for stmt in loop.body]
