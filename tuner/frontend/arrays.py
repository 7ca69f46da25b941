"""The array primitives that NumPy's functions are built from: broadcast, map, reduce, update."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tuner.frontend import columns, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import table
from tuner.frontend.values import (
    Array,
    GrownList,
    Index,
    ItemKind,
    List,
    Maybe,
    Move,
    NumberList,
    Raises,
    Range,
    Refusal,
    Scalar,
    Value,
    describe,
)
from tuner.transforms import build
from tuner.transforms.expr import ONE, TRUE, ZERO, Buffer, Const, DType, Expr, Load, Var, is_integer
from tuner.transforms.ir import Alloc, Axes, Map, Reduce, Scan, Update

Operand: TypeAlias = Array | Scalar
Order: TypeAlias = tuple[int, ...]
Element: TypeAlias = Callable[[Index], Expr]

MISMATCH = "operands could not be broadcast together"


def shape_of(value: Operand) -> Index:
    return value.shape if isinstance(value, Array) else ()


def element(value: Operand, index: Index) -> Expr:
    return value.at(index) if isinstance(value, Array) else value.expr


# Layout


def memory_order(array: Array) -> Order:
    """The axes from the largest stride to the smallest. Those that do not move keep their place."""
    moving = [k for k in range(array.rank) if array.moves[k] and array.shape[k] != ONE]
    ranked = iter(sorted(moving, key=lambda k: min(axis for axis, _ in array.moves[k])))
    return tuple(next(ranked) if k in moving else k for k in range(array.rank))


def common_order(rank: int, operands: Sequence[Operand]) -> Order:
    """NumPy's "K" layout for a result: the operands' where they agree, and C order where not."""
    places = [
        [
            min(axis for axis, _ in move) if move and extent != ONE else None
            for move, extent in pairs
        ]
        for array in operands
        if isinstance(array, Array)
        for pairs in [zip(array.moves, array.shape, strict=True)]
    ]
    inner_first = list(range(rank))[::-1]
    for position in range(1, rank):
        axis, target = inner_first[position], position
        for earlier in range(position - 1, -1, -1):
            other = inner_first[earlier]
            votes = [
                x > y
                for p in places
                for x, y in [(p[axis], p[other])]
                if x is not None and y is not None
            ]
            if votes and not all(votes):
                break
            target = earlier if votes else target
        inner_first.insert(target, inner_first.pop(position))
    return tuple(inner_first[::-1])


# Broadcasting


def _common_extent(b: Builder, x: Expr, y: Expr) -> Expr:
    if ONE in (x, y):
        return y if x == ONE else x
    if b.same(x, y):
        return y if isinstance(y, Const) else x
    if b.same(x, 1) or b.same(y, 1):
        return y if b.same(x, 1) else x
    fits = build.any_of(build.equal(x, y), build.equal(x, 1), build.equal(y, 1))
    b.check(fits, ValueError, MISMATCH)
    return build.select(build.equal(x, 1), y, x)


def broadcast_shapes(b: Builder, *shapes: Index) -> Index:
    rank = max(map(len, shapes), default=0)
    result: list[Expr] = [ONE] * rank
    for shape in shapes:
        for axis, extent in enumerate(shape, rank - len(shape)):
            result[axis] = _common_extent(b, result[axis], extent)
    return tuple(result)


def _stretched(b: Builder, move: Move, extent: Expr, wanted: Expr) -> Move:
    if extent == ONE:
        return ()
    if b.same(extent, wanted):
        return move
    if b.same(extent, 1):
        return ()
    single = build.equal(extent, 1)
    b.check(build.any_of(build.equal(extent, wanted), single), ValueError, MISMATCH)
    return tuple((axis, build.select(single, ZERO, step)) for axis, step in move)


def broadcast_array(b: Builder, array: Array, shape: Index) -> Array:
    if array.rank > len(shape):
        raise Raises(ValueError, MISMATCH)
    padded = array.along((None,) * (len(shape) - array.rank) + tuple(range(array.rank)))
    triples = zip(padded.moves, padded.shape, shape, strict=True)
    return replace(padded, shape=shape, moves=tuple(_stretched(b, *triple) for triple in triples))


def broadcast_to(b: Builder, value: Operand, shape: Index) -> Operand:
    return broadcast_array(b, value, shape) if isinstance(value, Array) else value


def broadcast(b: Builder, *operands: Operand) -> tuple[Index, list[Operand]]:
    shape = broadcast_shapes(b, *map(shape_of, operands))
    return shape, [broadcast_to(b, operand, shape) for operand in operands]


# New arrays


def _axes(b: Builder, shape: Index, order: Order | None, hint: str = "i") -> tuple[Axes, Index]:
    """Counters in memory order, and the same as an index in the array's own order."""
    order = tuple(range(len(shape))) if order is None else order
    counters: dict[int, Var] = {axis: b.var(hint) for axis in order}
    index = tuple(ZERO if shape[axis] == ONE else counters[axis] for axis in range(len(shape)))
    return tuple((counters[axis], shape[axis]) for axis in order), index


def _result(b: Builder, axes: Axes, dtype: DType) -> Buffer:
    return Buffer(b.name("a"), dtype, tuple(extent for _, extent in axes))


def empty(b: Builder, shape: Index, dtype: DType, order: Order | None = None) -> Array:
    laid_out = shape if order is None else tuple(shape[axis] for axis in order)
    buffer = Buffer(b.name("a"), dtype, laid_out)
    b.emit(Alloc(buffer))
    return Array.whole(buffer, order)


def tabulate(b: Builder, shape: Index, value: Element, order: Order | None = None) -> Array:
    """A new array with `value(index)` at each index. `value` must not emit statements."""
    axes, index = _axes(b, shape, order)
    expr = value(index)
    out = _result(b, axes, expr.dtype)
    b.emit(Map(out, axes, expr))
    return Array.whole(out, order)


def mapped(b: Builder, function: Callable[..., Expr], *operands: Operand) -> Operand:
    """`function` of the broadcast operands' elements. Like a ufunc, it gives no array of rank 0."""
    shape, views = broadcast(b, *operands)
    if not shape:
        given = [b.let(element(view, ())) for view in views]
        value = function(*given)
        return Scalar(value if value in given else b.let_wrapping(value))
    order = common_order(len(shape), views)
    return tabulate(b, shape, lambda i: function(*(element(view, i) for view in views)), order)


def copy(b: Builder, array: Array, dtype: DType | None = None, order: Order | None = None) -> Array:
    order = memory_order(array) if order is None else order
    return tabulate(b, array.shape, lambda i: build.cast(array.at(i), dtype or array.dtype), order)


def accumulated(
    b: Builder,
    shape: Index,
    over: Index,
    accumulate: str,
    value: Callable[[Index, Index], Expr],
    *,
    initial: Expr | None = None,
    order: Order | None = None,
    inner: Order | None = None,
) -> Array:
    """A new array: at each index `i`, `value(i, k)` accumulated over all `k` in `over`."""
    axes, index = _axes(b, shape, order)
    reduced, counters = _axes(b, over, inner, "k")
    expr = value(index, counters)
    out = _result(b, axes, expr.dtype)
    if initial is None:
        adding = accumulate in ("add", "sum")
        initial = build.const(0, expr.dtype) if adding else build.identity(accumulate, expr.dtype)
    b.emit(Reduce(out, axes, reduced, accumulate, initial, expr))
    return Array.whole(out, order)


def scan(b: Builder, array: Array, axis: int, operation: str, dtype: DType) -> Array:
    order = memory_order(array)
    axes, index = _axes(b, array.shape, order)
    out = _result(b, axes, dtype)
    b.emit(Scan(out, axes, order.index(axis), operation, build.cast(array.at(index), dtype)))
    return Array.whole(out, order)


def unwrapped(b: Builder, array: Array) -> Operand:
    """A result of rank 0 as the scalar that NumPy gives for it."""
    return array if array.rank else Scalar(b.let(array.at(())))


def for_each(b: Builder, shape: Index, action: Callable[[Index], None], at: Index = ()) -> None:
    """Element loops in C order, around what `action` emits."""
    if len(at) == len(shape):
        action(at)
        return
    with b.loop(shape[len(at)]) as counter:
        for_each(b, shape, action, (*at, counter))


def unravel(position: Expr, shape: Index) -> Index:
    index = []
    for extent in shape[:0:-1]:
        index.append(build.mod(position, extent))
        position = build.floordiv(position, extent)
    return (position, *index[::-1])[: len(shape)]


def check_each(
    b: Builder, array: Array, test: Callable[[Expr], Expr], exception: type[Exception], message: str
) -> None:
    """Raises at run time unless every element passes the test."""
    if not holds_for_each(b, array, test):
        every = accumulated(b, (), array.shape, "logical_and", lambda _, k: test(array.at(k)))
        b.check(b.let(every.at(())), exception, message)


def holds_for_each(b: Builder, array: Array, test: Callable[[Expr], Expr]) -> bool:
    """Whether every element is known to pass the test, by its type or by a guard on its range."""
    sample = b.var("element", array.dtype)
    b.assumed.definitions[sample] = Load(array.buffer, array.origin)
    return b.proves(test(sample), scan=True)


# Writing


def require_writeable(array: Array) -> None:
    if not array.writeable:
        raise Refusal(
            "a broadcast view, an item of a growing list or another read-only array is written to",
            "copy it first",
        )


def update(
    b: Builder,
    shape: Index,
    place: Callable[[Index], Load],
    value: Element,
    *,
    mask: Element | None = None,
    accumulate: str | None = None,
    order: Order | None = None,
) -> None:
    """Writes `value(i)` to `place(i)` for each index `i` of `shape`, reading before writing."""
    axes, index = _axes(b, shape, order)
    target = place(index)
    condition = mask(index) if mask else TRUE
    b.emit(Update(target.buffer, axes, target.index, value(index), condition, accumulate))


def for_assignment(b: Builder, value: Value, shape: Index, dtype: DType) -> Operand:
    """The right-hand side of `array[...] = value`, ready to be cast element by element."""
    if isinstance(value, Scalar):
        return Scalar(b.let(scalars.assigned(b, value, dtype)))
    source = as_array(b, value, None if isinstance(value, Array) else dtype)
    extra = max(source.rank - len(shape), 0)
    for extent in source.shape[:extra]:
        b.check(build.equal(extent, 1), ValueError, MISMATCH)
    return broadcast_array(b, source.along(tuple(range(extra, source.rank))), shape)


def assign(b: Builder, target: Array, value: Value, mask: Operand | None = None) -> None:
    require_writeable(target)
    if value == target:
        return
    source = for_assignment(b, value, target.shape, target.dtype)
    chosen = mask and broadcast_to(b, mask, target.shape)
    update(
        b,
        target.shape,
        target.at,
        lambda i: build.cast(element(source, i), target.dtype),
        mask=(lambda i: element(chosen, i)) if chosen else None,
        order=memory_order(target),
    )


# Conversion


def as_operand(b: Builder, value: Value) -> Operand:
    return value if isinstance(value, Scalar | Array) else as_array(b, value)


def as_array(b: Builder, value: Value, dtype: DType | None = None) -> Array:
    """`np.asarray`."""
    match value:
        case Array():
            return value if dtype in (None, value.dtype) else copy(b, value, dtype)
        case Scalar():
            expr = scalars.assigned(b, value, dtype) if value.python and dtype else value.expr
            return tabulate(b, (), lambda _: build.cast(expr, dtype or expr.dtype))
        case Maybe():
            b.abandon_unless(value.present, "None is put into an array")
            return as_array(b, value.value, dtype)
        case GrownList():
            return _from_grown(b, value, dtype)
        case NumberList():
            return _from_numbers(b, value, dtype)
        case Range():
            start, step, length = value.start, value.step, b.maximum(value.length, ZERO)
            counted = tabulate(b, (length,), lambda i: build.add(start, build.mul(i[0], step)))
            return as_array(b, counted, dtype)
        case tuple() | List():
            return _from_items(b, value, dtype)
    if conversion := table.member(value, "__array__"):
        converted: Array = conversion.implementation(b, value, dtype)
        return converted
    raise Refusal(f"an array is needed here, not {describe(value)}")


def _from_grown(b: Builder, grown: GrownList, dtype: DType | None) -> Array:
    views = columns.views(b, grown)
    count, stored = views[0].shape[0], iter(views)
    common = dtype or np.result_type(*(view.dtype for view in views)).name
    if grown.kind.sort != "scalar" or (dtype is None and common != "float64"):
        b.abandon_unless(build.less(0, count), "an empty list makes a float64 vector")

    def stacked(kind: ItemKind) -> Array:
        if not kind.parts:
            view = next(stored)
            checked = kind.sort == "scalar" and kind.python
            return _from_numbers(b, NumberList(view), common) if checked else copy(b, view, common)
        if kind.made and not issubclass(kind.made.cls, tuple):
            raise Refusal("a list of objects is made into an array", "list their attributes")
        parts = list(map(stacked, kind.parts))
        if any(part.shape != parts[0].shape for part in parts):
            raise Refusal("the items of a list hold parts of different shapes", "use two lists")
        out = empty(b, (count, Const(len(parts)), *parts[0].shape[1:]), common)
        for k, part in enumerate(parts):
            origin = (ZERO, Const(k), *out.origin[2:])
            assign(b, replace(out.along((0, *range(2, out.rank))), origin=origin), part)
        return out

    return stacked(grown.kind)


def _from_numbers(b: Builder, numbers: NumberList, dtype: DType | None) -> Array:
    source = numbers.array
    if dtype is None and source.dtype != "float64":
        b.abandon_unless(build.less(0, source.shape[0]), "an empty list makes a float64 array")
    if dtype is None or dtype == source.dtype or not is_integer(dtype):
        return copy(b, source, dtype)
    out = empty(b, source.shape, dtype)
    with b.loop(source.shape[0]) as k:
        b.store(out.at((k,)), scalars.assigned(b, Scalar(b.let(source.at((k,))), True), dtype))
    return out


def _leaves(b: Builder, value: Value, path: Index) -> tuple[Index, list[tuple[Index, Operand]]]:
    """The shape of nested sequences, and each scalar or array in them with its position."""
    if not isinstance(value, tuple | List):
        leaf = as_operand(b, value)
        return shape_of(leaf), [(path, leaf)]
    items = value.items if isinstance(value, List) else value
    parts = [_leaves(b, item, (*path, Const(k))) for k, item in enumerate(items)]
    inner = parts[0][0] if parts else ()
    ragged = "setting an array element with a sequence"
    for shape, _ in parts[1:]:
        if len(shape) != len(inner):
            raise Raises(ValueError, ragged)
        for x, y in zip(shape, inner, strict=True):
            require_same(b, x, y, ragged)
    return (Const(len(items)), *inner), [leaf for _, found in parts for leaf in found]


def _from_items(b: Builder, value: Value, dtype: DType | None) -> Array:
    shape, leaves = _leaves(b, value, ())
    dtypes = [leaf.dtype for _, leaf in leaves] or ["float64"]
    out = empty(b, shape, dtype or np.result_type(*dtypes).name)
    for path, leaf in leaves:
        rest = tuple(range(len(path), out.rank))
        origin = out.locate(path + (ZERO,) * len(rest))
        if isinstance(leaf, Scalar):
            b.store(Load(out.buffer, origin), scalars.assigned(b, leaf, out.dtype))
        else:
            assign(b, replace(out.along(rest), origin=origin, shape=leaf.shape), leaf)
    return out


def require_same(b: Builder, x: Expr, y: Expr, message: str) -> None:
    """Two extents that must be equal, with no broadcasting."""
    if not b.same(x, y):
        b.check(build.equal(x, y), ValueError, message)
