"""`tune export`, for the CPU"""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.cli.discovery import Source, discover, python_files
from tuner.cli.failures import explain
from tuner.cli.loading import Example, LoadError, example_of, imported
from tuner.cli.terminal import ExitCode, Stop, output_diverted, say, shown, write_file
from tuner.db import location
from tuner.db.database import Database
from tuner.export import libraries, wheels
from tuner.export.collecting import Tuned, measured, tuned_in
from tuner.export.modules import ExportError
from tuner.reports.entries import is_called
from tuner.reports.quantities import counted
from tuner.runtime import options as runtime
from tuner.runtime import toolchain
from tuner.runtime.binding import plain_function
from tuner.runtime.dispatch import Function
from tuner.runtime.identity import code_digest
from tuner.runtime.shelves import Shelf
from tuner.runtime.variants import Manifest
from tuner.transforms.ir import Math
from tuner.unedited import marks

_UNSAFE = re.compile(r"[^ -~]|[?\\]")
_CALLING = (
    "tuner_kernel takes each array as a pointer, its extents and its strides in elements, and "
    "returns TN_REJECTED for arguments that it was not made for. The wheel's runtime/bridge.c "
    "makes its context and calls it. It compiles with:"
)


@dataclass(frozen=True, slots=True)
class Options:
    """`name` and `version` are the wheel's, and `arch` is a GPU's."""

    target: str
    arch: str | None
    out: Path
    math: Math
    db: location.Choice
    exclude: tuple[str, ...]
    name: str | None
    version: str


def run(paths: Sequence[Path], only: Collection[str], options: Options) -> ExitCode:
    if options.arch:
        raise Stop("--arch is for --target cuda")
    out, db = options.out.absolute(), location.resolve(options.db) if options.db else None
    try:
        named = wheels.Distribution.of(options.name or _usual_name(paths[0]), options.version)
    except ExportError as error:
        raise Stop(str(error)) from error
    if db and location.exists(db):
        Database(db).close()  # One that cannot be used is named, and not taken to be empty.
    problems: list[str] = []
    tops = [path.absolute() if path.is_dir() else path.absolute().parent for path in paths]
    functions = _functions(paths, only, replace(options, db=db), problems)
    for problem in problems:
        say(f"error: {problem}")
    if not functions:
        raise Stop(
            "nothing to export: no function here has been made faster (hint: run `tune DIR`)"
        )
    try:
        made = wheels.wheel(functions, tops, named)
    except (ExportError, toolchain.CompileError) as error:
        raise Stop(str(error), ExitCode.FAILED) from error
    taken: set[str] = set()
    for function in functions:
        stem = unique_stem(function.name, function.path, taken)
        variants = [one for found in function.variants.values() for one in found]
        for number, manifest in enumerate(variants, 1):
            path = out / (f"{stem}.c" if len(variants) == 1 else f"{stem}-{number}.c")
            write_file(path, _c_file(function, manifest).encode())
            print(shown(path))
    write_file(out / made.filename, made.content)
    print(shown(out / made.filename))
    held = f"{counted(len(functions), 'tuned function')} in {', '.join(made.modules)}"
    say(f"The wheel has {held}, and needs {', '.join(made.requirements)}.")
    say(f"The originals run on a processor that lacks any of {' '.join(libraries.needs())}.")
    return ExitCode.FAILED if problems else ExitCode.OK


def unique_stem(name: str, file: Path, taken: set[str]) -> str:
    """Adds it to those `taken`. Some file systems ignore case."""
    while name.casefold() in taken:
        name = f"{file.stem}.{name}"
    taken.add(name.casefold())
    return name


def comment(lines: Iterable[str]) -> str:
    """For C. A backslash or a trigraph at the end of a line would swallow the next."""
    wrapper = textwrap.TextWrapper(96, subsequent_indent="  ", break_on_hyphens=False)
    wrapped = (part for line in lines for part in wrapper.wrap(line))
    return "".join(f"// {_UNSAFE.sub('_', line)}\n" for line in wrapped)


def _usual_name(path: Path) -> str:
    place = path.resolve()
    stem = re.sub(r"[^A-Za-z0-9]+", "-", place.name if place.is_dir() else place.stem)
    return f"{stem}-tuned".strip("-")


def _functions(
    paths: Sequence[Path], only: Collection[str], options: Options, problems: list[str]
) -> list[Tuned]:
    def marked() -> Iterator[Tuned]:
        for path, _ in python_files(paths, options.exclude, []):
            try:
                yield from tuned_in(path, options.db)
            except (OSError, SyntaxError, ValueError):
                continue  # Discovery has reported it.

    findings = discover(paths, (), options.exclude)
    problems += findings.problems
    examples = [(s, [n for n in s.functions if not only or n in only]) for s in findings.sources]
    with output_diverted():
        for source, names in examples:
            if names:
                _refresh(source, names, options, problems)
    functions = [f for f in marked() if not only or any(is_called(f.name, name) for name in only)]
    for name in dict.fromkeys([*(name for _, names in examples for name in names), *only]):
        if not any(is_called(function.name, name) for function in functions):
            left = f"{name} has no tuned code that beats the original on this machine"
            problems.append(left) if name in only else say(f"{left}, so it stays as written.")
    return functions


def _refresh(source: Source, names: Sequence[str], options: Options, problems: list[str]) -> None:
    """Makes the cache agree with the database, which may have come from elsewhere."""
    try:
        with imported(source) as module:
            for name in names:
                try:
                    _compile(example_of(module, source.path, name), options)
                except Exception as error:
                    problems.append(f"{name}: {explain(error)}")
    except LoadError as error:
        problems.append(str(error))


def _compile(example: Example, options: Options) -> None:
    code = plain_function(example.function)[0].__code__
    place = code.co_filename, code_digest(code)
    how = marks.marks_of(place[0]).get(place[1])
    if how is None:
        own = getattr(example.function, "options", options)
        wanted = runtime.Options(options.db or own.db, "cpu", own.math)
    else:
        wanted = replace(how.options, db=options.db or how.options.db)
    if wanted.target == "cpu":
        Function(example.function, wanted).prepare(*example.arguments())
    if how is None and measured(Shelf(place[1], wanted)):
        marks.mark(*place, marks.Mark(wanted))


def _c_file(function: Tuned, manifest: Manifest) -> str:
    before, after = toolchain.command_for(manifest.source, libraries.processor_flags())
    lines = [
        f"{function.name} of {function.path.name}, as Kindred Tuner generated it.",
        *manifest.explanation.splitlines(),
        _CALLING,
        shlex.join([Path(before[0]).name, *before[1:], "FILE", *after]),
    ]
    return comment(lines) + manifest.source
