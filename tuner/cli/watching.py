"""`tune DIR --run COMMAND`: the hot pieces of one run of a command, and their arguments."""

from __future__ import annotations

import os
import subprocess
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tuner.cli.terminal import say
from tuner.unedited import recording
from tuner.unedited.recording import Note

_LEAST_SHARE, _LEAST_SECONDS = 0.02, 0.001


def watch(
    command: str, paths: Sequence[Path], folder: Path, problems: list[str], more: Mapping[str, str]
) -> list[Note]:
    """Runs the command once, with `folder` for its records and `more` in its environment."""
    environment = recording.environment(folder, [os.path.realpath(path) for path in paths])
    environment |= more
    say(f"Running `{command}` to find the hot functions.")
    if status := subprocess.run(command, shell=True, env=environment, check=False).returncode:
        problems.append(f"`{command}` ended with status {status}")
        say(f"error: {problems[-1]}")
    return recording.notes(folder)


def hottest(notes: Sequence[Note], only: Collection[str]) -> list[list[Note]]:
    """The notes on each run of statements that matters. The heaviest come first, in both lists."""
    groups: dict[object, list[Note]] = {}
    seconds: dict[object, float] = defaultdict(float)
    for note in sorted(notes, key=lambda note: -note.seconds):
        function = note.name.partition(":")[0]
        if not only or function in only or function.rpartition(".")[2] in only:
            key = note.path, note.code, note.stretch
            groups.setdefault(key, []).append(note)
            seconds[key] += note.seconds
    least = max(_LEAST_SHARE * sum(seconds.values()), _LEAST_SECONDS)
    return [
        groups[key] for key in sorted(groups, key=lambda k: -seconds[k]) if seconds[key] >= least
    ]
