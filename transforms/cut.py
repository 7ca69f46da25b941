"""Cutting a program into subgraphs, and putting it together again."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.transforms import dependences, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.chaining import is_stencil_loop
from tuner.transforms.double_buffering import double_buffered
from tuner.transforms.errors import NOWHERE
from tuner.transforms.expr import Var
from tuner.transforms.forwarding import forward
from tuner.transforms.fusion import fuse
from tuner.transforms.grouping import Group, Grouper, body_of, is_too_long
from tuner.transforms.ir import Alloc, Body, Call, Check, For, Let, Program, Region, Stmt
from tuner.transforms.keys import key_of
from tuner.transforms.lifetimes import with_lives_parted
from tuner.transforms.loops import exposed_buffers, has_loops, obstacle
from tuner.transforms.normal import normalised, shifted
from tuner.transforms.pivoting import is_pivoting
from tuner.transforms.privatising import privatise
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested
from tuner.transforms.subgraph import Subgraph
from tuner.transforms.sweeps import is_one_piece


def cut(program: Program, apart: bool = False) -> tuple[Program, tuple[Subgraph, ...]]:
    """The loop IR in normal form with its `Region`s numbered from 0, and their subgraphs.

    If nests stay `apart`, none is moved to join another, so no array lives longer than as written.
    """
    extents = (size for buffer in program.parameters for size in buffer.shape)
    sizes = tuple(dict.fromkeys(size for size in extents if isinstance(size, Var)))
    scope = Scope(Facts(sizes), program.overlaps)
    for guard in program.guards:
        scope = scope.assuming(guard)
    names = Renamer(program.body, program.overlaps)
    body = forward(privatise(names.distinct(program.body), scope, names), scope)
    program = double_buffered(replace(program, body=body), scope, names)
    scope = replace(scope, overlaps=program.overlaps)
    program = replace(program, body=with_lives_parted(program.body, scope, names))
    cutter = _Cutter(program, scope, apart)
    body = cutter.numbered(cutter.block(shifted(program.body), scope), scope, ())
    return replace(program, body=body), tuple(cutter.subgraphs)


def assemble(program: Program, bodies: Sequence[Body]) -> Program:
    """The program with `bodies[k]` in region `k`."""

    def fill(stmt: Stmt) -> Body:
        return (replace(stmt, body=bodies[stmt.number]) if isinstance(stmt, Region) else stmt,)

    return replace(program, body=walk.rewrite_statements(program.body, fill))


class _Cutter:
    def __init__(self, program: Program, scope: Scope, apart: bool) -> None:
        self.names = Renamer(program.body, program.overlaps)
        self.subgraphs: list[Subgraph] = []
        self._program, self._apart = program, apart
        self._exposed = exposed_buffers(program.body, program.overlaps)
        self._written: list[Body] = []
        changed = scope.sharing(walk.written(program.body))
        observable = any(buffer.name in changed for buffer in program.parameters) or any(
            isinstance(stmt, Call) and stmt.routine == "host"
            for stmt in walk.statements(program.body)
        )
        self._grouper = Grouper(observable)

    def block(self, body: Body, scope: Scope) -> Body:
        """The block with its nests in regions, whose numbers for now index `_written`."""
        items: list[Stmt | Group] = []
        for stmt in body:
            self._grouper.append(items, self._item(stmt, scope))
            scope = _after(stmt, scope)
        return self._in_regions(items if self._apart else self._grouper.grouped(items, scope))

    def _item(self, stmt: Stmt, scope: Scope) -> Stmt | Group:
        if not isinstance(stmt, For) or not has_loops([stmt]):
            return map_nested(stmt, scope, self.block)
        fixed = obstacle(stmt.body)
        if fixed or (dependences.is_sweep(stmt, scope) and not is_one_piece(stmt, scope)):
            driver = map_nested(stmt, scope, self.block)
            if fixed or sum(isinstance(s, Region) for s in walk.statements([driver])) > 1:
                return self._time_loop(driver, scope) or driver
        written = _labelled((stmt,))
        normal = (
            written if self._grouper.is_pinned(written) else normalised(written, scope, self.names)
        )
        return Group(normal, written, fuse(normal, scope, 1), scope)

    def _time_loop(self, driver: Stmt, scope: Scope) -> Group | None:
        """The loop and its regions as one group, if its steps can be tiled."""

        def opened(stmt: Stmt) -> Body:
            return stmt.body if isinstance(stmt, Region) else (stmt,)

        def as_written(stmt: Stmt) -> Body:
            return self._written[stmt.number] if isinstance(stmt, Region) else (stmt,)

        (loop,) = normal = _labelled(walk.rewrite_statements((driver,), opened))
        assert isinstance(loop, For)
        if is_too_long(loop.body) or not (is_stencil_loop(loop, scope) or is_pivoting(loop, scope)):
            return None
        written = walk.rewrite_statements((driver,), as_written)
        return Group(normal, written, normal, scope, is_time_loop=True)

    def _in_regions(self, items: list[Stmt | Group]) -> Body:
        """Makes each group a region, with the temporaries that nothing else uses inside it."""
        allocs = {
            item.buffer.name: item
            for item in items
            if isinstance(item, Alloc) and item.buffer.name not in self._exposed
        }
        used = [[name for name in walk.free(body_of(item)) if name in allocs] for item in items]
        users = Counter(name for names in used for name in names)
        result: list[Stmt] = []
        moved: set[Stmt] = set()
        for item, names in zip(items, used, strict=True):
            if isinstance(item, Group):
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
