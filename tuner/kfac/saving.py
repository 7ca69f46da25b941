"""The state of K-FAC as tensors and numbers, with nothing in it of ranks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tuner.kfac.curvature import Curvature
from tuner.kfac.damping import Adaptive

VERSION = 1
_KEYS = {"steps", "intervals", "adaptive", "layers"}


def saved(curvature: Curvature, steps: int, intervals: tuple[int, int] | None) -> dict[str, Any]:
    layers = {
        layer.name: {
            "updates": layer.updates,
            "trace": layer.trace,
            "is_due": layer.is_due,
            "factors": [one.average.to("cpu", copy=True) for one in layer.factors],
            "spectra": [one.to("cpu", copy=True) for one in curvature.spectra(layer)],
        }
        for layer in curvature.layers
    }
    return {
        "version": VERSION,
        "steps": steps,
        "intervals": intervals,
        "adaptive": isinstance(curvature.damping, Adaptive),
        "layers": layers,
    }


def restore(curvature: Curvature, state: Mapping[str, Any]) -> tuple[int, tuple[int, int] | None]:
    """Gives the steps and the intervals. A state that does not fit changes nothing."""
    if state.get("version") != VERSION or not state.keys() >= _KEYS:
        raise ValueError("this is no state of KFAC, or is from a newer version")
    own = {one.name: [x.average.shape for x in one.factors] for one in curvature.layers}
    given = {name: [x.shape for x in one["factors"]] for name, one in state["layers"].items()}
    if differing := [name for name in own | given if own.get(name) != given.get(name)]:
        raise ValueError(f"the state is for another model: the layer {differing[0]!r} differs")
    # Under the other kind of damping, the factors are decomposed again at the next step.
    is_alike = state["adaptive"] == isinstance(curvature.damping, Adaptive)
    for layer in curvature.layers:
        one = state["layers"][layer.name]
        layer.updates, layer.trace = one["updates"], one["trace"]
        layer.is_due = one["is_due"]
        for factor, average in zip(layer.factors, one["factors"], strict=True):
            factor.average.copy_(average)
        curvature.keep(layer, one["spectra"] if is_alike else [])
    intervals = state["intervals"]
    return state["steps"], intervals and (intervals[0], intervals[1])
