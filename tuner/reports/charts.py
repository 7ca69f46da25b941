"""The geometry of the report's charts. The template draws them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tuner.reports.entries import Entry
from tuner.reports.quantities import duration

Point: TypeAlias = tuple[float, float]

_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 16, 14, 42
_LEAST_SHARE = 0.02
"""Of a function's time, for a subgraph to be plotted."""


@dataclass(frozen=True, slots=True)
class Axis:
    least: float
    most: float
    start: float
    end: float
    is_logarithmic: bool = True

    def at(self, value: float) -> float:
        ends = (value, self.least, self.most)
        here, least, most = map(math.log, ends) if self.is_logarithmic else ends
        return round(self.start + (self.end - self.start) * (here - least) / (most - least), 1)

    def ticks(self) -> list[float]:
        """Round values: as many as possible, up to seven."""
        if not self.is_logarithmic:
            steps = (m * 10**k for k in range(10) for m in (1, 2, 5))
            step = next(step for step in steps if self.most / step < 7)
            return list(range(0, int(self.most) + 1, step))
        powers = range(math.floor(math.log10(self.least)), math.ceil(math.log10(self.most)) + 1)
        for mantissas in ((1, 1.5, 2, 3, 4, 5, 7), (1, 2, 5), (1, 3), (1,)):
            values = (m * 10.0**k for k in powers for m in mantissas)
            if len(found := [x for x in values if self.least <= x <= self.most]) <= 7:
                break
        return found[:: math.ceil(len(found) / 7) or 1]


@dataclass(frozen=True, slots=True)
class Line:
    points: Sequence[Point]
    style: str
    label: str = ""
    """Written along its first stretch, or its last if the style is `level`."""

    @property
    def angle(self) -> float:
        (x0, y0), (x1, y1) = self.points[:2]
        return round(math.degrees(math.atan2(y1 - y0, x1 - x0)), 1)


@dataclass(frozen=True, slots=True)
class Dot:
    at: Point
    style: str
    title: str
    number: int = 0
    """That of the entry which it stands for."""


@dataclass(slots=True)
class Chart:
    width: int
    height: int
    description: str
    titles: tuple[str, str] = ("", "")
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)

    @property
    def frame(self) -> tuple[int, int, int, int]:
        """Left, right, top and bottom."""
        return _LEFT, self.width - _RIGHT, _TOP, self.height - _BOTTOM

    def axes(self, xs: Point, ys: Point, is_x_logarithmic: bool = True) -> tuple[Axis, Axis]:
        left, right, top, bottom = self.frame
        return Axis(*xs, left, right, is_x_logarithmic), Axis(*ys, bottom, top)


def _span(values: Iterable[float], margin: float) -> Point:
    listed = list(values)
    return min(listed) / margin, max(listed) * margin


def is_plottable(*values: object) -> bool:
    """A database may hold any numbers."""
    return all(isinstance(value, int | float) and 1e-15 < value < 1e30 for value in values)


def progress(entry: Entry) -> Chart | None:
    """The best time against trials, under the original's."""
    best, original = entry.account.progress, entry.tuning.original_seconds
    if len(best) < 2 or not is_plottable(*best):
        return None
    levels = [original] if original and is_plottable(original) else []
    chart = Chart(440, 210, "The best time after each trial", ("trials", ""))
    x, y = chart.axes((0, len(best) - 1), _span([*best, *levels], 1.45), is_x_logarithmic=False)
    chart.x_ticks = [(x.at(k), f"{k:g}") for k in x.ticks()]
    chart.y_ticks = [(y.at(seconds), duration(seconds)) for seconds in y.ticks()]
    for seconds in levels:
        chart.lines.append(
            Line([(x.start, y.at(seconds)), (x.end, y.at(seconds))], "level", "original")
        )
    stairs = [(x.at(k), y.at(best[j])) for k in range(len(best)) for j in (max(k - 1, 0), k)]
    chart.lines.append(Line(stairs, "search"))
    for k, seconds in enumerate(best):
        if not k or seconds < best[k - 1]:
            chart.dots.append(
                Dot((x.at(k), y.at(seconds)), "gain", f"trial {k}: {duration(seconds)}")
            )
    return chart


def roofline(entries: Sequence[Entry], flops: float, bandwidths: Mapping[str, float]) -> Chart:
    """Only what was measured on this machine's processor is set against its peaks."""
    found = [
        (number, k, part.operations / part.traffic, part.operations / part.seconds, part.is_counted)
        for number, entry in enumerate(entries, 1)
        if not entry.machine
        for k, part in enumerate(entry.account.parts)
        if is_plottable(part.operations, part.traffic, part.seconds)
        if part.seconds >= _LEAST_SHARE * sum(one.seconds for one in entry.account.parts)
    ]
    slowest, fastest = min(bandwidths.values()), max(bandwidths.values())
    xs = _span([0.1 * flops / fastest, 4 * flops / slowest, *(one[2] for one in found)], 2)
    ys = _span([xs[0] * slowest * 1.6, 2 * flops, *(one[3] for one in found)], 1.6)
    titles = "floating-point operations per byte", "GFLOP/s"
    chart = Chart(900, 420, "Each subgraph's speed under this machine's peaks", titles)
    x, y = chart.axes(xs, ys)
    chart.x_ticks = [(x.at(value), f"{value:g}") for value in x.ticks()]
    chart.y_ticks = [(y.at(value), f"{value / 1e9:g}") for value in y.ticks()]
    for name, rate in bandwidths.items():
        ends = [(x.at(value), y.at(value * rate)) for value in (xs[0], 2 * flops / rate)]
        chart.lines.append(Line(ends, "roof", f"{name}, {rate / 1e9:.0f} GB/s"))
    for name, rate in (("float64", flops), ("float32", 2 * flops)):
        ends = [(x.at(value), y.at(rate)) for value in (rate / fastest, xs[1])]
        chart.lines.append(Line(ends, "level", f"{name}, {rate / 1e9:.0f} GFLOP/s"))
    for number, k, intensity, rate, is_counted in found:
        title = f"{entries[number - 1].account.name}, subgraph {k}: {rate / 1e9:.3g} GFLOP/s"
        style = "own" if is_counted else "own guessed"
        chart.dots.append(Dot((x.at(intensity), y.at(rate)), style, title, number))
    return chart
