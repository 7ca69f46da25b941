"""This machine: its processor and its vector maths library."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import platform
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.runtime import quotas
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


@functools.cache
def machine() -> Machine:
    features = _features()
    width = 64 if "avx512f" in features else 32 if "avx" in features else 16
    many = width == 64 or platform.machine() in ("aarch64", "arm64")
    name = " ".join(_processor()[key] for key in _NAMING if key in _processor())
    name = f"{platform.machine()} {name or platform.processor()}".strip()
    return Machine(name, width, 32 if many else 16, threads=quotas.threads(), **_caches())


@functools.cache
def processor_key() -> str:
    """Equal on two machines only if code compiled for one runs on the other."""
    return digest(machine().name, sorted(_features()), platform.system(), platform.libc_ver())


@functools.cache
def machine_key() -> str:
    """Equal on two machines only if a measurement on one stands for the other."""
    return digest(machine())


def kindred_keys() -> Iterator[str]:
    """This machine's key, then those that it has under other limits on threads, best first.

    What was tuned for more threads serves fewer. What was tuned for one says nothing of several.
    """
    yield machine_key()
    own = machine().threads
    for threads in (*range(own + 1, (os.cpu_count() or 1) + 1), *range(own - 1, 1, -1)):
        yield digest(replace(machine(), threads=threads))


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
