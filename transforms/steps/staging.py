"""Keeping interleaved stores out of a vector loop's arithmetic.

Given stores to `f[j, 0]`, `f[j, 1]` and `f[j, 2]`, gcc puts the three columns in neighbouring
lanes, and repeats in each lane all the work that they share.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ZERO, Buffer, Const, Load
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt, Store
from tuner.transforms.loops import Changing
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.strides import FAR, step_cost

_GROUPS = 32
"""How many times the loop's width one batch is."""


def staged(loop: For, scope: Scope, names: Renamer) -> Body:
    """A vector loop in batches: one loop computes into packed arrays, and a second stores them."""
    stores = _interleaved(loop, scope)
    if not stores or not any(isinstance(stmt, Let) for stmt in loop.body):
        return (loop,)
    batch, size = names.var("batch"), Const(_GROUPS * loop.width)
    first = build.add(loop.lower, build.mul(batch, size))
    slot = (build.sub(loop.var, first),)
    stages: list[Stmt] = []
    computing, storing = list(loop.body), []
    for position, store in stores.items():
        stage = Buffer(names.name("staged"), store.buffer.dtype, (size,), space="register")
        stages.append(Alloc(stage, span=store.span))
        computing[position] = Store(stage, slot, store.value, span=store.span)
        storing.append(replace(store, value=Load(stage, slot)))
    part = replace(loop, lower=first, upper=build.minimum(build.add(first, size), loop.upper))
    second = names.copy((replace(part, body=tuple(storing)),))
    body = (*stages, replace(part, body=tuple(computing)), *second)
    batches = build.ceildiv(build.sub(loop.upper, loop.lower), size)
    return (For(batch, ZERO, batches, body, span=loop.span),)


def _interleaved(loop: For, scope: Scope) -> dict[int, Store]:
    """By position, the stores that skip a few elements, into buffers with no other use here."""
    changing, loaded = Changing.within(loop.body, scope), walk.read(loop.body)
    strided = {
        position: stmt
        for position, stmt in enumerate(loop.body)
        if isinstance(stmt, Store) and not changing.affects(*stmt.index)
        if _is_short_step(stmt, loop)
    }
    others = walk.written(stmt for k, stmt in enumerate(loop.body) if k not in strided)
    counts = Counter(store.buffer.name for store in strided.values())
    return {
        position: store
        for position, store in strided.items()
        if counts[name := store.buffer.name] > 1
        and scope.sharing([name]) & (loaded | others | counts.keys() - {name}) == set()
    }


def _is_short_step(store: Store, loop: For) -> bool:
    strides = build.strides_of(store.buffer)
    moving = (
        s for at, s in zip(store.index, strides, strict=True) if loop.var in walk.variables(at)
    )
    constant = all(isinstance(stride, Const) for stride in moving)
    return constant and 1 < step_cost(store.buffer, store.index, loop.var) <= FAR
