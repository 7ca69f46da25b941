"""Time `torch.compile(backend="tuner")` against eager PyTorch and Inductor, in one run.

suites:
  blocks     forward and backward through blocks that are bound by memory
  training   forward and backward through whole networks
  inference  whole networks in eval mode, without gradients
  onnx       ONNX files, against ONNX Runtime

Each case has a new process. Results are compared with the peer's before any time counts.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

import tuner
from benchmarks.models import exported
from benchmarks.models.blocks import BLOCKS
from benchmarks.models.networks import NETWORKS

_SUITES = {"blocks": BLOCKS, "training": NETWORKS, "inference": NETWORKS, "onnx": exported.MODELS}
_TURN_SECONDS = 0.25
_REST_SECONDS = 0.05
_TOLERANCE = 2e-2
"""Of the norm. A maximum or a ReLU that falls the other way changes a gradient by a whole term."""

Call = Callable[[], Sequence[Any]]


@dataclass(slots=True)
class Result:
    """By contender: seconds of a call, of the first one, and the bytes saved for backward."""

    name: str
    seconds: dict[str, float] = field(default_factory=dict)
    first: dict[str, float] = field(default_factory=dict)
    saved: dict[str, int] = field(default_factory=dict)
    share: float = 0.0
    error: float = 0.0

    def speedup(self, *peers: str) -> float:
        return min(self.seconds[peer] for peer in peers) / self.seconds["ours"]


def _torch_calls(
    suite: str, name: str, options: dict[str, Any]
) -> tuple[dict[str, Call], set[int]]:
    """Also the addresses of the weights."""
    torch.manual_seed(0)
    model, inputs = _SUITES[suite][name](False)
    leaves = [one for one in (*inputs, *model.parameters()) if one.requires_grad]
    seed = torch.randn_like(model.train(suite != "inference")(*inputs))

    def call_of(function: Callable[..., torch.Tensor]) -> Call:
        def call() -> Sequence[Any]:
            with torch.set_grad_enabled(suite != "inference"):
                output = function(*inputs)
            return output, *(torch.autograd.grad(output, leaves, seed) if output.grad_fn else ())

        return call

    functions = {
        "eager": model,
        "inductor": torch.compile(model),
        "ours": torch.compile(model, backend="tuner", options=options),
    }
    weights = {one.untyped_storage().data_ptr() for one in model.parameters()}
    return {key: call_of(function) for key, function in functions.items()}, weights


def _saved_bytes(call: Call, weights: set[int]) -> int:
    sizes: dict[int, int] = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        call()
    return sum(size for address, size in sizes.items() if address not in weights)


def _turn(call: Call) -> float:
    """The median, since the least time would leave out what allocation usually costs."""
    time.sleep(_REST_SECONDS)
    times, end = list[float](), time.perf_counter() + _TURN_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(suite: str, name: str, options: argparse.Namespace, scratch: str) -> Result:
    folder = options.keep or Path(scratch)
    os.environ["TUNER_CACHE"] = str(folder / "cache")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    chosen = {"db": folder / "tunings.db", "trials": options.trials, "strict": True}
    if suite == "onnx":
        calls, weights = exported.calls(name, Path(scratch), chosen), set[int]()
    else:
        calls, weights = _torch_calls(suite, name, chosen)
    result, answers = Result(name), {}
    for key, call in calls.items():
        torch.manual_seed(1)
        start = time.perf_counter()
        answers[key] = torch.cat([torch.as_tensor(x).detach().flatten() for x in call()]).double()
        result.first[key] = time.perf_counter() - start
        result.saved[key] = _saved_bytes(call, weights)
    expected = next(iter(answers.values()))
    result.error = float((answers.pop("ours") - expected).norm() / expected.norm())
    result.share = tuner.models.coverage().share
    del answers, expected
    turns = [{key: _turn(call) for key, call in calls.items()} for _ in range(options.rounds)]
    result.seconds = {key: statistics.median(turn[key] for turn in turns) for key in calls}
    if options.explain:
        print(tuner.models.explain())
    return result


def _row(result: Result) -> str:
    peers = [key for key in result.seconds if key != "ours"]
    times = "  ".join(f"{key} {1000 * value:7.2f}" for key, value in result.seconds.items())
    saved = "/".join(f"{value / 1e6:.1f}" for value in result.saved.values())
    first = "/".join(f"{value:.0f}" for value in result.first.values())
    line = f"{result.name:22} {times} ms  {result.speedup(*peers):5.2f}x  first {first} s"
    line += f"  ours {result.share:.0%}" + f"  saved {saved} MB" * any(result.saved.values())
    return line + f"  DIFFERS by {result.error:.1e}" * (not result.error < _TOLERANCE)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--models", choices=_SUITES, required=True)
    add("names", nargs="*", metavar="NAME", help="only these")
    add("--trials", type=int, default=15, help="with 0, recipes are predicted")
    add("--rounds", type=int, default=5, help="turns of each contender")
    add("--resume", type=Path, metavar="FILE", help="keep finished results here, and reuse them")
    add("--keep", type=Path, metavar="FOLDER", help="reuse tunings, and Inductor's code and ours")
    add("--explain", action="store_true", help="also show the regions and their recipes")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - _SUITES[options.models].keys():
        parser.error(f"not in this suite: {', '.join(sorted(unknown))}")
    journal, results = options.resume, []
    kept = json.loads(journal.read_text()) if journal and journal.exists() else {}
    for name in options.names or _SUITES[options.models]:
        key = f"{options.models} {name}, {options.trials} trials, {options.rounds} rounds"
        if key not in kept:
            spawning = multiprocessing.get_context("spawn")
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, spawning) as pool:
                kept[key] = asdict(
                    pool.submit(measure, options.models, name, options, scratch).result()
                )
            if journal:
                journal.with_suffix(".partial").write_text(json.dumps(kept, indent=1))
                journal.with_suffix(".partial").replace(journal)
        results.append(Result(**kept[key]))
        print(_row(results[-1]), flush=True)
    peers = [key for key in results[0].seconds if key != "ours"]
    for group in dict.fromkeys([*((peer,) for peer in peers), tuple(peers)]):
        ratios = [result.speedup(*group) for result in results]
        mean, label = statistics.geometric_mean(ratios), " and ".join(group)
        print(
            f"{'the faster of ' * (len(group) > 1)}{label}: {mean:.2f}x, worst {min(ratios):.2f}x"
        )
    return int(not all(result.error < _TOLERANCE for result in results))
