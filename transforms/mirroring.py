"""Updates that read their own mirror image, done in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tuner.transforms import build, walk
from tuner.transforms.expr import TRUE, ZERO, Expr, Load, Var
from tuner.transforms.ir import Body, For, If, Let, Store, Update
from tuner.transforms.loops import coefficient


def mirror_axis(update: Update, disturbed: Sequence[Load]) -> Var | None:
    """The axis whose reversal turns the target into each of these loads, as in `a += a[::-1]`."""
    is_plain = update.mask == TRUE and not walk.loads(*update.index)
    counters = {var for var, _ in update.axes}
    moving = [(at, used) for at in update.index if (used := walk.variables(at) & counters)]
    own = {var for at, (var, *more) in moving if not more and coefficient(at, var)}
    if not is_plain or not disturbed or own != counters:
        return None
    for var, extent in update.axes:
        opposite = {var: build.sub(extent, build.add(var, 1))}
        image = Load(update.buffer, tuple(walk.substitute(at, opposite) for at in update.index))
        if all(load == image for load in disturbed):
            return var
    return None


def in_pairs(update: Update, axis: Var, fresh: Callable[[str], str]) -> Body:
    """Each point and its mirror image are computed before either is stored."""
    extent = dict(update.axes)[axis]
    half, span = build.floordiv(extent, 2), update.span

    def nest(upper: Expr | None) -> Body:
        """Over the first half in pairs, or with no bound, over the middle alone."""
        counters = {var: Var(fresh(var.name[0])) for var, _ in update.axes}
        near = counters[axis]
        places = [half] if upper is None else [near, build.sub(extent, build.add(near, 1))]
        lets, stores = [], []
        for place in places:
            at = walk.Substitution({**counters, axis: place})
            new, index = Var(fresh("new"), update.value.dtype), tuple(map(at.expr, update.index))
            lets.append(Let(new, at.expr(update.value), span=span))
            stores.append(Store(update.buffer, index, new, update.accumulate, span=span))
        body: Body = (*lets, *stores)
        for var, size in reversed(update.axes):
            if (stop := upper if var == axis else size) is not None:
                body = (For(counters[var], ZERO, stop, body, span=span),)
        return body

    return *nest(half), If(build.less(build.mul(half, 2), extent), nest(None), span=span)
