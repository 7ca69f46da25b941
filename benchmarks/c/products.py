"""One matrix product as C loops in six orders, and as NumPy."""

from __future__ import annotations

import itertools
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

_IN_C = """#include "harness.h"

void product(int n, double a[n][n], double b[n][n], double c[n][n])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++)
            c[i][j] = 0;
    LOOPS
        c[i][j] += a[i][k] * b[k][j];
}

int main(int count, char **words)
{
    int n = 768;
    void *a = reals(n * n, -1, 1), *b = reals(n * n, -1, 1), *c = reals(n * n, 0, 0);
    for (int k = 0; k < atoi(words[1]); k++)
        TIMED(product(n, a, b, c));
    return 0;
}
"""
_IN_NUMPY = """import sys, time, numpy as np, tuner

def product(a, b, c):
    c[:] = a @ b

a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, 768, 768))
fast = tuner.compile(product, a, b, c, trials=int(sys.argv[2]), strict=True)
for _ in range(int(sys.argv[1])):
    began = time.perf_counter()
    fast(a, b, c)
    print("seconds", time.perf_counter() - began, file=sys.stderr)
"""


def main(tune: tuple[str, ...], flags: tuple[str, ...], trials: int, rounds: int) -> int:
    """All share one database. A turn's time is the least of 50 products."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TUNER_DB": f"{folder}/tunings.db", "TUNER_CACHE": folder}

        def run(*words: str) -> str:
            return subprocess.run(
                words, cwd=folder, env=environment, capture_output=True, text=True, check=True
            ).stderr

        Path(folder, "in_numpy.py").write_text(_IN_NUMPY)
        run(sys.executable, "in_numpy.py", "1", str(trials))
        commands = {"numpy": [sys.executable, "in_numpy.py", "50", "0"]}
        for order in map("".join, itertools.permutations("ijk")):
            loops = " ".join(f"for (int {x} = 0; {x} < n; {x}++)" for x in order)
            Path(folder, f"{order}.c").write_text(_IN_C.replace("LOOPS", loops))
            building = [
                "gcc",
                *flags,
                f"-I{Path(__file__).with_name('kernels')}",
                f"{order}.c",
                "-o",
                order,
            ]
            command = f"{shlex.join(building)} && ./{order} 1"
            run(*tune, f"{order}.c", "--run", command, "--only", "product", "--trials", str(trials))
            run(*tune, "cc", *building)
            commands[order] = [f"./{order}", "50"]
        turns = [
            {name: min(map(float, run(*words).split()[1::2])) for name, words in commands.items()}
            for _ in range(rounds)
        ]
    seconds = {name: statistics.median(turn[name] for turn in turns) for name in commands}
    for name, value in seconds.items():
        print(f"{name:8}{1000 * value:7.2f} ms")
    print(f"slowest over fastest: {max(seconds.values()) / min(seconds.values()):.2f}")
    return 0
