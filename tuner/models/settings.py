"""The options of a model's compilation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from tuner.runtime import project
from tuner.runtime.options import Options

_NAMES = ("db", "target", "math", "trials", "strict", "freeze", "backward")


@dataclass(frozen=True, slots=True)
class Settings:
    """`jit`'s options, and those that only models have."""

    options: Options
    freeze: bool = False
    backward: Literal["auto", "own", "torch"] = "auto"
    budget: float | None = None
    """Seconds after which the search for one region ends early."""

    def for_device(self, kind: str) -> Options:
        """For compiling without a search. Tensors on a GPU stay there, whatever the target."""
        target = "cuda" if kind == "cuda" else self.options.target
        return replace(self.options, target=target, trials=0, strict=True)


def parse(given: Mapping[str, Any]) -> Settings:
    """What is left out comes from the project around the working folder."""
    if unknown := [name for name in given if name not in _NAMES]:
        raise TypeError(f"there is no option {unknown[0]!r}; there are {', '.join(_NAMES)}")
    usual = project.around(".")
    options = Options(
        usual.database(given.get("db")),
        given.get("target") or usual.target,
        given.get("math") or usual.math or "safe",
        given.get("trials", 0),
        bool(given.get("strict")),
    )
    if (backward := given.get("backward", "auto")) not in ("auto", "own", "torch"):
        raise ValueError(f'backward must be "auto", "own" or "torch", not {backward!r}')
    return Settings(options, bool(given.get("freeze")), backward)
