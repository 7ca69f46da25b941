"""`tuner.vjp`: a function's result, and the product of any cotangent with its Jacobian."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from tuner.gradients.calls import Compiled
from tuner.gradients.functions import paths_of, shaped, target_of
from tuner.runtime import trees
from tuner.runtime.binding import Binder
from tuner.runtime.kernel import generator_states, put_back_states
from tuner.runtime.options import Options

_compiled = functools.lru_cache(maxsize=128)(Compiled)


def vjp(
    function: Callable[..., Any], args: tuple[Any, ...], positions: Sequence[int], options: Options
) -> tuple[Any, Pullback, Any]:
    """The value, its pullback to the arguments at `positions`, and the auxiliary data."""
    plain, leading = target_of(function)
    assert options.derivative
    paths = paths_of(plain, [len(leading) + k for k in positions])
    options = replace(options, derivative=replace(options.derivative, arguments=paths))
    pullback = Pullback(plain, Binder(plain)(leading + args, {}), options)
    value, aux = pullback.forward()
    return value, pullback, aux


def _copy(leaf: Any) -> Any:
    return leaf.copy("K") if type(leaf) is np.ndarray else leaf


class Pullback:
    """Call it with a cotangent like the result. It gives a tuple with a gradient for each argument.

    It holds copies of the inputs and no tape: each call runs the function again, there and back.
    """

    def __init__(self, function: FunctionType, values: tuple[Any, ...], options: Options) -> None:
        assert options.derivative
        self._function, self._paths = function, options.derivative.arguments
        self._given, self._values = values, trees.mapped(_copy, values)
        forward = replace(options.derivative, kind="value", memory_limit=None)
        self._there = _compiled(function, replace(options, derivative=forward))
        self._back = _compiled(function, options)

    def forward(self) -> tuple[Any, Any]:
        """Runs the function, and notes what it read and gave."""
        self._variant = self._there.variant(self._values)
        inputs = self._variant.fetch(self._function, self._values) or ()
        own = {id(leaf) for _, leaf in trees.leaves(self._values)}
        self._inputs = [one if id(one) in own else _copy(one) for one in inputs]
        draws = not all(request.pure for request in self._variant.interface.requests)
        self._states = generator_states(inputs) if draws else None
        value, aux, _ = self._there(self._given)
        self._like = trees.mapped(_outline, value)
        del self._given
        return value, aux

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        values = (*self._values, _matched(self._like, cotangent, "the cotangent"))
        with self._as_before():
            return shaped(values, self._paths, self._back(values)[2])

    def explain(self) -> str:
        """For the latest call: what is stored and recomputed, the peak memory, and the recipes."""
        return self._back.explain() or "The pullback has not been called yet."

    @contextlib.contextmanager
    def _as_before(self) -> Iterator[None]:
        inputs = self._variant.fetch(self._function, self._values)
        if inputs is None or not all(map(_same, inputs, self._inputs)):
            raise RuntimeError(
                f"a global or an attribute that {self._function.__name__} reads has changed since "
                "its result was computed; pass it as an argument, or call vjp again"
            )
        present = generator_states(inputs) if self._states else []
        put_back_states(self._states or [])
        try:
            yield
        finally:
            put_back_states(present)


def _same(now: Any, before: Any) -> bool:
    if now is before or not isinstance(now, np.ndarray | np.generic | int | float):
        return True
    return np.array_equal(now, before, equal_nan=True)


def _outline(leaf: Any) -> Any:
    """Its shape and type, in no memory."""
    array = np.asarray(leaf)
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _matched(like: Any, cotangent: Any, name: str) -> Any:
    """With tuples for containers, an array for a list of like items, and None for no cotangent."""
    if cotangent is None or like is None:
        return None
    if (parts := trees.branches(like)) is None:
        return _array(like, cotangent, name)
    given = dict(
        trees.branches(cotangent)
        or (enumerate(cotangent) if isinstance(cotangent, np.ndarray) and cotangent.ndim else ())
    )
    if given.keys() != dict(parts).keys():
        keys = f"the keys {list(like)}" if type(like) is dict else f"{len(parts)} items"
        raise ValueError(f"{name} must be a {type(like).__name__} of {keys}, like the result")
    items = tuple(_matched(part, given[key], f"{name}[{key!r}]") for key, part in parts)
    if type(like) is list and all(leaf is not None for leaf in items):
        with contextlib.suppress(ValueError):
            if (stacked := np.array(items)).dtype.kind == "f":
                return stacked if items else None
    return items if any(item is not None for item in items) else None


def _array(like: Any, cotangent: Any, name: str) -> Any:
    if like.dtype.kind == "O":
        raise TypeError(f"{name} is for an object; return arrays, or give None for it")
    if like.dtype.kind not in "fc":
        return None
    array = np.asarray(cotangent)
    if array.shape != like.shape:
        raise ValueError(f"{name} has the shape {array.shape}, but the result has {like.shape}")
    if array.dtype.kind not in "biuf" and like.dtype.kind == "f":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    return np.require(array, like.dtype, ["C", "A"])
