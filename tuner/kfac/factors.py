"""One side of a layer's Kronecker product: its running average, and that one's eigenvectors."""

from __future__ import annotations

import contextlib
import warnings

import torch
from torch import Tensor


class Factor:
    """Its tensors have an axis for a convolution's groups first. A diagonal one is a vector."""

    def __init__(self, name: str, groups: int, side: int, is_diagonal: bool, like: Tensor) -> None:
        self.name, self.groups, self.side, self.is_diagonal = name, groups, side, is_diagonal
        shape = (groups, side) if is_diagonal else (groups, side, side)
        self.average = like.new_zeros(shape, dtype=torch.promote_types(like.dtype, torch.float32))
        self.spectrum: Tensor | None = None
        """Rows of eigenvectors, and a last one of eigenvalues. Only the layer's workers have it."""

    @property
    def spectrum_shape(self) -> tuple[int, int, int]:
        return self.groups, 1 if self.is_diagonal else self.side + 1, self.side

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

    def decomposed(self) -> Tensor:
        if self.is_diagonal:
            return self.average[:, None].clone()
        for dtype in dict.fromkeys((self.average.dtype, torch.float64)):
            with contextlib.suppress(torch.linalg.LinAlgError):  # type: ignore[attr-defined]
                values, vectors = torch.linalg.eigh(self.average.to(dtype))
                found = torch.cat([vectors.mT, values.clamp(min=0)[:, None]], 1).to(self.average)
                if found.sum().isfinite():
                    return found
        kept = "its diagonal" if self.spectrum is None else "the last good one"
        warnings.warn(
            f"the eigendecomposition of {self.name} failed; K-FAC goes on with {kept}",
            RuntimeWarning,
            stacklevel=2,
        )
        if self.spectrum is not None:
            return self.spectrum
        diagonal = self.average.diagonal(dim1=1, dim2=2)
        return torch.cat([torch.diag_embed(torch.ones_like(diagonal)), diagonal[:, None]], 1)


def solved(
    gradient: Tensor, left: Tensor, right: Tensor, damping: float, is_relative: bool
) -> Tensor:
    """With the damped product of two spectra. Relative damping scales its mean eigenvalue."""
    curvature = left[:, -1, :, None] * right[:, -1:]
    curvature += (
        damping * curvature.mean() + torch.finfo(left.dtype).tiny if is_relative else damping
    )
    rows, columns = (one[:, :-1] if one.shape[1] > 1 else None for one in (left, right))
    gradient = gradient if rows is None else rows.bmm(gradient)
    gradient = (gradient if columns is None else gradient.bmm(columns.mT)) / curvature
    gradient = gradient if rows is None else rows.mT.bmm(gradient)
    return gradient if columns is None else gradient.bmm(columns)
