"""On each rank: training steps of a gated MLP under nine plans, in turns."""

from __future__ import annotations

import itertools
import json
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist

from tests.shard import zoo
from tuner import shard


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    hardware, cases = shard.measure(), {}
    for first, last in itertools.product(
        ("replicated", "data", "column"), ("replicated", "data", "row")
    ):
        model, x = zoo.gated(2, 512, 2048)[0], torch.randn(256, 512)
        layouts = {"*.gate": first, "*.up": first, "*.down": last}
        plan = shard.plan(model, x, (1, 2), hardware=hardware, layouts=layouts)
        optimiser = torch.optim.Adam(plan.apply(model).parameters())
        cases[f"{first}, then {last}"] = plan.seconds, model, optimiser, list[float]()
    for _, (_, model, optimiser, times) in itertools.product(range(20), cases.values()):
        dist.barrier()
        began = time.perf_counter()
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()
        times.append(time.perf_counter() - began)
    found = {name: (case[0], statistics.median(case[-1][1:])) for name, case in cases.items()}
    Path(f"rank{dist.get_rank()}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
