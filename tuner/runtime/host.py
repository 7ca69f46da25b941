"""This machine: its processor, how many threads may run, and its vector maths library."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import platform
from pathlib import Path
from typing import Any

from tuner.runtime.identity import digest
from tuner.transforms.machine import Machine
from tuner.transforms.operations import MATHS

_NAMING = ("model name", "cpu family", "model", "CPU implementer", "CPU part")


@functools.cache
def _processor() -> dict[str, str]:
    """The first processor's entries in /proc/cpuinfo."""
    entries: dict[str, str] = {}
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if not line.strip():
                break
            key, _, value = line.partition(":")
            entries[key.strip()] = value.strip()
    return entries


def _features() -> list[str]:
    return (_processor().get("flags") or _processor().get("Features", "")).split()


def _caches() -> dict[str, Any]:
    sizes = {}
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            level, kind, size = (
                (cache / name).read_text().strip() for name in ("level", "type", "size")
            )
            if kind != "Instruction" and level in ("1", "2", "3"):
                sizes[f"l{level}"] = int(size[:-1]) << {"K": 10, "M": 20}[size[-1]]
    return sizes


def threads() -> int:
    """The cores that this process may use, within its container's quota."""
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, math.ceil(int(quota) / int(period)))
    return max(count, 1)


@functools.cache
def machine() -> Machine:
    features = _features()
    width = 64 if "avx512f" in features else 32 if "avx" in features else 16
    many = width == 64 or platform.machine() in ("aarch64", "arm64")
    name = " ".join(_processor()[key] for key in _NAMING if key in _processor())
    name = f"{platform.machine()} {name or platform.processor()}".strip()
    return Machine(name, width, 32 if many else 16, threads=threads(), **_caches())


@functools.cache
def processor_key() -> str:
    """Equal on two machines only if code compiled for one runs on the other."""
    return digest(machine().name, sorted(_features()), platform.system(), platform.libc_ver())


@functools.cache
def machine_key() -> str:
    """Equal on two machines only if a measurement on one stands for the other."""
    return digest(machine())


@functools.cache
def vector_functions() -> frozenset[str]:
    """The C maths functions that glibc has vector versions of."""
    try:
        library = ctypes.CDLL("libmvec.so.1")
    except OSError:
        return frozenset()
    isa = "b" if platform.machine() == "x86_64" else "n"
    return frozenset(
        name + suffix
        for name in MATHS.values()
        for suffix, lanes in (("", 2), ("f", 4))
        if any(hasattr(library, f"_ZGV{isa}N{lanes}{args}_{name}{suffix}") for args in ("v", "vv"))
    )
