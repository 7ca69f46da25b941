"""Finds the C functions and states with which `draws.c` takes single random numbers."""

from __future__ import annotations

import ctypes
import functools
import threading
from typing import Any

import numpy as np

from tuner.runtime.bridge import bridge

SIGNATURES = ("real", "count", "bounded", "masked")
_LEGACY = {"tuner_legacy_normal": "normal", "tuner_legacy_exponential": "exponential"}
_WORD = ctypes.sizeof(ctypes.c_void_p)


def locate(generator: np.random.Generator | None, symbol: str, private: bool) -> tuple[int, int]:
    """The addresses of a state and a function, or zeros if Python must draw. None is the global.

    NumPy's lock is not taken, so no other thread may be able to reach the generator.
    """
    function = _function(symbol)
    if not function or not (private or threading.active_count() == 1):
        return 0, 0
    if generator is not None:
        return generator.bit_generator.ctypes.bit_generator.value or 0, function
    legacy = np.random.mtrand._rand
    if symbol in _LEGACY:
        return _legacy_state(legacy), function
    return legacy._bit_generator.ctypes.bit_generator.value or 0, function


@functools.cache
def _function(symbol: str) -> int:
    if symbol in _LEGACY:
        found = getattr(bridge().library, symbol)
        agrees = _agrees(found, _LEGACY[symbol])
    else:
        found = getattr(ctypes.CDLL(np.random._generator.__file__), symbol, None)
        agrees = found is not None
    return (ctypes.cast(found, ctypes.c_void_p).value or 0) if agrees else 0


def _legacy_state(legacy: np.random.RandomState) -> int:
    """Where `legacy_generator` is: it points to the object's own copy of its bit generator."""
    start, size = id(legacy), type(legacy).__basicsize__
    words = (ctypes.c_size_t * (size // _WORD)).from_address(start)
    inward = [k for k, word in enumerate(words) if start <= word < start + size]
    return start + _WORD * inward[0] if len(inward) == 1 else 0


def _agrees(function: Any, name: str) -> bool:
    """Whether it gives this NumPy's numbers, and leaves its state, bit for bit."""
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    if not (state := _legacy_state(ours)):
        return False
    parameters = (0.3, 1.7) if name == "normal" else (1.7,)
    function.restype = ctypes.c_double
    function.argtypes = [ctypes.c_void_p, *(ctypes.c_double for _ in parameters)]
    drawn = [function(state, *parameters) for _ in range(201)]
    expected = getattr(theirs, name)(*parameters, len(drawn)).tolist()
    return bool(drawn == expected and ours.normal() == theirs.normal())
