"""Which points of a box each block and thread takes.

A block has a fixed number of threads, but its shape is chosen at run time, so that a short
dimension leaves few of them idle. Its sides are powers of two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.transforms import build
from tuner.transforms.expr import INDEX, ONE, ZERO, Const, Expr, Op, Var
from tuner.transforms.ir import Body, For, If, Let, Stmt
from tuner.transforms.loops import extent
from tuner.transforms.renaming import Renamer
from tuner.transforms.steps.gpu.bands import is_few

_SHARING = 3
"""How many dimensions a block may span."""


@dataclass(frozen=True, slots=True)
class Geometry:
    """`lets` are for the host. `work` is the body of a thread loop, inside the loops `blocks`."""

    lets: Body
    blocks: tuple[For, ...]
    work: Body


def arranged(
    loops: Sequence[For], body: Body, thread: Var, shape: tuple[int, int, int], names: Renamer
) -> Geometry:
    """Neighbouring threads take neighbouring iterations of the last loop.

    `shape` is the threads of a block, how many go to that loop first, and the points for each.
    """
    threads, width, points = shape
    lets: list[Stmt] = []

    def named(hint: str, value: Expr) -> Expr:
        if isinstance(value, Const | Var):
            return value
        lets.append(Let(var := names.var(hint), value))
        return var

    counts = [named("count", build.maximum(extent(loop), 0)) for loop in loops]
    left = build.sub(_log2(threads), _bits(counts[-1], Const(min(_log2(width), _log2(threads)))))
    bits: list[Expr] = [ZERO] * len(loops)
    for k in reversed(range(max(len(loops) - _SHARING, 0), len(loops) - 1)):
        bits[k] = named("bits", _bits(counts[k], left))
        left = build.sub(left, bits[k])
    bits[-1] = named("bits", build.sub(_log2(threads), build.add(*bits)))
    # A thread that takes consecutive rows loads what they have in common once.
    repeated = len(loops) - 1 - (len(loops) > 1 and not is_few(counts[-2]))
    point = names.var("point")
    blocks, positions, starts = [], [], []
    for k, (loop, count) in enumerate(zip(loops, counts, strict=True)):
        side = named("side", _shifted("left_shift", ONE, bits[k]))
        below = named("below", build.add(*bits[k + 1 :]))
        own = _shifted("right_shift", thread, below)
        own = ZERO if side == ONE else Op("bitwise_and", (own, build.sub(side, 1)), INDEX)
        span = build.mul(side, points if k == repeated else 1)
        blocks.append(
            For(names.var("block"), ZERO, named("blocks", build.ceildiv(count, span)), ())
        )
        if k == repeated and k < len(loops) - 1:
            own = build.mul(own, points)
        positions.append(Let(names.var("at"), build.add(build.mul(blocks[-1].var, span), own)))
        step = ZERO if k != repeated or points == 1 else side if k == len(loops) - 1 else ONE
        at = build.add(positions[-1].var, build.mul(point, step))
        starts.append((Let(loop.var, build.add(named("first", loop.lower), at)), step))

    def within(offset: Expr) -> Expr:
        ends = (
            build.less(build.add(position.var, build.mul(offset, step)), count)
            for position, count, (_, step) in zip(positions, counts, starts, strict=True)
        )
        return build.all_of(*ends)

    one: Body = (*(let for let, _ in starts), *body)
    work = If(within(ZERO), one)
    if points > 1:
        edge = names.copy((For(point, ZERO, Const(points), (If(within(point), one),)),))
        work = If(
            within(Const(points - 1)), (For(point, ZERO, Const(points), one, "unrolled"),), edge
        )
    return Geometry(tuple(lets), tuple(blocks), (*positions, work))


def _log2(power: int) -> int:
    return power.bit_length() - 1


def _bits(count: Expr, most: Expr) -> Expr:
    """Of the least power of two that is `count` or more, up to `most`."""
    limit = build.integer_of(most)
    powers = range(10 if limit is None else limit)
    needed = build.add(*(build.cast(build.less(1 << k, count), INDEX) for k in powers))
    return build.minimum(needed, most) if limit is None else needed


def _shifted(name: str, value: Expr, bits: Expr) -> Expr:
    if isinstance(value, Const) and (known := build.integer_of(bits)) is not None:
        return build.mul(value, 1 << known)
    return value if bits == ZERO else Op(name, (value, bits), INDEX)
