"""Names that are rebound to other arrays at run time, as arrays of their own.

`u = step(u)` becomes `u[...] = step(u)` wherever no write could tell the difference. Elsewhere all
the arrays that such a name may mean are cut from one arena, and the name holds a position in it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from tuner.transforms import aliasing, walk
from tuner.transforms.expr import POINTER, Address, Buffer, Const, Expr, Load
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Block,
    Body,
    Exit,
    For,
    If,
    Program,
    Stmt,
    Store,
    While,
)
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import forms
from tuner.transforms.reverse.activity import mentioned
from tuner.transforms.reverse.arenas import in_arena
from tuner.transforms.reverse.turns import in_rounds


def without_pointers(
    program: Program, heap: frozenset[str], is_repeatable: Callable[[Stmt], bool], names: Renamer
) -> tuple[Body, Body]:
    """What must run first, to find how large the arenas are, and the new body."""
    body = in_rounds(program.body, names)
    roots, written, sizing = aliasing.roots(body), body, list[Stmt]()
    boxed = {root for name in heap for root in roots.get(name, {name})}
    for family in _families(body):
        if family & boxed:
            continue
        shapes = _shapes(body, family)
        if shapes is not None and not _Staleness(body, family).is_seen:
            body = _by_value(body, shapes, names)
        else:
            dry_run, body = in_arena(program, written, body, family, is_repeatable, names)
            sizing += dry_run
    return tuple(sizing), body


def _copies(body: Body) -> Iterator[tuple[Buffer, Expr]]:
    for stmt in walk.statements(body):
        if isinstance(stmt, Alias):
            yield stmt.buffer, stmt.address
        elif isinstance(stmt, Store) and stmt.buffer.dtype == POINTER:
            yield stmt.buffer, stmt.value


def _families(body: Body) -> list[frozenset[str]]:
    """The cells that may hold the same arrays, together with those arrays and all their views."""
    families: dict[str, frozenset[str]] = {}
    for target, pointer in _copies(body):
        nodes = (node for node in walk.subexpressions(pointer) if node.dtype == POINTER)
        members = {target.name, *filter(None, map(aliasing.source, nodes))}
        family = frozenset(members).union(*(families.get(name, ()) for name in members))
        families |= dict.fromkeys(family, family)
    cells = (target.name for target, _ in _copies(body) if target.dtype == POINTER)
    return list(dict.fromkeys(families[name] for name in cells))


def _shapes(body: Body, family: frozenset[str]) -> dict[str, Buffer] | None:
    """An array for each cell, if it only ever holds whole arrays of one shape."""
    arrays: dict[str, Buffer] = {}
    for target, pointer in _copies(body):
        if target.name not in family or isinstance(pointer, Const):
            continue
        if isinstance(pointer, Load) and target.dtype != POINTER:
            cell, array = pointer.buffer, target
        elif isinstance(pointer, Address) and target.dtype != POINTER:
            continue
        elif isinstance(pointer, Address) and pointer.index == forms.corner(pointer.buffer):
            cell, array = target, pointer.buffer
        else:
            return None
        own = replace(array, name=cell.name)
        if cell.shape or own.strides is not None or arrays.setdefault(cell.name, own) != own:
            return None
    known: set[str] = set()
    made = {thing.name for stmt in walk.statements(body) if (thing := walk.defined(stmt))}
    for stmt in walk.statements(body):
        if thing := walk.defined(stmt):
            known.add(thing.name)
            if thing.name in arrays and mentioned(*arrays[thing.name].shape) & made - known:
                return None
    return arrays


@dataclass(frozen=True, slots=True)
class _State:
    """Which names may mean the same array, and which have missed a write to theirs."""

    pairs: frozenset[frozenset[str]] = frozenset()
    stale: frozenset[str] = frozenset()

    def __or__(self, other: _State) -> _State:
        return _State(self.pairs | other.pairs, self.stale | other.stale)

    def partners(self, name: str) -> set[str]:
        return {other for pair in self.pairs if name in pair for other in pair} - {name}

    def bound(self, name: str, origin: str | None) -> _State:
        others = (self.partners(origin) | {origin}) - {name} if origin else set()
        pairs = {pair for pair in self.pairs if name not in pair}
        pairs |= {frozenset((name, other)) for other in others}
        stale = self.stale | {name} if origin in self.stale else self.stale - {name}
        return _State(frozenset(pairs), stale)


class _Staleness:
    """`is_seen` says whether a write under one name may be read under another."""

    def __init__(self, body: Body, family: frozenset[str]) -> None:
        self.is_seen, self._family = False, family
        self._exits: dict[str, _State] = {}
        self._bases: dict[str, str] = {}
        for target, pointer in _copies(body):
            if target.dtype != POINTER and isinstance(pointer, Address):
                self._bases[target.name] = self._base(pointer.buffer.name)
        self._block(body, _State())

    def _base(self, name: str) -> str:
        return self._bases.get(name, name)

    def _block(self, body: Body, state: _State) -> _State:
        for stmt in body:
            state = self._statement(stmt, state)
        return state

    def _statement(self, stmt: Stmt, state: _State) -> _State:
        for target, pointer in _copies((stmt,)) if not walk.bodies(stmt) else ():
            origin = aliasing.source(pointer)
            if target.name not in self._family or target.name in self._bases:
                return state
            return state.bound(target.name, origin and self._base(origin))
        if not state.stale.isdisjoint(map(self._base, mentioned(*walk.expressions(stmt)))):
            self.is_seen = True
        match stmt:
            case For() | While():
                while (after := state | self._block(stmt.body, state)) != state:
                    state = after
                return state
            case If():
                return self._block(stmt.then, state) | self._block(stmt.otherwise, state)
            case Block():
                return self._block(stmt.body, state) | self._exits.pop(stmt.label, _State())
            case Exit():
                self._exits[stmt.label] = self._exits.get(stmt.label, _State()) | state
                return _State()
        if (made := walk.defined(stmt)) and made.name in self._family:
            return state.bound(made.name, None)
        missed = (state.partners(self._base(buffer.name)) for buffer in walk.targets(stmt))
        return replace(state, stale=state.stale.union(*missed))


def _by_value(body: Body, arrays: dict[str, Buffer], names: Renamer) -> Body:
    def is_move(stmt: Stmt) -> bool:
        return isinstance(stmt, Store) and stmt.buffer.name in arrays

    def block(stmts: Body) -> Body:
        cells = {
            stmt.buffer.name: stmt.address.buffer.name
            for stmt in stmts
            if isinstance(stmt, Alias) and isinstance(stmt.address, Load)
            if stmt.address.buffer.name in arrays
        }
        ordered: list[Stmt] = []
        for moves, run in groupby(stmts, is_move):
            together = list(run)
            ordered += _readers_first(together, cells) if moves else together
        result: list[Stmt] = []
        same: dict[str, str] = {}
        for position, stmt in enumerate(ordered):
            if not isinstance(stmt, Alias) or not (cell := cells.get(stmt.buffer.name)):
                result.append(walk.map_bodies(stmt, block))
            elif _outlasts(stmt.buffer, cell, tuple(ordered[position + 1 :])):
                result.append(forms.copied(stmt.buffer, arrays[cell], names, stmt.span))
            else:
                same[stmt.buffer.name] = cell
        return walk.Substitution({}, same).body(tuple(result)) if same else tuple(result)

    def moved(stmt: Stmt) -> Body:
        if isinstance(stmt, Alloc) and stmt.buffer.name in arrays:
            return (replace(stmt, buffer=arrays[stmt.buffer.name]),)
        if not isinstance(stmt, Store) or stmt.buffer.dtype != POINTER or not is_move(stmt):
            return (stmt,)
        if not isinstance(stmt.value, Address) or stmt.value.buffer.name == stmt.buffer.name:
            return ()
        return (forms.assigned(arrays[stmt.buffer.name], stmt.value.buffer, names, stmt.span),)

    return walk.rewrite_statements(block(body), moved)


def _readers_first(moves: list[Stmt], cells: dict[str, str]) -> Iterator[Stmt]:
    """Of `u = new; old = u`, which happen at once, the second can then do without a copy."""
    while moves:
        read = {cells.get(name) for move in moves for name in walk.read([move])}
        free = (move for move in moves if not read & walk.written([move]))
        moves.remove(move := next(free, moves[0]))
        yield move


def _outlasts(view: Buffer, cell: str, later: Body) -> bool:
    """Whether the view, or one of it, is used after the cell has been given another array."""
    views = {view.name}
    for target, pointer in _copies(later):
        if target.dtype != POINTER and aliasing.source(pointer) in views:
            views.add(target.name)

    def scan(body: Body) -> tuple[bool, bool]:
        """Whether it is, and whether control may get to the end with the cell rebound."""
        rebound = False
        for stmt in body:
            if isinstance(stmt, If) and not rebound:
                used, rebound = map(any, zip(*map(scan, walk.bodies(stmt)), strict=True))
            else:
                moves = _copies((stmt,))
                rebound |= any(t.name == cell and aliasing.source(p) != view.name for t, p in moves)
                used = rebound and not views.isdisjoint(walk.free([stmt]))
            if used:
                return True, True
        return False, rebound and not isinstance(body[-1], Exit)

    return scan(later)[0]
