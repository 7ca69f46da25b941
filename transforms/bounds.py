"""Proofs about index expressions, by eliminating variables one at a time.

This is much quicker than isl, reasons about products and remainders, and yields conditions that
can be checked when a call begins. It is incomplete: "not proved" never means "false".
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ONE,
    THREADS,
    ZERO,
    Affine,
    Const,
    Expr,
    Op,
    Var,
    integer_range,
    is_integer,
)
from tuner.transforms.walk import subexpressions

_EFFORT = 120
"""How many substitutions one proof may try."""


def inequalities(condition: Expr) -> list[Expr]:
    """Expressions that are all `>= 0` where the condition holds."""
    found = []
    for part in build.conjuncts(condition):
        found += _as_inequalities(part) or []
    return found


def _as_inequalities(condition: Expr) -> list[Expr] | None:
    """The exact equivalent of one comparison, or None."""
    if not isinstance(condition, Op) or condition.name not in build.COMPARISONS:
        return None
    a, b = condition.args
    if not is_integer(a.dtype) or a.dtype == "uint64":
        return None
    gap = build.sub(build.cast(b, INDEX), build.cast(a, INDEX))
    return {
        "less": [build.sub(gap, 1)],
        "less_equal": [gap],
        "greater": [build.sub(-1, gap)],
        "greater_equal": [build.sub(0, gap)],
        "equal": [gap, build.sub(0, gap)],
    }.get(condition.name)


def _parts(fact: Expr) -> tuple[tuple[tuple[Expr, int], ...], int]:
    if isinstance(fact, Affine):
        return fact.terms, fact.constant
    terms, constant = build.linear(fact)
    return tuple(terms.items()), constant


@dataclass(frozen=True, slots=True)
class Facts:
    """What is known at one point of a program.

    `known` are expressions that are `>= 0`. `order` ranks variables by when they were bound;
    the latest is eliminated first. A proof ends early at any expression that `accept` grants.
    """

    known: tuple[Expr, ...] = ()
    order: Mapping[Var, int] = field(default_factory=dict)
    accept: Callable[[Expr], bool] | None = None
    limits: Callable[[Var, bool], Expr | None] | None = None
    """A further source of a variable's upper (True) or lower (False) bound."""

    def assuming(self, *conditions: Expr) -> Facts:
        new = [part for condition in conditions for part in inequalities(condition)]
        if not new:
            return self
        # Of facts that differ only in their constant, the strongest says it all.
        strongest: dict[object, tuple[int, Expr]] = {}
        for fact in (*self.known, *new):
            terms, constant = _parts(fact)
            if terms not in strongest or constant < strongest[terms][0]:
                strongest.pop(terms, None)
                strongest[terms] = constant, fact
        return replace(self, known=tuple(fact for _, fact in strongest.values()))

    def within(self, var: Var, lower: Expr, upper: Expr) -> Facts:
        """Inside `for var in range(lower, upper)`."""
        known = (*self.known, build.sub(var, lower), build.sub(build.sub(upper, 1), var))
        return replace(self, known=known, order={**self.order, var: len(self.order) + 1})

    def holds(self, condition: Expr) -> bool:
        if isinstance(condition, Const):
            return bool(condition.value)
        if not isinstance(condition, Op):
            return False
        if condition.name == "logical_and":
            return all(map(self.holds, condition.args))
        if condition.name == "logical_or":
            return any(map(self.holds, condition.args))
        if condition.name == "not_equal":
            a, b = condition.args
            return self.holds(build.less(b, a)) or self.holds(build.less(a, b))
        parts = _as_inequalities(condition)
        return parts is not None and all(map(self.nonnegative, parts))

    def nonnegative(self, expr: Expr) -> bool:
        return _Proof(self).shows(expr, frozenset())

    def at_most(self, a: Expr | int, b: Expr | int) -> bool:
        return self.nonnegative(build.sub(b, a))

    def same(self, a: Expr, b: Expr) -> bool:
        return a == b or (self.at_most(a, b) and self.at_most(b, a))

    def minimum(self, a: Expr, b: Expr) -> Expr:
        return a if self.at_most(a, b) else b if self.at_most(b, a) else build.minimum(a, b)

    def maximum(self, a: Expr, b: Expr) -> Expr:
        return b if self.at_most(a, b) else a if self.at_most(b, a) else build.maximum(a, b)


class _Proof:
    """One search for a chain of ever smaller expressions that ends at a constant `>= 0`."""

    def __init__(self, facts: Facts) -> None:
        self._facts, self._effort = facts, _EFFORT

    @functools.cached_property
    def _about(self) -> dict[Expr, list[tuple[Expr, int]]]:
        """The facts that mention each atom, latest first, with its coefficient in them."""
        found: dict[Expr, list[tuple[Expr, int]]] = {}
        for fact in reversed(self._facts.known):
            for atom, factor in _parts(fact)[0]:
                found.setdefault(atom, []).append((fact, factor))
        return found

    def shows(self, expr: Expr, used: frozenset[Expr]) -> bool:
        terms, constant = build.linear(expr)
        if not terms:
            return constant >= 0
        self._effort -= 1
        if self._effort < 0:
            return False
        if self._facts.accept and self._facts.accept(expr):
            return True
        atom = max(terms, key=self._rank)
        factor = terms[atom]
        rest = build.affine({**terms, atom: 0}, constant)
        for fact, weight in self._about.get(atom, ()):
            if self._effort > 0 and weight * factor > 0 and fact not in used:
                smaller = _combine((expr, abs(weight)), (fact, -abs(factor)))
                if smaller is not None and self.shows(smaller, used | {fact}):
                    return True
        return self._by_structure(atom, factor, rest, used)

    def _rank(self, atom: Expr) -> tuple[int, bool]:
        order = self._facts.order
        ranks = (order.get(node, 0) for node in subexpressions(atom) if isinstance(node, Var))
        return max(ranks, default=0), not isinstance(atom, Var)

    def _by_structure(self, atom: Expr, factor: int, rest: Expr, used: frozenset[Expr]) -> bool:
        def with_value(value: Expr) -> bool:
            smaller = _combine((rest, 1), (value, factor))
            return smaller is not None and self.shows(smaller, used)

        match atom:
            case Op(name="minimum" | "maximum", args=args):
                needs_all = (atom.name == "minimum") == (factor > 0)
                return (all if needs_all else any)(map(with_value, args))
            case Op(name="select" | "choose", args=(_, a, b)):
                return with_value(a) and with_value(b)
            case Op(name="floor_divide", args=(a, Const(value=int(divisor)))) if divisor > 0:
                # divisor * atom lies in (a - divisor, a], and the result is a multiple of divisor.
                least = build.sub(a, divisor - 1) if factor > 0 else a
                scaled = _combine((rest, divisor), (least, factor), (ONE, divisor - 1))
                return scaled is not None and self.shows(scaled, used)
        return any(map(with_value, self._limits(atom, factor < 0, used)))

    def _limits(self, atom: Expr, upper: bool, used: frozenset[Expr]) -> Iterator[Expr]:
        """Upper or lower bounds of an atom that follow from its form."""

        def natural(expr: Expr) -> bool:
            return self.shows(expr, frozenset())

        match atom:
            case Var() if atom == THREADS and not upper:
                yield ONE
            case Var() if self._facts.limits and (limit := self._facts.limits(atom, upper)):
                yield limit
            case Op(name="wrap", args=(_, period)):
                yield build.sub(period, 1) if upper else ZERO
            case Op(name="remainder", args=(_, period)) if natural(build.sub(period, 1)):
                yield build.sub(period, 1) if upper else ZERO
            case Op(name="bitwise_and", args=args):
                yield from (arg if upper else ZERO for arg in args[::-1] if natural(arg))
            case Op(name="floor_divide" | "right_shift", args=(a, b)) if natural(a) and natural(b):
                yield a if upper else ZERO
            case Op(name="absolute", args=(a,)):
                yield build.maximum(a, build.sub(0, a)) if upper else ZERO
            case Op(name="multiply", args=(a, b)):
                yield from self._product_limits(a, b, upper, natural)
            case Op(name="cast", args=(a,)) if a.dtype == BOOL or is_integer(a.dtype):
                if isinstance(a, Var) and self._facts.limits and a.dtype != "uint64":
                    yield from filter(None, [self._facts.limits(a, upper)])
                if a.dtype != "uint64":
                    yield Const(integer_range(a.dtype)[upper])

    def _product_limits(
        self, a: Expr, b: Expr, upper: bool, natural: Callable[[Expr], bool]
    ) -> Iterator[Expr]:
        if not upper and (a == b or (natural(a) and natural(b))):
            yield ZERO
        late, early = sorted((a, b), key=self._rank, reverse=True)
        if self._rank(late)[0] == 0:
            return
        if upper and a == b:
            for ends in itertools.product(self._ends(a, False), self._ends(a, True)):
                yield build.maximum(*(build.mul(end, end) for end in ends))
        if natural(early):
            yield from (build.mul(end, early) for end in self._ends(late, upper))

    def _ends(self, expr: Expr, upper: bool) -> Iterator[Expr]:
        """Bounds on an expression, from moving its latest atom to where a fact is tight."""
        terms, _ = build.linear(expr)
        atom = max(terms, key=self._rank)
        for fact, weight in self._about.get(atom, ()):
            if abs(weight) == 1 and (weight * terms[atom] < 0) == upper:
                moved = build.sub(expr, build.mul(fact, weight * terms[atom]))
                if self._rank(moved) < self._rank(expr):
                    yield moved


def _combine(*parts: tuple[Expr, int]) -> Expr | None:
    """A weighted sum, or None where its numbers would wrap around."""
    for part, weight in parts:
        terms, constant = build.linear(part)
        if max(map(abs, [constant, *terms.values()])) * abs(weight) >= 1 << 61:
            return None
    return build.weighted_sum(parts)


def hull(expr: Expr, loops: Mapping[Var, tuple[Expr, Expr]], upper: bool) -> Expr | None:
    """A bound on `expr` over all iterations of `loops`, free of their counters.

    `loops` maps each counter to the `lower` and `upper` of its range. None if there is no such
    bound, as when a counter sits inside a load.
    """
    terms, constant = build.linear(expr)
    parts: list[tuple[Expr, int]] = []
    moved = False
    for atom, factor in terms.items():
        high = upper == (factor > 0)
        limit: Expr | None = atom
        if isinstance(atom, Var) and atom in loops:
            limit, moved = (build.sub(loops[atom][1], 1) if high else loops[atom][0]), True
        elif any(isinstance(node, Var) and node in loops for node in subexpressions(atom)):
            limit = _monotone_hull(atom, loops, high)
        if limit is None:
            return None
        parts.append((limit, factor))
    bound = build.weighted_sum(parts, constant)
    return hull(bound, loops, upper) if moved else bound


def _monotone_hull(atom: Expr, loops: Mapping[Var, tuple[Expr, Expr]], upper: bool) -> Expr | None:
    match atom:
        case Op(name="minimum" | "maximum", args=args):
            inner = [bound for arg in args if (bound := hull(arg, loops, upper)) is not None]
            if len(inner) == len(args):
                return build.op(atom.name, inner)
            return inner[0] if inner and upper == (atom.name == "minimum") else None
        case Op(name="floor_divide", args=(a, Const(value=int(divisor)))) if divisor > 0:
            bound = hull(a, loops, upper)
            return None if bound is None else build.floordiv(bound, divisor)
    return None
