"""An embedding's result that is added to every example, as learned positions are.

Its gradient is a sum over the micro-batch, so statistics of that would depend on how the batch is
split. The addition still has each example's own.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor

_SPREADING = ("AddBackward0", "ExpandBackward0")
_RESHAPING = ("UnsqueezeBackward0", "ViewBackward0", "ToCopyBackward0")
_MOST_NODES = 32


class Broadcast:
    def __init__(self, words: Tensor, result: Tensor) -> None:
        self._words = words
        self._maker: Any = result.grad_fn
        self._caught: tuple[Tensor, Tensor] | None = None

    def follow(self, later: Tensor) -> bool:
        """Whether the addition is among the last operators that made a later tensor."""
        nodes: list[Any] = [later.grad_fn] if later.grad_fn else []
        for node in nodes:
            for k, (source, _) in enumerate(node.next_functions):
                while source is not None and source.name() in _RESHAPING:
                    source = source.next_functions[0][0]
                if source is not None and source is self._maker and node.name() in _SPREADING:
                    node.register_hook(lambda own, whole, k=k: self._catch(own[k], whole[0]))
                    self._maker = None
                    return True
                nodes += [source] * (source is not None and len(nodes) < _MOST_NODES)
        return False

    def _catch(self, own: Tensor | None, whole: Tensor | None) -> None:
        if own is not None and whole is not None and whole.numel() > own.numel():
            self._caught = own.detach(), whole.detach()

    def by_example(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """The words and their gradients. They are as given if the result had other uses too."""
        caught, self._caught, self._maker = self._caught, None, None
        if caught and caught[0].shape[-1:] == caught[1].shape[-1:] == gradient.shape[-1:]:
            own, whole = (one.to(gradient.dtype) for one in caught)
            if own.flatten().equal(gradient.flatten()):
                return self._words.reshape(own.shape[:-1]).expand(whole.shape[:-1]), whole
        return self._words, gradient
