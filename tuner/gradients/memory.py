"""The most memory that a program allocates, by the very slots that its C will use."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tuner.codegen.storage import Storage, extents, with_distinct_buffers
from tuner.gradients.formulas import Term, most_bytes, total
from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, ITEMSIZE, THREADS, Affine, Buffer, Const, Expr, Op, Var
from tuner.transforms.ir import Alias, Alloc, Body, Check, For, Let, Program, Stmt
from tuner.transforms.scope import THREADED


@dataclass(frozen=True, slots=True)
class Footprint:
    """`open` counts the slots, beyond the `known` bytes, whose size only the run shows.

    It holds for every call whose `words` are as in this one. `formula` gives `known` for any call.
    """

    known: int
    open: int
    words: tuple[Var, ...]
    formula: list[list[list[Term]]]


class _Sizes:
    """Integers as terms in the program's words, learnt in the order of the statements."""

    def __init__(self, program: Program, samples: Mapping[str, Any], threads: int) -> None:
        self.words = [samples.get(word.name) for word in program.words]
        given = {w: k for k, w in enumerate(program.words) if type(self.words[k]) is int}
        self._terms: dict[Expr, Term] = {word: ["word", k] for word, k in given.items()}
        self._terms[THREADS] = ["range", 1, threads + 1]
        self._sources = {word: {word} for word in given}
        self.consulted: set[Var] = set()

    def learn(self, stmt: Stmt) -> None:
        if isinstance(stmt, Let) and stmt.var.dtype == INDEX:
            self._terms[stmt.var] = self._of(stmt.value)
        elif isinstance(stmt, For):
            self._terms[stmt.var] = ["range", self._of(stmt.lower), self._of(stmt.upper)]
        else:
            return
        self._sources[stmt.var] = self._behind(*walk.expressions(stmt))

    def _behind(self, *exprs: Expr) -> set[Var]:
        return {word for var in walk.variables(*exprs) for word in self._sources.get(var, ())}

    def factors(self, buffer: Buffer) -> list[Term]:
        self.consulted |= self._behind(*extents(buffer))
        return [ITEMSIZE[buffer.dtype], *map(self._of, extents(buffer))]

    def is_bounded(self, buffer: Buffer) -> bool:
        return math.isfinite(most_bytes(self.factors(buffer), self.words))

    def _of(self, expr: Expr) -> Term:
        if isinstance(expr, Const) and type(expr.value) is int:
            return expr.value
        if isinstance(expr, Affine):
            return ["affine", expr.constant, *([k, self._of(atom)] for atom, k in expr.terms)]
        if isinstance(expr, Op) and len(expr.args) >= 2 and expr.dtype == INDEX:
            return [expr.name, *map(self._of, expr.args[-2:])]
        return self._terms.get(expr)


def footprint(program: Program, samples: Mapping[str, Any], threads: int) -> Footprint:
    """Of a program in the loop IR, with its results."""
    body, sizes = with_distinct_buffers(program.body), _Sizes(program, samples, threads)
    homes = Storage(body).homes
    slots: dict[tuple[bool, int, int], list[list[Term]]] = {}
    unbounded: set[tuple[bool, int, int]] = set()
    for stmt, is_threaded in _with_threads(body, False):
        sizes.learn(stmt)
        if isinstance(stmt, Alloc) and (home := homes.get(stmt.buffer.name)):
            factors, is_bounded = sizes.factors(stmt.buffer), sizes.is_bounded(stmt.buffer)
            for turn in range(len(home.cells) + 1):
                for thread in range(threads if is_threaded else 1):
                    slot = home.is_result, home.slot + turn, thread
                    if not is_bounded:
                        unbounded.add(slot)
                    elif factors not in slots.setdefault(slot, []):
                        slots[slot].append(factors)
    words = tuple(word for word in program.words if word in sizes.consulted)
    formula = list(slots.values())
    return Footprint(total(formula, sizes.words), len(unbounded), words, formula)


def _with_threads(body: Body, is_threaded: bool) -> Iterator[tuple[Stmt, bool]]:
    for stmt in body:
        yield stmt, is_threaded
        for inner in walk.bodies(stmt):
            yield from _with_threads(inner, is_threaded or getattr(stmt, "kind", "") in THREADED)


def with_checks(program: Program, samples: Mapping[str, Any], most: int) -> Program:
    """An array program that raises before an array of unforeseen size exceeds `most` bytes."""
    sizes = _Sizes(program, samples, 1)
    message = f"an array{{}} whose size only the run shows has just {most} bytes of memory_limit"

    def block(body: Body) -> Iterator[Stmt]:
        for stmt in body:
            sizes.learn(stmt)
            array = None if isinstance(stmt, Alias) else walk.defined(stmt)
            if isinstance(array, Buffer) and not sizes.is_bounded(array):
                fits = build.less_equal(build.product(array.shape), most // ITEMSIZE[array.dtype])
                where = f" at {Path(stmt.span.path).name}:{stmt.span.line}" * bool(stmt.span.line)
                yield Check(fits, "MemoryError", message.format(where), span=stmt.span)
            yield walk.map_bodies(stmt, lambda inner: tuple(block(inner)))

    return replace(program, body=tuple(block(program.body)))
