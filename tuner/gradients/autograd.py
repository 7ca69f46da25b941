"""A tuned NumPy function as an operation of PyTorch's autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake

from tuner.gradients.products import vjp
from tuner.runtime.options import Options


def operation(function: Callable[..., Any], options: Options) -> Callable[..., Any]:
    class Tuned(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *args: Any) -> Any:
            tensors = {k: arg for k, arg in enumerate(args) if isinstance(arg, torch.Tensor)}
            ctx.devices = {k: arg.device for k, arg in tensors.items() if ctx.needs_input_grad[k]}
            given = tuple(
                arg.numpy(force=True) if k in tensors else arg for k, arg in enumerate(args)
            )
            value, ctx.pullback, _ = vjp(function, given, list(ctx.devices), options)
            ctx.is_tuple = isinstance(value, tuple)
            device = next((tensor.device for tensor in tensors.values()), None)
            results = [
                _tensor(one, given).to(device) for one in (value if ctx.is_tuple else [value])
            ]
            ctx.mark_non_differentiable(
                *(one for one in results if not (one.is_floating_point() or one.is_complex()))
            )
            return tuple(results) if ctx.is_tuple else results[0]

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx: Any, *seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
            cotangents = tuple(seed.numpy(force=True) for seed in seeds)
            gradients = ctx.pullback(cotangents if ctx.is_tuple else cotangents[0])
            pairs = zip(ctx.devices.items(), gradients, strict=True)
            found = {k: torch.from_numpy(gradient).to(device) for (k, device), gradient in pairs}
            return tuple(map(found.get, range(len(ctx.needs_input_grad))))

    Tuned.__name__ = Tuned.__qualname__ = getattr(function, "__name__", "Tuned")

    @torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
    def apply(*args: Any) -> Any:
        if not any(map(is_fake, args)):
            return Tuned.apply(*args)  # type: ignore[no-untyped-call]
        from tuner.models.supplied import traced

        return traced(function, options, args)

    apply.__name__ = Tuned.__name__
    return apply  # type: ignore[no-any-return]


def _tensor(result: Any, arguments: tuple[Any, ...]) -> torch.Tensor:
    """It shares no memory with an argument, of which autograd could not know."""
    if not isinstance(result, np.ndarray | np.generic | int | float):
        kind = type(result).__name__
        raise TypeError(
            f"for PyTorch the function must return arrays or a tuple of them, not {kind}"
        )
    array = np.asarray(result)
    shares = any(np.may_share_memory(array, one) for one in arguments if type(one) is np.ndarray)
    return torch.from_numpy(array if array.flags.owndata and not shares else array.copy())
