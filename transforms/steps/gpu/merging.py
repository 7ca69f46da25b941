"""One launch for independent nests, such as a stencil and its boundaries."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import INDEX, ZERO, Expr, Op, Var
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt
from tuner.transforms.loops import Refusal, checks, extent
from tuner.transforms.machine import Device
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.steps.gpu import kernels

_MOST_MERGED = 8


@dataclass(slots=True)
class _Group:
    """Nests as they were written, their kernels, and those as one."""

    nests: list[Stmt] = field(default_factory=list)
    parts: list[For] = field(default_factory=list)
    launch: Body = ()


def side_by_side(
    mapped: Sequence[tuple[Stmt, Body]], scope: Scope, device: Device, names: Renamer
) -> list[Stmt]:
    """From each statement of a block and what it has become."""
    result: list[Stmt] = []
    group = _Group()
    for nest, body in mapped:
        if all(map(_is_free, body)):
            result += body
            continue
        *before, last = body
        if not all(map(_is_free, before)) or not _is_simple(last) or checks([nest]):
            result += (*group.launch, *body)
            group = _Group()
            continue
        assert isinstance(last, For)
        result += before
        launch: Body = ()
        if 0 < len(group.parts) < _MOST_MERGED and _are_apart(group.nests, nest, scope):
            with suppress(Refusal):
                launch = _merged([*group.parts, last], device, names)
        if not launch:
            result += group.launch
            group = _Group()
        group = _Group([*group.nests, nest], [*group.parts, last], launch or (last,))
    return [*result, *group.launch]


def _is_free(stmt: Stmt) -> bool:
    """Whether it may go before any kernel."""
    return isinstance(stmt, Let | Alloc) and not walk.loads(*walk.expressions(stmt))


def _is_simple(stmt: Stmt) -> bool:
    """Whether it is a kernel with no barrier."""
    body = kernels.grid_of(stmt)[-1].body if kernels.is_kernel(stmt) else ()
    return len(body) == 1 and isinstance(body[0], For) and body[0].kind == "thread"


def _are_apart(earlier: Sequence[Stmt], nest: Stmt, scope: Scope) -> bool:
    return not any(dependences.between(tuple(earlier), (nest,), {}, scope))


def _merged(parts: Sequence[For], device: Device, names: Renamer) -> Body:
    if len(counts := set(map(kernels.threads_of, parts))) > 1:
        raise Refusal("the kernels' blocks differ")
    block, thread = names.var("block"), names.var("thread")
    lets: list[Stmt] = []
    branches: list[tuple[Expr, Body]] = []
    first: Expr = ZERO
    for part in parts:
        grid = kernels.grid_of(part)
        (work,) = grid[-1].body
        assert isinstance(work, For)
        count = build.product(build.maximum(extent(loop), 0) for loop in grid)
        lets.append(Let(stop := names.var("stop"), build.add(first, count)))
        own = (*_located(grid, build.sub(block, first)), Let(work.var, thread), *work.body)
        branches.append((build.less(block, stop), own))
        first = stop
    body = branches[-1][1]
    for condition, own in reversed(branches[:-1]):
        body = (If(condition, own, body),)
    work = kernels.over_threads(thread, counts.pop(), body)
    return *lets, kernels.kernel([For(block, ZERO, first, ())], (work,), device, parts[0])


def _located(grid: Sequence[For], number: Expr) -> list[Stmt]:
    """In 32 bits, in which a GPU divides several times faster."""

    def counter(var: Var, lower: Expr, offset: Expr) -> Let:
        return Let(var, build.add(lower, build.cast(offset, INDEX)))

    left, lets = build.cast(number, "uint32"), list[Stmt]()
    for loop in reversed(grid[1:]):
        pair = left, build.cast(extent(loop), "uint32")
        lets.append(counter(loop.var, loop.lower, Op("remainder", pair, "uint32")))
        left = Op("floor_divide", pair, "uint32")
    return [*lets, counter(grid[0].var, grid[0].lower, left)]
