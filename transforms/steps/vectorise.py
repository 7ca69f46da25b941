"""Vectorising a loop, whether it is innermost or not."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import ONE, TRUE, ZERO, Const, Expr, Load, Op
from tuner.transforms.ir import Alloc, Body, For, If, Let, Store
from tuner.transforms.loops import (
    Changing,
    Refusal,
    checks,
    elements,
    extent,
    has_loops,
    loops_in,
    pinned,
    require_plain,
    retired,
    unordered,
)
from tuner.transforms.operations import MATHS
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import THREADED, Scope, rewrite_loops
from tuner.transforms.steps.finish import unrolled
from tuner.transforms.steps.lanes import LANE, side_by_side, with_rows_copied
from tuner.transforms.steps.masking import masked
from tuner.transforms.steps.promotion import promoted
from tuner.transforms.steps.schedule import Schedule, Step, is_point_loop
from tuner.transforms.steps.splitting import halves, split
from tuner.transforms.steps.staging import Staging
from tuner.transforms.strides import is_stretch, lanes
from tuner.transforms.variation import Variation

_BATCH = 4
"""How many times the lanes a thread takes at least."""


@dataclass(frozen=True, slots=True)
class Vectorise(Step):
    """Run the iterations of a loop in vector lanes, `vectors` vectors at a time.

    An innermost loop sheds its boundary cases first. An outer loop is cut into strips whose lanes
    go innermost, with their accumulators in registers. If the inner loops end at different times,
    they stay inside, and run until the last lane has left. With `masks`, both sides of an `if` run.
    """

    loop: str
    vectors: int = 2
    masks: bool = True

    name: ClassVar = "vectorise"
    role_fields: ClassVar = ("loop",)
    choices: ClassVar = {"vectors": range(1, 9), "masks": (False, True)}

    def apply(self, schedule: Schedule) -> Schedule:
        axes, names = schedule.axes(self, self.loop), schedule.renamer()

        def rule(loop: For, scope: Scope) -> Body | None:
            if not is_point_loop(loop, axes):
                return None
            require_plain(loop)
            dependences.require_reorderable(loop, scope)
            lets, loop = pinned(replace(loop, body=unrolled(unordered(loop.body), names)), names)
            width = self.vectors * lanes(loop.body, schedule.machine)
            if loops_in(loop.body):
                with suppress(Refusal):
                    return lets + self._outer(loop, width, scope, names)
                loop = replace(loop, body=retired(loop.body))
            if loop.kind in THREADED and has_loops(loop.body):
                return (*lets, self._in_batches(loop, width, scope, names))
            usual, plain = _without_stretches(loop, scope)
            body = self._in_pieces(plain, width, scope, names)
            if usual != TRUE:
                body = (If(usual, body, retired(names.copy((loop,))), span=loop.span),)
            return lets + body

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        branches = "" if self.masks else ", keeping branches"
        return f"vectorise the {self.loop} loop ({self.vectors} at a time{branches})"

    def _in_pieces(self, loop: For, width: int, scope: Scope, names: Renamer) -> Body:
        if loop.kind == "serial" and (both := halves(loop, scope, names)):
            with suppress(Refusal):
                busy = (half for half in both if walk.written(half.body) or checks(half.body))
                return sum((self._innermost(half, width, scope, names) for half in busy), ())
        front, interior, back = split(loop, scope, names)
        return front + self._innermost(interior, width, scope, names) + back

    def _innermost(self, loop: For, width: int, scope: Scope, names: Renamer) -> Body:
        if loop.kind != "serial":
            raise Refusal(f"loop {loop.var.name} is already {loop.kind}")
        before, loop, after = promoted(loop, scope, names)
        loop = _preloaded(loop, scope, names) if has_loops(loop.body) else loop
        _require_lanes_apart(loop, scope)
        if self.masks and any(isinstance(stmt, If) for stmt in loop.body):
            converted = masked(loop, scope, names)
            # Without their conditions, stores of different iterations may meet.
            if all(not found.first.index for found in dependences.carried(converted, scope)):
                loop = converted if dependences.kind(converted, scope) != "serial" else loop
        return (*before, replace(loop, kind="vector", width=width), *after)

    def _in_batches(self, loop: For, width: int, scope: Scope, names: Renamer) -> For:
        """Threads take batches of iterations, and each batch is a vector loop."""
        batch, size = names.var("batch"), _BATCH * width
        batches = build.ceildiv(extent(loop), size)
        outer = replace(loop, var=batch, lower=ZERO, upper=batches, width=-(-loop.width // size))
        first = build.add(loop.lower, build.mul(batch, size))
        last = build.minimum(build.add(first, size), loop.upper)
        inner = replace(loop, lower=first, upper=last, kind="serial")
        return replace(outer, body=self._innermost(inner, width, scope.inside(outer), names))

    def _outer(self, loop: For, width: int, scope: Scope, names: Renamer) -> Body:
        if any(not check.deferrable for check in checks(loop.body)):
            raise Refusal(f"loop {loop.var.name} must stop as soon as a check fails")
        shared = frozenset(walk.written(loop.body)) - {one.name for one in binders(loop.body)}

        def promote(inner: For, here: Scope) -> Body:
            before, inner, after = promoted(inner, here, names, shared)
            body = rewrite_loops(inner.body, here.inside(inner), promote)
            return (*before, replace(inner, body=body), *after)

        def vectorise(inner: For, here: Scope) -> Body | None:
            if inner.axis != LANE:
                return None
            try:
                return retired(self._innermost(inner, width, here, names))
            except Refusal:
                return retired((inner,))

        loop = replace(loop, body=rewrite_loops(loop.body, scope.inside(loop), promote))
        loop = with_rows_copied(loop, scope, names)
        staging = Staging.of(loop, width // self.vectors, scope, names)
        return rewrite_loops(_strips(loop, staging, width, scope, names), scope, vectorise)


def _without_stretches(loop: For, scope: Scope) -> tuple[Expr, For]:
    """When no operand is broadcast along the loop, and the loop as it is then."""
    changing = Changing.within((loop,), scope)
    subscripts = (subscript for element in elements(loop.body) for subscript in element.index)
    found = dict.fromkeys(filter(is_stretch, walk.subexpressions(*subscripts)))
    steps = [step for step in found if not walk.loads(step) and not changing.affects(step)]
    if not steps or loop.kind != "serial":
        return TRUE, loop
    body = walk.rewrite_expressions(loop.body, lambda node: ONE if node in steps else node)
    return build.all_of(*(build.equal(step, 1) for step in steps)), replace(loop, body=body)


def _strips(loop: For, staging: Staging, width: int, scope: Scope, names: Renamer) -> Body:
    """A loop over full strips of `width` iterations, then one shorter strip."""
    strip, strips = names.var("strip"), build.floordiv(extent(loop), width)
    first = build.add(loop.lower, build.mul(strip, width))
    body = side_by_side(staging.loop, first, Const(width), width, scope, names)
    body = staging.prefetching(body, build.add(first, width), width, names)
    full = replace(loop, var=strip, lower=ZERO, upper=strips, body=body)
    done = build.add(loop.lower, build.mul(strips, width))
    if done == loop.upper:
        return (full,)
    left = build.sub(loop.upper, done)
    some = build.all_of(build.less(loop.lower, loop.upper), build.less(ZERO, left))
    return full, If(some, side_by_side(loop, done, left, width, scope, names), span=loop.span)


def _preloaded(loop: For, scope: Scope, names: Renamer) -> For:
    """Each lane's own inputs are loaded once, before its inner loops and their masks."""
    changing, inside = Changing.within(loop.body, scope), scope.inside(loop)
    loaded = {
        load: names.var(load.buffer.name, load.dtype)
        for load in dict.fromkeys(elements(loop.body))
        if isinstance(load, Load) and loop.var in walk.variables(load)
        if not changing.affects(load) and inside.in_bounds(load.buffer, load.index)
        if not walk.loads(*load.index)
    }
    known: dict[Expr, Expr] = dict(loaded.items())
    lets = (Let(var, load, span=loop.span) for load, var in loaded.items())
    body = walk.rewrite_expressions(loop.body, lambda node: known.get(node, node))
    return replace(loop, body=(*lets, *body))


def _is_costly(loop: For) -> bool:
    values = (s.value for s in walk.statements(loop.body) if isinstance(s, Let | Store))
    nodes = walk.subexpressions(*values)
    return any(isinstance(node, Op) and node.name in (*MATHS, "sqrt") for node in nodes)


def _require_lanes_apart(loop: For, scope: Scope) -> None:
    """Refuses a loop that does not keep the promise of the `vector` kind."""
    if not Variation(loop).is_supported():
        raise Refusal(f"the lanes of loop {loop.var.name} need arrays or loops of their own")
    inside = list(walk.statements(loop.body))
    local = {stmt.buffer for stmt in inside if isinstance(stmt, Alloc)}
    for dependence in dependences.carried(loop, scope):
        # Lanes accumulate into arrays one after another, which only costly values repay.
        if not dependence.reorderable or (dependence.first.index != () and not _is_costly(loop)):
            raise Refusal(f"loop {loop.var.name} carries {dependence}")
    stores = [stmt for stmt in inside if isinstance(stmt, Store) and stmt.buffer not in local]
    for total in (store for store in stores if not store.index):
        name = total.buffer.name
        mixed = any(s.buffer == total.buffer and s.accumulate != total.accumulate for s in stores)
        if mixed or not total.accumulate or scope.sharing([name]) & walk.read(loop.body):
            raise Refusal(f"loop {loop.var.name} does more with {name} than accumulate")
