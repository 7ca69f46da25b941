"""The device of each target, opened once in a process."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from tuner.runtime import settings, toolchain
from tuner.runtime.device.errors import DeviceError
from tuner.transforms.machine import Device

_HOST_MEMORY_ERROR, _TOO_MANY_BLOCKS = 1 << 30, (1 << 30) + 1
_KEPT_SHARE = 4
"""One part in so many of the device's memory may be kept between calls."""

_opening = threading.RLock()
_opened: dict[str, Driver] = {}


class Driver(ABC):
    """Finding the device is cheap. What takes memory there waits until `runtime` is used."""

    device: Device
    index = 0
    """The device's number, as DLPack gives it."""
    memory_bytes: int

    def __init__(self) -> None:
        self._process = os.getpid()
        self._kernels: dict[str, Sequence[int]] = {}

    @property
    def runtime(self) -> ctypes.CDLL:
        """The C half: see session.c."""
        self.require_own_process()
        with _opening:
            return self._runtime

    @property
    @abstractmethod
    def queue(self) -> int:
        """The handle of the queue or stream for a call whose arguments are on the host."""

    def kernels(self, source: str, names: Sequence[str]) -> Sequence[int]:
        """Their handles, which stay valid."""
        self.require_own_process()
        with _opening:
            if source not in self._kernels:
                self._kernels[source] = self._load(source, names) if names else ()
            return self._kernels[source]

    def is_own(self) -> bool:
        return os.getpid() == self._process

    def require_own_process(self) -> None:
        if not self.is_own():
            raise DeviceError(
                'a device does not survive a fork: start processes with "spawn" or "forkserver"'
            )

    def error(self, code: int, wanted_bytes: int = 0) -> DeviceError:
        """For a code that the C half gave."""
        if code == _TOO_MANY_BLOCKS:
            return DeviceError("a kernel would need more than 2**31 blocks")
        if code == _HOST_MEMORY_ERROR:
            return DeviceError("the host is out of memory", is_memory=True)
        if self._is_out_of_memory(code):
            more = f" for {wanted_bytes / 2**20:,.1f} MiB more" if wanted_bytes else ""
            return DeviceError(f"{self.device.name} is out of memory{more}", is_memory=True)
        return DeviceError(f"{self.device.name} failed: {self._describe(code)}")

    @functools.cached_property
    def _runtime(self) -> ctypes.CDLL:
        parts = (
            "../abi.h",
            "device.h",
            "driver.h",
            *self._sources,
            "pool.c",
            "mirrors.c",
            "session.c",
        )
        source = "".join(Path(__file__).parent.joinpath(part).read_text() for part in parts)
        library = ctypes.CDLL(str(toolchain.build(source)))
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        library.tuner_use_api.argtypes, library.tuner_use_api.restype = (
            [pointer] * 2,
            ctypes.c_char_p,
        )
        library.tuner_expect.argtypes, library.tuner_expect.restype = [pointer], pointer
        library.tuner_take.argtypes = [pointer, number, pointer]
        library.tuner_give_back.argtypes, library.tuner_trim.argtypes = [pointer], [number]
        library.tuner_move.argtypes = [pointer, pointer, number, pointer, number, ctypes.c_int]
        number.in_dll(library, "tuner_most_kept_bytes").value = self.memory_bytes // _KEPT_SHARE
        if lacking := self._connect(library):
            raise DeviceError(f"the device's driver is too old: it has no {lacking.decode()}")
        return library

    _sources: tuple[str, ...]

    @abstractmethod
    def _connect(self, library: ctypes.CDLL) -> bytes | None:
        """Hands the API to the C half. Gives the name of a function that it lacks."""

    @abstractmethod
    def _load(self, source: str, names: Sequence[str]) -> Sequence[int]: ...

    @abstractmethod
    def _describe(self, code: int) -> str: ...

    @abstractmethod
    def _is_out_of_memory(self, code: int) -> bool: ...


def current(target: str) -> Driver:
    """Raises `DeviceError` if the target has no device."""
    with _opening:
        if target not in _opened:
            _opened[target] = importlib.import_module(f"{__package__}.{target}").open_driver()
        return _opened[target]


def chosen(names: Sequence[str], preferred: int = 0) -> int:
    """The position of the device that `TUNER_DEVICE` gives by number or by a part of its name."""
    if not (wanted := settings.device().lower()):
        return preferred
    for number, name in enumerate(names):
        if wanted == str(number) if wanted.isdigit() else wanted in name.lower():
            return number
    listed = ", ".join(f"{number} ({name})" for number, name in enumerate(names))
    raise DeviceError(f"TUNER_DEVICE={settings.device()} is none of the devices: {listed}")


def junk_kept_memory() -> None:
    for driver in _opened.values():
        driver.runtime.tuner_junk()
