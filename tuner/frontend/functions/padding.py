"""Larger arrays made of an array's own elements: `pad`, `tile` and `repeat`."""

from __future__ import annotations

import numpy as np

from tuner.frontend import arrays, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.reductions import reduced
from tuner.frontend.functions.shapes import flat, reshaped
from tuner.frontend.functions.subset import inlined, refuse, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Dict, Index, Raises, Refusal, Scalar, Value, integer
from tuner.transforms import build
from tuner.transforms.expr import INDEX, ONE, ZERO, Expr, Load, Op, is_integer


def _pairs(b: Builder, value: Value, rank: int) -> list[tuple[Scalar, Scalar]]:
    """What to use before and after each axis."""
    if isinstance(value, Dict):
        raise Refusal("np.pad with a dict is not supported", "give a pair for each axis")
    items = arguments.one_or_many(b, value)
    nested = not all(isinstance(item, Scalar) for item in items)
    rows = [arguments.one_or_many(b, item) for item in items] if nested else [items]
    if len(rows) not in (1, rank) or {len(pair) for pair in rows} not in ({1}, {2}):
        raise Raises(ValueError, arrays.MISMATCH)
    pairs = [(scalars.as_scalar(b, pair[0]), scalars.as_scalar(b, pair[-1])) for pair in rows]
    return pairs * (rank // len(pairs))


def _source(mode: str, position: Expr, extent: Expr, once: bool) -> Expr:
    """Where an element comes from. If `once`, the padding is narrower than the array."""
    last = build.sub(extent, 1)
    if mode == "wrap":
        return Op("wrap", (position, extent), INDEX) if once else build.mod(position, extent)
    if mode == "edge":
        before: Expr = ZERO
        after = last
    else:
        repeated = int(mode == "symmetric")
        if not once:
            position = build.mod(
                position, build.maximum(build.mul(build.add(last, repeated), 2), 1)
            )
        before = build.sub(-repeated, position)
        after = build.add(last, last, repeated, build.sub(0, position))
    inside = build.choose(build.less(position, extent), position, after)
    return build.choose(build.less(position, 0), before, inside)


_STATISTICS = ("mean", "median", "minimum", "maximum")


@inlined
def _computed(a: Value, widths: Value, mode: Value, ends: Value) -> Value:
    """One axis after another, each from what the earlier ones have made."""
    if a.dtype.kind != "f" and mode in ("mean", "median", "linear_ramp"):
        refuse("this mode of np.pad for anything but floats")
    rely_on(a.size > 0, "an empty array is padded")
    for axis, (before, after) in enumerate(widths):
        rely_on(before >= 0 and after >= 0, "a width is negative")
        lanes = np.moveaxis(a, axis, -1)
        left = _border(lanes, before, mode, ends[axis][0])
        right = _border(lanes[..., ::-1], after, mode, ends[axis][1])[..., ::-1]
        a = np.concatenate((np.moveaxis(left, -1, axis), a, np.moveaxis(right, -1, axis)), axis)
    return a


def _border(lanes: Value, width: Value, mode: Value, end: Value) -> Value:
    """What comes before the start of the last axis."""
    edge, border = lanes[..., :1], np.empty((*lanes.shape[:-1], width), lanes.dtype)
    if mode == "linear_ramp":
        border[...] = np.arange(width) * ((edge - end) / max(width, 1)) + end
    elif mode in ("reflect", "symmetric"):
        start = int(mode == "reflect")
        rely_on(width < lanes.shape[-1], "an odd reflection is as wide as the array")
        border[...] = 2 * edge - lanes[..., start : start + width][..., ::-1]
    else:
        statistic: Value = {"mean": np.mean, "median": np.median, "minimum": np.min}
        border[...] = statistic.get(mode, np.max)(lanes, -1, keepdims=True)
    return border


@row(np.pad)
def _pad(
    b: Builder,
    array: Value,
    pad_width: Value,
    mode: Value = "constant",
    *,
    constant_values: Value = None,
    end_values: Value = None,
    reflect_type: Value = None,
) -> Value:
    source = arrays.as_array(b, array)
    ramps = mode == "linear_ramp" and reflect_type is None
    mirrors = mode in ("reflect", "symmetric") and reflect_type == "odd" and end_values is None
    plain = end_values is None and reflect_type is None
    if constant_values is None and (ramps or mirrors or (plain and mode in _STATISTICS)):
        ends = tuple(_pairs(b, end_values or integer(0), source.rank))
        return b.call(_computed, [source, tuple(_pairs(b, pad_width, source.rank)), mode, ends], {})
    copying = mode in ("edge", "wrap", "reflect", "symmetric") and constant_values is None
    if not source.rank or not plain or not (copying or mode == "constant"):
        raise Refusal("this mode of np.pad is not supported", "fill the border by assignments")
    widths = [
        [arguments.extent(b, scalars.as_index(b, width)) for width in pair]
        for pair in _pairs(b, pad_width, source.rank)
    ]
    shape = tuple(build.add(n, *pair) for n, pair in zip(source.shape, widths, strict=True))
    padded = [k for k, pair in enumerate(widths) if pair != [ZERO, ZERO]]
    if copying:
        filled = build.all_of(*(build.less(0, source.shape[k]) for k in padded))
        b.abandon_unless(filled, "an empty axis is padded")
    once = {k: all(b.proves(build.less(w, source.shape[k])) for w in widths[k]) for k in padded}
    fills = [
        [b.let(scalars.assigned(b, fill, source.dtype)) for fill in pair]
        for pair in _pairs(b, constant_values or integer(0), source.rank)
    ]

    def entry(index: Index) -> Expr:
        at = [build.sub(i, pair[0]) for i, pair in zip(index, widths, strict=True)]
        for k in padded if copying else ():
            at[k] = _source(mode, at[k], source.shape[k], once[k])
        value: Expr = source.at(tuple(at))
        for k in () if copying else padded:
            value = build.choose(build.less(at[k], source.shape[k]), value, fills[k][1])
            value = build.choose(build.less(at[k], 0), fills[k][0], value)
        return value

    fortran = tuple(range(source.rank))[::-1]
    return arrays.tabulate(
        b, shape, entry, fortran if arrays.memory_order(source) == fortran else None
    )


def _spread_out(b: Builder, view: Array, counts: Index, shape: Index) -> Array:
    """A copy of a view whose new axes are stretched to `counts`, under a shape of fewer axes."""
    stretched = arrays.broadcast_array(b, view, counts)
    return reshaped(b, arrays.copy(b, stretched, order=tuple(range(view.rank))), shape)


@row(np.tile)
def _tile(b: Builder, A: Value, reps: Value) -> Array:
    array, times = arrays.as_array(b, A), arguments.shape(b, reps)
    array = array.along((*(None,) * (len(times) - array.rank), *range(array.rank)))
    times = (ONE,) * (array.rank - len(times)) + times
    view = array.along(tuple(axis for k in range(array.rank) for axis in (None, k)))
    counts = tuple(n for pair in zip(times, array.shape, strict=True) for n in pair)
    return _spread_out(b, view, counts, tuple(map(build.mul, times, array.shape)))


@row(np.repeat, method="repeat")
def _repeat(b: Builder, a: Value, repeats: Value, axis: Value = None) -> Array:
    array = flat(b, a) if axis is None else arrays.as_array(b, a)
    at = arguments.axis(b, axis or integer(0), array.rank)
    before, extent, after = array.shape[:at], array.shape[at], array.shape[at + 1 :]
    counts = arrays.as_operand(b, repeats)
    if not is_integer(counts.dtype) or counts.dtype == "uint64":
        raise Refusal(f"np.repeat with {counts.dtype} counts is not supported", "use astype(int)")
    if isinstance(counts, Array) and counts.rank:
        origins = _origins(b, arrays.broadcast_array(b, counts, (extent,)))
        return arrays.tabulate(
            b,
            before + origins.shape + after,
            lambda i: array.at((*i[:at], origins.at((i[at],)), *i[at + 1 :])),
        )
    count = arguments.extent(b, scalars.as_index(b, counts))
    view = array.along((*range(at + 1), None, *range(at + 1, array.rank)))
    shape = (*before, build.mul(extent, count), *after)
    return _spread_out(b, view, (*before, extent, count, *after), shape)


def _origins(b: Builder, counts: Array) -> Array:
    """Each position as many times as its count."""
    counts = arrays.as_array(b, counts, INDEX)
    arrays.check_each(b, counts, lambda n: build.less_equal(0, n), ValueError, "a negative count")
    # Beyond this the sum could wrap.
    largest = b.let(reduced(b, "maximum", counts, (0,), INDEX, ZERO).at(()))
    b.abandon_unless(build.less(largest, 1 << 31), "a count is very large")
    total = arguments.extent(b, b.let(reduced(b, "add", counts, (0,), INDEX).at(()), "total"))
    origins, filled = arrays.empty(b, (total,), INDEX), Load(b.cell("filled", ZERO))
    with b.loop(counts.shape[0]) as position:
        start, count = b.let(filled), b.let(counts.at((position,)))
        with b.loop(count) as copy:
            b.store(origins.at((build.add(start, copy),)), position)
        b.store(filled, build.add(start, count))
    return origins
