"""Builds and loads `bridge.c`, through which every kernel is called."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import platform
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tuner.runtime import quotas, toolchain
from tuner.runtime.interface import DTYPES

PARTS = ("abi.h", "heap.c", "draws.c", "team.c", "recycling.c", "bridge.c")

_LOADING = threading.Lock()
SPINS = 3000 if platform.machine() == "x86_64" else 100_000
"""About 0.1 ms. A spin is a pause instruction on x86, and a bare load elsewhere."""


class Bridge(NamedTuple):
    """See bridge.c."""

    run: Callable[[int, tuple[Any, ...], object], tuple[Any, ...]]
    address: Callable[[np.ndarray[Any, Any]], int]
    accepts: Callable[[int, tuple[Any, ...]], int]
    junk_scratch: Callable[[], None]
    library: ctypes.PyDLL


def bridge() -> Bridge:
    with _LOADING:
        return _load()


def _forget_lock() -> None:
    global _LOADING
    _LOADING = threading.Lock()


os.register_at_fork(after_in_child=_forget_lock)


def source() -> str:
    return "".join(Path(__file__).with_name(name).read_text() for name in PARTS)


@functools.cache
def _load() -> Bridge:
    path = toolchain.build(source())
    with _brief_spinning():
        library = ctypes.PyDLL(str(path))
    anything = ctypes.py_object
    library.tuner_start.argtypes = [ctypes.c_ssize_t, anything, anything, *[ctypes.c_int64] * 2]
    library.tuner_accepts.argtypes = [ctypes.c_void_p, anything]
    library.tuner_built_in.restype = anything
    dtypes = tuple(map(np.dtype, DTYPES))
    spins = 0 if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive" else SPINS
    library.tuner_start(object.__basicsize__, np.empty, dtypes, quotas.cores(), spins)
    library.tuner_use_handlers(anything(np._core._multiarray_umath._ARRAY_API))  # type: ignore[attr-defined]
    if blas := find_blas():
        library.tuner_use_blas((ctypes.c_void_p * 6)(*blas[0]), blas[1])
    built_in = library.tuner_built_in
    return Bridge(
        built_in(0), built_in(1), library.tuner_accepts, library.tuner_junk_scratch, library
    )


@contextlib.contextmanager
def _brief_spinning() -> Iterator[None]:
    """Has libgomp, if it is loaded now, wait about 0.1 ms for a thread before it sleeps.

    By default it spins for milliseconds. When another process holds one of the cores, every
    parallel loop then costs that much, and a time loop runs several times slower than serial code.
    """
    if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys():
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = str(SPINS)
    try:
        yield
    finally:
        del os.environ["GOMP_SPINCOUNT"]


def find_blas() -> tuple[list[int | None], bool] | None:
    """The routines of NumPy's own BLAS, and whether their integers have 64 bits.

    Without one, the bridge multiplies with plain loops.
    """
    numpy = ctypes.CDLL(np._core._multiarray_umath.__file__)  # type: ignore[attr-defined]

    def address(name: str) -> int | None:
        return (
            ctypes.cast(getattr(numpy, name), ctypes.c_void_p).value
            if hasattr(numpy, name)
            else None
        )

    for prefix, suffix in (("scipy_", "64_"), ("", "64_"), ("scipy_", ""), ("", "")):
        routines = [
            address(f"{prefix}cblas_{r}{suffix}") for r in ("sgemm", "dgemm", "sgemv", "dgemv")
        ]
        if all(routines):
            controls = [
                address(f"{prefix}openblas_{verb}_num_threads{suffix}") for verb in ("set", "get")
            ]
            return [*routines, *(controls if all(controls) else ())], bool(suffix)
    return None
