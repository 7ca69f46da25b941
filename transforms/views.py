"""Seeing through views: `z.real`, and a reshape that only splits axes into constant parts.

An array that goes by one name can be inlined, fused and shrunk. One with two names cannot.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tuner.transforms import aliasing, build, walk
from tuner.transforms.expr import (
    TRUE,
    ZERO,
    Address,
    Buffer,
    Const,
    Expr,
    Load,
    Var,
    is_complex,
    real_part,
)
from tuner.transforms.ir import Alias, Body, Program, Stmt
from tuner.transforms.loops import addressed

Reader = Callable[[tuple[Expr, ...]], Expr]


def without_views(program: Program, samples: Mapping[str, Any]) -> Program:
    """That a split is even may be assumed under a guard, if it is so for the `samples`."""
    fixed = addressed(program.body) | walk.written(program.body)
    examples: dict[Var, Expr] = {
        word: Const(value) for word in program.words if type(value := samples.get(word.name)) is int
    }
    readers: dict[Buffer, Reader] = {}
    guards: list[Expr] = []
    for view in walk.statements(program.body):
        match view:
            case Alias(array, Address(base, at)) if array.name not in fixed and set(at) <= {ZERO}:
                found = _as_halves(array, base) or _as_split(array, base)
                if found and all(walk.substitute(even, examples) == TRUE for even in found[1]):
                    readers[array] = found[0]
                    guards += (even for even in found[1] if even != TRUE)
    if not readers:
        return program

    def read(expr: Expr) -> Expr:
        return (
            readers[expr.buffer](expr.index)
            if isinstance(expr, Load) and expr.buffer in readers
            else expr
        )

    def dropped(stmt: Stmt) -> Body:
        return () if isinstance(stmt, Alias) and stmt.buffer in readers else (stmt,)

    body = walk.rewrite_statements(walk.rewrite_expressions(program.body, read), dropped)
    changed = replace(program, body=body, guards=(*program.guards, *guards))
    return replace(changed, overlaps=aliasing.renewed(changed))


def _as_halves(view: Buffer, base: Buffer) -> tuple[Reader, list[Expr]] | None:
    strides = (*(build.mul(stride, 2) for stride in build.strides_of(base)), Const(1))
    if not is_complex(base.dtype) or view.dtype != real_part(base.dtype):
        return None
    if view.shape != (*base.shape, Const(2)) or build.strides_of(view) != strides:
        return None

    def read(index: tuple[Expr, ...]) -> Expr:
        real, imaginary = (
            build.op(half, [Load(base, index[:-1])], view.dtype) for half in ("real", "imag")
        )
        return build.select(build.equal(index[-1], 0), real, imaginary)

    return read, []


def _as_split(view: Buffer, base: Buffer) -> tuple[Reader, list[Expr]] | None:
    """Each axis of the array is one of the view's, and the constant ones that follow it."""
    if view.strides is not None or base.strides is not None or view.dtype != base.dtype:
        return None
    parts: list[range] = []
    start = 0
    for size in base.shape:
        stop = start + 1
        if view.shape[start:stop] != (size,):
            while stop < len(view.shape) and isinstance(view.shape[stop], Const):
                if build.product(view.shape[start:stop]) == size:
                    break
                stop += 1
        parts.append(range(start, stop))
        start = stop
    if start != len(view.shape):
        return None

    def read(index: tuple[Expr, ...]) -> Expr:
        def joined(part: range) -> Expr:
            steps = (build.product(view.shape[k + 1 : part.stop]) for k in part)
            return build.add(*map(build.mul, index[part.start : part.stop], steps))

        return Load(base, tuple(map(joined, parts)))

    sizes = (build.product(view.shape[part.start : part.stop]) for part in parts)
    return read, list(map(build.equal, sizes, base.shape))
