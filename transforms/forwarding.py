"""Removing the names that only pass a value on, which would tie a nest's statements together."""

from __future__ import annotations

from collections import Counter

from tuner.transforms import walk
from tuner.transforms.coalescing import coalesced
from tuner.transforms.expr import ZERO, Buffer, Expr, Load, Var, is_inexact
from tuner.transforms.ir import Alloc, Body, For, Let, Stmt, Store
from tuner.transforms.loops import (
    Changing,
    band,
    checks,
    coefficient,
    exposed_buffers,
    loops_in,
    obstacle,
    relocated,
)
from tuner.transforms.scope import Scope, map_nested, scoped
from tuner.transforms.strides import layout


def forward(body: Body, scope: Scope) -> Body:
    """`t = 0; for k: t += x; c[i] = t` becomes `c[i] = 0; for k: c[i] += x`, for arrays too."""
    exposed = exposed_buffers(body, scope.overlaps)
    own = {s.buffer.name for s in walk.statements(body) if isinstance(s, Alloc)} - exposed

    def block(stmts: Body, here: Scope) -> Body:
        stmts = tuple(map_nested(stmt, at, block) for stmt, at in scoped(stmts, here))
        stmts = coalesced(stmts, own)
        for copy in stmts:
            source = _copied(copy)
            if source is not None and source.name not in exposed:
                stmts = _forwarded(source, stmts, here)
        return tuple(map(_without_single_loads, stmts, [here] * len(stmts)))

    return block(body, scope)


def _parts(copy: Stmt) -> tuple[list[For], Body]:
    loops = band(copy) if isinstance(copy, For) else []
    return loops, loops[-1].body if loops else (copy,)


def _copied(stmt: Stmt) -> Buffer | None:
    """The buffer that the statement does nothing but copy from."""
    match _parts(stmt)[1]:
        case (Store(value=Load(buffer=source), accumulate=None) as store,):
            return source if source.dtype == store.buffer.dtype else None
    return None


def _forwarded(source: Buffer, body: Body, scope: Scope) -> Body:
    alloc = Alloc(source)
    if alloc not in body:
        return body
    start = body.index(alloc)
    users = [k for k in range(start + 1, len(body)) if source.name in walk.free([body[k]])]
    if len(users) < 2 or _copied(copy := body[users[-1]]) != source:
        return body
    work, (loops, (store,)) = body[users[0] : users[-1]], _parts(copy)
    assert isinstance(store, Store) and isinstance(store.value, Load)
    counters = tuple(var for var in store.value.index if isinstance(var, Var))
    if not _is_accumulator(source, work) or not _covers(loops, store, counters, scope):
        return body
    defined = {thing.name for stmt in work if (thing := walk.defined(stmt))}
    touched = scope.sharing([store.buffer.name]) & walk.free(work).keys()
    if touched or defined & walk.free([copy]).keys() or checks(work) or obstacle(work):
        return body

    def index(old: tuple[Expr, ...]) -> tuple[Expr, ...]:
        values = dict(zip(counters, old, strict=True))
        return tuple(walk.substitute(subscript, values) for subscript in store.index)

    moved = relocated(work, source, store.buffer, index)
    return (*body[:start], *body[start + 1 : users[0]], *moved, *body[users[-1] + 1 :])


def _is_accumulator(buffer: Buffer, work: Body) -> bool:
    return any(
        isinstance(stmt, Store) and stmt.buffer == buffer and stmt.accumulate
        for loop in loops_in(work)
        for stmt in loop.body
    )


def _covers(loops: list[For], store: Store, counters: tuple[Var, ...], scope: Scope) -> bool:
    """Whether the copy takes every element once, each to a place of its own, in like layout."""
    assert isinstance(store.value, Load)
    source, by_counter = store.value.buffer, {loop.var: loop for loop in loops}
    if not store.index or walk.loads(*store.index) or len(counters) != len(source.shape):
        return False
    if len(loops) != len(counters) or set(counters) != set(by_counter):
        return False
    for var, size in zip(counters, source.shape, strict=True):
        if by_counter[var].lower != ZERO or not scope.facts.same(by_counter[var].upper, size):
            return False
        alone = (e for e in store.index if walk.variables(e) & by_counter.keys() == {var})
        if not any(coefficient(subscript, var) for subscript in alone):
            return False
    if not counters:
        return True
    return coefficient(store.index[layout(store.buffer)[0]], counters[layout(source)[0]]) == 1


def _without_single_loads(loop: Stmt, scope: Scope) -> Stmt:
    """`let a = x[i]; for j: y[j] += a` becomes `for j: y[j] += x[i]`, if `a` has no other use."""
    if not isinstance(loop, For) or not any(isinstance(stmt, For) for stmt in loop.body):
        return loop
    lets = [
        stmt
        for stmt in loop.body
        if isinstance(stmt, Let) and isinstance(stmt.value, Load) and is_inexact(stmt.var.dtype)
    ]
    if not lets:
        return loop
    exprs = (expr for stmt in walk.statements(loop.body) for expr in walk.expressions(stmt))
    uses = Counter(node for node in walk.subexpressions(*exprs) if isinstance(node, Var))
    changing = Changing.within(loop.body, scope)
    values = {
        let.var: let.value for let in lets if uses[let.var] == 1 and not changing.affects(let.value)
    }
    kept = tuple(stmt for stmt in loop.body if walk.defined(stmt) not in values)
    return walk.map_bodies(loop, lambda _: walk.Substitution(values).body(kept))
