#!/usr/bin/env python3
"""Kill searches at random moments, with SIGKILL and Ctrl-C, and check that nothing is lost.

Each database is killed into five times, from its creation on. Some runs are short, so that kills
also fall among the finalists and the storing of the winner.
"""

import argparse
import random
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.faults.killing import kill_once

_PER_DATABASE = 5


def _series(seed: int) -> int:
    """How many measurements were reported before the kills that struck."""
    rng, kills, total = random.Random(seed), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        while kills < _PER_DATABASE:
            how, wait = rng.choice([signal.SIGKILL, signal.SIGINT]), rng.choice([0, 1, 1, 2, 4])
            delay = rng.uniform(0, 0.4 if wait else 2.5)
            count, code = kill_once(Path(folder), how, wait, delay, rng.choice([4, 1000]))
            kills, total = kills + (code != 0), total + count
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the first; a run resumes from a later")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + -(-options.kills // _PER_DATABASE))
    total = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for done, count in enumerate(pool.map(_series, seeds), 1):
            total += count
            print(f"{done * _PER_DATABASE} kills, {total} measurements, none lost", flush=True)


if __name__ == "__main__":
    main()
