"""Speculation: what holds in the call being compiled may be assumed, if each call checks it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tuner.transforms import build
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import INDEX, TRUE, ZERO, Affine, Buffer, Const, Expr, Load, Op, Var
from tuner.transforms.ir import ValueRange
from tuner.transforms.walk import count_nodes, loads, rewrite, subexpressions, substitute, variables

_SPECIAL: dict[str, Any] = {
    "select": lambda condition, a, b: a if condition else b,
    "choose": lambda condition, a, b: a if condition else b,
    "first_min": min,
    "first_max": max,
    "wrap": np.remainder,
}
_LARGEST_GUARD = 64
"""Nodes. A longer computation stays where it is."""
_MODEST = 1 << 59
_MOST_UNWRAPPED = 8
"""Definitions that one proof may try to see through."""


def stays_in_range(value: Expr) -> Expr:
    """A condition under which int64 arithmetic has not wrapped around."""
    below, above = build.less_equal(value, _MODEST), build.less_equal(-_MODEST, value)
    terms, constant = build.linear(value)
    if list(terms.values()) == [1] and all(isinstance(atom, Var) for atom in terms):
        return below if constant > 0 else above
    return build.all_of(below, above)


class Assumptions:
    """The example values of the entry words, and the guards on them that have been relied on."""

    def __init__(self) -> None:
        self.examples: dict[Var, Any] = {}
        self.extents: set[Var] = set()
        self.definitions: dict[Var, Expr] = {}
        self.wrapping: dict[Var, Expr] = {}
        """Definitions that may have wrapped around. A proof must rule that out to use one."""
        self.ranges: dict[str, ValueRange] = {}
        self.scannable: dict[str, np.ndarray[Any, Any]] = {}
        """The integer input arrays that are taken to be read-only, by buffer name."""
        self.equalities: dict[Var, Expr] = {}
        self._conditions: dict[Expr, None] = {}
        self._layouts: dict[Expr, None] = {}
        self._least: dict[Expr, int] = {}
        self._from_entry: dict[Var, Expr] = {}

    def define(self, var: Var, value: Expr) -> None:
        self.definitions[var] = value
        expanded = self.on_entry(value)
        if expanded is not None and count_nodes(expanded) <= _LARGEST_GUARD:
            self._from_entry[var] = expanded

    def on_entry(self, expr: Expr) -> Expr | None:
        """The expression in terms of entry words alone, if it can be had."""
        for node in subexpressions(expr):
            if isinstance(node, Var):
                if node not in self.examples and node not in self._from_entry:
                    return None
            elif not isinstance(node, Const | Affine | Op):
                return None
        return rewrite(expr, lambda e: self._from_entry.get(e, e) if isinstance(e, Var) else e)

    def example(self, expr: Expr) -> Any:
        """The value in the call being compiled, or None if it is not known on entry."""
        expanded = self.on_entry(expr)
        if expanded is None:
            return None
        try:
            with np.errstate(all="ignore"):
                return self._evaluate(expanded)
        except (AttributeError, OverflowError, ValueError, TypeError):
            return None  # An operation that NumPy lacks, or a value outside its type.

    def _evaluate(self, expr: Expr) -> Any:
        match expr:
            case Const():
                return expr.value
            case Var():
                return self.examples[expr]
            case Affine():
                total = expr.constant + sum(k * self._evaluate(atom) for atom, k in expr.terms)
                return int(np.int64(total))
            case Op(name="multiply", args=(a, b), dtype="int64"):
                return int(np.int64(self._evaluate(a) * self._evaluate(b)))
        assert isinstance(expr, Op)
        args = [np.dtype(arg.dtype).type(self._evaluate(arg)) for arg in expr.args]
        if expr.name == "cast":
            return args[0].astype(expr.dtype).item()
        return (_SPECIAL.get(expr.name) or getattr(np, expr.name))(*args).item()

    def decide(self, condition: Expr) -> bool | None:
        """Assumes that a condition is as in the example. None if it is not known on entry."""
        verdict = self.example(condition)
        if verdict is None:
            return None
        expanded = self.on_entry(condition)
        assert expanded is not None
        self._conditions[expanded if verdict else build.negate(expanded)] = None
        return bool(verdict)

    def keep(self, condition: Expr) -> None:
        """Assumes a condition on an input's layout. Unlike the others, it is never withdrawn."""
        self._layouts[condition] = None

    def checkpoint(self) -> Callable[[], None]:
        """Gives a way to withdraw the guards added from now on, when their code is discarded."""
        saved = dict(self._conditions), dict(self._least)

        def withdraw() -> None:
            self._conditions, self._least = saved

        return withdraw

    def unify(self, a: Expr, b: Expr) -> bool:
        """Assumes two index expressions equal if they are so in the example."""
        gap = build.sub(a, b)
        if self.example(gap) != 0:
            return False
        expanded = self.on_entry(gap)
        assert expanded is not None
        gap = substitute(expanded, self.equalities)
        terms, constant = build.linear(gap)
        ranks = list(self.examples)
        solvable = [atom for atom, k in terms.items() if isinstance(atom, Var) and abs(k) == 1]
        for var in sorted(
            solvable, key=lambda v: (v in self.extents, ranks.index(v)), reverse=True
        ):
            value = build.mul(build.affine({**terms, var: 0}, constant), -terms[var])
            if var not in variables(value):
                known = {old: substitute(new, {var: value}) for old, new in self.equalities.items()}
                self.equalities = {**known, var: value}
                return True
        self.keep(build.equal(gap, 0))
        return True

    def proves(self, condition: Expr, facts: Facts, scan: bool) -> bool:
        """Whether the condition follows from the facts and from new guards, which are then kept.

        With `scan`, a guard may be about the least or greatest element of an index array.
        """
        wanted: list[Expr] = []
        unwrapped: dict[Var, bool] = {}

        def accept(expr: Expr) -> bool:
            value = self.example(expr)
            if value is None or value < 0:
                return False
            wanted.append(self.on_entry(expr) or expr)
            return True

        def limits(var: Var, upper: bool) -> Expr | None:
            if var in self.extents:
                return None if upper else ZERO
            if var in self.wrapping:
                if var not in unwrapped and len(unwrapped) < _MOST_UNWRAPPED:
                    unwrapped[var] = False
                    unwrapped[var] = guarded.holds(stays_in_range(self.wrapping[var]))
                return self.wrapping[var] if unwrapped.get(var) else None
            source = self.definitions.get(var)
            if isinstance(source, Load):
                return self.element_limit(source.buffer, upper) if scan else None
            return source if source and var.dtype == INDEX and not loads(source) else None

        guarded = replace(facts, accept=accept, limits=limits)
        if not guarded.holds(condition):
            return False
        for expr in wanted:
            terms, constant = build.linear(expr)
            if constant < 0 or not all(k > 0 and atom in self.extents for atom, k in terms.items()):
                form = build.affine(terms)
                self._least[form] = max(-constant, self._least.get(form, -constant))
        return True

    def element_limit(self, buffer: Buffer, upper: bool) -> Expr | None:
        data = self.scannable.get(buffer.name)
        if data is None:
            return None
        if buffer.name not in self.ranges:
            scan = ValueRange(buffer, Var(f"{buffer.name}.least"), Var(f"{buffer.name}.greatest"))
            self.ranges[buffer.name] = scan
            self.examples[scan.least] = int(data.min()) if data.size else 0
            self.examples[scan.greatest] = int(data.max()) if data.size else 0
        scan = self.ranges[buffer.name]
        return scan.greatest if upper else scan.least

    def guards(self) -> tuple[Expr, ...]:
        """The equalities come first, and the others are written without the words they remove."""
        bounds = (build.less_equal(least, form) for form, least in self._least.items())
        every = (*self._layouts, *self._conditions, *bounds)
        others = (substitute(guard, self.equalities) for guard in every)
        equalities = (build.equal(var, value) for var, value in self.equalities.items())
        return tuple(guard for guard in dict.fromkeys((*equalities, *others)) if guard != TRUE)
