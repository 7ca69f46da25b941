"""Working on several rows at once, so that they share their loads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import ZERO, Buffer, Load
from tuner.transforms.ir import Alloc, Body, For, If, Stmt, Store
from tuner.transforms.loops import (
    Refusal,
    band,
    extent,
    has_loops,
    loops_in,
    pinned,
    rebased,
    require_plain,
    retired,
    unordered,
    wrapped,
)
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.steps.schedule import Schedule, Step, is_point_loop

_MOST_NODES = 4000
"""How large the unrolled body may be, which keeps the C compiler quick."""


@dataclass(frozen=True, slots=True)
class UnrollJam(Step):
    """`for i: for j: S(i, j)` becomes `for i by 2: for j: S(i, j); S(i + 1, j)` and a remainder."""

    loop: str
    factor: int = 4

    name: ClassVar = "unroll_jam"
    role_fields: ClassVar = ("loop",)
    choices: ClassVar = {"factor": range(2, 17)}

    def apply(self, schedule: Schedule) -> Schedule:
        axes, names = schedule.axes(self, self.loop), schedule.renamer()

        def rule(loop: For, scope: Scope) -> Body | None:
            if not is_point_loop(loop, axes) or not has_loops(loop.body):
                return None
            return self._unrolled(loop, scope, names)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        return f"unroll and jam the {self.loop} loop by {self.factor}"

    def _unrolled(self, loop: For, scope: Scope, names: Renamer) -> Body:
        require_plain(loop)
        exprs = (expr for stmt in walk.statements(loop.body) for expr in walk.expressions(stmt))
        if self.factor * walk.count_nodes(*exprs) > _MOST_NODES:
            raise Refusal(f"loop {loop.var.name} is too large to unroll")
        lets, loop = pinned(loop, names)
        group, groups = names.var(loop.var.name), build.floordiv(extent(loop), self.factor)
        first = build.add(loop.lower, build.mul(group, self.factor))
        inner = [] if dependences.kind(loop, scope) != "serial" else _legal_band(loop, scope)
        rest = inner[-1].body if inner else loop.body
        copies = [names.copy(rest, {loop.var: build.add(first, k)}) for k in range(self.factor)]
        body = names.copy(wrapped(inner, sum(copies, ()))) if inner else _jammed(copies, names)
        if _scheduled(body) == self.factor * _scheduled(loop.body):
            raise Refusal(f"the loops inside loop {loop.var.name} differ in range from row to row")
        main = replace(loop, var=group, lower=ZERO, upper=groups, body=unordered(body))
        done = build.add(loop.lower, build.mul(build.maximum(groups, 0), self.factor))
        remainder = replace(loop, lower=build.maximum(done, loop.lower), kind="serial", width=1)
        return (*lets, main) if done == loop.upper else (*lets, main, remainder)


def _scheduled(body: Body) -> int:
    return sum(bool(loop.axis) for loop in loops_in(body))


def _legal_band(loop: For, scope: Scope) -> list[For]:
    """The loops perfectly nested in a serial loop, if it may be moved inside all of them."""
    inner, nest = band(loop)[1:], (loop,)
    if not inner:
        dependences.require_reorderable(loop, scope)
    for depth, other in enumerate(inner):
        bounds = other.lower, other.upper
        if walk.loads(*bounds) or loop.var in walk.variables(*bounds):
            raise Refusal(f"the range of loop {other.var.name} differs from row to row")
        order = {loop.var: "<", **{same.var: "=" for same in inner[:depth]}, other.var: ">"}
        if dependence := dependences.binding(dependences.between(nest, nest, order, scope)):
            raise Refusal(f"jamming loop {loop.var.name} would reverse {dependence}")
    return inner


def _jammed(copies: Sequence[Body], names: Renamer) -> Body:
    """Independent copies of one body, interleaved so that their loops are shared."""
    if not has_loops(copies[0]):
        return _with_sums_merged(copies, names)
    result: list[Stmt] = []
    for peers in zip(*copies, strict=True):
        first = peers[0]
        alike = all(walk.expressions(peer) == walk.expressions(first) for peer in peers)
        if alike and isinstance(first, For):
            bodies = [rebased(p, first.var, ZERO).body for p in peers if isinstance(p, For)]
            result.append(replace(first, body=_jammed(bodies, names)))
        elif staggered := _staggered(peers, names):
            result += staggered
        elif alike and isinstance(first, If):
            then, otherwise = zip(*map(walk.bodies, peers), strict=True)
            branches = _jammed(then, names), _jammed(otherwise, names)
            result.append(If(first.condition, *branches, span=first.span))
        else:
            result += peers
    return tuple(result)


def _staggered(peers: Sequence[Stmt], names: Renamer) -> Body:
    """Rows of a triangle or a band share a loop over their common range, between their own ends."""
    loops = [peer for peer in peers if isinstance(peer, For)]
    if not loops or walk.loads(*walk.expressions(first := loops[0])):
        return ()
    starts = [build.integer_of(build.sub(loop.lower, first.lower)) for loop in loops]
    stops = [build.integer_of(build.sub(loop.upper, first.upper)) for loop in loops]
    if None in starts + stops or any(has_loops(loop.body) for loop in loops):
        return ()
    lower = build.add(first.lower, max(start or 0 for start in starts))
    upper = build.add(first.upper, min(stop or 0 for stop in stops))
    heads = (replace(x, upper=build.minimum(lower, x.upper)) for x in loops if x.lower != lower)
    tails = (replace(x, lower=build.maximum(lower, upper)) for x in loops if x.upper != upper)
    bodies = [rebased(loop, first.var, ZERO).body for loop in loops]
    common = replace(first, lower=lower, upper=upper, body=_jammed(bodies, names))
    return (*retired(names.copy(tuple(heads))), common, *retired(names.copy(tuple(tails))))


def _with_sums_merged(copies: Sequence[Body], names: Renamer) -> Body:
    """`q[j] += a` and `q[j] += b` become `t = a`, `t += b` and `q[j] += t`.

    All copies accumulate into that element, and they are independent, so none does more with it.
    """
    bodies = [list(copy) for copy in copies]
    before: list[Stmt] = []
    after: list[Stmt] = []
    for position, peers in enumerate(zip(*copies, strict=True)):
        stores = [peer for peer in peers if isinstance(peer, Store)]
        if not stores or not _is_shared_sum(stores):
            continue
        total = Buffer(names.name("total"), stores[0].buffer.dtype)
        before.append(Alloc(total, span=stores[0].span))
        for body, store in zip(bodies, stores, strict=True):
            accumulate = None if body is bodies[0] else store.accumulate
            body[position] = replace(store, buffer=total, index=(), accumulate=accumulate)
        after.append(replace(stores[0], value=Load(total)))
    return (*before, *(stmt for body in bodies for stmt in body), *after)


def _is_shared_sum(stores: list[Store]) -> bool:
    first = stores[0]
    # Starting from the first term would let `first_min(nan, x)` lose `x`.
    if not first.accumulate or first.accumulate.startswith("first"):
        return False
    same = all((store.buffer, store.index) == (first.buffer, first.index) for store in stores)
    return same and bool(first.index) and not walk.loads(*first.index)
