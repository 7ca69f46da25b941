"""Loops whose arrays take turns, as loops over whole rounds, after which each is back in place."""

from __future__ import annotations

import math
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import POINTER, ZERO, Address, Buffer, Expr, Load
from tuner.transforms.ir import Alias, Body, For, If, Let, Stmt, Store
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import forms

_LONGEST_ROUND = 4


def in_rounds(body: Body, names: Renamer) -> Body:
    """Where it is known which arrays a loop starts with, its steps name them outright."""
    result: list[Stmt] = []
    known: dict[Buffer, Store] = {}
    for stmt in body:
        stmt = walk.map_bodies(stmt, lambda inner: in_rounds(inner, names))
        if isinstance(stmt, For) and (turns := _Turns.of(stmt)):
            starts = {cell: known[cell] for cell in turns.views if cell in known}
            arrays = {cell: array for cell, s in starts.items() if (array := _whole(s.value))}
            if turns.accepts(arrays):
                result = [one for one in result if not any(one is s for s in starts.values())]
                result += turns.unrolled(arrays, names)
            else:
                result += (*turns.heads, *turns.unrolled(turns.views, names))
        else:
            result.append(stmt)
        used = walk.free([stmt])
        known = {cell: store for cell, store in known.items() if cell.name not in used}
        known = {} if walk.leaves((stmt,)) else known
        if isinstance(stmt, Store) and stmt.buffer.dtype == POINTER and not stmt.index:
            known[stmt.buffer] = stmt
    return tuple(result)


def _whole(pointer: Expr) -> Buffer | None:
    is_whole = isinstance(pointer, Address) and pointer.index == forms.corner(pointer.buffer)
    return pointer.buffer if isinstance(pointer, Address) and is_whole else None


def _alike(one: Buffer, other: Buffer) -> bool:
    return replace(one, name=other.name) == other


class _Turns:
    """A step takes `views` from cells. Each cell then gets what the cell in `heirs` had."""

    def __init__(self, loop: For, heads: list[Alias], heirs: dict[Buffer, Buffer]) -> None:
        self.heads, self._loop, self._heirs = heads, loop, heirs
        self.views = {_cell(head): head.buffer for head in heads}
        self._step = tuple(stmt for stmt in loop.body[: -len(heirs)] if stmt not in heads)
        self._period = math.lcm(*map(self._cycle, heirs))

    @staticmethod
    def of(loop: For) -> _Turns | None:
        aliases = (s for s in loop.body if isinstance(s, Alias) and isinstance(s.address, Load))
        heads = {head.buffer: head for head in aliases}
        heirs: dict[Buffer, Buffer] = {}
        for stmt in reversed(loop.body):
            if not isinstance(stmt, Store) or (array := _whole(stmt.value)) not in heads:
                break
            assert array
            heirs[stmt.buffer] = _cell(heads[array])
        taking = [head for head in heads.values() if _cell(head) in heirs]
        if not heirs or set(heirs) != set(heirs.values()) or len(taking) != len(heirs):
            return None
        if any(cell.shape for cell in heirs) or walk.leaves(loop.body):
            return None
        turns = _Turns(loop, taking, heirs)
        sizes = walk.variables(*(size for head in taking for size in walk.geometry(head.buffer)))
        is_fixed = sizes.isdisjoint({loop.var, *map(walk.defined, loop.body)})
        is_apart = walk.free(turns._step).keys().isdisjoint(cell.name for cell in heirs)
        is_even = all(_alike(turns.views[a], turns.views[b]) for a, b in heirs.items())
        fits = is_fixed and is_apart and is_even and turns._period <= _LONGEST_ROUND
        return turns if fits else None

    def _cycle(self, cell: Buffer) -> int:
        length, at = 1, self._heirs[cell]
        while at != cell:
            length, at = length + 1, self._heirs[at]
        return length

    def accepts(self, arrays: dict[Buffer, Buffer]) -> bool:
        is_all = len(set(arrays.values())) == len(self.views)
        return is_all and all(_alike(array, self.views[cell]) for cell, array in arrays.items())

    def unrolled(self, arrays: dict[Buffer, Buffer], names: Renamer) -> Body:
        """The rounds, the steps that are left, and what the cells end up with."""
        loop, period, span = self._loop, self._period, self._loop.span
        lets: list[Stmt] = []
        bounds = [loop.lower, loop.upper]
        for k, bound in enumerate(bounds):
            if walk.loads(bound):
                bounds[k] = var = names.var("bound")
                lets.append(Let(var, bound, span=span))
        trips = build.maximum(build.sub(bounds[1], bounds[0]), 0)
        number, rounds = names.var("round"), build.floordiv(trips, period)
        states = [arrays]
        while len(states) < period:
            states.append({cell: states[-1][heir] for cell, heir in self._heirs.items()})

        def step(round_: Expr, k: int) -> Body:
            counter = build.add(bounds[0], build.mul(round_, period), k)
            own = {view.name: states[k][cell].name for cell, view in self.views.items()}
            return walk.Substitution({}, own).body(names.copy(self._step, {loop.var: counter}))

        def ending(k: int) -> Body:
            pairs = states[k].items()
            return tuple(Store(c, (), Address(a, forms.corner(a)), span=span) for c, a in pairs)

        rest = ending(period - 1)
        for k in reversed(range(period - 1)):
            goes_on = build.less(k, build.mod(trips, period))
            rest = (If(goes_on, step(rounds, k) + rest, ending(k), span=span),)
        whole = tuple(stmt for k in range(period) for stmt in step(number, k))
        return *lets, For(number, ZERO, rounds, whole, span=span), *rest


def _cell(head: Alias) -> Buffer:
    assert isinstance(head.address, Load)
    return head.address.buffer
