"""Other libraries' CUDA arrays, through DLPack.

NumPy does the bookkeeping: a device's array is *described* by an ndarray whose address is the
device's. Such an ndarray is never read or written.
"""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

_CPU, _CUDA, _MANAGED = 1, 2, 13
_LEGACY_STREAM = 1
"""DLPack's and CUDA's name for the default stream."""

_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_device(value: object) -> bool:
    where = getattr(type(value), "__dlpack_device__", None)
    return (
        type(value) is not np.ndarray and where is not None and where(value)[0] in (_CUDA, _MANAGED)
    )


def library_of(tensor: Any) -> Any:
    """The module that has its `from_dlpack`."""
    modules = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(tensor).__mro__)
    found = next((module for module in modules if hasattr(module, "from_dlpack")), None)
    return found or tensor.__array_namespace__()


def stream_of(tensor: Any) -> int | None:
    """The stream that its library is working on, where that can be asked."""
    library = library_of(tensor)
    if library.__name__ == "torch":
        return library.cuda.current_stream(tensor.device).cuda_stream or _LEGACY_STREAM
    if library.__name__ == "cupy":
        return library.cuda.get_current_stream(tensor.device.id).ptr or _LEGACY_STREAM
    return None


def described(tensor: Any, stream: int) -> Array:
    """Work on the stream comes after whatever its library has begun on the tensor."""
    if getattr(tensor, "is_neg", bool)():
        raise BufferError("DLPack cannot describe a negated view: pass `tensor.resolve_neg()`")
    capsule = tensor.__dlpack__(stream=stream)
    _relabel(capsule, _CPU, 0)
    return np.from_dlpack(_Capsule(capsule, (_CPU, 0)))


def note_change(tensor: Any) -> None:
    """So that autograd notices, if it had saved the tensor."""
    if (library := library_of(tensor)).__name__ == "torch":
        library.autograd.graph.increment_version(tensor)


def exported(description: Array, like: Any, device: int) -> Any:
    """A tensor of the same library as `like`. It keeps the description alive."""
    capsule = description.__dlpack__()
    _relabel(capsule, _CUDA, device)
    return library_of(like).from_dlpack(_Capsule(capsule, (_CUDA, device)))


def at(address: int, like: Array, owner: object) -> Array:
    """The description of an array with the layout of `like`. It keeps `owner` alive."""
    interface = {**like.__array_interface__, "data": (address, False), "strides": like.strides}
    return np.asarray(_Memory(interface, owner))


@dataclass(frozen=True, slots=True)
class _Memory:
    __array_interface__: dict[str, Any]
    owner: object


@dataclass(frozen=True, slots=True)
class _Capsule:
    """All work on it is done, so no stream need wait."""

    capsule: object
    device: tuple[int, int]

    def __dlpack__(self, **options: object) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def _relabel(capsule: object, kind: int, number: int) -> None:
    """A `DLManagedTensor` begins with the pointer to its data, and then its device."""
    device = _pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    (ctypes.c_int32 * 2).from_address(device)[:] = [kind, number]
