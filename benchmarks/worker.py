"""The process of one contender. It needs only NumPy and the contender itself.

Its argument is the descriptor of a connection, on which it is asked to call methods of `Worker`.
Arrays travel in files.
"""

from __future__ import annotations

import copy
import gc
import pickle
import re
import sys
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import contenders
from benchmarks.contenders import Entry, Missing

_TURN_SECONDS = 0.02
_MOST_RUNS = 20
_COMPILING_PEERS = ("numba", "numba_parallel", "jax", "dace")


def save(value: object, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(value, file, protocol=5)


def read(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def rest() -> None:
    """Waits, for half a second at most, until this process's threads stop spinning."""
    pause = 0.005
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 5:
            return


def _status_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class Worker:
    def __init__(self) -> None:
        self.leave()

    def leave(self) -> None:
        """Frees what the last case needed."""
        self._contender: Any = None
        self._pristine: tuple[Any, ...] = ()
        self._arguments: list[Any] = []
        self._written: list[int] = []
        gc.collect()

    def enter(self, entry: Entry, inputs: Path, outputs: Path, retry: bool) -> float:
        """Compiles, and makes a first `run`. A peer's refusal is kept, unless it is to `retry`."""
        self.leave()
        note = None
        if entry.contender in _COMPILING_PEERS:
            note = contenders.folder_of(entry) / "refused.txt"
            if note.exists() and not retry:
                raise RuntimeError(note.read_text())
            note.unlink(missing_ok=True)
        self._pristine = read(inputs)
        # Copies get NumPy's own allocator, and so the alignment and pages that users have.
        self._arguments = list(copy.deepcopy(self._pristine))
        try:
            self._contender = contenders.enter(entry)
            return self.run(outputs)
        except (Missing, ImportError, MemoryError, OSError):
            raise
        except Exception as error:
            if note is not None:
                note.write_text(_in_words(error))
            raise

    def run(self, outputs: Path) -> float:
        """Runs once, and saves the result with the arguments that changed."""
        returned, seconds = self._timed()
        result = self._contender.finish(returned, self._arguments)
        changed = {
            k: value
            for k, value in enumerate(self._arguments)
            if isinstance(value, np.ndarray) and not np.array_equal(value, self._pristine[k])
        }
        self._written = list(changed)
        save((result, changed), outputs)
        return seconds

    def turn(self) -> float:
        """The least time of a few runs, or of one that is long."""
        end = time.perf_counter() + _TURN_SECONDS
        times = [self._timed()[1]]
        while time.perf_counter() < end and len(times) < _MOST_RUNS:
            times.append(self._timed()[1])
        return min(times)

    def _timed(self) -> tuple[Any, float]:
        for k in self._written:
            self._arguments[k][...] = self._pristine[k]
        call = self._contender.stage(self._arguments)
        start = time.perf_counter()
        returned = call()
        return returned, time.perf_counter() - start

    def growth(self, entry: Entry, inputs: Path) -> int:
        """How many bytes a first call adds to the resident memory, at its peak."""
        call = contenders.enter(entry).stage(list(read(inputs)))
        Path("/proc/self/clear_refs").write_text("5")
        before = _status_bytes("VmRSS")
        call()
        return _status_bytes("VmHWM") - before

    def tune(self, entry: Entry, inputs: Path, trials: int) -> dict[str, Any]:
        from benchmarks import ours

        return ours.tune(entry, read(inputs), trials)

    def explain(self, entry: Entry) -> dict[str, Any]:
        from benchmarks import hot

        return hot.explain(entry, self._contender.function, self._pristine)


def _in_words(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:4000]


def serve(connection: Connection) -> None:
    """Answers with a status and a value, once the other contenders would not be disturbed."""
    warnings.simplefilter("ignore")
    # Our compiled code says so when it leaves a call to Python, which must not count.
    warnings.filterwarnings("error", ".* ran as written", RuntimeWarning)
    worker = Worker()
    while True:
        method, arguments = connection.recv()
        try:
            answer = "ok", getattr(worker, method)(*arguments)
        except (Missing, ImportError) as error:
            answer = "missing", str(error)
        except Exception as error:
            answer = "refused", _in_words(error)
        rest()
        connection.send(answer)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
