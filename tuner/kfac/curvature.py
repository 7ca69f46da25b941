"""The three phases over all layers and ranks: averaging factors, decomposing them, and solving."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from tuner.kfac.damping import Damping
from tuner.kfac.exchange import Exchange, Ranks
from tuner.kfac.factors import Factor
from tuner.kfac.layers import Layer, Sums
from tuner.kfac.placing import Placement


class Curvature:
    def __init__(
        self, layers: Sequence[Layer], ranks: Ranks, workers: int, damping: Damping
    ) -> None:
        self.layers, self.ranks, self.damping = layers, ranks, damping
        for factor in (one for layer in layers for one in layer.factors):
            factor.spectrum_shape = damping.shape(factor)
        self._arrange(workers)

    def _arrange(self, workers: int) -> None:
        self.placement = Placement(self.layers, self.ranks.world, workers)
        self._row, self._column = self.ranks.grid(self.placement.width)
        self.own = self.placement.layers_of(self.ranks.rank)

    def move(self, workers: int) -> None:
        """To another placement, one layer at a time, so that memory stays bounded."""
        old = self.placement
        if workers != old.workers:
            self._arrange(workers)
            for layer in self.layers:
                self.keep(layer, self.spectra(layer, old))

    def spectra(self, layer: Layer, placement: Placement | None = None) -> list[Tensor]:
        """On every rank."""
        if not layer.is_decomposed:
            return []
        placement, exchange = placement or self.placement, Exchange()
        found = list(map(_room, layer.factors))
        exchange.broadcast(
            found, placement.columns[layer], self.ranks.group if placement.width > 1 else None
        )
        exchange.wait()
        return found

    def keep(self, layer: Layer, spectra: Sequence[Tensor]) -> None:
        layer.is_decomposed = bool(spectra)
        for k, factor in enumerate(layer.factors):
            factor.spectrum = (
                spectra[k].to(factor.average, copy=True) if spectra and layer in self.own else None
            )

    def average(self, layers: Sequence[Layer], decay: float) -> None:
        """Takes in the sums. Early batches count equally, so that the first one does not linger."""
        for layer, sums in self._joined(layers):
            layer.is_due = not sums.rows
            if sums.rows and math.isfinite((sums.inputs.sum() + sums.gradients.sum()).item()):
                layer.updates += 1
                share = max(1 - decay, 1 / layer.updates)
                layer.inputs.average.lerp_(sums.inputs / sums.rows, share)
                # Each rank's loss is a mean over its own examples, and the gradients are averaged.
                layer.outputs.average.lerp_(
                    sums.gradients * (sums.examples / self.ranks.world**2), share
                )

    def _joined(self, layers: Sequence[Layer]) -> Iterator[tuple[Layer, Sums]]:
        if self.ranks.group is None:
            yield from ((layer, layer.sums) for layer in layers if layer.sums)
            return
        packed: dict[Factor, Tensor] = {}

        def packing() -> Iterator[Tensor]:
            for layer in layers:
                moments = (layer.sums.gradients, layer.sums.inputs) if layer.sums else None
                for k, one in enumerate(layer.factors):
                    packed[one] = (
                        one.packed(moments[k])
                        if moments
                        else one.average.new_zeros(one.packed_size)
                    )
                    yield packed[one]

        numbers = [(one.sums.rows, one.sums.examples) if one.sums else (0, 0) for one in layers]
        counts, exchange = (
            self.layers[0].inputs.average.new_tensor(numbers, dtype=torch.int64),
            Exchange(),
        )
        exchange.add_up([counts], self.ranks.group)
        exchange.add_up(packing(), self.ranks.group)
        exchange.wait()
        for layer, own in zip(layers, counts.tolist(), strict=True):
            gradients, inputs = (one.unpacked(packed.pop(one)) for one in layer.factors)
            yield layer, Sums(inputs, gradients, *own)

    def decompose(self, layers: Sequence[Layer]) -> None:
        owners, rank, exchange = self.placement.owners, self.ranks.rank, Exchange()
        for layer in layers:
            self.damping.note(layer)
        due = [one for layer in layers if layer in self.own for one in layer.factors]
        for one in due:
            one.spectrum = one.decomposed(self.damping.kept) if owners[one] == rank else _room(one)
        for source in sorted({owners[one] for one in due}):
            exchange.broadcast(
                (_room(one) for one in due if owners[one] == source),
                source // self.placement.width,
                self._column,
            )
        exchange.wait()
        for layer in layers:
            layer.is_decomposed = True

    def solve(self, gradients: Mapping[Layer, Tensor]) -> dict[Layer, Tensor]:
        columns, exchange = self.placement.columns, Exchange()
        own, found = self.ranks.rank % self.placement.width, {}
        for layer, x in gradients.items():
            is_own = columns[layer] == own
            found[layer] = (
                self.damping.solved(x, _room(layer.outputs), _room(layer.inputs))
                if is_own
                else torch.empty_like(x)
            )
        for source in range(self.placement.width):
            exchange.broadcast(
                (x for layer, x in found.items() if columns[layer] == source), source, self._row
            )
        exchange.wait()
        return found


def _room(factor: Factor) -> Tensor:
    """Its spectrum, or room for one."""
    return (
        factor.average.new_empty(factor.spectrum_shape)
        if factor.spectrum is None
        else factor.spectrum
    )
