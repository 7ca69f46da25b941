"""A tuned function's calls with arguments that are on the device already."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any

from tuner.runtime.binding import Binder
from tuner.runtime.device.loans import Loan, tensors_in
from tuner.runtime.device.visits import DeviceKernel
from tuner.runtime.kernel import Failed, Rejected
from tuner.runtime.options import Options
from tuner.runtime.selection import Selector
from tuner.runtime.variants import Variant


class Borrower:
    """Its variants are its own. It tells `usual` which one it used, for `explain`."""

    def __init__(self, function: FunctionType, usual: Selector, options: Options) -> None:
        self._function, self._usual, self._bind = function, usual, Binder(function)
        self._selector = Selector(function, replace(options, resident=True))

    def takes(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
        return any(True for _ in tensors_in((*args, *kwargs.values())))

    def prepare(
        self, leading: tuple[Any, ...], args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        self._obtain(leading, Loan(args, kwargs), afresh=True)

    def call(
        self,
        leading: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        original: Callable[..., Any],
    ) -> Any:
        """With no variant, the original gets the arguments as they are."""
        loan = Loan(args, kwargs)
        values = self._bind(leading + loan.args, loan.kwargs)
        for variant in self._variants(leading, loan):
            if (inputs := variant.fetch(self._function, values)) is None:
                continue
            self._usual.latest, kernel = variant, variant.kernel
            assert isinstance(kernel, DeviceKernel)
            try:
                return loan.run(kernel, inputs)
            except Rejected:
                continue
            except Failed as failure:
                if not failure.untouched:
                    raise getattr(builtins, failure.exception)(failure.message) from None
            return loan.run_on_host(original)
        return original(*args, **kwargs)

    def _variants(self, leading: tuple[Any, ...], loan: Loan) -> Iterator[Variant]:
        yield from self._selector.variants
        yield from self._obtain(leading, loan)

    def _obtain(self, leading: tuple[Any, ...], loan: Loan, afresh: bool = False) -> list[Variant]:
        """Compiling looks at the elements of index arrays, and tuning at all."""
        loan.fill()
        every = leading + loan.args
        found = self._selector.obtain(self._bind(every, loan.kwargs), every, loan.kwargs, afresh)
        self._usual.latest = self._selector.latest
        return found
