"""Constructors of expressions that fold constants and keep index arithmetic canonical."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from tuner.transforms.expr import (
    BOOL,
    FALSE,
    INDEX,
    ONE,
    TRUE,
    ZERO,
    Address,
    Affine,
    Buffer,
    Const,
    DType,
    Expr,
    Load,
    Number,
    Op,
    Var,
    integer_range,
    is_complex,
    is_float,
    is_integer,
)

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_OPPOSITE = {
    "less": "greater_equal",
    "less_equal": "greater",
    "greater": "less_equal",
    "greater_equal": "less",
    "equal": "not_equal",
    "not_equal": "equal",
}


def const(value: Number, dtype: DType = INDEX) -> Const:
    """`value` converted as a C cast would: integers wrap, and floats round."""
    if dtype == BOOL:
        return TRUE if value else FALSE
    if is_complex(dtype):
        with np.errstate(over="ignore"):
            return Const(complex(np.dtype(dtype).type(value)), dtype)
    real = value.real
    if is_integer(dtype):
        low, high = integer_range(dtype)
        return Const((int(real) - low) % (high - low + 1) + low, dtype)
    with np.errstate(over="ignore"):
        return Const(float(np.dtype(dtype).type(real)), dtype)


def as_expr(value: Expr | int) -> Expr:
    return Const(value) if isinstance(value, int) else value


def integer_of(expr: Expr) -> int | None:
    """The value of an integer or boolean constant, else None."""
    return int(expr.value) if isinstance(expr, Const) and isinstance(expr.value, int) else None


# Index arithmetic


def linear(expr: Expr) -> tuple[dict[Expr, int], int]:
    """An int64 expression as coefficients of atoms, and a constant."""
    if isinstance(expr, Affine):
        return dict(expr.terms), expr.constant
    value = integer_of(expr)
    return ({expr: 1}, 0) if value is None else ({}, value)


def _order(expr: Expr) -> tuple[Any, ...]:
    match expr:
        case Var(name=name):
            return 0, len(name), name
        case Const(value=value):
            return 1, repr(value)
        case Affine(terms=terms, constant=constant):
            return 2, tuple((_order(atom), factor) for atom, factor in terms), constant
        case Op(name=name, args=args):
            return 3, name, tuple(map(_order, args))
        case Load(buffer=buffer, index=index) | Address(buffer=buffer, index=index):
            return 4, buffer.name, tuple(map(_order, index))


def _wrapped(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def affine(terms: Mapping[Expr, int], constant: int = 0) -> Expr:
    """The inverse of `linear`."""
    kept = [(atom, k) for atom, factor in terms.items() if factor and (k := _wrapped(factor))]
    constant = _wrapped(constant)
    if not kept:
        return Const(constant)
    if len(kept) > 1:
        kept.sort(key=lambda term: _order(term[0]))
    elif kept[0][1] == 1 and not constant:
        return kept[0][0]
    return Affine(tuple(kept), constant)


def weighted_sum(parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    terms: dict[Expr, int] = {}
    for part, weight in parts:
        if type(part) is Affine:
            constant += weight * part.constant
            for atom, factor in part.terms:
                terms[atom] = terms.get(atom, 0) + weight * factor
        elif type(part) is Const and isinstance(part.value, int):
            constant += weight * part.value
        else:
            terms[part] = terms.get(part, 0) + weight
    return affine(terms, constant)


def add(*parts: Expr | int) -> Expr:
    return weighted_sum((as_expr(part), 1) for part in parts)


def sub(a: Expr | int, b: Expr | int) -> Expr:
    return weighted_sum(((as_expr(a), 1), (as_expr(b), -1)))


def mul(a: Expr | int, b: Expr | int) -> Expr:
    a, b = as_expr(a), as_expr(b)
    for factor, other in ((a, b), (b, a)):
        if (value := integer_of(factor)) is not None:
            return weighted_sum(((other, value),))
    return Op("multiply", tuple(sorted((a, b), key=_order)), INDEX)


def product(factors: Iterable[Expr]) -> Expr:
    result: Expr = ONE
    for factor in factors:
        result = mul(result, factor)
    return result


def expanded(expr: Expr) -> Expr:
    """With products multiplied out, so that equal polynomials compare equal."""

    def monomials(part: Expr) -> dict[tuple[Expr, ...], int]:
        terms, constant = linear(part)
        found: dict[tuple[Expr, ...], int] = {(): constant}
        for atom, factor in terms.items():
            pieces: list[tuple[tuple[Expr, ...], int]] = [((atom,), 1)]
            if isinstance(atom, Op) and atom.name == "multiply":
                left, right = (monomials(arg).items() for arg in atom.args)
                pieces = [
                    (tuple(sorted(x + y, key=_order)), p * q) for x, p in left for y, q in right
                ]
            for atoms, weight in pieces:
                found[atoms] = found.get(atoms, 0) + factor * weight
        return found

    return weighted_sum((product(atoms), weight) for atoms, weight in monomials(expr).items())


def floordiv(a: Expr | int, b: Expr | int) -> Expr:
    a, b = as_expr(a), as_expr(b)
    x, y = integer_of(a), integer_of(b)
    if x is not None and y:
        return const(x // y)
    return a if y == 1 else Op("floor_divide", (a, b), INDEX)


def ceildiv(a: Expr | int, b: Expr | int) -> Expr:
    """`a / b` rounded up, for a positive `b`."""
    return floordiv(add(a, b, -1), b)


def mod(a: Expr | int, b: Expr | int) -> Expr:
    a, b = as_expr(a), as_expr(b)
    x, y = integer_of(a), integer_of(b)
    if x is not None and y:
        return const(x % y)
    return ZERO if y == 1 else Op("remainder", (a, b), INDEX)


def _extreme(name: str, pick: Callable[[int, int], int], a: Expr, b: Expr) -> Expr:
    x, y = integer_of(a), integer_of(b)
    if x is not None and y is not None:
        return Const(pick(x, y))
    return a if a == b else Op(name, tuple(sorted((a, b), key=_order)), INDEX)


def minimum(a: Expr | int, b: Expr | int) -> Expr:
    return _extreme("minimum", min, as_expr(a), as_expr(b))


def maximum(a: Expr | int, b: Expr | int) -> Expr:
    return _extreme("maximum", max, as_expr(a), as_expr(b))


# Conditions


def compare(name: str, a: Expr | int, b: Expr | int) -> Expr:
    a, b = as_expr(a), as_expr(b)
    if isinstance(a, Const) and isinstance(b, Const) and not is_complex(a.dtype):
        return const(COMPARISONS[name](a.value, b.value), BOOL)
    if a == b and is_integer(a.dtype):
        return const(COMPARISONS[name](0, 0), BOOL)
    return Op(name, (a, b), BOOL)


def less(a: Expr | int, b: Expr | int) -> Expr:
    return compare("less", a, b)


def less_equal(a: Expr | int, b: Expr | int) -> Expr:
    return compare("less_equal", a, b)


def equal(a: Expr | int, b: Expr | int) -> Expr:
    return compare("equal", a, b)


def _connect(name: str, neutral: Const, conditions: Iterable[Expr]) -> Expr:
    kept = [condition for condition in dict.fromkeys(conditions) if condition != neutral]
    if any(isinstance(condition, Const) for condition in kept):
        return negate(neutral)
    return reduce(lambda a, b: Op(name, (a, b), BOOL), kept) if kept else neutral


def all_of(*conditions: Expr) -> Expr:
    return _connect("logical_and", TRUE, conditions)


def any_of(*conditions: Expr) -> Expr:
    return _connect("logical_or", FALSE, conditions)


def negate(condition: Expr) -> Expr:
    match condition:
        case Const(value=value):
            return const(not value, BOOL)
        case Op(name="logical_not", args=(inner,)):
            return inner
        case Op(name="logical_and", args=args):
            return any_of(*map(negate, args))
        case Op(name="logical_or", args=args):
            return all_of(*map(negate, args))
        case Op(name=name, args=(a, b)) if name in _OPPOSITE and is_integer(a.dtype):
            return compare(_OPPOSITE[name], a, b)
    return Op("logical_not", (condition,), BOOL)


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Op) and condition.name == "logical_and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition == TRUE else [condition]


def select(condition: Expr, a: Expr, b: Expr, name: str = "select") -> Expr:
    if isinstance(condition, Const):
        return a if condition.value else b
    if (a, b) == (TRUE, FALSE):
        return condition
    return a if a == b else Op(name, (condition, a, b), a.dtype)


def choose(condition: Expr, a: Expr, b: Expr) -> Expr:
    """A `select` whose arms may load only where they are chosen."""
    return select(condition, a, b, "choose")


# Any type


def cast(expr: Expr, dtype: DType) -> Expr:
    if expr.dtype == dtype:
        return expr
    if isinstance(expr, Const) and (not is_integer(dtype) or abs(expr.value) < 1 << 63):
        return const(expr.value, dtype)
    if isinstance(expr, Op) and expr.name == "cast" and _holds_all(expr.dtype, expr.args[0].dtype):
        return cast(expr.args[0], dtype)
    return Op("cast", (expr,), dtype)


def _holds_all(wide: DType, narrow: DType) -> bool:
    """Whether converting keeps every value, and every later conversion's result."""
    same_family = is_integer(wide) == (is_integer(narrow) or narrow == BOOL)
    return same_family and bool(np.can_cast(narrow, wide))


_INDEX_FORMS: dict[str, Callable[..., Expr]] = {
    "add": add,
    "subtract": sub,
    "multiply": mul,
    "negative": lambda a: sub(0, a),
    "square": lambda a: mul(a, a),
    "floor_divide": floordiv,
    "remainder": mod,
    "minimum": minimum,
    "maximum": maximum,
    "first_min": minimum,
    "first_max": maximum,
}
_FOLDED = frozenset({"add", "subtract", "multiply", "divide", "negative", "square", "absolute"})


def op(name: str, args: Iterable[Expr], dtype: DType | None = None) -> Expr:
    """Any operation, simplified where that is exact. `dtype` defaults to the last operand's."""
    args = tuple(args)
    dtype = dtype or args[-1].dtype
    if name in COMPARISONS:
        return compare(name, *args)
    if dtype == INDEX and name in _INDEX_FORMS:
        return _INDEX_FORMS[name](*args)
    match name:
        case "cast":
            return cast(args[0], dtype)
        case "select" | "choose":
            return select(args[0], args[1], args[2], name)
        case "logical_and":
            return all_of(*args)
        case "logical_or":
            return any_of(*args)
        case "logical_not":
            return negate(args[0])
        case "wrap" if all(isinstance(arg, Const) for arg in args):
            return mod(*args)
    constants = [arg.value for arg in args if isinstance(arg, Const)]
    if name in _FOLDED and len(constants) == len(args) and is_float(args[0].dtype):
        with np.errstate(all="ignore"):
            return const(getattr(np, name)(*map(np.dtype(dtype).type, constants)), dtype)
    return Op(name, args, dtype)


# Accumulations and storage

ACCUMULATIONS: dict[str, str] = {
    "sum": "add",
    **{
        name: name
        for name in (
            *("add", "multiply", "minimum", "maximum", "first_min", "first_max"),
            *("logical_and", "logical_or", "bitwise_and", "bitwise_or", "bitwise_xor"),
        )
    },
}
"""The operation behind each kind of accumulating store. `sum` is an `add` done in blocks."""


def identity(accumulation: str, dtype: DType) -> Const:
    """The value that leaves any other unchanged, bit for bit, under an accumulation."""
    name = ACCUMULATIONS[accumulation]
    if name in ("minimum", "first_min"):
        return const(math.inf if is_float(dtype) else integer_range(dtype)[1], dtype)
    if name in ("maximum", "first_max"):
        return const(-math.inf if is_float(dtype) else integer_range(dtype)[0], dtype)
    if name == "add":
        return const(complex(-0.0, -0.0), dtype)
    return const({"multiply": 1, "logical_and": 1, "bitwise_and": -1}.get(name, 0), dtype)


def strides_of(buffer: Buffer) -> tuple[Expr, ...]:
    if buffer.strides is not None:
        return buffer.strides
    return tuple(product(buffer.shape[axis + 1 :]) for axis in range(len(buffer.shape)))
