"""The devices that a plan is for: given, or measured."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

from tuner.shard.layouts import Axis, Layout, Split
from tuner.shard.links import Link, measure_link, seconds_of
from tuner.shard.moving import redistributed

_LINE, _SIDE = 1 << 25, 512
_NVLINK, _INFINIBAND = Link(2e-6, 200e9), Link(10e-6, 20e9)


@dataclass(frozen=True, slots=True)
class Hardware:
    """One device's operations and bytes of memory a second, and the links along the mesh's axes.

    An axis without a link of its own has `within` if its devices share a node, and else `between`.
    The defaults are about those of a cluster of A100s.
    """

    operations: float = 150e12
    bandwidth: float = 1.5e12
    node: int = 8
    within: Link = _NVLINK
    between: Link = _INFINIBAND
    data: Link | None = None
    tensor: Link | None = None

    def __post_init__(self) -> None:
        if not all(0 < rate < math.inf for rate in (self.operations, self.bandwidth, self.node)):
            raise ValueError("operations, bandwidth and node must be positive")

    def link(self, axis: Axis, mesh: tuple[int, int]) -> Link:
        """Neighbours along the tensor axis have neighbouring ranks."""
        own, reach = (self.data, mesh[0] * mesh[1]) if axis == "data" else (self.tensor, mesh[1])
        return own or (self.within if reach <= self.node else self.between)


def measure(device: str | torch.device = "cpu", mesh: tuple[int, int] | None = None) -> Hardware:
    """Times the devices of the running process group. Every rank must call it, and gets the same.

    With a `mesh`, each of its axes gets a link of its own.
    """
    world = dist.get_world_size()
    square, line = torch.ones(_SIDE, _SIDE, device=device), torch.ones(_LINE, device=device)
    product = functools.partial(torch.mm, square, square)
    operations = 2 * _SIDE**3 / seconds_of(product, square)
    bandwidth = 2 * line.nbytes / seconds_of(lambda: line.mul_(1), line)
    usual = _link(init_device_mesh(square.device.type, (world,)), square.device, product)
    if mesh is None:
        return Hardware(operations, bandwidth, world, usual, usual)
    grid = init_device_mesh(square.device.type, mesh, mesh_dim_names=("data", "tensor"))
    own = [_link(grid[axis], square.device, product) for axis in ("data", "tensor")]
    # Each row and column has timed its own link, but all ranks must find the same plan.
    dist.broadcast_object_list(own, 0)
    return Hardware(operations, bandwidth, world, usual, usual, *own)


def _link(axis: DeviceMesh, device: torch.device, between: Callable[[], object]) -> Link:
    """Backends differ in how near their other collectives come to half of an all-reduce."""
    group, count = axis.get_group(), axis.size()
    link = measure_link(group, count, device, between)
    if count == 1:
        return link
    whole = torch.zeros(_SIDE, _SIDE // count * count or count, device=device)
    moves: list[tuple[torch.Tensor, Layout, Layout]] = [
        (whole.chunk(count, 1)[0].clone(), Split(1), "whole"),
        (whole, "partial", Split(1)),
    ]
    ideal = link.seconds("all_gather", whole.nbytes, count)
    gather, scatter = (
        seconds_of(functools.partial(redistributed, x, axis, old, new), x, group, between) / ideal
        for x, old, new in moves
    )
    return replace(link, gather=gather, scatter=scatter)
