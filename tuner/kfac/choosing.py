"""`grad_worker_fraction="auto"`: the workers and intervals, from measured costs."""

from __future__ import annotations

import contextlib
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import torch

from tuner.db import location
from tuner.db.records import DecisionRecord
from tuner.kfac.curvature import Curvature
from tuner.kfac.factors import Factor
from tuner.kfac.layers import Layer
from tuner.kfac.placing import Placement, worker_counts
from tuner.runtime import project
from tuner.runtime.identity import digest
from tuner.search import decisions
from tuner.search.describing import this_machine
from tuner.shard.links import Link, measure_link

_KIND = "kfac"
_SHARE = 0.2
"""Of a step's own time, that averaging may take, and decomposing too."""
_LONGEST = 20, 100
"""Beyond these intervals the curvature is too stale to be worth the saving."""


@dataclass(frozen=True, slots=True)
class Choice:
    workers: int
    factor_interval: int
    decomposition_interval: int


@dataclass(frozen=True, slots=True)
class Costs:
    """Seconds: of a step without K-FAC, of a batch's statistics, and for each factor and layer."""

    step: float
    statistics: float
    decomposing: dict[Factor, float]
    solving: dict[Layer, float]
    link: Link

    def of(self, placement: Placement) -> tuple[float, float, float]:
        """Of the three phases. Each waits for its slowest rank."""
        ranks, link = range(placement.world), self.link
        sent = [placement.bytes_of(rank) for rank in ranks]
        loads = [0.0] * placement.world
        for factor, rank in placement.owners.items():
            loads[rank] += self.decomposing[factor]
        solving = max(
            sum(self.solving[one] for one in placement.layers_of(k)) for k in range(placement.width)
        )
        return (
            self.statistics
            + 2 * (placement.world - 1) * link.latency
            + sent[0].sent_for_factors / link.bandwidth,
            max(loads)
            + (placement.workers - 1) * link.latency
            + max(one.sent_for_decompositions for one in sent) / link.bandwidth,
            solving
            + (placement.width - 1) * link.latency
            + max(one.sent_for_gradients for one in sent) / link.bandwidth,
        )


def fitting(layers: Sequence[Layer], world: int, limit: int | None) -> list[Placement]:
    every = [Placement(layers, world, count) for count in worker_counts(world)]
    return [one for one in every if limit is None or one.most_held <= limit]


def best(
    costs: Costs, placements: Sequence[Placement], intervals: tuple[int | None, int | None]
) -> Choice:
    """The intervals come first, so that the placements are compared at equal work."""
    phases = {one.workers: costs.of(one) for one in placements}
    quickest = (min(each[k] for each in phases.values()) for k in range(2))
    often, rarely = (
        min(max(math.ceil(x / (_SHARE * costs.step)), 1), most)
        for x, most in zip(quickest, _LONGEST, strict=True)
    )
    often = intervals[0] or min(often, intervals[1] or often)
    rarely = intervals[1] or often * math.ceil(rarely / often)
    workers = min(phases, key=lambda n: phases[n][0] / often + phases[n][1] / rarely + phases[n][2])
    return Choice(workers, often, rarely)


def _seconds(work: Callable[..., torch.Tensor], *arguments: object) -> float:
    times = []
    for _ in range(2):
        began = time.perf_counter()
        work(*arguments).sum().item()
        times.append(time.perf_counter() - began)
    return min(times)


def measured(curvature: Curvature, step: float, statistics: float) -> Costs:
    """Every rank must call it. Each size is timed once."""
    ranks, times = curvature.ranks, dict[object, float]()
    decomposing, solving = {}, {}
    for layer in curvature.layers:
        for factor in layer.factors:
            if factor.spectrum_shape not in times:
                times[factor.spectrum_shape] = _seconds(factor.decomposed, curvature.damping.kept)
            decomposing[factor] = times[factor.spectrum_shape]
        shapes = (layer.shape, *(one.spectrum_shape for one in layer.factors))
        if shapes not in times:
            times[shapes] = _seconds(
                curvature.damping.solved, *map(layer.inputs.average.new_ones, shapes)
            )
        solving[layer] = times[shapes]
    link = measure_link(ranks.group, ranks.world, curvature.layers[0].inputs.average.device)
    return Costs(step, statistics, decomposing, solving, link)


class Chooser:
    """Rank 0 decides and keeps the database, so that all ranks agree."""

    def __init__(
        self,
        curvature: Curvature,
        limit: int | None,
        intervals: tuple[int | None, int | None],
        db: location.Choice,
    ) -> None:
        self._curvature, self._limit, self.intervals = curvature, limit, intervals
        self._db = project.around(".").database(db)
        self._placements = fitting(curvature.layers, curvature.ranks.world, limit)
        self._key: str | None = None
        self._timings: list[tuple[float, float]] = []

    def stored(self) -> Choice | None:
        """Asked at the first step, which tells the batch's size."""
        layers, ranks, found = self._curvature.layers, self._curvature.ranks, None
        like = layers[0].inputs.average
        device = torch.cuda.get_device_name(like.device) if like.is_cuda else like.device.type
        sizes = [
            ([x.spectrum_shape for x in one.factors], one.sums and int(one.sums.rows).bit_length())
            for one in layers
        ]
        self._key = digest(sizes, str(like.dtype), device, ranks.world, self._limit, self.intervals)
        for record in (
            decisions.stored(self._db, _KIND, this_machine().key, self._key)
            if ranks.rank == 0
            else ()
        ):
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                numbers = json.loads(record.text)
                choice = Choice(**numbers)
                if all(type(n) is int and n > 0 for n in numbers.values()) and any(
                    one.workers == choice.workers for one in self._placements
                ):
                    found = choice
        agreed: Choice | None = ranks.of_first(found)
        return agreed

    def after(self, seconds: float, statistics: float) -> Choice | None:
        """Takes the time since the last step, and its statistics' part. Gives a choice, in time."""
        if self._key is None:
            return self.stored()
        self._timings.append((max(seconds - statistics, 1e-6), statistics))
        if len(self._timings) < 4:
            return None
        step, statistics = (
            min(x for x, _ in self._timings),
            min((x for _, x in self._timings if x), default=0.0),
        )
        choice = best(measured(self._curvature, step, statistics), self._placements, self.intervals)
        if self._curvature.ranks.rank == 0:
            decisions.store(
                self._db,
                [DecisionRecord(self._key, this_machine().key, _KIND, json.dumps(asdict(choice)))],
            )
        agreed: Choice = self._curvature.ranks.of_first(choice)
        return agreed
