"""What steps and embeddings know about the processor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from tuner.transforms.expr import ITEMSIZE, DType, is_complex


@dataclass(frozen=True, slots=True)
class Device:
    """A GPU, with its limits for one block. `arch` is CUDA's, such as `sm_90`."""

    target: Literal["cuda", "opencl"]
    name: str = "generic"
    arch: str = ""
    is_gpu: bool = True
    units: int = 108
    warp: int = 32
    most_threads: int = 1024
    shared_bytes: int = 48 << 10
    registers: int = 64 << 10
    has_float64: bool = True
    has_blas: bool = False


def has_atomics(accumulate: str, dtype: DType) -> bool:
    """Whether many threads can accumulate into one element. Complex parts are updated apart."""
    return accumulate in ("sum", "add") if is_complex(dtype) else ITEMSIZE[dtype] >= 4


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
