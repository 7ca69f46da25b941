"""A product or a convolution: the library's, unless ours has measured faster at these sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tuner.models.decisions import Decision
from tuner.models.regions import Region
from tuner.models.settings import Settings

_WORTH_A_CONTEST = 1 << 15
"""Elements of a product's inputs. A convolution's library call is dear at any size."""


class Contest:
    """Decided at its first call. The winner serves all later sizes."""

    def __init__(self, ours: Region, settings: Settings) -> None:
        self.ours, self._settings = ours, settings
        self._winner: Callable[..., Sequence[Any]] | None = None

    @property
    def is_ours(self) -> bool:
        return self._winner is self.ours

    def __call__(self, *given: Any) -> Sequence[Any]:
        if self._winner is None:
            self._winner = self.ours if self._wins(given) else self.ours.original.forward
        return self._winner(*given)

    def _wins(self, given: Sequence[Any]) -> bool:
        tensors = [one for one in given if isinstance(one, torch.Tensor)]
        is_small = sum(one.numel() for one in tensors) < _WORTH_A_CONTEST and tensors[0].ndim < 4
        if is_small or not tensors[0].is_cpu:
            return False
        layouts = [(one.dtype, tuple(one.shape), one.stride()) for one in tensors]
        question = self.ours.text, layouts, torch.get_num_threads(), torch.__version__
        decision = Decision("library", question, self._settings.for_device("cpu"))
        if decision.is_open(trials := self._settings.options.trials):
            self.ours(*given)
            theirs = self.ours.original.forward
            decision.contest(trials, lambda: self.ours(*given), lambda: theirs(*given))
        return decision.is_ours
