"""Blocks whose time goes into moving memory, at sizes from common networks."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.models.networks import Case

BLOCKS: dict[str, Callable[[bool], Case]] = {}
"""Each makes a case at the size for timing, or a small one."""


class Block(nn.Module):
    """A function of some inputs, and then of weights that are vectors of one width."""

    def __init__(self, function: Callable[..., Tensor], weights: int = 0, width: int = 0) -> None:
        super().__init__()
        self.function = function
        self.weights = nn.ParameterList(torch.randn(width) for _ in range(weights))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, *self.weights)


def _block(make: Callable[[bool], Case]) -> None:
    BLOCKS[make.__name__] = make


def _normal(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def _tokens(small: bool, width: int = 768) -> Tensor:
    return _normal(2, 5, width // 32) if small else _normal(8, 512, width)


def _images(small: bool) -> Tensor:
    return _normal(2, 16, 9, 9) if small else _normal(16, 96, 56, 56)


def _scores(small: bool) -> Tensor:
    return _normal(2, 3, 19, 19) if small else _normal(8, 12, 256, 256)


@_block
def mish(small: bool) -> Case:
    return nn.Mish(), (_images(small),)


@_block
def layer_norm(small: bool) -> Case:
    x = _tokens(small)
    return nn.LayerNorm(x.shape[-1]), (x,)


@_block
def rms_norm(small: bool) -> Case:
    def normed(x: Tensor, weight: Tensor) -> Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight

    x = _tokens(small)
    return Block(normed, 1, x.shape[-1]), (x,)


@_block
def softmax(small: bool) -> Case:
    return nn.Softmax(-1), (_scores(small),)


@_block
def masked_softmax(small: bool) -> Case:
    def weights(scores: Tensor, allowed: Tensor) -> Tensor:
        return (scores * 0.125).masked_fill(~allowed, -torch.inf).softmax(-1)

    x = _scores(small)
    return Block(weights), (x, torch.ones(x.shape[-2:], dtype=torch.bool).tril())


@_block
def bias_gelu(small: bool) -> Case:
    x = _tokens(small, 1536)
    return Block(lambda x, bias: F.gelu(x + bias), 1, x.shape[-1]), (x,)


@_block
def swiglu(small: bool) -> Case:
    return Block(lambda gate, x: F.silu(gate) * x), (_tokens(small), _tokens(small))


@_block
def cross_entropy(small: bool) -> Case:
    rows, classes = (12, 37) if small else (1024, 8000)
    return nn.CrossEntropyLoss(), (_normal(rows, classes), torch.randint(classes, (rows,)))


@_block
def dropout_residual_norm(small: bool) -> Case:
    def joined(x: Tensor, skip: Tensor, bias: Tensor, weight: Tensor, shift: Tensor) -> Tensor:
        return F.layer_norm(F.dropout(x + bias, 0.1) + skip, weight.shape, weight, shift)

    x = _tokens(small)
    return Block(joined, 3, x.shape[-1]), (x, _tokens(small))


@_block
def batch_norm_relu(small: bool) -> Case:
    x = _images(small)
    return nn.Sequential(nn.BatchNorm2d(x.shape[1]), nn.ReLU()), (x,)


@_block
def group_norm_swish(small: bool) -> Case:
    x = _images(small)
    return nn.Sequential(nn.GroupNorm(8, x.shape[1]), nn.SiLU()), (x,)


@_block
def depthwise_swish(small: bool) -> Case:
    x = _images(small)
    width = x.shape[1]
    return nn.Sequential(nn.Conv2d(width, width, 3, 1, 1, groups=width), nn.SiLU()), (x,)
