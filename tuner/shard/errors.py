"""Why there is no plan."""

from __future__ import annotations


class ShardError(ValueError):
    """A model that cannot be traced or split as asked. The message names the module."""


class ShardLimitError(ShardError):
    """No plan fits in `limit` bytes on each device. `smallest` is the least limit that works."""

    def __init__(self, limit: int, smallest: int, remark: str = "") -> None:
        super().__init__(limit, smallest, remark)
        self.limit, self.smallest, self.remark = limit, smallest, remark

    def __str__(self) -> str:
        least = f"the smallest possible limit is {self.smallest} bytes"
        return f"no plan fits in memory_limit={self.limit}; {least}{self.remark}"
