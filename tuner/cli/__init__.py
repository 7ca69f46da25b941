"""The `tune` command. See docs/commands.md."""

import io
import sys
from collections.abc import Sequence
from typing import NoReturn

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["run"]:
        # Loads nothing that the other commands need, so that the program starts at once.
        from tuner.cli import running

        raise SystemExit(running.run(words[1:]))
    if words[:1] == ["cc"]:
        from tuner.c import launcher

        raise SystemExit(launcher.run(words[1:]))
    for stream in (sys.stdout, sys.stderr):
        # A name that the terminal's encoding lacks must not end a run.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        from tuner.cli import commands

        commands.main(words)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
