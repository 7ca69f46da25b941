"""Where our compiled code spends its time, and whether it is vectorised and uses the cores."""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.contenders import Entry
from tuner import pipeline
from tuner.runtime import host, toolchain
from tuner.runtime.kernel import Kernel
from tuner.search.choose import choose
from tuner.transforms import recipe

_HOT_SHARE = 0.1


def explain(
    entry: Entry, compiled: Callable[..., Any], arguments: tuple[Any, ...]
) -> dict[str, Any]:
    hot = hot_subgraphs(entry.original(), arguments, entry.database)
    return {"cores": cores_used(compiled, arguments), "hot": hot}


def innermost_loops(source: str) -> dict[int | None, list[set[int]]]:
    """For each region, the lines of each innermost loop in its C functions."""
    loops, region, start, closing = {}, None, None, None
    for number, line in enumerate(source.splitlines(), 1):
        if heading := re.match(r"\w.*\bregion_(\d+)(_\w*)?\(.*\{$", line):
            region = int(heading[1])
        elif line.startswith("}"):
            region = None
        elif opening := re.match(r"( +)for \(.*\{$", line):
            # The compiler may report a loop at the pragma before it.
            start, closing = number - 1, opening[1] + "}"
        elif line == closing:
            loops.setdefault(region, []).append(set(range(start, number)))
            closing = None
    return loops


def cores_used(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float:
    """CPU time over wall time. Threads' time is counted in ticks, so this takes several runs."""

    cpu = wall = 0.0
    for _ in range(200):
        fresh = copy.deepcopy(arguments)
        cpu, wall = cpu - time.process_time(), wall - time.perf_counter()
        function(*fresh)
        cpu, wall = cpu + time.process_time(), wall + time.perf_counter()
        if wall > 0.2:
            break
    return cpu / wall


def hot_subgraphs(
    function: Callable[..., Any], arguments: tuple[Any, ...], db: Path
) -> list[dict[str, Any]]:

    prepared = pipeline.prepare(function, copy.deepcopy(arguments))
    pairs = list(zip(prepared.subgraphs, choose(prepared, db).choices, strict=True))
    bodies = [recipe.apply(choice.recipe, subgraph, host.machine()) for subgraph, choice in pairs]
    kernel = Kernel(toolchain.build(pipeline.emit(prepared, bodies, True)), prepared.interface)
    kernel(prepared.inputs)
    timings = kernel.timings()
    source = pipeline.emit(prepared, bodies)
    reported, loops = toolchain.vectorised_lines(source), innermost_loops(source)
    return [
        {
            "line": subgraph.spans[0].line if subgraph.spans else 0,
            "share": timings[subgraph.number] / sum(timings),
            "vectorised": sum(bool(reported & loop) for loop in loops.get(subgraph.number, ())),
            "loops": len(loops.get(subgraph.number, ())),
            "recipe": recipe.describe(choice.recipe),
        }
        for subgraph, choice in pairs
        if timings[subgraph.number] > _HOT_SHARE * sum(timings)
    ]
