"""Subscripts of arrays, on either side of an assignment."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tuner.frontend import arrays, scalars
from tuner.frontend.arrays import Operand
from tuner.frontend.builder import Builder
from tuner.frontend.values import (
    Array,
    Boxed,
    Index,
    ItemKind,
    Listing,
    Move,
    NumberList,
    Raises,
    Refusal,
    Scalar,
    Slice,
    Value,
)
from tuner.transforms import build
from tuner.transforms.expr import BOOL, INDEX, ONE, ZERO, Const, Expr, Load, Op, is_integer
from tuner.transforms.ir import Check

EVERYTHING = Slice(None, None, None)
_OUT_OF_RANGE = "index is out of bounds"
_NOT_AN_INDEX = "only integers, slices, ellipsis, None and integer or boolean arrays are indices"


def _inside(index: Expr, extent: Expr) -> Expr:
    return build.all_of(build.less_equal(build.sub(0, extent), index), build.less(index, extent))


def position(b: Builder, index: Expr, extent: Expr) -> Expr:
    """An index checked against an extent, and counted from the end if it is negative."""
    if b.from_c:
        # Unproved, a load stays under its condition. The check itself is dropped in the end.
        b.emit(Check(Op("less", (index, extent), BOOL), "IndexError", _OUT_OF_RANGE))
        return index
    if b.at_most(0, index):
        b.check(build.less(index, extent), IndexError, _OUT_OF_RANGE)
        return index
    b.check(_inside(index, extent), IndexError, _OUT_OF_RANGE)
    return build.add(index, extent) if b.at_most(index, -1) else Op("wrap", (index, extent), INDEX)


def positions(b: Builder, indices: Array, extent: Expr) -> Callable[[Expr], Expr]:
    """Checks an integer array against an extent. Gives what turns its elements into positions."""

    def natural(element: Expr) -> Expr:
        return build.less_equal(0, build.cast(element, INDEX))

    def inside(element: Expr) -> Expr:
        return _inside(build.cast(element, INDEX), extent)

    arrays.check_each(b, indices, inside, IndexError, _OUT_OF_RANGE)
    if arrays.holds_for_each(b, indices, natural):
        return lambda element: build.cast(element, INDEX)
    return lambda element: Op("wrap", (build.cast(element, INDEX), extent), INDEX)


def step_of(b: Builder, step: Value, what: str) -> tuple[Expr, bool]:
    """A step, and whether it is positive."""
    expr = ONE if step is None else scalars.as_index(b, step)
    b.check(build.compare("not_equal", expr, 0), ValueError, f"{what} step cannot be zero")
    if b.speculate and b.assumed.example(expr) in (-1, 1):
        expr = Const(b.constant(expr, "a step"))
    if b.at_most(0, expr) or b.at_most(expr, 0):
        return expr, b.at_most(0, expr)
    if b.assumed.example(expr) is None:
        b.abandon_unless(build.less(0, expr), f"a {what} step computed at run time is negative")
        return expr, True
    return expr, b.decide(build.less(0, expr), "the sign of a step")


def slice_bounds(b: Builder, piece: Slice, extent: Expr) -> tuple[Expr, Expr, Expr]:
    """The start, length and step of a slice of an axis."""
    step, forward = step_of(b, piece.step, "slice")
    low, high = (ZERO, extent) if forward else (Const(-1), build.sub(extent, 1))

    def clamped(value: Value, default: Expr) -> Expr:
        if value is None:
            return default
        index = scalars.as_index(b, value)
        if b.at_most(0, index):
            return b.minimum(index, high)
        from_end = b.maximum(build.add(index, extent), low)
        if b.at_most(index, -1):
            return from_end
        inside = b.let(build.select(build.less(index, 0), from_end, b.minimum(index, high)))
        b.facts = b.facts.assuming(build.less_equal(low, inside), build.less_equal(inside, high))
        return inside

    start = clamped(piece.start, low if forward else high)
    stop = clamped(piece.stop, high if forward else low)
    reach = build.sub(stop, start) if forward else build.sub(start, stop)
    reach = reach if b.at_most(0, reach) else build.maximum(reach, 0)
    return start, build.ceildiv(reach, step if forward else build.sub(0, step)), step


def window(array: Array, axis: int, start: Expr, length: Expr, step: Expr = ONE) -> Array:
    """A slice of one axis that is known to be in range."""
    first = tuple(start if k == axis else ZERO for k in range(array.rank))
    move = tuple((place, build.mul(size, step)) for place, size in array.moves[axis])
    return replace(
        array,
        shape=(*array.shape[:axis], length, *array.shape[axis + 1 :]),
        origin=array.locate(first),
        moves=(*array.moves[:axis], move, *array.moves[axis + 1 :]),
    )


def at_position(array: Array, axis: int, index: Expr) -> Array:
    """Without one axis, at an index of it that is known to be in range."""
    return window(array, axis, index, ONE).along(tuple(k for k in range(array.rank) if k != axis))


def nonzero(b: Builder, mask: Array) -> tuple[Array, ...]:
    def chosen(index: Index) -> Expr:
        return scalars.is_true(mask.at(index))

    total = arrays.accumulated(b, (), mask.shape, "add", lambda _, k: build.cast(chosen(k), INDEX))
    count = b.let(total.at(()), "count")
    b.facts = b.facts.assuming(build.less_equal(0, count))
    found = tuple(arrays.empty(b, (count,), INDEX) for _ in mask.shape)
    filled = Load(b.cell("filled", ZERO))

    def visit(index: Index) -> None:
        with b.when(chosen(index)):
            slot = b.let(filled)
            for column, coordinate in zip(found, index, strict=True):
                b.store(column.at((slot,)), coordinate)
            b.store(filled, build.add(slot, 1))

    arrays.for_each(b, mask.shape, visit)
    return found


@dataclass(frozen=True, slots=True)
class _Subscript:
    """A view with the integers and slices applied. `picks` are index arrays, by its axes."""

    view: Array
    picks: dict[int, Array]
    leading: bool
    """Whether the index arrays' axes come first in the result, as they do when they stand apart."""
    element: bool


def _as_indices(b: Builder, entry: Value) -> Operand:
    """As an index, a list of integers is one of integers even when it is empty."""
    if isinstance(entry, NumberList) and is_integer(entry.array.dtype):
        return arrays.as_array(b, entry, entry.array.dtype)
    kind = entry.family.item if isinstance(entry, Boxed) else getattr(entry, "kind", None)
    if isinstance(kind, ItemKind) and kind.sort == "scalar" and is_integer(kind.dtype):
        return arrays.as_array(b, entry, kind.dtype)
    return arrays.as_operand(b, entry)


def _entries(b: Builder, array: Array, key: Value) -> list[Value]:
    """The parts of a subscript, with sequences as arrays and one Ellipsis."""
    if isinstance(key, Listing) or (isinstance(key, Boxed) and key.family.sort == "tuple"):
        raise Refusal("the length of a tuple of indices is computed at run time", "unpack it")
    entries: list[Value] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if entry is None or entry is Ellipsis or isinstance(entry, Slice):
            entries.append(entry)
            continue
        index = _as_indices(b, entry)
        if not isinstance(entry, Array) and arrays.shape_of(index) == (ZERO,):
            index = arrays.empty(b, (ZERO,), INDEX)
        if index.dtype != BOOL and not is_integer(index.dtype):
            raise Raises(IndexError, _NOT_AN_INDEX)
        if index.dtype == BOOL and not arrays.shape_of(index):
            raise Refusal("a single boolean is used as an index", "convert it with int()")
        entries.append(index if arrays.shape_of(index) else scalars.as_scalar(b, index))
    ellipses = sum(entry is Ellipsis for entry in entries)
    if ellipses > 1 or sum(map(_axes_taken, entries)) > array.rank:
        raise Raises(IndexError, "too many indices for array")
    return entries if ellipses else [*entries, Ellipsis]


def _axes_taken(entry: Value) -> int:
    if isinstance(entry, Array) and entry.dtype == BOOL:
        return entry.rank
    return int(entry is not None and entry is not Ellipsis)


def _subscript(b: Builder, array: Array, key: Value) -> _Subscript:
    entries = _entries(b, array, key)
    spare = array.rank - sum(map(_axes_taken, entries))
    view, axis, picks = array, 0, {}
    for entry in entries:
        if entry is None:
            view = view.along((*range(axis), None, *range(axis, view.rank)))
        elif isinstance(entry, Slice) and entry != EVERYTHING:
            view = window(view, axis, *slice_bounds(b, entry, view.shape[axis]))
        elif isinstance(entry, Scalar):
            index = scalars.widened(b, entry.expr)
            view = at_position(view, axis, position(b, index, view.shape[axis]))
            continue
        elif isinstance(entry, Array):
            picks[axis] = entry
            if entry.dtype == BOOL:
                _match_mask(b, entry, view.shape[axis:])
        axis += spare if entry is Ellipsis else max(_axes_taken(entry), 1)
    advanced = [k for k, entry in enumerate(entries) if isinstance(entry, Array | Scalar)]
    apart = bool(advanced) and advanced[-1] - advanced[0] >= len(advanced)
    written_ellipsis = any(part is Ellipsis for part in (key if isinstance(key, tuple) else [key]))
    return _Subscript(view, picks, apart, not view.rank and not written_ellipsis)


def _match_mask(b: Builder, mask: Array, shape: Index) -> None:
    for mine, theirs in zip(mask.shape, shape, strict=False):
        if not b.same(mine, theirs):
            b.check(build.equal(mine, theirs), IndexError, "boolean index did not match the array")


@dataclass(frozen=True, slots=True)
class Selection:
    """The elements that a subscript picks: `place(i)` for each index `i` of `shape`."""

    shape: Index
    place: Callable[[Index], Load]
    order: arrays.Order | None = None


def _selection(b: Builder, subscript: _Subscript) -> Selection:
    view = subscript.view
    picks: dict[int, tuple[Array, Callable[[Expr], Expr]]] = {}
    for axis, indices in subscript.picks.items():
        if indices.dtype == BOOL:
            picks |= {k: (found, lambda e: e) for k, found in enumerate(nonzero(b, indices), axis)}
        else:
            picks[axis] = indices, positions(b, indices, view.shape[axis])
    try:
        common = arrays.broadcast_shapes(b, *(indices.shape for indices, _ in picks.values()))
    except Raises:
        raise Raises(IndexError, "indexing arrays could not be broadcast together") from None
    spread = {axis: arrays.broadcast_array(b, pick[0], common) for axis, pick in picks.items()}
    kept = [axis for axis in range(view.rank) if axis not in picks]
    start = 0 if subscript.leading else min(picks)
    stop = start + len(common)

    def place(index: Index) -> Load:
        full = dict(zip(kept, index[:start] + index[stop:], strict=True))
        full |= {axis: picks[axis][1](spread[axis].at(index[start:stop])) for axis in picks}
        return view.at(tuple(full[axis] for axis in range(view.rank)))

    extents = tuple(view.shape[axis] for axis in kept)
    shape = extents[:start] + common + extents[start:]
    # NumPy lays the picked axes out first, wherever they stand in the result.
    order = (*range(start, stop), *range(start), *range(stop, len(shape)))
    return Selection(shape, place, order)


def selection(b: Builder, array: Array, key: Value) -> Selection:
    subscript = _subscript(b, array, key)
    view = subscript.view
    return _selection(b, subscript) if subscript.picks else Selection(view.shape, view.at)


def get_item(b: Builder, array: Array, key: Value) -> Operand:
    subscript = _subscript(b, array, key)
    if subscript.picks:
        chosen = _selection(b, subscript)
        return arrays.tabulate(b, chosen.shape, chosen.place, chosen.order)
    return Scalar(b.let(subscript.view.at(()))) if subscript.element else subscript.view


def _spread_mask(subscript: _Subscript) -> Array | None:
    """The only index array, if it is a mask, as a view with the shape of what it indexes."""
    (axis, mask), *others = subscript.picks.items()
    if others or mask.dtype != BOOL:
        return None
    before: tuple[Move, ...] = ((),) * axis
    after: tuple[Move, ...] = ((),) * (subscript.view.rank - axis - mask.rank)
    return replace(mask, shape=subscript.view.shape, moves=before + mask.moves + after)


def masked_view(b: Builder, array: Array, key: Value) -> tuple[Array, Array] | None:
    """For a subscript with one mask: the view that it masks, and the mask in that shape."""
    parts = key if isinstance(key, tuple) else (key,)
    if not any(isinstance(part, Array) and part.dtype == BOOL for part in parts):
        return None
    subscript = _subscript(b, array, key)
    mask = _spread_mask(subscript)
    return (subscript.view, mask) if mask else None


def set_item(b: Builder, array: Array, key: Value, value: Value) -> None:
    arrays.require_writeable(array)
    subscript = _subscript(b, array, key)
    view = subscript.view
    if subscript.element:
        if isinstance(value, Array) and value.rank:
            raise Refusal("an array is assigned to one element", "index the array first")
        b.store(view.at(()), scalars.assigned(b, scalars.as_scalar(b, value), view.dtype))
        return
    if not subscript.picks:
        arrays.assign(b, view, value)
        return
    if isinstance(value, Scalar) and not value.python:
        value = Scalar(build.cast(value.expr, view.dtype))
    if isinstance(value, Scalar) and (mask := _spread_mask(subscript)):
        arrays.assign(b, view, value, mask)
        return
    chosen = _selection(b, subscript)
    source = arrays.for_assignment(b, value, chosen.shape, view.dtype)
    arrays.update(
        b, chosen.shape, chosen.place, lambda i: build.cast(arrays.element(source, i), view.dtype)
    )
