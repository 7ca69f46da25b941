"""Tune C programs as a user would, and time them against gcc and Polly in turns.

suites:
  programs  tests/programs/c
  kernels   benchmarks/c/kernels
  products  a matrix product in six loop orders and in NumPy, against each other

Each program times its own kernel, once, in a new process. Its printed results must match gcc's.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.c import products

ROOT = Path(__file__).resolve().parents[2]
SUITES = {"programs": ROOT / "tests/programs/c", "kernels": ROOT / "benchmarks/c/kernels"}
TUNE = (sys.executable, "-m", "tuner")

_FLAGS = ("-O3", "-march=native")
_POLLY = ("-polly", "-polly-parallel", "-polly-vectorizer=stripmine")
_COMPILERS = {
    "gcc": ("gcc",),
    "polly": ("clang", *(word for flag in _POLLY for word in ("-mllvm", flag)), "-lgomp"),
    "ours": (*TUNE, "cc", "gcc"),
}


def are_alike(printed: str, expected: str) -> bool:
    mine, theirs = (list(map(float, text.split())) for text in (printed, expected))
    pairs = zip(mine, theirs, strict=False)
    return len(mine) == len(theirs) and all(math.isclose(*p, rel_tol=1e-6) for p in pairs)


def measure(source: Path, trials: int, rounds: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TUNER_DB": f"{folder}/tunings.db", "TUNER_CACHE": folder}

        def run(*words: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                words, cwd=folder, env=environment, capture_output=True, text=True, check=True
            )

        def building(name: str) -> list[str]:
            return [*_COMPILERS[name], *_FLAGS, str(source), "-o", name, "-lm"]

        command = f"{shlex.join(building('gcc'))} && ./gcc"
        run(*TUNE, str(source), "--run", command, "--only", source.stem, "--trials", str(trials))
        for name in _COMPILERS:
            run(*building(name))
        turns = [{name: run(f"./{name}") for name in _COMPILERS} for _ in range(rounds)]
        is_swapped = b"kindred_" in Path(folder, "ours").read_bytes()
    seconds = {
        name: statistics.median(float(turn[name].stderr.split()[1]) for turn in turns)
        for name in _COMPILERS
    }
    matches = all(are_alike(turn["ours"].stdout, turn["gcc"].stdout) for turn in turns)
    return {"seconds": seconds, "matches": matches, "is_swapped": is_swapped}


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--c", choices=[*SUITES, "products"], required=True)
    add("names", nargs="*", metavar="NAME", help="only these")
    add("--trials", type=int, default=20)
    add("--rounds", type=int, default=5, help="runs of each program")
    add("--resume", type=Path, metavar="FILE", help="keep finished results here, and reuse them")
    options = parser.parse_args(arguments)
    if options.c == "products":
        return products.main(TUNE, _FLAGS, options.trials, options.rounds)
    sources = {path.stem: path for path in sorted(SUITES[options.c].glob("*.c"))}
    if unknown := set(options.names) - sources.keys():
        parser.error(f"not in this suite: {', '.join(sorted(unknown))}")
    journal, results = options.resume, []
    kept = json.loads(journal.read_text()) if journal and journal.exists() else {}
    for name in options.names or sources:
        if (key := f"{name}, {options.trials} trials, {options.rounds} rounds") not in kept:
            kept[key] = measure(sources[name], options.trials, options.rounds)
            if journal:
                journal.with_suffix(".partial").write_text(json.dumps(kept, indent=1))
                journal.with_suffix(".partial").replace(journal)
        results.append(result := kept[key])
        times = "".join(f"{who:>7} {1000 * s:7.1f}" for who, s in result["seconds"].items())
        notes = "  as written" * (not result["is_swapped"]) + "  DIFFERS" * (not result["matches"])
        print(f"{name:20}{times} ms{notes}", flush=True)
    for peer in ("gcc", "polly"):
        ratios = [one["seconds"][peer] / one["seconds"]["ours"] for one in results]
        print(f"{peer}: {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")
    return int(not all(one["matches"] for one in results))
