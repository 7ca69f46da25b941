"""`tuner.kfac.KFAC`"""

from __future__ import annotations

import contextlib
import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tuner.db import location
from tuner.gradients.api import as_bytes
from tuner.kfac import finding, placing, saving
from tuner.kfac.curvature import Curvature
from tuner.kfac.damping import Adaptive, Given, positive
from tuner.kfac.exchange import Ranks
from tuner.kfac.layers import Layer
from tuner.kfac.tapping import Taps

if TYPE_CHECKING:
    from tuner.kfac.choosing import Chooser

_INTERVAL, _MOST_INTERVALS = 5, 20
_SIDE_PER_INTERVAL = 256
"""Beside a step's time, that of a decomposition grows with a factor's side."""


class KFAC:
    """Preconditions a model's gradients. Call `step` between `backward` and `optimizer.step`.

    damping                 a number, a function of the step, or "adaptive".
    kl_clip                 bounds a step's length in the curvature's metric. None for no bound.
    factor_decay            the old average's weight in the new one.
    factor_interval         steps between updates of the factors.
    decomposition_interval  steps between their eigendecompositions.
    grad_worker_fraction    of the ranks that hold each layer's eigendecomposition, or "auto".
    memory_limit            bytes that it may keep on each rank, or a text such as "2 GB".
    grad_scaler             the `GradScaler`, if the loss is scaled.
    skip                    patterns for the modules to leave alone.
    widest_factor           of a wider factor, only the diagonal is kept.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        *,
        damping: float | Callable[[int], float] | Literal["adaptive"] = "adaptive",
        kl_clip: float | None = 3e-4,
        factor_decay: float = 0.5,
        factor_interval: int | None = None,
        decomposition_interval: int | None = None,
        grad_worker_fraction: float | Literal["auto"] = 1.0,
        memory_limit: int | str | None = None,
        grad_scaler: torch.amp.GradScaler | None = None,
        skip: Sequence[str] = (),
        widest_factor: int = 8192,
        process_group: dist.ProcessGroup | None = None,
        db: location.Choice = None,
    ) -> None:
        model = getattr(model, "_orig_mod", model)
        if isinstance(model, DistributedDataParallel):
            process_group = process_group or model.process_group
            model = model.module
        damper = Adaptive() if damping == "adaptive" else Given(damping)
        if kl_clip is not None:
            positive("kl_clip", kl_clip)
        if not 0 <= factor_decay < 1:
            raise ValueError(f"factor_decay must be at least 0 and below 1, not {factor_decay!r}")
        for name, count in {
            "factor_interval": factor_interval,
            "decomposition_interval": decomposition_interval,
            "widest_factor": widest_factor,
        }.items():
            is_left_out = count is None and name != "widest_factor"
            if not is_left_out and (not isinstance(count, Integral) or int(count) < 1):
                raise ValueError(f"{name} must be a positive integer, not {count!r}")
        factor_interval = factor_interval and int(factor_interval)
        decomposition_interval = decomposition_interval and int(decomposition_interval)
        self._optimizer, self._scaler = optimizer, grad_scaler
        self._kl_clip, self._decay = kl_clip, factor_decay
        trained = {
            id(one)
            for group in optimizer.param_groups
            for one in group["params"]
            if one.requires_grad
        }
        self._trained = [one for one in model.parameters() if id(one) in trained]
        found = finding.layers_of(
            model, trained, [skip] if isinstance(skip, str) else skip, widest_factor
        )
        if not found.layers:
            raise ValueError(
                "the optimizer trains no Linear, Conv1d, Conv2d, Embedding or MultiheadAttention "
                "of this model"
            )
        sides = (1 if x.is_diagonal else x.side for one in found.layers for x in one.factors)
        rarely = min(math.ceil(max(sides) / _SIDE_PER_INTERVAL), _MOST_INTERVALS)
        often = factor_interval or min(_INTERVAL, decomposition_interval or _INTERVAL)
        self._intervals = (
            often,
            decomposition_interval or often * math.ceil(_INTERVAL * rarely / often),
        )
        self.plain: Mapping[str, str] = found.plain
        """The parameters that keep their plain gradients, by name, each with the reason."""
        ranks, is_auto = Ranks(process_group), grad_worker_fraction == "auto"
        workers = 1 if is_auto else placing.workers_for(grad_worker_fraction, ranks.world)
        self._curvature = Curvature(found.layers, ranks, workers, damper)
        limit = None if memory_limit is None else as_bytes(memory_limit)
        if limit is not None and (needed := self._curvature.placement.most_held) > limit:
            raise ValueError(
                f"K-FAC does not fit in memory_limit={limit}; with {workers} of {ranks.world} "
                f"ranks as workers the smallest possible limit is {needed} bytes"
            )
        self._chooser: Chooser | None = None
        if is_auto:
            from tuner.kfac import choosing

            self._chooser = choosing.Chooser(
                self._curvature, limit, (factor_interval, decomposition_interval), db
            )
        self._taps = Taps(found.taps, grad_scaler.get_scale if grad_scaler else lambda: 1.0)
        self._steps, self._ended = 0, time.perf_counter()

    @property
    def layers(self) -> list[str]:
        """The names of those that are preconditioned."""
        return [layer.name for layer in self._curvature.layers]

    @property
    def grad_worker_fraction(self) -> float:
        return self._curvature.placement.workers / self._curvature.ranks.world

    @property
    def factor_interval(self) -> int:
        return self._intervals[0]

    @property
    def decomposition_interval(self) -> int:
        return self._intervals[1]

    def predicted_bytes(self) -> placing.Bytes:
        """What this rank holds and sends, by the model that "auto" uses."""
        return self._curvature.placement.bytes_of(self._curvature.ranks.rank)

    @torch.no_grad()
    def step(self) -> None:
        """Replaces the gradients. If one is not finite, the step does nothing and is uncounted."""
        self._unscale()
        layers, seconds = self._curvature.layers, time.perf_counter() - self._ended
        try:
            if not self._is_finite():
                return
            with torch.autocast(layers[0].inputs.average.device.type, enabled=False):
                self._precondition()
                if self._chooser and (choice := self._chooser.after(seconds, self._taps.seconds)):
                    self._chooser, self._intervals = (
                        None,
                        (choice.factor_interval, choice.decomposition_interval),
                    )
                    self._curvature.move(choice.workers)
            self._steps += 1
        finally:
            self._begin()

    def _begin(self) -> None:
        """A layer that was not used when it was due stays so."""
        is_due = self._is_due(self._intervals[0])
        for layer in self._curvature.layers:
            layer.sums, layer.is_due = None, layer.is_due or is_due
        self._taps.begin()
        self._ended = time.perf_counter()

    def _is_due(self, interval: int) -> bool:
        """Also at steps 1, 2, 4, 8 and so on within the first interval, while all changes fast."""
        return self._steps % interval == 0 or (
            self._steps < interval and self._steps.bit_count() == 1
        )

    def _unscale(self) -> None:
        try:
            if self._scaler:
                self._scaler.unscale_(self._optimizer)
        except RuntimeError as error:
            if "already been called" not in str(error):
                raise

    def _is_finite(self) -> bool:
        every = (one.grad for one in self._trained)
        dense = [x.coalesce().values() if x.is_sparse else x for x in every if x is not None]
        if not dense:
            raise RuntimeError("there are no gradients: call kfac.step() after backward()")
        # A sum is far quicker, and is finite unless a term is not, or it overflows.
        return math.isfinite(abs(sum(x.sum().item() for x in dense))) or all(
            x.isfinite().all() for x in dense
        )

    def _precondition(self) -> None:
        curvature = self._curvature
        curvature.damping.begin(self._steps)
        self._average()
        is_due = self._is_due(self._intervals[1])
        if due := [
            one for one in curvature.layers if one.updates and (is_due or not one.is_decomposed)
        ]:
            curvature.decompose(due)
        gradients = {
            one: x
            for one in curvature.layers
            if one.is_decomposed and (x := one.gradient()) is not None
        }
        if not (found := curvature.solve(gradients)):
            return
        scales = curvature.damping.scales(found, self._clipping(gradients, found))
        for (layer, x), scale in zip(found.items(), scales, strict=True):
            layer.set_gradient(x if scale == 1 else x.mul_(scale))

    def _average(self) -> None:
        is_time, layers = self._is_due(self._intervals[0]), self._curvature.layers
        due = [one for one in layers if one.is_due and (is_time or one.weight.gradient is not None)]
        if due:
            self._curvature.average(due, self._decay)
        missed = (one for one in due if one.is_due and one.weight.gradient is not None)
        if unseen := [one for one in missed if one.weight.gradient.any()]:  # type: ignore[union-attr]
            warnings.warn(
                f"{unseen[0].name or 'the model'} has a gradient, but K-FAC saw no call of it. "
                "Its weight may be used directly. Or code that was compiled before KFAC was made "
                "has no hooks: call torch.compiler.reset()",
                RuntimeWarning,
                stacklevel=5,
            )
        for layer in unseen:
            layer.is_due = False

    def _clipping(self, gradients: Mapping[Layer, Tensor], found: Mapping[Layer, Tensor]) -> float:
        if self._kl_clip is None:
            return 1.0
        rates = {
            id(one): float(group["lr"])
            for group in self._optimizer.param_groups
            for one in group["params"]
        }
        length = sum(
            rates[id(layer.weight.parameter)] ** 2 * (x * gradients[layer]).sum().item()
            for layer, x in found.items()
        )
        return math.sqrt(self._kl_clip / length) if length > self._kl_clip else 1.0

    def state_dict(self) -> dict[str, Any]:
        """Whole, and the same on every rank. With a fraction below 1, every rank must call it."""
        return saving.saved(
            self._curvature, self._steps, None if self._chooser else self._intervals
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """It may come from another world size or fraction. Its intervals replace these."""
        self._steps, intervals = saving.restore(self._curvature, state)
        self._intervals = intervals or self._intervals
        if self._chooser and intervals:
            self._chooser.intervals = intervals
        self._begin()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For backward passes whose gradients will be thrown away."""
        before, self._taps.is_paused = self._taps.is_paused, True
        try:
            yield
        finally:
            self._taps.is_paused = before

    def remove(self) -> None:
        """Takes its hooks off the model."""
        self._taps.remove()
