"""In the watched command: times each piece as Python runs it, and keeps its arguments."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tuner.frontend.trace import trace
from tuner.partial.driver import Driver, Splitter, Stretch
from tuner.partial.piece import Piece, Result
from tuner.partial.worth import is_users
from tuner.runtime import files
from tuner.runtime.guards import Fetcher, fetcher
from tuner.runtime.identity import code_digest
from tuner.runtime.interface import Interface
from tuner.runtime.options import Options
from tuner.transforms.errors import NOWHERE, Unsupported
from tuner.unedited import launching, marks, snapshots

LARGEST_CALL, LARGEST_TOTAL = 1 << 30, 4 << 30
"""Bytes of arrays: those of one call, and those of all that one process keeps."""

_MOST_KINDS = 8
_HOOK = """\
import importlib.machinery, importlib.util, os, sys

folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
try:
    from tuner.unedited.recording import Recorder
except ImportError as error:
    print(f"tune: {{sys.executable}} is not watched: {{error}}", file=sys.stderr)
else:
    recorder = Recorder(folder, {roots!r})
    recorder.start()
"""
_LAUNCHER = """\
import sitecustomize, sys
from tuner.unedited import launching

launching.run(sys.argv[1:], sitecustomize.recorder.choose)
"""


def environment(folder: Path, roots: Sequence[str]) -> dict[str, str]:
    """In which any Python records into `folder` what the files under `roots` do."""
    (folder / "sitecustomize.py").write_text(_HOOK.format(roots=list(roots)), encoding="utf-8")
    (folder / "launcher.py").write_text(_LAUNCHER)
    entries = filter(None, (str(folder), os.environ.get("PYTHONPATH")))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(entries)}


@dataclass(slots=True)
class Note:
    """What is known of one piece. Without a `snapshot`, `problem` says why."""

    name: str
    path: str
    code: str
    stretch: Stretch
    piece: str
    """The digest of the piece's own code."""
    seconds: float = 0.0
    snapshot: str | None = None
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Refusals:
    """Why lines of the function that is defined at `line` stay in Python."""

    name: str
    path: str
    line: int
    reasons: list[tuple[int, str]]

    @staticmethod
    def of(driver: Driver) -> Refusals:
        code = driver.original
        place = os.path.abspath(code.co_filename), code.co_firstlineno
        return Refusals(code.co_qualname, *place, list(driver.reasons.items()))


def refusals(folder: Path) -> list[Refusals]:
    return [Refusals(**json.loads(path.read_text())) for path in sorted(folder.glob("*.refusals"))]


def notes(folder: Path) -> list[Note]:
    found = (json.loads(path.read_text()) for path in sorted(folder.glob("*.note")))
    return [Note(**fields | {"stretch": tuple(fields["stretch"])}) for fields in found]


@dataclass(slots=True)
class _Watch:
    note: Note
    number: int
    kinds: list[tuple[Fetcher, Interface]] = field(default_factory=list)
    size: int = -1
    seconds_written: float = 0.0


class Recorder(Splitter):
    watches = True

    def __init__(self, folder: str, roots: Sequence[str]) -> None:
        super().__init__(Options(), helpers=False)
        self._folder, self._roots = Path(folder), roots
        self._watches: dict[Piece, _Watch] = {}
        self._bytes = 0
        self._thread, self._lock = threading.local(), threading.RLock()

    def start(self) -> None:
        """Python compiles a script by itself, so one is started again through the launcher."""
        launcher, script = str(self._folder / "launcher.py"), sys.argv[0]
        if script != launcher and script.endswith(".py") and self.choose(script):
            flags = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
            os.execv(sys.executable, [sys.executable, *flags, launcher, *sys.argv])
        launching.install(self.choose)

    def choose(self, path: str) -> launching.Exchange | None:
        real = Path(os.path.realpath(path))
        wanted = is_users(str(real)) and any(map(real.is_relative_to, self._roots))
        return self._exchange if wanted else None

    def _exchange(self, function: FunctionType) -> CodeType | None:
        driver = self.driver(function)
        return driver.code if driver else None

    def refused(self, driver: Driver) -> None:
        path = self._folder / f"{os.getpid()}-{id(driver)}.refusals"
        self._write(path, Refusals.of(driver))

    def perform(self, driver: Driver, stretch: Stretch, piece: Piece, values: Any) -> Result:
        if getattr(self._thread, "inside", False):
            return None  # A helper of a piece: it will be compiled as part of that.
        with self._lock:
            if (watch := self._watches.get(piece)) is None:
                name, code = driver.name(piece.run, piece.whole), driver.original
                path, own = os.path.abspath(code.co_filename), code_digest(piece.function.__code__)
                note = Note(name, path, marks.key_of(code), stretch, own)
                watch = self._watches[piece] = _Watch(note, len(self._watches))
            if (known := self._inputs(watch, piece, values)) is None:
                return None
            self._keep(watch, piece, values, known[1])
        self._thread.inside, start = True, time.perf_counter()
        try:
            return piece.perform(*known, piece.function, *values)
        finally:
            self._thread.inside = False
            self._count(watch, time.perf_counter() - start)

    def _inputs(
        self, watch: _Watch, piece: Piece, values: Any
    ) -> tuple[Interface, tuple[Any, ...]] | None:
        for fetch, interface in watch.kinds:
            if (inputs := fetch(piece.function, values)) is not None:
                return interface, inputs
        if len(watch.kinds) == _MOST_KINDS:
            return None
        try:
            traced = trace(piece.function, values, self.options.math)
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported(NOWHERE, f"the compiler failed: {error!r}", "") from error
        piece.admit(traced.interface)
        # Extents are not guarded here, and with others it might write to any of its arrays.
        arrays = (k for k, value in enumerate(traced.inputs) if isinstance(value, np.ndarray))
        interface = replace(traced.interface, written=tuple(arrays))
        watch.kinds.append((fetcher(interface.reads, (0, 2**62)), interface))
        return interface, traced.inputs

    def _keep(self, watch: _Watch, piece: Piece, values: Any, inputs: Sequence[Any]) -> None:
        """The first call, unless a much larger one comes."""
        arrays = {id(x): x.nbytes for x in inputs if isinstance(x, np.ndarray)}
        stored = sum(arrays.values())
        size = stored + sum(abs(x) for x in inputs if type(x) is int)
        if size <= 2 * watch.size:
            return
        watch.size = max(size, 1 << 10)
        if stored > LARGEST_CALL or self._bytes + stored > LARGEST_TOTAL:
            watch.note.problem = "its arrays are too large to record (hint: run a smaller case)"
            return
        path = self._folder / f"{os.getpid()}-{watch.number}.call"
        try:
            snapshots.write(path, piece.function, values, inputs)
        except Exception as error:
            watch.note.problem = f"its arguments could not be recorded: {error}"
        else:
            watch.note.snapshot, self._bytes = str(path), self._bytes + stored

    def _count(self, watch: _Watch, seconds: float) -> None:
        """Written as it grows, since a process may end without notice."""
        watch.note.seconds += seconds
        if watch.note.seconds > 1.2 * watch.seconds_written:
            watch.seconds_written = watch.note.seconds
            path = self._folder / f"{os.getpid()}-{watch.number}.note"
            self._write(path, watch.note)

    def _write(self, path: Path, record: Note | Refusals) -> None:
        """The program goes on even if the disk is full, or the tuner has gone."""
        with contextlib.suppress(OSError):
            if self._folder.is_dir():
                files.write(path, json.dumps(asdict(record)).encode())
