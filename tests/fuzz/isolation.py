"""Compares cases in another process, so that a crash or an endless loop is one more failure."""

import contextlib
import gc
import glob
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from tests.fuzz.cases import Case
from tests.fuzz.differential import Outcome, Trial, compare
from tests.fuzz.gradients import GradientTrial
from tuner.codegen.device import dialects
from tuner.runtime import toolchain

_CASES_PER_PROCESS = 800
"""Loaded libraries, and the cache that holds them, go only when the process ends."""
_CPU_SECONDS = 240
"""For one request. Time on the clock is not limited, so a run may be paused or starved."""


def sanitizers():
    """The environment in which all compiled code runs under AddressSanitizer and UBSan."""
    ask = ["gcc", "-print-file-name=libasan.so"]
    return {
        "TUNER_CC": "gcc",
        "TUNER_CFLAGS": "-fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": subprocess.check_output(ask, text=True).strip(),
        "ASAN_OPTIONS": "detect_leaks=0",
    }


def oclgrind():
    """The environment in which OpenCL kernels run in Oclgrind, which looks for races and strays."""
    found = glob.glob("/usr/lib*/oclgrind/liboclgrind-rt-icd.so")
    if not found:
        raise FileNotFoundError("Oclgrind is not installed")
    (icd, *_) = found
    limits = {"OCLGRIND_LOCAL_MEM_SIZE": str(48 << 10), "OCLGRIND_NUM_THREADS": "1"}
    return {
        "OCL_ICD_VENDORS": icd,
        "OCLGRIND_DATA_RACES": "1",
        "TUNER_DEVICE": "oclgrind",
        **limits,
    }


class Worker(contextlib.ExitStack):
    """Starts a process when it needs one. Closing ends that process."""

    def __init__(self, environment, target="cpu", gradients=False):
        super().__init__()
        self._task = [target, *["gradients"] * gradients]
        self._environment, self._left = environment, 0

    def _start(self):
        self.close()
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="tuner-fuzz-"))
        self._errors, self._left = Path(folder, "errors"), _CASES_PER_PROCESS
        private = {"TUNER_CACHE": folder, "OMP_WAIT_POLICY": "passive"}
        if "OCLGRIND_DATA_RACES" in self._environment:
            private["OCLGRIND_LOG"] = str(Path(folder, "findings"))
        with self._errors.open("w") as errors:
            process = subprocess.Popen(
                [sys.executable, "-m", __name__, *self._task],
                cwd=Path(__file__).parents[2],
                env=os.environ | self._environment | private,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        self._process = self.enter_context(process)

    def compare(self, cases):
        if self._left <= 0:
            self._start()
        self._left -= len(cases)
        print(json.dumps(cases), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return [Outcome(*fields) for fields in json.loads(answer)]
        status, self._left = self._process.wait(), 0
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        death = f"the process ended: {how}\n{self._errors.read_text()[:3000]}"
        alone = [self.compare([case])[0] for case in cases] if len(cases) > 1 else []
        if any(outcome.failure for outcome in alone):
            return alone
        return [Outcome({}, f"{case.source}\n{death}") for case in cases]


def _serve():
    toolchain._SECONDS_ALLOWED = None
    gc.set_threshold(50_000)
    if "OCLGRIND_LOG" in os.environ:
        # The guess with which a compare-and-swap begins may race: it is only a guess.
        dialects.DIALECTS["opencl"] = replace(
            dialects.OPENCL, before_swap="{swap}(({memory}{bits} *)place, 0, 0)"
        )
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, hard = resource.getrlimit(resource.RLIMIT_CPU)
    for line in sys.stdin:
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + _CPU_SECONDS, hard))
        cases = map(Case.from_json, json.loads(line))
        kind = GradientTrial if sys.argv[2:] else Trial
        print(json.dumps(compare(cases, sys.argv[1], kind)), flush=True)


if __name__ == "__main__":
    _serve()
