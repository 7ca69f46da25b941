"""Time tiles for a loop over pivots: each row takes many steps while it is in the cache."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expansion import expanded
from tuner.transforms.expr import ONE, ZERO, Buffer, Const, Expr, Load
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import extent, wrapped
from tuner.transforms.pivoting import Pivoting
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope

_ROWS = 4
"""How many take each step together, and so share the loads of its pivot."""
_ROWS_PER_PIVOT = 24
"""At least. The pivot rows take their steps on one thread."""


def in_blocks(pivoting: Pivoting, steps: int, scope: Scope, names: Renamer) -> Body:
    """A block's pivot rows take its steps first, and keep what each step needs. The rest follow."""
    loop, rows = pivoting.loop, pivoting.rows
    size, block, start, stop = map(names.var, ("size", "block", "start", "stop"))
    tile, side = names.var("tile"), names.var("side")
    kept = {thing.name for stmt in pivoting.pivot if (thing := walk.defined(stmt))}
    steps_of_block = replace(loop, lower=start, upper=stop, axis="")
    allocs, each = expanded(steps_of_block, kept & walk.free((rows,)).keys(), scope, names, size)
    *pivot, update = each.body
    assert isinstance(update, For)

    def between(first: Expr, last: Expr, body: Body) -> For:
        lower, upper = build.maximum(rows.lower, first), build.minimum(rows.upper, last)
        return replace(update, lower=lower, upper=upper, body=body, axis="")

    step, first = build.sub(loop.var, start), build.add(rows.lower, build.mul(tile, _ROWS))
    copies = {
        array: Buffer(names.name("pivots"), array.dtype, (Const(2), size, *array.shape[1:]))
        for array in pivoting.consulted
    }

    def keep(number: int) -> Body:
        """Rows above the pivot row see it as it is before its own update, and the others after."""
        return tuple(
            _row_copied(*pair, loop.var, (Const(number), step), names) for pair in copies.items()
        )

    def copied(node: Expr) -> Expr:
        if isinstance(node, Load) and node.buffer in copies and node.index[0] == loop.var:
            return Load(copies[node.buffer], (side, step, *node.index[1:]))
        return node

    is_below = build.less_equal(stop, rows.var)
    which = (Let(side, build.select(is_below, ONE, ZERO)),) if copies else ()
    work = which + walk.rewrite_expressions(update.body, copied)
    is_other = build.any_of(build.less(rows.var, start), is_below)
    others = between(first, build.add(first, _ROWS), (If(is_other, work),))
    tiles = build.ceildiv(extent(rows), _ROWS)
    body = (
        Let(start, build.add(loop.lower, build.mul(block, size))),
        Let(stop, build.minimum(build.add(start, size), loop.upper)),
        replace(each, body=(*pivot, *keep(0), between(start, stop, update.body), *keep(1))),
        For(tile, ZERO, tiles, names.copy((replace(each, body=(others,)),)), "static"),
    )
    most = build.minimum(build.add(build.floordiv(extent(rows), _ROWS_PER_PIVOT), 2), steps)
    blocks = For(block, ZERO, build.ceildiv(extent(loop), size), body, span=loop.span)
    return Let(size, build.maximum(most, 1)), *allocs, *map(Alloc, copies.values()), blocks


def _row_copied(
    array: Buffer, copy: Buffer, row: Expr, place: tuple[Expr, ...], names: Renamer
) -> Stmt:
    loops = [For(names.var("at"), ZERO, size, ()) for size in array.shape[1:]]
    index = tuple(loop.var for loop in loops)
    return wrapped(loops, (Store(copy, (*place, *index), Load(array, (row, *index))),))[0]
