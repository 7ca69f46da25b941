"""From the array IR to the loop IR: each array statement gets its storage and its loops."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tuner.transforms import aliasing, build
from tuner.transforms.bounds import Facts
from tuner.transforms.compaction import uncompacted
from tuner.transforms.components import unrolled, with_windows_written_out
from tuner.transforms.demand import is_all_needed
from tuner.transforms.errors import Span
from tuner.transforms.expr import ONE, TRUE, ZERO, Buffer, Expr, Load, Op, Var
from tuner.transforms.inline import inline
from tuner.transforms.ir import (
    Alloc,
    Axes,
    Body,
    For,
    If,
    Map,
    Program,
    Reduce,
    Scan,
    Stmt,
    Store,
    Update,
)
from tuner.transforms.mirroring import in_pairs, mirror_axis
from tuner.transforms.pruning import prune
from tuner.transforms.settling import settled
from tuner.transforms.simplify import keeps_order, recognise_accumulations, structure
from tuner.transforms.specialise import with_constant_tables
from tuner.transforms.views import without_views
from tuner.transforms.walk import (
    Substitution,
    loads,
    map_bodies,
    rewrite,
    subexpressions,
    variables,
)


def tidy(program: Program) -> Program:
    """The array IR as the front end emits it, with expression trees and structured control flow."""
    body = structure(program.body)
    ranges = tuple(replace(r, keeps_loads=is_all_needed(r.buffer, body)) for r in program.ranges)
    inlined = inline(replace(program, body=body, ranges=ranges))
    fused = uncompacted(inlined)
    return inlined if fused.body == inlined.body else inline(fused)


def simplified(program: Program, samples: Mapping[str, Any], tables: Sequence[str]) -> Program:
    """A tidy program with less in the way of fusion. It may assume that `samples` are typical."""
    changed = prune(unrolled(without_views(program, samples)))
    changed = prune(with_constant_tables(changed, samples, tables))
    return settled(with_windows_written_out(program if changed == program else inline(changed)))


def lower(program: Program) -> Program:
    facts = Facts().assuming(*program.guards)
    body = _Lowering(program).block(program.body, facts)
    return replace(program, body=recognise_accumulations(body, program.math))


class _Lowering:
    def __init__(self, program: Program) -> None:
        self._related = aliasing.neighbours(program.overlaps)
        self._math, self._count = program.math, 0

    def block(self, body: Body, facts: Facts) -> Body:
        return tuple(new for stmt in body for new in self._statement(stmt, facts))

    def _statement(self, stmt: Stmt, facts: Facts) -> Iterator[Stmt]:
        match stmt:
            case Map():
                yield Alloc(stmt.out, span=stmt.span)
                yield self._nest(
                    stmt.axes, Store(stmt.out, _index(stmt.axes), stmt.value), stmt.span
                )
            case Reduce():
                index = _index(stmt.axes)
                yield Alloc(stmt.out, span=stmt.span)
                yield self._nest(stmt.axes, Store(stmt.out, index, stmt.initial), stmt.span)
                step = Store(stmt.out, index, stmt.value, stmt.accumulate)
                if keeps_order(step, self._math):
                    product = build.op(stmt.accumulate, [Load(stmt.out, index), stmt.value])
                    step = Store(stmt.out, index, product)
                yield self._nest(stmt.axes + stmt.over, step, stmt.span)
            case Scan():
                yield from self._scan(stmt)
            case Update():
                yield from self._update(stmt, facts)
            case For():
                inside = facts.within(stmt.var, stmt.lower, stmt.upper)
                yield replace(stmt, body=self.block(stmt.body, inside))
            case _:
                yield map_bodies(stmt, lambda body: self.block(body, facts))

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}.{self._count}"

    def _nest(self, axes: Axes, stmt: Stmt, span: Span) -> Stmt:
        """Loops with counters of their own around a statement. An extent of 1 needs no loop."""
        renamed = {var: ZERO if n == ONE else Var(self._fresh(var.name[0])) for var, n in axes}
        (nest,) = Substitution(renamed).body((replace(stmt, span=span),))
        for var, extent in reversed(axes):
            if isinstance(counter := renamed[var], Var):
                nest = For(counter, ZERO, extent, (nest,), span=span)
        return nest

    def _scan(self, scan: Scan) -> Iterator[Stmt]:
        along, extent = scan.axes[scan.along]
        index = _index(scan.axes)
        previous = Load(scan.out, tuple(build.sub(v, 1) if v == along else v for v in index))
        rest = Store(
            scan.out, index, build.op(scan.operation, [previous, scan.value]), span=scan.span
        )
        (shifted,) = Substitution({along: build.add(along, 1)}).body((rest,))
        (first,) = Substitution({along: ZERO}).body(
            (Store(scan.out, index, scan.value, span=scan.span),)
        )
        yield Alloc(scan.out, span=scan.span)
        others = tuple(axis for axis in scan.axes if axis[0] != along)
        start = self._nest(others, first, scan.span)
        yield If(build.less(0, extent), (start,), span=scan.span)
        later = tuple((var, build.sub(n, 1) if var == along else n) for var, n in scan.axes)
        yield self._nest(later, shifted, scan.span)

    def _update(self, update: Update, facts: Facts) -> Iterator[Stmt]:
        """What the update would overwrite before reading it is first computed into a temporary."""
        at_risk = [x for x in loads(update.value) if not self._is_undisturbed(x, update, facts)]
        if axis := mirror_axis(update, at_risk):
            yield from in_pairs(update, axis, self._fresh)
            return
        parts = [update.value, update.mask, *update.index]
        for position, part in enumerate(parts):
            disturbed = [one for one in loads(part) if not self._is_undisturbed(one, update, facts)]
            if disturbed and all(_is_broadcast(load, part, update) for load in disturbed):
                parts[position] = yield from self._saved_pieces(part, disturbed, update, facts)
            elif disturbed:
                shape = tuple(extent for _, extent in update.axes)
                saved = Buffer(self._fresh("saved"), part.dtype, shape)
                yield from self._statement(Map(saved, update.axes, part, span=update.span), facts)
                parts[position] = Load(saved, _index(update.axes))
        value, mask, *index = parts
        store = Store(update.buffer, tuple(index), value, update.accumulate, span=update.span)
        yield self._nest(update.axes, store if mask == TRUE else If(mask, (store,)), update.span)

    def _saved_pieces(
        self, value: Expr, pieces: list[Load], update: Update, facts: Facts
    ) -> Generator[Stmt, None, Expr]:
        """Copies the rows and columns that are broadcast, and gives the value that reads those."""
        copies: dict[Expr, Expr] = {}
        runs = build.all_of(*(build.less(0, extent) for _, extent in update.axes))
        for load in dict.fromkeys(pieces):
            axes = tuple(axis for axis in update.axes if axis[0] in variables(load))
            saved = Buffer(self._fresh("saved"), load.dtype, tuple(extent for _, extent in axes))
            alloc, fill = self._statement(Map(saved, axes, load, span=update.span), facts)
            yield from (alloc, fill if facts.holds(runs) else If(runs, (fill,), span=update.span))
            copies[load] = Load(saved, _index(axes))
        return rewrite(value, lambda node: copies.get(node, node))

    def _is_undisturbed(self, load: Load, update: Update, facts: Facts) -> bool:
        """Whether no point of the update writes what a different point loads."""
        target, moving = update.buffer.name, {var for var, n in update.axes if n != ONE}
        if not moving or load.buffer.name not in self._related.get(target, {target}):
            return True
        if load.buffer.name != target:
            return False
        pairs = list(zip(update.index, load.index, strict=True))
        if moving <= {_sole_counter(x, moving, facts) for x, y in pairs if x == y}:
            return True
        others = {var: Var(f"{var.name}'") for var, _ in update.axes}
        for var, extent in update.axes:
            facts = facts.within(var, ZERO, extent).within(others[var], ZERO, extent)
        primed = Substitution(others)
        return any(_differ(x, primed.expr(y), facts) for x, y in pairs if not loads(x, y))


def _is_broadcast(load: Load, value: Expr, update: Update) -> bool:
    """Whether the load is repeated along some axis of the update, and is always evaluated."""
    moving = {var for var, extent in update.axes if extent != ONE}
    chosen = any(isinstance(node, Op) and node.name == "choose" for node in subexpressions(value))
    return not (chosen or loads(*load.index) or moving <= variables(load))


def _index(axes: Axes) -> tuple[Expr, ...]:
    return tuple(var for var, _ in axes)


def _sole_counter(subscript: Expr, counters: set[Var], facts: Facts) -> Var | None:
    """The counter that a subscript determines, if it is a multiple of that one plus a constant."""
    terms, _ = build.linear(subscript)
    varying = [atom for atom in terms if variables(atom) & counters]
    if len(varying) != 1:
        return None
    (atom,) = varying
    if isinstance(atom, Op) and atom.name == "multiply":
        for counter, step in (atom.args, atom.args[::-1]):
            if isinstance(counter, Var) and not variables(step) & counters:
                return counter if facts.holds(build.compare("not_equal", step, 0)) else None
    return atom if isinstance(atom, Var) else None


def _differ(x: Expr, y: Expr, facts: Facts) -> bool:
    terms, constant = build.linear(build.sub(x, y))
    divisor = math.gcd(*terms.values())
    indivisible = constant % divisor != 0 if divisor else constant != 0
    return indivisible or facts.holds(build.compare("not_equal", x, y))
