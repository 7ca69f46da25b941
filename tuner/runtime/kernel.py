"""One compiled variant of a function, called with its flat inputs."""

from __future__ import annotations

import ctypes
import functools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tuner.runtime.bridge import bridge
from tuner.runtime.identity import resolve
from tuner.runtime.interface import NATIVE, NEW_GENERATOR, Interface, Read, Request
from tuner.runtime.results import Decoder

_REJECTED, _FIRST_CHECK = -1, -4
_COUNTS = (
    "inputs",
    "in_words",
    "out_words",
    "scratch",
    "results",
    "pointers",
    "regions",
    "blas",
    "pairs",
    "standing",
)


class Rejected(Exception):
    """A guard failed. Nothing has run."""


class Failed(Exception):
    """A check failed. If `untouched`, the inputs are as they were before the call."""

    def __init__(self, exception: str, message: str, untouched: bool) -> None:
        super().__init__(exception, message, untouched)
        self.exception, self.message, self.untouched = exception, message, untouched

    def __str__(self) -> str:
        return f"{self.exception}: {self.message}"


class _Plan(ctypes.Structure):
    """`plan` in bridge.c."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in _COUNTS),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("input", "pair", "request_words")),
        ("timings", ctypes.POINTER(ctypes.c_double)),
    )


def _integers(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * len(values))(*values)


def _input_entry(read: Read, written: bool) -> tuple[int, int, int]:
    if read.expect[0] in ("generator", "maker"):
        return ord("g"), 0, written
    dtype = np.dtype(read.expect[1])
    return ord("a" if read.expect[0] == "array" else dtype.kind), dtype.itemsize, written


def _input_words(read: Read) -> int:
    return 1 + 2 * read.expect[2] if read.expect[0] == "array" else int(read.expect[0] == "scalar")


def generator_states(inputs: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Each generator that the call may draw from, with its state."""
    given = (x.bit_generator for x in inputs if type(x) is np.random.Generator)
    return [(None, np.random.get_state(legacy=False)), *((bits, bits.state) for bits in given)]


def put_back_states(states: Sequence[tuple[Any, Any]]) -> None:
    for bits, state in states:
        np.random.set_state(state) if bits is None else setattr(bits, "state", state)


class _Routine:
    """Answers one request. In a loop its words often repeat, and are then decoded only once."""

    def __init__(self, request: Request) -> None:
        self._function = resolve(request.function)
        self.decoder = Decoder(request.form, borrowed=True)
        self._keeps = request.function == NEW_GENERATOR
        self._repeats = not self.decoder.depends_on_memory

    def answer(self, words: bytes, objects: list[Any], memo: dict[object, Any]) -> None:
        latest = memo.get(self)
        if not latest or words != latest[0] or not self._repeats:
            latest = memo[self] = (
                words,
                self.decoder.make(self.decoder.unpack(words, 8), objects, ()),
            )
        args, kwargs, outputs = latest[1]
        answer = self._function(*args, **kwargs)
        if self._keeps:
            objects.append(answer)
            answer = len(objects) - 1
        if len(outputs) == 1:
            self._deliver(outputs[0], answer)
        elif outputs:
            for output, value in zip(outputs, answer, strict=False):
                self._deliver(output, value)

    def _deliver(self, output: np.ndarray[Any, Any] | None, value: Any) -> None:
        if output is None:
            return
        if type(value) is np.ndarray:
            foreseen = value.shape == output.shape and value.dtype == output.dtype
        else:
            foreseen = not output.ndim
        assert foreseen, f"{self._function.__name__} gave another shape or dtype"
        output[...] = value


def _about(library: ctypes.CDLL) -> Any:
    return json.loads(
        ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library, "tuner_about")))
    )


def open_kernel(library: Path, interface: Interface) -> Kernel:
    """For any target. Raises `DeviceError` if it needs a device that cannot be had."""
    if "target" not in _about(ctypes.CDLL(str(library))):
        return Kernel(library, interface)
    from tuner.runtime.device.visits import DeviceKernel

    return DeviceKernel(library, interface)


class Kernel:
    def __init__(self, library: Path, interface: Interface) -> None:
        self._call = bridge().run
        self._library = ctypes.CDLL(str(library))
        about = self.about = _about(self._library)
        self._failures = about["failures"]
        restores = any(remedy == "restore" for _, _, remedy in self._failures)
        self._saved = interface.written if restores else ()
        self._saves_draws = restores and any(request.is_draw for request in interface.requests)
        self._results = [Decoder(form) for form in interface.results]
        self._requests = {k: _Routine(r) for k, r in enumerate(interface.requests) if r != NATIVE}
        sizes = [0] * len(interface.requests)
        for k, routine in self._requests.items():
            sizes[k] = 1 + routine.decoder.words
        self._timings = (ctypes.c_double * about["regions"])()
        inputs = interface.inputs
        entries = (_input_entry(read, k in interface.written) for k, read in enumerate(inputs))
        self._plan = _Plan(
            kernel=ctypes.cast(self._library.tuner_kernel, ctypes.c_void_p),
            inputs=len(inputs),
            in_words=sum(map(_input_words, inputs)),
            out_words=max((decoder.words for decoder in self._results), default=0),
            pairs=len(interface.disjoint),
            standing=about["parallel"] or about["blas"],
            input=_integers([field for entry in entries for field in entry]),
            pair=_integers([position for pair in interface.disjoint for position in pair]),
            request_words=_integers(sizes),
            timings=self._timings,
            **{name: about[name] for name in ("scratch", "results", "pointers", "regions", "blas")},
        )
        self._address = ctypes.addressof(self._plan)

    def __call__(self, inputs: Sequence[Any]) -> Any:
        """The inputs must have the types that the interface expects."""
        saved = [inputs[position].copy("K") for position in self._saved] if self._saved else ()
        states = generator_states(inputs) if self._saves_draws else ()
        given, on_request = tuple(inputs), None
        if self._requests:
            inputs = list(inputs)
            on_request = functools.partial(self._answer, inputs, {})
        status, words, *owners = self._call(self._address, given, on_request)
        if status >= 0:
            decoder = self._results[status]
            return decoder.make(decoder.unpack(words), inputs, owners)
        if status == _REJECTED:
            raise Rejected
        if status > _FIRST_CHECK:
            raise MemoryError("compiled code could not allocate a temporary array")
        exception, message, remedy = self._failures[_FIRST_CHECK - status]
        if remedy == "restore":
            for position, before in zip(self._saved, saved, strict=True):
                inputs[position][...] = before
            put_back_states(states)
        raise Failed(exception, message, untouched=remedy != "raise")

    def accepts(self, inputs: Sequence[Any]) -> bool:
        """Whether the guards hold. Nothing runs."""
        return bool(bridge().accepts(self._address, tuple(inputs)))

    def timings(self) -> list[float]:
        """Seconds in each region during the last call, if the code has timers."""
        return list(self._timings)

    def transfer_seconds(self) -> float:
        """Spent by the last call in moving arrays to and from a device."""
        return 0.0

    def _answer(self, objects: list[Any], memo: dict[object, Any], words: bytes) -> None:
        self._requests[int.from_bytes(words[:8], sys.byteorder)].answer(words, objects, memo)


def junk_scratch() -> None:
    """Fills the reused scratch memory, so that code that reads it unwritten shows."""
    bridge().junk_scratch()
    if drivers := sys.modules.get("tuner.runtime.device.drivers"):
        drivers.junk_kept_memory()
