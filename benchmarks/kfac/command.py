"""Steps and time to a target loss. Each method gets its best of seven rates, on another seed."""

from __future__ import annotations

import argparse
import math
import statistics
from collections.abc import Sequence

import torch

from benchmarks.kfac.tasks import TASKS, Task, train

_MIDDLE_RATES = {"sgd": 0.06, "adam": 0.01, "kfac": 0.03}
_TUNING_SEED, _SEEDS = 100, range(5)


def _tuned(task: Task, method: str) -> float:
    """A run ends once it can no longer be the best."""
    runs, most = {}, task.most_steps
    for power in (0, 1, -1, 2, -2, 3, -3):
        rate = _MIDDLE_RATES[method] * 2**power
        run = train(task, method, rate, _TUNING_SEED, most)
        runs[rate] = run.steps, run.loss if math.isfinite(run.loss) else math.inf
        most = int(min(most, run.steps))
    return min(runs, key=runs.__getitem__)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kfac", nargs="*", choices=list(TASKS), required=True)
    torch.set_num_threads(1)
    for name in parser.parse_args(arguments).kfac or TASKS:
        task = TASKS[name]
        rates = {method: _tuned(task, method) for method in _MIDDLE_RATES}
        runs = [
            [train(task, *pair, seed, task.most_steps) for pair in rates.items()] for seed in _SEEDS
        ]
        for (method, rate), own in zip(rates.items(), zip(*runs, strict=True), strict=True):
            steps, seconds, held = (
                statistics.median(getattr(one, field) for one in own)
                for field in ("steps", "seconds", "held_out")
            )
            print(
                f"{name:12} {method:5} rate {rate:<7g} steps {steps:5g}  {seconds:.3f} s  "
                f"held out {held:.3f}  by seed {[one.steps for one in own]}",
                flush=True,
            )
    return 0
