"""Writes random NumPy kernels, with their examples, as a file that `tune build` can measure.

A kernel is a few stages, each fed by the one before. All values stay positive and near 1, and
depend continuously on the inputs, so that results can be compared whatever the order of rounding.
"""

from __future__ import annotations

import argparse
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

T = TypeVar("T")

IN_CORPUS = 8
"""How many kernels, from seed 0, `kernels/generated.py` holds."""

_FORMULAS = (
    "0.5 * ({x} + {y})",
    "0.25 + {x} * {y} / 2",
    "{x} / (0.5 + {y})",
    "np.maximum({x}, 0.8 * {y})",
    "np.sqrt({x} * {y})",
    "0.5 + np.exp(-{x}) * {y}",
    "0.5 + np.tanh({x} * {y})",
    "0.5 + np.where({x} > {y}, {x} - {y}, 0)",
)


class Dice:
    """Choices made from `random()` alone, whose sequence is the same in every Python."""

    def __init__(self, seed: int) -> None:
        self._source = random.Random(seed)

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self._source.random() * len(options))]


@dataclass(frozen=True, slots=True)
class Draft:
    """A kernel so far. Its newest array lacks `margins` elements at both ends of each axis."""

    margins: tuple[int, ...]
    width: int
    """The length of the last axis, or 0 if all axes grow together."""
    lines: tuple[str, ...] = ()
    newest: str = "a"
    parameters: tuple[str, ...] = ("a",)

    @property
    def axes(self) -> range:
        return range(len(self.margins))

    @property
    def next_name(self) -> str:
        return f"t{len(self.lines)}"

    def then(self, value: str, *parameters: str) -> Draft:
        """With one more array, made from those parameters too."""
        lines = (*self.lines, f"{self.next_name} = {value}")
        parameters = tuple(sorted({*self.parameters, *parameters}))
        return replace(self, lines=lines, newest=self.next_name, parameters=parameters)


def _window(name: str, margins: Sequence[int], axis: int = 0, shift: int = 0) -> str:
    """The array without its margins, moved along an axis."""
    moves = [shift * (k == axis) for k in range(len(margins))]
    parts = (f"{m + s or ''}:{s - m or ''}" for m, s in zip(margins, moves, strict=True))
    return f"{name}[{', '.join(parts)}]" if any(margins) else name


def _pointwise(draft: Draft, dice: Dice) -> Draft:
    other = "b" if draft.newest == "a" else dice.pick(("a", "b"))
    value = dice.pick(_FORMULAS).format(x=draft.newest, y=_window(other, draft.margins))
    return draft.then(value, other)


def _stencil(draft: Draft, dice: Dice) -> Draft:
    axes = dice.pick((draft.axes, draft.axes[:1], draft.axes[-1:]))
    radius = dice.pick((1, 2)) if len(axes) == 1 else 1
    reach = [radius * (axis in axes) for axis in draft.axes]
    shifts = [shift for shift in range(-radius, radius + 1) if shift]
    terms = [_window(draft.newest, reach, axis, shift) for axis in axes for shift in shifts]
    value = f"({' + '.join(terms)}) * {1 / len(terms):.3}"
    margins = tuple(m + r for m, r in zip(draft.margins, reach, strict=True))
    return replace(draft.then(value), margins=margins)


def _normalise(draft: Draft, dice: Dice) -> Draft:
    method, axis = dice.pick(("mean", "max")), dice.pick(draft.axes)
    return draft.then(f"{draft.newest} / {draft.newest}.{method}(axis={axis}, keepdims=True)")


def _recurrence(draft: Draft, dice: Dice) -> Draft:
    axis = draft.axes[-1] if draft.width else dice.pick(draft.axes)
    name, before = draft.next_name, ":, " * axis
    loop = (
        f"for i in range(1, {name}.shape[{axis}]):",
        f"    {name}[{before}i] += 0.5 * {name}[{before}i - 1]",
    )
    draft = draft.then(f"0.5 * {draft.newest}")
    return replace(draft, lines=draft.lines + loop)


def _transpose(draft: Draft, dice: Dice) -> Draft:
    value = dice.pick(_FORMULAS).format(x=draft.newest, y=_window("b.T", draft.margins))
    return draft.then(value, "b")


def _product(draft: Draft, dice: Dice) -> Draft:
    return draft.then(f"{draft.newest} @ {dice.pick(('w', 'w.T'))}", "w")


def _gather(draft: Draft, dice: Dice) -> Draft:
    return draft.then(f"{draft.newest} * {dice.pick(('a', 'b'))}[rows]", "b", "rows")


Stage = Callable[[Draft, Dice], Draft]


@dataclass(frozen=True, slots=True)
class Kind:
    """A sort of kernel: one stage from each tuple in `stages`."""

    title: str
    ranks: tuple[int, ...]
    stages: tuple[tuple[Stage, ...], ...]
    widths: tuple[int, ...] = (0,)
    steps: tuple[int, ...] = (1,)


_LOCAL = (_pointwise, _stencil)
_GLOBAL = (_normalise, _recurrence, _transpose)
_ROWS = (_product, _gather, _normalise, _recurrence)
_KINDS = (
    Kind("A chain of stencils", (1, 2, 2, 3), ((_stencil,), (_pointwise,), (_stencil,), _LOCAL)),
    Kind("Steps in time", (1, 2, 2, 3), (_LOCAL, (_stencil,)), steps=(4, 8, 24)),
    Kind("Rows of features", (2,), ((_product, _gather), (_pointwise,), _ROWS), (6, 24, 64)),
    Kind("Sweeps over a grid", (2, 2, 3), (_GLOBAL, _LOCAL, _GLOBAL)),
)


def _body(draft: Draft, steps: int, dice: Dice) -> list[str]:
    if steps > 1:
        update = f"{_window('a', draft.margins)} = {draft.newest}"
        return [f"for _ in range({steps}):", *(f"    {line}" for line in (*draft.lines, update))]
    ending = dice.pick(("", "", f".sum(axis={dice.pick(draft.axes)})"))
    return [*draft.lines, f"return {draft.newest}{ending}"]


def _example(draft: Draft, steps: int, seed: int, dice: Dice) -> list[str]:
    rank, width = len(draft.margins), draft.width
    dtype, order = dice.pick(("np.float32", "np.float64")), dice.pick("CCF")
    elements = min(dice.pick((2_000_000, 4_000_000)), 16_000_000 // steps)
    if width:
        size, shape = f"round({elements // width} * scale)", f"(n, {width})"
    else:
        side = round(elements ** (1 / rank))
        size, shape = f"round({side} * scale ** (1 / {rank}))", f"(n,) * {rank}"
    field = f'rng.uniform(0.5, 1.5, {shape}).astype({dtype}, order="{order}")'
    values = {
        "a": field,
        "b": field,
        "w": f"rng.uniform(0, 2 / {width}, ({width}, {width})).astype({dtype})",
        "rows": dice.pick(("rng.integers(0, n, n)", "np.sort(rng.integers(0, n, n))")),
    }
    return [
        f"rng = np.random.default_rng({seed})",
        f"n = {size}",
        *(f"{name} = {values[name]}" for name in draft.parameters),
        f"return ({', '.join(draft.parameters)},)",
    ]


def _function(signature: str, lines: Sequence[str]) -> str:
    return f"\n\ndef {signature}:\n" + "".join(f"    {line}\n" for line in lines)


def kernel(seed: int) -> str:
    """The source of `random_SEED` and its example. Seeds take the kinds in turn."""
    dice, kind = Dice(seed), _KINDS[seed % len(_KINDS)]
    draft = Draft((0,) * dice.pick(kind.ranks), dice.pick(kind.widths))
    for choices in kind.stages:
        draft = dice.pick(choices)(draft, dice)
    steps, name = dice.pick(kind.steps), f"random_{seed}"
    body = [f'"""{kind.title}."""', *_body(draft, steps, dice)]
    source = _function(f"{name}({', '.join(draft.parameters)})", body)
    return source + _function(f"example_{name}(scale=1.0)", _example(draft, steps, seed, dice))


def module(first: int = 0, count: int = IN_CORPUS) -> str:
    header = (
        f'"""Written by `datasets/generate.py --first {first} --count {count}`; do not edit."""\n'
        "\n# ruff: noqa: E501\n# fmt: off\nimport numpy as np\n"
    )
    return header + "".join(kernel(seed) for seed in range(first, first + count))


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a Python file of random kernels.")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first kernel")
    parser.add_argument("--count", type=int, default=IN_CORPUS, help="how many kernels")
    options = parser.parse_args()
    if options.first < 0 or options.count < 1:
        parser.error("--first must be at least 0, and --count at least 1")
    print(module(options.first, options.count), end="")


if __name__ == "__main__":
    main()
