"""`tune export`, for the CPU"""

from __future__ import annotations

import os
import re
import shlex
import textwrap
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from tuner.cli.discovery import Source, discover, python_files
from tuner.cli.failures import explain
from tuner.cli.loading import Example, LoadError, example_of, imported
from tuner.cli.terminal import ExitCode, Stop, output_diverted, say, shown, write_file
from tuner.db import location
from tuner.db.database import Database
from tuner.export import libraries, wheels
from tuner.export.collecting import Tuned, marked_in, tuned
from tuner.export.modules import ExportError
from tuner.reports.entries import is_called
from tuner.reports.quantities import counted
from tuner.runtime import options as runtime
from tuner.runtime import toolchain
from tuner.runtime.binding import plain_function
from tuner.runtime.dispatch import Function
from tuner.runtime.variants import Manifest
from tuner.transforms.ir import Math
from tuner.unedited import marks
from tuner.unedited.marks import Mark

_UNSAFE = re.compile(r"[^ -~]|[?\\]")
_CALLING = (
    "tuner_kernel takes each array as a pointer, its extents and its strides in elements, and "
    "returns TN_REJECTED for arguments that it was not made for. The wheel's runtime/bridge.c "
    "makes its context and calls it. It compiles with:"
)


@dataclass(frozen=True, slots=True)
class Options:
    """`name` and `version` are the wheel's, and `arch` is a GPU's.

    Without `math` or `db`, each function has those that it was last tuned with.
    """

    target: str
    arch: str | None
    out: Path
    math: Math | None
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
    in_c = _export_c(paths, only, replace(options, db=db, out=out), problems)
    rest = [name for name in only if name not in in_c]
    functions = (
        [] if only and not rest else _functions(paths, rest, replace(options, db=db), problems)
    )
    for problem in problems:
        say(f"error: {problem}")
    if in_c and not functions:
        return ExitCode.FAILED if problems else ExitCode.OK
    if not functions:
        raise Stop(
            "nothing to export: no function here has been made faster (hint: run `tune DIR`)"
        )
    try:
        made = wheels.wheel(functions, python_files(paths, options.exclude, []), named)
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
    if made.unsure:
        say(f"It may also need {', '.join(made.unsure)}, which it does not require.")
    say(f"The originals run on a processor that lacks any of {' '.join(libraries.needs())}.")
    return ExitCode.FAILED if problems else ExitCode.OK


def _export_c(
    paths: Sequence[Path], only: Collection[str], options: Options, problems: list[str]
) -> set[str]:
    """Gives the names of the functions in the patch."""
    files = python_files(paths, options.exclude, [], (".c",))
    if not files or find_spec("clang") is None:
        return set()
    from tuner.cli.exporting_c import patch_of

    top = Path(os.path.commonpath([folder for _, folder in files]))
    patch = patch_of([path for path, _ in files], top, only, options.db, problems)
    if patch.text:
        write_file(options.out / "tuned.patch", patch.text)
        print(shown(options.out / "tuned.patch"))
        added = ", ".join(patch.added)
        say(f"Apply it with `patch -p1` in {shown(top)}, and add to the build: {added}.")
    return patch.functions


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
    findings = discover(paths, (), options.exclude)
    problems += findings.problems
    examples = {s: [n for n in s.functions if not only or n in only] for s in findings.sources}
    decided: dict[tuple[str, str], Mark] = {}
    with output_diverted():
        for source in filter(examples.get, examples):
            decided |= _refreshed(source, examples[source], options, problems)
    functions, expected = [], [name for names in examples.values() for name in names]
    for path, _ in python_files(paths, options.exclude, []):
        # Discovery has reported a file that cannot be read.
        with suppress(OSError, SyntaxError, ValueError):
            for code, how in marked_in(path):
                if not only or any(is_called(code.co_qualname, name) for name in only):
                    own = decided.get((os.path.realpath(path), marks.key_of(code)))
                    functions.append(tuned(path, code, own or _overridden(how, options)))
                    expected += [code.co_name] * bool(how.pieces)
    found = [function for function in functions if function]
    for name in dict.fromkeys([*expected, *only]):
        if not any(is_called(function.name, name) for function in found):
            mode = f" for math={options.math}" if options.math else ""
            left = f"{name} has no tuned code{mode} at hand that beats the original"
            problems.append(left) if name in only else say(f"{left}, so it stays as written.")
    return found


def _overridden(how: Mark, options: Options) -> Mark:
    last = how.options
    return replace(
        how, options=replace(last, db=options.db or last.db, math=options.math or last.math)
    )


def _refreshed(
    source: Source, names: Sequence[str], options: Options, problems: list[str]
) -> dict[tuple[str, str], Mark]:
    """Makes the cache agree with the database, which may have come from elsewhere."""
    decided = {}
    try:
        with imported(source) as module:
            for name in names:
                try:
                    place, how = _compiled(example_of(module, source.path, name), options)
                    decided[place] = how
                except Exception as error:
                    problems.append(f"{name}: {explain(error)}")
    except LoadError as error:
        problems.append(str(error))
    return decided


def _compiled(example: Example, options: Options) -> tuple[tuple[str, str], Mark]:
    """A decorated function keeps its own mode."""
    function, code = example.function, plain_function(example.function)[0].__code__
    path, key = os.path.realpath(code.co_filename), marks.key_of(code)
    last = marks.marks_of(path).get(key)
    if isinstance(function, Function):
        options = replace(options, db=options.db or function.options.db, math=function.options.math)
    how = _overridden(last or Mark(runtime.Options()), options)
    if how.options.target == "cpu":
        Function(function, how.options).prepare(*example.arguments())
    if last is None and tuned(Path(path), code, how):
        marks.mark(path, key, how)
    return (path, key), how


def _c_file(function: Tuned, manifest: Manifest) -> str:
    before, after = toolchain.command_for(manifest.source, libraries.processor_flags())
    lines = [
        f"{function.name} of {function.path.name}, as Kindred Tuner generated it.",
        *manifest.explanation.splitlines(),
        _CALLING,
        shlex.join([Path(before[0]).name, *before[1:], "FILE", *after]),
    ]
    return comment(lines) + manifest.source
