"""The report: one HTML file that loads nothing and runs nothing."""

from __future__ import annotations

import math
import os
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import jinja2

from tuner.db.database import Database
from tuner.reports import atlas, charts, peaks, quantities
from tuner.reports.entries import Entry, Subject, every_entry, printable
from tuner.runtime import host, toolchain

_LEAST_MEMORY_FOOTPRINT, _MOST_MEMORY_FOOTPRINT = 1 << 28, 1 << 30


def render(subjects: Sequence[Subject], database: Database) -> str:
    entries = every_entry(subjects)
    gains = [max(gain, 1.0) for entry in entries if (gain := _gain(entry))]
    try:
        roofline, without_roofline = _roofline(entries), ""
    except (toolchain.CompilerMissing, toolchain.CompileError) as error:
        roofline, without_roofline = None, str(error)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"duration": quantities.duration, "basename": os.path.basename}
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        subjects=subjects,
        entries=entries,
        numbers={id(entry): number for number, entry in enumerate(entries, 1)},
        identity=id,
        mean=statistics.geometric_mean(gains) if gains else None,
        gain=_gain,
        bar=lambda gain: round(100 * math.log(max(gain, 1)) / math.log(max(*gains, 2)), 1),
        machine=host.machine(),
        today=time.strftime("%Y-%m-%d"),
        roofline=roofline,
        without_roofline=without_roofline,
        atlas=atlas.chart(entries, database),
        kinds=atlas.KINDS,
        progress=charts.progress,
        counted=quantities.counted,
    )
    return printable(page)


def _gain(entry: Entry) -> float | None:
    return entry.speedup if charts.is_plottable(entry.speedup) else None


def _roofline(entries: Sequence[Entry]) -> charts.Chart:
    machine = host.machine()
    memory = min(max(4 * machine.l3, _LEAST_MEMORY_FOOTPRINT), _MOST_MEMORY_FOOTPRINT)
    footprints = {"L2": machine.l2 * machine.threads // 2, "memory": memory}
    flops, rates = peaks.measure(list(footprints.values()))
    return charts.roofline(entries, flops, dict(zip(footprints, rates, strict=True)))
