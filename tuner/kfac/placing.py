"""Which ranks work on which layers, and the bytes that each then holds and sends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.kfac.factors import Factor
from tuner.kfac.layers import Layer


def worker_counts(world: int) -> list[int]:
    return [count for count in range(1, world + 1) if world % count == 0]


def workers_for(fraction: object, world: int) -> int:
    for count in worker_counts(world):
        if isinstance(fraction, int | float) and math.isclose(
            fraction * world, count, rel_tol=1e-6
        ):
            return count
    those = ", ".join(f"{count}/{world}" for count in worker_counts(world)[:-1])
    raise ValueError(
        f"grad_worker_fraction={fraction!r} does not divide a world of {world}; "
        f'use {those + ", " if those else ""}1 or "auto"'
    )


def _work(factor: Factor) -> int:
    return factor.groups * factor.side ** (1 if factor.is_diagonal else 3)


def _spread(costs: Sequence[int], count: int) -> list[int]:
    """The dearest first, each to the place with least so far."""
    loads, places = [0] * count, [0] * len(costs)
    for k in sorted(range(len(costs)), key=lambda k: -costs[k]):
        places[k] = loads.index(min(loads))
        loads[places[k]] += costs[k]
    return places


@dataclass(frozen=True, slots=True)
class Bytes:
    """What one rank keeps between steps, and sends in each of K-FAC's three exchanges."""

    held: int
    sent_for_factors: int
    sent_for_decompositions: int
    sent_for_gradients: int


class Placement:
    """The ranks lie row by row in a grid of `workers` rows. A column has the spectra of some
    layers, and each of its ranks sends their preconditioned gradients along its row."""

    def __init__(self, layers: Sequence[Layer], world: int, workers: int) -> None:
        self.world, self.workers, self.width = world, workers, world // workers
        columns = _spread([sum(map(_work, layer.factors)) for layer in layers], self.width)
        self.columns = dict(zip(layers, columns, strict=True))
        self.owners: dict[Factor, int] = {}
        """The rank that decomposes each."""
        for column in range(self.width):
            own = [one for layer in self.layers_of(column) for one in layer.factors]
            rows = _spread(list(map(_work, own)), workers)
            self.owners |= {
                one: row * self.width + column for one, row in zip(own, rows, strict=True)
            }

    def layers_of(self, rank: int) -> list[Layer]:
        return [layer for layer, column in self.columns.items() if column == rank % self.width]

    def bytes_of(self, rank: int) -> Bytes:
        """A sum goes round a ring, and a broadcast counts once at its source for each receiver."""
        own = self.layers_of(rank)
        spectra = {
            one: math.prod(one.spectrum_shape) * one.average.itemsize
            for layer in own
            for one in layer.factors
        }
        sums = sum(one.packed_size * one.average.itemsize for one in self.owners) + 2 * 8 * len(
            self.columns
        )
        return Bytes(
            sum(one.average.nbytes for one in self.owners) + sum(spectra.values()),
            2 * (self.world - 1) * sums // self.world,
            (self.workers - 1)
            * sum(size for one, size in spectra.items() if self.owners[one] == rank),
            (self.width - 1)
            * sum(math.prod(one.shape) * one.inputs.average.itemsize for one in own),
        )

    @property
    def most_held(self) -> int:
        return max(self.bytes_of(rank).held for rank in range(self.width))
