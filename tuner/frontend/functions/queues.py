"""Sorting, the methods of lists, and the queues of `collections` and `heapq`."""

from __future__ import annotations

import heapq

import numpy as np

from tuner.frontend import arrays, boxes, columns, containers, indexing, lists, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.containers import AnyList
from tuner.frontend.functions import arguments, library, sequences
from tuner.frontend.functions.reductions import reduction
from tuner.frontend.functions.sequences import LISTS, merge_sorted
from tuner.frontend.functions.sets import in_any_order
from tuner.frontend.functions.subset import intrinsic
from tuner.frontend.functions.table import MEMBERS, Row, members, methods, row
from tuner.frontend.values import (
    DEQUE,
    Array,
    Boxed,
    GrownList,
    List,
    NumberList,
    Raises,
    Refusal,
    Scalar,
    Stream,
    Value,
    integer,
    number,
)
from tuner.transforms import build
from tuner.transforms.expr import BOOL, INDEX, ZERO, Const, Expr, Op, is_complex, is_float

_FEW = 4


@methods(LISTS, "append", in_subset=False, takes_none=True)
def _append(b: Builder, owner: AnyList, item: Value, /) -> None:
    containers.append(b, owner, item)


@members(LISTS, "extend")
def _extend(b: Builder, owner: AnyList, iterable: Value, /) -> None:
    containers.extend(b, owner, iterable)


@members(LISTS, "pop")
def _pop(b: Builder, owner: AnyList, index: Value = None, /) -> Value:
    if index is not None and containers.is_deque(owner):
        raise Raises(TypeError, "deque.pop() takes no arguments")
    return _popped(b, owner, Const(-1) if index is None else scalars.as_index(b, index))


def _popped(b: Builder, owner: AnyList, position: Expr) -> Value:
    if isinstance(owner, Boxed) or b.assumed.example(position) is None:
        return sequences.popped(b, owner, position)
    at = b.constant(position, "the index of pop")
    if isinstance(owner, GrownList):
        if at not in (0, -1):
            return sequences.popped(b, owner, position)
        return lists.pop(b, owner, first=at == 0)
    if owner.born >= 0 and owner.items and not b.certain_since(owner.born):
        raise lists.make_growable(b, owner, owner.items[0])
    containers.require_changeable(b, owner)
    if not -len(owner.items) <= at < len(owner.items):
        raise Raises(IndexError, "pop index out of range")
    owner.changes += 1
    return owner.items.pop(at)


@members(LISTS, "popleft")
def _popleft(b: Builder, owner: AnyList, /) -> Value:
    if not containers.is_deque(owner):
        raise Raises(AttributeError, "'list' object has no attribute 'popleft'")
    return _popped(b, owner, ZERO)


@members(LISTS, "appendleft")
def _appendleft(b: Builder, owner: AnyList, item: Value, /) -> None:
    if not containers.is_deque(owner):
        raise Raises(AttributeError, "'list' object has no attribute 'appendleft'")
    if isinstance(owner, List):
        raise lists.make_growable(b, owner, item)
    if isinstance(owner, Boxed):
        boxes.insert(b, owner, ZERO, item)
    else:
        lists.prepend(b, owner, item)


@members(LISTS, "copy")
def _copy(b: Builder, owner: AnyList, /) -> Value:
    if isinstance(owner, Boxed):
        return sequences.copied(b, owner)
    return containers.collected(b, owner, DEQUE if containers.is_deque(owner) else "copy")


@members(LISTS, "reverse")
def _reverse(b: Builder, owner: AnyList, /) -> None:
    if isinstance(owner, List):
        containers.require_changeable(b, owner)
        owner.items.reverse()
        return
    count = containers.length(b, owner)
    with b.loop(build.floordiv(count, 2)) as front:
        back = build.sub(count, build.add(front, 1))
        first, last = (containers.get_item(b, owner, integer(at)) for at in (front, back))
        containers.set_item(b, owner, integer(front), last)
        containers.set_item(b, owner, integer(back), first)


@members((Array,), "tolist")
def _tolist(b: Builder, a: Array, /) -> Value:
    if not a.rank or a.dtype == "uint64":
        raise Refusal("`.tolist()` of this array is not supported", "keep the array")
    if a.rank > 1:
        rows = Stream(a.shape[0], lambda k: _tolist(b, indexing.at_position(a, 0, k)))
        return containers.collected(b, rows, a.rank)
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


@intrinsic
def _are_numbers(b: Builder, keys: Value) -> Value:
    """Whether NumPy should sort them: numbers or tuples of them, off the heap, and not often."""
    if b.loop_depth or not isinstance(keys, List):
        return number(isinstance(keys, GrownList) and not b.loop_depth)
    fields = (field for key in keys.items for field in (key if isinstance(key, tuple) else (key,)))
    return number(all(isinstance(field, Scalar) for field in fields))


@intrinsic
def _spelt_out(b: Builder, order: Value, items: Value) -> Value:
    """A few items stay a list of known length."""
    few = isinstance(items, List) and len(items.items) <= _FEW
    return tuple(containers.unpacked(b, order, len(items.items))) if few else order


@row(sorted, in_subset=True, in_library=True)
def _sorted(iterable: Value, /, *, key: Value = None, reverse: Value = False) -> Value:
    items = list(in_any_order(iterable) if key is None else iterable)
    keys = items if key is None else [key(item) for item in items]
    order = _sorted_positions(keys, reverse) if _are_numbers(keys) else merge_sorted(keys, reverse)
    return [items[k] for k in _spelt_out(order, items)]


@intrinsic
def _require_list(b: Builder, owner: Value) -> None:
    if containers.is_deque(owner):
        raise Refusal("a deque is sorted in place, or used as a heap", "use a list")


def _sort(owner: Value, /, *, key: Value = None, reverse: Value = False) -> None:
    _require_list(owner)
    for k, item in enumerate(sorted(owner, key=key, reverse=reverse)):
        owner[k] = item


MEMBERS.update({(owner, "sort"): Row(".sort", _sort, in_subset=True) for owner in LISTS})


def _rise(heap: Value, place: Value, item: Value, top: Value = 0) -> None:
    _require_list(heap)
    while place > top:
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


def _sink(heap: Value, top: Value, item: Value) -> None:
    """The gap sinks to a leaf before the item rises, which leaves heapq's own order."""
    gap = top
    while 2 * gap + 1 < len(heap):
        child = 2 * gap + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[gap] = heap[child]
        gap = child
    _rise(heap, gap, item, top)


@row(heapq.heappop, in_subset=True)
def _heappop(heap: Value, /) -> Value:
    last = heap.pop()
    return _heapreplace(heap, last) if len(heap) > 0 else last


@row(heapq.heapreplace, in_subset=True)
def _heapreplace(heap: Value, item: Value, /) -> Value:
    least = heap[0]
    _sink(heap, 0, item)
    return least


@row(heapq.heappushpop, in_subset=True)
def _heappushpop(heap: Value, item: Value, /) -> Value:
    return _heapreplace(heap, item) if len(heap) > 0 and heap[0] < item else item


@row(heapq.heapify, in_subset=True)
def _heapify(heap: Value, /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


@row(heapq.nsmallest, in_subset=True, in_library=True)
def _nsmallest(n: Value, iterable: Value, key: Value = None) -> Value:
    return sorted(iterable, key=key)[: max(n, 0)]


@row(heapq.nlargest, in_subset=True, in_library=True)
def _nlargest(n: Value, iterable: Value, key: Value = None) -> Value:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]
