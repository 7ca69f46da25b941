"""Cutting a program into subgraphs, and putting it together again."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.transforms import dependences, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.chaining import is_chain, is_stencil_loop, streams
from tuner.transforms.double_buffering import double_buffered
from tuner.transforms.errors import NOWHERE
from tuner.transforms.expr import Buffer, Var
from tuner.transforms.forwarding import forward
from tuner.transforms.fusion import fuse, go_together, merge
from tuner.transforms.gathering import Effects, Entry, gather
from tuner.transforms.ir import Alloc, Body, Call, Check, For, Let, Program, Region, Stmt, Store
from tuner.transforms.keys import key_of
from tuner.transforms.loops import Refusal, addressed, checks, has_loops, obstacle
from tuner.transforms.normal import normalised, shifted
from tuner.transforms.privatising import privatise
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested
from tuner.transforms.subgraph import Subgraph
from tuner.transforms.sweeps import is_one_piece

_MOST_NESTS = 48
"""How many nests one subgraph may hold. It bounds the cost of a step."""


def cut(program: Program) -> tuple[Program, tuple[Subgraph, ...]]:
    """The loop IR in normal form with its `Region`s numbered from 0, and their subgraphs."""
    extents = (size for buffer in program.parameters for size in buffer.shape)
    sizes = tuple(dict.fromkeys(size for size in extents if isinstance(size, Var)))
    scope = Scope(Facts(sizes), program.overlaps)
    for guard in program.guards:
        scope = scope.assuming(guard)
    names = Renamer(program.body, program.overlaps)
    body = forward(privatise(names.distinct(program.body), scope, names), scope)
    program = double_buffered(replace(program, body=body), scope, names)
    scope = replace(scope, overlaps=program.overlaps)
    cutter = _Cutter(program, scope)
    body = cutter.numbered(cutter.block(shifted(program.body), scope), scope, ())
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
    is_time_loop: bool = False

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
        stretches = map(self._chained, _stretches(gather(entries, self._join)))
        return self._in_regions(self._chained([item for part in stretches for item in part]))

    def _item(self, stmt: Stmt, scope: Scope) -> Stmt | _Group:
        if not isinstance(stmt, For) or not has_loops([stmt]):
            return map_nested(stmt, scope, self.block)
        fixed = obstacle(stmt.body)
        sweeps = has_loops(stmt.body) and dependences.kind(stmt, scope) == "serial"
        if fixed or (sweeps and not is_one_piece(stmt, scope)):
            driver = map_nested(stmt, scope, self.block)
            if fixed or sum(isinstance(s, Region) for s in walk.statements([driver])) > 1:
                return self._time_loop(driver, scope) or driver
        written = _labelled((stmt,))
        normal = written if self._is_pinned(written) else normalised(written, scope, self.names)
        return _Group(normal, written, fuse(normal, scope, 1), scope)

    def _time_loop(self, driver: Stmt, scope: Scope) -> _Group | None:
        """The loop and its regions as one group, if its steps can be tiled."""

        def opened(stmt: Stmt) -> Body:
            return stmt.body if isinstance(stmt, Region) else (stmt,)

        def as_written(stmt: Stmt) -> Body:
            return self._written[stmt.number] if isinstance(stmt, Region) else (stmt,)

        (loop,) = normal = _labelled(walk.rewrite_statements((driver,), opened))
        assert isinstance(loop, For)
        if _nests(loop.body) > _MOST_NESTS or not is_stencil_loop(loop, scope):
            return None
        written = walk.rewrite_statements((driver,), as_written)
        return _Group(normal, written, normal, scope, is_time_loop=True)

    def _chained(self, items: list[Stmt | _Group]) -> list[Stmt | _Group]:
        """Joins the groups that cannot be fused, but could follow each other as a pipeline."""
        result: list[Stmt | _Group] = []
        run: _Group | None = None
        pending: list[Stmt] = []  # What has come since the run.
        for item in items:
            if not isinstance(item, _Group):
                (pending if run else result).append(item)
                continue
            links = self._is_link(item)
            if run and links and (longer := self._extended(run, pending, item)):
                before, run = longer
                result, pending = [*result, *before], []
                continue
            result += [*filter(None, [run]), *pending, *([] if links else [item])]
            run, pending = item if links else None, []
        return [*result, *filter(None, [run]), *pending]

    def _is_link(self, group: _Group) -> bool:
        fixed = obstacle(group.normal) or self._is_pinned(group.normal)
        return not fixed and streams(group.normal, group.scope)

    def _extended(
        self, run: _Group, between: list[Stmt], group: _Group
    ) -> tuple[list[Stmt], _Group] | None:
        """What must then go before the run, and the run with the group at its end."""
        scope, before, inside = group.scope, list[Stmt](), list[Stmt]()
        passed = Effects.of(run.normal, scope, self._observable)
        for stmt in between:
            effects = Effects.of((stmt,), scope, self._observable)
            if not passed.precedes(effects):
                before.append(stmt)
            elif isinstance(stmt, Store):
                inside.append(stmt)
                passed |= effects
            else:
                return None
        normal = (*run.normal, *inside, *group.normal)
        if _nests(normal) > _MOST_NESTS or not is_chain(normal, scope):
            return None
        if not passed.precedes(Effects.of(group.normal, scope, False)) and not (
            _arrays(run.normal) & _arrays(group.normal)
        ):
            return None
        return before, _Group(normal, (*run.written, *inside, *group.written), normal, scope)

    def _is_pinned(self, body: Body) -> bool:
        return self._observable and any(check.ordered for check in checks(body))

    def _take_fill(self, items: list[Stmt | _Group], nest: _Group) -> _Group | None:
        """Removes the last item if it only sets the values that `nest` accumulates into."""
        if not items or not isinstance(fill := items[-1], _Group) or self._is_pinned(nest.normal):
            return None
        if fill.is_time_loop or nest.is_time_loop:
            return None
        stores = (stmt for stmt in walk.statements(nest.normal) if isinstance(stmt, Store))
        if _filled(fill.normal) not in {store.buffer for store in stores if store.accumulate}:
            return None
        items.pop()
        return fill

    def _join(self, first: Stmt | _Group, second: Stmt | _Group) -> _Group | None:
        assert isinstance(first, _Group) and isinstance(second, _Group)
        normal, scope = first.normal + second.normal, second.scope
        if first.is_time_loop or second.is_time_loop:
            return None
        if len(normal) > _MOST_NESTS or self._is_pinned(normal):
            return None
        (*before, earlier), (*preamble, later) = first.fused, second.fused
        assert isinstance(earlier, For) and isinstance(later, For)
        if not go_together(first.fused, second.fused):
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


def _stretches(items: list[Stmt | _Group]) -> Iterator[list[Stmt | _Group]]:
    """The items, cut wherever no temporary is on its way from one group to another."""
    local = {item.buffer.name for item in items if isinstance(item, Alloc)}
    used = [_arrays(item.normal) & local if isinstance(item, _Group) else set() for item in items]
    last = {name: position for position, names in enumerate(used) for name in names}
    start = needed = 0
    for position, names in enumerate(used):
        needed = max([needed, *(last[name] for name in names)])
        if needed <= position:
            yield items[start : position + 1]
            start = position + 1


def _nests(body: Body) -> int:
    return sum(isinstance(stmt, For) for stmt in body)


def _arrays(body: Body) -> set[str]:
    return {name for name, thing in walk.free(body).items() if getattr(thing, "shape", ())}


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
