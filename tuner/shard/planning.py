"""`tuner.shard.plan`"""

from __future__ import annotations

import fnmatch
import time
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from tuner.db import location
from tuner.gradients.api import as_bytes
from tuner.runtime import project
from tuner.shard import folding, groups, plans, tracing
from tuner.shard.costs import Setting
from tuner.shard.errors import ShardError, ShardLimitError
from tuner.shard.folding import Network, Run
from tuner.shard.graph import Graph
from tuner.shard.hardware import Hardware
from tuner.shard.memory import Memory
from tuner.shard.plans import Effort, Plan
from tuner.shard.rules import PRODUCTS
from tuner.shard.search import Found, Search, shared_weights


def plan(
    model: nn.Module,
    example_inputs: Tensor | Sequence[Any] | Mapping[str, Any],
    devices: int | tuple[int, int],
    memory_limit: int | str | None = None,
    *,
    hardware: Hardware | None = None,
    layouts: Mapping[str, str] | None = None,
    db: location.Choice = None,
) -> Plan:
    """The quickest way to train the model on so many devices. Its weights need not exist yet.

    example_inputs  one whole batch: a tensor, positional arguments, or a dict of named ones.
    devices         their number, or a mesh as `(data, tensor)`.
    memory_limit    bytes on each device, or a text such as "80 GB".
    hardware        speeds and links: given, or from `measure`.
    layouts         fixes those of modules, such as `{"*.mlp.up": "column"}`.
    """
    began = time.perf_counter()
    limit = None if memory_limit is None else as_bytes(memory_limit)
    _check(devices)
    is_named = isinstance(example_inputs, Mapping)
    args = (
        ()
        if is_named
        else (example_inputs,)
        if isinstance(example_inputs, Tensor)
        else example_inputs
    )
    forward = getattr(model.forward, "original", model.forward)
    graph = tracing.trace(model, forward, tuple(args), dict(example_inputs) if is_named else {})
    network = Network.of(graph, _pins(graph, layouts or {}))
    memory, traced = Memory(project.around(".").database(db)), time.perf_counter()
    found, blocks, searches = search(network, devices, limit, hardware or Hardware(), memory)
    effort = Effort(
        traced - began,
        time.perf_counter() - traced,
        len(blocks),
        searches[0].distinct,
        sum(one.looked for one in searches),
        sum(one.seeded for one in searches),
    )
    memory.save()
    return plans.of(network, blocks, found, limit, effort)


def search(
    network: Network,
    devices: int | tuple[int, int],
    limit: int | None,
    hardware: Hardware,
    memory: Memory | None = None,
    folds: bool = True,
) -> tuple[Found, list[folding.Block], list[Search]]:
    blocks, shared = folding.blocks_of(network), shared_weights(network)
    runs = folding.runs_of(network, blocks) if folds else [Run((block,), {}) for block in blocks]
    searches, refusals = [], []
    for mesh in _meshes(devices, network.batch):
        try:
            searches.append(
                Search(network, runs, shared, Setting(mesh, hardware, {}), memory, folds)
            )
        except ShardError as refusal:
            refusals.append(refusal)
    if not searches:
        raise refusals[0]
    best = None
    for one in sorted(searches, key=lambda one: one.least_seconds):
        found = one.best(limit) if best is None or one.least_seconds < best.seconds else None
        best = (
            found if found and (best is None or found.seconds < best.seconds * (1 - 1e-9)) else best
        )
    if best is None:
        smallest = min(found.size for one in searches if (found := one.best(None, "size")))
        raise ShardLimitError(limit or 0, smallest, _undivided(network.graph, devices))
    return best, blocks, searches


def _check(devices: object) -> None:
    counts = devices if isinstance(devices, tuple) and len(devices) == 2 else (devices,)
    if not all(type(count) is int and count > 0 for count in counts):
        raise ValueError(f"devices must be their number, or a pair (data, tensor), not {devices!r}")


def _meshes(devices: int | tuple[int, int], batch: int) -> list[tuple[int, int]]:
    """Along the tensor axis the batch may be split too, so that covers a mesh of one axis."""
    if isinstance(devices, int):
        return [
            (n, devices // n)
            for n in range(1, devices + 1)
            if devices % n == batch % n == 0 and (n == 1 or n < devices)
        ]
    if batch % devices[0]:
        raise ShardError(f"the model's batch of {batch} does not divide among {devices[0]} devices")
    return [devices]


def _pins(graph: Graph, layouts: Mapping[str, str]) -> list[str]:
    if unknown := [name for name in layouts.values() if name not in groups.NAMES]:
        raise ValueError(f"there is no layout {unknown[0]!r}; there are {', '.join(groups.NAMES)}")
    modules = {op.module for op in graph.ops if op.name in PRODUCTS}
    chosen: dict[str, str] = {}
    for pattern, name in layouts.items():
        if not (matching := [one for one in modules if fnmatch.fnmatchcase(one, pattern)]):
            raise ShardError(f"no module with a product of its own is called {pattern!r}")
        chosen |= dict.fromkeys(matching, name)
    return [chosen.get(op.module, "") if op.name in PRODUCTS else "" for op in graph.ops]


def _undivided(graph: Graph, devices: int | tuple[int, int]) -> str:
    count = devices if isinstance(devices, int) else devices[1]
    weights = (one for one in graph.values if one.origin == "parameter" and len(one.shape) > 1)
    stuck = [one for one in weights if all(n % count for n in one.shape)]
    if not stuck:
        return ""
    largest = max(stuck, key=lambda one: one.size)
    return f". The sizes {largest.shape} of {largest.name} do not divide among {count} devices"
