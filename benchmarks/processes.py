"""The contenders' processes, which stay alive from case to case."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

_ROOT = Path(__file__).resolve().parent.parent
# The first two pick OpenBLAS's kernels. The last would move Numba's cache.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NUMBA_CACHE_DIR")


class Excluded(Exception):
    """Why a contender has no time: missing, refused, mismatch, timeout or crashed."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail


class Processes:
    """Starts each when it is first needed, and again after it failed. `scratch` is theirs."""

    def __init__(self, scratch: Path, dace_environment: Path | None = None) -> None:
        self._scratch, self._dace_environment = scratch, dace_environment
        self._running: dict[str, tuple[subprocess.Popen[bytes], Connection]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for contender in list(self._running):
            self.stop(contender)

    def ask(self, contender: str, seconds: float, method: str, *arguments: object) -> Any:
        """What a method of the contender's `Worker` returns in so many seconds."""
        if contender not in self._running:
            self._start(contender)
        process, connection = self._running[contender]
        try:
            connection.send((method, arguments))
            if not connection.poll(seconds):
                self.stop(contender)
                raise Excluded("timeout", f"no answer in {seconds:g} s")
            status, value = connection.recv()
        except (EOFError, ConnectionError):
            self.stop(contender)
            last = self._log(contender).read_text(errors="replace")[-500:]
            raise Excluded("crashed", f"exit code {process.returncode}. {last}") from None
        if status != "ok":
            raise Excluded(status, value)
        return value

    def leave(self) -> None:
        """Has them all free their arrays."""
        for contender in list(self._running):
            with suppress(Excluded):
                self.ask(contender, 60, "leave")

    def stop(self, contender: str) -> None:
        if contender in self._running:
            process, connection = self._running.pop(contender)
            with process, connection, suppress(ProcessLookupError):
                # Its compilers go with it.
                os.killpg(process.pid, signal.SIGKILL)

    def _log(self, contender: str) -> Path:
        return self._scratch / f"{contender}.log"

    def _start(self, contender: str) -> None:
        python = Path(sys.executable)
        environment = {key: value for key, value in os.environ.items() if key not in _UNSET}
        paths = [str(_ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(paths)
        # With an empty cache, trials cost what they cost a user.
        environment["TUNER_CACHE"] = str(self._scratch / "compiled")
        if contender == "dace":
            folder = self._dace_environment
            if folder is None or not (python := folder / "bin" / "python").exists():
                raise Excluded("missing", "DaCe has no environment: see --install-dace")
            environment["PATH"] = f"{python.parent}{os.pathsep}{environment.get('PATH', '')}"
        ours, theirs = Pipe()
        with theirs, self._log(contender).open("wb") as log:
            process = subprocess.Popen(
                [python, "-m", "benchmarks.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._scratch,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._running[contender] = process, ours


def install_dace(folder: Path) -> None:
    """DaCe 2 is a pre-release with pins of its own. It gets the same NumPy as everyone else."""
    import numpy

    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    packages = ["dace>=2.0.0a0,<3", f"numpy=={numpy.__version__}"]
    pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--pre"]
    subprocess.run([*pip, *packages], check=True)
