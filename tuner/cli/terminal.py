"""Messages, progress and exit codes. Only results go to standard output."""

from __future__ import annotations

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from enum import IntEnum
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    """Some file or function failed. The others were still done."""
    USAGE = 2
    """The command line is wrong, or names nothing to work on."""
    UNUSABLE = 3
    """There is no compiler, or the database, the disk or a device cannot be used."""
    INTERRUPTED = 130


class Stop(Exception):
    """Ends the command with a message."""

    def __init__(self, message: str, code: ExitCode = ExitCode.USAGE) -> None:
        super().__init__(message)
        self.code = code


def console(file: IO[str]) -> Console:
    """One that takes no text for markup, since names and messages are the user's."""
    piped: dict[str, Any] = {} if file.isatty() else {"width": 1000, "force_terminal": False}
    return Console(file=file, markup=False, emoji=False, highlight=False, **piped)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def log_everything() -> None:
    logger = logging.getLogger("tuner")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.DEBUG)


@contextmanager
def warnings_as_messages() -> Iterator[None]:
    """Our own warnings lose the file and line, which are not the user's."""
    usual, ours = warnings.formatwarning, os.path.dirname(os.path.dirname(__file__))

    def brief(message: Any, category: Any, filename: str, *rest: Any) -> str:
        is_ours = filename.startswith(ours + os.sep)
        return f"warning: {message}\n" if is_ours else usual(message, category, filename, *rest)

    vars(warnings)["formatwarning"] = brief
    try:
        yield
    finally:
        vars(warnings)["formatwarning"] = usual


def write_file(path: Path, content: bytes) -> None:
    """An earlier file of that name stays until the new one is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        message = f"{shown(path)} cannot be written: {error.strerror}"
        raise Stop(message, ExitCode.UNUSABLE) from error


def shown(path: Path | str) -> str:
    """Relative to the working folder, if it is inside."""
    here = Path.cwd()
    return str(Path(path).relative_to(here) if Path(path).is_relative_to(here) else path)


class Bar:
    """One line of progress, drawn only on a terminal.

    It is redrawn when told to, never by a thread, which would take a core from what is timed.
    """

    def __init__(self) -> None:
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[detail]}", markup=False),
            console=console(sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=1.0, detail="")
        self.visible = sys.stderr.isatty()

    def __enter__(self) -> Bar:
        if self.visible:
            self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.visible:
            self._progress.stop()

    def show(self, title: str, fraction: float, detail: str) -> None:
        self._progress.update(
            self._task, description=title, completed=fraction, detail=detail, refresh=self.visible
        )


@contextmanager
def output_diverted() -> Iterator[None]:
    """Sends what the user's code prints to standard error, native code and children included."""
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
