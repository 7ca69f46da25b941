"""Rewrites that expose structure: jumps become branches, and updates become accumulations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.transforms import build
from tuner.transforms.expr import INDEX, Const, Expr, Load, Op, Var, is_inexact
from tuner.transforms.ir import Alloc, Block, Body, Exit, For, If, Math, Stmt, Store
from tuner.transforms.walk import loads, map_bodies, rewrite_statements, statements


def structure(body: Body) -> Body:
    """Turns `if c: continue`, and early returns, into `if`/`else` where no code is repeated."""

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, If) and isinstance(stmt.condition, Const):
            return stmt.then if stmt.condition.value else stmt.otherwise
        if isinstance(stmt, If) and not stmt.then:
            return (
                replace(
                    stmt, condition=build.negate(stmt.condition), then=stmt.otherwise, otherwise=()
                ),
            )
        if not isinstance(stmt, Block):
            return (stmt,)
        inside = _without_final(Exit(stmt.label), stmt.body)
        return (replace(stmt, body=inside),) if Exit(stmt.label) in statements(inside) else inside

    return rewrite_statements(rewrite_statements(body, rule), rule)


def _without_final(leave: Exit, body: Body) -> Body:
    """For statements after which control goes where `leave` goes."""
    for position, stmt in enumerate(body):
        if isinstance(stmt, If) and stmt.then[-1:] == (leave,):
            then = _without_final(leave, stmt.then)
            otherwise = _without_final(leave, stmt.otherwise + body[position + 1 :])
            return (*body[:position], replace(stmt, then=then, otherwise=otherwise))
    if body[-1:] == (leave,):
        return _without_final(leave, body[:-1])
    if body and isinstance(body[-1], If):
        return (*body[:-1], map_bodies(body[-1], lambda arm: _without_final(leave, arm)))
    return body


def keeps_order(store: Store, math: Math) -> bool:
    """Regrouped, a product of floats may overflow in one part and vanish in another."""
    return store.accumulate == "multiply" and is_inexact(store.buffer.dtype) and math != "fast"


def recognise_accumulations(body: Body, math: Math) -> Body:
    """Marks `s = s + x` and its kin, where a loop comes back to `s` and `math` allows any order."""
    depths: dict[str, int] = {}

    def block(stmts: Body, counters: tuple[Var, ...]) -> Body:
        return tuple(statement(stmt, counters) for stmt in stmts)

    def statement(stmt: Stmt, counters: tuple[Var, ...]) -> Stmt:
        if isinstance(stmt, Alloc):
            depths[stmt.buffer.name] = len(counters)
        store = _as_extreme(stmt) if isinstance(stmt, If) else stmt
        if isinstance(store, Store) and not store.accumulate:
            around = counters[depths.get(store.buffer.name, 0) :]
            found = _accumulation(store, around) if _is_revisited(store, around) else None
            exact = math == "exact" and is_inexact(store.buffer.dtype)
            if found and not exact and not keeps_order(found, math):
                return found
        inside = (*counters, stmt.var) if isinstance(stmt, For) else counters
        return map_bodies(stmt, lambda inner: block(inner, inside))

    return block(body, ())


def _is_revisited(store: Store, counters: tuple[Var, ...]) -> bool:
    """Whether some loop may come back to the same element."""
    subscripts = (build.linear(part)[0] for part in store.index)
    moving = [[atom for atom in terms if atom in counters] for terms in subscripts]
    return not set(counters) <= {atoms[0] for atoms in moving if len(atoms) == 1}


def _as_extreme(branch: If) -> Stmt:
    """`if x > best: best = x` as `best = max(best, x)`."""
    test = branch.condition
    if branch.otherwise or len(branch.then) != 1 or not isinstance(store := branch.then[0], Store):
        return branch
    old = Load(store.buffer, store.index)
    if store.index or store.accumulate or not isinstance(test, Op):
        return branch
    if test.name not in ("less", "greater") or set(test.args) != {old, store.value}:
        return branch
    name = "first_max" if (test.name == "greater") == (test.args[1] == old) else "first_min"
    return replace(store, value=build.op(name, [old, store.value]))


def _accumulation(store: Store, counters: tuple[Var, ...]) -> Store | None:
    old = Load(store.buffer, store.index)
    if loads(store.value).count(old) != 1:
        return None
    if store.value.dtype == INDEX and build.linear(store.value)[0].get(old) == 1:
        return replace(store, value=build.sub(store.value, old), accumulate="add")
    # `s = s + x + y` regroups only in a reduction proper, not in an update of each element.
    reduction = not any(counters[-1] in build.linear(part)[0] for part in store.index)
    for name, term in _splits(store.value, old, reduction):
        return replace(store, value=term, accumulate=name)
    return None


def _splits(value: Expr, old: Load, regroup: bool) -> Iterator[tuple[str, Expr]]:
    """Ways to write a value as `operation(old, term)`."""
    if not isinstance(value, Op) or len(value.args) != 2:
        return
    name, (x, y) = value.name, value.args
    if name == "subtract":
        name, y = "add", build.op("negative", [y])
    elif y == old and not (name.startswith("first") and is_inexact(old.dtype)):
        x, y = y, x
    if name in build.ACCUMULATIONS and x == old:
        yield name, y
    elif name == "add" and regroup:
        for inner, term in _splits(x, old, regroup):
            if inner == "add":
                yield name, build.op("add", [term, y])
