"""What a gradient raises besides `Unsupported`."""

from __future__ import annotations


class MemoryLimitError(ValueError):
    """No plan fits in `limit` bytes. `smallest` is the least limit that one does fit in.

    If `is_open`, arrays whose sizes only the run shows come on top of that.
    """

    def __init__(self, function: str, limit: int, smallest: int, is_open: bool = False) -> None:
        super().__init__(function, limit, smallest, is_open)
        self.function, self.limit, self.smallest, self.is_open = function, limit, smallest, is_open

    def __str__(self) -> str:
        return (
            f"the gradient of {self.function} does not fit in memory_limit={self.limit}; "
            f"for these arguments the smallest possible limit is {self.smallest} bytes"
            + ", plus room for arrays whose sizes only the run shows"
            * self.is_open
        )
