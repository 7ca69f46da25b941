"""What each rank does in `test_training`: it trains under plans, beside a copy in one process."""

import copy
import json
import sys
import traceback
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode

from tests.shard import zoo
from tuner import shard

WORDS = ("all_reduce", "all_gather", "reduce_scatter")


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(kind is not torch.Tensor and kind.__name__ == "DTensor" for kind in types):
            return NotImplemented
        if "c10d" in func.namespace and not any(word in str(func) for word in ("wait", "wrap")):
            self.counts[next((word for word in WORDS if word in str(func)), str(func))] += 1
        return func(*args, **kwargs or {})


def outputs_of(result):
    if isinstance(result, torch.Tensor):
        return [result]
    return [one for one in result.values() if isinstance(one, torch.Tensor)]


def loss_of(outputs):
    return sum((one * torch.arange(one.numel()).view_as(one).cos()).mean() for one in outputs)


def distance(ours, theirs):
    """Relative to the largest of the expected numbers."""
    pairs = [
        (x.full_tensor() if hasattr(x, "full_tensor") else x, y)
        for x, y in zip(ours, theirs, strict=True)
    ]
    assert all(x.shape == y.shape for x, y in pairs)
    return (
        max((x - y).abs().max() for x, y in pairs) / max(y.abs().max() for _, y in pairs)
    ).item()


def tightest(model, inputs, devices):
    try:
        shard.plan(model, inputs, devices, 1)
    except shard.ShardLimitError as error:
        return shard.plan(model, inputs, devices, error.smallest)


def training(name, devices, is_tight):
    model, inputs = zoo.made(name)
    plan = (
        tightest(model, inputs, devices)
        if is_tight
        else shard.plan(model, inputs, devices, hardware=zoo.SLOW)
    )
    plan.save(path := Path(f"plan{dist.get_rank()}.json"))
    alone = copy.deepcopy(model)
    models = shard.Plan.load(path).apply(model), alone
    optimisers = [torch.optim.Adam(one.parameters(), 1e-3, eps=1e-4) for one in models]
    found = {"predicted": plan.collectives, "layouts": sorted(set(plan.layouts.values()))}
    for step in range(5):
        expected = outputs_of(alone(**inputs))
        loss_of(expected).backward()
        model(**inputs) if step == 0 else None
        alone(**inputs) if step == 0 else None
        with Counting() as counting:
            outputs = outputs_of(model(**inputs))
            loss_of(outputs).backward()
        if step == 0:
            gradients = ([w.grad for w in one.parameters()] for one in models)
            found |= {
                "counted": counting.counts,
                "outputs": distance(outputs, expected),
                "gradients": distance(*gradients),
            }
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    found["weights"] = distance(*(list(one.parameters()) for one in models))
    fewer = {key: value[:3] for key, value in inputs.items()}
    with torch.no_grad():
        found["another batch"] = distance(*(outputs_of(one.eval()(**fewer)) for one in models))
    held = sum(w.to_local().numel() for w in model.parameters())
    return found | {"held": held / sum(w.numel() for w in alone.parameters())}


def dropout(devices):
    model, inputs = zoo.made("gpt2", 0.3)
    tightest(model, inputs, devices).apply(model)
    first, second = (model(**inputs).logits.detach() for _ in range(2))
    dist.broadcast(of_rank_zero := first.clone(), 0)
    return {
        "between ranks": distance([first], [of_rank_zero]),
        "between calls": distance([first], [second]),
    }


def main():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    found = {}
    for key, (name, devices, *rest) in json.loads(sys.argv[1]).items():
        try:
            devices = tuple(devices)
            found[key] = dropout(devices) if name == "dropout" else training(name, devices, *rest)
        except Exception:
            found[key] = {"error": traceback.format_exc()}
    found["hardware"] = asdict(shard.measure(mesh=devices))
    Path(f"rank{dist.get_rank()}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
