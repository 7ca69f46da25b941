"""`search` times planning for a 70B-shaped Llama. `ranking` times plans on two ranks."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from scipy import stats

from tests.torchrun import on_ranks
from tuner import shard
from tuner.shard import folding, planning, tracing

_DEVICES, _LIMIT_AT_80 = 64, 80e9


def _network(layers: int) -> tuple[folding.Network, float]:
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "vocab_size": 128256}
    config = transformers.LlamaConfig(
        num_hidden_layers=layers,
        num_attention_heads=64,
        num_key_value_heads=8,
        use_cache=False,
        **sizes,
    )
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config).bfloat16()
    began = time.perf_counter()
    graph = tracing.trace(model, model.forward, (torch.zeros(8, 1024, dtype=torch.long),), {})
    return folding.Network.of(graph, [""] * len(graph.ops)), time.perf_counter() - began


def _search(unfolded: bool) -> None:
    for layers in (8, 80, 96):
        network, tracing_seconds = _network(layers)
        limit = int(_LIMIT_AT_80 * (layers + 4) / 84)
        for folds in (True, False)[: 1 + (unfolded and layers == 96)]:
            began = time.perf_counter()
            found = planning.search(network, _DEVICES, limit, shard.Hardware(), folds=folds)[0]
            print(
                f"{layers} layers, {'folded' if folds else 'unfolded'}: "
                f"tracing {tracing_seconds:.1f} s, search {time.perf_counter() - began:.3f} s; "
                f"mesh {found.setting.mesh}, step {found.seconds:.4f} s, "
                f"{found.size / 1e9:.1f} of {limit / 1e9:.1f} GB",
                flush=True,
            )


def _ranking() -> None:
    with tempfile.TemporaryDirectory() as folder:
        found = on_ranks(2, "benchmarks.shard.ranking", Path(folder))[0]
    for name, (predicted, measured) in found.items():
        print(f"{name:28} predicted {1e3 * predicted:6.1f}  measured {1e3 * measured:6.1f} ms")
    print(
        f"Spearman over {len(found)} plans: {stats.spearmanr(list(found.values())).statistic:.2f}"
    )


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shard", choices=("search", "ranking"), required=True)
    parser.add_argument("--unfolded", action="store_true", help="also that, at 96 layers")
    options = parser.parse_args(arguments)
    _search(options.unfolded) if options.shard == "search" else _ranking()
    return 0
