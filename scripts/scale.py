#!/usr/bin/env python3
"""Measure how scanning grows with the number of files, and what a million calls leave behind.

The files are this checkout's kernels and sources, repeated, with their examples renamed so that
nothing is imported. Memory is the peak of the largest process.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.runtime.test_scale import LEAKS  # noqa: E402


def _scan(count: int) -> str:
    folders = ("datasets/kernels", "benchmarks/kernels", "tuner", "transforms", "embeddings")
    paths = sorted(path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    texts = [path.read_text().replace("example_", "sample_") for path in paths]
    lines = 0
    with tempfile.TemporaryDirectory() as top:
        for number, text in zip(range(count), itertools.cycle(texts)):
            path = Path(top, str(number // 50), f"module{number}.py")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
            lines += text.count("\n")
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        child = subprocess.Popen([sys.executable, "-m", "tuner", top], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) != 2:
        raise SystemExit("the scan did not end with nothing to tune")
    return f"{count} files, {lines} lines: {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def _calls(count: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "calls.py").write_text(LEAKS)
        grown = subprocess.check_output([sys.executable, "calls.py", str(count)], cwd=folder)
    resident, blocks, *_ = map(int, grown.split())
    return f"{count} calls: {resident} more bytes resident, {blocks} more Python objects"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="*", default=[0, 5000, 50_000])
    parser.add_argument("--calls", type=int, default=1_000_000)
    options = parser.parse_args()
    for count in options.files:
        print(_scan(count), flush=True)
    print(_calls(options.calls))


if __name__ == "__main__":
    main()
