"""Searching, comparing and editing lists and deques."""

from __future__ import annotations

import bisect
import collections
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tuner.frontend import arrays, boxes, containers, families, heap, indexing, operators, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.subset import inlined, intrinsic, known, rely_on
from tuner.frontend.functions.table import members, methods, row
from tuner.frontend.values import (
    DEQUE,
    Array,
    Boxed,
    BoxedList,
    GrownList,
    Index,
    List,
    NumberList,
    Raises,
    Refusal,
    Slice,
    Value,
    describe,
    number,
)
from tuner.runtime.heap import LIMIT
from tuner.transforms import build
from tuner.transforms.expr import ONE, ZERO, DType, Expr, Load

LISTS = (List, GrownList, BoxedList)
_READABLE = (*LISTS, NumberList)


def editable(b: Builder, owner: Value) -> Boxed:
    """A list on the heap, where it can be changed in any way."""
    if not isinstance(owner, Boxed):
        raise families.boxing(b, owner, f"{describe(owner)} is changed in this way")
    boxes.require_changeable(owner)
    return owner


def _require_sort(owner: Value, deque: bool) -> None:
    if containers.is_deque(owner) != deque:
        raise Refusal(f"{describe(owner)} has no such method")


@row(collections.deque)
def _deque(b: Builder, iterable: Value = (), maxlen: Value = None) -> Value:
    if maxlen is None:
        return containers.collected(b, iterable, DEQUE)
    most, box = scalars.as_index(b, maxlen), boxes.new(b, "deque")
    b.check(build.less_equal(0, most), ValueError, "maxlen must be non-negative")
    b.store(heap.word(b, box.handle, LIMIT), build.add(most, 1))
    containers.extend(b, box, iterable)
    return box


def copied(b: Builder, owner: Boxed) -> Value:
    if owner.family.sort == "record":
        return boxes.record(b, boxes.fields(b, owner), owner.family.detail, None)
    box = boxes.new(b, owner.family.sort)
    b.store(heap.word(b, box.handle, LIMIT), b.let(heap.word(b, owner.handle, LIMIT)))
    containers.extend(b, box, owner)
    return box


def popped(b: Builder, owner: Value, index: Expr) -> Value:
    box = editable(b, owner)
    position = b.let(indexing.position(b, index, boxes.length(b, box)))
    taken = boxes.item(b, box, position)
    boxes.splice(b, box, position, -1)
    return taken


@methods(LISTS, "insert", in_subset=False, takes_none=True)
def _insert(b: Builder, owner: Value, index: Value, item: Value, /) -> None:
    _require_sort(owner, deque=False)
    box = editable(b, owner)
    before = Slice(None, operators.present(b, index), None)
    boxes.insert(b, box, indexing.slice_bounds(b, before, boxes.length(b, box))[1], item)


@methods(LISTS, "clear", in_subset=False)
def _clear(b: Builder, owner: Value, /) -> None:
    box = editable(b, owner)
    boxes.splice(b, box, ZERO, build.sub(0, boxes.length(b, box)))


@methods(LISTS, "__delitem__", in_subset=False)
def _delete(b: Builder, owner: Value, key: Value, /) -> None:
    if isinstance(key, Slice):
        _set_slice(b, owner, key, ())
    else:
        popped(b, owner, scalars.as_index(b, key))


@methods(LISTS, "__setslice__", in_subset=False)
def _set_slice(b: Builder, owner: Value, key: Slice, values: Value, /) -> None:
    _require_sort(owner, deque=False)
    box, given = editable(b, owner), boxes.new(b, "list")
    containers.extend(b, given, values)
    start, count, step = map(b.let, indexing.slice_bounds(b, key, boxes.length(b, box)))
    more = boxes.length(b, given)
    if families.is_empty(given.family):
        if step != ONE:
            raise Refusal("a slice with a step is deleted", "build a new list")
        boxes.splice(b, box, start, build.sub(0, count))
        return
    families.admit(box.family, item=given.family.item)
    if step == ONE:
        boxes.splice(b, box, start, build.sub(more, count))
    else:
        b.abandon_unless(build.equal(more, count), "an extended slice has another length")
    with b.loop(more) as k:
        words = boxes.admitted(b, box, boxes.item(b, given, k))
        boxes.put(b, box, build.add(start, build.mul(k, step)), words)


@methods((*_READABLE, tuple), "__contains__", takes_none=True)
def _contains(owner: Value, item: Value, /) -> Value:
    return any(other == item for other in owner)


@methods((*_READABLE, tuple), "count", takes_none=True)
def _count(owner: Value, item: Value, /) -> Value:
    return sum(1 for other in owner if other == item)


@methods((*_READABLE, tuple), "index", takes_none=True)
def _index(owner: Value, item: Value, /) -> Value:
    for k, other in enumerate(owner):
        if other == item:
            return k
    raise ValueError("the item is not in the sequence")


@methods(LISTS, "remove")
def _remove(owner: Value, item: Value, /) -> None:
    del owner[owner.index(item)]


@methods(LISTS, "rotate")
def _rotate(owner: Value, n: Value = 1, /) -> None:
    if len(owner) > 0:
        for _ in range(n % len(owner)):
            owner.appendleft(owner.pop())


@intrinsic
def _are_lists(b: Builder, x: Value, y: Value) -> None:
    if any(
        containers.is_deque(v) or (isinstance(v, Boxed) and v.family.sort == "tuple")
        for v in (x, y)
    ):
        raise Refusal("sequences other than lists are compared", "convert them with list()")


@methods(_READABLE, "__equal__")
def _equal(x: Value, y: Value, /) -> Value:
    _are_lists(x, y)
    return len(x) == len(y) and all(p == q for p, q in zip(x, y, strict=False))


@inlined
def compared(x: Value, y: Value) -> Value:
    """Negative, zero, positive, or NaN if the first items that differ have no order."""
    for p, q in zip(x, y, strict=False):
        if p != q:
            return -1.0 if p < q else 1.0 if p > q else np.nan
    return float(len(x) - len(y))


def _ordering(name: str, b: Builder, x: Value, y: Value, /) -> Value:
    b.call(_are_lists, [x, y], {})
    return operators.binary(b, name, b.call(compared, [x, y], {}), number(0.0))


for _name in ("less", "less_equal", "greater", "greater_equal"):
    methods(_READABLE, f"__{_name}__", in_subset=False)(functools.partial(_ordering, _name))


def merge_sorted(keys: Value, reverse: Value) -> Value:
    """The positions of the keys in a stable order."""
    count, backwards = len(keys), known(reverse)
    for key in keys:
        rely_on(key == key, "NaN is sorted")
    order, spare, run = np.arange(count), np.empty(count, np.int64), 1
    while run < count:
        for start in range(0, count, 2 * run):
            middle, stop = min(start + run, count), min(start + 2 * run, count)
            i, j = start, middle
            for k in range(start, stop):
                later = i == middle
                if not later and j < stop:
                    left, right = keys[order[i]], keys[order[j]]
                    later = left < right if backwards else right < left
                spare[k] = order[j if later else i]
                i, j = (i, j + 1) if later else (i + 1, j)
        order[:] = spare
        run *= 2
    return order


@row(bisect.bisect_left, in_subset=True)
def _bisect_left(a: Value, x: Value, lo: Value = 0, hi: Value = None) -> Value:
    return _bisected(a, lambda item: item < x, lo, hi)


@row(bisect.bisect_right, in_subset=True)
def _bisect_right(a: Value, x: Value, lo: Value = 0, hi: Value = None) -> Value:
    return _bisected(a, lambda item: not x < item, lo, hi)


def _bisected(a: Value, is_before: Any, lo: Value, hi: Value) -> Value:
    low, high = int(lo), len(a) if hi is None else int(hi)
    rely_on(low >= 0 and high >= 0, "a bound of a bisection is negative")
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if is_before(a[middle]) else (low, middle)
    return low


@row(bisect.insort_right, in_subset=True)
def _insort_right(a: Value, x: Value) -> None:
    a.insert(bisect.bisect_right(a, x), x)


@row(bisect.insort_left, in_subset=True)
def _insort_left(a: Value, x: Value) -> None:
    a.insert(bisect.bisect_left(a, x), x)


# As arrays


@members((BoxedList,), "__array__")
def _as_array(b: Builder, box: Boxed, dtype: DType | None) -> Array:
    if containers.is_record(box):
        return arrays.as_array(b, containers.as_constant(b, box), dtype)
    count = boxes.length(b, box)
    if families.is_empty(box.family):
        return arrays.empty(b, (ZERO,), dtype or scalars.FLOAT)
    kind = box.family.item
    assert kind
    if kind.sort == "scalar":
        start, stride = heap.data(b, box.handle), families.stride(box.family)
        values = arrays.tabulate(
            b,
            (count,),
            lambda i: boxes.number_at(b, kind, build.add(start, build.mul(i[0], stride))),
        )
        if kind.python or dtype is None:
            return arrays.as_array(b, NumberList(values), dtype)
        return arrays.copy(b, values, dtype)
    b.abandon_unless(build.less(0, count), "an empty list makes a float64 vector")
    first = arrays.as_array(b, operators.present(b, boxes.item(b, box, ZERO)), dtype)
    out = arrays.empty(b, (count, *first.shape), first.dtype)
    with b.loop(count) as k:
        part = arrays.as_array(b, operators.present(b, boxes.item(b, box, k)), dtype)
        arrays.assign(b, indexing.at_position(out, 0, k), _with_shape(b, part, first.shape))
    return out


def _with_shape(b: Builder, part: Array, shape: Index) -> Array:
    for mine, wanted in zip(part.shape, shape, strict=True):
        b.check(build.equal(mine, wanted), ValueError, "the arrays' shapes do not match")
    return replace(part, shape=shape)


def joined(b: Builder, box: Boxed, axis: Value, piece: Callable[[Value], Array]) -> Array:
    """`np.concatenate` of what `piece` makes of each item."""
    count = boxes.length(b, box)
    b.check(build.less(0, count), ValueError, "need at least one array to concatenate")
    first = piece(boxes.item(b, box, ZERO))
    if not first.rank:
        raise Raises(ValueError, "zero-dimensional arrays cannot be concatenated")
    at, end = arguments.axis(b, axis, first.rank), Load(b.cell("end", ZERO))

    def shape(extent: Expr) -> Index:
        return (*first.shape[:at], extent, *first.shape[at + 1 :])

    with b.loop(count) as k:
        extent = piece(boxes.item(b, box, k)).shape[at]
        b.store(end, build.add(b.let(end), extent))
    out = arrays.empty(b, shape(arguments.extent(b, b.let(end))), first.dtype)
    b.store(end, ZERO)
    with b.loop(count) as k:
        part, start = piece(boxes.item(b, box, k)), b.let(end)
        part = _with_shape(b, part, shape(part.shape[at]))
        arrays.assign(b, indexing.window(out, at, start, part.shape[at]), part)
        b.store(end, build.add(start, part.shape[at]))
    return out
