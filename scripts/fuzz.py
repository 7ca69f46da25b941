"""Compare random programs with NumPy, for as long as you like. A stopped run can be resumed.

python scripts/fuzz.py --programs 20000 --log fuzz.jsonl
python scripts/fuzz.py --programs 2000 --log sanitized.jsonl --sanitize
python scripts/fuzz.py --seed 1234
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

_BATCH = 200
"""Seeds for one process, whose loaded libraries and cache go when it ends."""
_SECONDS_PER_PROGRAM = 10


def work(seeds: list[int], log: Path) -> None:
    from tests.fuzz.differential import Mismatch, check

    for seed in seeds:
        try:
            record(log, seed, counts=check(seed))
        except Mismatch as mismatch:
            record(log, seed, failure=str(mismatch))


def record(log: Path, seed: int, **outcome: object) -> None:
    with log.open("a") as stream:
        stream.write(json.dumps({"seed": seed, **outcome}) + "\n")


def recorded(log: Path) -> dict[int, dict]:
    lines = log.read_text().splitlines() if log.exists() else []
    return {entry["seed"]: entry for entry in (json.loads(x) for x in lines if x.endswith("}"))}


def environment(sanitize: bool) -> dict[str, str]:
    settings = {**os.environ, "OMP_WAIT_POLICY": "passive"}
    if sanitize:
        ask = ["gcc", "-print-file-name=libasan.so"]
        settings |= {
            "TUNER_CC": "gcc",
            "TUNER_CFLAGS": "-fsanitize=address,undefined -fno-sanitize-recover=all",
            "LD_PRELOAD": subprocess.check_output(ask, text=True).strip(),
            "ASAN_OPTIONS": "detect_leaks=0",
        }
    return settings


def run_batch(seeds: list[int], log: Path, settings: dict[str, str]) -> None:
    """A process that dies or hangs has failed at the first seed that it did not record."""
    while seeds:
        command = [sys.executable, __file__, "--log", str(log), "--worker", *map(str, seeds)]
        with tempfile.TemporaryDirectory(prefix="tuner-fuzz-") as cache:
            try:
                done = subprocess.run(
                    command,
                    env=settings | {"TUNER_CACHE": cache},
                    stderr=subprocess.PIPE,
                    text=True,
                    timeout=60 + _SECONDS_PER_PROGRAM * len(seeds),
                    check=False,
                )
                if done.returncode == -2:  # Ctrl-C
                    raise KeyboardInterrupt
                why = f"exit status {done.returncode}\n{done.stderr[:3000]}"
            except subprocess.TimeoutExpired:
                why = "timed out"
        finished = recorded(log)
        seeds = [seed for seed in seeds if seed not in finished]
        if seeds:
            record(log, seeds[0], failure=f"seed {seeds.pop(0)}: {why}")


def report(entries: list[dict]) -> int:
    failures = [entry["failure"] for entry in entries if "failure" in entry]
    print(*failures[:10], sep="\n\n")
    totals = sum((Counter(entry.get("counts", {})) for entry in entries), Counter())
    for name, count in sorted(totals.items()):
        print(f"{count:8}  {name}")
    print(f"{len(entries)} programs, {len(failures)} failed")
    return 1 if failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, help="run this one program, in this process")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--log", type=Path, default=Path("fuzz.jsonl"), help="its seeds are done")
    parser.add_argument("--sanitize", action="store_true", help="AddressSanitizer and UBSan")
    parser.add_argument("--worker", type=int, nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(options.worker, options.log)
        return 0
    if options.seed is not None:
        from tests.fuzz.differential import check

        return report([{"counts": check(options.seed)}])
    wanted, done = range(options.first, options.first + options.programs), recorded(options.log)
    seeds = [seed for seed in wanted if seed not in done]
    size = max(min(_BATCH, len(seeds) // options.jobs), 1)
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    settings, began = environment(options.sanitize), time.monotonic()
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(lambda batch: run_batch(batch, options.log, settings), batches))
    print(f"ran {len(seeds)} programs in {time.monotonic() - began:.0f} s")
    return report([entry for seed, entry in recorded(options.log).items() if seed in wanted])


if __name__ == "__main__":
    sys.exit(main())
