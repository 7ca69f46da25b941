"""Compiling for other machines: those that have the instructions that the code was tuned with."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tuner.export.standalone.selection import features
from tuner.export.standalone.toolchain import name_of
from tuner.runtime import bridge, host, toolchain

_X86 = {
    **{name: name.lower() for name in ("SSE3", "SSSE3", "POPCNT", "AVX", "F16C", "AVX2")},
    "SSE41": "sse4.1",
    "SSE42": "sse4.2",
    "FMA3": "fma",
    **{f"AVX512{part}": f"avx512{part.lower()}" for part in ("F", "CD", "BW", "DQ", "VL")},
}
"""NumPy's names for the extensions that matter to generated code, and the compiler's."""


class _Symbol(ctypes.Structure):
    """`Dl_info`."""

    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def needs() -> list[str]:
    """What a processor must have, in NumPy's names."""
    if toolchain.is_x86():
        return [name for name in _X86 if name in features()]
    return ["ASIMD"] if platform.machine() in ("aarch64", "arm64") else sorted(features())


def processor_flags() -> list[str]:
    """`-march=native` would let in extensions that nothing checks for."""
    if toolchain.is_x86():
        return ["-march=x86-64", "-mtune=native", *(f"-m{_X86[name]}" for name in needs())]
    return ["-march=armv8-a", "-mtune=native"] if needs() == ["ASIMD"] else ["-mcpu=native"]


def libraries(sources: Collection[str]) -> dict[str, bytes]:
    """By name: one for each source, the bridge, and the OpenMP runtime that they load."""

    def compiled(source: str) -> tuple[str, bytes]:
        code, _ = toolchain.compiled(source, "-Wl,-rpath,$ORIGIN", processor=processor_flags())
        return name_of(source), code

    with ThreadPoolExecutor(host.machine().threads) as pool:
        found = dict(pool.map(compiled, {bridge.source(), *sources}))
    if runtime := _openmp_runtime():
        found[runtime.name] = runtime.read_bytes()
    return found


def _openmp_runtime() -> Path | None:
    """A machine without a compiler often has none."""
    function, symbol = getattr(bridge.bridge().library, "omp_get_max_threads", None), _Symbol()
    if function is None or not ctypes.CDLL(None).dladdr(function, ctypes.byref(symbol)):
        return None
    return Path(os.fsdecode(symbol.file))
