"""What the tuner and its worker process say to each other."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from tuner.measure.packing import Packed

Status: TypeAlias = Literal["ok", "wrong", "crashed", "timeout", "out_of_memory", "compile_error"]


@dataclass(frozen=True, slots=True)
class Result:
    """How a candidate fared. Only one that is "ok" has times, each the least over the repeats."""

    status: Status
    detail: str = ""
    seconds: float = 0.0
    regions: tuple[float, ...] = ()
    repeats: int = 0
    spread: float = 0.0
    transfers: float = 0.0
    """The seconds in which arrays moved to and from a device. `regions` leave them out."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float
    """One run that takes longer is a timeout."""
    repeat_seconds: float = 0.04
    """Runs are repeated until they have taken this long, and twice at least ..."""
    hopeless_seconds: float = 1.0
    """... unless the first takes longer than this."""
    trusted: bool = False
    """Whether the code may take all the memory that it asks for."""
    checks: Literal["first and last", "first", "none"] = "first and last"
    """The runs whose outputs are compared with the expected ones."""


@dataclass(frozen=True, slots=True)
class Workload:
    """The inputs, and what every candidate must make of them."""

    interface: str
    math: str
    inputs: Packed
    written: tuple[int, ...]
    expected: Packed | None = None
    """The fields of each `Output`, one after another."""


@dataclass(frozen=True, slots=True)
class Request:
    """`time` and `time_regions` give a `Result`, `observe` outputs, and `noise` their slack."""

    action: Literal["time", "time_regions", "observe", "noise"]
    library: Path
    limits: Limits
