"""The statements that some values need, and no others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from tuner.transforms import aliasing, walk
from tuner.transforms.expr import POINTER, Buffer, Var
from tuner.transforms.ir import Alias, Alloc, Block, Body, Exit, For, If, Stmt, While
from tuner.transforms.reverse.activity import mentioned, results


def sliced(
    body: Body,
    wanted: Iterable[str],
    is_needed: Callable[[Stmt], bool] = lambda _: False,
    views: Mapping[str, str] | None = None,
) -> Body:
    """What gives the `wanted` their last values. `views` has the arrays behind outer aliases."""
    roots = aliasing.roots(body)
    known = views or {}
    homes = {name: {root} for name, root in known.items()}
    homes |= {name: {known.get(root, root) for root in found} for name, found in roots.items()}
    return _Slicer(homes, is_needed).block(body, set(wanted), frozenset())


class _Slicer:
    """Goes backwards. `live` only grows, but for what is defined, so a jump needs no join."""

    def __init__(self, homes: Mapping[str, set[str]], is_needed: Callable[[Stmt], bool]) -> None:
        self._homes, self._is_needed = homes, is_needed
        self._named: set[str] = set()
        """The buffers that a kept statement mentions, though none may read them."""

    def block(self, body: Body, live: set[str], jumps: frozenset[str]) -> Body:
        kept: list[Stmt] = []
        for stmt in reversed(body):
            if (new := self._statement(stmt, live, jumps)) is not None:
                kept.append(new)
                self._use(new, live)
            if thing := walk.defined(stmt):
                live.discard(thing.name)
        return tuple(reversed(kept))

    def _use(self, stmt: Stmt, live: set[str]) -> None:
        targets = walk.targets(stmt)
        shapes = (size for buffer in targets for size in walk.geometry(buffer))
        names = mentioned(*walk.expressions(stmt), *shapes)
        self._named |= names | {buffer.name for buffer in targets}
        live |= names | {buffer.name for buffer in getattr(stmt, "reads", ())}
        live.update(*(self._homes.get(name, ()) for name in names))

    def _statement(self, stmt: Stmt, live: set[str], jumps: frozenset[str]) -> Stmt | None:
        match stmt:
            case For() | While():
                while True:
                    before = set(live)
                    body = self.block(stmt.body, live, jumps)
                    if live <= before:
                        return replace(stmt, body=body) if body else None
            case Block():
                if not self.block(stmt.body, set(live), jumps):
                    return None
                return replace(stmt, body=self.block(stmt.body, live, jumps | {stmt.label}))
            case If():
                other = set(live)
                then = self.block(stmt.then, live, jumps)
                otherwise = self.block(stmt.otherwise, other, jumps)
                live |= other
                return replace(stmt, then=then, otherwise=otherwise) if then or otherwise else None
            case Exit():
                return stmt if stmt.label in jumps else None
            case Alloc() | Alias():
                return stmt if stmt.buffer.name in live or stmt.buffer.name in self._named else None
        needed = self._is_needed(stmt) or any(self._is_live(one, live) for one in results(stmt))
        if not needed and isinstance(made := walk.defined(stmt), Buffer):
            return Alloc(made, span=stmt.span) if made.name in self._named else None
        return stmt if needed else None

    def _is_live(self, thing: Var | Buffer, live: set[str]) -> bool:
        homes = () if thing.dtype == POINTER else self._homes.get(thing.name, ())
        return thing.name in live or not live.isdisjoint(homes)
