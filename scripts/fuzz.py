"""Compare random programs with NumPy, for as long as you like. A stopped run can be resumed.

python scripts/fuzz.py --programs 20000 --log fuzz.jsonl
python scripts/fuzz.py --programs 2000 --log sanitized.jsonl --sanitize
python scripts/fuzz.py --programs 500 --log opencl.jsonl --target opencl --sanitize
python scripts/fuzz.py --programs 2000 --log gradients.jsonl --gradients
python scripts/fuzz.py --shrink 1234
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import statistics
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.device import emulator
from tests.fuzz.cases import DATA, OPTIMISED, REAL_DATA, Case, drawn, shrunk
from tests.fuzz.isolation import Worker, oclgrind, sanitizers

_MOST_REPEATS = 3
"""A program that is drawn again has other arguments and recipes. It is run, but not counted."""


def recorded(log: Path) -> list[dict]:
    """A line for each seed. One that was cut short is drawn again."""
    lines = log.read_text().splitlines() if log.exists() else []
    return [entry for line in lines if line.endswith("}]") for entry in json.loads(line)]


def distinct(entries: list[dict]) -> dict[str, dict]:
    return {entry["digest"]: entry for entry in entries if "refused" not in entry["counts"]}


class Run:
    """Hands the seeds that the log lacks to any number of threads."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.stopped, self._lock = options, False, threading.Lock()
        entries = recorded(options.log)
        done = {entry["seed"] for entry in entries}
        self._seeds = (seed for seed in itertools.count(options.first) if seed not in done)
        self._runs = Counter(entry["digest"] for entry in entries)
        self._programs = set(distinct(entries))

    def _next(self) -> tuple[int, list[Case]] | None:
        with self._lock:
            if self.stopped or len(self._programs) >= self.options.programs:
                return None
            seed = next(self._seeds)
            cases = drawn(seed, self.options.optimised, self.options.kinds)
            self._runs.update(case.digest for case in cases)
            return seed, [case for case in cases if self._runs[case.digest] <= _MOST_REPEATS]

    def work(self, environment: dict[str, str]) -> None:
        with Worker(environment, self.options.target, self.options.gradients) as worker:
            for seed, cases in iter(self._next, None):
                facts = ("digest", "family", "data", "statements")
                entries = [
                    {"seed": seed, **{f: getattr(case, f) for f in facts}, **outcome._asdict()}
                    for case, outcome in zip(cases, worker.compare(cases), strict=True)
                ]
                with self._lock, self.options.log.open("a") as stream:
                    stream.write(f"\n{json.dumps(entries)}")
                    self._programs.update(distinct(entries))


def extend(options: argparse.Namespace, environment: dict[str, str]) -> None:
    run = Run(options)
    with ThreadPoolExecutor(options.jobs) as pool:
        try:
            jobs = [pool.submit(run.work, environment) for _ in range(options.jobs)]
            for job in as_completed(jobs):
                job.result()
        finally:
            run.stopped = True
    print(f"this run took {sum(os.times()[:4]):.0f} s of CPU time")


def report(entries: list[dict]) -> None:
    failures = [entry for entry in entries if entry["failure"]]
    for entry in failures[:5]:
        print(f"seed {entry['seed']}:\n{entry['failure']}")
    totals: Counter[str] = Counter()
    for entry in entries:
        totals.update(
            {f"shape {entry['family']}": 1, f"data {entry['data']}": 1, **entry["counts"]}
        )
    for name, count in sorted(totals.items()):
        print(f"{count:8}  {name}")
    sizes = [entry["statements"] for entry in distinct(entries).values()]
    print(
        f"{len(sizes)} distinct programs (median {statistics.median(sizes or [0]):g} statements) "
        f"in {len(entries)} runs, {len(failures)} failed"
    )
    if failures:
        print("to shrink, add --shrink and one of:", *sorted({entry["seed"] for entry in failures}))


def shrink(options: argparse.Namespace, environment: dict[str, str]) -> int:
    with Worker(environment, options.target, options.gradients) as worker:
        drawing = options.optimised, options.kinds
        failure = shrunk(options.shrink, lambda case: worker.compare([case])[0].failure, *drawing)
    print(failure or f"no program of seed {options.shrink} fails")
    return 1 if failure else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--programs", type=int, default=1000, help="distinct ones; 0 only reports")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--shrink", type=int, metavar="SEED", help="make this seed's failure small")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--log", type=Path, default=Path("fuzz.jsonl"), help="its seeds are done")
    parser.add_argument("--optimised", type=float, default=OPTIMISED, help="the share not at -O0")
    parser.add_argument("--sanitize", action="store_true", help="ASan and UBSan, or Oclgrind")
    parser.add_argument("--target", choices=("cpu", "cuda", "opencl"), default="cpu")
    parser.add_argument("--emulate", action="store_true", help="run CUDA kernels on the CPU")
    parser.add_argument("--gradients", action="store_true", help="compare those with slopes")
    options = parser.parse_args()
    options.kinds = REAL_DATA if options.gradients else DATA
    environment = emulator.environment() if options.emulate else {}
    if options.sanitize:
        environment |= oclgrind() if options.target == "opencl" else sanitizers()
    if options.shrink is not None:
        return shrink(options, environment)
    extend(options, environment)
    entries = recorded(options.log)
    report(entries)
    return 1 if any(entry["failure"] for entry in entries) else 0


if __name__ == "__main__":
    sys.exit(main())
