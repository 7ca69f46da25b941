"""What a collective costs between devices."""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist

from tuner.shard.layouts import Collective

_SMALL, _LARGE = 1 << 8, 1 << 21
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


def measure_link(group: dist.ProcessGroup | None, count: int, device: str | torch.device) -> Link:
    if count == 1:
        return Link(0.0, 1e15)
    tensors = [torch.zeros(n, device=device) for n in (_SMALL, _LARGE)]
    short, long = (seconds_of(functools.partial(_add_up, x, group), x, group) for x in tensors)
    bandwidth = sent("all_reduce", tensors[1].nbytes, count) / max(long - short, long / 10)
    return Link(short / _rounds("all_reduce", count), bandwidth)


def _add_up(x: torch.Tensor, group: dist.ProcessGroup | None) -> None:
    """Into a new tensor, as in a training step."""
    dist.all_reduce(x.clone(), group=group)


def seconds_of(
    work: Callable[[], object], on: torch.Tensor, group: dist.ProcessGroup | None = None
) -> float:
    """The slowest rank's median."""
    times = []
    dist.barrier(group)
    for _ in range(_REPEATS):
        start = time.perf_counter()
        work()
        if on.is_cuda:
            torch.cuda.synchronize(on.device)
        times.append(time.perf_counter() - start)
    median = torch.tensor(statistics.median(times), dtype=torch.float64, device=on.device)
    dist.all_reduce(median, dist.ReduceOp.MAX, group)
    return median.item()
