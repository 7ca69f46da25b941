"""Sums and broadcasts of many small tensors, joined in buckets that travel while work goes on."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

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


class Exchange:
    """Tensors change in place, by the time that `wait` returns."""

    def __init__(self) -> None:
        self._flying: list[tuple[Any, Tensor, list[Tensor]]] = []

    def _start(self, collective: Any, tensors: Iterable[Tensor]) -> None:
        for bucket in _buckets(tensors):
            flat = torch.cat([one.flatten() for one in bucket])
            self._flying.append((collective(flat, async_op=True), flat, bucket))

    def add_up(self, tensors: Iterable[Tensor], group: dist.ProcessGroup | None) -> None:
        if group is not None:
            self._start(functools.partial(dist.all_reduce, group=group), tensors)

    def broadcast(
        self, tensors: Iterable[Tensor], source: int, group: dist.ProcessGroup | None
    ) -> None:
        """`source` is a rank within the group."""
        if group is not None:
            rank = dist.get_global_rank(group, source)
            self._start(functools.partial(dist.broadcast, src=rank, group=group), tensors)

    def wait(self) -> None:
        for work, flat, bucket in self._flying:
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

    def grid(self, width: int) -> tuple[dist.ProcessGroup | None, dist.ProcessGroup | None]:
        """Its row and its column."""
        rows = [range(first, first + width) for first in range(0, self.world, width)]
        return self._own(rows), self._own([range(k, self.world, width) for k in range(width)])

    def _own(self, parts: Sequence[range]) -> dist.ProcessGroup | None:
        if self.group is None or len(parts[0]) == 1:
            return None
        if len(parts) == 1:
            return self.group
        names, is_part = (
            dist.get_process_group_ranks(self.group),
            self.world < dist.get_world_size(),
        )
        made = {
            part: dist.new_group([names[k] for k in part], use_local_synchronization=is_part)
            for part in parts
            if self.rank in part or not is_part
        }
        own: dist.ProcessGroup = next(group for part, group in made.items() if self.rank in part)
        return own

    def of_first(self, value: Any) -> Any:
        box = [value]
        if self.group is not None:
            dist.broadcast_object_list(box, dist.get_global_rank(self.group, 0), self.group)
        return box[0]
