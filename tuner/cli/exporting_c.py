"""`tune export` for C: the change that `tune cc` makes, as a patch."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tuner.c import building, hooks, stored, swapping
from tuner.c.syntax import NotUnderstood
from tuner.cli import tuning_c
from tuner.cli.terminal import say, shown
from tuner.db import location
from tuner.runtime import toolchain

_HEADING = """/* A tuned loop nest. Its entry point, at the end, gives 0 for arguments that it is
   not for, and the loops then run as written. Compile this file with
   {} */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
"""


@dataclass(slots=True)
class Patch:
    """For `patch -p1` or `git apply`, in the folder `top`."""

    top: Path
    text: bytes = b""
    added: list[str] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)

    def change(self, path: Path, old: bytes | None, new: bytes) -> None:
        name = os.path.relpath(path, self.top)
        before = b"/dev/null" if old is None else os.fsencode(f"a/{name}\t")
        sides = _lines(old or b""), _lines(new), before, os.fsencode(f"b/{name}\t")
        for line in difflib.diff_bytes(difflib.unified_diff, *sides):
            self.text += (
                line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
            )
        self.added += [name] * (old is None)


def _lines(text: bytes) -> list[bytes]:
    *whole, last = text.split(b"\n")
    return [line + b"\n" for line in whole] + [last] * bool(last)


def patch_of(
    paths: Sequence[Path],
    top: Path,
    only: Collection[str],
    db: location.Choice,
    problems: list[str],
) -> Patch:
    """The edits come first, and then a new file for each nest."""
    patch, new = Patch(top), dict[str, tuple[Path, str]]()
    for path in paths:
        known = stored.likely_in(path.read_bytes(), db)
        if not (known := {k: v for k, v in known.items() if not only or v.function in only}):
            continue
        try:
            parsed = tuning_c.read(tuning_c.source_of(path), [toolchain.native()])
            nests = list(swapping.tuned_nests(parsed, known, db, say))
        except NotUnderstood as refusal:
            problems.append(f"{shown(path)}: {refusal.what}")
            continue
        patch.functions.update(found.function for found, *_ in nests)
        pairs = [(found, symbol) for found, symbol, _ in nests]
        patch.change(path, parsed.text, hooks.hooked(parsed.text, pairs, spread=True))
        for found, symbol, text in nests:
            flags = " ".join([toolchain.native(), *building.entry_options(text, parsed.macros)])
            heading = _HEADING.format(flags)
            new.setdefault(
                symbol, (path.with_name(f"{path.stem}.tuned{found.lines[0]}.c"), heading + text)
            )
    for path, text in new.values():
        patch.change(path, None, text.encode())
    return patch
