"""Arrays that are reached through pointers, cut from one array that is never reused.

This keeps every effect of sharing, whatever the views and however their lengths change. A dry run
of just what decides those lengths finds how much room is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.errors import NOWHERE, Unsupported
from tuner.transforms.expr import INDEX, POINTER, ZERO, Address, Buffer, Const, Expr, Load, Op
from tuner.transforms.ir import Alias, Alloc, Body, Check, Let, Program, Return, Scan, Stmt, Store
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import forms
from tuner.transforms.reverse.slicing import sliced


def offset_of(buffer: Buffer, index: forms.Index) -> Expr:
    """In elements."""
    return build.add(*map(build.mul, index, build.strides_of(buffer)))


def _size(buffer: Buffer) -> Expr:
    return build.product(build.maximum(extent, 0) for extent in buffer.shape)


def in_arena(
    program: Program,
    written: Body,
    body: Body,
    family: frozenset[str],
    is_repeatable: Callable[[Stmt], bool],
    names: Renamer,
) -> tuple[Body, Body]:
    """The dry run, which is made from the body as `written`, and `body` with the arena."""
    given = [buffer for buffer in program.parameters if buffer.name in family]
    made = [(stmt, array) for stmt in walk.statements(body) if (array := _made(stmt, family))]
    views = [s for s in walk.statements(body) if isinstance(s, Alias) and s.buffer.name in family]
    dtypes = {array.dtype for array in (*given, *(a for _, a in made), *(v.buffer for v in views))}
    span = next((stmt.span for stmt in views if stmt.span != NOWHERE), NOWHERE)
    if len(dtypes) != 1:
        problem = "a name is rebound to arrays of varying shape that are viewed as another type"
        raise Unsupported(span, problem, "copy the real or imaginary part")
    total = names.var("room")
    dry_run = _dry_run(written, family, build.add(*map(_size, given)), names)
    if not all(map(is_repeatable, walk.statements(dry_run[0]))):
        problem = "the length of a list or an array depends on random draws or on a container"
        raise Unsupported(span, problem, "preallocate an array, and fill it")
    arena = _Arena(Buffer(names.name("arena"), dtypes.pop(), (total,)), family, names)
    return (*dry_run[0], Let(total, Load(dry_run[1]))), arena.rewritten(body, given)


def _made(stmt: Stmt, family: frozenset[str]) -> Buffer | None:
    array = walk.defined(stmt)
    if isinstance(array, Buffer) and array.name in family and array.dtype != POINTER:
        return None if isinstance(stmt, Alias) else array
    return None


def _dry_run(
    body: Body, family: frozenset[str], given: Expr, names: Renamer
) -> tuple[Body, Buffer]:
    used = Buffer(names.name("used"), INDEX)

    def counting(stmt: Stmt) -> Body:
        if array := _made(stmt, family):
            return Store(used, (), build.add(Load(used), _size(array))), stmt
        return () if isinstance(stmt, Return) else (stmt,)

    def guards_memory(stmt: Stmt) -> bool:
        return isinstance(stmt, Check) and not stmt.deferrable

    counted = walk.rewrite_statements(body, counting)
    last = max((k for k, s in enumerate(counted) if used.name in walk.written([s])), default=-1)
    run = names.copy(sliced(counted[: last + 1], [used.name], guards_memory))
    return (Alloc(used), Store(used, (), given), *run), used


class _Arena:
    def __init__(self, buffer: Buffer, family: frozenset[str], names: Renamer) -> None:
        self._buffer, self._family, self._names = buffer, family, names
        self._top = Buffer(names.name("top"), INDEX)
        self._starts: dict[str, Expr] = {}

    def rewritten(self, body: Body, given: list[Buffer]) -> Body:
        own = {buffer.name: self._names.name(buffer.name) for buffer in given}
        self._family |= set(own.values())
        start: Body = (Alloc(self._buffer), Alloc(self._top), Store(self._top, (), ZERO))
        copies = [
            forms.copied(replace(b, name=own[b.name]), b, self._names, NOWHERE) for b in given
        ]
        return start + self._block((*copies, *walk.Substitution({}, own).body(body)))

    def _block(self, body: Body) -> Body:
        return tuple(new for stmt in body for new in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Body:
        made = walk.defined(stmt)
        if array := _made(stmt, self._family):
            view = self._view(array, Load(self._top), stmt)
            taken = Store(self._top, (), build.add(self._starts[array.name], _size(array)))
            if isinstance(stmt, Scan):
                own = replace(array, name=self._names.name(array.name))
                filling: Body = (
                    replace(stmt, out=own),
                    forms.assigned(array, own, self._names, stmt.span),
                )
            else:
                filling = forms.in_place(stmt)
            return *view, taken, *filling
        if made and made.name in self._family and isinstance(stmt, Alias):
            return self._view(stmt.buffer, self._position(stmt.address), stmt)
        if made and made.name in self._family and isinstance(stmt, Alloc):
            cell = replace(stmt.buffer, dtype=INDEX)
            return replace(stmt, buffer=cell), forms.update(cell, (), (), ZERO, stmt.span)
        is_pointer = isinstance(stmt, Store) and stmt.buffer.dtype == POINTER
        if isinstance(stmt, Store) and is_pointer and stmt.buffer.name in self._family:
            cell = replace(stmt.buffer, dtype=INDEX)
            return (replace(stmt, buffer=cell, value=self._position(stmt.value)),)
        return (walk.map_bodies(stmt, self._block),)

    def _view(self, array: Buffer, position: Expr, origin: Stmt) -> Body:
        start = self._starts[array.name] = self._names.var("at")
        view = Alias(array, Address(self._buffer, (start,)), span=origin.span)
        return Let(start, position, span=origin.span), view

    def _position(self, pointer: Expr) -> Expr:
        match pointer:
            case Address(buffer=buffer, index=index):
                return build.add(self._starts[buffer.name], offset_of(buffer, index))
            case Load(buffer=cell, index=index):
                return Load(replace(cell, dtype=INDEX), index)
            case Op(name=name, args=(test, a, b)):
                return build.select(test, self._position(a), self._position(b), name)
        assert isinstance(pointer, Const)
        return ZERO
