"""A block for each iteration of a nest's outer loops, whose threads share the loops inside."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.expr import BOOL, Buffer, Const, Load
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import (
    Refusal,
    checks,
    depth,
    elements,
    extent,
    has_loops,
    loops_in,
    pinned,
    relocated,
    unordered,
)
from tuner.transforms.machine import Device
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested, scoped, scoped_loops
from tuner.transforms.steps.gpu import bands, kernels, threads
from tuner.transforms.steps.gpu.bands import Band
from tuner.transforms.steps.promotion import promoted
from tuner.transforms.strides import FAR, step_cost

_WARP = 32
_MOST_SHARED_BYTES = 8192
"""Of one array. Several blocks should fit on a multiprocessor."""


@dataclass(frozen=True, slots=True)
class Teams:
    """See `steps.Rows`."""

    device: Device
    names: Renamer
    threads: int
    every: bool

    def suits(self, nest: For, scope: Scope) -> bool:
        return self._band(nest, scope) is not None

    def mapped(self, nest: For, scope: Scope) -> Body:
        """Host statements and a kernel. The nest's bounds load nothing."""
        (root,) = unordered((nest,))
        assert isinstance(root, For)
        if (band := self._band(root, scope)) is None:
            raise Refusal(f"loop {root.var.name} has no rows for threads to share")
        is_ragged = any(_is_ragged(loop, band) for loop in loops_in(band.body))
        team = replace(self, threads=_WARP) if is_ragged and not self.every else self
        body = team._block(band.body, band.scope)
        body = threads.with_atomics(body, band.shared, self.device)
        own = [stmt.buffer for stmt in _together(body) if isinstance(stmt, Alloc)]
        arrays = [one for one in own if one.space != "register"]
        large = [one for one in arrays if not kernels.fits(one, _MOST_SHARED_BYTES)]
        scratch, body = threads.spilled(body, large, band.loops, False, self.names)
        for buffer in arrays:
            body = body if buffer in large else _in_shared_memory(body, buffer)
        return *scratch, kernels.kernel(band.loops, band.guarded(body), self.device, root)

    def _band(self, nest: For, scope: Scope) -> Band | None:
        if any(not check.deferrable for check in checks(nest.body)):
            return None
        band = bands.independent(nest, scope, {one.name for one in threads.totals_of(nest, scope)})
        if not band.loops or bands.is_few(band.points) or any(walk.leaves([s]) for s in band.body):
            return None
        inner = [
            (loop, shared)
            for loop, here in scoped_loops(band.body, band.scope)
            if not bands.is_few(extent(loop))
            if (shared := bands.accumulated(loop, here)) is not None
        ]
        if self.every:
            return band if inner else None
        sums = (loop for loop, shared in inner if shared)
        is_better = any(_is_ragged(loop, band) or _runs_along(loop, band) for loop in sums)
        return band if is_better and depth(band.body) == 1 else None

    def _block(self, body: Body, scope: Scope) -> Body:
        """Runs of statements that threads cannot share go to the first thread."""
        parts = [pair for stmt, here in scoped(body, scope) for pair in self._parts(stmt, here)]
        result: list[Stmt] = []
        for is_alone, group in itertools.groupby(parts, key=lambda pair: pair[0]):
            run = tuple(stmt for _, stmt in group)
            if is_alone:
                thread = self.names.var("thread")
                first = If(build.equal(thread, 0), kernels.with_small_arrays(run))
                run = (kernels.over_threads(thread, self.threads, (first,)),)
            result += run
        return tuple(result)

    def _parts(self, stmt: Stmt, scope: Scope) -> Iterator[tuple[bool, Stmt]]:
        """What the statement becomes, and whether each part is for one thread alone."""
        if isinstance(stmt, Let | Alloc):
            yield False, stmt
        elif isinstance(stmt, For) and (shared := self._shared(stmt, scope)) is not None:
            yield from shared
        elif isinstance(stmt, For | If) and self._holds_shared(stmt, scope):
            # All threads must take the same way, whatever one of them goes on to write.
            inner = map_nested(stmt, scope, self._block)
            if isinstance(inner, For):
                lets, inner = pinned(inner, self.names)
            elif isinstance(inner, If):
                lets = (Let(taken := self.names.var("taken", BOOL), inner.condition),)
                inner = replace(inner, condition=taken)
            yield from ((False, one) for one in (*lets, inner))
        else:
            yield from ((True, one) for one in threads.tidied((stmt,), scope, self.names))

    def _holds_shared(self, stmt: For | If, scope: Scope) -> bool:
        inner = (pair for pair in scoped_loops((stmt,), scope) if pair[0] is not stmt)
        return not any(walk.leaves(body) for body in walk.bodies(stmt)) and any(
            not bands.is_few(extent(loop)) and bands.accumulated(loop, here) is not None
            for loop, here in inner
        )

    def _shared(self, loop: For, scope: Scope) -> list[tuple[bool, Stmt]] | None:
        """The loop with its iterations dealt to the threads in turn."""
        if not has_loops([loop]):
            return None
        lets, loop = pinned(loop, self.names)
        before, loop, after = promoted(loop, scope, self.names)
        totals = threads.totals_of(loop, scope)
        free = bands.brought_out(loop, scope, {total.name for total in totals})
        if free is None or walk.loads(free.lower, free.upper):
            return None
        inner = kernels.with_small_arrays(threads.tidied(free.body, scope.inside(free), self.names))
        thread = self.names.var("thread")
        turns = threads.in_turns(replace(free, body=inner), thread, Const(self.threads), self.names)
        # A total may be one that other blocks add to, so the block's own comes first.
        sums = {total: Buffer(self.names.name("sum"), total.dtype) for total in totals}
        before += tuple(Alloc(one) for one in sums.values())
        before += tuple(
            Store(sums[t], (), build.identity(how, t.dtype)) for t, how in totals.items()
        )
        adds = tuple(Store(total, (), Load(sums[total]), how) for total, how in totals.items())
        work = kernels.over_threads(thread, self.threads, (turns,))
        together = threads.summed(work, totals, {t: Load(s) for t, s in sums.items()}, self.names)
        return [
            *((not isinstance(stmt, Let | Alloc), stmt) for stmt in lets + before),
            *((False, stmt) for stmt in together),
            *((True, stmt) for stmt in adds + after),
        ]


def _is_ragged(loop: For, band: Band) -> bool:
    """Whether each row looks up the range of the loop, as a compressed one does."""
    lets = (stmt for stmt in band.body if isinstance(stmt, Let))
    used = walk.variables(loop.lower, loop.upper)
    return bool(walk.loads(loop.lower, loop.upper, *(let.value for let in lets if let.var in used)))


def _runs_along(loop: For, band: Band) -> bool:
    """Whether it reads a row in order, where a thread for each row would leap through memory."""
    return any(
        step_cost(one.buffer, one.index, loop.var) == 1
        and all(
            step_cost(one.buffer, one.index, row.var) not in range(1, FAR) for row in band.loops
        )
        and step_cost(one.buffer, one.index, band.loops[-1].var) >= FAR
        for one in elements(loop.body)
    )


def _together(body: Body) -> Iterator[Stmt]:
    """The statements outside the thread loops."""
    for stmt in body:
        yield stmt
        if not (isinstance(stmt, For) and stmt.kind == "thread"):
            for inner in walk.bodies(stmt):
                yield from _together(inner)


def _in_shared_memory(body: Body, old: Buffer) -> Body:
    new = replace(old, space="shared")
    moved = walk.rewrite_statements(body, lambda s: (Alloc(new) if s == Alloc(old) else s,))
    return relocated(moved, old, new, lambda index: index)
