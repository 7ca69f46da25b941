"""Sharing a host between builds: any number may prepare at once, or one may time."""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self


def _open(name: str) -> int:
    """A folder to lock, since every user can open one. Not under $TMPDIR, which varies by job."""
    place = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    folder = Path(place, f"kindred-tuner-{name}")
    with suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o755)
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


class Turns:
    """While it is entered, nobody else on this host is timing. A killed holder frees its locks.

    Whoever waits for the room holds the door, so that those inside cannot keep it waiting by
    leaving and coming back.
    """

    def __enter__(self) -> Self:
        self._door, self._room = _open("door"), _open("room")
        self._enter(fcntl.LOCK_SH)
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._room)
        os.close(self._door)

    def give_way(self) -> None:
        """Lets anyone who is waiting to time go first. Call it between pieces of work."""
        self._enter(fcntl.LOCK_SH)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Waits until the others have given way, and keeps them waiting."""
        self._enter(fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._room, fcntl.LOCK_SH)

    def _enter(self, how: int) -> None:
        fcntl.flock(self._room, fcntl.LOCK_UN)
        fcntl.flock(self._door, fcntl.LOCK_EX)
        try:
            fcntl.flock(self._room, how)
        finally:
            fcntl.flock(self._door, fcntl.LOCK_UN)
