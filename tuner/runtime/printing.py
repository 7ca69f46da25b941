"""Python's half of a `print` in compiled code."""

from __future__ import annotations

from typing import Any


def show(*texts: tuple[Any, ...], **options: Any) -> None:
    print(*(_text(*text) for text in texts), **options)


def _text(how: str, subject: Any, args: Any = (), kwargs: Any = None) -> Any:
    if how == "format":
        return subject.format(*args, **kwargs)
    return subject % args if how == "percent" else subject
