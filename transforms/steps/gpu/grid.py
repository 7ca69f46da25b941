"""A thread for each iteration of a nest's outer loops."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ONE, ZERO, Buffer, Const, Expr, Load
from tuner.transforms.ir import Alloc, Body, For, If, Let, Store
from tuner.transforms.loops import Refusal, extent, has_loops, unordered
from tuner.transforms.machine import Device
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.steps.gpu import bands, kernels, threads
from tuner.transforms.steps.gpu.bands import Band
from tuner.transforms.steps.gpu.geometry import Geometry, arranged
from tuner.transforms.steps.promotion import promoted
from tuner.transforms.strides import stride_costs

_THREADS_PER_UNIT = 1024
"""So many keep a multiprocessor busy."""
_LEAST_TERMS = 16
"""Of a sum's part that has a thread to itself."""
_MOST_NODES = 600
"""Of all the points that one thread takes."""


@dataclass(frozen=True, slots=True)
class Spread:
    """See `steps.Grid`."""

    device: Device
    names: Renamer
    threads: int
    width: int
    points: int
    atomics: bool

    def mapped(self, nest: For, scope: Scope) -> Body:
        """Host statements and kernels. The nest's bounds load nothing."""
        before, nest, after = promoted(nest, scope, self.names)
        (root,) = unordered((nest,))
        assert isinstance(root, For)
        totals = threads.totals_of(root, scope)
        summed = {total.name for total in totals}
        band = bands.independent(root, scope, summed)
        if not band.loops and self.atomics:
            band = bands.reorderable(root, scope)
        if not band.loops:
            raise Refusal(f"loop {root.var.name} must run in order")
        costs = {loop.var: stride_costs(band.body, loop.var) for loop in band.loops}
        lets: Body = ()
        if self.atomics and (split := self._split(band, summed)):
            lets, band, cost = split
            costs[band.loops[-1].var] = cost
        elif bands.is_few(band.points) and has_loops(band.body):
            raise Refusal(f"loop {root.var.name} has too few iterations")
        else:
            band = replace(band, body=threads.tidied(band.body, band.scope, self.names))
        # Coalescing: the loop that steps through memory by the least goes to neighbouring threads.
        order = sorted(band.loops, key=lambda one: costs[one.var][0] or 1 << 30, reverse=True)
        body = threads.with_atomics(band.body, band.shared - summed, self.device)
        allocs = (stmt.buffer for stmt in walk.statements(body) if isinstance(stmt, Alloc))
        large = [one for one in allocs if not kernels.fits(one, kernels.MOST_PRIVATE_BYTES)]
        scratch, body = threads.spilled(body, large, order, True, self.names)
        launches = self._launches(order, band.guarded(body), totals, root)
        return (*before, *lets, *scratch, *launches, *after)

    def _split(self, band: Band, summed: set[str]) -> tuple[Body, Band, tuple[int, int]] | None:
        """Where the band is too small to fill the device, several threads share each long sum."""
        loop = band.body[0] if len(band.body) == 1 else None
        if not isinstance(loop, For) or bands.is_few(extent(loop)):
            return None
        shared, box = bands.accumulated(loop, band.scope), band.box(loop)
        if shared is None or box is None:
            return None
        with suppress(Refusal):
            threads.with_atomics((loop,), shared - summed, self.device)
            part, parts = self.names.var("part"), self.names.var("parts")
            wanted = self.device.units * _THREADS_PER_UNIT
            idle = build.floordiv(wanted, build.maximum(band.points, 1))
            count = build.minimum(idle, build.floordiv(extent(box), _LEAST_TERMS))
            before, whole, after = promoted(loop, band.scope, self.names)
            inner = threads.tidied(whole.body, band.scope.inside(whole), self.names)
            turns = threads.in_turns(replace(whole, body=inner), part, parts, self.names)
            body = (*before, turns, *after)
            loops = (*band.loops, For(part, ZERO, parts, ()))
            split = replace(band, loops=loops, body=body, shared=band.shared | shared)
            return (Let(parts, build.maximum(count, 1)),), split, stride_costs(loop.body, loop.var)
        return None

    def _launches(self, loops: list[For], body: Body, totals: dict[Buffer, str], root: For) -> Body:
        nodes = sum(walk.count_nodes(*walk.expressions(stmt)) for stmt in walk.statements(body))
        wanted = self.points * (2 if totals else 1)
        points = 1 if has_loops(body) else max(min(wanted, _MOST_NODES // max(nodes, 1)), 1)
        count, thread = self._count(), self.names.var("thread")
        shape = arranged(loops, body, thread, (count, self.width, points), self.names)
        work = kernels.over_threads(thread, count, shape.work)
        if totals:
            return shape.lets + self._with_totals(shape, work, totals, root)
        return *shape.lets, kernels.kernel(shape.blocks, (work,), self.device, root)

    def _count(self) -> int:
        return min(self.threads, 1 << self.device.most_threads.bit_length() - 1)

    def _with_totals(
        self, shape: Geometry, work: For, totals: dict[Buffer, str], root: For
    ) -> Body:
        """Each block leaves its totals in arrays, which one more block adds up in a fixed order."""
        names, count = self.names, self._count()
        blocks = build.product(loop.upper for loop in shape.blocks)
        number: Expr = ZERO
        for loop in shape.blocks:
            number = build.add(build.mul(number, loop.upper), loop.var)
        arrays = {one: Buffer(names.name("partial"), one.dtype, (blocks,)) for one in totals}
        starts = tuple(
            Store(arrays[one], (number,), build.identity(how, one.dtype))
            for one, how in totals.items()
        )
        work = replace(work, body=(If(build.equal(work.var, 0), starts), *work.body))
        first = threads.summed(
            work, totals, {t: Load(a, (number,)) for t, a in arrays.items()}, names
        )

        thread, each = names.var("thread"), names.var("block")
        adds = tuple(Store(one, (), Load(arrays[one], (each,)), how) for one, how in totals.items())
        turns = threads.in_turns(For(each, ZERO, blocks, adds), thread, Const(count), names)
        gather = kernels.over_threads(thread, count, (turns,))
        second = threads.summed(gather, totals, {one: Load(one) for one in totals}, names)
        return (
            *map(Alloc, arrays.values()),
            kernels.kernel(shape.blocks, first, self.device, root),
            kernels.kernel([For(names.var("block"), ZERO, ONE, ())], second, self.device, root),
        )
