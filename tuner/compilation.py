"""Compiles one variant of a function, when the runtime has none for a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner import pipeline
from tuner.db import DatabaseError
from tuner.frontend import printing
from tuner.frontend.trace import deep_stack
from tuner.gradients.memory import Footprint, footprint
from tuner.gradients.planning import cautious, within_room
from tuner.pipeline import Choice, Plan, Prepared
from tuner.runtime import settings, targets, toolchain
from tuner.runtime.options import Options
from tuner.runtime.shelves import current_stamps
from tuner.runtime.variants import Manifest
from tuner.search.choose import around, choose, warn_once
from tuner.search.placement import Placement, placed
from tuner.transforms import recipe as recipes
from tuner.transforms import walk
from tuner.transforms.cut import assemble
from tuner.transforms.ir import Body, Call
from tuner.transforms.machine import Device
from tuner.transforms.printer import show_program
from tuner.transforms.steps.gpu import kernels

_PLACED_FOR = 4
"""How many times larger or smaller a call may be for the choice of CPU or GPU to stand."""
_LANGUAGES = {"cuda": "CUDA", "opencl": "OpenCL"}
_ORIGINS = {
    "stored": "with the recipes that tuning stored",
    "predicted": "with recipes predicted from its neighbours, not measured",
    "plain": "as written",
}


def compile_variant(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    options: Options,
    speculate: bool = True,
    specialise: bool = True,
) -> Manifest:
    with printing.allowed(options.strict):
        prepared = pipeline.prepare(
            function, args, kwargs, options.math, speculate, specialise, options.derivative
        )
    placement = _placement(prepared, options)
    prepared = placement.prepared
    trials = options.trials
    if trials and specialise and prepared.pure:
        trials = _search(function, args, kwargs, options, prepared.device)
    stamps = current_stamps(options, prepared.key)
    with deep_stack():
        plan = choose(prepared, options.db)
        pairs = zip(plan.choices, prepared.subgraphs, strict=True)
        bodies = [
            recipes.apply(choice.recipe, subgraph, prepared.machine) for choice, subgraph in pairs
        ]
        plan, bodies = _within_limit(prepared, plan, bodies)
        whole = assemble(prepared.program, bodies)
        threads = prepared.machine.threads
        memory = footprint(whole, prepared.samples, threads) if prepared.planned else None
    source = pipeline.emit(prepared, bodies)
    if folder := settings.dump_folder():
        _dump(folder, prepared, bodies, source)
    toolchain.build(source)
    sizes = plan.sizes
    if options.target != "cpu" and not options.strict and not options.resident:
        least, most = around(prepared.size_bytes, _PLACED_FOR)
        sizes = max(sizes[0], least), min(sizes[1], most)
    return Manifest(
        interface=prepared.interface.to_json(),
        source=source,
        program=prepared.key,
        stamps=stamps,
        trials=trials,
        sizes=sizes,
        original_wins=plan.original_wins,
        explanation=_explanation(placement, plan, bodies, memory),
        threads=prepared.machine.threads,
        peak=memory.known if memory else None,
        formula=memory.formula if memory else None,
        doubts=prepared.planned.derived.doubts if prepared.planned else (),
    )


def _within_limit(prepared: Prepared, plan: Plan, bodies: list[Body]) -> tuple[Plan, list[Body]]:
    if not prepared.planned or prepared.planned.room is None:
        return plan, bodies
    subgraphs, machine = prepared.subgraphs, prepared.machine
    choices, bodies = list(plan.choices), list(bodies)
    parts = prepared.program, subgraphs, bodies, prepared.samples, machine
    for k in within_room(*parts, prepared.planned.room):
        recipe, bodies[k] = cautious(subgraphs[k], machine)
        choices[k] = Choice(recipe)
    return replace(plan, choices=tuple(choices)), bodies


def _search(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    options: Options,
    device: Device | None,
) -> int:
    """The trials that count as made: none if their results had nowhere to go."""
    from tuner.search.tuning import tune

    db, math, trials = options.db, options.math, options.trials
    try:
        tune(
            function,
            args,
            kwargs,
            db=db,
            math=math,
            trials=trials,
            device=device,
            derivative=options.derivative,
        )
    except (DatabaseError, OSError) as error:
        subject = error.name if isinstance(error, DatabaseError) else str(error.strerror)
        warn_once(subject, f"{error}; going on without a search")
        return 0
    return trials


def _placement(prepared: Prepared, options: Options) -> Placement:
    device = targets.device_of(options.target)
    if options.resident:
        return Placement(replace(prepared, device=device))
    return placed(prepared, device, at_any_size=options.strict)


def _explanation(
    placement: Placement, plan: Plan, bodies: list[Body], memory: Footprint | None
) -> str:
    prepared, language = placement.prepared, "C"
    if device := prepared.device:
        language = f"{_LANGUAGES[device.target]} for {targets.name_of(device)}"
    how = f"(math={prepared.program.math}), {_ORIGINS[plan.origin]}"
    lines = [f"{prepared.name}: compiled to {language} {how}."]
    lines += [f"It stays on the CPU: {placement.reason}."] if placement.reason else []
    if prepared.planned and memory:
        lines += (f"  {line}" for line in prepared.planned.lines(memory))
    if plan.original_wins:
        lines.append("The original measured faster at this size, so it runs unless strict=True.")
    for subgraph, choice, body in zip(prepared.subgraphs, plan.choices, bodies, strict=True):
        places = dict.fromkeys(
            f"{Path(span.path).name}:{span.line}" for span in subgraph.spans if span.line
        )
        lines.append(f"  subgraph {subgraph.number} ({', '.join(places)})")
        lines.append(f"    recipe: {recipes.describe(choice.recipe)}")
        lines += [f"    from: {choice.neighbour}"] if choice.neighbour else []
        lines += [f"    runs: {_where(body)}"] if device else []
    calls = prepared.interface.library_calls
    lines += [f"  library calls: {', '.join(calls)}"] if calls else []
    return "\n".join(lines)


def _where(body: Body) -> str:
    count = sum(1 for _ in kernels.kernels_in(body))
    parts = [f"in {count} kernel{'s' * (count != 1)}"] if count else []
    parts += ["in cuBLAS"] if any(isinstance(s, Call) for s in walk.statements(body)) else []
    parts += ["on the host"] if kernels.has_host_loops(body) or not parts else []
    return " and ".join(parts)


def _dump(folder: Path, prepared: Prepared, bodies: list[Body], source: str) -> None:
    stages = {
        "1-arrays.txt": show_program(prepared.array_program),
        "2-normal.txt": show_program(prepared.program),
        "3-scheduled.txt": show_program(assemble(prepared.program, bodies)),
        "4.c": source,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, text in stages.items():
        (folder / f"{prepared.key[:8]}-{suffix}").write_text(text)
