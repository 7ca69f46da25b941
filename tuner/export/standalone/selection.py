"""Finds the exported variant that accepts a call. With none, the original runs."""

from __future__ import annotations

import functools
import json
import logging
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np

from tuner.export.standalone import toolchain
from tuner.runtime.identity import code_digest
from tuner.runtime.options import Options
from tuner.runtime.variants import Manifest, Variant

_log = logging.getLogger(__name__)


@functools.cache
def contents() -> Any:
    """`needs`: features of the processor. `stretches`: the tuned ones, by code and math."""
    return json.loads((toolchain.folder() / "contents.json").read_text())


def features() -> set[str]:
    """Those that NumPy has found in the processor, and that the system lets programs use."""
    found = getattr(np._core._multiarray_umath, "__cpu_features__", {})  # type: ignore[attr-defined]
    return {name for name, present in found.items() if present}


class Selector:
    """`latest` is the variant that the latest call used, or why there was none."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        self._function, self._math = function, options.math
        self.variants: list[Variant] = []
        self.latest: Variant | str = "It has not been called yet."

    def obtain(
        self,
        values: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        afresh: bool = False,
    ) -> list[Variant]:
        exported, otherwise = self._exported
        for variant in exported:
            inputs = variant.fetch(self._function, values)
            if inputs is not None and variant.kernel.accepts(inputs):
                self.variants, self.latest = list(dict.fromkeys([variant, *self.variants])), variant
                return [variant]
        self.latest = f"runs as written: {otherwise}."
        return []

    @functools.cached_property
    def _exported(self) -> tuple[list[Variant], str]:
        """The variants, and why a call that none of them takes runs as written."""
        try:
            if lacking := sorted(set(contents()["needs"]) - features()):
                raise OSError(f"this processor lacks {', '.join(lacking)}")
            pattern = f"{code_digest(self._function.__code__)}.{self._math}.*.json"
            paths = sorted(toolchain.folder().glob(pattern))
            variants = [Variant(Manifest.from_json(path.read_text())) for path in paths]
            loaded = [variant for variant in variants if variant.kernel]
        except (OSError, ValueError) as error:
            _log.info("%s runs as written: %s", self._function.__qualname__, error)
            return [], str(error)
        return loaded, "no code was exported for such arguments"
