"""Which iterations touch the same memory. This is the only module that uses isl.

Every question has one form: can an access in one iteration and an access in another, with their
counters in a given order, meet at an element that one of them writes? It becomes a system of
integer inequalities. What is not affine is an unknown: shared by both sides if it cannot change
between them, and free otherwise. So "no" is a proof, and "yes" may be too cautious.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

from tuner.transforms import build, walk
from tuner.transforms.accesses import READ, WRITE, Access, accesses, accesses_by_statement
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import Const, Expr, Op, Var
from tuner.transforms.ir import Body, For, Overlaps, Stmt
from tuner.transforms.loops import Changing, Refusal, has_loops, obstacle
from tuner.transforms.scope import Scope

Kind: TypeAlias = Literal["parallel", "reduction", "serial"]
Order: TypeAlias = Mapping[Var, str]
"""How counters on the first side compare with those on the second: `<`, `=` or `>`."""

_Row: TypeAlias = dict[int, int]

_MOST_FACTS = 48


@dataclass(frozen=True, slots=True)
class Dependence:
    first: Access
    second: Access

    @property
    def reorderable(self) -> bool:
        """Whether both sides accumulate alike, so that either may come first."""
        first, second = self.first, self.second
        alike = first.buffer == second.buffer and first.mode == second.mode
        return alike and first.mode != WRITE

    def __str__(self) -> str:
        first, second = self.first, self.second
        if self.reorderable:
            return f"an accumulation into {first.buffer}"
        earlier, later = (READ if side.mode == READ else WRITE for side in (first, second))
        memory = " or ".join(dict.fromkeys((first.buffer, second.buffer)))
        return f"a {later}-after-{earlier} dependence on {memory}"


def between(first: Body, second: Body, order: Order, scope: Scope) -> Iterator[Dependence]:
    """The dependences from `first` to `second` among iterations in the given order."""
    sources = accesses(first)
    if second is first:
        return _Analysis(first, scope).pairs(sources, sources, order)
    return _Analysis(first + second, scope).pairs(sources, accesses(second), order)


def binding(dependences: Iterable[Dependence]) -> Dependence | None:
    """The first dependence that fixes an order."""
    return next((found for found in dependences if not found.reorderable), None)


def carried(loop: For, scope: Scope) -> tuple[Dependence, ...]:
    """The dependences between iterations, up to the first that fixes their order."""
    return _carried(loop, scope.facts.known, scope.overlaps)


@lru_cache(maxsize=2048)
def _carried(loop: For, known: tuple[Expr, ...], overlaps: Overlaps) -> tuple[Dependence, ...]:
    body, found = (loop,), []
    for dependence in between(body, body, {loop.var: "<"}, Scope(Facts(known), overlaps)):
        found.append(dependence)
        if not dependence.reorderable:
            break
    return tuple(found)


def kind(loop: For, scope: Scope) -> Kind:
    if obstacle(loop.body) or binding(found := carried(loop, scope)):
        return "serial"
    return "reduction" if found else "parallel"


def is_sweep(stmt: Stmt, scope: Scope) -> bool:
    """Whether it is a loop around other loops that must run in order, as one through time does."""
    return isinstance(stmt, For) and has_loops(stmt.body) and kind(stmt, scope) == "serial"


def require_reorderable(loop: For, scope: Scope) -> None:
    """Refuses a loop whose iterations must run in order."""
    if reason := obstacle(loop.body):
        raise Refusal(f"loop {loop.var.name} must run in order: {reason}")
    if dependence := binding(carried(loop, scope)):
        raise Refusal(f"loop {loop.var.name} carries {dependence}")


def interference(body: Body, chosen: Callable[[Access], bool], scope: Scope) -> Dependence | None:
    """What stops the `chosen` accumulations from being put off until the statements end."""
    everything = accesses(body)
    analysis = _Analysis(body, scope)
    return next(analysis.pairs(filter(chosen, everything), everything, {}, alike=False), None)


def precedences(loop: For, scope: Scope) -> set[tuple[int, int]]:
    """The pairs `(a, b)` where some run of the body's statement `b` must follow one of `a`."""
    analysis, each = _Analysis((loop,), scope), accesses_by_statement(loop)
    users: dict[str, set[int]] = {}
    for position, found in enumerate(each):
        for access in found:
            users.setdefault(access.buffer, set()).add(position)
    candidates = set()
    for position, found in enumerate(each):
        for name in scope.sharing(access.buffer for access in found if access.mode != READ):
            for other in users.get(name, set()) - {position}:
                candidates |= {(position, other), (other, position)}
    return {
        (a, b)
        for a, b in candidates
        if any(
            any(analysis.pairs(each[a], each[b], {loop.var: relation}, alike=False))
            for relation in ("=<" if a < b else "<")
        )
    }


def overwritten(
    reads: Iterable[Access], reader: Body, writers: Body, order: Order, scope: Scope
) -> list[Access]:
    """Those of the `reads` in `reader` whose elements `writers` may change."""
    analysis = _Analysis(reader + writers, scope)
    sinks = [sink for sink in accesses(writers) if sink.mode != READ]
    return [read for read in reads if any(analysis.pairs([read], sinks, order))]


class _Analysis:
    """Tests pairs of accesses that belong to `body`."""

    def __init__(self, body: Body, scope: Scope) -> None:
        self._body, self._scope = body, scope
        self._varies: dict[Expr, bool] = {}

    @cached_property
    def _changing(self) -> Changing:
        return Changing.within(self._body, self._scope)

    def varies(self, atom: Expr) -> bool:
        if atom not in self._varies:
            self._varies[atom] = self._changing.affects(atom)
        return self._varies[atom]

    def pairs(
        self, sources: Iterable[Access], sinks: list[Access], order: Order, alike: bool = True
    ) -> Iterator[Dependence]:
        """With `alike` false, reorderable dependences are not looked for."""
        touching: dict[str, list[Access]] = {}
        writing: dict[str, list[Access]] = {}
        for sink in sinks:
            touching.setdefault(sink.buffer, []).append(sink)
            if sink.mode != READ:
                writing.setdefault(sink.buffer, []).append(sink)
        for source in sources:
            partners = writing if source.mode == READ else touching
            for name in sorted(self._scope.sharing([source.buffer])):
                for sink in partners.get(name, ()):
                    dependence = Dependence(source, sink)
                    if (alike or not dependence.reorderable) and self._meet(source, sink, order):
                        yield dependence

    def _meet(self, first: Access, second: Access, order: Order) -> bool:
        subscripts: list[tuple[Expr, Expr]] = []
        if first.buffer == second.buffer:
            subscripts += zip(first.owner, second.owner, strict=False)
            subscripts += zip(first.index or (), second.index or (), strict=False)
        if any(self._plainly_apart(a, b, order) for a, b in subscripts):
            return False
        system = _System(self.varies)
        for side, access in enumerate((first, second)):
            for natural in access.domain:
                system.require(natural, side)
        for a, b in subscripts:
            system.relate(a, "=", b)
        for var, relation in order.items():
            system.relate(var, relation, var)
        if not system.solvable():
            return False
        facts = self._facts_about(system.shared_variables())
        for fact in facts:
            system.require(fact, 0)
        return not facts or system.solvable()

    def _plainly_apart(self, a: Expr, b: Expr, order: Order) -> bool:
        """Settles subscripts that differ by a constant and hold at most one counter."""
        (terms, offset), (others, other_offset) = build.linear(a), build.linear(b)
        if terms != others:
            return False
        moving = [atom for atom in terms if self.varies(atom)]
        if not moving:
            return offset != other_offset
        if len(moving) > 1 or not isinstance(var := moving[0], Var):
            return False
        lead, rest = divmod(other_offset - offset, terms[var])
        relation = "=" if lead == 0 else "<" if lead < 0 else ">"
        return rest != 0 or order.get(var, relation) != relation

    @cached_property
    def _facts(self) -> list[tuple[Expr, set[Var]]]:
        known = reversed(self._scope.facts.known)
        return [(fact, walk.variables(fact)) for fact in known if not self.varies(fact)]

    def _facts_about(self, variables: set[Var]) -> list[Expr]:
        near = variables.union(*(used for _, used in self._facts if used & variables))
        return [fact for fact, used in self._facts if used & near][:_MOST_FACTS]


class _System:
    """Linear constraints on the unknowns of two sides. Column 0 of a row is its constant."""

    def __init__(self, varies: Callable[[Expr], bool]) -> None:
        self._varies = varies
        self._symbols: dict[tuple[Expr, int | None], int] = {}
        self._count = 0
        self._rows: list[tuple[bool, _Row]] = []

    def require(self, natural: Expr, side: int) -> None:
        self._rows.append((False, self._row(natural, side)))

    def relate(self, first: Expr, relation: str, second: Expr) -> None:
        a, b = self._row(first, 0), self._row(second, 1)
        low, high = (b, a) if relation == ">" else (a, b)
        self._at_least(high, low, int(relation != "="), exactly=relation == "=")

    def shared_variables(self) -> set[Var]:
        return walk.variables(*(atom for atom, side in self._symbols if side is None))

    def solvable(self) -> bool:
        # isl reads PolyLib's matrices many times faster than its own notation.
        columns = (*range(1, self._count + 1), 0)
        lines = dict.fromkeys(
            f"{int(not exactly)} {' '.join([str(row.get(column, 0)) for column in columns])}"
            for exactly, row in self._rows
        )
        return not lines or _solvable("\n".join([f"{len(lines)} {self._count + 2}", *lines]))

    def _at_least(self, high: _Row, low: _Row, gap: int = 0, exactly: bool = False) -> None:
        """`high >= low + gap`."""
        row = {column: high.get(column, 0) - low.get(column, 0) for column in {0, *high, *low}}
        self._rows.append((exactly, {**row, 0: row[0] - gap}))

    def _row(self, expr: Expr, side: int) -> _Row:
        terms, constant = build.linear(expr)
        return {0: constant, **{self._symbol(atom, side): factor for atom, factor in terms.items()}}

    def _symbol(self, atom: Expr, side: int) -> int:
        key = atom, (side if self._varies(atom) else None)
        if key in self._symbols:
            return self._symbols[key]
        self._count += 1
        symbol = self._count
        # A load may give another value each time that it is evaluated.
        if key[1] is None or not walk.loads(atom):
            self._symbols[key] = symbol
        match atom:
            case Op(name="minimum", args=args):
                for arg in args:
                    self._at_least(self._row(arg, side), {symbol: 1})
            case Op(name="maximum", args=args):
                for arg in args:
                    self._at_least({symbol: 1}, self._row(arg, side))
            case Op(name="floor_divide", args=(a, Const(value=int(divisor)))) if divisor > 0:
                dividend = self._row(a, side)
                self._at_least(dividend, {symbol: divisor})
                self._at_least({symbol: divisor}, dividend, 1 - divisor)
        return symbol


@lru_cache(maxsize=1 << 14)
def _solvable(system: str) -> bool:
    import islpy  # Here, so that reading a recipe does not pay for it.

    return not islpy.BasicSet(system).is_empty()
