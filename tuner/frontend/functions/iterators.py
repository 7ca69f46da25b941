"""`map`, `filter`, `itertools`, `functools` and `operator`. Iterators cannot be kept for later."""

from __future__ import annotations

import copy
import functools
import itertools
import operator
from dataclasses import replace

import numpy as np

from tuner.frontend import containers, operators, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.subset import intrinsic, refuse, rely_on
from tuner.frontend.functions.table import methods, row
from tuner.frontend.values import Array, Range, Refusal, Scalar, Stream, Value, integer
from tuner.transforms import build
from tuner.transforms.expr import INDEX, ZERO, Expr

_ZERO, _ONE = integer(0), integer(1)


@intrinsic
def _eager(b: Builder, items: Value) -> Stream:
    """An iterator whose items were all taken beforehand, which a `for` could tell."""
    return replace(containers.stream(b, items), eager=True)


@row(map)
def _map(b: Builder, function: Value, first: Value, /, *others: Value) -> Stream:
    zipped: Stream = b.call(zip, [first, *others], {})
    path = b.path

    def item(k: Expr) -> Value:
        outside, b.path = b.path, (*path, build.integer_of(k))
        try:
            return b.call(function, list(zipped.item(k)), {})
        finally:
            b.path = outside

    return replace(zipped, item=item)


@row(filter, in_subset=True)
def _filter(function: Value, iterable: Value, /) -> Value:
    return _eager([item for item in iterable if (item if function is None else function(item))])


@row(itertools.accumulate, in_subset=True)
def _accumulate(iterable: Value, func: Value = None, *, initial: Value = None) -> Value:
    totals = [] if initial is None else [initial]
    for item in iterable:
        if not totals:
            totals.append(item)
        else:
            totals.append(totals[-1] + item if func is None else func(totals[-1], item))
    return _eager(totals)


@row(itertools.chain, in_subset=True)
def _chain(*iterables: Value) -> Value:
    return _eager([item for iterable in iterables for item in iterable])


@methods((type,), "from_iterable")
def _from_iterable(owner: Value, iterables: Value, /) -> Value:
    if owner is not itertools.chain:
        refuse("`from_iterable` of this class")
    return _eager([item for iterable in iterables for item in iterable])


@row(itertools.pairwise)
def _pairwise(b: Builder, iterable: Value, /) -> Stream:
    lazy = isinstance(iterable, Range | tuple) or (
        isinstance(iterable, Array) and iterable.rank > 1
    )
    source = containers.stream(
        b, iterable if lazy else containers.collected(b, iterable, "pairwise")
    )

    def item(k: Expr) -> Value:
        return source.item(k), source.item(build.add(k, 1))

    return Stream(
        build.maximum(build.sub(source.length, 1), 0), item, source.static, eager=not lazy
    )


@row(itertools.count)
def _count(b: Builder, start: Value = _ZERO, step: Value = _ONE) -> Stream:
    if not all(isinstance(x, Scalar) and x.python and x.dtype == INDEX for x in (start, step)):
        raise Refusal("itertools.count of anything but Python integers is not supported")

    def item(k: Expr) -> Value:
        return operators.binary(b, "add", start, operators.binary(b, "multiply", integer(k), step))

    return Stream(containers.ENDLESS, item)


@intrinsic
def _pairs(b: Builder, pool: Value) -> Stream:
    """Counted from the last, pair `k` is in the row with `t` later rows, `t(t+1)/2 <= k`."""
    source = containers.stream(b, pool)
    n = b.maximum(source.length, ZERO)
    b.abandon_unless(build.less(n, 1 << 24), "there are very many pairs")
    count = build.floordiv(build.mul(n, build.sub(n, 1)), 2)

    def item(k: Expr) -> Value:
        back = build.sub(build.sub(count, 1), k)
        root = build.op("sqrt", [build.cast(build.add(build.mul(back, 8), 1), scalars.FLOAT)])
        later = b.let(build.floordiv(build.sub(b.let(build.cast(root, INDEX)), 1), 2))
        left = build.sub(back, build.floordiv(build.mul(later, build.add(later, 1)), 2))
        first, second = build.sub(n, build.add(later, 2)), build.sub(n, build.add(left, 1))
        return tuple(containers.get_item(b, pool, integer(b.let(at))) for at in (first, second))

    return Stream(count, item)


@intrinsic
def _constant(b: Builder, count: Value) -> Value:
    return integer(arguments.constant(b, count, "the length of a combination"))


def _chosen(count: Value, r: Value, accepts: Value) -> Value:
    """The tuples of `r` positions, each of which `accepts` after the earlier ones, in order."""
    if r == 1:
        return [(k,) for k in range(count)]
    earlier = _chosen(count, r - 1, accepts)
    return [(*taken, k) for taken in earlier for k in range(count) if accepts(taken, k)]


def _arranged(pool: Value, r: Value, accepts: Value) -> Value:
    if _constant(r) < 1:
        refuse("a combination of no items")
    chosen = _chosen(len(pool), _constant(r), accepts)
    return map(lambda taken: tuple([pool[k] for k in taken]), chosen)  # noqa: C417


def _pool(iterable: Value) -> Value:
    return iterable if isinstance(iterable, range) else list(iterable)


@row(itertools.combinations, in_subset=True)
def _combinations(iterable: Value, r: Value) -> Value:
    if _constant(r) == 2:
        return _pairs(_pool(iterable))
    return _arranged(_pool(iterable), r, lambda taken, k: k > taken[-1])


@row(itertools.combinations_with_replacement, in_subset=True)
def _combinations_with_replacement(iterable: Value, r: Value) -> Value:
    return _arranged(_pool(iterable), r, lambda taken, k: k >= taken[-1])


@row(itertools.permutations, in_subset=True)
def _permutations(iterable: Value, r: Value = None) -> Value:
    pool = _pool(iterable)
    return _arranged(pool, len(pool) if r is None else r, lambda taken, k: k not in taken)


@row(functools.reduce, in_subset=True)
def _reduce(function: Value, iterable: Value, /, *initial: Value) -> Value:
    items = list(iterable)
    rely_on(len(items) + len(initial) > 0, "an empty sequence is reduced")
    total = initial[0] if initial else items[0]
    for k in range(1 - len(initial), len(items)):
        total = function(total, items[k])
    return total


@row(functools.partial, in_subset=True)
def _partial(function: Value, /, *first: Value, **named: Value) -> Value:
    return lambda *args, **kwargs: function(*first, *args, **{**named, **kwargs})


@row(copy.copy, in_subset=True)
def _copy(x: Value) -> Value:
    return x.copy() if isinstance(x, (list, dict, set)) else copy.deepcopy(x)


@row(copy.deepcopy, in_subset=True)
def _deepcopy(x: Value) -> Value:
    if isinstance(x, np.ndarray):
        return x.copy(order="K")
    if not isinstance(x, (int, float, complex, np.generic)):
        refuse("a copy of anything but an array or a number")
    return x


@row(getattr)
def _getattr(b: Builder, owner: Value, name: Value, /) -> Value:
    if not isinstance(name, str):
        raise Refusal("the name of an attribute is computed at run time", "use a dict")
    return b.attribute(owner, name)


@row(operator.attrgetter, in_subset=True)
def _attrgetter(name: Value, /) -> Value:
    return lambda owner: getattr(owner, name)


@row(operator.itemgetter, in_subset=True)
def _itemgetter(*keys: Value) -> Value:
    return lambda owner: owner[keys[0]] if len(keys) == 1 else tuple(owner[key] for key in keys)


def _operator(name: str, b: Builder, x: Value, y: Value, /) -> Value:
    return operators.binary(b, name, x, y, b.path)


for _function, _name in {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.xor: "bitwise_xor",
}.items():
    row(_function)(functools.partial(_operator, _name))
