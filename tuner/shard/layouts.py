"""How a tensor lies on the devices along one axis of the mesh, and how that is changed."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from tuner.shard.graph import Shape


class Split(NamedTuple):
    """Along `dim`, each of `outer` equal stretches is split by itself, as in a fused QKV."""

    dim: int
    outer: int = 1


Layout: TypeAlias = Split | Literal["whole", "partial", "shared"]
"""whole: a copy on each device. partial: terms of a sum.

shared: whole, but each device uses it for its own part of the work, so its gradient is partial.
"""
Axis: TypeAlias = Literal["data", "tensor"]
Collective: TypeAlias = Literal["all_reduce", "all_gather", "reduce_scatter"]


def local(shape: Shape, layout: Layout, count: int) -> Shape:
    if not isinstance(layout, Split):
        return shape
    return tuple(n // count if k == layout.dim else n for k, n in enumerate(shape))


def divides(shape: Shape, split: Split, count: int) -> bool:
    return shape[split.dim] > 0 and shape[split.dim] % (split.outer * count) == 0


def of_gradient(layout: Layout) -> Layout:
    return "partial" if layout == "shared" else "whole" if layout == "partial" else layout


def _collective(source: Layout, target: Layout) -> Collective | None:
    if source == "partial":
        return "reduce_scatter" if isinstance(target, Split) else "all_reduce"
    return "all_gather" if isinstance(source, Split) else None


@dataclass(frozen=True, slots=True)
class Move:
    """`size` is the bytes of the tensor where it is whole along this axis."""

    axis: Axis
    source: Layout
    target: Layout
    size: int
    has_gradient: bool

    @property
    def collectives(self) -> tuple[Collective, ...]:
        """Of the forward and the backward pass."""
        there = _collective(self.source, self.target)
        back = _collective(of_gradient(self.target), of_gradient(self.source))
        return tuple(filter(None, (there, back if self.has_gradient else None)))


def _moves(
    axis: Axis, source: Layout, target: Layout, size: int, has_gradient: bool
) -> tuple[Move, ...]:
    target = "whole" if target == "shared" and not has_gradient else target
    if source == target:
        return ()
    is_direct = "whole" in (source, target) or isinstance(source, Split) != isinstance(
        target, Split
    )
    stops: tuple[Layout, ...] = (source, target) if is_direct else (source, "whole", target)
    return tuple(Move(axis, *pair, size, has_gradient) for pair in itertools.pairwise(stops))


def route(
    size: int,
    has_gradient: bool,
    mesh: tuple[int, int],
    source: tuple[Layout, Layout],
    target: tuple[Layout, Layout],
) -> tuple[Move, ...]:
    """Each pair is for the data axis and the tensor axis, which splits what the other leaves."""
    (data, tensor), (wanted, needed) = source, target

    def along_tensor(start: Layout, end: Layout, beside: Layout) -> tuple[Move, ...]:
        return _moves(
            "tensor",
            start,
            end,
            size // (mesh[0] if isinstance(beside, Split) else 1),
            has_gradient,
        )

    first: tuple[Move, ...] = ()
    moved = {one.dim for one in (data, wanted) if isinstance(one, Split) and data != wanted}
    if isinstance(tensor, Split) and tensor.dim in moved:
        first, tensor = along_tensor(tensor, "whole", data), "whole"
    part = size // (mesh[1] if isinstance(tensor, Split) else 1)
    return (
        first
        + _moves("data", data, wanted, part, has_gradient)
        + along_tensor(tensor, needed, wanted)
    )
