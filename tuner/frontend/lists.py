"""Lists that grow at run time, as arrays that double when they are full."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.frontend import arrays, boxes, columns, families, indexing, scalars
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.values import (
    Array,
    Boxed,
    Column,
    GrownList,
    Index,
    Instance,
    ItemKind,
    List,
    NumberList,
    Refusal,
    Scalar,
    Settled,
    Value,
    is_deque_site,
)
from tuner.transforms import build
from tuner.transforms.expr import POINTER, ZERO, Const, Expr, Load
from tuner.transforms.walk import variables

_SPARE = 8
"""Items of room beyond twice the length, so that short lists seldom move."""


def new_list(b: Builder, items: list[Value], site: object) -> List | GrownList | Boxed:
    if site in b.lessons.boxed:
        return boxed_list(b, items, site)
    if site not in b.lessons.grown:
        return List(items, b.tick(), site)
    grown = _empty(b, b.lessons.grown[site], site)
    for item in items:
        append(b, grown, item)
    return grown


def boxed_list(b: Builder, items: list[Value], site: object) -> Boxed:
    for item in items:
        families.kind_of(b, item)  # Boxes the containers among them first.
    if boxes.is_mixed(items) and not is_deque_site(site):
        return boxes.record(b, items, None, site)
    box = boxes.new(b, "deque" if is_deque_site(site) else "list", site)
    for item in items:
        boxes.insert(b, box, None, item)
    return box


def _empty(b: Builder, kind: ItemKind, site: object) -> GrownList:
    def is_known(shape: Index | None) -> bool:
        return shape is not None and variables(*shape) <= b.assumed.examples.keys()

    hints = iter(b.lessons.shapes.get(site, ()))
    stored = [
        Column(b.cell("items", Const(0, POINTER)), leaf, hint if is_known(hint) else None)
        for leaf in columns.leaves(kind)
        for hint in [next(hints, None) if leaf.rank else ()]
    ]
    length, capacity, before = (b.cell(name, ZERO) for name in ("length", "capacity", "before"))
    return GrownList(kind, stored, length, capacity, before, site, b.tick())


def filled(b: Builder, item: Scalar, count: Expr, site: object) -> GrownList:
    """`[item] * count`."""
    grown = _empty(b, b.lessons.grown.get(site, columns.kind_of(item)), site)
    (value,) = _contents(b, grown, item)
    _move(b, grown, ZERO, count)
    arrays.assign(b, columns.view(b, grown.columns[0], count), value)
    b.store(Load(grown.length), count)
    settle(b, grown, count)
    return grown


def settle(b: Builder, grown: GrownList, length: Expr) -> None:
    """Notes the list's length, which then needs no load until the list next changes."""
    grown.settled = Settled(length, grown.changes, b.tick())


def make_growable(b: Builder, target: List, item: Value) -> Exception:
    """What to raise when a list turns out to be changed under run-time control flow."""
    b.lessons.wants_boxes = True
    if b.lessons.boxing:
        return families.boxing(b, target, "this list is changed inside a loop or a branch")
    kind = columns.kind_of(item)
    if target.site is None or (b.lessons.only_scalars_grow and kind.sort != "scalar"):
        raise Refusal("this list is changed inside a loop or a branch", columns.PREALLOCATE)
    for earlier in target.items:
        kind = columns.joined(kind, columns.kind_of(earlier))
    b.lessons.grown[target.site] = kind
    parts = (part for part in _flattened(b, item) if isinstance(part, Array))
    b.lessons.shapes[target.site] = [
        part.shape if variables(*part.shape) <= b.assumed.examples.keys() else None
        for part in parts
    ]
    return Restart()


def _flattened(b: Builder, item: Value) -> Iterator[Scalar | Array]:
    if isinstance(item, List | GrownList | Instance):
        b.twins.store(item, b.loop_start)
    if isinstance(item, List | GrownList):
        item.born = -1  # What is stored is a copy, which a later change would miss.
    match item:
        case tuple() | List():
            for part in item if isinstance(item, tuple) else item.items:
                yield from _flattened(b, part)
        case Instance():
            item.copied = True
            yield from _flattened(b, tuple(b.field(item, name) for name in item.fields))
        case GrownList():
            yield from columns.views(b, item)
        case NumberList():
            b.twins.repeated.add(list)
            yield item.array
        case _:
            yield item


def _contents(b: Builder, grown: GrownList, item: Value) -> list[Scalar | Array]:
    """What an item puts in each column."""
    require_changeable(grown)
    kind = columns.joined(grown.kind, columns.kind_of(item))
    if kind != grown.kind:
        b.lessons.grown[grown.site] = kind
        raise Restart
    values: list[Scalar | Array] = []
    for column, value in zip(grown.columns, _flattened(b, item), strict=True):
        if isinstance(value, Scalar):
            values.append(Scalar(b.let(scalars.narrowed(b, value, column.kind.dtype))))
            continue
        shape = column.shape = column.shape or value.shape
        if not b.predates(shape, grown.born) or not all(map(b.same, shape, value.shape)):
            raise Refusal(
                "a growing list holds arrays whose shapes may differ", columns.PREALLOCATE
            )
        values.append(replace(value, shape=shape))
    return values


def require_changeable(grown: GrownList) -> None:
    if grown.born < 0:
        raise Refusal("a list is changed after it was put into another", columns.PREALLOCATE)


def _put(b: Builder, grown: GrownList, count: Expr, at: Expr, values: list[Scalar | Array]) -> None:
    for column, value in zip(grown.columns, values, strict=True):
        place = indexing.at_position(columns.view(b, column, count), 0, at)
        if isinstance(value, Scalar):
            b.store(place.at(()), value.expr)
            continue
        arrays.assign(b, place, value)
        if column.kind.sort == "array":
            b.copies.stored[place.buffer.name] = value.buffer.name


def _move(b: Builder, grown: GrownList, count: Expr, capacity: Expr, before: Expr = ZERO) -> None:
    """To new storage, with room for `capacity` items from the first on, and `before` ahead."""
    for column in grown.columns:
        old = columns.view(b, column, count)
        larger = b.alloc("items", old.dtype, (build.add(before, capacity), *old.shape[1:]))
        new = indexing.window(Array.whole(larger), 0, before, count)
        arrays.assign(b, new, old)
        b.store(Load(column.pointer), new.address)
    b.store(Load(grown.capacity), capacity)
    b.store(Load(grown.before), before)


def _shift(b: Builder, grown: GrownList, count: Expr, step: int) -> None:
    """Moves the start of the list within its storage."""
    for column in grown.columns:
        moved = indexing.window(columns.view(b, column, count), 0, Const(step), ZERO)
        b.store(Load(column.pointer), moved.address)
    for cell, change in ((grown.capacity, -step), (grown.before, step)):
        b.store(Load(cell), build.add(b.let(Load(cell)), change))


def prepend(b: Builder, grown: GrownList, item: Value) -> None:
    values = _contents(b, grown, item)
    grown.changes += 1
    count = columns.length(b, grown)
    with b.when(build.equal(b.let(Load(grown.before)), 0)):
        room = build.add(count, _SPARE)
        _move(b, grown, count, build.add(count, room), room)
    _shift(b, grown, count, -1)
    _put(b, grown, build.add(count, 1), ZERO, values)
    b.store(Load(grown.length), build.add(count, 1))


def append(b: Builder, grown: GrownList, item: Value) -> None:
    values = _contents(b, grown, item)
    grown.changes += 1
    count = columns.length(b, grown)
    with b.when(build.equal(count, b.let(Load(grown.capacity)))):
        _move(b, grown, count, build.add(build.mul(count, 2), _SPARE))
    _put(b, grown, build.add(count, 1), count, values)
    b.store(Load(grown.length), build.add(count, 1))


def set_item(b: Builder, grown: GrownList, index: Expr, item: Value) -> None:
    values, count = _contents(b, grown, item), columns.length(b, grown)
    _put(b, grown, count, indexing.position(b, index, count), values)


def item(b: Builder, grown: GrownList, position: Expr) -> Value:
    """The item at a position that is in range. An array in it is a copy, so it is read-only."""
    stored = iter(columns.views(b, grown))

    def rebuilt(kind: ItemKind) -> Value:
        if kind.parts:
            parts = list(map(rebuilt, kind.parts))
            if kind.made:
                return columns.rebuilt(b, kind.made, parts)
            return tuple(parts) if kind.sort == "tuple" else columns.rebuilt_list(b, parts)
        row = indexing.at_position(next(stored), 0, position)
        if kind.sort == "scalar":
            return Scalar(b.let(row.at(())), kind.python)
        copy = replace(arrays.copy(b, row), writeable=False)
        if kind.sort == "numbers":
            return NumberList(copy, kind.python)
        b.copies.fetched.add(copy.buffer.name)
        return copy

    return rebuilt(grown.kind)


def pop(b: Builder, grown: GrownList, first: bool = False) -> Value:
    require_changeable(grown)
    grown.changes += 1
    count = columns.length(b, grown)
    b.check(build.less(0, count), IndexError, "pop from an empty list")
    taken = item(b, grown, ZERO if first else build.sub(count, 1))
    if first:
        _shift(b, grown, count, 1)
    b.store(Load(grown.length), build.sub(count, 1))
    return taken
