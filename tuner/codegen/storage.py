"""Where each allocation lives: on the stack, in a reused scratch slot, or in a result."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tuner.transforms import aliasing, build
from tuner.transforms.expr import ITEMSIZE, POINTER, Address, Buffer, Expr, Load
from tuner.transforms.ir import Alias, Alloc, Body, For, Stmt, While
from tuner.transforms.walk import (
    Substitution,
    bodies,
    expressions,
    free,
    loads,
    map_bodies,
    statements,
    subexpressions,
    targets,
)

_LARGEST_ON_STACK = 2048
"""Bytes."""


@dataclass(frozen=True, slots=True)
class Home:
    """A slot. With `cells`, any of `len(cells) + 1` from there that those pointers are not in."""

    slot: int
    is_result: bool = False
    cells: tuple[int, ...] = ()


class Storage:
    """A buffer without a home is a local variable or array.

    Buffers that are never alive together share a slot. One that a stored pointer may outlive
    has a slot of its own. In a loop it takes turns among several, so that an earlier instance
    lasts while it is pointed to.
    The arrays in `lasting` get a slot however small they are.
    """

    def __init__(self, body: Body, lasting: Collection[str] = ()) -> None:
        self._lasting = lasting
        self.homes: dict[str, Home] = {}
        self.scratch_slots = self.result_slots = 0
        self._roots = aliasing.roots(body)
        allocated = {s.buffer.name: s.buffer for s in statements(body) if isinstance(s, Alloc)}
        pointers = (name for name, buffer in allocated.items() if is_cell(buffer))
        self.cells = {name: number for number, name in enumerate(pointers)}
        returned = set(aliasing.returned_roots(body))
        loops = (stmt for stmt in statements(body) if isinstance(stmt, For | While))
        repeated = {s.buffer.name for s in statements(loops) if isinstance(s, Alloc)}
        for name in allocated:
            holders = [k for cell, k in self.cells.items() if name in self._roots.get(cell, ())]
            cells = tuple(holders) if name in repeated else ()
            if name in returned:
                self.homes[name] = Home(self.result_slots, True, cells)
                self.result_slots += len(cells) + 1
            elif holders:
                self.homes[name] = Home(self.scratch_slots, False, cells)
                self.scratch_slots += len(cells) + 1
        self._share(body, frozenset(range(self.scratch_slots)))

    def _needs_slot(self, buffer: Buffer) -> bool:
        return not _fits_on_stack(buffer) or (bool(buffer.shape) and buffer.name in self._lasting)

    def _touched(self, stmt: Stmt) -> set[str]:
        names: set[str] = set()
        for inner in statements([stmt]):
            nodes = subexpressions(*expressions(inner))
            names.update(node.buffer.name for node in nodes if isinstance(node, Load | Address))
            names.update(buffer.name for buffer in targets(inner))
        return {root for name in names for root in self._roots.get(name, {name})}

    def _share(self, body: Body, busy: frozenset[int]) -> None:
        last: dict[str, int] = {}
        if any(isinstance(stmt, Alloc) and stmt.buffer.shape for stmt in body):
            last = {name: k for k, stmt in enumerate(body) for name in self._touched(stmt)}
        alive: dict[int, int] = {}
        for position, stmt in enumerate(body):
            alive = {slot: end for slot, end in alive.items() if end >= position}
            buffer = stmt.buffer if isinstance(stmt, Alloc) else None
            if buffer and buffer.name not in self.homes and self._needs_slot(buffer):
                slot = next(k for k in itertools.count() if k not in busy and k not in alive)
                self.homes[buffer.name], alive[slot] = Home(slot), last.get(buffer.name, position)
                self.scratch_slots = max(self.scratch_slots, slot + 1)
            for inner in bodies(stmt):
                self._share(inner, busy | set(alive))


def with_distinct_buffers(body: Body) -> Body:
    """Gives each allocated array a name that no other buffer has, since slots go by name.

    Steps copy blocks, and each region picks its new names without regard to the others. An array
    is allocated only just before its first use, so that it can have the slot of one that is done.
    """
    seen: Counter[str] = Counter()
    arrays = {s.buffer.name for s in statements(body) if isinstance(s, Alloc) and s.buffer.shape}

    def block(stmts: Body) -> Body:
        made = (stmt.buffer.name for stmt in stmts if isinstance(stmt, Alloc | Alias))
        names = [name for name in made if name in arrays]
        again = {name: f"{name}.copy{seen[name]}" for name in names if seen[name]}
        seen.update([*names, *again.values()])
        arrays.update(again.values())
        renamed = Substitution({}, again).body(stmts) if again else stmts
        return tuple(map_bodies(stmt, block) for stmt in _allocated_late(renamed))

    return block(body)


def _allocated_late(body: Body) -> Iterator[Stmt]:
    """Not past a change of pointers, which decide what slot an array that takes turns gets."""
    waiting: dict[str, Stmt] = {}
    for stmt in body:
        if isinstance(stmt, Alloc) and not _fits_on_stack(stmt.buffer):
            if not loads(*extents(stmt.buffer)):
                waiting[stmt.buffer.name] = stmt
                continue
        elif waiting:
            moves = any(is_cell(one) for inner in statements([stmt]) for one in targets(inner))
            due = list(waiting) if moves else [name for name in free([stmt]) if name in waiting]
            yield from map(waiting.pop, due)
        yield stmt


def is_cell(buffer: Buffer) -> bool:
    """Whether it holds the place of an array. A table of pointers keeps none of them alive."""
    return buffer.dtype == POINTER and not buffer.shape


def constant_size(buffer: Buffer) -> int | None:
    """In elements, with any padding."""
    return build.integer_of(build.product(extents(buffer)))


def extents(buffer: Buffer) -> tuple[Expr, ...]:
    """Factors of the number of elements to allocate. Explicit strides pad rows, in C order."""
    return buffer.shape if buffer.strides is None else (buffer.shape[0], buffer.strides[0])


def _fits_on_stack(buffer: Buffer) -> bool:
    size = constant_size(buffer)
    small = size is not None and size * ITEMSIZE[buffer.dtype] <= _LARGEST_ON_STACK
    return small or buffer.space == "register"
