"""Tuples, lists, dicts and ranges: their items, and iteration over them and over arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tuner.frontend import arrays, boxes, columns, families, indexing, lists, scalars, texts
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.functions import table
from tuner.frontend.values import (
    Array,
    Boxed,
    BoxedDict,
    BoxedList,
    Dict,
    Flat,
    Foreign,
    GrownList,
    List,
    Listing,
    NumberList,
    Raises,
    Range,
    Refusal,
    Scalar,
    Slice,
    Stream,
    Text,
    Value,
    View,
    Watch,
    describe,
    integer,
    is_deque_site,
    parts,
)
from tuner.transforms import build
from tuner.transforms.expr import ZERO, Address, Const, DType, Expr, is_integer

AnyList = List | GrownList | Boxed

LONGEST_UNROLLED = 256
_LONGEST_SPELT_OUT = 32
_MOST_COPIES, _MOST_COPIED_NAMES, _MOST_PACKED_ELEMENTS = 16, 1500, 1 << 18
ENDLESS = Const(1 << 40)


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
        case str() | Text():
            return texts.stream(b, value)
        case Boxed() if value.family.sort == "record":
            return stream(b, as_constant(b, value))
        case Boxed():
            return boxes.stream(b, value)
        case Flat(array=array):
            return Stream(
                array.size, lambda k: Scalar(b.let(array.at(arrays.unravel(k, array.shape))))
            )
        case Listing():
            return value.items
        case View(owner=Boxed() as owner) if not is_record(owner):
            return boxes.stream(b, owner, value.part)
        case View():
            return _entries(b, value.owner, value.part)
        case Dict():
            return _entries(b, value, "keys")
        case List() if is_deque(value):
            return _watched(b, value, len(value.items), lambda k: value.items[k])
        case tuple() | List():
            known = value if isinstance(value, tuple) else value.items
            read = (value,) if isinstance(value, List) else ()
            return Stream(Const(len(known)), lambda k: known[b.constant(k, "an index")], True, read)
        case Scalar() | Array() | None:
            raise Raises(TypeError, f"{describe(value)} is not iterable")
    raise Refusal(f"cannot iterate over {describe(value)}", "iterate over a range or an array")


def _watched(b: Builder, owner: List | Dict, count: int, item: Callable[[int], Value]) -> Stream:
    """Over a deque or a dict, whose iterators raise once it has gained or lost an item."""
    before = version(b, owner)

    def fetch(position: Expr) -> Value:
        if version(b, owner) != before:
            raise families.boxing(b, owner, f"{describe(owner)} changes while it is iterated over")
        return item(b.constant(position, "an index"))

    return Stream(Const(count), fetch, True, (owner,))


def _entries(b: Builder, owner: Dict | Boxed, part: str) -> Stream:
    """Of a dict whose keys are known. Each value is read when its turn comes."""
    held = owner if isinstance(owner, Dict) else as_constant(b, owner)
    assert isinstance(held, Dict)
    keys = list(map(_key_value, held.items))
    names = list(held.items)

    def entry(k: int) -> Value:
        if part == "keys":
            return keys[k]
        value = owner.items[names[k]] if isinstance(owner, Dict) else boxes.fields(b, owner)[k]
        return value if part == "values" else (keys[k], value)

    return _watched(b, held, len(keys), entry)


def is_fixed_view(value: Value) -> bool:
    """Whether it is a view of a dict whose keys are known."""
    return isinstance(value, View) and (isinstance(value.owner, Dict) or is_record(value.owner))


def loop_source(b: Builder, value: Value) -> Stream:
    """For a `for` statement, which follows a boxed list as it grows or shrinks."""
    family = value.family if isinstance(value, Boxed) else None
    if not family or family.sort != "list" or family.frozen or families.is_empty(family):
        return stream(b, value)
    return Stream(
        ENDLESS,
        lambda k: boxes.item(b, value, k),
        more=lambda k: build.less(k, boxes.length(b, value)),
    )


def spare_unrolling(b: Builder, source: Stream, copies: int, names: int) -> None:
    """Starts over with the caller's lists on the heap, if a loop over them makes too much code.

    Each copy of its body defines so many `names`. Large arrays would cost too much to pack.
    """
    if not b.lessons.rolling or copies <= _MOST_COPIES or copies * names <= _MOST_COPIED_NAMES:
        return
    given = [read for read in source.lists if isinstance(read, List) and read.born < 0]
    held = (part.buffer for read in given for part in parts(read) if isinstance(part, Address))
    elements = sum(b.assumed.example(build.product(buffer.shape)) or 0 for buffer in held)
    sites = {read.site for read in given if read.site} - b.lessons.boxed
    if sites and elements <= _MOST_PACKED_ELEMENTS:
        b.lessons.boxed |= sites
        raise Restart


def as_constant(b: Builder, record: Boxed) -> List | Dict:
    """What a record holds now, to be read only."""
    keys, fields = record.family.detail, boxes.fields(b, record)
    return List(list(fields)) if keys is None else Dict(dict(zip(keys, fields, strict=True)))


def is_record(value: Value) -> bool:
    return isinstance(value, Boxed) and value.family.sort == "record"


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
    value = value.owner if isinstance(value, View) else value
    if isinstance(value, Boxed) and not is_record(value):
        return boxes.length(b, value)
    return b.maximum(stream(b, value).length, ZERO)


def key_of(b: Builder, owner: Dict, value: Value) -> Any:
    """A dict key, as Python has it."""
    if isinstance(value, Scalar) and is_integer(value.dtype) and value.python:
        known = isinstance(value.expr, Const) or owner.site is None or not b.lessons.boxing
        if known and b.assumed.example(value.expr) is not None:
            return b.constant(value.expr, "a dict key")
    if not isinstance(value, str):
        raise families.boxing(b, owner, f"{describe(value)} is a key of this dict at run time")
    return value


def new_dict(b: Builder, entries: list[tuple[Value, Value]], site: object) -> Dict | Boxed:
    made: Dict | Boxed = Dict({}, b.tick(), site)
    if site in b.lessons.boxed:
        keys, values = tuple(key for key, _ in entries), [value for _, value in entries]
        for value in values:
            families.kind_of(b, value)  # Boxes the containers among them first.
        named = all(isinstance(key, str) for key in keys) and len(set(keys)) == len(keys)
        if named and boxes.is_mixed(values):
            return boxes.record(b, values, keys, site)
        made = boxes.new(b, "dict", site)
    for key, value in entries:
        set_item(b, made, key, value)
    return made


def method(b: Builder, owner: Value, name: str, *args: Value) -> Value:
    """Calls a method from the table, such as an operator of a boxed container."""
    if (row := table.member(owner, name)) is None:
        raise Refusal(f"`{name}` of {describe(owner)} is not supported")
    outside = b.path
    b.path = (*outside, b.span, name)
    try:
        return b.call(row, [owner, *args], {})
    finally:
        b.path = outside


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
            if (name := key_of(b, owner, key)) not in owner.items:
                raise Raises(KeyError, str(name))
            return owner.items[name]
        case str() | Text():
            return texts.get_item(b, owner, key)
        case Boxed() if is_record(owner):
            return get_item(b, as_constant(b, owner), key)
        case BoxedList() if not isinstance(key, Slice):
            index = scalars.as_index(b, key)
            return boxes.item(b, owner, indexing.position(b, index, boxes.length(b, owner)))
        case BoxedDict() | Flat():
            return method(b, owner, "__getitem__", key)
        case List() if isinstance(key, Slice) and is_deque(owner):
            raise Refusal("a deque is sliced", "slice list(...) of it")
        case List() if _is_chosen_at_run_time(b, owner, key):
            raise families.boxing(b, owner, "an index into this list is computed at run time")
        case tuple() if isinstance(key, Slice):
            return owner[_constant_slice(b, key)]
        case List() if isinstance(key, Slice):
            return lists.new_list(b, owner.items[_constant_slice(b, key)], (b.path, b.span))
        case tuple() | List():
            return _sequence_item(b, items(b, owner), scalars.as_index(b, key))
        case Foreign(fields=tuple(fields)):
            return get_item(b, fields, key)
        case NumberList(array=array) if isinstance(key, Slice):
            bounds = indexing.slice_bounds(b, key, array.shape[0])
            return NumberList(indexing.window(array, 0, *bounds), owner.python)
        case Listing(items=whole) if isinstance(key, Slice):
            return Listing(_sliced(b, whole, key), (owner, key))
        case GrownList() | BoxedList() if isinstance(key, Slice) and _is_list(owner):
            return collected(b, _sliced(b, stream(b, owner), key), b.span)
        case Range() | GrownList() | NumberList() | Listing() if not isinstance(key, Slice):
            place = indexing.position(b, scalars.as_index(b, key), length(b, owner))
            return stream(b, owner).item(place)
    if subscript := table.member(owner, "__getitem__"):
        return subscript.implementation(b, owner, key)
    raise Refusal(f"cannot index {describe(owner)} in this way", "use an array")


def _sliced(b: Builder, whole: Stream, key: Slice) -> Stream:
    start, count, step = indexing.slice_bounds(b, key, whole.length)
    return Stream(count, lambda k: whole.item(build.add(start, build.mul(k, step))))


def _is_list(owner: GrownList | Boxed) -> bool:
    return owner.family.sort == "list" if isinstance(owner, Boxed) else not is_deque(owner)


def _is_chosen_at_run_time(b: Builder, owner: List, key: Value) -> bool:
    """Whether the subscript is more than a choice among numbers."""
    sliced = isinstance(key, Slice)
    given = filter(None, (key.start, key.stop, key.step)) if sliced else [key]
    unknown = any(b.assumed.example(scalars.as_index(b, part)) is None for part in given)
    return unknown and (sliced or not _are_selectable(owner.items))


def _are_selectable(choices: list[Value]) -> bool:
    if choices and all(
        type(choice) is tuple and len(choice) == len(choices[0]) for choice in choices
    ):
        return all(_are_selectable(list(field)) for field in zip(*choices, strict=True))
    return bool(choices) and all(isinstance(choice, Scalar) for choice in choices)


def _chosen(b: Builder, choices: list[Value], index: Expr) -> Value:
    if not _are_selectable(choices):
        box = boxes.new(b, "list", (b.path, b.span, "choices"))
        for choice in choices:
            boxes.insert(b, box, None, choice)
        return get_item(b, box, integer(index))
    if isinstance(choices[0], Scalar):
        return _chosen_scalar(b, choices, index)
    return tuple(_chosen(b, list(field), index) for field in zip(*choices, strict=True))


def _sequence_item(b: Builder, choices: list[Value], index: Expr) -> Value:
    kinds = {(c.dtype, c.python) if isinstance(c, Scalar) else None for c in choices}
    if isinstance(index, Const) or not choices or None in kinds or len(kinds) > 1:
        if b.assumed.example(index) is None and choices:
            b.lessons.wants_boxes = True
            if b.lessons.boxing or _are_selectable(choices):
                return _chosen(b, choices, index)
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
        raise families.boxing(b, owner, f"{describe(owner)} is changed inside a loop or a branch")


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
            owner.items[key_of(b, owner, key)] = value
        case Boxed() if is_record(owner):
            _set_field(b, owner, key, value)
        case Flat():
            method(b, owner, "__setitem__", key, value)
        case BoxedDict():
            boxes.enter(b, owner, key, value)
        case BoxedList() if not isinstance(key, Slice):
            boxes.set_item(b, owner, scalars.as_index(b, key), value)
        case BoxedList():
            method(b, owner, "__setslice__", key, value)
        case List() | GrownList():
            raise families.boxing(b, owner, "a slice of this list is assigned")
        case _:
            raise Refusal(f"cannot assign to an item of {describe(owner)}", "use an array")


def _set_field(b: Builder, record: Boxed, key: Value, value: Value) -> None:
    held = as_constant(b, record)
    if isinstance(held, List):
        index = Const(b.constant(scalars.as_index(b, key), "an index into a list of mixed types"))
        _sequence_item(b, held.items, index)
        held.items[int(index.value.real)] = value
    elif key_of(b, held, key) in held.items:
        held.items[key] = value
    else:
        raise Refusal("a dict of mixed types gets a new key at run time", "give it all its keys")
    fields = held.items if isinstance(held, List) else held.items.values()
    boxes.set_item(b, record, ZERO, tuple(fields))


def append(b: Builder, owner: AnyList, item: Value) -> None:
    if isinstance(owner, Boxed):
        boxes.insert(b, owner, None, item)
    elif isinstance(owner, GrownList):
        lists.append(b, owner, item)
    elif owner.born >= 0 and not b.certain_since(owner.born):
        raise lists.make_growable(b, owner, item)
    else:
        require_changeable(b, owner)
        owner.items.append(item)
        owner.changes += 1


def extend(b: Builder, owner: AnyList, iterable: Value) -> None:
    source = stream(b, iterable)
    if source.length == ENDLESS:
        raise Refusal("an endless iterator is collected", "use it in a `for` with a `break`")
    longest = _LONGEST_SPELT_OUT // 8 if b.lessons.boxing else _LONGEST_SPELT_OUT
    if source.static or build.integer_of(source.length) in range(longest + 1):
        for item in items(b, source):
            append(b, owner, item)
        return
    with b.loop(source.length) as position:
        append(b, owner, source.item(position))


def collected(b: Builder, iterable: Value, site: object) -> AnyList:
    """`list(iterable)`. `site` tells it from other lists that the same call makes."""
    source, result = stream(b, iterable), lists.new_list(b, [], (b.path, site))
    extend(b, result, source)
    if isinstance(result, GrownList):
        lists.settle(b, result, b.maximum(source.length, ZERO))
    return result


def transposed(b: Builder, rows: Value) -> Stream | None:
    """`zip(*rows)`, if that is a list of tuples whose length is not known."""
    kind = rows.family.item if isinstance(rows, BoxedList) else getattr(rows, "kind", None)
    if kind is None or kind.sort != "tuple" or kind.made or is_record(rows):
        return None
    kept = collected(b, rows, "transposed")
    whole = stream(b, kept)
    b.abandon_unless(build.less(0, whole.length), "an empty list is transposed")

    def field(position: int) -> Listing:
        return Listing(Stream(whole.length, lambda k: whole.item(k)[position]), (kept,))

    return stream(b, tuple(map(field, range(len(kind.parts)))))


@table.members((Listing,), "__array__")
def _listed_array(b: Builder, listing: Listing, dtype: DType | None) -> Array:
    return arrays.as_array(b, collected(b, listing, (b.span, "array")), dtype)


def is_deque(owner: Value) -> bool:
    if isinstance(owner, Boxed):
        return owner.family.sort == "deque"
    return isinstance(owner, List | GrownList) and is_deque_site(owner.site)


def version(b: Builder, owner: List | Dict | GrownList | Watch) -> int:
    """Differs after the list's length may have changed. A boxed one is checked at run time."""
    if isinstance(owner, Watch):
        boxes.require_unchanged(b, owner)
        return 0
    if isinstance(owner, GrownList) or (isinstance(owner, List) and is_deque(owner)):
        return owner.changes
    return len(owner.items)
