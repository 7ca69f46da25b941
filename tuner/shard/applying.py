"""`Plan.apply`: the weights become DTensors, and the model's forward pass runs the plan."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils._pytree import tree_flatten

from tuner.shard import folding, plans, tracing
from tuner.shard.costs import Setting
from tuner.shard.errors import ShardError
from tuner.shard.folding import Network, Run
from tuner.shard.layouts import Layout, Split
from tuner.shard.moving import redistributed
from tuner.shard.plans import Plan
from tuner.shard.rules import PRODUCTS
from tuner.shard.running import Program
from tuner.shard.schedules import schedule_of
from tuner.shard.search import Search, shared_weights

_MOST_PROGRAMS = 64


def apply(plan: Plan, model: nn.Module) -> None:
    weights = dict(model.named_parameters())
    _check(plan, weights)
    device = next(iter(weights.values())).device
    mesh = _mesh(plan.mesh, device)
    placed = {}
    for name, weight in weights.items():
        whole, layout = weight.detach().contiguous(), plan._weights[name][1]
        dist.broadcast(whole, 0)
        own = redistributed(whole, mesh["tensor"], "whole", layout).clone()
        spread = DTensor.from_local(
            own, mesh, [Replicate(), _placement(layout)], shape=whole.shape, stride=whole.stride()
        )
        placed[id(weight)] = nn.Parameter(spread, weight.requires_grad)
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            setattr(module, name, placed[id(weight)])
    seed = torch.tensor(torch.initial_seed() % 2**62, device=device)
    for tensor in (seed, *model.buffers()):
        dist.broadcast(copy := tensor.contiguous(), 0)
        tensor.copy_(copy) if copy is not tensor and 0 not in tensor.stride() else None
    model.forward = _Forward(plan, model, mesh, device, int(seed))


def _check(plan: Plan, weights: dict[str, nn.Parameter]) -> None:
    for name in {*weights, *plan._weights}:
        planned, given = plan._weights.get(name), weights.get(name)
        if planned is None or given is None or tuple(given.shape) != planned[0]:
            raise ShardError(f"the plan is for another model: {name} differs")
        if given.is_meta or isinstance(given, DTensor):
            what = "has no values yet" if given.is_meta else "has been split already"
            raise ShardError(f"{name} {what}")
    if not weights:
        raise ShardError("the model has no parameters")


def _mesh(shape: tuple[int, int], device: torch.device) -> DeviceMesh:
    count = shape[0] * shape[1]
    if not dist.is_initialized():
        if "RANK" not in os.environ:
            raise ShardError(
                f"a plan runs in {count} processes: "
                f"start them with `torchrun --nproc-per-node {count}`"
            )
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    if dist.get_world_size() != count:
        raise ShardError(
            f"the plan is for {count} devices, but there are {dist.get_world_size()} ranks"
        )
    return init_device_mesh(device.type, shape, mesh_dim_names=("data", "tensor"))


def _placement(layout: Layout) -> Placement:
    if not isinstance(layout, Split):
        return Replicate()
    return (
        Shard(layout.dim)
        if layout.outer == 1
        else _StridedShard(layout.dim, split_factor=layout.outer)
    )


class _Forward:
    """Other shapes and modes than the example's are planned anew, around the same weights."""

    def __init__(
        self, plan: Plan, model: nn.Module, mesh: DeviceMesh, device: torch.device, seed: int
    ) -> None:
        self.original: Callable[..., Any] = model.forward
        self.__wrapped__ = self.original
        self._plan, self._model, self._mesh, self._device = plan, model, mesh, device
        self._programs: dict[Hashable, Program] = {}
        self._seed, self._calls = seed, 0

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        model, (leaves, form) = self._model, tree_flatten((args, kwargs))
        weights = dict(model.named_parameters())
        outline = [
            (x.shape, x.dtype, x.requires_grad) if isinstance(x, Tensor) else repr(x)
            for x in leaves
        ]
        modes = [w.requires_grad for w in weights.values()]
        kind = self._device.type
        precision = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind)
        every = (x for module in model.modules() for x in vars(module).values())
        settings = tuple(x for x in every if isinstance(x, int | float | str | None))
        if (
            key := (str(form), tuple(outline), tuple(modes), precision, settings)
        ) not in self._programs:
            self._programs = dict(list(self._programs.items())[-_MOST_PROGRAMS:])
            self._programs[key] = self._program(args, kwargs)
        sources = {("input", str(k)): x for k, x in enumerate(leaves) if isinstance(x, Tensor)}
        sources |= {("parameter", name): w.to_local() for name, w in weights.items()}  # type: ignore[attr-defined]
        sources |= {("buffer", name): buffer for name, buffer in model.named_buffers()}
        self._calls += 1
        return self._programs[key](sources, self._device, hash((self._seed, self._calls)))

    def _program(self, args: Any, kwargs: Any) -> Program:
        plan, graph = self._plan, tracing.trace(self._model, self.original, args, kwargs)
        pins = [plan._pins.get(op.module, "") if op.name in PRODUCTS else "" for op in graph.ops]
        network = Network.of(graph, pins)
        setting, choices = Setting(plan.mesh, plan.hardware, {}), plan._choices
        is_planned = plans.identity(network) == plan._graph
        network = network if is_planned else Network.of(graph, [""] * len(pins))
        blocks = folding.blocks_of(network)
        if not is_planned:
            # A batch that does not divide is worked on whole, by every device of the data axis.
            data = 1 if network.batch % plan.mesh[0] else plan.mesh[0]
            held = {name: layout for name, (_, layout) in plan._weights.items()}
            setting = Setting((data, plan.mesh[1]), plan.hardware, held)
            runs = [Run((block,), {}) for block in blocks]
            found = Search(network, runs, shared_weights(network), setting, None).best(None)
            assert found
            choices = tuple(one.choices for one in found.chosen[: len(blocks)])
        return Program(graph, schedule_of(network, blocks, setting, choices), self._mesh)
