"""Work that the rules of differentiation ask for, but that nothing turns out to need."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace

from tuner.transforms import aliasing, dependences, walk
from tuner.transforms.accesses import READ, accesses
from tuner.transforms.expr import ZERO, Buffer, Load
from tuner.transforms.ir import Alloc, Body, For, Map, Stmt, Store, Update, While
from tuner.transforms.loops import addressed, band, coefficient
from tuner.transforms.reverse import forms, rules
from tuner.transforms.reverse.subject import is_adjoint
from tuner.transforms.scope import Scope, map_nested, nested, scoped

_Clearing = Store | Update


def without_idle_clearing(body: Body, scope: Scope) -> Body:
    """An overwritten element's adjoint goes back to zero, which matters only if that is read."""
    finder = _Unread(addressed(body) | aliasing.roots(body).keys())
    finder.block(body, scope)
    idle = set(map(id, finder.idle))

    def block(stmts: Body) -> Body:
        return tuple(walk.map_bodies(stmt, block) for stmt in stmts if id(stmt) not in idle)

    return block(body) if idle else body


class _Unread:
    def __init__(self, exposed: set[str]) -> None:
        self._exposed = exposed
        self.idle: list[_Clearing] = []

    def block(self, body: Body, scope: Scope) -> list[tuple[_Clearing, Stmt]]:
        """The clearings of outer arrays that the block does not read, each alone in its loops."""
        own = {thing.name for stmt in body if (thing := walk.defined(stmt))}
        found = []
        for position, (stmt, here) in enumerate(scoped(body, scope)):
            for clearing, alone in self._within(stmt, here):
                rest = body[position + 1 :]
                if not _is_read(clearing, alone, rest, (stmt, *rest), {}, here):
                    if clearing.buffer.name in own:
                        self.idle.append(clearing)
                    else:
                        found.append((clearing, alone))
        return found

    def _within(self, stmt: Stmt, scope: Scope) -> list[tuple[_Clearing, Stmt]]:
        if isinstance(stmt, _Clearing):
            clears = not stmt.accumulate and rules.is_constant(stmt.value, 0)
            is_ours = is_adjoint(stmt.buffer.name) and stmt.buffer.name not in self._exposed
            return [(stmt, stmt)] if clears and is_ours else []
        found = [one for inner in nested(stmt, scope) for one in self.block(*inner)]
        if not isinstance(stmt, For | While):
            return found
        order = {stmt.var: ">"} if isinstance(stmt, For) else {}
        wrapped = ((clearing, replace(stmt, body=(alone,))) for clearing, alone in found)
        return [one for one in wrapped if not _is_read(*one, (stmt,), (stmt,), order, scope)]


def _is_read(
    clearing: _Clearing,
    alone: Stmt,
    readers: Body,
    both: Body,
    order: dependences.Order,
    scope: Scope,
) -> bool:
    """By the `readers`. `both` has all that runs from the clearing to them."""
    name = clearing.buffer.name
    readers = tuple(stmt for stmt in readers if name in walk.free([stmt]))
    reads = [x for x in accesses(forms.as_loops(readers)) if x.buffer == name and x.mode == READ]
    if not reads:
        return False
    everything, writer = forms.as_loops(both), forms.as_loops((alone,))
    return bool(dependences.overwritten(reads, everything, writer, order, scope))


def without_first_fills(body: Body) -> Body:
    """An adjoint of zeros, to which a nest then adds at every element, is made by that nest."""
    stmts = [walk.map_bodies(stmt, without_first_fills) for stmt in body]
    for position, fill in enumerate(stmts):
        if not isinstance(fill, Map) or not fill.axes or not rules.is_constant(fill.value, 0):
            continue
        later = range(position + 1, len(stmts))
        user = next((k for k in later if fill.out.name in walk.free([stmts[k]])), None)
        if user and isinstance(nest := stmts[user], For) and (new := _filling(nest, fill)):
            stmts[position], stmts[user] = Alloc(fill.out, span=fill.span), new
    return tuple(stmts)


def _filling(nest: For, fill: Map) -> Stmt | None:
    loops, array = band(nest), fill.out
    users = [stmt for stmt in loops[-1].body if array.name in walk.free([stmt])]
    own = Load(array, tuple(loop.var for loop in loops))
    if [(loop.lower, loop.upper) for loop in loops] != [(ZERO, n) for n in array.shape]:
        return None
    if len(users) != 1 or not isinstance(store := users[0], Store) or walk.leaves((nest,)):
        return None
    loads = {load for load in walk.loads(store.value) if load.buffer == array}
    if (
        Load(store.buffer, store.index) != own
        or loads - {own}
        or store.accumulate not in (None, "add")
    ):
        return None
    first = replace(store, accumulate=None)
    body = walk.rewrite_statements((nest,), lambda stmt: (first if stmt == store else stmt,))
    return walk.rewrite_expressions(body, lambda node: fill.value if node == own else node)[0]


def without_copies(body: Body) -> Body:
    """A copy shares the memory of its original, if neither changes or the original is done with."""
    roots, stmts = aliasing.roots(body), list(body)

    def homes(names: Iterable[str]) -> set[str]:
        return {root for name in names for root in roots.get(name, {name})}

    position, own = 0, set[str]()
    pristine: dict[Buffer, Buffer] = {}
    while position < len(stmts):
        stmt, rest = stmts[position], tuple(stmts[position + 1 :])
        if isinstance(stmt, Map) and (source := _original(stmt)):
            copy, origin = stmt.out, pristine.get(source, source)
            last = max(
                (k for k, one in enumerate(rest) if copy.name in walk.free([one])), default=0
            )
            changing = homes(walk.written(rest[: last + 1])) | addressed(rest) & {copy.name}
            stands_in = None
            if changing.isdisjoint(homes({copy.name, origin.name})):
                stands_in = origin
            elif source.name in own - homes(walk.free(rest)) and source.strides == copy.strides:
                stands_in = source
            if stands_in:
                stmts[position:] = forms.moved(rest, copy, stands_in, lambda index: index)
                roots = aliasing.roots(tuple(stmts))
                continue
            pristine[copy] = origin
        else:
            changed = homes(walk.written([stmt]))
            pristine = {
                new: old
                for new, old in pristine.items()
                if not changed & homes({new.name, old.name})
            }
        if (thing := walk.defined(stmt)) and thing.name not in roots:
            own.add(thing.name)
        position += 1
    return tuple(stmts)


def without_held_slices(body: Body, scope: Scope) -> Body:
    """A part of an adjoint that was set aside is read where it is, unless it changes meanwhile.

    The loops around it can then be parted, and their products recognised.
    """
    stmts = [map_nested(stmt, scope, without_held_slices) for stmt in body]
    for position in reversed(range(len(stmts))):
        stmt, rest = stmts[position], tuple(stmts[position + 1 :])
        if isinstance(stmt, Map) and (source := _slice_of(stmt)):
            users = [k for k, one in enumerate(rest) if stmt.out.name in walk.free([one])]
            changed = walk.written(rest[: max(users, default=0) + 1])
            is_fixed = changed.isdisjoint(scope.sharing([source.buffer.name, stmt.out.name]))
            if is_fixed and stmt.out.name not in addressed(rest):
                place = functools.partial(_place, stmt)
                stmts[position:] = forms.moved(rest, stmt.out, source.buffer, place)
    return tuple(stmts)


def _slice_of(stmt: Map) -> Load | None:
    """Only one with whole runs of neighbours: a copy of a column repays its making."""
    if not isinstance(value := stmt.value, Load) or not stmt.axes or walk.loads(*value.index):
        return None
    runs = value.index and coefficient(value.index[-1], stmt.axes[-1][0]) == 1
    return value if runs and is_adjoint(value.buffer.name) else None


def _place(copy: Map, index: forms.Index) -> forms.Index:
    values = dict(zip(walk.counters(copy), index, strict=True))
    return tuple(walk.substitute(at, values) for at in walk.operands(copy.value))


def _original(stmt: Map) -> Buffer | None:
    if not isinstance(value := stmt.value, Load) or not stmt.axes:
        return None
    is_whole = value.index == forms.index_of(stmt.axes) and value.buffer.shape == stmt.out.shape
    return value.buffer if is_whole else None
