"""The private folder of compiled code. Files appear in it whole, or not at all."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import functools
import os
import shutil
import stat
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from tuner.runtime import settings

PARTIAL = ".tuner-partial-"
_WORKSPACE = "kindred-tuner-work-"
_UNLOCKED_SECONDS = 10
"""A workspace is made a moment before it is locked."""


def folder() -> Path:
    return _usable(settings.cache_folder())


@functools.cache
def _usable(wanted: Path) -> Path:
    try:
        wanted.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = wanted.stat()
        # What is in it gets run, so nobody else may be able to put it there.
        if status.st_uid != os.getuid() or status.st_mode & 0o002:
            raise PermissionError("other users can write to it")
        if not os.access(wanted, os.W_OK):
            raise PermissionError("it is read-only")
    except OSError as error:
        return stopgap(wanted, str(error))
    return wanted


@functools.cache
def stopgap(wanted: Path, reason: str) -> Path:
    """A folder for the life of this process, in place of a cache that cannot be written."""
    warnings.warn(f"compiled code cannot be kept in {wanted}: {reason}", stacklevel=1)
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(workspace())


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    """A private temporary folder. It is locked while in use, so one that a kill left is known."""
    path, owner = Path(os.path.realpath(tempfile.mkdtemp(prefix=_WORKSPACE))), os.getpid()
    try:
        with locked(path):
            yield path
    finally:
        if os.getpid() == owner:
            shutil.rmtree(path, ignore_errors=True)


def abandoned_workspaces() -> Iterator[Path]:
    for path in Path(tempfile.gettempdir()).glob(f"{_WORKSPACE}*"):
        with contextlib.suppress(OSError), locked(path, alone=True) as free:
            status = path.lstat()
            is_ours = status.st_uid == os.getuid() and stat.S_ISDIR(status.st_mode)
            if free and is_ours and status.st_mtime < time.time() - _UNLOCKED_SECONDS:
                yield path


@contextlib.contextmanager
def locked(path: Path, alone: bool = False) -> Iterator[bool]:
    """Holds a folder together with others, or `alone` if they let it. Gives whether it is held."""
    handle = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        held = True
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except OSError as error:
            # Some network file systems have no locks.
            held = not isinstance(error, BlockingIOError)
        yield held
    finally:
        os.close(handle)


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(dir=path.parent, prefix=PARTIAL)
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data)
        Path(partial).replace(path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise
