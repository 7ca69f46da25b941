"""Indented lines of C."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Text:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 0

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def braces(self, heading: str = "") -> Iterator[None]:
        self.line(f"{heading} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def __str__(self) -> str:
        return "\n".join(self._lines)
