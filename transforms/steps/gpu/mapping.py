"""Turning the nests of a subgraph into kernels. What no kernel can take stays on the host."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ONE, ZERO, Expr, Var
from tuner.transforms.ir import Alloc, Block, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import Refusal, extent, has_loops, pinned
from tuner.transforms.machine import Device
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope, map_nested, scoped
from tuner.transforms.steps.gpu import kernels, threads
from tuner.transforms.steps.gpu.fission import Fission
from tuner.transforms.steps.gpu.grid import Spread
from tuner.transforms.steps.gpu.merging import side_by_side
from tuner.transforms.steps.gpu.rows import Teams
from tuner.transforms.steps.gpu.steps import PRODUCT, Grid, Rows, Tiles
from tuner.transforms.steps.gpu.tiles import tiled
from tuner.transforms.steps.schedule import Step


def mapped(body: Body, scope: Scope, device: Device, chosen: Sequence[Step] = ()) -> Body:
    return _Mapper(device, Renamer(body, scope.overlaps), chosen).block(body, scope)


class _Mapper:
    def __init__(self, device: Device, names: Renamer, chosen: Sequence[Step]) -> None:
        self._device, self._names = device, names
        self._tiles = next((step for step in chosen if isinstance(step, Tiles)), None)
        rows = next((step for step in chosen if isinstance(step, Rows)), None)
        grid = next((step for step in chosen if isinstance(step, Grid)), Grid())
        self._teams = rows and Teams(device, names, rows.threads, rows.every)
        self._spread = Spread(device, names, grid.threads, grid.width, grid.points, grid.atomics)
        self._fission = Fission(names, self._has_rows) if grid.part else None

    def block(self, body: Body, scope: Scope, repeats: bool = False) -> Body:
        """`repeats` says that the statements are the body of a loop on the host."""
        pairs = [(stmt, self._any(stmt, here, repeats)) for stmt, here in scoped(body, scope)]
        done = side_by_side(pairs, scope, self._device, self._names)
        if not kernels.uses_device(done):
            return body if repeats else threads.tidied(body, scope, self._names)
        result: list[Stmt] = []
        for follows, group in itertools.groupby(done, key=lambda s: _follows_arrays(s, repeats)):
            run = tuple(group)
            with suppress(Refusal):
                run = (kernels.on_one_thread(run, self._device, self._names),) if follows else run
            result += run
        return tuple(result)

    def _any(self, stmt: Stmt, scope: Scope, repeats: bool) -> Body:
        if not has_loops([stmt]):
            return (stmt,)
        if _is_product(stmt) and self._tiles and isinstance(stmt, Block) and len(stmt.body) == 1:
            with suppress(Refusal):
                size, depth = self._tiles.size, self._tiles.depth
                return tiled(stmt.body[0], scope, size, depth, self._device, self._names)
        if isinstance(stmt, For) and not any(map(_is_product, walk.statements(stmt.body))):
            with suppress(Refusal):
                kernels.require_portable((stmt,), self._device)
                lets, nest = pinned(stmt, self._names)
                return lets + self._in_batches(nest, scope)
        return self._on_host(stmt, scope, repeats)

    def _on_host(self, stmt: Stmt, scope: Scope, repeats: bool) -> Body:
        again = repeats or not isinstance(stmt, If | Block)
        driver = map_nested(stmt, scope, lambda inner, at: self.block(inner, at, again))
        if kernels.uses_device([driver]):
            return (driver,)
        return threads.tidied((stmt,), scope, self._names)

    def _has_rows(self, nest: For, scope: Scope) -> bool:
        return bool(self._teams and self._teams.suits(nest, scope))

    def _parted(self, nest: For, scope: Scope) -> Body:
        pieces = self._fission.parted(nest, scope) if self._fission else (nest,)
        if sum(isinstance(piece, For) for piece in pieces) == 1:
            return tuple(new for piece in pieces for new in self._nest(piece, scope))
        result: list[Stmt] = []
        for piece in pieces:
            try:
                result += self._nest(piece, scope)
            except Refusal:
                result += self._on_host(piece, scope, False)
        return tuple(result)

    def _nest(self, nest: Stmt, scope: Scope) -> Body:
        if not isinstance(nest, For):
            return (nest,)
        if self._teams:
            with suppress(Refusal):
                return self._teams.mapped(nest, scope)
        return self._spread.mapped(nest, scope)

    def _in_batches(self, nest: For, scope: Scope) -> Body:
        """An iteration's arrays become arrays for all of them, so only so many may run at once."""
        if not any(isinstance(s, Alloc) and s.buffer.shape for s in walk.statements(nest.body)):
            return self._parted(nest, scope)
        first, stop, height, batch = map(self._names.var, ("first", "stop", "height", "batch"))
        begin = build.maximum(build.add(nest.lower, build.mul(batch, height)), nest.lower)
        lets = Let(first, begin), Let(stop, build.minimum(build.add(first, height), nest.upper))
        batches = For(batch, ZERO, build.ceildiv(extent(nest), height), (), span=nest.span)
        here = scope.inside(batches).after(lets[0]).after(lets[1])
        body = self._parted(replace(nest, lower=first, upper=stop), here)
        growing = _bytes(body, stop)
        if growing == ZERO:
            return Let(first, nest.lower), Let(stop, nest.upper), *body
        each = walk.substitute(growing, {first: build.sub(nest.upper, 1), stop: nest.upper})
        room = build.floordiv(self._device.scratch_bytes, build.maximum(each, 1))
        return Let(height, build.maximum(room, ONE)), replace(batches, body=(*lets, *body))


def _bytes(body: Body, stop: Var) -> Expr:
    """Of the block's arrays whose sizes depend on `stop`, and are known before the block."""
    local = set(binders(body))
    sizes = (kernels.size_of(stmt.buffer) for stmt in body if isinstance(stmt, Alloc))
    return build.add(
        *(s for s in sizes if stop in (used := walk.variables(s)) and not used & local)
    )


def _is_product(stmt: Stmt) -> bool:
    return isinstance(stmt, Block) and stmt.label.startswith(PRODUCT)


def _follows_arrays(stmt: Stmt, repeats: bool) -> bool:
    """Whether work between kernels is better done by one thread than by fetching its arrays."""
    if not isinstance(stmt, Store | If | For | Block) or kernels.uses_device([stmt]):
        return False
    outer = walk.free([stmt])
    stored = [one for s in walk.statements([stmt]) for one in walk.targets(s) if one.name in outer]
    if has_loops([stmt]):
        return repeats and any(getattr(one, "shape", ()) for one in outer.values())
    return bool(stored) and all(buffer.shape for buffer in stored)
