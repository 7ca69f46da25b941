"""The device of each target, opened once in a process."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Protocol

from tuner.transforms.machine import Device


class DeviceError(RuntimeError):
    """There is no device to use, or it failed."""


class Driver(Protocol):
    device: Device
    address: int
    """Of its `tn_driver`: see driver.h."""

    def queue(self) -> int:
        """The handle of the queue or stream for a call whose arguments are on the host."""

    def load(self, source: str, names: Sequence[str]) -> Sequence[int]:
        """The handles of these kernels, which stay valid. Raises `DeviceError`."""

    def describe(self, code: int) -> str:
        """An error code in words."""


@functools.cache
def current(target: str) -> Driver:
    """The device that `TUNER_DEVICE` names, else the first GPU. Raises `DeviceError`."""
    driver: Driver = importlib.import_module(f"{__package__}.{target}").open_driver()
    return driver
