"""Exchanging two perfectly nested loops, whose bounds may be triangular."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from tuner.transforms import build, dependences, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expr import Expr, Op
from tuner.transforms.ir import For
from tuner.transforms.loops import Refusal, coefficient, obstacle, unordered
from tuner.transforms.scope import Scope


def swap(outer: For, scope: Scope) -> For:
    """`for i: for j: S` becomes `for j: for i: S`."""
    (inner,) = outer.body
    assert isinstance(inner, For)
    both = f"loops {outer.var.name} and {inner.var.name}"
    if outer.kind != "serial" or inner.kind != "serial":
        raise Refusal(f"one of {both} is already parallel or vectorised")
    if reason := obstacle(inner.body):
        raise Refusal(f"{both} must stay in order: {reason}")
    if walk.loads(outer.lower, outer.upper, inner.lower, inner.upper):
        raise Refusal(f"the bounds of {both} depend on data")
    swapped = _rebounded(outer, replace(inner, body=unordered(inner.body)), scope)
    nest, order = (outer,), {outer.var: "<", inner.var: ">"}
    if dependence := dependences.binding(dependences.between(nest, nest, order, scope)):
        raise Refusal(f"exchanging {both} would reverse {dependence}")
    return swapped


def _rebounded(outer: For, inner: For, scope: Scope) -> For:
    if outer.var not in walk.variables(inner.lower, inner.upper):
        return replace(inner, body=(replace(outer, body=inner.body),))
    ranges = {outer.var: (outer.lower, outer.upper)}
    starts, stops = list(_parts(inner.lower, "maximum")), list(_parts(inner.upper, "minimum"))
    lowers, uppers = [outer.lower], [outer.upper]
    naturals = [build.sub(inner.var, start) for start in starts]
    naturals += [build.sub(build.sub(stop, 1), inner.var) for stop in stops]
    for natural in naturals:
        factor = coefficient(natural, outer.var)
        if factor is None:
            raise Refusal(f"the bounds of loop {inner.var.name} are not affine")
        rest = build.sub(natural, build.mul(outer.var, factor))
        if factor > 0:
            lowers.append(build.ceildiv(build.sub(0, rest), factor))
        elif factor < 0:
            uppers.append(build.add(build.floordiv(rest, -factor), 1))
    lower = reduce(scope.facts.maximum, filter(None, (hull(e, ranges, False) for e in starts)))
    upper = reduce(scope.facts.minimum, filter(None, (hull(e, ranges, True) for e in stops)))
    new_outer = replace(inner, lower=lower, upper=upper)
    facts = scope.inside(new_outer).facts
    lower, upper = reduce(facts.maximum, lowers), reduce(facts.minimum, uppers)
    return replace(new_outer, body=(replace(outer, lower=lower, upper=upper, body=inner.body),))


def _parts(bound: Expr, extreme: str) -> Iterator[Expr]:
    """Expressions of which `bound` is the `extreme`."""
    for atom, factor in build.linear(bound)[0].items():
        if factor == 1 and isinstance(atom, Op) and atom.name == extreme:
            for arg in atom.args:
                yield from _parts(build.add(build.sub(bound, atom), arg), extreme)
            return
    yield bound
