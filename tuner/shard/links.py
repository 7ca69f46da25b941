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

_SMALL, _LARGE = 1 << 8, 1 << 20
_REPEATS = 40


@dataclass(frozen=True, slots=True)
class Link:
    """Seconds for one message between neighbours, and bytes a second, as an all-reduce has them.

    An all-gather and a reduce-scatter take `gather` and `scatter` times as long as half of one.
    """

    latency: float
    bandwidth: float
    gather: float = 1.0
    scatter: float = 1.0

    def __post_init__(self) -> None:
        rates = self.bandwidth, self.gather, self.scatter
        if not (0 <= self.latency < math.inf and all(0 < one < math.inf for one in rates)):
            raise ValueError(f"a link needs a latency of 0 or more and a bandwidth: {self}")

    def seconds(self, collective: Collective, size: int, count: int) -> float:
        """Round a ring of `count` devices."""
        slower = {"all_gather": self.gather, "reduce_scatter": self.scatter}.get(collective, 1.0)
        return slower * (
            _rounds(collective, count) * self.latency
            + sent(collective, size, count) / self.bandwidth
        )


def _rounds(collective: Collective, count: int) -> int:
    return (count - 1) * (2 if collective == "all_reduce" else 1)


def sent(collective: Collective, size: int, count: int) -> int:
    """The bytes that each device sends."""
    return _rounds(collective, count) * size // count


def measure_link(
    group: dist.ProcessGroup | None,
    count: int,
    device: str | torch.device,
    between: Callable[[], object] = lambda: None,
) -> Link:
    """With work `between` the messages, latency includes the wait for the slowest rank."""
    if count == 1:
        return Link(0.0, 1e15)
    tensors = [torch.zeros(n, device=device) for n in (_SMALL, _LARGE)]
    short, long = (
        seconds_of(functools.partial(_add_up, x, group), x, group, between) for x in tensors
    )
    bandwidth = sent("all_reduce", tensors[1].nbytes, count) / max(long - short, long / 10)
    return Link(short / _rounds("all_reduce", count), bandwidth)


def _add_up(x: torch.Tensor, group: dist.ProcessGroup | None) -> None:
    """Into a new tensor, as in a training step."""
    dist.all_reduce(x.clone(), group=group)


def seconds_of(
    work: Callable[[], object],
    on: torch.Tensor,
    group: dist.ProcessGroup | None = None,
    between: Callable[[], object] = lambda: None,
) -> float:
    """The slowest rank's mean, without its longest tenth."""

    def now() -> float:
        if on.is_cuda:
            torch.cuda.synchronize(on.device)
        return time.perf_counter()

    times = []
    dist.barrier(group)
    for _ in range(_REPEATS):
        between()
        start = now()
        work()
        times.append(now() - start)
    usual = statistics.mean(sorted(times)[: -_REPEATS // 10])
    mean = torch.tensor(usual, dtype=torch.float64, device=on.device)
    dist.all_reduce(mean, dist.ReduceOp.MAX, group)
    return mean.item()
