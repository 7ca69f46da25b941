"""Functions that stay calls to NumPy, made from compiled code: sorting, transforms and random."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tuner.frontend import arrays, containers, forms, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.shapes import flat, rolled
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Dict, Index, Raises, Refusal, Scalar, Value, integer
from tuner.runtime.identity import library_name
from tuner.runtime.interface import Request
from tuner.transforms import build
from tuner.transforms.expr import INDEX, ZERO, Address, Const, DType, Expr, is_integer
from tuner.transforms.ir import Call

_LAST = integer(-1)


def ask(
    b: Builder,
    function: Callable[..., Any],
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    outputs: Sequence[Array | None],
    *,
    pure: bool = True,
) -> None:
    """Emits `outputs[...] = function(*args, **kwargs)`. An output that is None is dropped."""
    name = library_name(function)
    assert name, function
    words: list[Expr] = []
    form = forms.export(b, (tuple(args), Dict(dict(kwargs)), tuple(outputs)), words, {})
    writes = tuple(output.buffer for output in outputs if output)
    mentioned = dict.fromkeys(word.buffer for word in words if isinstance(word, Address))
    reads = tuple(buffer for buffer in mentioned if buffer not in writes)
    b.emit(Call("host", (Const(len(b.requests)), *words), reads, writes))
    b.requests.append(Request(name, form, pure))


def given(**options: Value) -> dict[str, Value]:
    return {name: value for name, value in options.items() if value is not None}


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
    ask(b, function, [array], {"axis": integer(at), **options}, [out])
    return out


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


# Random numbers, from NumPy's global generator

_DISTRIBUTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("random", "random_sample", "standard_normal", "standard_exponential"), ()),
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), ("loc", "scale")),
    **dict.fromkeys(("exponential", "rayleigh"), ("scale",)),
    **dict.fromkeys(("chisquare", "standard_t"), ("df",)),
    **dict.fromkeys(("uniform", "randint"), ("low", "high")),
    "lognormal": ("mean", "sigma"),
    "gamma": ("shape", "scale"),
    "beta": ("a", "b"),
    "weibull": ("a",),
    "poisson": ("lam",),
    "binomial": ("n", "p"),
    "geometric": ("p",),
}
"""The parameters that come before `size`."""
_DISCRETE = ("randint", "poisson", "binomial", "geometric")


def _drawn(
    b: Builder, name: str, args: Sequence[Value], kwargs: Mapping[str, Value], shape: Index
) -> Array:
    dtype: DType = INDEX if name in _DISCRETE else scalars.FLOAT
    out = arrays.empty(b, shape, arguments.dtype_of(kwargs.get("dtype")) or dtype)
    ask(b, getattr(np.random, name), args, kwargs, [out], pure=False)
    return out


def _distribution(name: str, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    names = (*_DISTRIBUTIONS[name], "size")
    bound = given(**dict(zip(names, args, strict=False)) | kwargs)
    size, typed = bound.pop("size", None), bound.pop("dtype", None)
    if len(args) > len(names) or (typed and size is None):
        raise Refusal(f"this form of np.random.{name} is not supported")
    if size is not None:
        return _drawn(b, name, args, kwargs, arguments.shape(b, size))
    shape, _ = arrays.broadcast(b, *(arrays.as_operand(b, value) for value in bound.values()))
    out = _drawn(b, name, args, kwargs, shape)
    return out if shape else Scalar(b.let(out.at(())), python=True)


def _of_extents(name: str, b: Builder, /, *extents: Value) -> Value:
    out = _drawn(b, name, extents, {}, arguments.shape(b, extents))
    return out if extents else Scalar(b.let(out.at(())), python=True)


for _name in _DISTRIBUTIONS:
    row(getattr(np.random, _name), in_library=True)(functools.partial(_distribution, _name))
for _name in ("rand", "randn"):
    row(getattr(np.random, _name), in_library=True)(functools.partial(_of_extents, _name))


@row(np.random.seed, in_library=True)
def _seed(b: Builder, seed: Value = None) -> None:
    ask(b, np.random.seed, [seed], {}, [], pure=False)


def _population(b: Builder, a: Value) -> tuple[Index, DType]:
    """Of an array, or of the range that an integer stands for."""
    if isinstance(a, Scalar) and is_integer(a.dtype):
        return (b.maximum(scalars.as_index(b, a), ZERO),), INDEX
    if not isinstance(a, Array) or not a.rank:
        raise Refusal("random items are drawn from something else than an array or an integer")
    return a.shape, a.dtype


@row(np.random.permutation, in_library=True)
def _permutation(b: Builder, x: Value, /) -> Array:
    out = arrays.empty(b, *_population(b, x))
    ask(b, np.random.permutation, [x], {}, [out], pure=False)
    return out


@row(np.random.shuffle, in_library=True)
def _shuffle(b: Builder, x: Value, /) -> None:
    if not isinstance(x, Array):
        raise Refusal("only arrays can be shuffled", "use np.random.permutation")
    arrays.assign(b, x, _permutation(b, x))


@row(np.random.choice, in_library=True)
def _choice(
    b: Builder, a: Value, size: Value = None, replace: Value = None, p: Value = None
) -> Value:
    pool = a if isinstance(a, Scalar) else arrays.as_array(b, a)
    out = arrays.empty(b, () if size is None else arguments.shape(b, size), _population(b, pool)[1])
    ask(b, np.random.choice, [pool, size], given(replace=replace, p=p), [out], pure=False)
    return Scalar(b.let(out.at(())), python=isinstance(a, Scalar)) if size is None else out
