"""Finding what can be tuned by reading source. Nothing is imported here."""

from __future__ import annotations

import ast
import difflib
import fnmatch
import gc
import itertools
import os
import re
import signal
import symtable
import threading
import time
import warnings
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path

from tuner.cli.terminal import shown
from tuner.runtime import quotas

PREFIX = "example_"

_SKIPPED = {"__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_ARITHMETIC, _LOOPS = {ast.BinOp, ast.AugAssign}, {ast.For, ast.While}
_ARITHMETIC_WORTH_TUNING = 3
_TELLING = re.compile(PREFIX.encode() + b"|numpy")
"""A file with neither word has no example and no lead, so it needs no tree of Python objects."""
_BATCH, _BATCHES_PER_PROCESS = 50, 4


@dataclass(frozen=True, slots=True)
class Source:
    """A file with functions that have examples."""

    path: Path
    top: Path
    """The folder that the user named, or the file's own."""
    functions: tuple[str, ...]
    levels: int
    """How many packages up its relative imports reach."""


@dataclass(frozen=True, slots=True)
class Lead:
    """A function that looks worth tuning, but has no example."""

    path: Path
    line: int
    function: str


@dataclass(slots=True)
class Findings:
    sources: list[Source] = field(default_factory=list)
    models: list[Path] = field(default_factory=list)
    c_files: list[Path] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def discover(
    paths: Sequence[Path], only: Collection[str] = (), exclude: Collection[str] = ()
) -> Findings:
    findings = Findings()
    files = python_files(paths, exclude, findings.problems, (".py", ".onnx", ".c"))
    models = [path for path, _ in files if path.suffix == ".onnx"]
    findings.c_files = [path for path, _ in files if path.suffix == ".c"]
    findings.models = [one for one in models if not only or {one.name, one.stem} & set(only)]
    for part in _read_all([pair for pair in files if pair[0].suffix == ".py"], only):
        findings.sources += part.sources
        findings.leads += part.leads
        findings.problems += part.problems
    found = {name for source in findings.sources for name in source.functions}
    found |= {name for model in models for name in (model.name, model.stem)}
    findings.problems += [
        f"--only {name}: found no function of that name with an {PREFIX}{name}()"
        for name in only
        if name not in found
    ]
    return findings


def python_files(
    paths: Sequence[Path],
    exclude: Collection[str],
    problems: list[str],
    endings: tuple[str, ...] = (".py",),
) -> list[tuple[Path, Path]]:
    """Each file once, with the folder that the user named for it, or its own."""
    found: dict[str, tuple[Path, Path]] = {}
    for given in paths:
        path = Path(os.path.abspath(given))
        if not os.path.exists(path):
            problems.append(f"{given}: no such file or folder")
        elif path.is_dir():
            for file in _files_under(path, exclude, problems, endings):
                found.setdefault(os.path.realpath(file), (file, path))
        elif path.suffix in endings:
            found.setdefault(os.path.realpath(path), (path, path.parent))
        else:
            problems.append(
                f"{given}: not a Python file" + ", a C file or an ONNX model" * (".onnx" in endings)
            )
    return list(found.values())


def is_excluded(path: str | Path, patterns: Collection[str]) -> bool:
    """Whether one of the patterns, which are absolute, matches it or a folder above it."""
    names = [str(one) for one in (path, *Path(path).parents)] if patterns else []
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _files_under(
    folder: Path, exclude: Collection[str], problems: list[str], endings: tuple[str, ...]
) -> Iterator[Path]:
    """Links to folders are not followed, so a loop of them does no harm."""

    def unreadable(error: OSError) -> None:
        problems.append(f"{shown(error.filename)}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not _skipped(Path(parent, name), exclude))
        for name in sorted(name for name in files if name.endswith(endings) and name[0] != "."):
            if os.path.isfile(path := Path(parent, name)) and not is_excluded(path, exclude):
                yield path


def _skipped(folder: Path, exclude: Collection[str]) -> bool:
    if folder.name.startswith(".") or folder.name in _SKIPPED or is_excluded(folder, exclude):
        return True
    return any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)


def _read_all(files: Sequence[tuple[Path, Path]], only: Collection[str]) -> Iterator[Findings]:
    """Parsing takes nearly all of the time, so many files are shared among processes."""
    batches = [files[k : k + _BATCH] for k in range(0, len(files), _BATCH)]
    workers = min(quotas.threads(), len(batches) // _BATCHES_PER_PROCESS)
    if workers < 2:
        yield from map(_read_batch, batches, itertools.repeat(only))
        return
    with ProcessPoolExecutor(workers, get_context("fork"), _follow, (os.getpid(),)) as pool:
        try:
            yield from pool.map(_read_batch, batches, itertools.repeat(only))
        finally:
            pool.shutdown(cancel_futures=True)


def _follow(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends when it does."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # Syntax trees have no cycles, and looking for some takes a third of the time.
    threading.Thread(target=watch, daemon=True).start()


def _read_batch(files: Sequence[tuple[Path, Path]], only: Collection[str]) -> Findings:
    findings = Findings()
    for path, top in files:
        _read(path, top, only, findings)
    return findings


def _read(path: Path, top: Path, only: Collection[str], findings: Findings) -> None:
    try:
        content = path.read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if not _TELLING.search(content):
                symtable.symtable(content, str(path), "exec")  # type: ignore[arg-type]
                return
            module = ast.parse(content, str(path))
    except SyntaxError as error:
        findings.problems.append(f"{shown(path)}:{error.lineno or 1}: syntax error: {error.msg}")
        return
    except (OSError, ValueError, RecursionError, MemoryError) as error:
        findings.problems.append(f"{shown(path)}: cannot be read: {error}")
        return
    defined = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    named = [name.removeprefix(PREFIX) for name in defined if name.startswith(PREFIX)]
    # A function called example_usage is no reason to run a file.
    bound = _bound_names(module) if named else set()
    paired = [name for name in named if name in bound or "*" in bound]
    for name in (name for name in named if name not in paired and not only):
        for meant in difflib.get_close_matches(name, bound - set(paired), 1, cutoff=0.8):
            where = f"{shown(path)}:{defined[PREFIX + name].lineno}"
            findings.problems.append(f"{where}: there is no {name}; is it {PREFIX}{meant}?")
    if chosen := tuple(name for name in paired if not only or name in only):
        levels = [node.level for node in ast.walk(module) if isinstance(node, ast.ImportFrom)]
        findings.sources.append(Source(path, top, chosen, max(levels, default=0)))
    if _imports_numpy(module):
        covered = _reached(defined, [PREFIX + name for name in named] + paired)
        findings.leads += [
            Lead(path, node.lineno, name)
            for name, node in defined.items()
            if name not in covered and (not only or name in only) and _computes(node)
        ]


def _bound_names(module: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in node.names)
    for stmt in module.body:
        if isinstance(stmt, ast.Assign):
            names.update(target.id for target in stmt.targets if isinstance(target, ast.Name))
    return names


def _imports_numpy(module: ast.Module) -> bool:
    imported = [a.name for node in module.body if isinstance(node, ast.Import) for a in node.names]
    imported += [node.module or "" for node in module.body if isinstance(node, ast.ImportFrom)]
    return any(name.partition(".")[0] == "numpy" for name in imported)


def _reached(defined: dict[str, ast.FunctionDef], start: list[str]) -> set[str]:
    """Those functions, and the helpers that they use."""
    reached: set[str] = set()
    while start:
        name = start.pop()
        if name in defined and name not in reached:
            reached.add(name)
            start += [node.id for node in ast.walk(defined[name]) if isinstance(node, ast.Name)]
    return reached


def _computes(function: ast.FunctionDef) -> bool:
    """Whether it takes arguments, and does arithmetic in a loop or plenty of it outside one."""
    if function.name.startswith("test_") or not (function.args.args or function.args.posonlyargs):
        return False
    arithmetic, loops = 0, False
    for node in ast.walk(function):
        arithmetic += type(node) in _ARITHMETIC
        loops |= type(node) in _LOOPS
        if arithmetic >= (1 if loops else _ARITHMETIC_WORTH_TUNING):
            return True
    return False
