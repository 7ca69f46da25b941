"""Recurrences along rows, with one row in each lane, work on transposed copies of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import INDEX, ITEMSIZE, ZERO, Address, Buffer, Expr, Load, Op
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt, Store
from tuner.transforms.loops import TINY, Changing, coefficient, elements, has_loops
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope, scoped_loops
from tuner.transforms.strides import FAR, layout, step_cost

_LINE = 64
"""Bytes."""


@dataclass(frozen=True, slots=True)
class _Row:
    """The elements of `array` that differ from `first` only in the dimension `along`."""

    array: Buffer
    along: int
    first: tuple[Expr, ...]

    @staticmethod
    def of(element: Load | Store) -> _Row:
        row = _Row(element.buffer, layout(element.buffer)[0], element.index)
        return replace(row, first=row.at(ZERO))

    def at(self, position: Expr) -> tuple[Expr, ...]:
        return (*self.first[: self.along], position, *self.first[self.along + 1 :])

    def lines(self, count: int) -> range:
        """A position in each cache line of so many elements."""
        return range(0, count, _LINE // ITEMSIZE[self.array.dtype])


@dataclass(frozen=True, slots=True)
class _Run:
    """The positions from `lower` to `upper` that one access, in the statement `place`, visits."""

    lower: Expr
    upper: Expr
    place: int
    stores: bool
    loads: bool


@dataclass(frozen=True, slots=True)
class Staging:
    """`a[i, k] = f(a[i, k - 1])` becomes `t[:] = a[i, :]; t[k] = f(t[k - 1]); a[i, 1:] = t[1:]`.

    The copies move several neighbours at a time, so that they become transpositions of whole
    vectors once the lanes of `loop` go innermost. Only what was stored is copied back.
    """

    loop: For
    rows: tuple[_Row, ...] = ()
    recurrence: str = ""
    """The axis of the first loop that runs in order along the rows."""

    @staticmethod
    def of(loop: For, lanes: int, scope: Scope, names: Renamer) -> Staging:
        inside, body = scope.inside(loop), loop.body
        recurrences = (one for one, here in scoped_loops(body, inside) if _is_recurrence(one, here))
        if (recurrence := next(recurrences, None)) is None:
            return Staging(loop)
        found = dict(_rows(loop, scope))
        for row, runs in found.items():
            copier = _Copier(row, runs, lanes, inside, names)
            body = copier.fill() + copier.moved(body) + copier.drain()
        return Staging(replace(loop, body=body), tuple(found), recurrence.axis)

    def prefetching(self, strip: Body, first: Expr, width: int, names: Renamer) -> Body:
        """The strip, asking during its recurrence for the `width` rows from iteration `first` on.

        The processor cannot guess them, and the recurrence leaves the memory idle.
        """
        counter = self.loop.var
        adjacent = (r for r in self.rows if step_cost(r.array, r.first, counter) == FAR)
        places = [(row, offset) for row in adjacent for offset in row.lines(width)]

        def rule(stmt: Stmt) -> Body:
            if not isinstance(stmt, For) or not stmt.axis or stmt.axis != self.recurrence:
                return (stmt,)
            done = build.mul(build.sub(stmt.var, stmt.lower), width)
            wanted = (Address(row.array, row.at(build.add(done, at))) for row, at in places)
            hints = (Op("prefetch", (walk.substitute(a, {counter: first}),), INDEX) for a in wanted)
            lets = (Let(names.var("soon"), hint) for hint in hints)
            return (replace(stmt, body=(*lets, *stmt.body)),)

        return walk.rewrite_statements(strip, rule)


def _rows(loop: For, scope: Scope) -> Iterator[tuple[_Row, list[_Run]]]:
    """The rows that each iteration walks along, and can have a copy of."""
    inside, body = scope.inside(loop), loop.body
    changing, changed = Changing.within(body, scope), scope.sharing(walk.written(body))
    local = set(binders(body))
    used = (one for one in elements(body) if one.index and one.buffer not in local)
    rows = dict.fromkeys(map(_Row.of, used))
    for row in rows:
        array, runs = row.array, _runs(row, body, changing)
        rivals = {other for other in rows if other.array.name in scope.sharing([array.name])}
        alone = array.name not in changed or rivals == {row}
        steady = not walk.loads(*row.first) and not changing.affects(*row.first)
        long = not all(_is_short(run.lower, run.upper) for run in runs)
        if alone and steady and long and step_cost(array, row.first, loop.var):
            others = (k for k in range(len(row.first)) if k != row.along)
            if all(inside.in_range(row.first[k], array.shape[k]) for k in others):
                yield row, runs


def _is_recurrence(loop: For, scope: Scope) -> bool:
    stores = (one for one in elements(loop.body) if isinstance(one, Store))
    moves = any(loop.var in walk.variables(*store.index) for store in stores)
    return moves and not has_loops(loop.body) and dependences.kind(loop, scope) == "serial"


def _is_short(lower: Expr, upper: Expr) -> bool:
    count = build.integer_of(build.sub(upper, lower))
    return count is not None and count <= TINY


def _runs(row: _Row, body: Body, changing: Changing) -> list[_Run]:
    """Those of all accesses to the row, or none unless each of them is known exactly."""
    runs = []
    for place, stmt in enumerate(body):
        for element, around in _accesses(stmt, ()):
            if not element.index or _Row.of(element) != row:
                continue
            stores = isinstance(element, Store)
            ends = _ends(element.index[row.along], around, stores)
            if ends is None or walk.loads(*ends) or changing.affects(*ends):
                return []
            loads = not isinstance(element, Store) or element.accumulate is not None
            runs.append(_Run(*ends, place, stores, loads))
    return runs


def _accesses(stmt: Stmt, around: Body) -> Iterator[tuple[Load | Store, Body]]:
    yield from ((load, around) for load in walk.loads(*walk.expressions(stmt)))
    if isinstance(stmt, Store):
        yield stmt, around
    for inner in (one for body in walk.bodies(stmt) for one in body):
        yield from _accesses(inner, (*around, stmt))


def _ends(position: Expr, around: Body, is_stored: bool) -> tuple[Expr, Expr] | None:
    """A store must be sure to happen, since what is copied back could be another thread's."""
    loops = [one for one in around if isinstance(one, For) and one.var in walk.variables(position)]
    if len(loops) > 1 or (is_stored and len(around) > len(loops)):
        return None
    if not loops:
        return position, build.add(position, 1)
    (loop,) = loops
    direction = coefficient(position, loop.var)
    if direction not in (1, -1):
        return None
    counters = (loop.lower, build.sub(loop.upper, 1))[::direction]
    first, last = (walk.substitute(position, {loop.var: counter}) for counter in counters)
    return first, build.add(last, 1)


class _Copier:
    def __init__(
        self, row: _Row, runs: list[_Run], lanes: int, scope: Scope, names: Renamer
    ) -> None:
        self._row, self._runs, self._lanes, self._names = row, runs, lanes, names
        self._facts = facts = scope.facts
        lower = reduce(facts.minimum, (run.lower for run in runs))
        upper = reduce(facts.maximum, (run.upper for run in runs))
        self._lower = facts.maximum(lower, ZERO)
        self._upper = facts.minimum(upper, row.array.shape[row.along])
        size = facts.maximum(build.sub(self._upper, self._lower), ZERO)
        self._copy = Buffer(names.name("row"), row.array.dtype, (size,))

    def _index(self, position: Expr) -> tuple[Expr, ...]:
        return (build.sub(position, self._lower),)

    def moved(self, body: Body) -> Body:
        row, copy = self._row, self._copy

        def load(node: Expr) -> Expr:
            if isinstance(node, Load) and node.index and _Row.of(node) == row:
                return Load(copy, self._index(node.index[row.along]))
            return node

        def store(stmt: Stmt) -> Body:
            if isinstance(stmt, Store) and stmt.index and _Row.of(stmt) == row:
                return (replace(stmt, buffer=copy, index=self._index(stmt.index[row.along])),)
            return (stmt,)

        return walk.rewrite_statements(walk.rewrite_expressions(body, load), store)

    def _covers(self, ends: tuple[Expr, Expr], lower: Expr, upper: Expr) -> bool:
        return self._facts.at_most(ends[0], lower) and self._facts.at_most(upper, ends[1])

    def _stored(self, before: float) -> list[tuple[Expr, Expr]]:
        """What the earlier statements store, less the runs that others cover."""
        found: list[tuple[Expr, Expr]] = []
        for run in self._runs:
            ends = run.lower, run.upper
            if run.stores and run.place < before and not any(self._covers(o, *ends) for o in found):
                found = [*(other for other in found if not self._covers(ends, *other)), ends]
        return found

    def fill(self) -> Body:
        def is_set(run: _Run) -> bool:
            return any(self._covers(ends, run.lower, run.upper) for ends in self._stored(run.place))

        if all(is_set(run) for run in self._runs if run.loads):
            return (Alloc(self._copy),)
        return Alloc(self._copy), *self._copied(self._lower, self._upper, True, back=False)

    def drain(self) -> Body:
        """The longest run goes back in blocks, and then what the others have beyond its ends."""
        stored = sorted(self._stored(float("inf")), key=lambda ends: _is_short(*ends))
        if not stored:
            return ()
        facts, ((first, stop), *others) = self._facts, stored
        parts = [(first, stop, True)]
        for lower, upper in others:
            below, above = facts.minimum(upper, first), facts.maximum(lower, stop)
            parts.append((lower, below, not _is_short(lower, first)))
            parts.append((above, upper, not _is_short(stop, upper)))
        needed = (part for part in parts if not facts.at_most(part[1], part[0]))
        return tuple(stmt for part in needed for stmt in self._copied(*part, back=True))

    def _copied(self, lower: Expr, upper: Expr, in_blocks: bool, back: bool) -> Body:
        def one(position: Expr) -> Store:
            places = (self._copy, self._index(position)), (self._row.array, self._row.at(position))
            target, source = places[::-1] if back else places
            return Store(*target, Load(*source))

        count = build.sub(upper, lower)
        block, at = self._names.var("block"), self._names.var("at")
        if not in_blocks or _is_short(lower, upper):
            return (For(at, lower, upper, (one(at),)),)
        blocks = build.floordiv(self._facts.maximum(count, ZERO), self._lanes)
        start = build.add(lower, build.mul(block, self._lanes))
        whole = tuple(one(build.add(start, k)) for k in range(self._lanes))
        rest = build.add(lower, build.mul(blocks, self._lanes))
        return For(block, ZERO, blocks, whole), For(at, rest, upper, (one(at),))
