"""Python's built-in functions."""

from __future__ import annotations

import collections
import functools
import itertools
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays, containers, indexing, operators, scalars, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.mappings import sort_of
from tuner.frontend.functions.sets import in_any_order
from tuner.frontend.functions.subset import intrinsic, refuse, rely_on
from tuner.frontend.functions.table import row
from tuner.frontend.values import (
    Array,
    Boxed,
    BoxedDict,
    BoxedList,
    BoxedSet,
    Dict,
    Foreign,
    GrownList,
    Instance,
    List,
    Listing,
    Named,
    Raises,
    Range,
    Refusal,
    Scalar,
    Slice,
    Stream,
    Text,
    Value,
    View,
    describe,
    integer,
    number,
)
from tuner.transforms import build
from tuner.transforms.expr import BOOL, ONE, ZERO, Const, Expr, Load, Op, is_complex

_ZERO = integer(0)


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

    return replace(inner, item=item)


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
    return Stream(
        length,
        lambda k: tuple(source.item(k) for source in inner),
        static,
        read,
        eager=any(s.eager for s in inner),
    )


@row(reversed)
def _reversed(b: Builder, sequence: Value, /) -> Stream:
    if isinstance(sequence, BoxedSet):
        raise Raises(TypeError, "a set is not reversible")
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
    source = containers.stream(b, iterable)
    if b.assumed.example(source.length) is None:
        kept = containers.collected(b, source, "tuple")
        return Listing(containers.stream(b, kept), (kept,))
    return tuple(containers.items(b, source))


@row(list)
def _list(b: Builder, iterable: Value = (), /) -> Value:
    return containers.collected(b, iterable, "list")


@row(isinstance)
def _isinstance(b: Builder, value: Value, kinds: Value, /) -> Scalar:
    stand_ins: dict[type, object] = {Array: np.empty(0), List: [], GrownList: [], Dict: {}}
    stand_ins |= {Slice: slice(0), Range: range(0), Text: "", BoxedSet: set(), BoxedDict: {}}
    if isinstance(value, BoxedList):
        stand_ins[BoxedList] = () if value.family.sort == "tuple" else []
    if isinstance(value, Scalar):
        sample = np.dtype(value.dtype).type(0)
        stand_ins[Scalar] = sample.item() if value.python else sample
    given = kinds if isinstance(kinds, tuple) else (kinds,)
    # A metaclass may have its own idea of an instance.
    classes = tuple(
        k.value if isinstance(k, Foreign) and type(k.value) is type else k for k in given
    )
    if isinstance(value, Instance | Named) and all(type(kind) is type for kind in classes):
        return number(issubclass(value.made.cls, classes))
    known = type(value) in stand_ins or value is None or isinstance(value, tuple | str)
    if (
        not known
        or containers.is_deque(value)
        or (isinstance(value, tuple) and type(value) is not tuple and classes != given)
        or collections.Counter in classes
        or collections.defaultdict in classes
        or not all(isinstance(kind, type) for kind in classes)
    ):
        raise Refusal(f"isinstance() of {describe(value)} with this class is not supported")
    return number(isinstance(stand_ins.get(type(value), value), classes))


# Numbers


@row(bool)
def _bool(b: Builder, value: Value = _ZERO, /) -> Scalar:
    return operators.boolean(operators.truth(b, value))


@row(int)
def _int(b: Builder, value: Value = _ZERO, /) -> Scalar:
    return integer(b.let(scalars.to_integer(b, scalars.as_scalar(b, value).expr)))


@row(float)
def as_float(b: Builder, value: Value = _ZERO, /) -> Scalar:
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
def _complex(b: Builder, real: Value = _ZERO, imag: Value = None) -> Scalar:
    if imag is None:
        return Scalar(b.let(build.cast(scalars.as_scalar(b, real).expr, "complex128")), True)
    halves = as_float(b, real).expr, as_float(b, imag).expr
    return Scalar(b.let(Op("complex", halves, "complex128")), python=True)


@row(abs)
def _abs(b: Builder, value: Value, /) -> Value:
    return ufuncs.operator(b, "absolute", value)


@row(pow, in_subset=True)
def _pow(base: Value, exp: Value, mod: Value = None) -> Value:
    if mod is None:
        return base**exp
    if not all(isinstance(x, int) for x in (base, exp, mod)):
        refuse("`pow` with a modulus of anything but Python integers")
    rely_on(exp >= 0 and 0 < mod < 1 << 31, "a modular power is out of the compiled range")
    result, base = 1 % mod, base % mod
    while exp:
        result = result * base % mod if exp & 1 else result
        base, exp = base * base % mod, exp >> 1
    return result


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
    if containers.is_fixed_view(values):
        values = tuple(containers.items(b, values))
    if isinstance(values, Boxed | View | Stream | Listing | Text | str):
        with b.branch(b.facts):
            source = containers.stream(b, values)
            empty = (build.integer_of(source.length) or 0) <= 0 and isinstance(source.length, Const)
            return number(not empty and not isinstance(source.item(ZERO), Scalar))
    items = values.items if isinstance(values, List) else values
    return number(
        isinstance(items, tuple | list) and any(isinstance(x, tuple | str | Text) for x in items)
    )


def _best(name: str, values: Value, key: Value) -> Value:
    if key is None and sort_of(values) == "set":
        return _best_of(name, list(in_any_order(values)), key)
    return _best_of(name, values, key)


def _best_of(name: str, values: Value, key: Value) -> Value:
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


_has_items = intrinsic(
    lambda b, values: operators.boolean(build.less(0, containers.stream(b, values).length))
)
_present = intrinsic(operators.present)


@row(min, in_subset=True)
def _min(first: Value, /, *others: Value, key: Value = None, default: Value = ...) -> Value:
    if default is not ... and not _has_items(in_any_order(first)):
        return default
    return _best("first_min", (first, *others) if others else first, key)


@row(max, in_subset=True)
def _max(first: Value, /, *others: Value, key: Value = None, default: Value = ...) -> Value:
    if default is not ... and not _has_items(in_any_order(first)):
        return default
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
