"""How a list that grows at run time is stored: one array for each number or array in an item."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.frontend import scalars
from tuner.frontend.builder import Builder
from tuner.frontend.values import (
    Array,
    Column,
    GrownList,
    Instance,
    ItemKind,
    List,
    Made,
    Named,
    NumberList,
    Refusal,
    Scalar,
    Value,
    describe,
    is_deque_site,
    named,
)
from tuner.transforms import build
from tuner.transforms.expr import Buffer, Expr, Load
from tuner.transforms.ir import Alias

PREALLOCATE = "fill a preallocated array instead"


def kind_of(item: Value) -> ItemKind:
    match item:
        case List() | GrownList() if is_deque_site(item.site):
            pass
        case Scalar():
            return ItemKind("scalar", item.dtype, item.python)
        case Array() if item.rank:
            return ItemKind("array", item.dtype, rank=item.rank)
        case NumberList():
            return ItemKind("numbers", item.array.dtype, item.python, rank=1)
        case GrownList() if item.kind.sort == "scalar":
            return replace(item.kind, sort="numbers", rank=1)
        case tuple() if item and type(item) is tuple:
            return ItemKind("tuple", parts=tuple(map(kind_of, item)))
        case Named() if item:
            return ItemKind("tuple", parts=tuple(map(kind_of, item)), made=item.made)
        case Instance() if item.fields and not item.cells:
            parts = tuple(map(kind_of, item.fields.values()))
            return ItemKind("tuple", parts=parts, made=item.made)
        case List() if item.items:
            return ItemKind("list", parts=tuple(map(kind_of, item.items)))
    raise Refusal(f"{describe(item)} is put into a list inside a loop or a branch", PREALLOCATE)


def joined(x: ItemKind, y: ItemKind) -> ItemKind:
    if x.sort == y.sort == "scalar":
        return ItemKind("scalar", *scalars.joined((x.dtype, x.python), (y.dtype, y.python)))
    if (x.sort, x.made) == (y.sort, y.made) and x.parts and len(x.parts) == len(y.parts):
        return replace(x, parts=tuple(map(joined, x.parts, y.parts)))
    if x != y:
        raise Refusal("a growing list holds items of different types", PREALLOCATE)
    return x


def rebuilt(b: Builder, made: Made, values: list[Value]) -> Named | Instance:
    """A copy of an object, which therefore may not be changed."""
    if issubclass(made.cls, tuple):
        return named(made, values)
    fields = dict(zip(made.names, values, strict=True))
    b.twins.rebuilt.add(copy := Instance(made.cls, fields, b.var("object"), copied=True))
    return copy


def rebuilt_list(b: Builder, items: list[Value]) -> List:
    b.twins.rebuilt.add(copy := List(items))
    return copy


def leaves(kind: ItemKind) -> Iterator[ItemKind]:
    if not kind.parts:
        yield kind
    for part in kind.parts:
        yield from leaves(part)


def length(b: Builder, grown: GrownList) -> Expr:
    settled = grown.settled
    # A loop that began later might change the list further on, and then come back here.
    if settled and settled.changes == grown.changes and b.certain_since(settled.clock):
        return settled.length
    count = b.let(Load(grown.length), "length")
    b.facts = b.facts.assuming(build.less_equal(0, count))
    return count


def view(b: Builder, column: Column, count: Expr) -> Array:
    """The first `count` items' values. The view is good until the list next grows."""
    if column.shape is None:
        raise Refusal("a list of arrays is read before anything is put into it", PREALLOCATE)
    buffer = Buffer(b.name("items"), column.kind.dtype, (count, *column.shape))
    b.emit(Alias(buffer, Load(column.pointer)))
    return Array.whole(buffer)


def views(b: Builder, grown: GrownList) -> list[Array]:
    count = length(b, grown)
    return [view(b, column, count) for column in grown.columns]
