"""`tune report`"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tuner.cli.showing import found
from tuner.cli.terminal import ExitCode, shown, write_file
from tuner.db import location
from tuner.db.database import Database


def run(names: Sequence[str], db: location.Choice, out: Path) -> ExitCode:
    subjects = found(names, db)
    from tuner.reports.page import render

    path = out / "report.html" if out.is_dir() else out
    with Database(db) as database:
        write_file(path.absolute(), render(subjects, database).encode())
    print(shown(path))
    return ExitCode.OK
