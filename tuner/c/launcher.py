"""`tune cc COMPILER ARGS`: the compiler's own command, and then the stored nests swapped in.

The command always runs first as it was given. So its messages, dependency files and exit status are
its own, and whatever goes wrong afterwards leaves its output in place.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from tuner.c import stored
from tuner.c.commands import Command
from tuner.runtime import project

RECORDS = "TUNER_C_RECORDS"
"""The variable that names the folder in which `tune --run` collects."""
_USAGE = """usage: tune cc [--db PATH|URL] COMPILER ARGS...

Runs a C compiler, and swaps the loop nests that `tune DIR --run` has tuned into what it makes.

  make CC="tune cc gcc"
  cmake -DCMAKE_C_COMPILER_LAUNCHER="tune;cc" .

With TUNER_CC_VERBOSE=1 it tells what it swaps in, and why not."""


def run(words: Sequence[str]) -> int:
    db = None
    if words[:1] == ["--db"] and len(words) > 1:
        db, words = words[1], words[2:]
    elif words and words[0].startswith("--db="):
        db, words = words[0].removeprefix("--db="), words[1:]
    if not words or words[0].startswith("-"):
        is_asked = words[:1] in (["-h"], ["--help"])
        print(_USAGE, file=sys.stdout if is_asked else sys.stderr)
        return 0 if is_asked else 2
    if shutil.which(words[0]) is None:
        print(f"tune cc: {words[0]}: no such compiler", file=sys.stderr)
        return 127
    command, records = Command.of(words), bool(os.environ.get(RECORDS))
    try:
        work = _recording(command) if records else _swapping(command, db)
    except Exception as error:
        print(f"tune cc: compiling as written: {error}", file=sys.stderr)
        work = None
    if work is None:
        _become(words)
    plain = {name: value for name, value in os.environ.items() if name != RECORDS}
    if status := subprocess.run(words, close_fds=False, env=plain, check=False).returncode:
        return status if status > 0 else 128 - status
    try:
        work()
    except Exception as error:
        what = "is not recorded" if records else "stays as written"
        tell(f"{' '.join(command.sources)} {what}: {type(error).__name__}: {error}", records)
    return 0


def tell(message: str, always: bool = False) -> None:
    if always or os.environ.get("TUNER_CC_VERBOSE"):
        print(f"tune cc: {message}", file=sys.stderr)


def _become(words: Sequence[str]) -> NoReturn:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(words[0], list(words))


def _recording(command: Command) -> Callable[[], None] | None:
    if not command.sources:
        return None
    from tuner.c import recording

    return lambda: recording.instrument(command)


def _swapping(command: Command, db: str | None) -> Callable[[], None] | None:
    likely = {}
    if not command.sources and any(word[0].endswith(".c") for word in command.words):
        tell("a command with such options passes through")
    for source in filter(os.path.isfile, command.sources):
        place = project.around(source).database(db)
        with open(source, "rb") as file:
            if nests := stored.likely_in(file.read(), place):
                likely[source] = place, nests
            else:
                tell(f"{source}: no tuned nest has the name of a function and a first line here")
    if not likely:
        return None

    def swap() -> None:
        from tuner.c import swapping

        swapping.swap(command, likely, tell)

    return swap
