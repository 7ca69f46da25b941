"""NumPy functions as operators in a graph, differentiated by our own reverse mode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor


class Differentiable(Protocol):
    """From tensors to new ones. Its backward pass needs only the inputs."""

    def outline(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Results of the right shapes, types and strides, for fake inputs."""

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]: ...

    def backward(
        self, inputs: Sequence[Tensor], seeds: Sequence[Tensor], wanted: Sequence[int]
    ) -> list[Tensor]:
        """The gradients of the inputs at the positions `wanted`."""


_registered: list[Differentiable] = []


def register(function: Differentiable) -> int:
    """Its number, for `apply`."""
    _registered.append(function)
    return len(_registered) - 1


def _forward(inputs: list[Tensor], number: int) -> list[Tensor]:
    return _registered[number].forward(inputs)


def _backward(
    inputs: list[Tensor], seeds: list[Tensor], wanted: list[int], number: int
) -> list[Tensor]:
    found = _registered[number].backward(inputs, seeds, wanted)
    return [
        laid_like(one, _gradient_of(inputs[k], "meta"))
        for one, k in zip(found, wanted, strict=True)
    ]


def _gradient_of(given: Tensor, device: str | None = None) -> Tensor:
    return torch.empty_like(given, device=device)


def laid_like(result: Tensor, like: Tensor) -> Tensor:
    pairs = zip(result.shape, result.stride(), like.stride(), strict=True)
    if all(size <= 1 or mine == other for size, mine, other in pairs):
        return result
    return result.new_empty_strided(like.shape, like.stride()).copy_(result)


apply = torch.library.custom_op("tuner::function", _forward, mutates_args=())
_pull = torch.library.custom_op("tuner::pullback", _backward, mutates_args=())
apply.register_fake(lambda inputs, number: _registered[number].outline(inputs))
_pull.register_fake(lambda inputs, seeds, wanted, number: [_gradient_of(inputs[k]) for k in wanted])


def _save(ctx: Any, inputs: tuple[list[Tensor], int], output: object) -> None:
    tensors, ctx.number = inputs
    ctx.wanted = [k for k, one in enumerate(tensors) if one.requires_grad]
    ctx.save_for_backward(*tensors)


def _gradients(ctx: Any, seeds: list[Tensor]) -> tuple[list[Tensor | None], None]:
    inputs = list(ctx.saved_tensors)
    found = dict(zip(ctx.wanted, _pull(inputs, seeds, ctx.wanted, ctx.number), strict=True))
    return list(map(found.get, range(len(inputs)))), None


apply.register_autograd(_gradients, setup_context=_save)

DIRECT: dict[Any, Callable[..., Any]] = {
    torch.ops.tuner.function.default: _forward,
    torch.ops.tuner.pullback.default: _backward,
}
"""In a compiled graph, the dispatcher has nothing left to do for them."""
