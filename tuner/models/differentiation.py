"""PyTorch's own differentiation of a graph, with both passes compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from tuner.models import accounts, decompositions, layouts
from tuner.models.assembly import assemble
from tuner.models.settings import Settings


def stages(settings: Settings, title: str) -> dict[str, Any]:
    """What AOTAutograd takes to compile with us."""

    def compiler(stage: str) -> Callable[[GraphModule, Any], Callable[..., Any]]:
        def run(module: GraphModule, inputs: Any) -> Callable[..., Any]:
            frozen: Sequence[Node] = ()
            if stage == "inference":
                layouts.channels_last(module.graph)
                frozen = _weights(module) if settings.freeze else ()
            assembled, account = assemble(module, settings, f"{title}, {stage}", frozen)
            accounts.record(account)
            return _boxed(assembled)

        return run

    return {
        "fw_compiler": compiler("forward"),
        "bw_compiler": compiler("backward"),
        "inference_compiler": compiler("inference"),
        "partition_fn": partition,
        "decompositions": decompositions.table(),
    }


def _boxed(module: GraphModule) -> Callable[..., Any]:
    forward = module.forward

    def call(inputs: list[Any]) -> Any:
        return forward(inputs)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def partition(joint: GraphModule, inputs: Any, **options: Any) -> Any:
    """Saves the least for the backward pass, which recomputes what fuses into it."""
    layouts.channels_last(joint.graph)
    joint.recompile()
    return min_cut_rematerialization_partition(joint, inputs, **options)


def _weights(module: GraphModule) -> list[Node]:
    """The inputs that are parameters and buffers."""
    context, inputs = TracingContext.try_get(), module.graph.find_nodes(op="placeholder")
    facts = context and context.fw_metadata
    return [inputs[k] for k in facts.static_input_indices] if facts else []
