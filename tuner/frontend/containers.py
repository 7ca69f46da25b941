"""Tuples, lists, dicts and ranges: their items, and iteration over them and over arrays."""

from __future__ import annotations

from typing import Any

from tuner.frontend import columns, indexing, lists, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import table
from tuner.frontend.values import (
    DEQUE,
    Array,
    Dict,
    Foreign,
    GrownList,
    List,
    NumberList,
    Raises,
    Range,
    Refusal,
    Scalar,
    Slice,
    Stream,
    Value,
    describe,
    integer,
)
from tuner.transforms import build
from tuner.transforms.expr import ZERO, Const, Expr, is_integer

LONGEST_UNROLLED = 256
_LONGEST_SPELT_OUT = 32


def stream(b: Builder, value: Value) -> Stream:
    match value:
        case Stream():
            return value
        case Range(start=start, step=step):
            return Stream(value.length, lambda k: integer(build.add(start, build.mul(k, step))))
        case Array() if value.rank:
            return Stream(value.shape[0], lambda k: _row(b, value, k))
        case NumberList(array=array):
            return Stream(array.shape[0], lambda k: Scalar(b.let(array.at((k,))), value.python))
        case Foreign(fields=tuple(fields)):
            return stream(b, fields)
        case GrownList():
            return Stream(
                columns.length(b, value), lambda k: lists.item(b, value, k), lists=(value,)
            )
        case tuple() | List() | Dict() | str():
            known = value if isinstance(value, tuple | str) else value.items
            known = list(map(_key_value, known)) if isinstance(value, Dict) else known
            read = (value,) if isinstance(value, List) else ()
            return Stream(Const(len(known)), lambda k: known[b.constant(k, "an index")], True, read)
        case Scalar() | Array() | None:
            raise Raises(TypeError, f"{describe(value)} is not iterable")
    raise Refusal(f"cannot iterate over {describe(value)}", "iterate over a range or an array")


def _row(b: Builder, array: Array, position: Expr) -> Value:
    row = indexing.at_position(array, 0, position)
    return row if row.rank else Scalar(b.let(row.at(())))


def items(b: Builder, value: Value) -> list[Value]:
    """All the items of an iterable, whose length the code is then specialised for."""
    source = stream(b, value)
    count = b.constant(source.length, "the length of a sequence")
    if count > LONGEST_UNROLLED:
        raise Refusal(f"a sequence of {count} items is taken apart", "keep it as an array")
    return [source.item(Const(k)) for k in range(count)]


def unpacked(b: Builder, value: Value, count: int) -> list[Value]:
    source = stream(b, value)
    if not b.same(source.length, count):
        fits = build.equal(build.maximum(source.length, 0), count)
        b.check(fits, ValueError, f"expected {count} values to unpack")
    return [source.item(Const(k)) for k in range(count)]


def length(b: Builder, value: Value) -> Expr:
    if isinstance(value, Stream):
        raise Raises(TypeError, "an iterator has no len()")
    return b.maximum(stream(b, value).length, ZERO)


def key_of(b: Builder, value: Value) -> Any:
    """A dict key, as Python has it."""
    if isinstance(value, Scalar) and is_integer(value.dtype) and value.python:
        return b.constant(value.expr, "a dict key")
    if not isinstance(value, str):
        raise Refusal(
            f"{describe(value)} is used as a dict key", "use strings or constant integers"
        )
    return value


def _key_value(key: str | int) -> Value:
    return integer(key) if isinstance(key, int) else key


def _constant_slice(b: Builder, piece: Slice) -> slice:
    bounds = (piece.start, piece.stop, piece.step)
    what = "a slice of a tuple or list"
    return slice(*(None if x is None else b.constant(scalars.as_index(b, x), what) for x in bounds))


def get_item(b: Builder, owner: Value, key: Value) -> Value:
    match owner:
        case Array():
            return indexing.get_item(b, owner, key)
        case Dict():
            if (name := key_of(b, key)) not in owner.items:
                raise Raises(KeyError, str(name))
            return owner.items[name]
        case tuple() | str() if isinstance(key, Slice):
            return owner[_constant_slice(b, key)]
        case List() if isinstance(key, Slice):
            return List(owner.items[_constant_slice(b, key)], b.tick())
        case tuple() | List():
            return _sequence_item(b, items(b, owner), scalars.as_index(b, key))
        case Foreign(fields=tuple(fields)):
            return get_item(b, fields, key)
        case NumberList(array=array) if isinstance(key, Slice):
            bounds = indexing.slice_bounds(b, key, array.shape[0])
            return NumberList(indexing.window(array, 0, *bounds), owner.python)
        case GrownList() if isinstance(key, Slice) and not is_deque(owner):
            whole = stream(b, owner)
            start, count, step = indexing.slice_bounds(b, key, whole.length)
            part = Stream(count, lambda k: whole.item(build.add(start, build.mul(k, step))))
            return collected(b, part, b.span)
        case Range() | GrownList() | NumberList() if not isinstance(key, Slice):
            place = indexing.position(b, scalars.as_index(b, key), length(b, owner))
            return stream(b, owner).item(place)
    if subscript := table.member(owner, "__getitem__"):
        return subscript.implementation(b, owner, key)
    raise Refusal(f"cannot index {describe(owner)} in this way", "use an array")


def _sequence_item(b: Builder, choices: list[Value], index: Expr) -> Value:
    kinds = {(c.dtype, c.python) if isinstance(c, Scalar) else None for c in choices}
    if isinstance(index, Const) or not choices or None in kinds or len(kinds) > 1:
        if b.assumed.example(index) is None and choices and None not in kinds:
            return _chosen_scalar(b, choices, index)
        place = b.constant(index, "an index into a tuple or list")
        if not -len(choices) <= place < len(choices):
            raise Raises(IndexError, "index out of range")
        return choices[place]
    return _chosen_scalar(b, choices, index)


def _chosen_scalar(b: Builder, choices: list[Scalar], index: Expr) -> Scalar:
    place = b.let(indexing.position(b, index, Const(len(choices))))
    kind = choices[0].dtype, choices[0].python
    for choice in choices:
        kind = scalars.joined(kind, (choice.dtype, choice.python))
    exprs = [scalars.converted(b, choice.expr, kind[0]) for choice in choices]

    def among(first: int, last: int) -> Expr:
        middle = (first + last + 1) // 2
        if first == last:
            return exprs[first]
        return build.select(
            build.less(place, middle), among(first, middle - 1), among(middle, last)
        )

    return Scalar(b.let(among(0, len(exprs) - 1)), kind[1])


def require_changeable(b: Builder, owner: List | Dict) -> None:
    if owner.born < 0:
        raise Refusal(f"{describe(owner)} that came from elsewhere is changed", "return a new one")
    if not b.certain_since(owner.born):
        raise Refusal(f"{describe(owner)} is changed inside a loop or a branch", "use an array")


def set_item(b: Builder, owner: Value, key: Value, value: Value) -> None:
    match owner:
        case Array():
            indexing.set_item(b, owner, key, value)
        case GrownList() if not isinstance(key, Slice):
            lists.set_item(b, owner, scalars.as_index(b, key), value)
        case List() if not isinstance(key, Slice):
            index = scalars.as_index(b, key)
            settled = b.certain_since(owner.born) and isinstance(index, Const)
            fixed = b.certain_since(owner.born) and b.assumed.example(index) is not None
            if owner.born >= 0 and not settled and (isinstance(value, Scalar) or not fixed):
                raise lists.make_growable(b, owner, value)
            require_changeable(b, owner)
            _sequence_item(b, owner.items, Const(b.constant(index, "an index into a list")))
            owner.items[b.constant(index, "an index into a list")] = value
        case Dict():
            require_changeable(b, owner)
            owner.items[key_of(b, key)] = value
        case _:
            raise Refusal(f"cannot assign to an item of {describe(owner)}", "use an array")


def append(b: Builder, owner: List | GrownList, item: Value) -> None:
    if isinstance(owner, GrownList):
        lists.append(b, owner, item)
    elif owner.born >= 0 and not b.certain_since(owner.born):
        raise lists.make_growable(b, owner, item)
    else:
        require_changeable(b, owner)
        owner.items.append(item)


def extend(b: Builder, owner: List | GrownList, iterable: Value) -> None:
    source = stream(b, iterable)
    if source.static or build.integer_of(source.length) in range(_LONGEST_SPELT_OUT + 1):
        for item in items(b, source):
            append(b, owner, item)
        return
    with b.loop(source.length) as position:
        append(b, owner, source.item(position))


def collected(b: Builder, iterable: Value, site: object) -> List | GrownList:
    """`list(iterable)`. `site` tells it from other lists that the same call makes."""
    source, result = stream(b, iterable), lists.new_list(b, [], (b.path, site))
    extend(b, result, source)
    if isinstance(result, GrownList):
        lists.settle(b, result, b.maximum(source.length, ZERO))
    return result


def is_deque(owner: Value) -> bool:
    site = owner.site if isinstance(owner, List | GrownList) else None
    return isinstance(site, tuple) and site[-1] == DEQUE


def version(owner: List | GrownList) -> int:
    """Differs after the list's length may have changed."""
    return owner.changes if isinstance(owner, GrownList) else len(owner.items)
