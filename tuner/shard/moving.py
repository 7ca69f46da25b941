"""Carries out a move between layouts, and its reverse for the gradient, with DTensor."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from tuner.shard.layouts import Layout, Move, Split, of_gradient


def _placement(layout: Layout) -> Placement:
    if isinstance(layout, Split):
        return Shard(layout.dim + 1)
    return Partial() if layout == "partial" else Replicate()


def redistributed(x: Tensor, mesh: DeviceMesh, source: Layout, target: Layout) -> Tensor:
    """At most one of the layouts is a split. Its stretches get an axis for the while."""
    if {source, target} <= {"whole", "shared"}:
        return x
    split = next((one for one in (source, target) if isinstance(one, Split)), None)
    x = x.unflatten(split.dim, (split.outer, -1)) if split else x
    moved: Any
    if split and source in ("whole", "shared"):
        moved = x.chunk(mesh.size(), split.dim + 1)[mesh.get_local_rank()]
        moved = moved.clone(memory_format=torch.contiguous_format)
    else:
        spread = DTensor.from_local(x.contiguous(), mesh, [_placement(source)], run_check=False)
        moved = spread.redistribute(mesh, [_placement(target)]).to_local()
        moved = moved.wait() if hasattr(moved, "wait") else moved
    return moved.flatten(split.dim, split.dim + 1) if split else moved  # type: ignore[no-any-return]


class Moved(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, mesh: DeviceMesh, move: Move) -> Tensor:
        ctx.mesh, ctx.move = mesh, move
        return redistributed(x, mesh, move.source, move.target)

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor, None, None]:
        ends = map(of_gradient, (ctx.move.target, ctx.move.source))
        return redistributed(seed, ctx.mesh, *ends), None, None
