"""Hooks that hand each layer its inputs and its results' gradients."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from tuner.kfac.layers import Layer

_ATTENTION = inspect.signature(F.multi_head_attention_forward)


class _Hook:
    """In a copied or pickled model it does nothing."""

    def __init__(self, work: Callable[..., Any] | None = None) -> None:
        self._work = work

    def __call__(self, *arguments: Any) -> Any:
        return self._work and self._work(*arguments)

    def __reduce__(self) -> tuple[type[_Hook], tuple[()]]:
        return _Hook, ()


class Taps:
    def __init__(
        self, modules: Mapping[nn.Module, Mapping[str, Layer]], scale: Callable[[], float]
    ) -> None:
        self.is_on, self.seconds = True, 0.0
        """Whether this step's statistics are wanted, and the time spent on them so far."""
        self._modules, self._scale, self._handles = modules, scale, []
        self.tapped: Callable[..., Tensor] = torch.compiler.disable(self._tapped)
        self._modes: dict[nn.Module, _Attention] = {}
        for module in modules:
            if isinstance(module, nn.MultiheadAttention):
                self._handles.append(module.register_forward_pre_hook(_Hook(self._enter)))
                self._handles.append(
                    module.register_forward_hook(_Hook(self._leave), always_call=True)
                )
            else:
                self._handles.append(
                    module.register_forward_hook(_Hook(self._after), prepend=True, with_kwargs=True)
                )

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()

    def _after(self, module: nn.Module, args: Any, kwargs: Any, result: Tensor) -> Tensor | None:
        if not self.is_on:
            return None
        return self.tapped(module, "", args[0] if args else kwargs["input"], result)

    def _tapped(self, module: nn.Module, role: str, x: Tensor, result: Tensor) -> Tensor:
        layer = self._modules[module].get(role)
        if not (
            layer and result.requires_grad and layer.weight.parameter.requires_grad and x.numel()
        ):
            return result
        began = time.perf_counter()
        with torch.autocast(x.device.type, enabled=False):
            add = layer.seen(module, x.detach())
        self.seconds += time.perf_counter() - began

        def on_gradient(gradient: Tensor | None) -> None:
            began, scale = time.perf_counter(), self._scale()
            if gradient is not None:
                gradient = gradient.detach().to(layer.outputs.average.dtype)
                with torch.autocast(gradient.device.type, enabled=False):
                    add(gradient if scale == 1 else gradient / scale)
            self.seconds += time.perf_counter() - began

        # Writing to a view in place would cut its hook out of the graph.
        result = result if result._base is None else result.clone()
        result.register_hook(on_gradient)
        return result

    def _enter(self, module: nn.Module, *_: object) -> None:
        if self.is_on and torch.is_grad_enabled():
            self._modes[module] = _Attention(self, module).__enter__()  # type: ignore[no-untyped-call]

    def _leave(self, module: nn.Module, *_: object) -> None:
        if mode := self._modes.pop(module, None):
            mode.__exit__(None, None, None)  # type: ignore[no-untyped-call]


class _Attention(TorchFunctionMode):
    """PyTorch hides the four projections in one function. They are done around it instead, and it
    gets identities for them, so that every option of it keeps its meaning."""

    def __init__(self, taps: Taps, module: nn.Module) -> None:
        super().__init__()
        self._taps, self._module = taps, module

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.multi_head_attention_forward:
            return func(*args, **kwargs or {})
        given = _ATTENTION.bind(*args, **kwargs or {}).arguments
        packed, bias, last = (
            given["in_proj_weight"],
            given["in_proj_bias"],
            given["out_proj_weight"],
        )
        weights = (
            [given[f"{role}_proj_weight"] for role in "qkv"] if packed is None else packed.chunk(3)
        )
        identity = torch.eye(len(last), dtype=last.dtype, device=last.device)
        changed: dict[str, Any] = {
            "in_proj_weight": None,
            "in_proj_bias": None,
            "use_separate_proj_weight": True,
            "out_proj_weight": identity,
            "out_proj_bias": None,
        }
        for k, name in enumerate(("query", "key", "value")):
            changed[name] = self._linear(
                name[0], given[name], weights[k], None if bias is None else bias.chunk(3)[k]
            )
            changed[f"{name[0]}_proj_weight"] = identity
        mixed, shares = func(**given | changed)
        return self._linear("out", mixed, last, given["out_proj_bias"]), shares

    def _linear(self, role: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self._taps.tapped(self._module, role, x, F.linear(x, weight, bias))
