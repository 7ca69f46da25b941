"""Sets. Each operation takes CPython's steps, so that sets of integers have its order."""

from __future__ import annotations

import functools

from tuner.frontend import boxes, containers, families, heap, operators
from tuner.frontend.builder import Builder
from tuner.frontend.functions import mappings
from tuner.frontend.functions.mappings import find, sort_of
from tuner.frontend.functions.subset import intrinsic
from tuner.frontend.functions.table import methods, row
from tuner.frontend.values import Boxed, BoxedSet, Refusal, Value, describe
from tuner.transforms import build

_SETS = (BoxedSet,)


@intrinsic
def in_any_order(b: Builder, items: Value, result: Value = None) -> Value:
    """For work in which the order of a set shows at most in that of the set `result`."""
    if not isinstance(items, BoxedSet):
        return items
    if result and not families.has_known_order(items.family):
        families.scramble(result.family)
    return boxes.stream(b, items, any_order=True)


_new = intrinsic(lambda b: boxes.new(b, "set"))


@intrinsic
def _purge(b: Builder, owner: Boxed) -> None:
    boxes.require_changeable(owner)
    heap.call(b, "purge", owner.handle)


@methods(_SETS, "add", in_subset=False)
def _add(b: Builder, owner: Boxed, item: Value, /) -> None:
    boxes.enter(b, owner, item)


@methods(_SETS, "__contains__")
def _contains(owner: Value, item: Value, /) -> Value:
    return find(owner, item) >= 0


@methods(_SETS, "discard")
def _discard(owner: Value, item: Value, /) -> None:
    find(owner, item, True)


@methods(_SETS, "remove")
def _remove(owner: Value, item: Value, /) -> None:
    if find(owner, item, True) < 0:
        raise KeyError("the item is missing")


methods(_SETS, "clear", in_subset=False)(mappings.clear)


@methods(_SETS, "pop", in_subset=False)
def _pop(b: Builder, owner: Boxed, /) -> Value:
    boxes.require_changeable(owner)
    boxes.require_known_order(owner)
    b.check(build.less(0, boxes.length(b, owner)), KeyError, "pop from an empty set")
    return boxes.key(b, owner, heap.call(b, "pop", owner.handle))


@intrinsic
def _merge(b: Builder, owner: Boxed, other: Boxed) -> None:
    boxes.require_changeable(owner)
    if other.family.scrambled:
        families.scramble(owner.family)
    if not families.is_empty(other.family):
        families.admit(owner.family, other.family.key)
        families.require_same_keys(owner.family, other.family)
        heap.call(b, "merge", owner.handle, other.handle)


@intrinsic
def _make_room(b: Builder, owner: Boxed, other: Value) -> None:
    boxes.require_changeable(owner)
    heap.call(b, "make_room", owner.handle, containers.length(b, other))


@methods(_SETS, "update")
def _update(owner: Value, /, *others: Value) -> None:
    for other in others:
        if sort_of(other) == "set":
            _merge(owner, other)
            continue
        if sort_of(other) == "dict":
            _make_room(owner, other)
        for item in other:
            owner.add(item)


@row(set, in_subset=True)
def _set(iterable: Value = (), /) -> Value:
    made = _new()
    made.update(iterable)
    return made


@methods(_SETS, "copy")
def _copy(owner: Value, /) -> Value:
    return set(owner)


@methods(_SETS, "union")
def _union(owner: Value, /, *others: Value) -> Value:
    made = set(owner)
    for other in others:
        if sort_of(other) != "set" or not _is(owner, other):
            made.update(other)
    return made


@intrinsic
def _is(b: Builder, x: Boxed, y: Boxed) -> Value:
    return operators.boolean(build.equal(x.handle, y.handle))


def _keep_those(made: Value, items: Value, other: Value, inside: Value) -> None:
    for item in in_any_order(items, made):
        if (item in other) == inside:
            made.add(item)


@methods(_SETS, "intersection")
def _intersection(owner: Value, other: Value, /) -> Value:
    made = _new()
    if sort_of(other) != "set":
        _keep_those(made, other, owner, True)
    elif _is(owner, other):
        made.update(owner)
    elif len(other) > len(owner):
        _keep_those(made, owner, other, True)
    else:
        _keep_those(made, other, owner, True)
    return made


@methods(_SETS, "difference_update")
def _difference_update(owner: Value, other: Value, /) -> None:
    if sort_of(other) == "set" and _is(owner, other):
        owner.clear()
        return
    for item in in_any_order(other):
        owner.discard(item)
    _purge(owner)


@methods(_SETS, "difference")
def _difference(owner: Value, other: Value, /) -> Value:
    made = _new()
    if sort_of(other) in ("set", "dict") and len(owner) >> 2 <= len(other):
        _keep_those(made, owner, other, False)
    else:
        made.update(owner)
        made.difference_update(other)
    return made


@intrinsic
def _reordered(b: Builder, owner: Boxed) -> Boxed:
    families.scramble(owner.family)
    return owner


@methods(_SETS, "symmetric_difference")
def _symmetric_difference(owner: Value, other: Value, /) -> Value:
    return _reordered(owner.difference(other).union(set(other).difference(owner)))


@methods(_SETS, "intersection_update")
def _intersection_update(owner: Value, other: Value, /) -> None:
    common = _reordered(owner).intersection(other)
    owner.clear()
    owner.update(common)


@methods(_SETS, "issuperset")
def _issuperset(owner: Value, other: Value, /) -> Value:
    return all(item in owner for item in in_any_order(other))


@methods(_SETS, "issubset")
def _issubset(owner: Value, other: Value, /) -> Value:
    return (other if sort_of(other) == "set" else set(other)).issuperset(owner)


@methods(_SETS, "isdisjoint")
def _isdisjoint(owner: Value, other: Value, /) -> Value:
    return not any(item in owner for item in in_any_order(other))


@methods(_SETS, "__equal__")
def _equal(owner: Value, other: Value, /) -> Value:
    return len(owner) == len(other) and owner.issubset(other)


def _operator(name: str, b: Builder, owner: Boxed, other: Value, /) -> Value:
    if not isinstance(other, BoxedSet):
        raise Refusal(f"a set is combined with {describe(other)}", "convert it with set()")
    return containers.method(b, owner, name, other)


for _symbol, _name in {
    "bitwise_or": "union",
    "bitwise_and": "intersection",
    "subtract": "difference",
    "bitwise_xor": "symmetric_difference",
    "ibitwise_or": "update",
    "ibitwise_and": "intersection_update",
    "isubtract": "difference_update",
    "less_equal": "issubset",
    "greater_equal": "issuperset",
}.items():
    methods(_SETS, f"__{_symbol}__", in_subset=False)(functools.partial(_operator, _name))
