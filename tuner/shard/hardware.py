"""What computing and communicating cost."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist

from tuner.shard.layouts import Axis, Collective

_SMALL, _LARGE, _SIDE = 1 << 8, 1 << 21, 512
_REPEATS = 15


@dataclass(frozen=True, slots=True)
class Link:
    """Seconds for one message between neighbours, and bytes a second."""

    latency: float
    bandwidth: float

    def __post_init__(self) -> None:
        if not (0 <= self.latency < math.inf and 0 < self.bandwidth < math.inf):
            raise ValueError(f"a link needs a latency of 0 or more and a bandwidth: {self}")

    def seconds(self, collective: Collective, size: int, count: int) -> float:
        """Round a ring of `count` devices."""
        return (
            _rounds(collective, count) * self.latency
            + sent(collective, size, count) / self.bandwidth
        )


def _rounds(collective: Collective, count: int) -> int:
    return (count - 1) * (2 if collective == "all_reduce" else 1)


def sent(collective: Collective, size: int, count: int) -> int:
    """The bytes that each device sends."""
    return _rounds(collective, count) * size // count


@dataclass(frozen=True, slots=True)
class Hardware:
    """One device's operations and bytes of memory a second, and the links along the mesh's axes.

    An axis without a link of its own has `within` if its devices share a node, and else `between`.
    The defaults are about those of a cluster of A100s.
    """

    operations: float = 150e12
    bandwidth: float = 1.5e12
    node: int = 8
    within: Link = Link(2e-6, 200e9)
    between: Link = Link(10e-6, 20e9)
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
    square, line = torch.ones(_SIDE, _SIDE, device=device), torch.ones(4 * _LARGE, device=device)
    operations = 2 * _SIDE**3 / _seconds(lambda: square @ square, square)
    bandwidth = 2 * line.nbytes / _seconds(lambda: line.mul_(1), line)
    usual = _link(None, world, device)
    if mesh is None:
        return Hardware(operations, bandwidth, world, usual, usual)
    grid = dist.device_mesh.init_device_mesh(square.device.type, mesh)
    own = [_link(grid.get_group(k), n, device) for k, n in enumerate(mesh)]
    return Hardware(operations, bandwidth, world, usual, usual, *own)


def _link(group: dist.ProcessGroup | None, count: int, device: str | torch.device) -> Link:
    if count == 1:
        return Link(0.0, 1e15)
    tensors = [torch.zeros(n, device=device) for n in (_SMALL, _LARGE)]
    short, long = (_seconds(lambda x=x: dist.all_reduce(x, group=group), x) for x in tensors)  # type: ignore[misc]
    bandwidth = sent("all_reduce", tensors[1].nbytes, count) / max(long - short, long / 10)
    return Link(short / _rounds("all_reduce", count), bandwidth)


def _seconds(work: Callable[[], object], on: torch.Tensor) -> float:
    """The slowest rank's median."""
    times = []
    dist.barrier()
    for _ in range(_REPEATS):
        start = time.perf_counter()
        work()
        if on.is_cuda:
            torch.cuda.synchronize(on.device)
        times.append(time.perf_counter() - start)
    median = torch.tensor(statistics.median(times), dtype=torch.float64, device=on.device)
    dist.all_reduce(median, dist.ReduceOp.MAX)
    return median.item()
