"""The interchange of a triangular nest that is not perfect: left-looking becomes right-looking."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import Expr, Load, Op, is_inexact
from tuner.transforms.ir import Body, For, If, Stmt, Store
from tuner.transforms.loops import Refusal, checks, coefficient, require_plain, unordered
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope


def turned(loop: For, position: int, scope: Scope, names: Renamer) -> Body:
    """`for j: (for k < j: S(j, k)); F(j)` becomes `for k: F(k); for j > k: S(j, k)`.

    The inner loop is at `position` in the body. What stands before it joins `F`. The values of `k`
    below those of `j`, if there are any, get a nest of their own, which comes first.
    """
    require_plain(loop)
    loop = replace(loop, body=walk.rewrite_statements(unordered(loop.body), _as_accumulation))
    before, inner, after = loop.body[:position], loop.body[position], loop.body[position + 1 :]
    assert isinstance(inner, For)
    guarded = any(not check.deferrable for check in checks(loop.body))
    if guarded or walk.loads(loop.lower, loop.upper, inner.lower, inner.upper):
        raise Refusal(f"the course of loop {loop.var.name} depends on data")
    if {thing.name for stmt in before if (thing := walk.defined(stmt))} & walk.free([inner]).keys():
        raise Refusal(f"loop {inner.var.name} uses a local of loop {loop.var.name}")
    inner = _growing(inner, loop, scope)
    _require_order_kept(loop, before, inner, after, scope)
    first = walk.substitute(inner.upper, {loop.var: loop.lower})
    head = replace(inner, upper=first, body=(replace(loop, body=inner.body),))
    later = names.var(loop.var.name)
    work = walk.Substitution({loop.var: later, inner.var: inner.upper}).body(inner.body)
    onward: Stmt = For(
        later, build.add(loop.var, 1), loop.upper, work, axis=inner.axis, span=inner.span
    )
    if not scope.facts.at_most(inner.lower, first):
        onward = If(build.less_equal(inner.lower, inner.upper), (onward,), span=inner.span)
    main = replace(loop, body=(*before, *after, onward))
    return (main,) if scope.facts.at_most(first, inner.lower) else (*names.copy((head,)), main)


def _growing(inner: For, loop: For, scope: Scope) -> For:
    """The inner loop, reversed if need be so that it is its end that moves with the outer one."""
    slopes = coefficient(inner.lower, loop.var), coefficient(inner.upper, loop.var)
    if slopes == (0, 1):
        return inner
    if slopes != (-1, 0):
        raise Refusal(f"loop {inner.var.name} does not grow by one with loop {loop.var.name}")
    dependences.require_reorderable(inner, scope.inside(loop))
    mirror = build.sub(inner.upper, 1)
    body = walk.Substitution({inner.var: build.sub(mirror, inner.var)}).body(inner.body)
    return replace(
        inner, lower=build.const(0), upper=build.sub(inner.upper, inner.lower), body=body
    )


def _require_order_kept(loop: For, before: Body, inner: For, after: Body, scope: Scope) -> None:
    """The other statements count as one more iteration of the inner loop."""

    def last(body: Body) -> For:
        return replace(inner, lower=inner.upper, upper=build.add(inner.upper, 1), body=body)

    whole, moved = (
        (replace(loop, body=(inner, last(before + after))),),
        replace(loop, body=(inner,)),
    )
    overtaken = dependences.between(whole, (moved,), {loop.var: "<", inner.var: ">"}, scope)
    own = dependences.between((replace(loop, body=before),), (moved,), {loop.var: "="}, scope)
    if dependence := dependences.binding(overtaken) or dependences.binding(own):
        both = f"loops {loop.var.name} and {inner.var.name}"
        raise Refusal(f"exchanging {both} would reverse {dependence}")


def _as_accumulation(stmt: Stmt) -> Body:
    """Among integers, `x[j] = max(x[j], y)` may change places with others of its kind."""
    if not isinstance(stmt, Store) or stmt.accumulate or is_inexact(stmt.buffer.dtype):
        return (stmt,)
    old: Expr = Load(stmt.buffer, stmt.index)
    match stmt.value:
        case Op(name=name, args=(a, b)) if name in build.ACCUMULATIONS and old in (a, b):
            return (replace(stmt, value=b if a == old else a, accumulate=name),)
    return (stmt,)
