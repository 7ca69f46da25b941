#!/usr/bin/env python
"""Compare random C nests, swapped with random recipes, with gcc's code for them as written."""

import argparse
import multiprocessing
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fuzz import c_nests


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="seed; each program has the next")
    options, counts = parser.parse_args(), Counter[str]()
    seeds = iter(range(options.first, options.first + options.programs))
    while counts["programs"] < options.programs:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for seed in seeds:
                try:
                    counts += pool.submit(c_nests.run, seed).result()
                except Exception as error:
                    counts.update(programs=1, failed=1)
                    print(f"FAILED {seed}:", "".join(traceback.format_exception(error)), flush=True)
                    if isinstance(error, BrokenProcessPool):
                        break
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    return int("failed" in counts)


if __name__ == "__main__":
    sys.exit(main())
