"""Finds the axes in a flat subscript: `a[(k * ny + j) * nx + i]` is `a[k, j, i]`.

Any split addresses the same elements. That different subscripts are different elements, which the
analysis of dependences relies on, is checked before each run.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tuner.c import syntax
from tuner.c.syntax import INDEX, Apply, Expr, Number

Product = tuple[Expr, ...]
Polynomial = dict[Product, int]

_LEAST_PITCH = 16
"""A smaller constant factor is more often a step within a row than the length of one."""
_MOST_TERMS = 64


def polynomial(expr: Expr) -> Polynomial:
    if isinstance(expr, Number):
        return {(): int(expr.value)} if expr.value else {}
    if not isinstance(expr, Apply) or expr.op not in ("+", "-", "*", "neg"):
        return {(expr,): 1}
    *first, last = map(polynomial, expr.args)
    total: Polynomial = defaultdict(int)
    if expr.op == "*":
        for (left, a), (right, b) in itertools.product(first[0].items(), last.items()):
            total[tuple(sorted(left + right, key=repr))] += a * b
    else:
        total.update(*first)
        for product, factor in last.items():
            total[product] += factor if expr.op == "+" else -factor
    if len(total) > _MOST_TERMS or any(abs(factor) >= 2**62 for factor in total.values()):
        return {(expr,): 1}
    return {product: factor for product, factor in total.items() if factor}


def expression(terms: Polynomial) -> Expr:
    def term(product: Product, factor: int) -> Expr:
        factors = [Number(factor)] * (factor != 1 or not product) + list(product)
        return functools.reduce(lambda a, b: Apply("*", (a, b), INDEX), factors)

    each = [term(product, factor) for product, factor in terms.items() if factor]
    return functools.reduce(lambda a, b: Apply("+", (a, b), INDEX), each) if each else Number(0)


@dataclass(frozen=True, slots=True)
class Pitch:
    symbols: Product = ()
    factor: int = 1

    def as_expression(self) -> Expr:
        return expression({self.symbols: self.factor})

    def quotient(self, product: Product) -> Product | None:
        if Counter(self.symbols) - Counter(product):
            return None
        return tuple((Counter(product) - Counter(self.symbols)).elements())


class Splitter:
    """`steady` are the scalars that never change in the nest."""

    def __init__(self, steady: Collection[str]) -> None:
        self._steady = steady

    def is_steady(self, expr: Expr) -> bool:
        return all(name in self._steady for name in syntax.mentioned(expr))

    def opaque(self, expr: Expr) -> Expr:
        """With each steady sum that is a factor as one symbol, as `n + 2` in `i * (n + 2)`."""
        if not isinstance(expr, Apply) or expr.op not in ("+", "-", "*", "neg"):
            return expr
        args = list(map(self.opaque, expr.args))
        for k, arg in enumerate(args if expr.op == "*" and not self.is_steady(expr) else ()):
            if self.is_steady(arg) and len(terms := polynomial(arg)) > 1:
                args[k] = Apply("cast", (expression(dict(sorted(terms.items(), key=repr))),), INDEX)
        return Apply(expr.op, tuple(args), INDEX)

    def pitches(self, subscripts: Iterable[Expr]) -> list[Pitch]:
        """From the largest down to 1. Each divides the one before."""
        found = {Pitch()}
        for subscript in subscripts:
            terms = polynomial(self.opaque(subscript))
            moving = [(p, abs(k)) for p, k in terms.items() if not all(map(self.is_steady, p))]
            for product, factor in moving:
                symbols = tuple(filter(self.is_steady, product))
                is_outer = factor >= _LEAST_PITCH and len(moving) > 1
                found.add(Pitch(symbols, factor if is_outer and not symbols else 1))
        chain = sorted(found, key=lambda one: (-len(one.symbols), -one.factor, repr(one)))
        for outer, inner in itertools.pairwise(chain):
            divides = outer.factor % inner.factor == 0 or bool(outer.symbols)
            if inner.quotient(outer.symbols) is None or not divides:
                return [Pitch()]
        return chain

    def split(self, subscript: Expr, pitches: Sequence[Pitch]) -> tuple[Expr, ...]:
        if len(pitches) == 1:
            return (subscript,)
        axes: list[Polynomial] = [defaultdict(int) for _ in pitches]
        for product, factor in polynomial(self.opaque(subscript)).items():
            for axis, pitch in zip(axes, pitches, strict=True):
                if (rest := pitch.quotient(product)) is not None:
                    whole = (
                        _nearest(factor, pitch.factor)
                        if not product
                        else math.trunc(factor / pitch.factor)
                        if pitch.factor > 1
                        else factor
                    )
                    axis[rest] += whole
                    factor -= whole * pitch.factor
        for k in range(len(axes) - 1, 0, -1):
            self._borrow(axes[k - 1], axes[k], pitches[k - 1], pitches[k])
        return tuple(map(expression, axes))

    def _borrow(self, outer: Polynomial, inner: Polynomial, larger: Pitch, smaller: Pitch) -> None:
        """`a[i * n + n - 1]` is the end of row `i`, and not before the start of the next."""
        factors = [factor for factor in inner.values() if factor]
        if factors and max(factors) < 0 and larger.factor % smaller.factor == 0:
            outer[()] -= 1
            inner[smaller.quotient(larger.symbols) or ()] += larger.factor // smaller.factor


def _nearest(number: int, unit: int) -> int:
    return (number + unit // 2) // unit
