"""Dropping what is known already from the array IR: constants, repeats and needless checks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, TRUE, Buffer, Const, Expr, Load, Op, Var
from tuner.transforms.ir import (
    Body,
    Call,
    Check,
    If,
    Let,
    Map,
    Program,
    Reduce,
    Stmt,
    Store,
    Update,
)
from tuner.transforms.loops import addressed
from tuner.transforms.ranges import Ranges


def prune(program: Program) -> Program:
    return replace(program, body=_Pruner(program).block(program.body, _Known()))


@dataclass(frozen=True, slots=True)
class _Known:
    """Variables and arrays that equal earlier ones, and scalars that hold constants."""

    values: dict[Var, Expr] = field(default_factory=dict)
    arrays: dict[str, str] = field(default_factory=dict)
    scalars: dict[Expr, Expr] = field(default_factory=dict)

    def copy(self) -> _Known:
        return _Known(dict(self.values), dict(self.arrays), dict(self.scalars))


class _Pruner:
    def __init__(self, program: Program) -> None:
        self._ranges, self._overlaps = Ranges(program), program.overlaps
        writers = (s for s in walk.statements(program.body) if isinstance(s, Store | Update | Call))
        self._changing = walk.written(writers).union(*program.overlaps)
        self._addressed = addressed(program.body)

    def block(self, body: Body, outside: _Known) -> Body:
        known, waiting = outside.copy(), list(reversed(body))
        done: dict[Stmt, tuple[Stmt, set[str]]] = {}
        """By pattern, the statements that would do the same again, and what they read."""
        result: list[Stmt] = []
        while waiting:
            stmt = self._simplified(waiting.pop(), known)
            if isinstance(stmt, If) and isinstance(stmt.condition, Const):
                taken = stmt.then if stmt.condition.value else stmt.otherwise
                if not any(map(walk.defined, taken)):
                    waiting += reversed(taken)
                    continue
            if self._is_needless(stmt, known, done):
                continue
            result.append(walk.map_bodies(stmt, lambda inner: self.block(inner, known)))
            if done and not isinstance(stmt, Let | Map | Reduce | Check):
                changed = walk.written([stmt])
                changed = changed.union(*(pair for pair in self._overlaps if pair & changed))
                done = {key: entry for key, entry in done.items() if not entry[1] & changed}
        return tuple(result)

    def _is_needless(
        self, stmt: Stmt, known: _Known, done: dict[Stmt, tuple[Stmt, set[str]]]
    ) -> bool:
        """If so, `known` learns what stands for it."""
        if isinstance(stmt, Check) and stmt.condition == TRUE:
            return True
        if isinstance(stmt, Let) and isinstance(stmt.value, Const):
            known.values[stmt.var] = stmt.value
            return True
        if isinstance(stmt, Map | Reduce):
            if stmt.out.name in self._changing:
                return False
            self._learn(stmt, known)
        elif not isinstance(stmt, Check) and not (
            isinstance(stmt, Let) and stmt.var.dtype == INDEX
        ):
            return False
        earlier, _ = done.setdefault(_pattern(stmt), (stmt, walk.read([stmt])))
        ours, theirs = walk.defined(stmt), walk.defined(earlier)
        if earlier is stmt or (ours and ours.name in self._addressed):
            return False
        if isinstance(ours, Var) and isinstance(theirs, Var):
            known.values[ours] = theirs
        elif ours and theirs:
            known.arrays[ours.name] = theirs.name
        return True

    def _learn(self, stmt: Map | Reduce, known: _Known) -> None:
        if isinstance(stmt, Reduce):
            self._ranges.learn(stmt)
            trivial = (stmt.accumulate, stmt.initial, stmt.value) == ("logical_and", TRUE, TRUE)
            if trivial and not stmt.axes:
                known.scalars[Load(stmt.out)] = TRUE

    def _simplified(self, stmt: Stmt, known: _Known) -> Stmt:
        if known.values or known.arrays:
            same = walk.Substitution(known.values, known.arrays)
            stmt = walk.map_parts(stmt, same.expr, same.buffer)
        axes = dict(getattr(stmt, "axes", ()) + getattr(stmt, "over", ()))
        decides = isinstance(stmt, Check | If) or getattr(stmt, "accumulate", "") == "logical_and"

        def rule(expr: Expr) -> Expr:
            if isinstance(expr, Load) and not expr.index:
                return known.scalars.get(expr, expr)
            if not isinstance(expr, Op) or expr.args[0].dtype != INDEX:
                return expr
            if expr.name == "multiply":
                return _without_broadcast(expr, axes)
            if expr.name == "wrap" or (decides and expr.name in build.COMPARISONS):
                return self._ranges.decided(expr, axes)
            return expr

        return walk.map_parts(stmt, lambda expr: walk.rewrite(expr, rule))


def _without_broadcast(product: Op, axes: dict[Var, Expr]) -> Expr:
    """A counter that stops at `n` is the same as `counter * (0 if n == 1 else 1)`."""
    for counter, step in (product.args, product.args[::-1]):
        extent = axes.get(counter) if isinstance(counter, Var) else None
        if extent and step == build.select(build.equal(extent, 1), Const(0), Const(1)):
            return counter
    return product


def _pattern(stmt: Stmt) -> Stmt:
    """The statement without the names that it gives."""
    if isinstance(stmt, Let):
        return Let(Var("#"), stmt.value)
    if isinstance(stmt, Check):
        return stmt
    counters = {var: Var(f"#{k}") for k, var in enumerate(walk.counters(stmt))}
    out = walk.defined(stmt)
    assert isinstance(out, Buffer)
    return walk.Substitution(counters, {out.name: "#"}).body((stmt,))[0]
