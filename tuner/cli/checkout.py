"""The source checkout that this package runs from, if it does."""

from pathlib import Path

import tuner


def kernels() -> Path | None:
    """The kernel corpus, which is not installed."""
    folder = Path(tuner.__file__).resolve().parent.parent / "datasets" / "kernels"
    return folder if folder.is_dir() else None
