"""A call whose arguments are on the device.

Each gets a *shadow*: an ndarray of the same layout, on host memory that stays untouched unless the
host needs the elements. Compiled code takes the shadows, and its kernels the caller's own memory.
"""

from __future__ import annotations

import ctypes
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tuner.runtime import heap
from tuner.runtime.device import drivers, tensors
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.device.tensors import Array
from tuner.runtime.device.visits import DeviceKernel, Residence, Visit

_ALIGNMENT = 16


@dataclass(frozen=True, slots=True)
class _Stretch:
    """Bytes of the host that stand for the device's from `address` on, which `owner` keeps."""

    host: Array
    address: int
    owner: object


def tensors_in(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if type(value) is tuple:
            yield from tensors_in(value)
        elif tensors.is_on_device(value):
            yield value


class Loan:
    """`args` and `kwargs` are the call's, with shadows."""

    def __init__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        given = {id(tensor): tensor for tensor in tensors_in((*args, *kwargs.values()))}
        self._driver = drivers.current("cuda")
        for tensor in given.values():
            if (number := tensor.__dlpack_device__()[1]) != self._driver.index:
                raise DeviceError(
                    f"an argument is on device {number}, and kernels run on device "
                    f"{self._driver.index}: choose another with TUNER_DEVICE"
                )
        self._like = next(iter(given.values()))
        self._queue = tensors.stream_of(self._like) or self._driver.queue
        described = {key: tensors.described(one, self._queue) for key, one in given.items()}
        self._lent = _stretches([one for one in described.values() if one.size])
        self._kept: list[_Stretch] = []
        shadows = {key: self._shadow(one) for key, one in described.items()}
        self.args = _in_tuples(args, lambda value: shadows.get(id(value), value))
        self.kwargs = {
            name: _in_tuples(value, lambda one: shadows.get(id(one), one))
            for name, value in kwargs.items()
        }
        self._callers = {id(one): one for one in (*args, *kwargs.values())}
        self._callers |= {id(shadows[key]): tensor for key, tensor in given.items()}
        self._on_host: list[Array] = []
        self._exported: list[Array] = []
        """Kept, so that their ids stay theirs."""
        self._is_filled = False

    def fill(self) -> None:
        """Gives the shadows their elements."""
        for stretch in () if self._is_filled else self._lent:
            self._move(stretch.address, stretch.host, is_upload=False)
        self._is_filled = True

    def run(self, kernel: DeviceKernel, inputs: Sequence[Any]) -> Any:
        arrays = (one for one in inputs if type(one) is np.ndarray)
        self._on_host = [one for one in arrays if self._callers.get(id(one), one) is one]
        for position in kernel.written:
            if tensors.is_on_device(tensor := self._callers.get(id(inputs[position]))):
                tensors.note_change(tensor)
        lent = (Residence * len(self._lent))(
            *(Residence(*byte_bounds(one.host), one.address) for one in self._lent)
        )
        kept = (Residence * (kernel.about["results"] + 1))()
        visit = Visit(self._queue, len(lent), lent, kernel.reads_results, kept=kept)
        self._is_filled = False
        try:
            result = kernel.visit(inputs, visit)
        finally:
            for one in kept[: visit.kept_count]:
                host = np.ndarray(
                    one.high - one.low, np.uint8, heap.ALL_MEMORY, one.low - heap.LOWEST
                )
                self._kept.append(_Stretch(host, one.memory + one.offset, self._owner(one.owner)))
        return self._returned(result)

    def run_on_host(self, function: Callable[..., Any]) -> Any:
        """For a call whose check has failed. What it writes goes back, even if it then raises."""
        self.fill()
        before = [stretch.host.copy() for stretch in self._lent]
        try:
            result = function(*self.args, **self.kwargs)
        finally:
            for stretch, old in zip(self._lent, before, strict=True):
                if not np.array_equal(stretch.host, old):
                    self._move(stretch.address, stretch.host, is_upload=True)
        return self._returned(result)

    def _shadow(self, description: Array) -> Array:
        for stretch in self._lent if description.size else ():
            if 0 <= (offset := description.ctypes.data - stretch.address) < len(stretch.host):
                layout = description.shape, description.dtype
                return np.ndarray(*layout, stretch.host, offset, description.strides)
        return np.empty(description.shape, description.dtype)

    def _returned(self, result: Any) -> Any:
        def tensor(value: Any) -> Any:
            if not any(np.may_share_memory(value, array) for array in self._on_host):
                self._exported.append(value)
                description = self._description(value)
                self._callers[id(value)] = tensors.exported(
                    description, self._like, self._driver.index
                )
            return self._callers.get(id(value), value)

        return _in_result(result, tensor, self._callers)

    def _description(self, array: Array) -> Array:
        for stretch in (*self._kept, *self._lent):
            offset = array.ctypes.data - stretch.host.ctypes.data
            if array.size and 0 <= offset < len(stretch.host) and self._allows(array, stretch):
                return tensors.at(stretch.address + offset, array, stretch.owner)
        packed, block = np.array(array, order="C"), ctypes.c_void_p()
        if code := self._driver.runtime.tuner_take(
            self._queue, packed.nbytes or 1, ctypes.byref(block)
        ):
            raise self._driver.error(code, packed.nbytes)
        assert block.value
        owner, address = self._owner(block.value), (ctypes.c_int64 * 2).from_address(block.value)[1]
        self._move(address, packed, is_upload=True)
        return tensors.at(address, packed, owner)

    def _allows(self, array: Array, stretch: _Stretch) -> bool:
        """torch has no negative strides, so the host gets such elements, to make a copy of."""
        if min(array.strides, default=0) >= 0 or tensors.library_of(self._like).__name__ != "torch":
            return True
        self._move(stretch.address, stretch.host, is_upload=False)
        return False

    def _owner(self, block: int) -> object:
        """Gives the block back to the pool when it goes."""
        owner, driver = _Owner(), self._driver
        finalizer = weakref.finalize(
            owner, lambda: driver.is_own() and driver.runtime.tuner_give_back(block)
        )
        finalizer.atexit = False
        return owner

    def _move(self, address: int, host: Array, is_upload: bool) -> None:
        move = self._driver.runtime.tuner_move
        if host.size and (
            code := move(self._queue, address, 0, host.ctypes.data, host.nbytes, is_upload)
        ):
            raise self._driver.error(code)


class _Owner:
    pass


def _stretches(descriptions: Sequence[Array]) -> list[_Stretch]:
    """Arrays that overlap on the device do so on the host too, with the same alignment."""
    spans: list[list[int]] = []
    for low, high in sorted(map(byte_bounds, descriptions)):
        if spans and low < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    found = []
    for low, high in spans:
        memory = np.empty(high - low + _ALIGNMENT, np.uint8)
        start = (low - memory.ctypes.data) % _ALIGNMENT
        found.append(_Stretch(memory[start : start + high - low], low, descriptions))
    return found


def _in_tuples(value: Any, change: Callable[[Any], Any]) -> Any:
    return (
        tuple(_in_tuples(item, change) for item in value) if type(value) is tuple else change(value)
    )


def _in_result(value: Any, change: Callable[[Any], Any], known: dict[int, Any]) -> Any:
    """Changes a result's lists, dicts and objects in place. `known` is what each has become."""
    if id(value) in known and type(value) is not tuple:
        return known[id(value)]
    if isinstance(value, tuple):
        items = [_in_result(item, change, known) for item in value]
        return getattr(value, "_make", tuple)(items)
    if type(value) is np.ndarray:
        return change(value)
    known[id(value)] = value
    if isinstance(value, list | deque | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            value[key] = _in_result(value[key], change, known)
    elif not callable(value) and not isinstance(value, ModuleType):
        for name in (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())):
            if (new := _in_result(old := getattr(value, name, None), change, known)) is not old:
                object.__setattr__(value, name, new)
    return value
