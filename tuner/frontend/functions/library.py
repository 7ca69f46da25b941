"""Calls to NumPy, made from compiled code: Bessel functions, sorting, transforms."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tuner.frontend import arrays, containers, forms, scalars, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.shapes import flat, rolled
from tuner.frontend.functions.subset import inlined
from tuner.frontend.functions.table import row
from tuner.frontend.values import (
    Array,
    Dict,
    Index,
    Raises,
    Refusal,
    Scalar,
    Value,
    integer,
    number,
)
from tuner.runtime.identity import library_name
from tuner.runtime.interface import Request
from tuner.transforms import build
from tuner.transforms.expr import (
    INDEX,
    TRUE,
    Address,
    Const,
    Expr,
    is_complex,
    is_integer,
)
from tuner.transforms.ir import Call

_LAST = integer(-1)
_LONGEST_INSERTED = 96


def ask(
    b: Builder,
    function: Callable[..., Any],
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    outputs: Sequence[Array | None],
) -> None:
    """Emits `outputs[...] = function(*args, **kwargs)`. An output that is None is dropped."""
    name = library_name(function)
    assert name, function
    request(b, name, args, kwargs, outputs)


def request(
    b: Builder,
    name: str,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    outputs: Sequence[Array | None],
    *,
    pure: bool = True,
) -> None:
    """`ask` for a function by the name that `identity.resolve` takes."""
    words: list[Expr] = []
    form = forms.export(b, (tuple(args), Dict(dict(kwargs)), tuple(outputs)), words, {})
    writes = tuple(output.buffer for output in outputs if output)
    mentioned = dict.fromkeys(word.buffer for word in words if isinstance(word, Address))
    reads = tuple(buffer for buffer in mentioned if buffer not in writes)
    reads += (b.memory.words, b.memory.reals, b.memory.elements) if b.memory else ()
    b.emit(Call("host", (Const(len(b.requests)), *words), reads, writes))
    b.requests.append(Request(name, form, pure))


def given(**options: Value) -> dict[str, Value]:
    return {name: value for name, value in options.items() if value is not None}


# Bessel functions


@row(np.i0, in_library=True)
def _i0(b: Builder, x: Value) -> Array:
    array = arrays.as_array(b, x)
    if is_complex(array.dtype):
        raise Raises(TypeError, "i0 not supported for complex values")
    dtype = array.dtype if array.dtype == "float32" else scalars.FLOAT
    out = arrays.empty(b, array.shape, dtype, arrays.memory_order(array))
    ask(b, np.i0, [array], {}, [out])
    return out


@row(np.kaiser, in_library=True)
def _kaiser(b: Builder, M: Value, beta: Value) -> Array:
    if not is_integer(scalars.as_scalar(b, M).dtype):
        raise Refusal("a window whose length is not an integer is not supported", "use int()")
    out = arrays.empty(b, (b.maximum(scalars.as_index(b, M), Const(0)),), scalars.FLOAT)
    ask(b, np.kaiser, [M, scalars.as_scalar(b, beta)], {}, [out])
    return out


# Mantissas and exponents


def _floats(b: Builder, x: Value) -> Array:
    array = arrays.as_array(b, x)
    if array.dtype not in ("float32", "float64"):
        raise Refusal("np.ldexp or np.frexp of anything but floats is not supported", "convert it")
    return array


def _unboxed(b: Builder, out: Array) -> Value:
    return out if out.rank else Scalar(b.let(out.at(())))


@row(np.frexp, in_library=True)
def _frexp(b: Builder, x: Value, /) -> Value:
    array = _floats(b, x)
    order = arrays.memory_order(array)
    outputs = [arrays.empty(b, array.shape, dtype, order) for dtype in (array.dtype, "int32")]
    ask(b, np.frexp, [array], {}, outputs)
    return tuple(_unboxed(b, out) for out in outputs)


@row(np.ldexp, in_library=True)
def _ldexp(b: Builder, x: Value, exponent: Value, /) -> Value:
    array, powers = _floats(b, x), arrays.as_operand(b, exponent)
    if not is_integer(powers.dtype):
        raise Raises(TypeError, "the exponent is not an integer")
    product = ufuncs.apply(b, "multiply", array, powers)
    like = arrays.as_array(b, product)
    out = arrays.empty(b, like.shape, array.dtype, arrays.memory_order(like))
    ask(b, np.ldexp, [array, powers], {}, [out])
    return _unboxed(b, out)


# Sorting


def _ordered(
    function: Callable[..., Any], b: Builder, a: Value, axis: Value, options: Mapping[str, Value]
) -> Array:
    array = flat(b, a) if axis is None else arrays.as_array(b, a)
    at = arguments.axis(b, axis or _LAST, array.rank)
    if function in (np.argsort, np.argpartition):
        out = arrays.empty(b, array.shape, INDEX)
    else:
        out = arrays.empty(b, array.shape, array.dtype, arrays.memory_order(array))
    declined: Expr = TRUE
    if b.loop_depth and array.rank == 1 and "kth" not in options and not is_complex(array.dtype):
        kind = options.get("kind", "quicksort")
        if "stable" not in options and kind in ("quicksort", "stable", "mergesort"):
            short = _short_sort if function is np.sort else _short_argsort
            declined = build.negate(
                b.call(short, [array, out, number(kind != "quicksort")], {}).expr
            )
    with contextlib.nullcontext() if declined == TRUE else b.when(declined):
        ask(b, function, [array], {"axis": integer(at), **options}, [out])
    return out


@inlined
def _short_sort(a: Value, out: Value, stable: Value) -> Value:
    """By insertion, which for so few items is quicker than a call. False if it declines."""
    if len(a) > _LONGEST_INSERTED:
        return False
    for k, x in enumerate(a):
        if x != x:
            return False
        while k > 0 and x < out[k - 1]:
            out[k] = out[k - 1]
            k -= 1
        out[k] = x
    return True


@inlined
def _short_argsort(a: Value, out: Value, stable: Value) -> Value:
    """It also declines equal items, whose order only NumPy's own unstable sort knows."""
    if len(a) > _LONGEST_INSERTED:
        return False
    for position, x in enumerate(a):
        k = position
        while k > 0 and x < a[out[k - 1]]:
            out[k] = out[k - 1]
            k -= 1
        if x != x or (not stable and k > 0 and x == a[out[k - 1]]):
            return False
        out[k] = position
    return True


def _sort(
    function: Callable[..., Any],
    b: Builder,
    a: Value,
    axis: Value = _LAST,
    kind: Value = None,
    *,
    stable: Value = None,
) -> Array:
    return _ordered(function, b, a, axis, given(kind=kind, stable=stable))


def _partition(
    function: Callable[..., Any], b: Builder, a: Value, kth: Value, axis: Value = _LAST
) -> Array:
    return _ordered(function, b, a, axis, {"kth": kth})


row(np.sort, in_library=True)(functools.partial(_sort, np.sort))
row(np.argsort, method="argsort", in_library=True)(functools.partial(_sort, np.argsort))
row(np.partition, in_library=True)(functools.partial(_partition, np.partition))
row(np.argpartition, method="argpartition", in_library=True)(
    functools.partial(_partition, np.argpartition)
)


@row(method="sort", in_library=True)
def _sort_in_place(b: Builder, a: Value, axis: Value = _LAST, kind: Value = None) -> None:
    if axis is None or not isinstance(a, Array):
        raise Refusal("this form of `.sort` is not supported", "use np.sort")
    arrays.assign(b, a, _sort(np.sort, b, a, axis, kind))


@row(np.lexsort, in_library=True)
def _lexsort(b: Builder, keys: Value) -> Array:
    columns = tuple(arrays.as_array(b, key) for key in containers.items(b, keys))
    if not columns or not columns[0].rank:
        raise Refusal("np.lexsort of scalars is not supported", "pass a tuple of arrays")
    out = arrays.empty(b, columns[0].shape, INDEX)
    ask(b, np.lexsort, [columns], {}, [out])
    return out


# Fourier transforms


def _transform(
    name: str, b: Builder, array: Array, lengths: Index | None, axes: Sequence[int], norm: Value
) -> Array:
    if not axes or len(set(axes)) < len(axes) or (lengths and len(lengths) != len(axes)):
        raise Refusal(f"these axes of np.fft.{name} are not supported", "name each axis once")
    function, shape, last = getattr(np.fft, name), list(array.shape), axes[-1]
    try:
        dtype = function(np.ones((2, 2), array.dtype)).dtype.name
    except TypeError as error:
        raise Raises(TypeError, str(error)) from None
    if name.startswith(("irfft", "hfft")):
        shape[last] = build.mul(build.sub(shape[last], 1), 2)
    for axis, length in zip(axes, lengths or (), strict=False):
        shape[axis] = length
    points = tuple(integer(shape[axis]) for axis in axes)
    b.abandon_unless(build.all_of(*(build.less(0, n.expr) for n in points)), "an empty transform")
    if name.startswith(("rfft", "ihfft")):
        shape[last] = build.add(build.floordiv(shape[last], 2), 1)
    out = arrays.empty(b, tuple(shape), dtype, arrays.memory_order(array))
    several = (points, tuple(map(integer, axes)))
    where = (points[0], integer(last)) if name.endswith("fft") else several
    ask(b, function, [array, *where, norm], {}, [out])
    return out


def _along_one(
    name: str, b: Builder, a: Value, n: Value = None, axis: Value = _LAST, norm: Value = None
) -> Array:
    array = arrays.as_array(b, a)
    lengths = None if n is None else (scalars.as_index(b, n),)
    return _transform(name, b, array, lengths, [arguments.axis(b, axis, array.rank)], norm)


def _along_several(
    name: str, b: Builder, a: Value, s: Value = None, axes: Value = None, norm: Value = None
) -> Array:
    array = arrays.as_array(b, a)
    lengths = None if s is None else arguments.integers(b, s)
    count = 2 if name.endswith("2") else array.rank if lengths is None else len(lengths)
    chosen = tuple(map(integer, range(-count, 0))) if axes is None else axes
    places = [arguments.axis(b, axis, array.rank) for axis in containers.items(b, chosen)]
    return _transform(name, b, array, lengths, places, norm)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    row(getattr(np.fft, _name), in_library=True)(functools.partial(_along_one, _name))
for _name in (stem + rank for stem in ("fft", "ifft", "rfft", "irfft") for rank in "2n"):
    row(getattr(np.fft, _name), in_library=True)(functools.partial(_along_several, _name))


@row(np.fft.fftfreq, in_subset=True)
def _fftfreq(n: Value, d: Value = 1.0) -> Value:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    step = 1.0 / (n * d)
    k = np.arange(n)
    return np.where(k < (n - 1) // 2 + 1, k, k - n) * step


@row(np.fft.rfftfreq, in_subset=True)
def _rfftfreq(n: Value, d: Value = 1.0) -> Value:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return np.arange(n // 2 + 1) * (1.0 / (n * d))


def _centred(sign: int, b: Builder, x: Value, axes: Value = None) -> Array:
    array = arrays.as_array(b, x)
    places = arguments.axes(b, axes, array.rank)
    return rolled(b, array, {k: build.mul(build.floordiv(array.shape[k], 2), sign) for k in places})


row(np.fft.fftshift)(functools.partial(_centred, 1))
row(np.fft.ifftshift)(functools.partial(_centred, -1))
