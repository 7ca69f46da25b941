"""Learns the hot nests of a program, and their real arguments, from a build and a run of it.

Stand-ins for the compilers come first on PATH. They leave a note on each source in the folder of
records, and the program that they build leaves its times and arguments there.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tuner.c import building, entries, finding, hooks, kernels, parsing, syntax
from tuner.c.commands import Command
from tuner.c.finding import Found
from tuner.c.launcher import RECORDS
from tuner.c.syntax import Nest, NotUnderstood
from tuner.measure.harness import Recorded
from tuner.runtime import files
from tuner.runtime.identity import digest

_COMPILERS = ("cc", "gcc", "clang", "c99")
_TOTALS = struct.Struct("=dddqqq")
_REASONS = (
    "its arguments could not be saved",
    "a subscript is negative",
    "an integer wraps around in a bound or a subscript",
    "the rows of an array that it writes overlap",
    "an array that it writes overlaps another",
    "an array is not aligned",
    "an array ends before a subscript that a condition guards",
    "its arrays take over 1 GiB",
)
"""By the numbers in survey.h and recorder.c."""


def environment(folder: Path, roots: Sequence[str], math: str) -> dict[str, str]:
    """What a command needs for its C files under the `roots` to be recorded."""
    (folder / "wanted.json").write_text(json.dumps({"roots": list(roots), "math": math}))
    stand_ins = str(_stand_ins())
    return {RECORDS: str(folder), "PATH": stand_ins + os.pathsep + os.environ.get("PATH", "")}


def _stand_ins() -> Path:
    """They last, since CMake remembers its compiler. Outside a recording they only pass on."""
    real = {name: path for name in _COMPILERS if (path := shutil.which(name))}
    folder = files.folder() / "compilers" / digest(sys.executable, real)
    for name, path in real.items():
        launcher = shlex.join([sys.executable, "-P", "-m", "tuner", "cc", path])
        script = f'#!/bin/sh\n[ -n "${RECORDS}" ] && exec {launcher} "$@"\n'
        script += f'exec {shlex.quote(path)} "$@"\n'
        files.write(folder / name, os.fsencode(script))
        (folder / name).chmod(0o700)
    return folder


def instrument(command: Command) -> None:
    """Runs in the launcher, after the command itself."""
    # The compiler may itself be a stand-in.
    folder = Path(os.environ.pop(RECORDS))
    wanted, changes = json.loads((folder / "wanted.json").read_text()), []
    for source in command.sources:
        path = Path(os.path.realpath(source))
        if "CMakeFiles" in path.parts or not any(map(path.is_relative_to, wanted["roots"])):
            continue
        note = {
            "folder": os.getcwd(),
            "source": source,
            "command": [command.compiler[-1], *command.for_compiling()],
        }
        files.write(folder / f"{digest(note)}.source", json.dumps(note).encode())
        try:
            parsed = parsing.parse(source, command)
            kernels.machine_for(parsed.macros)
            nests = [one for function in finding.functions_of(parsed) for one in function.nests]
        except NotUnderstood:
            continue
        pairs = [(found, f"kindred_record_{found.key[:12]}") for found in nests]
        texts = {entries.recorder(found.nest, found.key, symbol): None for found, symbol in pairs}
        strict = ["-ffp-contract=off"] * (wanted["math"] == "exact")
        if nests:
            changes.append(
                building.Change(parsed, hooks.hooked(parsed.text, pairs, True), list(texts), strict)
            )
    for made in map(os.path.abspath, building.rebuild(command, changes) if changes else ()):
        files.write(folder / f"{digest(made)}.made", os.fsencode(made))


def retire(folder: Path) -> None:
    """Makes what was built for recording look old, so that the next build makes it anew."""
    for note in folder.glob("*.made"):
        if os.path.isfile(made := os.fsdecode(note.read_bytes())):
            os.utime(made, (1, 1))


@dataclass(frozen=True, slots=True)
class Source:
    """A file that was compiled, from the working folder `folder`."""

    folder: str
    source: str
    command: list[str]

    @property
    def path(self) -> Path:
        return Path(os.path.abspath(os.path.join(self.folder, self.source)))


def sources(folder: Path) -> list[Source]:
    found = (Source(**json.loads(note.read_bytes())) for note in folder.glob("*.source"))
    return sorted(found, key=lambda one: (one.path, one.command))


@dataclass(frozen=True, slots=True)
class Record:
    """A nest's seconds in all processes. `stem` names the files of its largest call, if any."""

    seconds: float
    stem: Path | None
    call_seconds: float
    survey_seconds: float
    problem: str


def record_of(found: Found, folder: Path) -> Record | None:
    contents = {path: path.read_bytes() for path in folder.glob(f"{found.key}.*.totals")}
    totals = {
        path: _TOTALS.unpack(one) for path, one in contents.items() if len(one) == _TOTALS.size
    }
    if not totals:
        return None
    path, (_, quickest, surveying, _, size, reason) = max(totals.items(), key=lambda x: x[1][4])
    seconds = sum(one[0] for one in totals.values())
    return Record(seconds, path if size >= 0 else None, quickest, surveying, _REASONS[reason])


@dataclass(frozen=True, slots=True)
class Call:
    """`sample` is what the database keeps of the `arguments`."""

    arguments: list[Any]
    sample: list[Any]
    original: Recorded


def call_of(nest: Nest, record: Record) -> Call:
    assert record.stem
    before, after = (
        np.fromfile(record.stem.with_suffix(end), np.uint8) for end in (".before", ".after")
    )
    offsets = entries.offsets(nest)
    words, left = np.split(before, [8 * (offsets[-1] + 1)])
    arguments, sample, memory = [], list[Any](), {}
    at_address: dict[tuple[int, str], Any] = {}
    for name, at in zip(nest.given, offsets, strict=False):
        if name not in nest.arrays:
            sample.append(_word(words, at, entries.field(nest, name)))
            arguments.append(kernels.scalar(nest, name, sample[-1]))
            continue
        rank, (address, *numbers) = (
            len(nest.arrays[name].extents),
            words.view(np.int64)[at:].tolist(),
        )
        shape, strides = numbers[:rank], numbers[rank : 2 * rank]
        sample.append([shape, strides])
        array, memory[name] = kernels.array(nest.arrays[name].dtype, shape, strides, address)
        memory[name][:], left = np.split(left, [len(memory[name])])
        arguments.append(at_address.setdefault((address, name), array))
    results, contents = np.split(after, [8 * entries.word_count(nest)])
    written = [one for name, one in memory.items() if name in syntax.written(nest)]

    def returned() -> Iterator[Any]:
        kin = syntax.families(nest.body, nest.arrays)
        for k, name in enumerate(nest.changed, len(nest.given)):
            value = _word(results, k, entries.field(nest, name))
            if name in nest.arrays:
                yield next(
                    x for (at, one), x in at_address.items() if at == value and one in kin[name]
                )
            else:
                yield kernels.scalar(nest, name, value)

    def replay() -> tuple[Any, ...]:
        ends = np.cumsum([len(one) for one in written], dtype=int)
        for one, part in zip(written, np.split(contents, ends), strict=False):
            one[:] = part
        return tuple(returned())

    return Call(arguments, sample, Recorded(replay, record.call_seconds))


def _word(words: np.ndarray[Any, Any], at: int, field: str) -> Any:
    return words.view(np.float64 if field == "f" else np.int64)[at].item()
