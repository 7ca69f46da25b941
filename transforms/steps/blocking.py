"""The loops around a micro-kernel, which pack its operands in blocks that fit the caches.

    for each block of rows, and each block of the depth:
        for each block of columns:            its right operand is packed, and stays in L2
            for each strip of rows:           its left operand is packed, and stays in L1
                for each strip of columns:    the micro-kernel fills one tile of a band
                update the target from the band, row by row

Only the update is clipped to the target, so there is one micro-kernel, and the target is touched
in long runs. Strips are padded with spare rows and columns, never with spare terms.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expr import (
    INDEX,
    ITEMSIZE,
    ONE,
    TRUE,
    ZERO,
    Address,
    Buffer,
    Const,
    Expr,
    Load,
    Op,
    Var,
)
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import coefficient
from tuner.transforms.machine import Machine
from tuner.transforms.renaming import Renamer
from tuner.transforms.steps.microkernel import MicroKernel, Operand
from tuner.transforms.steps.products import Product, pace, trips
from tuner.transforms.steps.stretches import Stretch
from tuner.transforms.strides import step_cost

Range = tuple[Expr, Expr]

_CACHE_LINE = 64
_SHALLOW = 12
"""A tile with this many times fewer terms than the most is over too soon to repay prefetches."""


@dataclass(frozen=True, slots=True)
class Share:
    """Strips `first`, `first + step` and so on, `count` in all."""

    first: Expr
    count: Expr
    step: Expr = ONE


@dataclass(frozen=True, slots=True)
class _Block:
    """One block of the depth by one of the columns, and where the right operand is packed.

    Each strip of rows prefetches `quota` depths of the next such block.
    """

    depth: Stretch
    columns: Stretch
    right: tuple[Buffer, ...]
    is_first: Expr
    is_last: Expr
    quota: Var


class Blocking:
    """A strip of rows takes up to half of L1, and so does the band. The right block takes a quarter
    of L2, which also receives the next one meanwhile. The left one takes four times L2.
    """

    def __init__(
        self, product: Product, kernel: MicroKernel, machine: Machine, names: Renamer
    ) -> None:
        self._product, self._kernel, self._machine, self._names = product, kernel, machine, names
        left_bytes, self._right_bytes = (
            sum(ITEMSIZE[var.dtype] for var, _ in side) for side in (kernel.left, kernel.right)
        )
        size = ITEMSIZE[kernel.dtype]
        self._deepest = max(2, machine.l1 // (12 * max(left_bytes, self._right_bytes, 8)))
        self._pitch = _padded(self._deepest, 8)
        self._tallest = max(2, 4 * machine.l2 // (self._deepest * left_bytes * kernel.rows))
        tile = kernel.rows * kernel.width * size * len(kernel.terms)
        self._widest = max(2, machine.l1 // 2 // tile)
        shape = Const(kernel.rows), Const(_padded(self._widest * kernel.width, size))
        self._band = tuple(Buffer(names.name("band"), kernel.dtype, shape) for _ in kernel.terms)

    def share(self, rows: Share, columns: Share) -> Body:
        """One thread's work on one product of the batch."""
        product, kernel, names = self._product, self._kernel, self._names
        deep, depths = self._blocks(trips(product.depth), Const(self._deepest))
        panel = build.mul(build.maximum(deep.size, 1), kernel.width * self._right_bytes)
        fitting = build.maximum(build.floordiv(self._machine.l2 // 4, panel), 1)
        wide, widths = self._blocks(columns.count, build.minimum(fitting, self._widest))
        high, heights = self._blocks(rows.count, Const(self._tallest))
        # With one block of columns, a packed strip of rows is not needed again.
        reused = build.less(1, wide.many)
        shape: tuple[Expr, ...]
        shape = build.select(reused, high.size, ONE), Const(kernel.rows), Const(self._pitch)
        left = tuple(Buffer(names.name("left"), var.dtype, shape) for var, _ in kernel.left)
        shape = wide.size, build.add(deep.size, 1), Const(kernel.width)
        right = tuple(Buffer(names.name("right"), var.dtype, shape) for var, _ in kernel.right)

        first = build.add(rows.first, build.mul(high.first, rows.step))
        span = build.add(build.mul(build.sub(high.count, 1), rows.step), 1)
        row_lets, down = self._stretch(product.rows, first, span, kernel.rows)
        depth_lets, depth = Stretch.of(product.depth, deep.first, deep.count, names)
        first = build.add(columns.first, wide.first)
        column_lets, across = self._stretch(product.columns, first, wide.count, kernel.width)
        block = _Block(depth, across, right, deep.is_first, deep.is_last, names.var("quota"))
        strip = _Strip(down, left, *map(names.var, ("strip", "top", "height", "slot")))
        work = (
            Let(strip.top, build.mul(build.mul(strip.number, rows.step), kernel.rows)),
            Let(strip.height, build.minimum(build.sub(down.count, strip.top), kernel.rows)),
            Let(strip.slot, build.select(reused, strip.number, ZERO)),
            *(
                []
                if self._is_direct(depth)
                else [If(wide.is_first, self._packed_left(strip, depth))]
            ),
            *self._strip(strip, block),
        )
        body = (*column_lets, *self._packed_right(block), For(strip.number, ZERO, high.count, work))
        quota = Let(block.quota, build.floordiv(depth.count, high.count))
        body = high.loop((*row_lets, *deep.loop((*depth_lets, quota, *wide.loop(body)))))
        return (*depths, *widths, *heights, *map(Alloc, (*left, *right, *self._band)), *body)

    def _blocks(self, total: Expr, most: Expr) -> tuple[_Blocks, Body]:
        if isinstance(total, Const) and build.less_equal(total, most) == TRUE:
            return _Blocks(total, ONE, total, ZERO), ()
        whole, many, size, number = map(self._names.var, ("total", "blocks", "size", "block"))
        return _Blocks(whole, many, size, number), (
            Let(whole, total),
            Let(many, build.add(build.floordiv(build.maximum(build.sub(whole, 1), 0), most), 1)),
            Let(size, build.ceildiv(whole, many)),
        )

    def _stretch(
        self, loops: tuple[For, ...], first: Expr, strips: Expr, size: int
    ) -> tuple[Body, Stretch]:
        begin = build.mul(first, size)
        count = build.minimum(build.mul(strips, size), build.sub(trips(loops), begin))
        return Stretch.of(loops, begin, count, self._names)

    # Packing

    def _is_direct(self, depth: Stretch) -> bool:
        """Whether the left operand is read where it lies, as the small windows of an image are."""
        plain = all(isinstance(part, Load) for _, part in self._kernel.left)
        return plain and depth.is_whole and len(depth.loops) > 1 and not self._product.cuts

    def _in_place(self, strip: _Strip) -> tuple[Body, Operand]:
        """Each row's counters, and its elements. Spare rows repeat the last."""
        lets: list[Stmt] = []
        rows: dict[Expr, walk.Substitution] = {}
        for row in range(self._kernel.rows):
            own = {loop.var: self._names.var(loop.var.name) for loop in strip.rows.loops}
            rows[Const(row)] = renaming = walk.Substitution(own)
            lets += renaming.body(strip.at(build.minimum(row, build.sub(strip.height, 1))))
        return tuple(lets), lambda part, row, _: rows[row].expr(self._kernel.left[part][1])

    def _packed_left(self, strip: _Strip, depth: Stretch) -> Body:
        """Spare rows repeat the last."""
        row, parts = self._names.var("row"), [part for _, part in self._kernel.left]
        lets = strip.at(build.minimum(row, build.sub(strip.height, 1)))

        def stores(k: Expr) -> Body:
            return _stores(strip.left, (strip.slot, row, k), parts)

        def rows(body: Body) -> Body:
            return (For(row, ZERO, Const(self._kernel.rows), (*lets, *body)),)

        if 0 < pace(parts, depth.loops[-1].var) <= pace(parts, strip.rows.loops[-1].var):
            return rows(depth.each(stores, "vector"))
        return depth.each(lambda k: rows(stores(k)))

    def _packed_right(self, block: _Block) -> Body:
        """Spare columns hold ones."""
        names, width, count = self._names, self._kernel.width, block.columns.count
        parts = [part for _, part in self._kernel.right]
        ones = [build.const(1, part.dtype) for part in parts]
        strip, lane, k = map(names.var, ("strip", "lane", "k"))
        strips = build.ceildiv(count, width)

        def lanes(body: Body) -> Body:
            return (For(lane, ZERO, Const(width), body, "vector"),)

        if 0 < pace(parts, block.depth.loops[-1].var) < pace(parts, block.columns.loops[-1].var):
            spare = lanes(_stores(block.right, (build.sub(strips, 1), k, lane), ones))
            return For(k, ZERO, block.depth.count, spare), *block.columns.each(
                lambda at: (
                    Let(strip, build.floordiv(at, width)),
                    Let(lane, build.sub(at, build.mul(strip, width))),
                    *block.depth.each(lambda k: _stores(block.right, (strip, k, lane), parts)),
                )
            )
        shape = (Const(self._widest * width),)
        lines = [Buffer(names.name("line"), part.dtype, shape) for part in parts]
        loaded = [Load(line, (build.add(build.mul(strip, width), lane),)) for line in lines]
        last = (build.add(build.mul(build.sub(strips, 1), width), lane),)
        return (
            *map(Alloc, lines),
            *lanes(_stores(lines, last, ones)),
            *block.depth.each(
                lambda k: (
                    *block.columns.each(lambda at: _stores(lines, (at,), parts), "vector"),
                    For(strip, ZERO, strips, lanes(_stores(block.right, (strip, k, lane), loaded))),
                )
            ),
        )

    # One strip of rows

    def _strip(self, strip: _Strip, block: _Block) -> Body:
        product, width = self._product, self._kernel.width
        rows = strip.ranges() if product.cuts_on(product.rows) else {}
        sides = product.cuts_on(product.rows, product.columns)
        lower, upper = _allowed(block.columns, sides, rows, for_all=False)
        tile = self._names.var("tile")
        tiles = build.floordiv(lower, width), build.ceildiv(upper, width)
        work = (self._prefetches(strip, block, tile), *self._tile(strip, block, tile))
        body = (For(tile, *tiles, work), self._update(strip, block))
        wanted = build.less(lower, upper) if sides else TRUE
        if cuts := product.cuts_on(product.rows, product.depth):
            reasons = [build.less(*_allowed(block.depth, cuts, rows, for_all=False))]
            reasons += [block.is_first] * (product.initial is not None)
            reasons += [block.is_last] * (product.epilogue is not None)
            wanted = build.all_of(wanted, build.any_of(*reasons))
        return body if wanted == TRUE else (If(wanted, body),)

    def _prefetches(self, strip: _Strip, block: _Block, tile: Var) -> Stmt:
        """While a tile is worked on, the caches fetch its targets and some of the next block."""
        product, kernel, names = self._product, self._kernel, self._names
        last, row, k = product.columns[-1].var, names.var("row"), names.var("k")

        def hints(elements: Iterable[Load | Store], ahead: Expr) -> Body:
            addresses = dict.fromkeys(
                walk.substitute(Address(one.buffer, one.index), {last: build.add(last, ahead, gap)})
                for one in elements
                if step_cost(one.buffer, one.index, last) == 1 and not walk.loads(*one.index)
                for gap in range(0, kernel.width, _CACHE_LINE // ITEMSIZE[one.buffer.dtype])
            )
            return tuple(Let(names.var("hint"), Op("prefetch", (at,), INDEX)) for at in addresses)

        is_skipped = product.transient and product.initial is not None and block.is_last == TRUE
        stores = (None if is_skipped else product.store, product.epilogue)
        targets = hints(filter(None, stores), ZERO)
        body: Body = (For(row, ZERO, strip.height, strip.at(row) + targets),)
        if coming := hints(walk.loads(*(part for _, part in kernel.right)), block.columns.count):
            first = build.mul(strip.number, block.quota)
            body += (For(k, first, build.add(first, block.quota), block.depth.at(k) + coming),)
        column = block.columns.at(build.mul(tile, kernel.width))
        return If(build.less(self._deepest // _SHALLOW, block.depth.count), column + body)

    def _tile(self, strip: _Strip, block: _Block, tile: Var) -> Body:
        product, kernel, names = self._product, self._kernel, self._names
        corner = build.mul(tile, kernel.width)

        def left(part: int, row: Expr, k: Expr) -> Expr:
            return Load(strip.left[part], (strip.slot, row, k))

        def right(part: int, column: Expr, k: Expr) -> Expr:
            return Load(block.right[part], (tile, k, column))

        def result(plane: int, row: Expr, column: Expr) -> Load:
            return Load(self._band[plane], (row, build.add(corner, column)))

        cuts = product.cuts_on(product.depth)
        every = ZERO, block.depth.count
        if self._is_direct(block.depth):
            lets, direct = self._in_place(strip)
            return lets + kernel.tile(every, (direct, right), result, names, block.depth.each)
        if not cuts:
            return kernel.tile(every, (left, right), result, names)
        ranges = strip.ranges() if product.cuts_on(product.rows) else {}
        row, lane, k, start, stop = map(names.var, ("row", "lane", "k", "start", "stop"))
        point = {product.depth[0].var: (at := build.add(block.depth.origin, k), build.add(at, 1))}
        rows: Range = ZERO, strip.height
        lanes: Range = ZERO, Const(kernel.width)
        if found := product.cuts_on(product.depth, product.rows):
            rows = _allowed(strip.stretch, found, point, for_all=True)
        if found := product.cuts_on(product.depth, product.columns):
            first = build.add(block.columns.first, corner)
            columns = replace(block.columns, first=first, count=lanes[1])
            ranges |= _ranges(columns)
            lanes = _allowed(columns, found, point, for_all=True)
        # The registers take the terms that all the tile's elements have. A few others remain.
        common = _allowed(block.depth, cuts, ranges, for_all=True)
        lower, upper = _allowed(block.depth, cuts, ranges, for_all=False)
        step = (
            *(Let(var, left(part, row, k)) for part, (var, _) in enumerate(kernel.left)),
            *(Let(var, right(part, lane, k)) for part, (var, _) in enumerate(kernel.right)),
            *kernel.accumulations([result(p, row, lane) for p in range(len(kernel.terms))]),
        )
        rest = (For(row, *rows, (For(lane, *lanes, step, "vector"),)),)
        return (
            Let(start, build.minimum(common[0], block.depth.count)),
            Let(stop, build.maximum(common[1], start)),
            *kernel.tile((start, stop), (left, right), result, names),
            *([For(k, lower, build.minimum(start, upper), rest)] if common[0] != ZERO else []),
            *([For(k, stop, upper, rest)] if common[1] != block.depth.count else []),
        )

    def _update(self, strip: _Strip, block: _Block) -> Stmt:
        product, row, columns = self._product, self._names.var("row"), block.columns

        def variant(initial: Expr | None, is_last: bool) -> Body:
            def element(at: Expr) -> Body:
                planes = [Load(plane, (row, at)) for plane in self._band]
                value = self._kernel.value(planes, product.store.buffer.dtype)
                return _updated(product, initial, value, is_last, self._names)

            body = columns.each(element, "vector")
            if sides := product.cuts_on(product.rows, product.columns):
                (loop,), (lower, upper) = body, _allowed(columns, sides, {}, for_all=True)
                assert isinstance(loop, For)
                body = (replace(loop, lower=lower, upper=upper),)
            return (For(row, ZERO, strip.height, strip.at(row) + body),)

        def started(is_last: bool) -> Stmt:
            if product.initial is None or block.is_first == TRUE:
                return variant(product.initial, is_last)[0]
            return If(block.is_first, variant(product.initial, is_last), variant(None, is_last))

        if product.epilogue is None or block.is_last == TRUE:
            return started(product.epilogue is not None)
        return If(block.is_last, (started(True),), (started(False),))


@dataclass(frozen=True, slots=True)
class _Blocks:
    """`total` cut into `many` blocks of nearly one `size`. There is one even if it is empty."""

    total: Expr
    many: Expr
    size: Expr
    number: Expr

    @property
    def first(self) -> Expr:
        return build.mul(self.number, self.size)

    @property
    def count(self) -> Expr:
        return build.minimum(self.size, build.sub(self.total, self.first))

    @property
    def is_first(self) -> Expr:
        return build.equal(self.number, 0)

    @property
    def is_last(self) -> Expr:
        return build.equal(build.add(self.number, 1), self.many)

    def loop(self, body: Body) -> Body:
        return (For(self.number, ZERO, self.many, body),) if isinstance(self.number, Var) else body


@dataclass(frozen=True, slots=True)
class _Strip:
    """`height` of `rows` from position `top`, packed at `slot` in `left`."""

    rows: Stretch
    left: tuple[Buffer, ...]
    number: Var
    top: Var
    height: Var
    slot: Var

    def at(self, row: Expr) -> Body:
        return self.rows.at(build.add(self.top, row))

    @property
    def stretch(self) -> Stretch:
        return replace(self.rows, first=build.add(self.rows.first, self.top), count=self.height)

    def ranges(self) -> dict[Var, Range]:
        return _ranges(self.stretch)


def _ranges(stretch: Stretch) -> dict[Var, Range]:
    return {stretch.loops[0].var: (stretch.origin, build.add(stretch.origin, stretch.count))}


def _allowed(
    stretch: Stretch, cuts: Iterable[Expr], others: Mapping[Var, Range], for_all: bool
) -> Range:
    """The positions at which the cuts hold for all values of the other counters, or for some."""
    lower: Expr = ZERO
    upper, var = stretch.count, stretch.loops[0].var
    for cut in cuts:
        slack = hull(walk.substitute(cut, {var: stretch.origin}), others, upper=not for_all)
        assert slack is not None
        if coefficient(cut, var) == 1:
            lower = build.maximum(lower, build.sub(0, slack))
        else:
            upper = build.minimum(upper, build.add(slack, 1))
    return lower, upper


def _updated(
    product: Product, initial: Expr | None, value: Expr, is_last: bool, names: Renamer
) -> Body:
    """One element of the target takes in one block's `value`."""
    store, target = product.store, product.target
    operation = build.ACCUMULATIONS[str(store.accumulate)]
    total = build.op(operation, (initial or target, value))
    if not (is_last and product.epilogue):
        return (replace(store, value=total, accumulate=None),)
    var = names.var("total", total.dtype)
    kept = () if product.transient else (replace(store, value=var, accumulate=None),)
    used = walk.rewrite_expressions((product.epilogue,), lambda e: var if e == target else e)
    return (Let(var, total), *kept, *used)


def _stores(buffers: Iterable[Buffer], index: tuple[Expr, ...], values: Iterable[Expr]) -> Body:
    return tuple(Store(one, index, value) for one, value in zip(buffers, values, strict=True))


def _padded(count: int, size: int) -> int:
    """A row of an odd number of cache lines, so that rows do not compete for cache sets."""
    return (-(-count * size // _CACHE_LINE) | 1) * _CACHE_LINE // size
