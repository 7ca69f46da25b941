"""What goes wrong with a GPU."""

from __future__ import annotations


class DeviceError(RuntimeError):
    """There is no device to use, or it failed. If `untouched`, the call has had no effect."""

    def __init__(self, message: str, is_memory: bool = False, untouched: bool = True) -> None:
        super().__init__(message)
        self.is_memory, self.untouched = is_memory, untouched
