"""Which buffers may share memory, through `Alias` statements and stored pointers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from tuner.transforms.expr import POINTER, Address, Buffer, Expr, Load, Op
from tuner.transforms.ir import (
    Alias,
    Block,
    Body,
    Exit,
    For,
    If,
    Overlaps,
    Program,
    Region,
    Return,
    Stmt,
    Store,
    While,
)
from tuner.transforms.walk import defined, statements, subexpressions, written

Pairs: TypeAlias = frozenset[frozenset[str]]


def source(pointer: Expr) -> str | None:
    """The buffer that a pointer is into, or the cell that it is read from."""
    return pointer.buffer.name if isinstance(pointer, Address | Load) else None


def _pointer_copy(stmt: Stmt) -> tuple[str, str | None] | None:
    if isinstance(stmt, Alias):
        return stmt.buffer.name, source(stmt.address)
    if isinstance(stmt, Store) and stmt.buffer.dtype == POINTER:
        return stmt.buffer.name, source(stmt.value)
    return None


def roots(body: Body) -> dict[str, set[str]]:
    """For each alias and pointer cell, the parameters and allocations that it may ever be in."""
    copies = [copy for stmt in statements(body) if (copy := _pointer_copy(stmt))]
    copies += (
        (stmt.buffer.name, node.buffer.name)
        for stmt in statements(body)
        if isinstance(stmt, Alias) and isinstance(stmt.address, Op)
        for node in subexpressions(stmt.address)
        if isinstance(node, Address)
    )
    found: dict[str, set[str]] = {name: set() for name, _ in copies}
    changed = True
    while changed:
        changed = False
        for name, origin in copies:
            more = found.get(origin, {origin}) - found[name] if origin else set()
            found[name] |= more
            changed |= bool(more)
    return found


def written_roots(body: Body) -> set[str]:
    found = roots(body)
    return {root for name in written(body) - _cells(body) for root in found.get(name, {name})}


def returned_roots(body: Body) -> list[str]:
    """What each returned array may be in. A root is listed once for each such array."""
    found = roots(body)
    words = (word for stmt in statements(body) if isinstance(stmt, Return) for word in stmt.values)
    names = filter(None, (source(word) for word in words if word.dtype == POINTER))
    return [root for name in names for root in found.get(name, {name})]


def _cells(body: Body) -> set[str]:
    stores = (stmt for stmt in statements(body) if isinstance(stmt, Store))
    return {store.buffer.name for store in stores if store.buffer.dtype == POINTER}


def overlaps(program: Program, initial: Iterable[tuple[str, str]]) -> Overlaps:
    """`initial` are the parameters that overlap.

    The analysis follows control flow, so two arrays that are swapped in a loop stay apart.
    """
    analysis = _Analysis(_cells(program.body))
    pairs = frozenset(map(frozenset, initial))
    analysis.block(program.body, pairs)
    return pairs | analysis.found


def renewed(program: Program) -> Overlaps:
    """The overlaps of a program whose body has changed."""
    parameters = {buffer.name for buffer in program.parameters}
    return overlaps(
        program, [(a, b) for a, b in map(sorted, program.overlaps) if {a, b} <= parameters]
    )


class _Analysis:
    def __init__(self, cells: set[str]) -> None:
        self.found: set[frozenset[str]] = set()
        self._cells = cells
        self._exits: dict[str, Pairs] = {}

    def block(self, body: Body, pairs: Pairs) -> Pairs:
        """The pairs after the statements. A path that has jumped away has none.

        A view is remembered beyond its block, which may yet be fused with another view's, unless
        the block moves pointers.
        """
        ending = statements(body) if _cells(body) else (s for s in body if not isinstance(s, Alias))
        local = {thing.name for stmt in ending if isinstance(thing := defined(stmt), Buffer)}
        for stmt in body:
            pairs = self._statement(stmt, pairs)
        for label, left in self._exits.items():
            self._exits[label] = _without(left, local) if self._is_left(label, body) else left
        return _without(pairs, local)

    def _is_left(self, label: str, body: Body) -> bool:
        return any(stmt == Exit(label) for stmt in statements(body))

    def _statement(self, stmt: Stmt, pairs: Pairs) -> Pairs:
        if copy := _pointer_copy(stmt):
            name, origin = copy
            related = {origin, *(other for pair in pairs if origin in pair for other in pair)}
            new = {frozenset((name, other)) for other in related if other and other != name}
            self.found |= {pair for pair in new if not pair & self._cells}
            return _without(pairs, {name}) | new
        match stmt:
            case For() | While():
                while not (after := self.block(stmt.body, pairs)) <= pairs:
                    pairs |= after
            case If():
                return self.block(stmt.then, pairs) | self.block(stmt.otherwise, pairs)
            case Block():
                return self.block(stmt.body, pairs) | self._exits.pop(stmt.label, frozenset())
            case Region():
                return self.block(stmt.body, pairs)
            case Exit():
                if pairs:
                    self._exits[stmt.label] = self._exits.get(stmt.label, frozenset()) | pairs
                return frozenset()
            case Return():
                return frozenset()
        return pairs


def _without(pairs: Pairs, names: set[str]) -> Pairs:
    return frozenset(pair for pair in pairs if not pair & names)


def neighbours(pairs: Overlaps) -> dict[str, set[str]]:
    """For each buffer that overlaps another, all that it overlaps, itself included."""
    found: dict[str, set[str]] = {}
    for pair in pairs:
        for name in pair:
            found.setdefault(name, set()).update(pair)
    return found
