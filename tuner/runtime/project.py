"""The `[tool.tuner]` table of the user's pyproject.toml."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from types import FunctionType
from typing import Any, Literal

from tuner.runtime.options import TARGETS, Options

_INSTALLED = frozenset({"site-packages", "dist-packages"})


class SettingsError(ValueError):
    """A setting that cannot be used, with its file."""


@dataclass(frozen=True, slots=True)
class Project:
    """`db` is a URL or an absolute path. The patterns of `exclude` start from the file's folder."""

    file: Path | None = None
    db: str | None = None
    target: str = "cpu"
    math: Literal["exact", "safe", "fast"] | None = None
    trials: int | None = None
    budget: float | None = None
    exclude: tuple[str, ...] = ()

    def database(self, given: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
        """An option comes first, and then `$TUNER_DB`."""
        return given or (None if os.environ.get("TUNER_DB") else self.db)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value) and "\0" not in value


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "db": (_is_text, "a path or a URL"),
    "target": (lambda x: x in TARGETS, '"cpu", "cuda" or "opencl"'),
    "math": (lambda x: x in ("exact", "safe", "fast"), '"exact", "safe" or "fast"'),
    "trials": (lambda x: type(x) is int and x >= 0, "a whole number, 0 or more"),
    "budget": (lambda x: type(x) in (int, float) and 0 <= x < math.inf, "seconds, 0 or more"),
    "exclude": (lambda x: type(x) is list and all(map(_is_text, x)), "a list of patterns"),
}


def around(path: str | os.PathLike[str]) -> Project:
    """The settings of the nearest project, at or above a file or folder, that has any.

    An installed library has none, though its environment may lie inside a project.
    """
    place = Path(os.path.abspath(path))
    if _INSTALLED.isdisjoint(place.parts):
        for folder in (place, *place.parents):
            try:
                content = (folder / "pyproject.toml").read_bytes()
            except (OSError, ValueError):
                continue
            if b"tuner" in content and (found := _parsed(folder / "pyproject.toml", content)):
                return found
    return Project()


def options_for(
    db: str | os.PathLike[str] | None,
    target: str | None,
    math: Literal["exact", "safe", "fast"] | None,
    trials: int,
    strict: bool,
) -> Callable[[FunctionType], Options]:
    """Checks the options now. What is None then comes from a function's project."""
    given = Options(
        db, "cpu" if target is None else target, "safe" if math is None else math, trials, strict
    )

    def completed(function: FunctionType) -> Options:
        usual = around(function.__code__.co_filename)
        chosen = target or usual.target
        return replace(
            given, db=usual.database(db), target=chosen, math=math or usual.math or "safe"
        )

    return completed


@functools.lru_cache(maxsize=16)
def _parsed(file: Path, content: bytes) -> Project | None:
    import tomllib

    try:
        # Comments may be in any encoding.
        tools = tomllib.loads(content.decode("utf-8-sig", "surrogateescape")).get("tool")
    except tomllib.TOMLDecodeError as error:
        if b"tool.tuner" not in content:
            return None
        raise SettingsError(f"{file}: {error}") from None
    if not isinstance(tools, dict) or (table := tools.get("tuner")) is None:
        return None
    if not isinstance(table, dict):
        raise SettingsError(f"{file}: tool.tuner must be a table")
    for name, value in table.items():
        if name not in _RULES:
            known = ", ".join(_RULES)
            raise SettingsError(f"{file}: [tool.tuner] has no setting {name!r}; it has {known}")
        if not _RULES[name][0](value):
            wanted = _RULES[name][1]
            raise SettingsError(f"{file}: [tool.tuner] {name} must be {wanted}, not {value!r}")
    if "db" in table and "://" not in table["db"]:
        table["db"] = str(file.parent / os.path.expanduser(table["db"]))
    table["exclude"] = tuple(table.get("exclude", ()))
    return Project(file, **table)
