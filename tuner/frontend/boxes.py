"""Lists, dicts and sets on the heap, which may hold each other and be shared like Python's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tuner.frontend import arrays, families, heap, indexing, scalars, texts
from tuner.frontend.builder import Builder
from tuner.frontend.values import (
    Array,
    Boxed,
    BoxedDict,
    BoxedList,
    BoxedSet,
    Family,
    Index,
    ItemKind,
    Maybe,
    Raises,
    Refusal,
    Scalar,
    Stream,
    Value,
    Watch,
)
from tuner.runtime.heap import CHANGES, LENGTH, LIMIT, MAPPINGS
from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ITEMSIZE,
    ONE,
    ZERO,
    Const,
    DType,
    Expr,
    Load,
    Op,
    is_complex,
    is_float,
    is_inexact,
    real_part,
)

_FLOAT = scalars.FLOAT
ABSENT = Const(-1)
"""The position of a key that is not there."""


def at_handle(family: Family, handle: Expr) -> Boxed:
    sort = family.sort
    keyed = sort in MAPPINGS or (sort == "record" and family.detail is not None)
    return (BoxedDict if keyed else BoxedSet if sort == "set" else BoxedList)(handle, family)


def make(b: Builder, family: Family) -> Boxed:
    return at_handle(family, heap.call(b, "make"))


def new(b: Builder, sort: str, site: object = None, detail: Value = None) -> Boxed:
    return make(b, families.at_site(b, site or (b.path, b.span), sort, detail))


def length(b: Builder, box: Boxed) -> Expr:
    return ZERO if families.is_empty(box.family) else heap.natural(b, box.handle, LENGTH, "length")


def require_changeable(box: Boxed, resized: bool = True) -> None:
    family = box.family
    if family.frozen:
        raise Refusal(f"a {family.sort} that came from elsewhere is changed", "change a copy")
    if resized and family.sort == "record":
        raise Refusal("a container of mixed types changes its length", "keep one type in it")


# Items as words


def words_of(b: Builder, kind: ItemKind, item: Value) -> list[Expr]:
    if kind.sort == "optional":
        if item is None:
            return _blank(kind)
        if not isinstance(item, Maybe):
            return [ONE, *words_of(b, kind.parts[0], item)]
        (inner,) = kind.parts
        found = words_if(b, item.present, inner, lambda: words_of(b, inner, item.value))
        return [build.cast(item.present, INDEX), *found]
    if kind.sort == "tuple":
        return [word for pair in zip(kind.parts, item, strict=True) for word in words_of(b, *pair)]
    if kind.sort == "scalar":
        value = scalars.narrowed(b, item, kind.dtype)
        halves = (build.op(half, [value], real_part(kind.dtype)) for half in ("real", "imag"))
        reals = halves if is_complex(kind.dtype) else [value]
        return [b.let(build.cast(real, _stored(kind.dtype))) for real in reals]
    if kind.sort == "array":
        return [_array_handle(b, item)]
    return [texts.interned(b, item) if kind.sort == "text" else item.handle]


def words_if(
    b: Builder, present: Expr, kind: ItemKind, words: Callable[[], list[Expr]]
) -> list[Expr]:
    """Zeros where the item is absent."""
    cells = [b.cell("item", word) for word in _blank(kind)]
    with b.when(present):
        for cell, word in zip(cells, words(), strict=True):
            b.store(Load(cell), word)
    return [b.let(Load(cell)) for cell in cells]


def _stored(dtype: DType) -> DType:
    return _FLOAT if is_inexact(dtype) else INDEX


def _dtypes(kind: ItemKind) -> Iterator[DType]:
    for leaf in families.leaves(kind):
        count = 1 if leaf.sort == "optional" else families.width(leaf)
        yield from [_stored(leaf.dtype) if leaf.sort == "scalar" else INDEX] * count


def _blank(kind: ItemKind) -> list[Expr]:
    return [build.const(0, dtype) for dtype in _dtypes(kind)]


def new_array(b: Builder, dtype: DType, shape: Index) -> tuple[Expr, Array]:
    size = build.ceildiv(build.mul(build.product(shape), ITEMSIZE[dtype]), 8)
    handle = heap.call(b, "raw", build.add(size, len(shape)))
    data = heap.data(b, handle)
    for k, extent in enumerate(shape):
        b.store(heap.word(b, data, k), extent)
    elements = build.add(data, len(shape))
    return handle, heap.array_at(b, heap.memory(b).elements, elements, dtype, shape)


def _array_handle(b: Builder, array: Array) -> Expr:
    if array in b.array_handles:
        return b.array_handles[array]
    handle, copy = new_array(b, array.dtype, array.shape)
    arrays.assign(b, copy, array)
    b.copies.boxed[copy.buffer.name] = array.buffer.name
    return handle


def _store(b: Builder, kind: ItemKind, place: Expr, words: Sequence[Expr]) -> None:
    for k, (dtype, word) in enumerate(zip(_dtypes(kind), words, strict=True)):
        b.store(heap.word(b, place, k, dtype), build.cast(word, dtype))


def _loaded(b: Builder, kind: ItemKind, place: Expr, frozen: bool) -> Value:
    if kind.sort == "tuple":
        fields = []
        for part in kind.parts:
            fields.append(_loaded(b, part, place, frozen))
            place = build.add(place, families.width(part))
        return tuple(fields)
    if kind.sort == "scalar":
        return Scalar(b.let(number_at(b, kind, place)), kind.python)
    word = b.let(heap.word(b, place), "item")
    if kind.sort == "optional":
        return _optional(b, kind, place, build.less(0, word), frozen) if kind.parts else None
    if kind.family:
        return at_handle(kind.family, word)
    if kind.sort == "text":
        return texts.at_handle(b, word)
    data = heap.data(b, word)
    shape = tuple(heap.natural(b, data, k, "extent") for k in range(kind.rank))
    elements = build.add(data, kind.rank)
    array = heap.array_at(b, heap.memory(b).elements, elements, kind.dtype, shape)
    if frozen:
        return replace(array, writeable=False)
    b.array_handles[array] = word
    return array


def _optional(b: Builder, kind: ItemKind, place: Expr, present: Expr, frozen: bool) -> Maybe:
    """The words of an absent item are zeros, so arrays and strings are read from an empty one."""
    inner, place = kind.parts[0], build.add(place, 1)
    if any(leaf.sort in ("array", "text") for leaf in families.leaves(inner)):
        place = b.let(build.select(present, place, _placeholder(b, inner)))
    return Maybe(_loaded(b, inner, place, frozen), present, None)


def _placeholder(b: Builder, kind: ItemKind) -> Expr:
    with b.at_entry():
        rank = max(leaf.rank for leaf in families.leaves(kind))
        empty, _ = new_array(b, INDEX, (ZERO,) * max(rank, 1))
        place = heap.data(b, heap.call(b, "raw", families.width(kind)))
        for k in range(families.width(kind)):
            b.store(heap.word(b, place, k), empty)
    return place


def number_at(b: Builder, kind: ItemKind, place: Expr) -> Expr:
    if is_complex(kind.dtype):
        halves = tuple(heap.word(b, place, k, _FLOAT) for k in range(2))
        return build.cast(Op("complex", halves, "complex128"), kind.dtype)
    word = heap.word(b, place, 0, _stored(kind.dtype))
    return scalars.is_true(word) if kind.dtype == BOOL else build.cast(word, kind.dtype)


def _place(b: Builder, box: Boxed, position: Expr, skipped: int = 0) -> Expr:
    offset = build.mul(position, families.stride(box.family))
    return build.add(heap.data(b, box.handle), offset, skipped)


def _before_item(family: Family) -> int:
    return families.stride(family) - families.width(family.item)


def item(b: Builder, box: Boxed, position: Expr) -> Value:
    """A list's item or a dict's value, at a position that is in range."""
    family = box.family
    if families.is_empty(family) or family.item is None:
        raise Raises(IndexError, "index out of range")
    return _loaded(b, family.item, _place(b, box, position, _before_item(family)), family.frozen)


def key(b: Builder, box: Boxed, position: Expr) -> Value:
    if families.is_empty(box.family) or box.family.key is None:
        raise Raises(KeyError, "the container is empty")
    return _loaded(b, box.family.key, _place(b, box, position, 1), True)


def admitted(b: Builder, box: Boxed, value: Value) -> list[Expr]:
    families.admit(box.family, item=families.kind_of(b, value))
    assert box.family.item
    return words_of(b, box.family.item, value)


def put(b: Builder, box: Boxed, position: Expr, words: Sequence[Expr]) -> None:
    if kind := box.family.item:
        _store(b, kind, _place(b, box, position, _before_item(box.family)), words)


# Lists


def splice(b: Builder, box: Boxed, at: Expr, change: Expr | int) -> None:
    """Opens a gap of so many items, or closes one if that is negative."""
    heap.call(b, "splice", box.handle, at, change, families.stride(box.family))


def insert(b: Builder, box: Boxed, at: Expr | None, value: Value) -> None:
    """At a position that is in range, or at the end. A full deque drops its other end."""
    require_changeable(box)
    words = admitted(b, box, value)
    count = length(b, box)
    splice(b, box, count if at is None else at, 1)
    put(b, box, count if at is None else at, words)
    if box.family.sort == "deque":
        with b.when(build.equal(build.add(count, 1), b.let(heap.word(b, box.handle, LIMIT)))):
            splice(b, box, ZERO if at is None else count, -1)


def set_item(b: Builder, box: Boxed, index: Expr, value: Value) -> None:
    if box.family.sort == "tuple":
        raise Raises(TypeError, "'tuple' object does not support item assignment")
    require_changeable(box, resized=False)
    words = admitted(b, box, value)
    put(b, box, indexing.position(b, index, length(b, box)), words)


def is_mixed(values: Sequence[Value]) -> bool:
    """Whether one type cannot stand for them all."""
    sorts = {type(value) for value in values if value is not None} - {Maybe}
    numbers = [value for value in values if isinstance(value, Scalar)]
    return len(sorts) > 1 or len({(is_inexact(x.dtype), x.dtype == BOOL) for x in numbers}) > 1


def record(
    b: Builder, values: Sequence[Value], keys: tuple[str, ...] | None, site: object
) -> Boxed:
    """A list or a dict of fixed length whose items each keep their own type: one tuple."""
    box = new(b, "record", site, keys)
    words = admitted(b, box, tuple(values))
    splice(b, box, ZERO, 1)
    put(b, box, ZERO, words)
    return box


def fields(b: Builder, box: Boxed) -> tuple[Value, ...]:
    found: tuple[Value, ...] = item(b, box, ZERO)
    return found


# Dicts and sets


def _key_words(b: Builder, kind: ItemKind, given: Value) -> list[Expr]:
    if kind.sort == "tuple" and type(given) is tuple and len(given) == len(kind.parts):
        return [
            word for pair in zip(kind.parts, given, strict=True) for word in _key_words(b, *pair)
        ]
    mine = families.kind_of(b, given)
    families.require_key(mine)
    if mine.sort != kind.sort or kind.sort == "tuple":
        raise Refusal("a key is of another type than the container's", "convert it")
    if kind.sort == "text":
        return [texts.interned(b, given)]
    value = given.expr
    if is_float(mine.dtype):
        if mine.dtype != kind.dtype:
            raise Refusal(f"a {mine.dtype} is sought among {kind.dtype} keys", "convert it")
        b.abandon_unless(Op("equal", (value, value), BOOL), "a key is NaN")
    elif is_float(kind.dtype):
        small = build.less(
            build.op("absolute", [build.cast(value, _FLOAT)]), Const(2.0**53, _FLOAT)
        )
        b.abandon_unless(small, "a large integer is sought among floats")
    return [b.let(build.cast(value, _stored(kind.dtype)))]


def find(b: Builder, box: Boxed, given: Value, removes: bool = False) -> Expr:
    """The position of a key's entry, or -1. A removed entry can be read until the next change."""
    if removes:
        require_changeable(box)
    if families.is_empty(box.family) or box.family.key is None:
        return ABSENT
    words = _key_words(b, box.family.key, given)
    return heap.call(b, "remove" if removes else "find", box.handle, *words)


def enter(b: Builder, box: Boxed, given: Value, value: Value = None) -> None:
    """`box[given] = value`, or `box.add(given)`."""
    require_changeable(box)
    kind = None if box.family.sort == "set" else families.kind_of(b, value)
    families.admit(box.family, families.kind_of(b, given), kind)
    family = box.family
    assert family.key
    counted = isinstance(value, Scalar) and not isinstance(value.expr, Const)
    widened = counted and family.item and is_inexact(family.item.dtype) != is_inexact(value.dtype)
    if isinstance(given, str) and widened:
        raise Refusal("a dict gets integers and floats under names", "write it as one display")
    words = words_of(b, family.item, value) if family.item else []
    for leaf, part in zip(families.leaves(family.key), _flat(given), strict=True):
        if leaf.sort == "scalar":
            scalars.narrowed(b, part, leaf.dtype)
    put(b, box, enter_words(b, box, _key_words(b, family.key, given)), words)


def _flat(given: Value) -> list[Value]:
    return [leaf for part in given for leaf in _flat(part)] if isinstance(given, tuple) else [given]


def enter_words(b: Builder, box: Boxed, words: Sequence[Expr]) -> Expr:
    floats = sum(1 << k for k, word in enumerate(words) if word.dtype == _FLOAT)
    if len(words) > 30:
        raise Refusal("a key is very long", "use a shorter tuple")
    return heap.call(
        b, "enter", box.handle, families.stride(box.family), len(words), floats, *words
    )


# Iteration


def stream(b: Builder, box: Boxed, part: str = "keys", any_order: bool = False) -> Stream:
    """Of a list's items, a set's, or a dict's "keys", "values" or "items"."""
    family = box.family
    if family.sort == "set" and not any_order:
        require_known_order(box)
    if not isinstance(box, BoxedList):
        heap.call(b, "tidy", box.handle, int(family.sort == "set"))
    watch = Watch(box.handle, b.let(heap.word(b, box.handle, CHANGES), "changes"))

    def fetch(position: Expr) -> Value:
        require_unchanged(b, watch)
        if isinstance(box, BoxedList) or part == "values":
            return item(b, box, position)
        found = key(b, box, position)
        return (found, item(b, box, position)) if part == "items" else found

    return Stream(length(b, box), fetch, lists=() if family.frozen else (watch,))


def require_known_order(box: Boxed) -> None:
    if not families.has_known_order(box.family):
        problem = "the order of this set's items would not be Python's"
        raise Refusal(problem, "iterate over sorted(the_set)")


def require_unchanged(b: Builder, watch: Watch) -> None:
    now = b.let(heap.word(b, watch.handle, CHANGES), "changes")
    b.abandon_unless(
        build.equal(now, watch.changes), "a container changes while it is iterated over"
    )
