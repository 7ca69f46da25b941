"""`tune export --target cuda|opencl`"""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tuner import pipeline
from tuner.cli.discovery import PREFIX, Source, discover
from tuner.cli.exporting import Options, comment, unique_stem
from tuner.cli.failures import explain
from tuner.cli.loading import Example, LoadError, example_of, imported
from tuner.cli.terminal import ExitCode, Stop, output_diverted, say, shown, write_file
from tuner.frontend.trace import deep_stack
from tuner.runtime import targets
from tuner.runtime.device import nvrtc
from tuner.search.choose import choose
from tuner.search.placement import placed
from tuner.transforms import recipe as recipes
from tuner.transforms.machine import Device

_SUFFIXES = {"cuda": ".cu", "opencl": ".cl"}


def run(paths: Sequence[Path], only: Collection[str], options: Options) -> ExitCode:
    try:
        device = targets.typical(
            options.target, options.arch or "sm_80" * (options.target == "cuda")
        )
    except ValueError as error:
        raise Stop(f"--arch: {error}") from error
    findings, out = discover(paths, only, options.exclude), options.out.absolute()
    if not findings.problems and not any(source.functions for source in findings.sources):
        raise Stop(f"nothing to export: no function f here has an {PREFIX}f() beside it")
    taken: set[str] = set()
    for source in findings.sources:
        for name, text in list(_texts(source, device, options, findings.problems)):
            path = out / f"{unique_stem(name, source.path, taken)}{_SUFFIXES[device.target]}"
            write_file(path, text.encode("ascii"))
            print(f"{shown(path)}: predicted recipes, unmeasured")
    for problem in findings.problems:
        say(f"error: {problem}")
    return ExitCode.FAILED if findings.problems else ExitCode.OK


def _texts(
    source: Source, device: Device, options: Options, problems: list[str]
) -> Iterator[tuple[str, str]]:
    try:
        with output_diverted(), imported(source) as module:
            for name in source.functions:
                try:
                    if text := _text(example_of(module, source.path, name), device, options):
                        yield name, text
                except Exception as error:
                    problems.append(f"{name}: {explain(error)}")
    except LoadError as error:
        problems.append(str(error))


def _text(example: Example, device: Device, options: Options) -> str | None:
    own = getattr(example.function, "options", options)
    on_cpu = pipeline.prepare(
        inspect.unwrap(example.function), example.arguments(), math=own.math or "safe"
    )
    placement = placed(on_cpu, device, at_any_size=True)
    if placement.reason:
        say(f"{example.name} stays on the CPU: {placement.reason}")
        return None
    prepared = placement.prepared
    with deep_stack():
        pairs = list(zip(choose(prepared, options.db).choices, prepared.subgraphs, strict=True))
        bodies = [recipes.apply(choice.recipe, one, prepared.machine) for choice, one in pairs]
    kernels = pipeline.device_source(prepared, bodies)
    lines = [
        f"The kernels of {example.name}, for {device.arch or 'OpenCL 1.2'}.",
        "UNMEASURED: their recipes are predicted, and they have not been run or timed.",
        *(f"region_{one.number}: {recipes.describe(choice.recipe)}" for choice, one in pairs),
    ]
    if device.arch:
        lines.append(f"nvcc -c -arch={device.arch} {' '.join(nvrtc.options_for(kernels))} FILE")
    return comment(lines) + kernels
