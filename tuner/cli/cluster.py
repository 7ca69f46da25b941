"""A build's jobs on the workers of a Dask scheduler."""

from __future__ import annotations

import functools
import logging
import os
import pickle
import platform
import tempfile
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import tuner
from tuner import db, embeddings, transforms
from tuner.cli.measuring import Answer, Job, Measurers, ProcessLost
from tuner.cli.terminal import ExitCode, Stop, say
from tuner.runtime.identity import digest

CONNECT_SECONDS = 10.0
_JOBS_PER_WORKER = 4
_SAME_INSTALLATION = "the scheduler and its workers need the same Kindred Tuner as this command"


class Cluster:
    """Dask gives the jobs of a lost worker to the others."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
            from distributed.comm.addressing import get_address_host_port
        except ImportError as error:
            message = "--scheduler needs Dask: pip install 'kindred-tuner[dask]'"
            raise Stop(message, ExitCode.UNUSABLE) from error
        try:
            # A client that is given a malformed address takes long to close.
            get_address_host_port(address)
        except ValueError as error:
            raise Stop(f"--scheduler needs an address like tcp://HOST:8786 ({error})") from error
        # Dask logs a traceback for each failed connection, which we report in a line.
        for handler in logging.getLogger("distributed").handlers:
            handler.setLevel(logging.CRITICAL)
        self._address = address
        self._empty = False
        # Dask forgets a task whose future is dropped.
        self._tasks: set[Any] = set()
        connect: Any = Client
        try:
            self._client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except OSError as error:
            raise Stop(f"no Dask scheduler answers at {address}", ExitCode.UNUSABLE) from error
        except (ValueError, TypeError, RuntimeError) as error:
            raise Stop(f"--scheduler {address}: {error}", ExitCode.UNUSABLE) from error

    def room(self) -> int:
        try:
            threads = self._client.nthreads()
        except OSError as error:
            raise self._lost() from error
        if not threads and not self._empty:
            say(f"Waiting for a worker to join {self._address}")
        self._empty = not threads
        return max(sum(min(count, _JOBS_PER_WORKER) for count in threads.values()), 1)

    def submit(self, job: Job) -> Future[Answer]:
        answer: Future[Answer] = Future()
        try:
            parcel = pickle.dumps((job, {path: path.read_bytes() for path in job.files}))
        except OSError as error:
            answer.set_result(str(error))
            return answer
        if self._client.status != "running":
            raise self._lost()
        # A job that is being evicted may lose its process before Dask loses the worker.
        task = self._client.submit(measure_parcel, _version(), parcel, pure=False, retries=1)
        self._tasks.add(task)
        task.add_done_callback(lambda _: answer.set_result(self._answer(task)))
        return answer

    def close(self) -> None:
        self._client.close()

    def _answer(self, task: Any) -> Answer:
        from distributed import KilledWorker

        try:
            answer: Answer = task.result()
        except KilledWorker:
            return "every worker that tried it was lost"
        except ProcessLost as error:
            return str(error)
        except Exception as error:
            if isinstance(error, CancelledError) or self._client.status != "running":
                return self._lost()
            detail = f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0]}"
            return Stop(
                f"a job failed on the cluster ({detail}); {_SAME_INSTALLATION}", ExitCode.UNUSABLE
            )
        finally:
            self._tasks.discard(task)
        return answer

    def _lost(self) -> Stop:
        message = f"lost the Dask scheduler at {self._address}; what was measured is stored"
        return Stop(message, ExitCode.UNUSABLE)


def measure_parcel(version: str, parcel: bytes) -> Answer:
    """Runs on a worker. The client's files are laid out again inside a temporary folder."""
    from distributed import get_worker

    if version != _version():
        return Stop(
            f"{platform.node()} has another version: {_SAME_INSTALLATION}", ExitCode.UNUSABLE
        )
    job, files = pickle.loads(parcel)
    with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as name:
        root = Path(name).resolve()
        answer = _measurers().measure(_unpacked(job, files, root))
    if isinstance(answer, Stop):
        return Stop(f"on {platform.node()}: {answer}", answer.code)
    return answer.replace(str(root), "") if isinstance(answer, str) else answer


def _unpacked(job: Job, files: dict[Path, bytes], root: Path) -> Job:
    def moved(path: Path) -> Path:
        return root.joinpath(*Path(os.path.normpath(path)).parts[1:])

    moved(job.folder).mkdir(parents=True, exist_ok=True)
    for path, contents in files.items():
        moved(path).parent.mkdir(parents=True, exist_ok=True)
        moved(path).write_bytes(contents)
    source = job.call.source
    call = replace(job.call, source=replace(source, path=moved(source.path), top=moved(source.top)))
    return replace(job, call=call, folder=moved(job.folder))


@functools.cache
def _version() -> str:
    """Of the source, since any change in it may change what a recipe means."""
    tops = {Path(package.__path__[0]).resolve() for package in (tuner, db, embeddings, transforms)}
    files = {path for top in tops for kind in ("py", "c", "h") for path in top.rglob(f"*.{kind}")}
    return digest(*sorted(digest(path.read_text("utf-8")) for path in files))


@functools.cache
def _measurers() -> Measurers:
    """Dask holds its workers to one OpenMP thread and changes `malloc`, which would skew times."""
    import dask.config

    imposed = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    return Measurers({name: value for name, value in os.environ.items() if name not in imposed})
