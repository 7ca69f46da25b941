"""The environment variables that the package reads, other than the database's."""

from __future__ import annotations

import os
from pathlib import Path


def cache_folder() -> Path:
    """`TUNER_CACHE`: where compiled code is kept. It is private, and safe to delete."""
    if chosen := os.environ.get("TUNER_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("kindred-tuner")


def compiler() -> str | None:
    """`TUNER_CC`, else `CC`: the command that compiles C."""
    return os.environ.get("TUNER_CC") or os.environ.get("CC") or None


def extra_flags() -> str:
    """`TUNER_CFLAGS`: further options for it, such as `-fsanitize=address`."""
    return os.environ.get("TUNER_CFLAGS", "")


def dump_folder() -> Path | None:
    """`TUNER_DUMP`: a folder that gets each stage of each compilation, as text."""
    return Path(chosen) if (chosen := os.environ.get("TUNER_DUMP")) else None


def device() -> str:
    """`TUNER_DEVICE`: the number of the device to use, or a part of its name."""
    return os.environ.get("TUNER_DEVICE", "").strip()
