"""The cache that carries a function's variants from process to process."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from tuner.db import DatabaseError, peek
from tuner.runtime import files, host, settings, targets
from tuner.runtime.identity import digest
from tuner.runtime.options import Options
from tuner.runtime.variants import Manifest

UNREADABLE = ("unreadable",)
"""The stamps of a database that cannot be read. Choosing recipes warns of it."""

_KEPT = 64
"""Variants of one function in the cache. The oldest go first."""


def current_stamps(options: Options, program: str) -> tuple[str, ...]:
    stamps: tuple[str, ...] = ()
    # A function that a device does not suit stays on the CPU.
    for device in dict.fromkeys([targets.device_of(options.target), None]):
        try:
            found = peek.stamps(options.db, program, options.math, targets.filed_under(device))
        except DatabaseError:
            return UNREADABLE
        stamps += found.get(targets.serving(found, device) or "", ())
    return stamps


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
    """The cached variants, under one set of options, of the function whose code has this digest."""

    def __init__(self, code: str, options: Options) -> None:
        self._options = options
        device = targets.device_of(options.target)
        placing = device and (device, options.strict, options.resident)
        processor = host.processor_key(), replace(host.machine(), threads=0)
        tools = settings.compiler(), settings.extra_flags(), np.__version__, __debug__
        key = digest(
            code, options.math, options.derivative, placing, _own_version(), processor, tools
        )
        self.folder = files.folder() / "variants" / key

    def current(self) -> Iterator[Manifest]:
        """Those whose recipes would be chosen again now, newest first."""
        stamps = functools.cache(functools.partial(current_stamps, self._options))
        for manifest in filter(None, map(read, self._paths())):
            suits = manifest.stamps or manifest.threads == host.machine().threads
            suits = suits and (manifest.peak is None or manifest.threads == host.machine().threads)
            searched = manifest.trials >= self._options.trials
            if suits and searched and manifest.stamps == stamps(manifest.program):
                yield manifest

    def add(self, manifest: Manifest) -> None:
        """A cache that cannot be written costs time, never the call."""
        text = manifest.to_json()
        with contextlib.suppress(OSError):
            files.write(self.folder / f"{digest(text)}.json", text.encode())
            for path in self._paths()[_KEPT:]:
                path.unlink()

    def _paths(self) -> list[Path]:
        dated = []
        for path in self.folder.glob("[!.]*.json"):
            with contextlib.suppress(OSError):
                dated.append((path.stat().st_mtime_ns, path))
        return [path for _, path in sorted(dated, reverse=True)]


def read(path: Path) -> Manifest | None:
    """None for a file that is damaged, or that another version wrote."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        if digest(text := path.read_text()) == path.stem:
            return Manifest.from_json(text)
    return None
