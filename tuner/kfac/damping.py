"""What is added to the curvature, what is kept of a factor's eigendecomposition, and the solve."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import TypeAlias

import torch
from torch import Tensor

from tuner.kfac.factors import Factor
from tuner.kfac.layers import Layer

_INPUTS_SHARE, _GRADIENTS_SHARE = 0.03, 3.0
"""Of a factor's mean eigenvalue. Gradients tell less of the curvature than inputs do."""
_LEAST_TRACE = 0.01
"""Of what is added to the gradients' factor, so that steps end when the gradients vanish."""
_USUAL_TRACE = 10.0
"""If every layer's gradients are larger, that tells of large residuals and not of curvature."""
_TRUST = 0.3
"""No layer's step, before the learning rate, is longer than this share of its weight."""


def positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        otherwise = ', a function of the step, or "adaptive"' * (name == "damping")
        raise ValueError(f"{name} must be a positive number{otherwise}, not {value!r}")
    return float(value)


class Given:
    """Solves `G V A + damping V = D`. It keeps rows of eigenvectors, and a last of eigenvalues."""

    def __init__(self, given: float | Callable[[int], float]) -> None:
        self._given, self._now = given, 1.0 if callable(given) else positive("damping", given)

    def begin(self, step: int) -> None:
        if callable(self._given):
            self._now = positive("damping", self._given(step))

    def note(self, layer: Layer) -> None:
        """Every rank does this before a layer's decomposition."""

    def shape(self, factor: Factor) -> tuple[int, int, int]:
        return factor.groups, 1 if factor.is_diagonal else factor.side + 1, factor.side

    def kept(self, factor: Factor, values: Tensor, vectors: Tensor | None) -> Tensor:
        last = values[:, None]
        return last.clone() if vectors is None else torch.cat([vectors.mT, last], 1)

    def solved(self, gradient: Tensor, left: Tensor, right: Tensor) -> Tensor:
        curvature = (left[:, -1, :, None] * right[:, -1:]).add_(self._now)
        rows, columns = (one[:, :-1] if one.shape[1] > 1 else None for one in (left, right))
        gradient = gradient if rows is None else rows.bmm(gradient)
        gradient = (gradient if columns is None else gradient.bmm(columns.mT)) / curvature
        gradient = gradient if rows is None else rows.mT.bmm(gradient)
        return gradient if columns is None else gradient.bmm(columns)

    def scales(self, steps: Mapping[Layer, Tensor], clipping: float) -> list[float]:
        return [clipping] * len(steps)


class Adaptive:
    """Solves `(G + g) V (A + a) = D`, where `g` and `a` follow each factor's size.

    They are known at the decomposition, so it keeps the inverses, and a solve is two products.
    """

    def __init__(self) -> None:
        self._added: dict[Factor, float] = {}

    def begin(self, step: int) -> None:
        pass

    def note(self, layer: Layer) -> None:
        inputs, outputs = layer.inputs.diagonal(), layer.outputs.diagonal()
        layer.trace = outputs.sum().item()
        self._added[layer.inputs] = _INPUTS_SHARE * (inputs.mean().item() or 1.0)
        added = max(_GRADIENTS_SHARE * layer.trace, _LEAST_TRACE)
        self._added[layer.outputs] = added / outputs.numel()

    def shape(self, factor: Factor) -> tuple[int, int, int]:
        return factor.groups, 1 if factor.is_diagonal else factor.side, factor.side

    def kept(self, factor: Factor, values: Tensor, vectors: Tensor | None) -> Tensor:
        inverses = (values[:, None] + self._added.get(factor, 1.0)).reciprocal_()
        return inverses if vectors is None else (vectors * inverses).bmm(vectors.mT)

    def solved(self, gradient: Tensor, left: Tensor, right: Tensor) -> Tensor:
        gradient = left.bmm(gradient) if left.shape[1] > 1 else left.mT * gradient
        return gradient.bmm(right) if right.shape[1] > 1 else gradient.mul_(right)

    def scales(self, steps: Mapping[Layer, Tensor], clipping: float) -> list[float]:
        """Curvature tells how one layer may move while the others stay, so each is bounded too."""
        wanted = clipping * max(min(layer.trace for layer in steps) / _USUAL_TRACE, 1.0)
        weights = [layer.weight.of(layer.weight.parameter) for layer in steps]
        norms = torch.stack(torch._foreach_norm([*steps.values(), *weights])).tolist()
        # A weight that begins at zero may move as one of the usual initial size does.
        sizes = (
            max(norm, math.sqrt(layer.shape[0] * layer.shape[1]) / 2)
            for layer, norm in zip(steps, norms[len(steps) :], strict=True)
        )
        return [
            wanted if wanted * step <= _TRUST * size else _TRUST * size / step
            for step, size in zip(norms, sizes, strict=False)
        ]


Damping: TypeAlias = Given | Adaptive
