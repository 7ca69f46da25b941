"""A weight and its bias as one matrix for each group, with the two factors of its curvature."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tuner.kfac.factors import Factor

Convolution = nn.Conv1d | nn.Conv2d


@dataclass(slots=True)
class Sums:
    """Over the backward passes since the last step: the inputs' and the gradients' outer products,
    the number of rows, and the number of examples that the loss is a mean of."""

    inputs: Tensor
    gradients: Tensor
    rows: float
    examples: float


@dataclass(frozen=True, slots=True)
class Part:
    """Some rows of a parameter, as attention packs three projections in one."""

    parameter: Tensor
    rows: slice | None = None

    def of(self, whole: Tensor) -> Tensor:
        return whole if self.rows is None else whole[self.rows]

    @property
    def gradient(self) -> Tensor | None:
        return None if self.parameter.grad is None else self.of(self.parameter.grad)


class Layer:
    """A linear map of the input's last axis. Factors wider than `widest` are kept as diagonals."""

    def __init__(
        self, name: str, weight: Part, bias: Part | None, widest: int, groups: int = 1
    ) -> None:
        self.name, self.weight, self.bias, self.groups = name, weight, bias, groups
        like = weight.of(weight.parameter.detach())
        _, outputs, inputs = self._matrices(like).shape
        inputs += bias is not None
        self.inputs = Factor(
            f"{name}'s inputs", groups, inputs, inputs > widest or isinstance(self, Lookup), like
        )
        self.outputs = Factor(f"{name}'s gradients", groups, outputs, outputs > widest, like)
        self.factors = self.outputs, self.inputs
        self.shape = groups, outputs, inputs
        self.sums: Sums | None = None
        self.updates = 0
        """How many batches its factors have seen."""
        self.is_due = True
        """Whether its factors await an update."""
        self.is_decomposed, self.trace = False, 0.0
        """Of its gradients' factor at the last decomposition, for adaptive damping."""

    def _matrices(self, weight: Tensor) -> Tensor:
        return weight.reshape(self.groups, len(weight) // self.groups, -1)

    def _as_weight(self, matrices: Tensor) -> Tensor:
        return matrices

    def gradient(self) -> Tensor | None:
        if (weight := self.weight.gradient) is None:
            return None
        whole = self._matrices(weight)
        if self.bias:
            bias = self.bias.gradient
            column = (
                torch.zeros_like(whole[..., :1])
                if bias is None
                else bias.reshape(self.groups, -1, 1)
            )
            whole = torch.cat([whole, column], 2)
        return whole.to(self.inputs.average.dtype)

    def set_gradient(self, whole: Tensor) -> None:
        if self.bias:
            whole, column = whole.split_with_sizes((self.shape[2] - 1, 1), 2)
            if (bias := self.bias.gradient) is not None:
                bias.copy_(column.view(-1))
        if (weight := self.weight.gradient) is not None:
            weight.copy_(self._as_weight(whole).reshape(weight.shape))

    def seen(self, module: nn.Module, x: Tensor) -> Callable[[Tensor], None]:
        """Notes one call's input. It counts once what this returns gets the result's gradient."""
        inputs, rows, examples, as_rows = self._observed(module, x)

        def add(gradient: Tensor) -> None:
            gradients = self.outputs.moment(as_rows(gradient))
            if old := self.sums:
                self.sums = Sums(
                    old.inputs + inputs,
                    old.gradients + gradients,
                    old.rows + rows,
                    old.examples + examples,
                )
            else:
                self.sums = Sums(inputs, gradients, rows, examples)

        return add

    def _moment(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.inputs.average.dtype)
        return self.inputs.moment(F.pad(rows, (0, 1), value=1.0) if self.bias else rows)

    def _observed(
        self, module: nn.Module, x: Tensor
    ) -> tuple[Tensor, int, int, Callable[[Tensor], Tensor]]:
        """Each row counts as an example, since nothing tells which axis is the batch."""
        rows = x.reshape(1, -1, x.shape[-1])
        return (
            self._moment(rows),
            rows.shape[1],
            rows.shape[1],
            lambda g: g.reshape(1, -1, self.shape[1]),
        )


class Sliding(Layer):
    """A convolution: each place of the window is a row."""

    def _observed(
        self, module: nn.Module, x: Tensor
    ) -> tuple[Tensor, int, int, Callable[[Tensor], Tensor]]:
        assert isinstance(module, Convolution)
        axes = len(module.kernel_size)
        x = _padded(module, x if x.dim() == axes + 2 else x[None])
        for k in range(axes):
            span = module.dilation[k] * (module.kernel_size[k] - 1) + 1
            x = x.unfold(2 + k, span, module.stride[k])[..., :: module.dilation[k]]
        windows = x.movedim(tuple(range(2 + axes, x.dim())), tuple(range(2, 2 + axes))).movedim(
            0, 1 + axes
        )
        rows = windows.reshape(self.groups, self.shape[2] - (self.bias is not None), -1).mT

        def as_rows(gradient: Tensor) -> Tensor:
            return gradient.movedim(-1 - axes, 0).reshape(*self.shape[:2], -1).mT

        return self._moment(rows), rows.shape[1], len(x), as_rows


def _padded(module: Convolution, x: Tensor) -> Tensor:
    ends: list[int] = []
    for k in reversed(range(len(module.kernel_size))):
        if isinstance(module.padding, str):
            total = module.dilation[k] * (module.kernel_size[k] - 1) * (module.padding == "same")
            ends += total // 2, total - total // 2
        else:
            ends += [module.padding[k]] * 2
    return F.pad(x, ends, "constant" if module.padding_mode == "zeros" else module.padding_mode)


class Transposed(Layer):
    """Its weight has a row for each input."""

    def _matrices(self, weight: Tensor) -> Tensor:
        return weight.T[None]

    def _as_weight(self, matrices: Tensor) -> Tensor:
        return matrices[0].T


class Lookup(Transposed):
    """An embedding: its inputs are one-hot, so their factor is exactly diagonal."""

    def _observed(
        self, module: nn.Module, x: Tensor
    ) -> tuple[Tensor, int, int, Callable[[Tensor], Tensor]]:
        assert isinstance(module, nn.Embedding)
        words = x.flatten()
        is_word = words != (-1 if module.padding_idx is None else module.padding_idx)
        counts = torch.zeros_like(self.inputs.average).index_add_(
            1, words, is_word[None].to(self.inputs.average)
        )
        return (
            counts,
            len(words),
            len(words),
            lambda g: g.reshape(1, -1, self.shape[1]) * is_word[:, None],
        )
