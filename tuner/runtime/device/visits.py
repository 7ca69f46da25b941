"""A compiled variant that launches kernels, and what each of its calls cost."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tuner.runtime.device import drivers
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.interface import Interface
from tuner.runtime.kernel import Kernel, generator_states, put_back_states


class Residence(ctypes.Structure):
    """`residence` in mirrors.c."""

    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("low", "high", "memory", "offset", "owner")
    )


class Visit(ctypes.Structure):
    """`visit` in mirrors.c."""

    _fields_ = (
        ("queue", ctypes.c_void_p),
        ("lent_count", ctypes.c_int64),
        ("lent", ctypes.POINTER(Residence)),
        ("wants_host", ctypes.c_int64),
        ("is_shared", ctypes.c_int64),
        ("kept", ctypes.POINTER(Residence)),
        *((name, ctypes.c_int64) for name in ("kept_count", "error", "wanted_bytes", "is_spoilt")),
        *((name, ctypes.c_int64) for name in ("launches", "uploaded", "downloaded")),
        ("moving_seconds", ctypes.c_double),
    )


class DeviceKernel(Kernel):
    """`latest` is the visit of the latest call. Unless `may_share`, no one else has the inputs."""

    may_share = True

    def __init__(self, library: Path, interface: Interface) -> None:
        super().__init__(library, interface)
        self._saved = ()  # The C half puts the arguments back, and copies them only if it must.
        self.written = interface.written
        self._draws = any(request.is_draw for request in interface.requests)
        self._is_irrevocable = any(request.is_irrevocable for request in interface.requests)
        self.driver, names = drivers.current(self.about["target"]), self.about["kernels"]
        self._runtime = self.driver.runtime
        source = ctypes.string_at(_address(self._library, "tuner_device_source")).decode()
        table = (ctypes.c_void_p * len(names)).in_dll(self._library, "tuner_kernels")
        table[:] = list(self.driver.kernels(source, names))
        api = _address(self._runtime, "tuner_device")
        ctypes.c_void_p.in_dll(self._library, "tuner_device").value = api
        self.latest = Visit()

    @property
    def reads_results(self) -> bool:
        """Whether Python needs the elements of what is returned, as it does to make a list."""
        return any(decoder.depends_on_memory for decoder in self._results)

    def __call__(self, inputs: Sequence[Any]) -> Any:
        return self.visit(inputs, Visit(self.driver.queue, wants_host=True))

    def visit(self, inputs: Sequence[Any], visit: Visit) -> Any:
        self.driver.require_own_process()
        visit.is_shared = self.may_share and _is_shared([inputs[k] for k in self.written])
        states = generator_states(inputs) if self._draws else ()
        self.latest, before = visit, self._runtime.tuner_expect(ctypes.addressof(visit))
        try:
            return super().__call__(inputs)
        except MemoryError:
            if not visit.error:
                raise
        finally:
            self._runtime.tuner_expect(before)
        error = self.driver.error(visit.error, visit.wanted_bytes)
        if error.is_memory:
            self._runtime.tuner_trim(0)  # OpenCL may say so only when the memory is first used.
        if visit.is_spoilt or self._is_irrevocable:
            raise DeviceError(f"{error}, after the call had taken effect", error.is_memory, False)
        put_back_states(states)
        raise error

    def transfer_seconds(self) -> float:
        return float(self.latest.moving_seconds)


def _is_shared(arrays: Sequence[Any]) -> bool:
    """Whether another thread or process could be writing to other parts of them."""
    owners = (
        array if array.base is None else array.base for array in arrays if type(array) is np.ndarray
    )
    is_private = all(isinstance(owner, np.ndarray) and owner.flags.owndata for owner in owners)
    return not is_private or len(sys._current_frames()) > 1


def _address(library: ctypes.CDLL, name: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(library, name))
