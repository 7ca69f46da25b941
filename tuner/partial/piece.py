"""One outlined run of statements, and its compiled variants."""

from __future__ import annotations

import builtins
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from tuner.partial.outline import Run
from tuner.partial.worth import ends_within
from tuner.runtime.interface import Form, Interface
from tuner.runtime.kernel import Failed, Rejected
from tuner.runtime.options import Options
from tuner.runtime.selection import Selector
from tuner.runtime.variants import Variant
from tuner.transforms.errors import NOWHERE, Unsupported

Result = tuple[Any, ...] | None
"""What the outlined function returns, or None if Python must run the statements after all."""

_FIRST_CHECK, _BRIEF_CALLS, _LONGEST_REST = 32, 4, 1 << 16


class Piece:
    """`whole` is the original function itself, rather than an outlined one.

    A `careful` piece takes back its writes when it fails, since what follows a failure depends
    on variables that only Python can leave as they would be.
    """

    def __init__(
        self, function: FunctionType, run: Run, options: Options, whole: bool, careful: bool
    ) -> None:
        self.function, self.run, self.whole, self.careful = function, run, whole, careful
        self.selector = Selector(function, options)
        self._admitted: list[Variant] = []
        self._calls = self._brief_calls = 0
        self._next_check = _FIRST_CHECK

    def __call__(self, values: tuple[Any, ...]) -> Result:
        """Raises `Unsupported` only before anything has run."""
        for variant in self._candidates(values):
            inputs = variant.fetch(self.function, values)
            if inputs is None:
                continue
            self.selector.latest = variant
            try:
                if variant.manifest.original_wins:
                    return self.perform(variant.interface, inputs, self.function, *values)
                return self.perform(variant.interface, inputs, variant.kernel, inputs)
            except Rejected:
                continue
            except Failed as error:
                if error.untouched:
                    return None
                failure = error
            raise getattr(builtins, failure.exception)(failure.message)
        return None

    def rest(self, values: tuple[Any, ...], fewest_lines: Callable[[], int]) -> int:
        """For how many calls to leave it to Python, because its loops turn out to be short.

        A piece that is called often is checked now and then, ever more rarely.
        """
        self._calls += 1
        if self._calls < self._next_check:
            return 0
        if not self._is_brief(values, fewest_lines()):
            self._brief_calls, self._next_check = 0, 4 * self._calls
            return 0
        self._brief_calls += 1
        if self._brief_calls % _BRIEF_CALLS:
            return 0
        return min(256 * self._brief_calls**2 // _BRIEF_CALLS, _LONGEST_REST)

    def _is_brief(self, values: tuple[Any, ...], lines: int) -> bool:
        """Tries it in Python, and takes back what it wrote."""
        for variant in self._admitted if lines else ():
            inputs = variant.fetch(self.function, values)
            if inputs is None or not variant.kernel.accepts(inputs):
                continue
            if not all(request.pure for request in variant.interface.requests):
                return False
            written = [inputs[k] for k in variant.interface.written]
            if not all(map(_is_private, written)):
                return False
            saved = [(array, array.copy("K")) for array in written]
            try:
                return ends_within(lines, self.function, values)
            finally:
                for array, before in saved:
                    array[...] = before
        return False

    def _candidates(self, values: tuple[Any, ...]) -> Iterator[Variant]:
        yield from self._admitted
        found = self.selector.obtain(values, values, {})
        if isinstance(self.selector.latest, Unsupported):
            raise self.selector.latest
        for variant in found:
            self.admit(variant.interface)
            self._admitted = [variant, *self._admitted]
            yield variant

    def perform(
        self, interface: Interface, inputs: Sequence[Any], work: Callable[..., Any], *args: Any
    ) -> Result:
        saved = [(inputs[k], inputs[k].copy("K")) for k in interface.written if self.careful]
        try:
            result = work(*args)
        except Exception as error:
            if not self.careful or isinstance(error, Rejected):
                raise
            for array, before in saved:
                if array.flags.writeable:
                    array[...] = before
            return None
        return (True, result) if self.whole else result

    def admit(self, interface: Interface) -> None:
        """Refuses code whose effect on the variables could differ from that of the statements."""
        if self.careful and not all(request.pure for request in interface.requests):
            raise Unsupported(NOWHERE, "it could not be taken back if it failed", "")
        if not self.whole and any(read.how == "packed" for read in interface.reads):
            raise Unsupported(NOWHERE, "a container would be copied each time it is reached", "")
        if not self.whole and any(map(_holds_set, interface.results)):
            raise Unsupported(NOWHERE, "a set would come back in another order", "")
        given = any(r.expect[0] == "dict" or r.expect[1] == "list" for r in interface.reads)
        fresh = self.run.fresh_containers()
        for form in interface.results:
            counts = [_containers(part) for part in ((form,) if self.whole else form[2:])]
            if sum(counts) <= (0 if given else 1):
                continue
            names = self.run.outputs if len(counts) == len(self.run.outputs) else ()
            pairs = zip(names, counts, strict=False)
            if not names or any(count > (name in fresh) for name, count in pairs):
                raise Unsupported(NOWHERE, "a list or dict would come back as a copy", "")


def _is_private(array: Any) -> bool:
    """Whether no other thread or process could write to it meanwhile."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.base is None and threading.active_count() == 1


def _holds_set(form: object) -> bool:
    return isinstance(form, tuple) and (form[:2] == ("boxed", "set") or any(map(_holds_set, form)))


def _containers(form: Form) -> int:
    """How many lists and dicts it builds."""
    kind, *details = form
    parts = details[kind == "dict" :] if kind in ("tuple", "list", "dict") else []
    return (kind in ("list", "dict", "grown")) + sum(map(_containers, parts))
