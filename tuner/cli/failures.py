"""One function's failure as one line, so that the others can go on."""

from __future__ import annotations

import errno
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

from tuner.cli.loading import LoadError
from tuner.cli.terminal import ExitCode, Stop, shown
from tuner.db import DatabaseError
from tuner.measure.runner import MeasurementError
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.toolchain import CompilerMissing
from tuner.transforms.errors import Unsupported


def out_of_room(error: OSError) -> str:
    place = error.filename or tempfile.gettempdir()
    return (
        f"{place}: {error.strerror} (hint: `tune prune` frees space; $TMPDIR moves temporary files)"
    )


def explain(error: Exception) -> str:
    """Raises instead if every other function would fail in the same way."""
    match error:
        case CompilerMissing() | DeviceError():
            raise Stop(str(error), ExitCode.UNUSABLE) from error
        case DatabaseError():
            raise Stop(str(error), ExitCode.UNUSABLE) from error
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            raise Stop(out_of_room(error), ExitCode.UNUSABLE) from error
        case Unsupported(span=span):
            return Unsupported(
                replace(span, path=shown(span.path)), error.problem, error.hint
            ).brief()
        case LoadError() | MeasurementError() | OSError():
            return str(error)
        case MemoryError():
            return "out of memory (hint: make the example smaller)"
        case _:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            detail = str(error).partition("\n")[0]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            return f"a bug in the tuner, at {place}: {type(error).__name__}: {detail}"
