"""Refusals kept in the cache, so that a later process need not load the compiler to hear them.

A refusal that is out of date costs speed, never a right answer.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from types import CodeType

from tuner.runtime import files
from tuner.runtime.identity import digest
from tuner.transforms.errors import Span, Unsupported


class Record:
    """For one kind of arguments. It lasts until a file that the refusal names is changed."""

    def __init__(self, folder: Path, code: CodeType, kind: object) -> None:
        self._file = code.co_filename
        self._path = folder / f"{digest(self._file, list(code.co_lines()), kind)}.refusal"

    def _stamp(self, spans: Iterable[Span]) -> str:
        found = map(os.stat, sorted({self._file, *(span.path for span in spans)}))
        return digest(*((status.st_size, status.st_mtime_ns) for status in found))

    def read(self) -> Unsupported | None:
        with contextlib.suppress(OSError, ValueError, TypeError):
            stamp, problem, hint, places = json.loads(self._path.read_text())
            span, *within = spans = [Span(*place) for place in places]
            if stamp == self._stamp(spans):
                refusal = Unsupported(span, problem, hint)
                refusal.within = tuple(within)
                return refusal
        return None

    def write(self, refusal: Unsupported) -> None:
        spans = refusal.span, *refusal.within
        with contextlib.suppress(OSError):
            fields = self._stamp(spans), refusal.problem, refusal.hint, list(map(astuple, spans))
            files.write(self._path, json.dumps(fields).encode())
