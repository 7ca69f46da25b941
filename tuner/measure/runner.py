"""The tuner's end of the worker process."""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from tuner.measure.messages import Limits, Request, Result, Workload
from tuner.measure.outputs import Output
from tuner.measure.packing import pack
from tuner.runtime import files

# The worker keeps time itself. This is for one that is stuck outside a candidate.
_PATIENCE_SECONDS = 120.0


class MeasurementError(Exception):
    """Why a function cannot be measured at all, on one line."""


class Runner:
    """Runs built libraries on one workload at a time, in a process that it restarts as needed.

    The arrays pass through a file without a name, so that nothing is left behind after a kill.
    """

    def __init__(self) -> None:
        self._held = ExitStack()
        # `tune prune` leaves compiled candidates alone while any search holds their folder.
        self._held.enter_context(files.locked(files.folder()))
        self._arrays = self._held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._errors = self._held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._worker: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._workload: Workload | None = None
        self._sent: Workload | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()
        self._held.close()

    def load(
        self, interface: str, inputs: Sequence[object], written: Sequence[int], math: str
    ) -> None:
        """Takes copies of the inputs as they are now. `interface` is its JSON text."""
        self._arrays.truncate(0)
        self._workload = Workload(interface, math, pack(inputs, self._arrays), tuple(written))

    def expect(self, outputs: Sequence[Output]) -> None:
        assert self._workload is not None
        fields = [field for o in outputs for field in (o.name, o.value, o.undefined, o.slack)]
        self._workload = replace(self._workload, expected=pack(fields, self._arrays))

    def time(self, library: Path, limits: Limits, regions: bool = False) -> Result:
        """Checks and times a library. `regions` needs one that was emitted with timers."""
        assert self._workload is not None and self._workload.expected is not None
        result: Result = self._ask(Request("time_regions" if regions else "time", library, limits))
        return result

    def observe(self, library: Path, limits: Limits) -> list[Output] | Result:
        """The outputs of a trusted library, or how it failed."""
        answer: list[Output] | Result = self._ask(Request("observe", library, limits))
        return answer

    def noise(self, library: Path, limits: Limits) -> list[float] | Result:
        """`observing.rounding_noise` of a trusted library, or how it failed."""
        answer: list[float] | Result = self._ask(Request("noise", library, limits))
        return answer

    def _ask(self, request: Request) -> Any:
        if self._worker is None:
            self._start()
        if self._sent is not self._workload:
            if (failure := self._exchange(self._workload, _PATIENCE_SECONDS)) is not None:
                self._errors.seek(0)
                lines = self._errors.read().decode(errors="replace").strip().splitlines()
                reason = lines[-1] if lines else failure.detail
                raise MeasurementError(f"the measuring process could not start: {reason}")
            self._sent = self._workload
        answer = self._exchange(request, _PATIENCE_SECONDS + 4 * request.limits.seconds)
        if isinstance(answer, Result) and not answer.ok:
            # A candidate that went wrong may have written anywhere.
            self._stop()
        return answer

    def _exchange(self, message: object, seconds: float) -> Any:
        assert self._worker is not None
        process, connection = self._worker
        try:
            connection.send(message)
            if connection.poll(seconds):
                return connection.recv()
            code = -signal.SIGALRM.value
        except (EOFError, ConnectionError):
            code = process.wait()
        self._stop()
        if code == -signal.SIGALRM:
            return Result("timeout", "it ran past its time limit")
        return Result("crashed", str(signal.strsignal(-code) if code < 0 else f"exit code {code}"))

    def _start(self) -> None:
        ours, theirs = Pipe()
        descriptors = (theirs.fileno(), self._arrays.fileno())
        self._errors.seek(0)
        self._errors.truncate()
        with theirs:
            # -P keeps the user's folder off the path; a session of its own keeps Ctrl-C for us.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tuner.measure.worker", *map(str, descriptors)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=descriptors,
                start_new_session=True,
            )
        self._worker = process, ours

    def _stop(self) -> None:
        if self._worker is not None:
            process, connection = self._worker
            self._worker = self._sent = None
            with process, connection:
                process.kill()
