"""Merging the scalars through which a variable passes where paths join."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import walk
from tuner.transforms.expr import POINTER, Buffer, Load
from tuner.transforms.ir import Alloc, Body, If, Let, Stmt, Store
from tuner.transforms.loops import obstacle, relocated


def coalesced(body: Body, own: set[str]) -> Body:
    """`y = x; S(y); x = y` becomes `S(x)`. `own` names the locals that nothing else can reach."""
    original = body
    for copy in original:
        match copy:
            case Store(buffer=target, index=(), value=Load(buffer=source), accumulate=None):
                alike = replace(source, name=target.name) == target != source
                if alike and {source.name, target.name} <= own and source.dtype != POINTER:
                    body = _merged(source, target, body)
    return body if body is original else _without_restores(body, own)


def _merged(source: Buffer, target: Buffer, body: Body) -> Body:
    if Alloc(source) not in body:
        return body
    start = body.index(Alloc(source))
    users = [k for k in range(start + 1, len(body)) if source.name in walk.free([body[k]])]
    if len(users) < 2 or body[users[-1]] != Store(target, (), Load(source)):
        return body
    work = body[users[0] : users[-1]]
    work = work[1:] if work[0] == Store(source, (), Load(target)) else work
    if target.name in walk.free(work) or Alloc(target) in work or obstacle(work):
        return body
    moved = relocated(work, source, target, lambda index: index)
    return (*body[:start], *body[start + 1 : users[0]], *moved, *body[users[-1] + 1 :])


def _without_restores(body: Body, own: set[str]) -> Body:
    """`let v = x; if c: x = e, else: x = v` loses its `else`, and `v` if that was its only use."""
    result = list(body)
    for let in body:
        if not isinstance(let, Let) or not isinstance(let.value, Load) or let.value.index:
            continue
        start, cell = result.index(let), let.value.buffer
        writers = (k for k in range(start, len(result)) if cell.name in walk.written([result[k]]))
        position = next(writers, None)
        if cell.name in own and position is not None and isinstance(result[position], If):
            restore = Store(cell, (), let.var)
            result[position] = walk.map_bodies(result[position], lambda arm: _lacking(restore, arm))  # noqa: B023
            if let.var.name not in walk.free(result[start + 1 :]):
                del result[start]
    return tuple(result)


def _lacking(restore: Store, arm: Body) -> Body:
    first: Stmt | None = next((s for s in arm if restore.buffer.name in walk.written([s])), None)
    return tuple(stmt for stmt in arm if stmt is not first) if first == restore else arm
