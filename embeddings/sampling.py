"""The values of expressions at sampled iterations, on the data of a real call.

A *lane* is one sampled iteration of all the enclosing loops. Lanes are spread evenly over the
iterations that really run, so a long row of a sparse matrix gets more of them than a short one.
Each value is also computed one step further along each loop, which gives strides.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypeAlias, assert_never

import numpy as np
from numpy.typing import NDArray

from tuner.transforms.expr import (
    BOOL,
    Address,
    Affine,
    Const,
    DType,
    Expr,
    Load,
    Op,
    Var,
    is_inexact,
)

Numbers: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]

LANES = 256

UNKNOWN_TRIPS = 8
"""Assumed of a loop whose length depends on what the program computes as it goes."""

_UNKNOWN_EXTENT = 64

# Multiples of these, modulo 1, are evenly spread and independent of each other.
_IRRATIONALS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19])

_OPERATIONS: dict[str, Callable[..., Numbers]] = {
    "select": np.where,
    "choose": np.where,
    "first_min": np.minimum,
    "first_max": np.maximum,
    "wrap": np.remainder,
    "power": np.float_power,
    "cube": lambda base: base**3,
    "fourth_power": lambda base: base**4,
}


class Certainty(IntEnum):
    NOISE = 0
    """Stands in for the elements of an array that we cannot read."""
    GUESSED = 1
    KNOWN = 2


@dataclass(frozen=True, slots=True)
class Value:
    """An expression in every lane.

    `numbers` has a column per lane, or one for all. Row 0 is the value itself, and row `d`, if
    there are more, is the value one iteration later in the loop at depth `d` (the outermost is 1).
    Bit `d` of `direct` is set if that loop's counter moves the value, and of `indirect` if it
    does so through a load.
    """

    numbers: Numbers
    direct: int = 0
    indirect: int = 0
    certainty: Certainty = Certainty.KNOWN

    @property
    def moved_by(self) -> int:
        return self.direct | self.indirect


def combine(numbers: Numbers, parts: Sequence[Value]) -> Value:
    """A value computed from `parts`, which depends on all that they depend on."""
    direct, indirect, certainty = 0, 0, Certainty.KNOWN
    for part in parts:
        direct |= part.direct
        indirect |= part.indirect
        certainty = min(certainty, part.certainty)
    return Value(numbers, direct, indirect, certainty)


def _as(numbers: Any, dtype: DType) -> Numbers:
    kind = np.bool_ if dtype == BOOL else np.float64 if is_inexact(dtype) else np.int64
    return np.atleast_2d(numbers).astype(kind, copy=False)


class Data:
    """The real numbers and arrays of one call, and a guess for any others."""

    def __init__(self, samples: Mapping[str, object], rewritten: set[str]) -> None:
        arrays = {name: it for name, it in samples.items() if isinstance(it, np.ndarray)}
        self.scalars = {
            n: it
            for n, it in samples.items()
            if isinstance(it, int | float | np.integer | np.floating)
        }
        self.arrays = {
            name: array
            for name, array in arrays.items()
            if array.dtype.kind in "iubf" and array.size and name not in rewritten
        }
        extents = [extent for array in arrays.values() for extent in array.shape]
        self.extent = max(2, max(extents, default=_UNKNOWN_EXTENT))

    def guess(self, dtype: DType) -> Value:
        # An unknown integer is most often a count of the elements that passed some test.
        number = 1 if is_inexact(dtype) else self.extent // 2
        return Value(_as(number, dtype), certainty=Certainty.GUESSED)

    def load(self, load: Load, index: Sequence[Value]) -> Value:
        array = self.arrays.get(load.buffer.name)
        if array is not None and array.ndim == len(index):
            # A step further, or a branch not taken, may be out of range.
            inside = tuple(
                np.minimum(np.maximum(part.numbers, 0), extent - 1)
                for part, extent in zip(index, array.shape, strict=True)
            )
            value = combine(_as(array[inside], load.dtype), index)
        elif all(part.numbers.size == 1 for part in index):
            guess = self.guess(load.dtype)
            value = combine(guess.numbers, [guess, *index])
        else:
            value = replace(
                combine(self._noise(index, load.dtype), index), certainty=Certainty.NOISE
            )
        return replace(value, direct=0, indirect=value.moved_by)

    def _noise(self, index: Sequence[Value], dtype: DType) -> Numbers:
        mixed: Numbers = np.ones((1, 1), np.int64)
        for part in index:
            mixed = (mixed + part.numbers) * 0x5851F42D4C957F2D
            mixed = (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D
        uniform = ((mixed >> 32) & 0xFFFFFF) / 0x1000000
        if dtype == BOOL:
            return uniform < 0.5
        return _as(uniform if is_inexact(dtype) else uniform * self.extent, dtype)


class Scope:
    """The lanes inside one loop, and the names bound there. Call under `np.errstate(all="ignore")`.

    `origins` is each lane's lane in the enclosing scope, and `progress` how far through the loop's
    range it is, from 0 to 1. `depth` counts only the loops entered as `stepped`.
    """

    def __init__(self, data: Data, parent: Scope | None = None) -> None:
        self.depth: int = parent.depth if parent else 0
        self.origins: NDArray[np.intp] = np.zeros(1, np.intp)
        self.progress: Floats = np.zeros(1)
        self._data, self._parent = data, parent
        self._lets: dict[Var, Expr] = {}
        self._values: dict[Expr, Value] = {}
        self._rewriters: dict[str, int] = dict(parent._rewriters) if parent else {}

    @property
    def lanes(self) -> int:
        return len(self.origins)

    def let(self, var: Var, expr: Expr) -> None:
        self._lets[var] = expr
        self._values.pop(var, None)

    def mean(self, expr: Expr) -> float:
        first = self.value(expr).numbers[0]
        return float(first[0] if len(first) == 1 else first.mean())

    def trips(self, lower: Expr, upper: Expr) -> Value:
        """The length of a range, which is never empty in all lanes."""
        start, stop = self.value(lower), self.value(upper)
        trips = combine(np.maximum(stop.numbers - start.numbers, 0), [start, stop])
        known = trips.certainty == Certainty.KNOWN
        if trips.certainty == Certainty.NOISE or (trips.indirect and not known):
            return replace(trips, numbers=np.full((1, 1), UNKNOWN_TRIPS))
        if not trips.numbers[0].any():
            return replace(trips, numbers=np.full((1, 1), 1 if known else UNKNOWN_TRIPS))
        return trips

    def enter(self, iterations: Floats, lanes: int, stepped: bool, writes: set[str]) -> Scope:
        """The scope of a loop that runs in proportion to `iterations` in each of our lanes."""
        inner = Scope(self._data, self)
        inner.depth += stepped
        places = np.arange(lanes)
        jitter = (places + 1) * _IRRATIONALS[self._height() % len(_IRRATIONALS)]
        jitter -= np.floor(jitter)
        ends = np.cumsum(iterations)
        points = (places + jitter) * (ends[-1] / lanes)
        inner.origins = np.minimum(np.searchsorted(ends, points, side="right"), self.lanes - 1)
        left = (ends[inner.origins] - points) / np.maximum(iterations[inner.origins], 1e-300)
        inner.progress = np.clip(1 - left, 0, 1 - 1e-9)
        for name in writes:
            inner._rewriters[name] = inner._rewriters.get(name, 0) | 1 << inner.depth
        return inner

    def count(self, var: Var, lower: Expr, trips: Value) -> None:
        """Binds the counter of the loop whose scope this is."""
        assert self._parent is not None
        start = self._inherit(self._parent.value(lower))
        offsets = (self.progress * self._inherit(trips).numbers[0]).astype(np.int64)
        # The next row of a sparse matrix starts elsewhere; the next row of a triangle does not.
        follows = start.indirect != 0
        numbers = np.zeros((self.depth + 1, 1), np.int64) + offsets
        numbers += start.numbers if follows else start.numbers[:1]
        if self.depth:
            numbers[self.depth] += 1
        own = 1 << self.depth if self.depth else 0
        self._values[var] = Value(numbers, own, start.indirect, start.certainty)

    def value(self, expr: Expr) -> Value:
        value = self._values.get(expr)
        if value is None:
            value = self._values[expr] = self._evaluate(expr)
        return value

    def _evaluate(self, expr: Expr) -> Value:
        match expr:
            case Const(value=number, dtype=dtype):
                return Value(_as(number.real, dtype))
            case Var():
                return self._variable(expr)
            case Affine(terms=terms, constant=constant):
                parts = [self.value(atom) for atom, _ in terms]
                total: Numbers = np.full((1, 1), constant)
                for part, (_, factor) in zip(parts, terms, strict=True):
                    total = total + (part.numbers if factor == 1 else factor * part.numbers)
                return combine(total, parts)
            case Op():
                return self._operation(expr)
            case Load(buffer=buffer, index=index):
                value = self._data.load(expr, [self.value(part) for part in index])
                rewriters = 0 if index else self._rewriters.get(buffer.name, 0)
                return replace(value, indirect=value.indirect | rewriters)
            case Address():
                return self._data.guess(expr.dtype)
            case _:
                assert_never(expr)

    def _variable(self, var: Var) -> Value:
        if var in self._lets:
            return self.value(self._lets[var])
        if self._parent is not None:
            return self._inherit(self._parent.value(var))
        if var.name in self._data.scalars:
            return Value(_as(self._data.scalars[var.name], var.dtype))
        return self._data.guess(var.dtype)

    def _operation(self, op: Op) -> Value:
        parts = [self.value(arg) for arg in op.args]
        ufunc = getattr(np, op.name, None)
        fits = isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout) == (len(parts), 1)
        function = _OPERATIONS.get(op.name, ufunc if fits else None)
        # A cast, or a function that NumPy lacks, is taken to keep its operand.
        numbers = function(*(part.numbers for part in parts)) if function else parts[0].numbers
        return combine(_as(numbers, op.dtype), parts)

    def _inherit(self, value: Value) -> Value:
        """A value of the enclosing scope, in our lanes."""
        numbers = value.numbers
        if numbers.shape[1] > 1:
            numbers = numbers[:, self.origins]
        if 1 < len(numbers) <= self.depth:
            numbers = np.concatenate([numbers, numbers[:1]])
        return value if numbers is value.numbers else replace(value, numbers=numbers)

    def _height(self) -> int:
        return self._parent._height() + 1 if self._parent else 0
