"""Which functions have tuned code, kept in the private cache for `tune run` to find."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Collection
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


def _read(path: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(_place(path).read_text()))
    return {}


def mark(path: str, code: str, stretches: Collection[Stretch] | None, options: Options) -> None:
    """`code` is a function's digest. Without `stretches`, all that can be is compiled."""
    entry = {
        "stretches": None if stretches is None else sorted(stretches),
        "math": options.math,
        "target": options.target,
        "db": options.db and os.fspath(options.db),
    }
    files.write(_place(path), json.dumps(_read(path) | {code: entry}).encode())


def choose(path: str) -> Exchange | None:
    """An edited function has another digest, and so runs as written."""
    marked = _read(path)

    def exchange(function: FunctionType) -> CodeType | None:
        entry = marked.get(code_digest(function.__code__))
        if entry is None or entry["stretches"] == []:
            return None
        stretches = entry["stretches"]
        options = Options(entry["db"], entry.get("target", "cpu"), entry["math"])
        splitter = Splitter(options, helpers=stretches is None)
        driver = splitter.driver(function, stretches and list(map(tuple, stretches)))
        return driver.code if driver else None

    return exchange if marked else None
