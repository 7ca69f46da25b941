"""Sums and broadcasts of many small tensors, joined in buckets that travel while work goes on."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor

_BUCKET_BYTES = 25 << 20


def _buckets(tensors: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    filling: dict[Hashable, list[Tensor]] = defaultdict(list)
    sizes: dict[Hashable, int] = defaultdict(int)
    for tensor in tensors:
        filling[key := (tensor.dtype, tensor.device)].append(tensor)
        sizes[key] += tensor.nbytes
        if sizes[key] >= _BUCKET_BYTES:
            del sizes[key]
            yield filling.pop(key)
    yield from filling.values()


@dataclass(frozen=True, slots=True)
class Some:
    """Some ranks of a group, by their numbers in the world."""

    group: dist.ProcessGroup
    ranks: Sequence[int]

    def broadcast(self, flat: Tensor, source: int) -> list[Any]:
        if dist.get_rank() != (sender := self.ranks[source]):
            return [dist.irecv(flat, sender, self.group)]
        return [dist.isend(flat, rank, self.group) for rank in self.ranks if rank != sender]


Peers: TypeAlias = "dist.ProcessGroup | Some | None"


class Exchange:
    """Tensors change in place, by the time that `wait` returns."""

    def __init__(self) -> None:
        self._flying: list[tuple[list[Any], Tensor, list[Tensor]]] = []

    def _start(self, send: Callable[[Tensor], list[Any]], tensors: Iterable[Tensor]) -> None:
        for bucket in _buckets(tensors):
            flat = torch.cat([one.flatten() for one in bucket])
            self._flying.append((send(flat), flat, bucket))

    def add_up(self, tensors: Iterable[Tensor], group: dist.ProcessGroup | None) -> None:
        if group is not None:
            self._start(lambda flat: [dist.all_reduce(flat, group=group, async_op=True)], tensors)

    def broadcast(self, tensors: Iterable[Tensor], source: int, group: Peers) -> None:
        """`source` is a rank within the group."""
        if isinstance(group, Some):
            self._start(functools.partial(group.broadcast, source=source), tensors)
        elif group is not None:
            rank = dist.get_global_rank(group, source)
            self._start(lambda flat: [dist.broadcast(flat, rank, group, async_op=True)], tensors)

    def wait(self) -> None:
        for works, flat, bucket in self._flying:
            for work in works:
                work.wait()
            for one, part in zip(bucket, flat.split([x.numel() for x in bucket]), strict=True):
                one.copy_(part.view_as(one))
        self._flying.clear()


class Ranks:
    """This process among the others. A group of one rank is None."""

    def __init__(self, group: dist.ProcessGroup | None) -> None:
        is_started = dist.is_available() and dist.is_initialized()
        self.world = dist.get_world_size(group) if is_started else 1
        self.rank = dist.get_rank(group) if is_started else 0
        self.group = (group or dist.group.WORLD) if self.world > 1 else None

    def grid(self, width: int) -> tuple[Peers, Peers]:
        """Its row and its column."""
        rows = [range(first, first + width) for first in range(0, self.world, width)]
        return self._own(rows), self._own([range(k, self.world, width) for k in range(width)])

    def _own(self, parts: Sequence[range]) -> Peers:
        if self.group is None or len(parts[0]) == 1:
            return None
        if len(parts) == 1:
            return self.group
        names = dist.get_process_group_ranks(self.group)
        own = next(k for k, part in enumerate(parts) if self.rank in part)
        if self.world < dist.get_world_size():
            # A new group needs the other ranks too, or may hang.
            return Some(self.group, [names[k] for k in parts[own]])
        made: list[dist.ProcessGroup] = [dist.new_group([names[k] for k in x]) for x in parts]
        return made[own]

    def of_first(self, value: Any) -> Any:
        box = [value]
        if self.group is not None:
            dist.broadcast_object_list(box, dist.get_global_rank(self.group, 0), self.group)
        return box[0]
