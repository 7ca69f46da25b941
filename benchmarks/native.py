"""Building the benchmark's own C."""

from __future__ import annotations

import ctypes
import hashlib
import subprocess
from collections.abc import Sequence
from pathlib import Path

_FLAGS = ("-O3", "-march=native", "-fopenmp", "-shared", "-fPIC")


def build(source: Path, cache: Path, flags: Sequence[str] = ()) -> ctypes.CDLL:
    texts = [path.read_text() for path in (source, *sorted(source.parent.glob("*.h")))]
    digest = hashlib.sha256(repr((texts, _FLAGS, flags)).encode()).hexdigest()[:16]
    library = cache / f"{source.stem}_{digest}.so"
    if not library.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(".partial")
        subprocess.run(["gcc", *_FLAGS, source, "-o", partial, *flags], check=True)
        partial.replace(library)
    return ctypes.CDLL(str(library))
