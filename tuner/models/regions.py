"""A region at run time: compiled and tuned at its first call, and then one native call."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule

from tuner.models.decisions import Decision
from tuner.models.exchange import lent, taken
from tuner.models.reuse import Reuse
from tuner.models.settings import Settings
from tuner.models.writing import function_of
from tuner.runtime import targets, trees
from tuner.runtime.bridge import bridge
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.dispatch import Function
from tuner.runtime.kernel import Failed, Rejected
from tuner.runtime.options import Options
from tuner.runtime.selection import Selector
from tuner.runtime.variants import Variant
from tuner.search.choose import warn_once
from tuner.transforms.errors import Unsupported

_WORTH_A_SEARCH = 1 << 15
"""Bytes of inputs. With fewer, the call itself takes most of the time."""


class Region:
    """`original` does the same in PyTorch. It runs where compiled code cannot, or would raise."""

    def __init__(
        self,
        name: str,
        text: str,
        original: GraphModule,
        settings: Settings,
        reuse: Reuse | None = None,
    ) -> None:
        self.name, self.text, self.original, self._settings = name, text, original, settings
        self._reuse = reuse
        self.refusal = ""
        """Why it runs in PyTorch after all."""
        self._function = function_of(text)
        self._selector: Selector | None = None
        self._on_device: Function | None = None

    def __call__(self, *given: Any) -> Sequence[Any]:
        reuse = self._reuse
        values = tuple(
            [reuse.lent(x) if reuse and k == reuse.given else lent(x) for k, x in enumerate(given)]
        )
        if self._selector:
            for variant in self._selector.variants:
                if (results := self._run(variant, values, given)) is not None:
                    return results
        if not self.refusal:
            try:
                return self._slowly(values, given)
            except (Unsupported, DeviceError, OSError, RuntimeError) as error:
                if self._settings.options.strict:
                    raise
                results = self.original(*given)
                self.refusal = error.brief() if isinstance(error, Unsupported) else str(error)
                warnings.warn(f"{self.name} runs in PyTorch: {self.refusal}", RuntimeWarning, 2)
                return results  # type: ignore[no-any-return]
        return self.original(*given)  # type: ignore[no-any-return]

    def _run(self, variant: Variant, values: tuple[Any, ...], given: Any) -> Sequence[Any] | None:
        if (inputs := variant.fetch(self._function, values)) is None:
            return None
        try:
            return list(map(torch.from_numpy, variant.kernel(inputs)))
        except Rejected:
            return None
        except Failed as failure:
            results: Sequence[Any] = self.original(*given)
            if self._reuse and not failure.untouched:
                raise RuntimeError(f"{self.name} failed after writing: {failure}") from failure
            return results

    def _slowly(self, values: tuple[Any, ...], given: Any) -> Sequence[Any]:
        if any(isinstance(one, torch.Tensor) for one in values):
            return self._on_gpu(values)
        if self._selector is None:
            options = self._settings.for_device("cpu")
            search(self.name, self._function, self.text, values, options, self._settings)
            bridge().library.tuner_recycle_for_models()
            self._selector = Selector(self._function, options)
        for variant in self._selector.obtain(values, values, {}):
            if (results := self._run(variant, values, given)) is not None:
                return results
        return self.original(*given)  # type: ignore[no-any-return]

    def _on_gpu(self, values: tuple[Any, ...]) -> Sequence[Any]:
        if self._on_device is None:
            options = self._settings.for_device("cuda")
            if self._settings.options.trials:
                copies = tuple(lent(x.cpu()) if isinstance(x, torch.Tensor) else x for x in values)
                search(self.name, self._function, self.text, copies, options, self._settings)
            self._on_device = Function(self._function, options)
        return list(map(taken, self._on_device(*values)))

    def explain(self) -> str:
        if self.refusal:
            return f"runs in PyTorch: {self.refusal}"
        if self._on_device:
            return self._on_device.explain().removeprefix("region: ")
        if self._selector and isinstance(latest := self._selector.latest, Variant):
            return latest.manifest.explanation.removeprefix("region: ")
        return "has not run yet."


def search(
    name: str,
    function: FunctionType,
    text: str,
    values: tuple[Any, ...],
    options: Options,
    settings: Settings,
) -> None:
    """Tunes a function, unless the database says that it has been, on such arrays."""
    from tuner.db import DatabaseError
    from tuner.search.stored import size_class

    arrays = [one for _, one in trees.leaves(values) if isinstance(one, np.ndarray)]
    size, trials = sum(one.nbytes for one in arrays), settings.options.trials
    if size < _WORTH_A_SEARCH:
        return
    layouts = [(one.dtype.name, np.argsort(one.strides, kind="stable").tolist()) for one in arrays]
    decision = Decision("search", (text, options.derivative, layouts, size_class(size)), options)
    if decision.is_open(trials):
        from tuner.search.tuning import tune

        try:
            outcome = tune(
                function,
                values,
                db=options.db,
                math=options.math,
                trials=trials,
                budget=settings.budget,
                device=targets.device_of(options.target),
                name=name,
                derivative=options.derivative,
            )
        except DatabaseError as error:
            warn_once(error.name, f"{error}; going on without a search")
            return
        decision.settle(trials, wrong=outcome.note if "disagrees" in outcome.note else "")
    if doubt := decision.answer.get("wrong"):
        raise RuntimeError(doubt)
