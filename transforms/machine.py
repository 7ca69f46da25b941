"""What steps and embeddings know about the processor."""

from __future__ import annotations

from dataclasses import dataclass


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
