"""Neighbouring elements that each lane loads or stores, moved as whole vectors and shuffled.

That is a transposition, as of `a[j, i]` to `a[j, i + 3]` with lanes along `j`, or an interleaving,
as of the three colours of a pixel.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tuner.transforms import build, walk
from tuner.transforms.expr import BOOL, ITEMSIZE, Buffer, Expr, Load, Op, is_complex
from tuner.transforms.ir import Body, Overlaps, Store
from tuner.transforms.renaming import binders
from tuner.transforms.scope import Scope
from tuner.transforms.variation import Variation

_MOST_WOVEN = 4
_MOST_TRANSPOSED = 16


@dataclass(frozen=True, slots=True)
class Group:
    """`members` lie one after another. The next lane's are `stride` elements further on."""

    members: tuple[Load, ...]
    stride: Expr


def groups(
    run: Body, variation: Variation, lanes: int, overlaps: Overlaps
) -> tuple[list[Group], list[Group]]:
    """What may be loaded before some assignments, and what may be stored after them."""
    scope, bound = Scope(overlaps=overlaps), set(binders(run))
    stores = [stmt for stmt in run if isinstance(stmt, Store)]
    changed, read = scope.sharing(walk.written(run)), scope.sharing(walk.read(run))

    def gathered(elements: Iterable[Load]) -> list[Group]:
        plain = (
            one
            for one in dict.fromkeys(elements)
            if one.dtype != BOOL and not is_complex(one.dtype) and not walk.loads(*one.index)
            if one.index and not walk.variables(*one.index) & bound
        )
        return list(_runs(plain, variation, lanes))

    sure = (load for stmt in run for load in _evaluated(*walk.expressions(stmt)))
    loaded = gathered(load for load in sure if load.buffer.name not in changed)
    stored: list[Group] = []
    for buffer in dict.fromkeys(store.buffer for store in stores):
        own = [store for store in stores if buffer.name in scope.sharing([store.buffer.name])]
        if buffer.name in read or any(s.accumulate or s.buffer != buffer for s in own):
            continue
        places = [Load(buffer, store.index) for store in own]
        found = gathered(places)
        is_one_row = len({_position(place)[0] for place in places}) == 1
        stored += found if is_one_row and len(places) == len(set(places)) else ()
    return [group for group in loaded if len(group.members) == lanes], stored


def _evaluated(*exprs: Expr) -> Iterator[Load]:
    for expr in exprs:
        if isinstance(expr, Load):
            yield expr
        elif isinstance(expr, Op):
            yield from _evaluated(*expr.args[: 1 if expr.name == "choose" else None])


def _position(element: Load) -> tuple[tuple[Buffer, Expr], int]:
    """What neighbours have in common, and the distance from that."""
    strides = build.strides_of(element.buffer)
    terms, constant = build.linear(build.add(*map(build.mul, element.index, strides)))
    return (element.buffer, build.affine(terms)), constant


def _runs(elements: Iterable[Load], variation: Variation, lanes: int) -> Iterator[Group]:
    rows: dict[tuple[Buffer, Expr], dict[int, Load]] = {}
    for element in elements:
        row, distance = _position(element)
        rows.setdefault(row, {})[distance] = element
    for members in rows.values():
        sample = next(iter(members.values()))
        stride = variation.distance(sample.buffer, sample.index)
        step = None if stride is None else build.integer_of(stride)
        woven = step is not None and 2 <= step <= _MOST_WOVEN
        size = step if step and woven else lanes
        # Whole doubles are stored singly as quickly as they are shuffled.
        futile = woven and size not in (2, lanes) and ITEMSIZE[sample.dtype] == 8
        apart = step is None or abs(step) >= size
        if stride is None or futile or not apart or size > _MOST_TRANSPOSED:
            continue
        for start in sorted(members):
            if all(start + k in members for k in range(size)):
                yield Group(tuple(members.pop(start + k) for k in range(size)), stride)
