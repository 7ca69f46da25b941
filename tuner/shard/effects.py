"""What a forward pass may do beside computing. What a replay loses is refused."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn
from torch._subclasses.fake_tensor import is_fake
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from tuner.shard.errors import ShardError


def _fakes(value: object) -> list[int]:
    return [id(one) for one in tree_leaves(value) if isinstance(one, Tensor) and is_fake(one)]


def _state(module: nn.Module) -> dict[str, Any]:
    return {name: x for name, x in vars(module).items() if name != "_buffers"} | module._buffers


@contextlib.contextmanager
def keeping_nothing(model: nn.Module) -> Iterator[None]:
    """A traced tensor that is stored in a module is taken out again."""
    before = {
        module: {
            k: copy.copy(x) if type(x) in (list, dict) else x for k, x in _state(module).items()
        }
        for module in model.modules()
    }
    kept = []
    try:
        yield
    finally:
        for place, module in model.named_modules():
            old = before.get(module, {})
            for name, value in _state(module).items():
                if _fakes(value) != _fakes(old.get(name)):
                    kept.append((place or "the model", name))
                    setattr(module, name, old[name]) if name in old else delattr(module, name)
    if kept:
        raise ShardError(
            f"{kept[0][0]} cannot be traced: it stores a tensor in `{kept[0][1]}`; return that"
        )


class WithoutHooks(TorchFunctionMode):
    """Traced tensors also tell truly whether they require a gradient."""

    def __init__(
        self, has_gradient: Callable[[Tensor], bool], refusal: Callable[[str], ShardError]
    ) -> None:
        super().__init__()
        self._has_gradient, self._refusal = has_gradient, refusal

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.register_hook:
            raise self._refusal("it has a hook on a tensor's gradient, which would be lost")
        if getattr(func, "__self__", None) is Tensor.requires_grad and func.__name__ == "__get__":
            return self._has_gradient(args[0])
        return func(*args, **kwargs or {})
