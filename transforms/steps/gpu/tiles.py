"""A product in tiles: its operands pass through shared memory, and its sums stay in registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ITEMSIZE, ONE, TRUE, ZERO, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import Refusal, extent
from tuner.transforms.machine import Device
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.steps.gpu import kernels
from tuner.transforms.steps.products import Loops, Nest, Product, counters, is_small, pace, trips

_SIDE = 16
"""A block is a square of threads."""
_RUN = 512
"""Terms that are summed in registers before they join the target, so long sums stay accurate."""
_MOST_SUM_BYTES = 512
_BLOCKS_PER_UNIT = 2
_ROWS, _COLUMNS = 0, 1


def tiled(stmt: Stmt, scope: Scope, size: int, depth: int, device: Device, names: Renamer) -> Body:
    """Each thread has `size` by `size` sums, and a tile holds `depth` terms of each."""
    nest = Nest.of(stmt)
    product = nest and Product.of(nest, scope)
    if not product or is_small(product.rows) or is_small(product.columns):
        raise Refusal("no nest is a product of two matrices")
    if size * size * ITEMSIZE[product.store.buffer.dtype] > _MOST_SUM_BYTES:
        raise Refusal("the sums would not fit in a thread's registers")
    kernels.require_portable((stmt,), device)
    return _Tiling(product, size, depth, device, names).launch()


class _Tiling:
    def __init__(
        self, product: Product, size: int, depth: int, device: Device, names: Renamer
    ) -> None:
        self._product, self._size, self._depth = product, size, depth
        self._device, self._names = device, names
        self._sides = product.rows, product.columns
        self._counts = names.var("rows"), names.var("columns")
        self._blocks = names.var("block"), names.var("block")
        self._terms, self._parts = names.var("terms"), names.var("parts")
        shape = (Const(_SIDE * _SIDE), Const(size), Const(size))
        self._sums = Buffer(names.name("sums"), product.store.buffer.dtype, shape, space="register")
        self._how = product.store.accumulate or "add"
        self._can_split = kernels.has_atomics(self._how, self._sums.dtype, device)
        self._operands: dict[Expr, tuple[int, Buffer]] = {}
        self._find_operands(product.store.value)

    def _find_operands(self, value: Expr) -> None:
        """The largest parts of a term that depend on one side alone."""
        used = walk.variables(value)
        sides = [side for side in (_ROWS, _COLUMNS) if used & counters(self._sides[side])]
        if len(sides) == 2:
            for operand in walk.operands(value):
                self._find_operands(operand)
        elif value not in self._operands and (sides or used & counters(self._product.depth)):
            # The odd length spreads a column over the banks.
            shape = Const(self._depth), Const(_SIDE * self._size + 1)
            tile = Buffer(self._names.name("tile"), value.dtype, shape, space="shared")
            self._operands[value] = (*sides, _ROWS)[0], tile

    def launch(self) -> Body:
        """Where there are few tiles, several blocks share the terms of each."""
        product, names = self._product, self._names
        down, across = (build.ceildiv(count, _SIDE * self._size) for count in self._counts)
        runs = build.ceildiv(self._terms, _RUN)
        tiles = build.product([_count(product.batch), down, across])
        idle = build.floordiv(_BLOCKS_PER_UNIT * self._device.units, build.maximum(tiles, 1))
        parts = build.maximum(idle, 1) if self._can_split else ONE
        part, turn, first, stop, step, start = map(
            names.var, ("part", "turn", "first", "stop", "step", "start")
        )
        lets = (
            *map(Let, (*self._counts, self._terms), map(_count, (*self._sides, product.depth))),
            Let(self._parts, build.minimum(parts, runs)),
        )
        steps: Body = (
            Let(start, build.add(first, build.mul(step, self._depth))),
            self._fill(start),
            self._multiply(start, stop),
        )
        run: Body = (
            Let(first, build.mul(build.add(part, build.mul(turn, self._parts)), _RUN)),
            Let(stop, build.minimum(build.add(first, _RUN), self._terms)),
            self._clear(),
            For(step, ZERO, build.ceildiv(build.sub(stop, first), self._depth), steps),
            self._flush(),
        )
        body: Body = (
            *(Alloc(tile) for _, tile in self._operands.values()),
            Alloc(self._sums),
            For(turn, ZERO, build.ceildiv(build.sub(runs, part), self._parts), run),
        )
        ends = zip((part, *self._blocks), (self._parts, down, across), strict=True)
        blocks = (*product.batch, *(For(var, ZERO, upper, ()) for var, upper in ends))
        return *lets, kernels.kernel(blocks, names.distinct(body), self._device, product.store)

    def _each(self, body: Body, *over: Var) -> Body:
        for var in reversed(over):
            body = (For(var, ZERO, Const(self._size), body, "unrolled"),)
        return body

    def _threads(self, thread: Var, body: Body) -> For:
        return kernels.over_threads(thread, _SIDE * _SIDE, body)

    def _within(self, side: int, thread: Var, own: Var) -> Expr:
        """Where one of a thread's rows or columns is in the tile."""
        lane = build.mod(thread, _SIDE) if side == _COLUMNS else build.floordiv(thread, _SIDE)
        return build.add(lane, build.mul(own, _SIDE))

    def _position(self, side: int, within: Expr) -> Expr:
        return build.add(build.mul(self._blocks[side], _SIDE * self._size), within)

    def _clear(self) -> For:
        thread, row, column = map(self._names.var, ("thread", "row", "column"))
        start = Store(
            self._sums, (thread, row, column), build.identity(self._how, self._sums.dtype)
        )
        return self._threads(thread, self._each((start,), row, column))

    def _fill(self, start: Var) -> For:
        """Beyond the edges, tiles repeat the last element. Nothing made of that is stored."""
        thread, turn = self._names.var("thread"), self._names.var("turn")
        width, depth = _SIDE * self._size, self._product.depth
        number = build.add(thread, build.mul(turn, _SIDE * _SIDE))
        body: list[Stmt] = []
        for value, (side, tile) in self._operands.items():
            loops = self._sides[side]
            term, within = build.floordiv(number, width), build.mod(number, width)
            if 0 < pace([value], depth[-1].var) < pace([value], loops[-1].var):
                term, within = build.mod(number, self._depth), build.floordiv(number, self._depth)
            along = build.minimum(self._position(side, within), build.sub(self._counts[side], 1))
            deep = build.minimum(build.add(start, term), build.sub(self._terms, 1))
            own = (*_unravelled(loops, along), *_unravelled(depth, deep))
            body += self._names.copy((*own, Store(tile, (term, within), value)))
        turns = Const(width * self._depth // (_SIDE * _SIDE))
        return self._threads(thread, (For(turn, ZERO, turns, tuple(body), "unrolled"),))

    def _multiply(self, start: Var, stop: Var) -> For:
        thread, term, row, column = map(self._names.var, ("thread", "term", "row", "column"))
        within = self._within(_ROWS, thread, row), self._within(_COLUMNS, thread, column)

        def from_tiles(value: Expr) -> Expr:
            if value in self._operands:
                side, tile = self._operands[value]
                return Load(tile, (term, within[side]))
            return walk.with_operands(value, tuple(map(from_tiles, walk.operands(value))))

        value = from_tiles(self._product.store.value)
        add: Body = (Store(self._sums, (thread, row, column), value, self._how),)
        cuts = self._product.cuts_on(self._product.depth)
        if (inside := self._inside(cuts, within, build.add(start, term))) != TRUE:
            add = (If(inside, add),)
        whole = For(term, ZERO, Const(self._depth), self._each(add, row, column), "unrolled")
        rest = self._names.copy((replace(whole, upper=build.sub(stop, start), kind="serial"),))
        is_whole = build.less_equal(build.add(start, self._depth), stop)
        return self._threads(thread, (If(is_whole, (whole,), rest),))

    def _inside(self, cuts: Sequence[Expr], within: Sequence[Expr], term: Expr) -> Expr:
        positions = (*(self._position(side, within[side]) for side in (_ROWS, _COLUMNS)), term)
        groups = zip((*self._sides, self._product.depth), positions, strict=True)
        values = {loops[0].var: build.add(loops[0].lower, at) for loops, at in groups}
        return build.all_of(*(build.less_equal(0, walk.substitute(cut, values)) for cut in cuts))

    def _flush(self) -> For:
        thread, row, column = map(self._names.var, ("thread", "row", "column"))
        within = self._within(_ROWS, thread, row), self._within(_COLUMNS, thread, column)
        positions = [self._position(side, within[side]) for side in (_ROWS, _COLUMNS)]
        add = replace(self._product.store, value=Load(self._sums, (thread, row, column)))
        shared = If(build.less(1, self._parts), (replace(add, collective="atomic"),), (add,))
        own = (
            let for pair in zip(self._sides, positions, strict=True) for let in _unravelled(*pair)
        )
        inside = build.all_of(
            *map(build.less, positions, self._counts),
            self._inside(self._product.cuts_on(*self._sides), within, ZERO),
        )
        body = self._names.copy((*own, shared if self._can_split else add))
        return self._threads(thread, self._each((If(inside, body),), row, column))


def _count(loops: Loops) -> Expr:
    return trips(replace(one, lower=ZERO, upper=build.maximum(extent(one), 0)) for one in loops)


def _unravelled(loops: Loops, number: Expr) -> list[Stmt]:
    """The counters at an iteration of the loops, counted from 0."""
    lets: list[Stmt] = []
    for loop in reversed(loops[1:]):
        lets.append(Let(loop.var, build.add(loop.lower, build.mod(number, extent(loop)))))
        number = build.floordiv(number, extent(loop))
    return [*lets, Let(loops[0].var, build.add(loops[0].lower, number))]
