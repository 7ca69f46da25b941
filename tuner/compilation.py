"""Compiles one variant of a function, when the runtime has none for a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tuner import pipeline
from tuner.frontend import printing
from tuner.frontend.trace import deep_stack
from tuner.pipeline import Plan, Prepared
from tuner.runtime import host, settings, toolchain
from tuner.runtime.options import Options
from tuner.runtime.variants import Manifest, current_stamps
from tuner.search.choose import choose
from tuner.transforms import recipe as recipes
from tuner.transforms.cut import assemble
from tuner.transforms.ir import Body
from tuner.transforms.printer import show_program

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
        prepared = pipeline.prepare(function, args, kwargs, options.math, speculate, specialise)
    if options.trials and specialise and prepared.pure:
        from tuner.search.tuning import tune

        tune(function, args, kwargs, db=options.db, math=options.math, trials=options.trials)
    stamps = current_stamps(options, prepared.key)
    with deep_stack():
        plan = choose(prepared, options.db)
        pairs = zip(plan.choices, prepared.subgraphs, strict=True)
        bodies = [
            recipes.apply(choice.recipe, subgraph, host.machine()) for choice, subgraph in pairs
        ]
    source = pipeline.emit(prepared, bodies)
    if folder := settings.dump_folder():
        _dump(folder, prepared, bodies, source)
    toolchain.build(source)
    return Manifest(
        interface=prepared.interface.to_json(),
        source=source,
        program=prepared.key,
        stamps=stamps,
        trials=options.trials,
        sizes=plan.sizes,
        original_wins=plan.original_wins,
        explanation=_explanation(prepared, plan),
    )


def _explanation(prepared: Prepared, plan: Plan) -> str:
    lines = [
        f"{prepared.name}: compiled to C (math={prepared.program.math}), {_ORIGINS[plan.origin]}."
    ]
    if plan.original_wins:
        lines.append("The original measured faster at this size, so it runs unless strict=True.")
    for subgraph, choice in zip(prepared.subgraphs, plan.choices, strict=True):
        places = dict.fromkeys(
            f"{Path(span.path).name}:{span.line}" for span in subgraph.spans if span.line
        )
        lines.append(f"  subgraph {subgraph.number} ({', '.join(places)})")
        lines.append(f"    recipe: {recipes.describe(choice.recipe)}")
        lines += [f"    from: {choice.neighbour}"] if choice.neighbour else []
    calls = dict.fromkeys(
        request.function.replace(":", ".")
        for request in prepared.interface.requests
        if request.function
    )
    lines += [f"  library calls: {', '.join(calls)}"] if calls else []
    return "\n".join(lines)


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
