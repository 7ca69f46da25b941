#!/usr/bin/env python
"""Measure what the tuner itself costs: first calls, later processes, small calls and memory."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "tests" / "programs"

# Prints the seconds for `import tuner` (NumPy's import included) and a first call, beyond a later
# call's, and the heavy libraries that were loaded.
FIRST_CALL = """
import copy, importlib, json, sys, time
start = time.perf_counter()
import tuner
imported = time.perf_counter() - start
module = importlib.import_module(sys.argv[1])
arguments = getattr(module, "example_" + sys.argv[1])()
function, seconds = tuner.jit(getattr(module, sys.argv[1]), strict=True), []
for fresh in [copy.deepcopy(arguments) for _ in range(3)]:
    time.sleep(0.2)
    start = time.perf_counter()
    function(*fresh)
    seconds.append(time.perf_counter() - start)
heavy = sorted({"torch", "faiss", "optuna", "islpy"} & set(sys.modules))
print(json.dumps([imported + seconds[0] - min(seconds[1:]), heavy]))
"""

SMALL_CALL = """
import json, timeit
import numpy as np, tuner

@tuner.jit(strict=True)
def step(x, v, dt=0.5):
    x += dt * v
    return np.sqrt(x * x + v * v)

x, v = np.ones(4), np.ones(4)
step(x, v)
print(json.dumps(min(timeit.repeat(lambda: step(x, v), number=20_000, repeat=5)) / 20_000))
"""

STATEMENTS = (
    "t = a[1:-1] * {k}.5 + b[2:] - b[:-2]",
    "s = s * 0.5 + t.sum() / (1 + {k})",
    "b[1:-1] = np.where(t > s, t, a[:-2]) / {k}.5",
    "for i in range(1, len(a)): a[i] = 0.5 * a[i - 1] + b[i] / {k}.5",
    "a[{k} % len(a)] += s",
)


class Sandbox:
    """A fresh database and cache, and Python processes that use them."""

    def __init__(self, folder):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.environment = os.environ | {
            "TUNER_DB": str(self.folder / "tuning.db"),
            "TUNER_CACHE": str(self.folder / "cache"),
            "PYTHONPATH": os.pathsep.join([str(PROGRAMS), str(self.folder)]),
        }

    def run(self, text, *arguments):
        script = self.folder / "measured.py"
        script.write_text(text)
        command = [sys.executable, str(script), *arguments]
        output = subprocess.run(command, env=self.environment, check=True, stdout=subprocess.PIPE)
        return json.loads(output.stdout)

    def tune(self, name, trials):
        """Gives the peak resident bytes of the tuner and all its children together."""
        command = [
            sys.executable,
            "-m",
            "tuner",
            str(PROGRAMS / f"{name}.py"),
            f"--trials={trials}",
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process, peak = subprocess.Popen(command, env=self.environment, **quiet), 0
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return peak


def resident_bytes(pid):
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return own + sum(resident_bytes(c) for path in lists for c in path.read_text().split())
    except OSError:
        return 0


def cold(folder, names):
    seconds = {name: Sandbox(folder).run(FIRST_CALL, name)[0] for name in names}
    slowest, median = max(seconds, key=seconds.get), statistics.median(seconds.values())
    print(
        f"first call with an empty database and cache: median {median:.1f} s"
        f" of {len(names)}, at most {seconds[slowest]:.1f} s ({slowest})"
    )


def tuned(folder, names):
    for name in names:
        sandbox = Sandbox(folder)
        peak = sandbox.tune(name, 5)
        runs = [sandbox.run(FIRST_CALL, name) for _ in range(3)]
        heavy = sorted({library for _, loaded in runs for library in loaded})
        print(
            f"{name}: tuning peaks at {peak / 2**20:.0f} MiB; a new process then pays"
            f" {statistics.median(seconds for seconds, _ in runs):.2f} s"
            f" and imports {', '.join(heavy) or 'nothing heavy'}"
        )


def small(folder, _names):
    print(f"a call on tiny arrays: {1e6 * Sandbox(folder).run(SMALL_CALL):.1f} microseconds")


def growth(folder, _names):
    for count in (50, 125, 250, 500):
        sandbox = Sandbox(folder)
        lines = (STATEMENTS[k % len(STATEMENTS)].format(k=k + 1) for k in range(count))
        (sandbox.folder / "lengthy.py").write_text(
            "import numpy as np\ndef lengthy(a, b, s):\n"
            + "".join(f"    {line}\n" for line in lines)
            + "    return s\ndef example_lengthy():\n    return np.ones(5000), np.ones(5000), 1.0\n"
        )
        print(f"first call of {count} statements: {sandbox.run(FIRST_CALL, 'lengthy')[0]:.1f} s")


def main():
    parts = {part.__name__: part for part in (cold, tuned, small, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="by default, all")
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help="by default, all")
    options = parser.parse_args()
    names = options.names or sorted(path.stem for path in PROGRAMS.glob("*.py"))
    with tempfile.TemporaryDirectory() as folder:
        for name in options.part or parts:
            parts[name](folder, names)


if __name__ == "__main__":
    main()
