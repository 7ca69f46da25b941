"""Python's built-in functions, `itertools.product`, and the methods of dicts."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from tuner.frontend import arrays, containers, indexing, operators, scalars, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.subset import intrinsic
from tuner.frontend.functions.table import members, row
from tuner.frontend.values import (
    Array,
    Dict,
    GrownList,
    List,
    Raises,
    Range,
    Refusal,
    Scalar,
    Slice,
    Stream,
    Value,
    describe,
    integer,
    number,
)
from tuner.transforms import build
from tuner.transforms.expr import BOOL, ONE, ZERO, Const, Expr, Load, Op, is_complex


@row(range)
def _range(b: Builder, first: Value, second: Value = None, step: Value = None, /) -> Range:
    start = ZERO if second is None else scalars.as_index(b, first)
    stop = scalars.as_index(b, first if second is None else second)
    stride, forward = indexing.step_of(b, step, "range")
    sign = 1 if forward else -1
    reach = build.mul(build.sub(stop, start), sign)
    return Range(start, build.ceildiv(reach, build.mul(stride, sign)), stride)


@row(len)
def _len(b: Builder, value: Value, /) -> Scalar:
    return integer(containers.length(b, value))


@row(slice)
def _slice(b: Builder, *bounds: Value) -> Slice:
    return Slice(None, bounds[0], None) if len(bounds) == 1 else Slice(*(*bounds, None)[:3])


@row(enumerate)
def _enumerate(b: Builder, iterable: Value, start: Value = None) -> Stream:
    inner, first = containers.stream(b, iterable), scalars.as_index(b, start or integer(0))

    def item(k: Expr) -> Value:
        return integer(build.add(k, first)), inner.item(k)

    return Stream(inner.length, item, inner.static, inner.lists)


@row(zip)
def _zip(b: Builder, first: Value, *others: Value, strict: Value = None) -> Stream:
    inner = [containers.stream(b, iterable) for iterable in (first, *others)]
    length = inner[0].length
    for other in inner[1:]:
        if not b.same(length, other.length):
            if arguments.flag(b, strict):
                b.abandon_unless(build.equal(length, other.length), "zip() of unequal lengths")
            length = b.minimum(length, other.length)
    static, read = any(s.static for s in inner), tuple(x for s in inner for x in s.lists)
    return Stream(length, lambda k: tuple(source.item(k) for source in inner), static, read)


@row(reversed)
def _reversed(b: Builder, sequence: Value, /) -> Stream:
    last = build.sub(containers.length(b, sequence), 1)
    inner = containers.stream(b, sequence)
    return Stream(inner.length, lambda k: inner.item(build.sub(last, k)), inner.static, inner.lists)


@row(itertools.product)
def _product(b: Builder, *iterables: Value, repeat: Value = None) -> Stream:
    """Like the original, it takes all the items before it gives the first."""
    kept = (
        x if isinstance(x, Range) else containers.collected(b, x, k)
        for k, x in enumerate(iterables)
    )
    inner = [containers.stream(b, iterable) for iterable in kept]
    inner *= 1 if repeat is None else arguments.constant(b, repeat, "`repeat`")
    shape = tuple(b.maximum(source.length, ZERO) for source in inner)
    static = any(source.static for source in inner)
    if static:
        shape = tuple(Const(b.constant(extent, "the length of a sequence")) for extent in shape)

    def item(k: Expr) -> Value:
        return tuple(s.item(at) for s, at in zip(inner, arrays.unravel(k, shape), strict=True))

    return Stream(build.product(shape), item, static)


@row(tuple)
def _tuple(b: Builder, iterable: Value = (), /) -> Value:
    return tuple(containers.items(b, iterable))


@row(list)
def _list(b: Builder, iterable: Value = (), /) -> Value:
    return containers.collected(b, iterable, "list")


@row(dict)
def _dict(b: Builder, **entries: Value) -> Dict:
    return Dict(entries, b.tick())


@row(isinstance)
def _isinstance(b: Builder, value: Value, kinds: Value, /) -> Scalar:
    stand_ins: dict[type, object] = {Array: np.empty(0), List: [], GrownList: [], Dict: {}}
    stand_ins |= {Slice: slice(0), Range: range(0)}
    if isinstance(value, Scalar):
        sample = np.dtype(value.dtype).type(0)
        stand_ins[Scalar] = sample.item() if value.python else sample
    classes = kinds if isinstance(kinds, tuple) else (kinds,)
    known = type(value) in stand_ins or value is None or isinstance(value, tuple | str)
    if (
        not known
        or containers.is_deque(value)
        or not all(isinstance(kind, type) for kind in classes)
    ):
        raise Refusal(f"isinstance() of {describe(value)} with this class is not supported")
    return number(isinstance(stand_ins.get(type(value), value), classes))


# Numbers


@row(bool)
def _bool(b: Builder, value: Value, /) -> Scalar:
    return operators.boolean(operators.truth(b, value))


@row(int)
def _int(b: Builder, value: Value, /) -> Scalar:
    return integer(b.let(scalars.to_integer(b, scalars.as_scalar(b, value).expr)))


@row(float)
def as_float(b: Builder, value: Value, /) -> Scalar:
    if isinstance(value, str):
        try:
            return number(float(value))
        except ValueError as error:
            raise Raises(ValueError, str(error)) from None
    scalar = scalars.as_scalar(b, value)
    if is_complex(scalar.dtype):
        raise Refusal("a complex number is converted to a float", "take its real part")
    return Scalar(b.let(scalars.converted(b, scalar.expr, scalars.FLOAT)), python=True)


@row(complex)
def _complex(b: Builder, real: Value, imag: Value = None) -> Scalar:
    if imag is None:
        return Scalar(b.let(build.cast(scalars.as_scalar(b, real).expr, "complex128")), True)
    halves = as_float(b, real).expr, as_float(b, imag).expr
    return Scalar(b.let(Op("complex", halves, "complex128")), python=True)


@row(abs)
def _abs(b: Builder, value: Value, /) -> Value:
    return ufuncs.operator(b, "absolute", value)


@row(pow)
def _pow(b: Builder, base: Value, exp: Value) -> Value:
    return operators.binary(b, "power", base, exp)


@row(divmod)
def _divmod(b: Builder, x: Value, y: Value, /) -> Value:
    return operators.binary(b, "floor_divide", x, y), operators.binary(b, "remainder", x, y)


def _pick(b: Builder, name: str, x: Value, y: Value) -> Scalar:
    x, y = scalars.as_scalar(b, x), scalars.as_scalar(b, y)
    dtype, python = scalars.joined((x.dtype, x.python), (y.dtype, y.python))
    if is_complex(dtype):
        raise Refusal("complex numbers are ordered", "compare their parts or magnitudes")
    name = {"first_min": "logical_and", "first_max": "logical_or"}[name] if dtype == BOOL else name
    args = [scalars.narrowed(b, scalar, dtype) for scalar in (x, y)]
    return Scalar(b.let(build.op(name, args)), python)


@intrinsic
def _extreme(b: Builder, name: str, values: Value) -> Value:
    source = containers.stream(b, values)
    b.check(build.less(0, source.length), ValueError, "the iterable argument is empty")
    if source.static:
        return functools.reduce(functools.partial(_pick, b, name), containers.items(b, source))
    start = scalars.as_scalar(b, source.item(ZERO))
    best = Load(b.cell("best", start.expr))
    with b.loop(source.length, ONE) as position:
        so_far = Scalar(b.let(best), start.python)
        b.store(best, _pick(b, name, so_far, source.item(position)).expr)
    return Scalar(b.let(best), start.python)


@intrinsic
def _holds_tuples(b: Builder, values: Value) -> Scalar:
    if isinstance(values, GrownList):
        return number(values.kind.sort == "tuple")
    items = values.items if isinstance(values, List) else values
    return number(isinstance(items, tuple | list) and any(isinstance(x, tuple) for x in items))


def _best(name: str, values: Value, key: Value) -> Value:
    if key is None and not _holds_tuples(values):
        return _extreme(name, values)
    best = score = None
    for item in values:
        mine = item if key is None else key(item)
        if score is None or (mine < score if name == "first_min" else mine > score):
            best, score = item, mine
    if score is None:
        raise ValueError("the iterable argument is empty")
    return _present(best)


_present = intrinsic(operators.present)


@row(min, in_subset=True)
def _min(first: Value, /, *others: Value, key: Value = None) -> Value:
    return _best("first_min", (first, *others) if others else first, key)


@row(max, in_subset=True)
def _max(first: Value, /, *others: Value, key: Value = None) -> Value:
    return _best("first_max", (first, *others) if others else first, key)


@row(sum, in_subset=True)
def _sum(iterable: Value, /, start: Value = 0) -> Value:
    for item in iterable:
        start = start + item
    return start


@row(any, in_subset=True)
def _any(iterable: Value, /) -> Value:
    return any(item for item in iterable)


@row(all, in_subset=True)
def _all(iterable: Value, /) -> Value:
    return all(item for item in iterable)


# Methods


@members((Dict,), "keys")
def _keys(b: Builder, owner: Dict, /) -> Value:
    return tuple(containers.items(b, owner))


@members((Dict,), "values")
def _values(b: Builder, owner: Dict, /) -> Value:
    return tuple(owner.items.values())


@members((Dict,), "items")
def _items(b: Builder, owner: Dict, /) -> Value:
    return tuple(zip(containers.items(b, owner), owner.items.values(), strict=True))


@members((Dict,), "get")
def _get(b: Builder, owner: Dict, key: Value, default: Value = None, /) -> Value:
    return owner.items.get(containers.key_of(b, key), default)


@row(np.ndindex)
def _ndindex(b: Builder, first: Value, *rest: Value) -> Stream:
    shape = arguments.shape(b, (first, *rest) if rest else first)
    return Stream(build.product(shape), lambda k: tuple(map(integer, arrays.unravel(k, shape))))


@row(np.ndenumerate)
def _ndenumerate(b: Builder, arr: Value) -> Stream:
    array = arrays.as_array(b, arr)

    def item(k: Expr) -> Value:
        index = arrays.unravel(k, array.shape)
        return tuple(map(integer, index)), Scalar(b.let(array.at(index)))

    return Stream(array.size, item)
