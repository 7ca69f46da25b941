"""The private folder of compiled code. Files appear in it whole, or not at all."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import tempfile
import warnings
from pathlib import Path

from tuner.runtime import settings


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
        warnings.warn(f"compiled code cannot be kept in {wanted}: {error}", stacklevel=1)
        temporary = Path(tempfile.mkdtemp(prefix="kindred-tuner-"))
        atexit.register(_remove, temporary, os.getpid())
        return temporary
    return wanted


def _remove(temporary: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(temporary, ignore_errors=True)


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data)
        Path(partial).replace(path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise
