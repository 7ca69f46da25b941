"""`tune run script.py ARGS`. It reads its own command line, since the rest is the program's."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from tuner.unedited import launching, marks

_USAGE = """\
Usage: tune run SCRIPT [ARGS...]
       tune run -m MODULE [ARGS...]

  Run an unedited program with the functions that `tune` has tuned replaced."""


def run(words: Sequence[str]) -> int:
    first = words[0] if words else "-"
    if first in ("-h", "--help"):
        print(_USAGE)
        return 0
    if first.startswith("-") and (first != "-m" or len(words) < 2):
        print(_USAGE, file=sys.stderr)
        return 2
    if first != "-m" and not os.path.exists(first):
        print(f"error: {first}: no such file", file=sys.stderr)
        return 2
    launching.install(marks.choose)
    launching.run(words, marks.choose)
    return 0
