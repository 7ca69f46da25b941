"""Keeping an accumulation in a scalar for as long as its element stays the same."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import TRUE, Buffer, Expr, Load
from tuner.transforms.ir import Alloc, Body, For, If, Stmt, Store
from tuner.transforms.loops import Changing, checks, obstacle, pinned, unordered
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope, scoped


def promoted(
    loop: For, scope: Scope, names: Renamer, scalars: frozenset[str] = frozenset()
) -> tuple[Body, For, Body]:
    """`for j: f[i] += x` becomes `t = 0`, `for j: t += x`, and `f[i] += t`.

    Of the buffers that are scalars already, only those in `scalars` are treated so.
    """
    stores = (stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Store))
    candidates = [s for s in stores if s.accumulate and (s.index or s.buffer.name in scalars)]
    candidates = [s for s in candidates if loop.var not in walk.variables(*s.index)]
    if not candidates or obstacle(loop.body):
        return (), loop, ()
    lets, steady = pinned(loop, names)
    changing, local = Changing.within((steady,), scope), binders(loop.body)
    before: list[Stmt] = []
    after: dict[Expr, Body] = {}
    for site in dict.fromkeys(map(_site, candidates)):
        if site.buffer in local or changing.affects(*site.index):
            continue
        guard = _flush_guard(site, steady, scope, changing)
        if guard is not None and not _is_entangled(site, steady, scope):
            assert site.accumulate
            total = Buffer(names.name("total"), site.buffer.dtype)
            start = build.identity(site.accumulate, total.dtype)
            before += [Alloc(total, span=site.span), Store(total, (), start, span=site.span)]
            after[guard] = (*after.get(guard, ()), replace(site, value=Load(total)))
            steady = replace(steady, body=_redirected(steady.body, site, total))
    if not before:
        return (), loop, ()
    flushes = (body if guard == TRUE else (If(guard, body),) for guard, body in after.items())
    return (*lets, *before), replace(steady, body=unordered(steady.body)), sum(flushes, ())


def _site(store: Store) -> Store:
    """The store without its value: equal for all that accumulate alike into one element."""
    return replace(store, value=TRUE)


def _redirected(body: Body, site: Store, total: Buffer) -> Body:
    def redirect(stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and _site(stmt) == site:
            return (replace(stmt, buffer=total, index=()),)
        return (stmt,)

    return walk.rewrite_statements(body, redirect)


def _is_entangled(site: Store, loop: For, scope: Scope) -> bool:
    place = site.buffer.name, site.index, build.ACCUMULATIONS[site.accumulate or ""]
    found = dependences.interference((loop,), lambda a: (a.buffer, a.index, a.mode) == place, scope)
    return found is not None


def _flush_guard(site: Store, loop: For, scope: Scope, changing: Changing) -> Expr | None:
    """Where the element may be touched after the loop, or None if that cannot be told."""
    ways = list(_ways(site, (loop,), scope, changing))
    if None in ways:
        return None
    sure = all(way and way[1] for way in ways) and not checks(loop.body)
    if not sure and not scope.in_bounds(site.buffer, site.index):
        return None
    if not scope.threaded and scope.in_bounds(site.buffer, site.index):
        return TRUE
    guard = build.any_of(*(way[0] for way in ways if way))
    return TRUE if scope.facts.holds(guard) else guard


def _ways(
    site: Store, body: Body, scope: Scope, changing: Changing
) -> Iterator[tuple[Expr, bool] | None]:
    """For each store to the site: a condition for reaching it, and whether that is enough.

    None stands for a store that other threads may count on not being reached.
    """
    for stmt, here in scoped(body, scope):
        if isinstance(stmt, Store) and _site(stmt) == site:
            yield TRUE, True
        for inner in walk.bodies(stmt):
            for way in _ways(site, inner, here, changing):
                yield way and _through(stmt, way, here, changing)


def _through(
    stmt: Stmt, way: tuple[Expr, bool], scope: Scope, changing: Changing
) -> tuple[Expr, bool] | None:
    if isinstance(stmt, For):
        runs = build.less(stmt.lower, stmt.upper)
        if not walk.loads(runs) and not changing.affects(runs):
            return build.all_of(runs, way[0]), way[1]
        return None if scope.threaded else (way[0], False)
    if isinstance(stmt, If) and not scope.may_ignore(stmt.condition):
        return None
    return way[0], False
