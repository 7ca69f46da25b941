"""The `tune` command. See docs/commands.md."""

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
    from tuner.cli import commands

    commands.main(words)
