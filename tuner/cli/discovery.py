"""Finding what can be tuned by reading source. Nothing is imported here."""

from __future__ import annotations

import ast
import difflib
import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tuner.cli.terminal import shown

PREFIX = "example_"

_SKIPPED = {"__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_ARITHMETIC_WORTH_TUNING = 3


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
    leads: list[Lead] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def discover(paths: Sequence[Path], only: Collection[str] = ()) -> Findings:
    findings = Findings()
    seen: set[str] = set()
    for given in paths:
        path = Path(os.path.abspath(given))
        if not os.path.exists(path):
            findings.problems.append(f"{given}: no such file or folder")
        elif not path.is_dir() and path.suffix != ".py":
            findings.problems.append(f"{given}: not a Python file")
        else:
            top = path if path.is_dir() else path.parent
            for file in _python_files(path, findings) if path.is_dir() else [path]:
                if (real := os.path.realpath(file)) not in seen:
                    seen.add(real)
                    _read(file, top, only, findings)
    found = {name for source in findings.sources for name in source.functions}
    findings.problems += [
        f"--only {name}: found no function of that name with an {PREFIX}{name}()"
        for name in only
        if name not in found
    ]
    return findings


def _python_files(folder: Path, findings: Findings) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        findings.problems.append(f"{shown(error.filename)}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not _skipped(Path(parent, name)))
        for name in sorted(files):
            if name.endswith(".py") and name[0] != "." and os.path.isfile(Path(parent, name)):
                yield Path(parent, name)


def _skipped(folder: Path) -> bool:
    hidden = folder.name.startswith(".") or folder.name in _SKIPPED
    return hidden or any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)


def _read(path: Path, top: Path, only: Collection[str], findings: Findings) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        findings.problems.append(f"{shown(path)}:{error.lineno or 1}: syntax error: {error.msg}")
        return
    except (OSError, ValueError, RecursionError) as error:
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
    nodes = list(ast.walk(function))
    arithmetic = sum(isinstance(node, ast.BinOp | ast.AugAssign) for node in nodes)
    loops = any(isinstance(node, ast.For | ast.While) for node in nodes)
    return arithmetic >= (1 if loops else _ARITHMETIC_WORTH_TUNING)
