"""Compiled variants of a function, and the cache that carries them from process to process."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tuner.db import DatabaseError, peek
from tuner.runtime import files, host, settings, targets, toolchain
from tuner.runtime.guards import fetcher
from tuner.runtime.identity import digest
from tuner.runtime.interface import Interface
from tuner.runtime.kernel import Kernel, open_kernel
from tuner.runtime.options import Options

_KEPT = 64
"""Variants of one function in the cache. The oldest go first."""


@dataclass(frozen=True, slots=True)
class Manifest:
    """All that is needed to run a variant without the compiler.

    `stamps` are those of the database's tunings of `program` when the recipes were chosen,
    after a search of `trials` trials.
    """

    interface: str
    source: str
    program: str
    stamps: tuple[str, ...]
    trials: int
    sizes: tuple[int, int]
    original_wins: bool
    explanation: str


class Variant:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.interface = Interface.from_json(manifest.interface)
        self.fetch = fetcher(self.interface.reads, manifest.sizes)

    @functools.cached_property
    def kernel(self) -> Kernel:
        return open_kernel(toolchain.build(self.manifest.source), self.interface)


def current_stamps(options: Options, program: str) -> tuple[str, ...]:
    """A database that cannot be read has no tunings. Choosing recipes warns of it."""
    # A function that a device does not suit stays on the CPU.
    devices = dict.fromkeys([targets.device_of(options.target), None])
    places = ((targets.key_of(one), options.math, targets.filed_under(one)) for one in devices)
    try:
        return tuple(
            stamp for place in places for stamp in peek.stamps(options.db, program, *place)
        )
    except DatabaseError:
        return ("unreadable",)


@functools.cache
def _own_version() -> str:
    """Changes with any file of this package, so that no variant outlives its compiler."""
    import tuner.transforms

    tops = dict.fromkeys(
        Path(package.__file__ or "").parent for package in (tuner, tuner.transforms)
    )
    found = (
        path for top in tops for kind in ("py", "c", "h") for path in sorted(top.rglob(f"*.{kind}"))
    )
    return digest(
        *((path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in found)
    )


class Shelf:
    """The cached variants of one function under one set of options."""

    def __init__(self, *identity: object) -> None:
        tools = settings.compiler(), settings.extra_flags(), np.__version__, __debug__
        key = digest(*identity, _own_version(), host.processor_key(), host.machine_key(), tools)
        self.folder = files.folder() / "variants" / key

    def _paths(self) -> list[Path]:
        """Newest first."""
        dated = []
        for path in self.folder.glob("[!.]*.json"):
            with contextlib.suppress(OSError):
                dated.append((path.stat().st_mtime_ns, path))
        return [path for _, path in sorted(dated, reverse=True)]

    def __iter__(self) -> Iterator[Manifest]:
        for path in self._paths():
            with contextlib.suppress(OSError, ValueError):
                text = path.read_text()
                if digest(text) == path.stem:
                    fields: dict[str, Any] = json.loads(text)
                    fields |= {key: tuple(fields[key]) for key in ("stamps", "sizes")}
                    yield Manifest(**fields)

    def add(self, manifest: Manifest) -> None:
        """A cache that cannot be written costs time, never the call."""
        text = json.dumps(asdict(manifest))
        with contextlib.suppress(OSError):
            files.write(self.folder / f"{digest(text)}.json", text.encode())
            for path in self._paths()[_KEPT:]:
                path.unlink()
