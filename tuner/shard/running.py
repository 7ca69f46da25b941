"""Runs a scheduled graph on this device's parts of its tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.utils._pytree import tree_leaves

from tuner.shard.graph import Graph, Op, Slot
from tuner.shard.layouts import Move, Split, local
from tuner.shard.moving import Moved
from tuner.shard.schedules import Schedule, Step

_DRAWING = ("dropout", "rand", "bernoulli", "normal", "uniform", "multinomial", "exponential")


def _filled(argument: Any, inputs: Sequence[Tensor], device: torch.device) -> Any:
    if isinstance(argument, list | tuple):
        return [_filled(one, inputs, device) for one in argument]
    if isinstance(argument, Slot):
        return inputs[argument.position]
    return device if isinstance(argument, torch.device) else argument


def _draws(op: Op) -> bool:
    if "dropout" in op.name:
        return bool(op.arguments.get("train", True) and op.arguments.get("p"))
    return bool(op.arguments.get("dropout_p")) or any(word in op.name for word in _DRAWING)


class Program:
    def __init__(self, graph: Graph, schedule: Schedule, mesh: DeviceMesh) -> None:
        self._graph, self._steps = graph, schedule.steps
        self._axes = {name: mesh[name] for name in ("data", "tensor")}
        self._place = {name: axis.get_local_rank() for name, axis in self._axes.items()}
        self._count = self._axes["tensor"].size()
        self._drawing = {k for k, op in enumerate(graph.ops) if _draws(op)}
        last = {value: k for k, op in enumerate(graph.ops) for value in op.inputs}
        self._done: list[list[int]] = [[] for _ in graph.ops]
        for value, k in last.items():
            self._done[k].append(value)

    def __call__(
        self, sources: Mapping[tuple[str, str], Tensor], device: torch.device, seed: int
    ) -> Any:
        """`sources` are by their origins and names. All devices get the same `seed`."""
        graph = self._graph
        known = {k: sources.get((x.origin, x.name)) for k, x in enumerate(graph.values) if x.name}
        known |= {k: constant.to(device) for k, constant in graph.constants.items()}
        moved: dict[int, dict[object, Tensor]] = {}
        for k, op in enumerate(graph.ops):
            inputs: list[Any] = [known[value] for value in op.inputs]
            if step := self._steps.get(k):
                for j, (value, way) in enumerate(zip(op.inputs, step.routes, strict=True)):
                    if way:
                        shared = (
                            moved.setdefault(value, {}) if graph.values[value].is_learned else {}
                        )
                        inputs[j] = self._carried(inputs[j], way, shared, step.block)
            if op.target is None:
                break
            with contextlib.ExitStack() as stack:
                if k in self._drawing:
                    stack.enter_context(self._seeded(step, device, hash((seed, k))))
                if not op.records_gradient:
                    stack.enter_context(torch.no_grad())
                arguments = {
                    name: _filled(one, inputs, device) for name, one in op.arguments.items()
                }
                result = self._local(step, arguments) if step else op.target(**arguments)
            results = [result] if isinstance(result, Tensor) else tree_leaves(result)
            known.update(zip(op.outputs, results, strict=False))
            for value in self._done[k]:
                known.pop(value), moved.pop(value, None)
        return graph.form.unflatten([_filled(one, inputs, device) for one in graph.others])

    def _carried(
        self, x: Tensor, way: tuple[Move, ...], shared: dict[object, Tensor], block: int
    ) -> Tensor:
        for k, move in enumerate(way):
            if (key := (block, way[: k + 1])) not in shared:
                shared[key] = Moved.apply(  # type: ignore[no-untyped-call]
                    x if move.has_gradient else x.detach(), self._axes[move.axis], move
                )
            x = shared[key]
        return x

    def _local(self, step: Step, arguments: dict[str, Any]) -> Any:
        op, signature, result = step.rule.op, step.rule.signature, step.along_tensor[-1]
        if op.name in ("reshape", "expand"):
            shape = local(step.rule.shapes[-1], result, self._count)
            return op.target(arguments["self"], shape)
        if op.name == "embedding" and result == "partial":
            return self._own_rows(**arguments)
        for name, one in op.arguments.items() if result == "partial" and signature else ():
            if signature and one == Slot(signature.bias if signature.bias is not None else -1):
                # Each device adds a share of it, and yet has its whole gradient.
                bias = arguments[name]
                arguments[name] = bias.detach() / self._count + (bias - bias.detach())
        return op.target(**arguments)

    def _own_rows(
        self, weight: Tensor, indices: Tensor, padding_idx: int = -1, **_: object
    ) -> Tensor:
        """Zeros for the words that other devices have."""
        first, count = self._place["tensor"] * len(weight), len(weight)
        if (
            not indices.is_cuda
            and indices.numel()
            and not 0 <= indices.min() <= indices.max() < count * self._count
        ):
            raise IndexError("index out of range in self")
        is_own = (indices >= first) & (indices < first + count)
        skipped = padding_idx - first if first <= padding_idx < first + count else -1
        rows = torch.embedding(weight, (indices - first) * is_own, skipped)
        return rows.masked_fill(~is_own[..., None], 0)

    @contextlib.contextmanager
    def _seeded(self, step: Step | None, device: torch.device, seed: int) -> Iterator[None]:
        """Devices draw alike for what they all have, and differently for their own parts."""
        results = {"data": step.along_data[-1], "tensor": step.along_tensor[-1]} if step else {}
        places = [self._place[name] for name, one in results.items() if isinstance(one, Split)]
        is_cuda = device.type == "cuda"
        generator = (
            torch.cuda.default_generators[device.index] if is_cuda else torch.default_generator
        )
        before = generator.get_state()
        generator.manual_seed(hash((seed, *places)) % 2**63)
        try:
            yield
        finally:
            generator.set_state(before)
