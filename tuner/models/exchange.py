"""Tensors as arrays, and back, without copies."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch._C import _to_dlpack


class _Lent:
    """`Tensor.numpy` would forbid resizing the tensor for good."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def __dlpack__(self, **options: object) -> Any:
        return _to_dlpack(self._tensor)


def lent(given: Any) -> Any:
    """What compiled code takes for a tensor: an array to read, or for a GPU the tensor itself."""
    if not isinstance(given, torch.Tensor):
        return given
    if given.is_neg() or given._is_zerotensor():
        given = given.clone()
    return np.from_dlpack(_Lent(given)) if given.is_cpu else given.detach()


def taken(result: Any) -> Any:
    return torch.from_numpy(result) if type(result) is np.ndarray else result
