"""The processes in which the calls of a build are compiled and swept, here or on a cluster."""

from __future__ import annotations

import inspect
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeAlias

from threadpoolctl import threadpool_limits

from tuner.cli.calls import Call
from tuner.cli.failures import explain
from tuner.cli.loading import example_of, imported
from tuner.cli.terminal import Stop
from tuner.measure.harness import Invocation
from tuner.measure.turns import Turns
from tuner.runtime import targets
from tuner.search.sweep import Report, Tried, sweep
from tuner.transforms.ir import Math
from tuner.transforms.recipe import Recipe

Answer: TypeAlias = Report | str | Stop
"""The measurements, or why this call has none, or why no call will have any."""


@dataclass(frozen=True, slots=True)
class Job:
    call: Call
    math: Math
    templates: tuple[Recipe, ...]
    tried: Tried
    files: tuple[Path, ...]
    """What another host needs in order to import the call's source."""
    folder: Path
    """The working folder."""
    target: str = "cpu"


class ProcessLost(Exception):
    """The process ended before it answered."""


class Measurers:
    """A process for each thread that asks at the same time. All end when this process does."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment
        self._lock = threading.Lock()
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[tuple[subprocess.Popen[bytes], Connection]] = []
        self._closed = False

    def measure(self, job: Job) -> Answer:
        with self._lock:
            if self._closed:
                raise ProcessLost("the build has ended")
            self._idle = [pair for pair in self._idle if pair[0].poll() is None]
            process, connection = self._idle.pop() if self._idle else self._start()
        try:
            connection.send(job)
            answer: Answer = connection.recv()
        except (EOFError, ConnectionError):
            connection.close()
            code = process.wait()
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise ProcessLost(f"the process that ran it ended ({how})") from None
        with self._lock:
            self._idle.append((process, connection))
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._all:
                with process:
                    process.kill()
            for _, connection in self._idle:
                connection.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        with theirs:
            # -P keeps the user's folder off the path; a session of its own keeps Ctrl-C for us.
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve({theirs.fileno()})"],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=self._environment,
                start_new_session=True,
            )
        self._all.append(process)
        return process, ours


def _measure(job: Job) -> Answer:
    call = job.call
    try:
        os.chdir(job.folder)
        # Idle BLAS threads spin, and would do so into somebody's turn.
        with Turns() as turns, imported(call.source) as module, threadpool_limits(1, "blas"):
            example = example_of(module, call.source.path, call.function)
            arguments = example.arguments(**call.options)
            turns.give_way()
            function, device = inspect.unwrap(example.function), targets.device_of(job.target)
            invocation = Invocation(function, arguments, {}, job.math, device)
            return sweep(invocation, call.family, job.templates, job.tried, turns)
    except Exception as error:
        try:
            return explain(error)
        except Stop as stop:
            return stop


def serve(descriptor: int) -> None:
    """Answers jobs. The parent never writes to our input, and however it ends, the input closes."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def die_with_parent() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError), Connection(descriptor) as connection:
        while True:
            answer = _measure(connection.recv())
            sys.stdout.flush()
            connection.send(answer)
