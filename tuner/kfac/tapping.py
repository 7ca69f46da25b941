"""Hooks that hand each layer its inputs and its results' gradients."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from tuner.kfac.broadcasts import Broadcast
from tuner.kfac.layers import Layer, Lookup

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
        self.is_paused, self.seconds = False, 0.0
        """The time spent on this step's statistics so far."""
        self._broadcasts: dict[nn.Module, Broadcast] = {}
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
        self.begin()

    def begin(self) -> None:
        """Drops what an interrupted or unfinished pass has left."""
        self.seconds = 0.0
        self._broadcasts.clear()
        for module in reversed(list(self._modes)):
            self._leave(module)

    def _wants(self, module: nn.Module) -> bool:
        return not self.is_paused and any(one.is_due for one in self._modules[module].values())

    def _after(self, module: nn.Module, args: Any, kwargs: Any, result: Tensor) -> Tensor | None:
        if not self._wants(module):
            return None
        return self.tapped(module, "", args[0] if args else kwargs["input"], result)

    def _tapped(self, module: nn.Module, role: str, x: Tensor, result: Tensor) -> Tensor:
        layer = self._modules[module].get(role)
        is_trained = layer and layer.is_due and layer.weight.parameter.requires_grad
        is_plain = result.requires_grad and not torch._C._are_functorch_transforms_active()
        if not (layer and is_trained and is_plain and x.numel()):
            return result
        began = time.perf_counter()
        self._broadcasts = {k: one for k, one in self._broadcasts.items() if not one.follow(x)}
        # Writing to a view in place would cut its hook out of the graph.
        result = result if result._base is None else result.clone()
        with torch.autocast(x.device.type, enabled=False):
            observed = self._observing(layer, module, x.detach().to_dense(), result)
        self.seconds += time.perf_counter() - began

        def on_gradient(gradient: Tensor | None) -> None:
            began, scale = time.perf_counter(), self._scale()
            if gradient is not None and not self.is_paused and _is_sought(layer.weight.parameter):
                with torch.autocast(gradient.device.type, enabled=False):
                    add, gradient = observed(gradient.detach())
                    gradient = gradient.to(layer.outputs.average.dtype)
                    add(gradient if scale == 1 else gradient / scale)
            self.seconds += time.perf_counter() - began

        result.register_hook(on_gradient)
        return result

    def _observing(
        self, layer: Layer, module: nn.Module, x: Tensor, result: Tensor
    ) -> Callable[[Tensor], tuple[Callable[[Tensor], None], Tensor]]:
        """Until the gradient comes, it keeps the input or its moment, whichever is smaller."""
        if isinstance(layer, Lookup):
            broadcast = self._broadcasts[module] = Broadcast(x.clone(), result)

            def by_example(gradient: Tensor) -> tuple[Callable[[Tensor], None], Tensor]:
                words, own = broadcast.by_example(gradient)
                return layer.seen(module, words), own

            return by_example
        if x.numel() < layer.inputs.average.numel():
            kept = x.clone()
            return lambda gradient: (layer.seen(module, kept), gradient)
        add = layer.seen(module, x)
        return lambda gradient: (add, gradient)

    def _enter(self, module: nn.Module, *_: object) -> None:
        self._leave(module)
        if self._wants(module) and torch.is_grad_enabled():
            self._modes[module] = _Attention(self, module).__enter__()  # type: ignore[no-untyped-call]

    def _leave(self, module: nn.Module, *_: object) -> None:
        if mode := self._modes.pop(module, None):
            mode.close()


def _is_sought(weight: Tensor) -> bool:
    """Whether this backward pass gives it a gradient. One for the inputs alone does not."""
    try:
        return bool(torch._C._will_engine_execute_node(get_gradient_edge(weight).node))
    except RuntimeError:  # So it answers for one of the inputs of `autograd.grad`.
        return True


class _Attention(TorchFunctionMode):
    """PyTorch hides the four projections in one function. They are done around it instead, and it
    gets identities for them, so that every option of it keeps its meaning."""

    def __init__(self, taps: Taps, module: nn.Module) -> None:
        super().__init__()
        self._taps, self._module = taps, module
        self._is_open = True

    def close(self) -> None:
        """After Ctrl-C this comes late, and other modes may lie above it."""
        self._is_open = False
        if torch.overrides._get_current_function_mode() is self:
            self.__exit__(None, None, None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.multi_head_attention_forward or not self._is_open:
            return func(*args, **kwargs or {})
        given = _ATTENTION.bind(*args, **kwargs or {}).arguments
        if not self._is_own(given):
            return func(*args, **kwargs or {})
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

    def _is_own(self, given: Mapping[str, Any]) -> bool:
        own = self._module.parameters()
        return any(one is x for one in own for x in given.values())

    def _linear(self, role: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self._taps.tapped(self._module, role, x, F.linear(x, weight, bias))
