"""Lists of scalars that grow at run time, as an array that doubles when it is full."""

from __future__ import annotations

from tuner.frontend import scalars
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.values import Array, GrownList, List, Refusal, Scalar, Value, describe
from tuner.transforms import build
from tuner.transforms.expr import ZERO, Address, Buffer, Const, Expr, Load
from tuner.transforms.ir import Alias

_FIRST_CAPACITY = 64


def new_list(b: Builder, items: list[Value], site: object) -> List | GrownList:
    if site not in b.lessons.grown:
        return List(items, b.tick(), site)
    dtype, python = b.lessons.grown[site]
    capacity = Const(max(_FIRST_CAPACITY, len(items)))
    first = b.alloc("items", dtype, (capacity,))
    pointer = b.cell("items", Address(first, (ZERO,)))
    cells = b.cell("length", Const(len(items))), b.cell("capacity", capacity)
    grown = GrownList(pointer, *cells, dtype, python, site)
    for position, item in enumerate(items):
        b.store(Load(first, (Const(position),)), element_for(b, grown, item))
    return grown


def filled(b: Builder, item: Scalar, count: Expr, site: object) -> GrownList:
    """`[item] * count`."""
    dtype, python = b.lessons.grown.get(site, (item.dtype, item.python))
    capacity = build.add(count, 1)
    first = b.alloc("items", dtype, (capacity,))
    pointer = b.cell("items", Address(first, (ZERO,)))
    cells = b.cell("length", count), b.cell("capacity", capacity)
    grown = GrownList(pointer, *cells, dtype, python, site)
    value = b.let(element_for(b, grown, item))
    with b.loop(count) as position:
        b.store(Load(first, (position,)), value)
    return grown


def make_growable(b: Builder, target: List, item: Value) -> Restart:
    """What to raise when a list turns out to be appended to under run-time control flow."""
    if target.site is None or not isinstance(item, Scalar):
        problem = f"{describe(item)} is put into a list inside a loop or a branch"
        raise Refusal(problem, "fill a preallocated array instead")
    b.lessons.grown[target.site] = item.dtype, item.python
    return Restart()


def element_for(b: Builder, grown: GrownList, item: Value) -> Expr:
    if not isinstance(item, Scalar):
        raise Refusal(f"a growing list holds {describe(item)}", "fill a preallocated array instead")
    kind = scalars.joined((grown.dtype, grown.python), (item.dtype, item.python))
    if kind != (grown.dtype, grown.python):
        b.lessons.grown[grown.site] = kind
        raise Restart
    return scalars.operand(b, item, grown.dtype)


def length(b: Builder, grown: GrownList) -> Expr:
    count = b.let(Load(grown.length), "length")
    b.facts = b.facts.assuming(build.less_equal(0, count))
    return count


def view(b: Builder, grown: GrownList, extent: Expr | None = None) -> Array:
    """The items as they are now. The view is good until the next append."""
    buffer = Buffer(b.name("items"), grown.dtype, (extent or length(b, grown),))
    b.emit(Alias(buffer, Load(grown.pointer)))
    return Array.whole(buffer)


def pop(b: Builder, grown: GrownList) -> Scalar:
    grown.changes += 1
    items = view(b, grown)
    last = build.sub(items.shape[0], 1)
    b.check(build.less_equal(0, last), IndexError, "pop from empty list")
    b.store(Load(grown.length), last)
    return Scalar(b.let(items.at((last,))), grown.python)


def append(b: Builder, grown: GrownList, item: Value) -> None:
    grown.changes += 1
    value = b.let(element_for(b, grown, item))
    count = length(b, grown)
    with b.when(build.equal(count, b.let(Load(grown.capacity)))):
        old = view(b, grown, count)
        larger = b.alloc("items", grown.dtype, (build.mul(count, 2),))
        with b.loop(count) as position:
            b.store(Load(larger, (position,)), old.at((position,)))
        b.store(Load(grown.pointer), Address(larger, (ZERO,)))
        b.store(Load(grown.capacity), build.mul(count, 2))
    b.store(view(b, grown, build.add(count, 1)).at((count,)), value)
    b.store(Load(grown.length), build.add(count, 1))
