"""Which functions have tuned code, kept in the private cache for `tune run` and `tune export`."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from tuner.partial.driver import Splitter, Stretch
from tuner.runtime import files
from tuner.runtime.identity import code_digest, digest
from tuner.runtime.options import Options
from tuner.unedited.launching import Exchange


def _place(path: str) -> Path:
    return files.folder() / "marks" / f"{digest(os.path.realpath(path))}.json"


@dataclass(frozen=True, slots=True)
class Mark:
    """How a function was tuned. Without `stretches`, all of it that can be is compiled.

    `pieces` has the stretches that were tuned, each with the digest of its own code.
    """

    options: Options
    stretches: Sequence[Stretch] | None = None
    pieces: Sequence[tuple[Stretch, str]] = ()


def key_of(code: CodeType) -> str:
    """Two functions with one body may differ in how they are to be compiled."""
    return f"{code_digest(code)} {code.co_qualname}"


def _entries(path: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_place(path).read_text()))
    return {}


def marks_of(path: str) -> dict[str, Mark]:
    """Those of a file's functions, by `key_of`."""
    found = {}
    for code, entry in _entries(path).items():
        with contextlib.suppress(LookupError, ValueError, TypeError):
            found[code] = Mark(
                Options(entry["db"], entry["target"], entry["math"]),
                entry["stretches"] and [(start, end) for start, end in entry["stretches"]],
                [((start, end), own) for (start, end), own in entry.get("pieces", ())],
            )
    return found


def mark(path: str, key: str, how: Mark) -> None:
    options = how.options
    entry = {
        "stretches": None if how.stretches is None else sorted(how.stretches),
        "pieces": sorted(how.pieces),
        "math": options.math,
        "target": options.target,
        "db": options.db and os.fspath(options.db),
    }
    files.write(_place(path), json.dumps(_entries(path) | {key: entry}).encode())


def choose(path: str) -> Exchange | None:
    """An edited function has another digest, and so runs as written."""
    marked = marks_of(path)

    def exchange(function: FunctionType) -> CodeType | None:
        how = marked.get(key_of(function.__code__))
        if how is None or how.stretches == []:
            return None
        splitter = Splitter(how.options, helpers=how.stretches is None)
        driver = splitter.driver(function, how.stretches)
        return driver.code if driver else None

    return exchange if marked else None
