"""The process in which candidates run. It imports NumPy and the runtime, and nothing of the user's.

Its arguments are two descriptors: the connection to its parent, and the file of arrays.
"""

from __future__ import annotations

import mmap
import os
import resource
import signal
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from tuner.measure.cores import Cores
from tuner.measure.messages import Limits, Request, Result, Workload
from tuner.measure.observing import MARK, Subject, filling_empty, observe, rest, rounding_noise
from tuner.measure.outputs import Output, difference, outputs_of
from tuner.measure.packing import Array, Copies
from tuner.runtime.bridge import bridge
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.device.visits import DeviceKernel
from tuner.runtime.interface import Interface
from tuner.runtime.kernel import Kernel, junk_scratch, open_kernel

_MOST_REPEATS = 25
_SPARE_BYTES = 1 << 30
_BYTES_PER_THREAD = 64 << 20
_WARMING_SECONDS = 30
_RETRIES, _SHORT_SECONDS = 2, 0.02


class _NotBuilt(Exception):
    """The kernels could not be compiled or loaded."""


class _Loaded:
    """One workload, ready to run on."""

    def __init__(self, workload: Workload, contents: Array, cores: Cores) -> None:
        self.workload, self._cores = workload, cores
        self.interface = Interface.from_json(workload.interface)
        self.copies = Copies(workload.inputs, contents)
        self.expected: list[Output] = []
        self.size = workload.inputs.size
        self._warm: set[Path] = set()
        if workload.expected is not None:
            fields = workload.expected.values(workload.expected.stored(contents))
            self.expected = [Output(*fields[k : k + 4]) for k in range(0, len(fields), 4)]
            self.size += workload.expected.size

    def answer(self, request: Request) -> object:
        limits = request.limits
        try:
            kernel = self._opened(request)
            # A device's driver maps far more memory than it uses.
            is_free = limits.trusted or isinstance(kernel, DeviceKernel)
            with _memory_limit(None if is_free else _SPARE_BYTES + 4 * self.size):
                if request.action == "observe":
                    return observe(self._subject(kernel, limits), self.workload.math)[0]
                if request.action == "noise":
                    return rounding_noise(self._subject(kernel, limits), self.workload.math)
                return self._undisturbed(kernel, limits, request.action == "time_regions")
        except MemoryError:
            return Result("out_of_memory", "it needed too much memory")
        except _NotBuilt as error:
            return Result("compile_error", str(error))
        except DeviceError as error:
            return Result("out_of_memory" if error.is_memory else "crashed", str(error))
        except OSError as error:
            return Result("crashed", f"it could not be loaded: {error}")
        except Exception as error:
            return Result("wrong", f"it raised {type(error).__name__}: {error}")

    def _opened(self, request: Request) -> Kernel:
        """A device compiles and allocates in the first run, which is therefore not timed."""
        try:
            kernel = open_kernel(request.library, self.interface)
        except DeviceError as error:
            raise error if error.is_memory else _NotBuilt(error) from error
        if not isinstance(kernel, DeviceKernel):
            return kernel
        kernel.may_share = False
        if request.library not in self._warm:
            self._warm.add(request.library)
            self.copies.restore(self.workload.written)
            seconds = request.limits.seconds + _WARMING_SECONDS
            self._run(kernel, replace(request.limits, seconds=seconds), False)
        return kernel

    def _subject(self, kernel: Kernel, limits: Limits) -> Subject:
        inputs = self.copies.values

        def restore() -> None:
            self.copies.restore(range(len(inputs)))

        self.copies.restore(self.workload.written)
        return Subject(
            lambda: self._run(kernel, limits, True)[0], restore, inputs, self.workload.written, {}
        )

    def _run(self, kernel: Kernel, limits: Limits, junk: bool) -> tuple[object, float]:
        if junk:
            junk_scratch()
        # Nothing handles the alarm, so it ends the process even in the midst of native code.
        signal.setitimer(signal.ITIMER_REAL, limits.seconds)
        try:
            start = time.perf_counter()
            result = kernel(self.copies.values)
            return result, time.perf_counter() - start
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _undisturbed(self, kernel: Kernel, limits: Limits, with_regions: bool) -> Result:
        """A short measurement of threads is made again if their cores have moved apart."""
        if not kernel.about["parallel"] and not kernel.about["blas"]:
            return self._time(kernel, limits, with_regions)
        self._cores.wait()
        best = self._time(kernel, limits, with_regions)
        for _ in range(_RETRIES if best.ok and best.seconds < _SHORT_SECONDS else 0):
            if self._cores.are_near():
                break
            self._cores.wait()
            again = self._time(kernel, replace(limits, checks="none"), with_regions)
            best = min(best, again, key=lambda one: one.seconds)
        return best

    def _time(self, kernel: Kernel, limits: Limits, with_regions: bool) -> Result:
        times: list[float] = []
        regions: list[list[float]] = []
        transfers: list[float] = []
        written = self.workload.written
        started = time.perf_counter()
        thorough = limits.checks == "first and last"
        while True:
            self.copies.restore(written)
            first = not times and limits.checks != "none"
            # A result's memory is likely to hold the last candidate's right answer.
            with filling_empty(MARK, {}) if first else nullcontext():
                result, seconds = self._run(kernel, limits, first or thorough)
            times.append(seconds)
            transfers.append(kernel.transfer_seconds())
            regions.append(kernel.timings() if with_regions else [])
            last = _enough(times, time.perf_counter() - started, limits)
            # The first run may have had fresh scratch memory; the last has had junk.
            if first or (last and thorough):
                checking = time.perf_counter()
                actual = outputs_of(result, self.copies.values, written)
                if problem := difference(self.expected, actual, self.workload.math):
                    return Result("wrong", problem)
                del actual
                started += time.perf_counter() - checking
            del result
            if last:
                best = max(min(times), 1e-9)
                least = tuple(map(min, zip(*regions, strict=True)))
                spread = max(statistics.median(times) / best - 1, 0.0)
                moving = transfers[times.index(min(times))]
                return Result("ok", "", best, least, len(times), spread, moving)


def _enough(times: list[float], elapsed: float, limits: Limits) -> bool:
    if len(times) == 1:
        return times[0] > limits.hopeless_seconds
    return elapsed > limits.repeat_seconds or len(times) >= _MOST_REPEATS


@contextmanager
def _memory_limit(extra: int | None) -> Iterator[None]:
    """Lets the process grow by `extra` bytes, where the system says how large it is."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if extra is not None:
        with suppress(OSError, ValueError):
            used = int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
            limit = used + extra + _BYTES_PER_THREAD * (os.cpu_count() or 1)
            resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _start_bridge() -> None:
    """It keeps the `np.empty` that it first sees: give it one that `filling_empty` reaches."""
    empty = np.empty
    vars(np)["empty"] = lambda shape, dtype: np.empty(shape, dtype)
    try:
        bridge()
    finally:
        vars(np)["empty"] = empty


def _die_with_parent() -> None:
    """The parent never writes to our input, and however it ends, the input closes."""
    os.read(0, 1)
    os._exit(0)


def _contents(descriptor: int) -> Array:
    if os.fstat(descriptor).st_size == 0:
        return np.zeros(0, np.uint8)
    return np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ), np.uint8)


def serve(connection: Connection, arrays: int) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    _start_bridge()
    rest()
    loaded, cores = None, Cores()
    while True:
        message = connection.recv()
        if isinstance(message, Workload):
            loaded = None  # frees the old arrays before the new ones are made
            loaded = _Loaded(message, _contents(arrays), cores)
            connection.send(None)
        else:
            assert loaded is not None
            connection.send(loaded.answer(message))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
