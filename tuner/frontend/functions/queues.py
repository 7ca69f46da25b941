"""Sorting, the methods of lists, and the queues of `collections` and `heapq`."""

from __future__ import annotations

import collections
import heapq

import numpy as np

from tuner.frontend import arrays, columns, containers, indexing, lists, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments, library
from tuner.frontend.functions.reductions import reduction
from tuner.frontend.functions.subset import intrinsic
from tuner.frontend.functions.table import MEMBERS, Row, members, row
from tuner.frontend.values import (
    DEQUE,
    Array,
    GrownList,
    List,
    NumberList,
    Raises,
    Refusal,
    Value,
    integer,
)
from tuner.transforms import build
from tuner.transforms.expr import BOOL, INDEX, ZERO, Const, Expr, Op, is_complex, is_float

_LISTS = (List, GrownList)


@members(_LISTS, "append")
def _append(b: Builder, owner: List | GrownList, item: Value, /) -> None:
    containers.append(b, owner, item)


@members(_LISTS, "extend")
def _extend(b: Builder, owner: List | GrownList, iterable: Value, /) -> None:
    containers.extend(b, owner, iterable)


@members(_LISTS, "pop")
def _pop(b: Builder, owner: List | GrownList, index: Value = None, /) -> Value:
    at = -1 if index is None else b.constant(scalars.as_index(b, index), "the index of pop")
    if isinstance(owner, GrownList):
        if at not in (0, -1):
            raise Refusal("a growing list is popped in the middle", "pop its first or last item")
        return lists.pop(b, owner, first=at == 0)
    if owner.born >= 0 and owner.items and not b.certain_since(owner.born):
        raise lists.make_growable(b, owner, owner.items[0])
    containers.require_changeable(b, owner)
    if not -len(owner.items) <= at < len(owner.items):
        raise Raises(IndexError, "pop index out of range")
    return owner.items.pop(at)


@members(_LISTS, "popleft")
def _popleft(b: Builder, owner: List | GrownList, /) -> Value:
    if not containers.is_deque(owner):
        raise Raises(AttributeError, "'list' object has no attribute 'popleft'")
    return _pop(b, owner, integer(0))


@members(_LISTS, "appendleft")
def _appendleft(b: Builder, owner: List | GrownList, item: Value, /) -> None:
    if not containers.is_deque(owner):
        raise Raises(AttributeError, "'list' object has no attribute 'appendleft'")
    if isinstance(owner, List):
        raise lists.make_growable(b, owner, item)
    lists.prepend(b, owner, item)


@members(_LISTS, "copy")
def _copy(b: Builder, owner: List | GrownList, /) -> Value:
    return containers.collected(b, owner, DEQUE if containers.is_deque(owner) else "copy")


@members(_LISTS, "reverse")
def _reverse(b: Builder, owner: List | GrownList, /) -> None:
    if isinstance(owner, List):
        containers.require_changeable(b, owner)
        owner.items.reverse()
        return
    count = containers.length(b, owner)
    with b.loop(build.floordiv(count, 2)) as front:
        back = build.sub(count, build.add(front, 1))
        first, last = lists.item(b, owner, front), lists.item(b, owner, back)
        lists.set_item(b, owner, front, last)
        lists.set_item(b, owner, back, first)


@row(collections.deque)
def _deque(b: Builder, iterable: Value = (), /) -> Value:
    return containers.collected(b, iterable, DEQUE)


@members((Array,), "tolist")
def _tolist(b: Builder, a: Array, /) -> Value:
    if a.rank != 1 or a.dtype == "uint64":
        raise Refusal("`.tolist()` is supported for one axis only", "keep the array")
    wide = "complex128" if is_complex(a.dtype) else "float64" if is_float(a.dtype) else "int64"
    numbers = NumberList(arrays.copy(b, a, a.dtype if a.dtype == "bool" else wide))
    return containers.collected(b, numbers, "tolist")


@intrinsic
def _sorted_positions(b: Builder, keys: Value, reverse: Value) -> Value:
    """A stable order of numbers or tuples of them, as Python's own sort gives."""
    if isinstance(keys, GrownList):
        fields = columns.views(b, keys)
    elif keys.items and all(isinstance(key, tuple) for key in keys.items):
        if len(set(map(len, keys.items))) > 1:
            raise Refusal("tuples of different lengths are sorted", "give a key")
        fields = [arrays.as_array(b, field) for field in zip(*keys.items, strict=True)]
    else:
        fields = [arrays.as_array(b, keys)]
    if any(field.rank != 1 or is_complex(field.dtype) for field in fields):
        raise Refusal("the keys of a sort are not real numbers", "give a key that is")
    count, step = fields[0].shape[0], -1 if arguments.flag(b, reverse) else 1
    for field in (field for field in fields if is_float(field.dtype)):
        odd = arrays.mapped(b, lambda x: Op("isnan", (x,), BOOL), field)
        b.abandon_unless(build.negate(reduction("logical_or", b, odd).expr), "NaN is sorted")
    start = build.sub(count, 1) if step < 0 else ZERO
    order = arrays.empty(b, (count,), INDEX)
    given = tuple(indexing.window(field, 0, start, count, Const(step)) for field in fields[::-1])
    library.ask(b, np.lexsort, [given], {}, [order])

    def position(index: tuple[Expr, ...]) -> Expr:
        found = order.at((build.add(start, build.mul(index[0], step)),))
        return build.add(start, build.mul(found, step))

    return NumberList(arrays.tabulate(b, (count,), position))


@row(sorted, in_subset=True, in_library=True)
def _sorted(iterable: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    items = list(iterable)
    keys = items if key is None else [key(item) for item in items]
    return [items[k] for k in _sorted_positions(keys, reverse)]


def _sort(owner: Value, /, *, key: Value = None, reverse: Value = False) -> None:
    for k, item in enumerate(sorted(owner, key=key, reverse=reverse)):
        owner[k] = item


MEMBERS.update({(owner, "sort"): Row(".sort", _sort, in_subset=True) for owner in _LISTS})


def _rise(heap: Value, place: Value, item: Value) -> None:
    while place > 0:
        parent = heap[(place - 1) // 2]
        if not item < parent:
            break
        heap[place] = parent
        place = (place - 1) // 2
    heap[place] = item


@row(heapq.heappush, in_subset=True)
def _heappush(heap: Value, item: Value, /) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


@row(heapq.heappop, in_subset=True)
def _heappop(heap: Value, /) -> Value:
    """The gap sinks to a leaf before the last item rises, which leaves heapq's own order."""
    least = last = heap.pop()
    if len(heap) > 0:
        least, gap = heap[0], 0
        while 2 * gap + 1 < len(heap):
            child = 2 * gap + 1
            if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
                child += 1
            heap[gap] = heap[child]
            gap = child
        _rise(heap, gap, last)
    return least
