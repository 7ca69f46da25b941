"""Cutting a program into subgraphs, and putting it together again."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.transforms import dependences, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.errors import NOWHERE
from tuner.transforms.expr import Buffer, Var
from tuner.transforms.forwarding import forward
from tuner.transforms.fusion import fuse, merge
from tuner.transforms.gathering import Effects, Entry, gather
from tuner.transforms.ir import Alloc, Body, Call, Check, For, Let, Program, Region, Stmt, Store
from tuner.transforms.keys import key_of
from tuner.transforms.loops import Refusal, addressed, checks, depth, has_loops, obstacle
from tuner.transforms.normal import normalised, shifted
from tuner.transforms.privatising import privatise
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested
from tuner.transforms.subgraph import Subgraph
from tuner.transforms.sweeps import is_one_piece

_MOST_NESTS = 24
"""How many nests one subgraph may hold. It bounds the cost of a step."""


def cut(program: Program) -> tuple[Program, tuple[Subgraph, ...]]:
    """The loop IR in normal form with its `Region`s numbered from 0, and their subgraphs."""
    extents = (size for buffer in program.parameters for size in buffer.shape)
    sizes = tuple(dict.fromkeys(size for size in extents if isinstance(size, Var)))
    scope = Scope(Facts(sizes), program.overlaps)
    for guard in program.guards:
        scope = scope.assuming(guard)
    cutter = _Cutter(program, scope)
    body = privatise(cutter.names.distinct(program.body), scope, cutter.names)
    body = shifted(forward(body, scope))
    body = cutter.numbered(cutter.block(body, scope), scope, ())
    return replace(program, body=body), tuple(cutter.subgraphs)


def assemble(program: Program, bodies: Sequence[Body]) -> Program:
    """The program with `bodies[k]` in region `k`."""

    def fill(stmt: Stmt) -> Body:
        return (replace(stmt, body=bodies[stmt.number]) if isinstance(stmt, Region) else stmt,)

    return replace(program, body=walk.rewrite_statements(program.body, fill))


@dataclass(frozen=True, slots=True)
class _Group:
    """Nests on their way to becoming a subgraph. `fused` is them with their outer loops fused."""

    normal: Body
    written: Body
    fused: Body
    scope: Scope

    def then(self, other: _Group, fused: Body) -> _Group:
        return _Group(self.normal + other.normal, self.written + other.written, fused, other.scope)


class _Cutter:
    def __init__(self, program: Program, scope: Scope) -> None:
        self.names = Renamer(program.body, program.overlaps)
        self.subgraphs: list[Subgraph] = []
        self._program = program
        self._exposed = addressed(program.body).union(*program.overlaps)
        self._written: list[Body] = []
        changed = scope.sharing(walk.written(program.body))
        # Whether the caller can tell how far a failed call got.
        self._observable = any(buffer.name in changed for buffer in program.parameters) or any(
            isinstance(stmt, Call) and stmt.routine == "host"
            for stmt in walk.statements(program.body)
        )

    def block(self, body: Body, scope: Scope) -> Body:
        """The block with its nests in regions, whose numbers for now index `_written`."""
        items: list[Stmt | _Group] = []
        for stmt in body:
            item = self._item(stmt, scope)
            if isinstance(item, _Group) and (fill := self._take_fill(items, item)):
                item = fill.then(item, fuse(fill.fused + item.fused, scope, 1))
            items.append(item)
            scope = _after(stmt, scope)
        entries = (
            Entry(item, Effects.of(_body(item), scope, self._observable), isinstance(item, _Group))
            for item in items
        )
        return self._in_regions(gather(entries, self._join))

    def _item(self, stmt: Stmt, scope: Scope) -> Stmt | _Group:
        if not isinstance(stmt, For) or obstacle(stmt.body) or not has_loops([stmt]):
            return map_nested(stmt, scope, self.block)
        sweeps = has_loops(stmt.body) and dependences.kind(stmt, scope) == "serial"
        if sweeps and not is_one_piece(stmt, scope):
            driver = map_nested(stmt, scope, self.block)
            if sum(isinstance(inner, Region) for inner in walk.statements([driver])) > 1:
                return driver
        written = _labelled((stmt,))
        normal = written if self._is_pinned(written) else normalised(written, scope, self.names)
        return _Group(normal, written, fuse(normal, scope, 1), scope)

    def _is_pinned(self, body: Body) -> bool:
        return self._observable and any(check.ordered for check in checks(body))

    def _take_fill(self, items: list[Stmt | _Group], nest: _Group) -> _Group | None:
        """Removes the last item if it only sets the values that `nest` accumulates into."""
        if not items or not isinstance(fill := items[-1], _Group) or self._is_pinned(nest.normal):
            return None
        stores = (stmt for stmt in walk.statements(nest.normal) if isinstance(stmt, Store))
        if _filled(fill.normal) not in {store.buffer for store in stores if store.accumulate}:
            return None
        items.pop()
        return fill

    def _join(self, first: Stmt | _Group, second: Stmt | _Group) -> _Group | None:
        assert isinstance(first, _Group) and isinstance(second, _Group)
        normal, scope = first.normal + second.normal, second.scope
        if len(normal) > _MOST_NESTS or self._is_pinned(normal):
            return None
        (*before, earlier), (*preamble, later) = first.fused, second.fused
        assert isinstance(earlier, For) and isinstance(later, For)
        # A row's worth of work beside an unrelated plane's would only get in the way of its tiles.
        if depth((earlier,)) != depth((later,)) and not _related(first.normal, second.normal):
            return None
        if preamble:
            passed, moved = (Effects.of(b, scope, True) for b in ((earlier,), tuple(preamble)))
            if passed.precedes(moved):
                return None
        try:
            return first.then(second, (*before, *preamble, merge(earlier, later, scope)))
        except Refusal:
            return None

    def _in_regions(self, items: list[Stmt | _Group]) -> Body:
        """Makes each group a region, with the temporaries that nothing else uses inside it."""
        allocs = {
            item.buffer.name: item
            for item in items
            if isinstance(item, Alloc) and item.buffer.name not in self._exposed
        }
        used = [[name for name in walk.free(_body(item)) if name in allocs] for item in items]
        users = Counter(name for names in used for name in names)
        result: list[Stmt] = []
        moved: set[Stmt] = set()
        for item, names in zip(items, used, strict=True):
            if isinstance(item, _Group):
                own = tuple(allocs[name] for name in names if users[name] == 1)
                moved.update(own)
                self._written.append(own + item.written)
                item = Region(len(self._written) - 1, own + item.normal, span=item.normal[0].span)
            result.append(item)
        return tuple(stmt for stmt in result if not (isinstance(stmt, Alloc) and stmt in moved))

    def numbered(self, body: Body, scope: Scope, context: Body) -> Body:
        """Gives the regions their final numbers, and describes each as a subgraph."""
        result: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, Region):
                subgraph = self._subgraph(stmt, scope, context)
                self.subgraphs.append(subgraph)
                result.append(replace(stmt, number=subgraph.number, body=subgraph.body))
            else:
                result.append(self._numbered_inside(stmt, scope, context))
            scope = _after(stmt, scope)
            context += (stmt,) if isinstance(stmt, Let) else ()
        return tuple(result)

    def _numbered_inside(self, stmt: Stmt, scope: Scope, context: Body) -> Stmt:
        context += (replace(stmt, body=()),) if isinstance(stmt, For) else ()
        return map_nested(stmt, scope, lambda inner, at: self.numbered(inner, at, context))

    def _subgraph(self, region: Region, scope: Scope, context: Body) -> Subgraph:
        body, written = _labelled(region.body), _labelled(self._written[region.number])
        spans = (stmt.span for stmt in walk.statements(written) if stmt.span != NOWHERE)
        return Subgraph(
            number=len(self.subgraphs),
            key=key_of(body, scope.overlaps),
            body=body,
            math=self._program.math,
            overlaps=scope.overlaps,
            facts=scope.facts,
            context=context,
            spans=tuple(dict.fromkeys(spans)),
            written=None if written == body else written,
        )


def _body(item: Stmt | _Group) -> Body:
    return item.normal if isinstance(item, _Group) else (item,)


def _related(first: Body, second: Body) -> bool:
    return bool(walk.written(first) & walk.free(second).keys())


def _filled(body: Body) -> Buffer | None:
    """The buffer that the statements do nothing but fill."""
    match body:
        case (For() as loop,):
            return _filled(loop.body)
        case (Store(buffer=buffer, accumulate=None, value=value),) if not walk.loads(value):
            return buffer
    return None


def _after(stmt: Stmt, scope: Scope) -> Scope:
    if isinstance(stmt, Check) and not stmt.deferrable:
        return scope.assuming(stmt.condition)
    return scope.after(stmt)


def _labelled(body: Body, numbers: Iterator[int] | None = None) -> Body:
    """The statements with an axis of its own on each loop, numbered in the order written."""
    counter = numbers or itertools.count()
    return tuple(
        walk.map_bodies(
            replace(stmt, axis=f"L{next(counter)}") if isinstance(stmt, For) else stmt,
            lambda inner: _labelled(inner, counter),
        )
        for stmt in body
    )
