"""The tuned functions of a file, with the variants that the cache has for them."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

from tuner.partial.driver import Stretch
from tuner.runtime.identity import code_digest
from tuner.runtime.shelves import UNREADABLE, Shelf
from tuner.runtime.variants import Manifest
from tuner.unedited.marks import Mark, key_of, marks_of


@dataclass(frozen=True, slots=True)
class Tuned:
    """`variants` are by the digest of the function's code, or of a piece's."""

    path: Path
    code: CodeType
    math: str
    stretches: tuple[Stretch, ...]
    variants: dict[str, list[Manifest]]

    @property
    def name(self) -> str:
        return self.code.co_qualname.replace("<locals>.", "")


def marked_in(path: Path) -> Iterator[tuple[CodeType, Mark]]:
    """Nothing is imported."""
    if not (marked := marks_of(str(path))):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        waiting = [compile(path.read_bytes(), str(path), "exec", dont_inherit=True)]
    while waiting:
        code = waiting.pop(0)
        is_def = code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")
        if is_def and key_of(code) in marked:
            # Not those inside it: a decorator there would change its code, by which it is known.
            yield code, marked[key_of(code)]
        else:
            waiting += (constant for constant in code.co_consts if isinstance(constant, CodeType))


def tuned(path: Path, code: CodeType, how: Mark) -> Tuned | None:
    if how.options.target != "cpu":
        return None
    whole = code_digest(code)
    digests = dict.fromkeys([whole, *(own for _, own in how.pieces)])
    variants = {one: found for one in digests if (found := _measured(Shelf(one, how.options)))}
    stretches = {stretch for stretch, own in how.pieces if own in variants and own != whole}
    return (
        Tuned(path, code, how.options.math, tuple(sorted(stretches)), variants)
        if variants
        else None
    )


def _measured(shelf: Shelf) -> list[Manifest]:
    """The variants whose recipes a search has checked, and found faster than the original."""
    found = (one for one in shelf.current() if one.stamps not in ((), UNREADABLE))
    distinct = {(one.source, one.interface, one.sizes): one for one in found}
    return [one for one in distinct.values() if not one.original_wins]
