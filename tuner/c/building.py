"""Makes a command's output again, with hooks in its sources and their entry points linked in."""

from __future__ import annotations

import codecs
import contextlib
import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.c.commands import Command
from tuner.c.parsing import Parsed
from tuner.runtime import toolchain


class Failed(Exception):
    """The output stays as the command made it."""


@dataclass(frozen=True, slots=True)
class Change:
    """A source with its hooks, and the C files that they call."""

    parsed: Parsed
    text: bytes
    entries: Sequence[str]
    options: Sequence[str] = ()


def _run(*words: str | Path) -> bytes:
    done = subprocess.run(words, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    if done.returncode:
        said = os.fsdecode(done.stderr).splitlines() or [f"exit status {done.returncode}"]
        raise Failed(next((line for line in said if "error" in line), said[0]))
    return done.stdout


def entry_options(text: str, macros: frozenset[str]) -> list[str]:
    """Besides those for the processor."""
    width = 512 if "__AVX512F__" in macros else 256 if "__AVX__" in macros else 0
    wide = [f"-mprefer-vector-width={width}"] * bool(width)
    return [*toolchain.object_flags(text, "__clang__" in macros), *wide]


def rebuild(command: Command, changes: Sequence[Change]) -> list[str]:
    """Gives the files that it has replaced. The command itself has run, and has succeeded."""
    compiler, made = command.compiler[-1], dict[str, str]()
    with tempfile.TemporaryDirectory() as scratch:
        for k, change in enumerate(changes):
            (folder := Path(scratch, str(k))).mkdir()
            made[change.parsed.path] = str(_object(command, change, folder))
        if command.links:
            linked = Path(scratch, "linked")
            words = [*command.for_linking(made), "-w", "-pthread", "-lm"]
            if any("--dependency-file" in word for word in words):
                words += ["-Xlinker", f"--dependency-file={linked}.d"]
            _run(compiler, *words, "-o", linked)
            made = {changes[0].parsed.path: str(linked)}
        for source, path in made.items():
            _replace(command.made_from(source), path)
    return [command.made_from(source) for source in made]


def _object(command: Command, change: Change, folder: Path) -> Path:
    compiler, path = command.compiler[-1], change.parsed.path
    quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
    (folder / "alone").mkdir()
    source = folder / "alone" / os.path.basename(path)
    heading, home = f'#line 1 "{quoted}"\n'.encode(), os.path.dirname(path) or "."
    source.write_bytes(heading + change.parsed.text.removeprefix(codecs.BOM_UTF8))
    options = [*_finding_headers(command, path, home, source), *change.options, "-fno-lto"]
    options.append(f"-fdebug-prefix-map={source.parent}={command.for_debuggers(home)}")
    source.write_bytes(heading + change.text.removeprefix(codecs.BOM_UTF8))
    _run(compiler, *options, "-c", source, "-o", folder / "own.o")
    parts = []
    for k, text in enumerate(change.entries):
        (folder / f"entry{k}.c").write_text(text)
        parts.append(folder / f"entry{k}.o")
        flags = [*entry_options(text, change.parsed.macros), *command.for_the_processor()]
        _run(compiler, *flags, "-c", folder / f"entry{k}.c", "-o", parts[-1])
    if not command.links:
        _require_no_new_library(folder / "own.o", parts)
    _run(compiler, "-r", "-nostdlib", folder / "own.o", *parts, "-o", folder / "whole.o")
    return folder / "whole.o"


def _finding_headers(command: Command, path: str, home: str, copy: Path) -> list[str]:
    """Options with which a copy in another folder preprocesses to what the file itself does."""
    compiler, own = command.compiler[-1], [*command.for_compiling(), "-w"]
    expected = _run(compiler, *own, "-E", "-P", path).split()
    for way in ("-iquote", "-idirafter"):
        options = [way, home, *own]
        with contextlib.suppress(Failed):
            if _run(compiler, *options, "-E", "-P", copy).split() == expected:
                return options
    raise Failed("a copy of it finds other headers, or has other macros")


def _require_no_new_library(own: Path, added: Sequence[Path]) -> None:
    """CMake links without its launcher, so an object may need only what it needed before."""
    libc, libm = ctypes.CDLL("libc.so.6"), ctypes.CDLL("libm.so.6")

    def needed(*objects: Path) -> set[str]:
        lines = os.fsdecode(_run("nm", "-u", *objects)).splitlines()
        names = (line.split()[-1] for line in lines if line.split()[:1] == ["U"])
        # The compiler's own helpers, and what libc adds statically, come with every link.
        return {n for n in names if n[0] != "_" and n != "pthread_atfork" and not hasattr(libc, n)}

    has_maths = any(hasattr(libm, name) for name in needed(own))
    if new := [name for name in needed(*added) if not (has_maths and hasattr(libm, name))]:
        raise Failed(f"the tuned code needs `{min(new)}`, which the link may lack")


def _replace(target: str, made: str) -> None:
    if not os.path.isfile(target):
        raise Failed(f"{target} is no ordinary file")
    target = os.path.realpath(target)
    descriptor, partial = tempfile.mkstemp(dir=os.path.dirname(target))
    try:
        os.close(descriptor)
        shutil.copyfile(made, partial)
        shutil.copymode(target, partial)
        os.replace(partial, target)
    except BaseException:
        os.unlink(partial)
        raise
