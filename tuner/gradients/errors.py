"""What a gradient raises besides `Unsupported`."""

from __future__ import annotations


class MemoryLimitError(ValueError):
    """No plan fits in `limit` bytes. `smallest` is the least limit that one does fit in."""

    def __init__(self, function: str, limit: int, smallest: int) -> None:
        super().__init__(function, limit, smallest)
        self.function, self.limit, self.smallest = function, limit, smallest

    def __str__(self) -> str:
        return (
            f"the gradient of {self.function} does not fit in memory_limit={self.limit}; "
            f"for these arguments the smallest possible limit is {self.smallest} bytes"
        )
