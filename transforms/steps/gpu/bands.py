"""The loops of a nest whose iterations can be spread over a device, brought to its outside."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expr import TRUE, Expr
from tuner.transforms.ir import Body, For, If
from tuner.transforms.loops import Refusal, extent
from tuner.transforms.permutation import swap
from tuner.transforms.scope import Scope

FEW = 32
"""A constant number of iterations up to this does not fill a warp twice."""


@dataclass(frozen=True, slots=True)
class Band:
    """`loops` are rectangular, and have no bodies. `body` is run where `inside` holds.

    `scope` is that of the body. `shared` names the buffers that the iterations accumulate into.
    """

    loops: tuple[For, ...]
    inside: Expr
    body: Body
    scope: Scope
    shared: frozenset[str] = frozenset()

    @property
    def points(self) -> Expr:
        return build.product(build.maximum(extent(loop), 0) for loop in self.loops)

    def guarded(self, body: Body) -> Body:
        return body if self.inside == TRUE else (If(self.inside, body),)

    def box(self, loop: For) -> For | None:
        """The loop with bounds that hold for all of the band, if the host can work them out."""
        ranges = {outer.var: (outer.lower, outer.upper) for outer in self.loops}
        lower, upper = hull(loop.lower, ranges, False), hull(loop.upper, ranges, True)
        if lower is None or upper is None or walk.loads(loop.lower, loop.upper):
            return None
        return replace(loop, lower=lower, upper=upper, body=())


def is_few(count: Expr) -> bool:
    known = build.integer_of(count)
    return known is not None and known <= FEW


def accumulated(loop: For, scope: Scope) -> frozenset[str] | None:
    """The buffers that several iterations accumulate into. None if the loop must run in order."""
    if loop.kind != "serial" or dependences.kind(loop, scope) == "serial":
        return None
    return frozenset(found.first.buffer for found in dependences.carried(loop, scope))


def brought_out(loop: For, scope: Scope, totals: Collection[str]) -> For | None:
    """The nest with a loop outermost whose iterations have nothing in common but `totals`."""

    def is_free(one: For) -> bool:
        shared = accumulated(one, scope)
        return shared is not None and shared.issubset(totals)

    if is_free(loop):
        return loop
    inner = _only_loop(loop.body)
    if inner and (inner := brought_out(inner, scope.inside(loop), totals)):
        with suppress(Refusal):
            swapped = swap(replace(loop, body=(inner,)), scope)
            return swapped if is_free(swapped) else None
    return None


def independent(loop: For, scope: Scope, totals: Collection[str] = ()) -> Band:
    return _band(loop, scope, lambda one, here: brought_out(one, here, totals))


def reorderable(loop: For, scope: Scope) -> Band:
    """The outer loops as they stand, as far as they may run in any order."""
    return _band(loop, scope, lambda one, here: None if accumulated(one, here) is None else one)


def _band(root: For, scope: Scope, take: Callable[[For, Scope], For | None]) -> Band:
    band = Band((), TRUE, (root,), replace(scope, threaded=True))
    while (loop := _only_loop(band.body)) and (loop := take(loop, band.scope)):
        if (box := band.box(loop)) is None:
            break
        inside = build.all_of(
            band.inside,
            TRUE if box.lower == loop.lower else build.less_equal(loop.lower, loop.var),
            TRUE if box.upper == loop.upper else build.less(loop.var, loop.upper),
        )
        shared = band.shared | (accumulated(loop, band.scope) or frozenset())
        band = Band((*band.loops, box), inside, loop.body, band.scope.inside(loop), shared)
    return band


def _only_loop(body: Body) -> For | None:
    return body[0] if len(body) == 1 and isinstance(body[0], For) else None
