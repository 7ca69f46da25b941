"""What steps and embeddings know about the processor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Device:
    """A GPU and its limits. `arch` is CUDA's, such as `sm_90`.

    Threads and shared memory are those of one block. `scratch_bytes` is what a nest may take for
    the arrays of all the iterations that run at once.
    """

    target: Literal["cuda", "opencl"]
    name: str = "generic"
    arch: str = ""
    is_gpu: bool = True
    units: int = 108
    most_threads: int = 1024
    shared_bytes: int = 48 << 10
    argument_bytes: int = 4096
    scratch_bytes: int = 1 << 30
    has_float64: bool = True
    has_wide_atomics: bool = True
    has_blas: bool = False


@dataclass(frozen=True, slots=True)
class Machine:
    """A processor. Cache sizes are bytes; `l1` and `l2` are per core."""

    name: str = "generic"
    vector_bytes: int = 32
    vector_registers: int = 16
    l1: int = 32 << 10
    l2: int = 512 << 10
    l3: int = 16 << 20
    threads: int = 2
    device: Device | None = None
