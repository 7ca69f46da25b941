"""One side of a layer's Kronecker product: its running average, and that one's eigenvectors."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor


class Factor:
    """Its tensors have an axis for a convolution's groups first. A diagonal one is a vector."""

    def __init__(self, name: str, groups: int, side: int, is_diagonal: bool, like: Tensor) -> None:
        self.name, self.groups, self.side, self.is_diagonal = name, groups, side, is_diagonal
        shape = (groups, side) if is_diagonal else (groups, side, side)
        self.average = like.new_zeros(shape, dtype=torch.promote_types(like.dtype, torch.float32))
        self.spectrum: Tensor | None = None
        """What the damping keeps of its decomposition. Only the layer's workers have it."""
        self.spectrum_shape = groups, 1, side

    @property
    def packed_size(self) -> int:
        return self.groups * (self.side if self.is_diagonal else self.side * (self.side + 1) // 2)

    def moment(self, rows: Tensor) -> Tensor:
        """The sum of the rows' outer products."""
        return rows.square().sum(1) if self.is_diagonal else rows.mT @ rows

    def _upper(self) -> Tensor:
        return self.average.new_ones(self.side, self.side, dtype=torch.bool).triu_()

    def packed(self, moment: Tensor) -> Tensor:
        return (moment if self.is_diagonal else moment.masked_select(self._upper())).flatten()

    def unpacked(self, packed: Tensor) -> Tensor:
        if self.is_diagonal:
            return packed.view_as(self.average)
        upper = torch.zeros_like(self.average).masked_scatter_(self._upper(), packed)
        return upper + upper.triu(1).mT

    def diagonal(self) -> Tensor:
        return self.average if self.is_diagonal else self.average.diagonal(dim1=1, dim2=2)

    def decomposed(self, kept: Callable[[Factor, Tensor, Tensor | None], Tensor]) -> Tensor:
        """What `kept` makes of its eigenvalues and its columns of eigenvectors."""
        if self.is_diagonal:
            return kept(self, self.average, None)
        for dtype in dict.fromkeys((self.average.dtype, torch.float64)):
            with contextlib.suppress(torch.linalg.LinAlgError):  # type: ignore[attr-defined]
                values, vectors = torch.linalg.eigh(self.average.to(dtype))
                found = kept(self, values.clamp(min=0), vectors).to(self.average)
                if math.isfinite(found.sum().item()):
                    return found
        instead = "its diagonal" if self.spectrum is None else "the last good one"
        warnings.warn(
            f"the eigendecomposition of {self.name} failed; K-FAC goes on with {instead}",
            RuntimeWarning,
            stacklevel=2,
        )
        if self.spectrum is not None:
            return self.spectrum
        return kept(self, self.diagonal(), torch.diag_embed(torch.ones_like(self.diagonal())))
