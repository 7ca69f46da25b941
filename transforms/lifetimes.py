"""A work array that is filled anew before it is read again is a new array.

Each of its lives then belongs to the nests that use it, which can shrink it or do without it.
"""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import walk
from tuner.transforms.expr import POINTER, Buffer, is_integer
from tuner.transforms.ir import Alloc, Body, For, Stmt, Store, While
from tuner.transforms.loops import depth, exposed_buffers, loops_in, relocated
from tuner.transforms.privatising import reads_only_its_own
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested, scoped

_MOST_USERS = 24
"""Statements. The proofs grow with the square of their number."""


def with_lives_parted(body: Body, scope: Scope, names: Renamer) -> Body:
    exposed = exposed_buffers(body, scope.overlaps)

    def block(stmts: Body, here: Scope) -> Body:
        for stmt in stmts:
            array = stmt.buffer if isinstance(stmt, Alloc) else None
            if array and array.shape and array.dtype != POINTER and array.name not in exposed:
                stmts = _parted(array, stmts, here, names)
        return tuple(map_nested(stmt, at, block) for stmt, at in scoped(stmts, here))

    return block(body, scope)


def _parted(array: Buffer, body: Body, scope: Scope, names: Renamer) -> Body:
    users = [k for k, stmt in enumerate(body) if array.name in walk.free([stmt])]
    if len(users) > _MOST_USERS:
        return body
    scopes = [here for _, here in scoped(body, scope)]
    for start in reversed(users):
        head, life, here = body[:start], body[start:], scopes[start]
        fills = loops_in(life[:1]) or isinstance(life[0], Store)
        if not fills or array.name not in walk.read(life):
            continue
        alone = array.name not in walk.free(life[1:])
        if alone and (step := _within_steps(array, life[0], here, names)):
            body = (*head, step, *life[1:])
        elif start != users[0] and reads_only_its_own(array, life, here):
            body = head + _renewed(array, life, names)
    if array.name in walk.read(body):
        return body
    body = tuple(stmt for stmt in body if not _only_fills(stmt, array))
    unused = not any(array.name in walk.free([stmt]) for stmt in body)
    return tuple(stmt for stmt in body if not (unused and stmt == Alloc(array)))


def _only_fills(stmt: Stmt, array: Buffer) -> bool:
    """One that loads integers stays: they may be indices that are tested as they are loaded."""
    inside = list(walk.statements([stmt]))
    plain = all(isinstance(one, For | Store) for one in inside)
    loads = walk.loads(*(expr for one in inside for expr in walk.expressions(one)))
    gathers = any(load.index and is_integer(load.dtype) for load in loads)
    return plain and not gathers and walk.written([stmt]) == {array.name}


def _within_steps(array: Buffer, loop: Stmt, scope: Scope, names: Renamer) -> Stmt | None:
    """The loop with a new array in each iteration, if they all use the same elements."""
    if not isinstance(loop, For | While) or not depth(loop.body):
        return None
    if any(load.buffer == array for load in walk.loads(*walk.expressions(loop))):
        return None
    if isinstance(loop, For):
        stores = (s for s in walk.statements(loop.body) if isinstance(s, Store))
        if any(s.buffer == array and loop.var in walk.variables(*s.index) for s in stores):
            return None
        scope = scope.inside(loop)
    if not reads_only_its_own(array, loop.body, scope):
        return None
    return replace(loop, body=_renewed(array, loop.body, names))


def _renewed(array: Buffer, body: Body, names: Renamer) -> Body:
    new = replace(array, name=names.name(array.name))
    return Alloc(new, span=body[0].span), *relocated(body, array, new, tuple)
