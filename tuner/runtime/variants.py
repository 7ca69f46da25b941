"""Compiled variants of a function."""

from __future__ import annotations

import functools
import json
from dataclasses import asdict, dataclass
from typing import Any

from tuner.runtime import toolchain
from tuner.runtime.guards import fetcher
from tuner.runtime.interface import Interface
from tuner.runtime.kernel import Kernel, open_kernel


@dataclass(frozen=True, slots=True)
class Manifest:
    """All that is needed to run a variant without the compiler.

    `stamps` are those of the database's tunings of `program` when the recipes were chosen,
    after a search of `trials` trials. `threads` is how many the recipes were chosen for.
    A gradient has a `peak` in bytes, a `formula` for that of other calls, and may have `doubts`.
    """

    interface: str
    source: str
    program: str
    stamps: tuple[str, ...]
    trials: int
    sizes: tuple[int, int]
    original_wins: bool
    explanation: str
    threads: int
    peak: int | None = None
    formula: Any = None
    doubts: tuple[str, ...] = ()

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(text: str) -> Manifest:
        fields: dict[str, Any] = json.loads(text)
        fields |= {key: tuple(fields[key]) for key in ("stamps", "sizes", "doubts")}
        return Manifest(**fields)


class Variant:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.interface = Interface.from_json(manifest.interface)
        self.fetch = fetcher(self.interface.reads, manifest.sizes)

    @functools.cached_property
    def kernel(self) -> Kernel:
        return open_kernel(toolchain.build(self.manifest.source), self.interface)
