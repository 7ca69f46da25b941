"""Stands in for the compiler: all the code that there is has been compiled."""

from __future__ import annotations

import sys
from pathlib import Path

from tuner.runtime.identity import digest


def folder() -> Path:
    return Path(sys.modules[__name__.partition(".")[0]].__file__ or "").parent / "compiled"


def name_of(source: str) -> str:
    return f"{digest(source)}.so"


def build(source: str) -> Path:
    return folder() / name_of(source)
