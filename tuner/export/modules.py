"""The user's modules as they go into a wheel."""

from __future__ import annotations

import ast
import functools
import os
import re
import sys
import tokenize
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from tuner.export.collecting import Tuned

_USUAL_DECORATORS = ("jit", "staticmethod", "classmethod", "property")
"""Any other may need a real function."""


class ExportError(Exception):
    """Why a wheel cannot be made, on one line."""


@dataclass(slots=True)
class Modules:
    """`files` are by their paths in the wheel. `imports` are the other packages that they need."""

    files: dict[str, bytes] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)


distributions = functools.cache(metadata.packages_distributions)
"""Those that are installed here, by the names that they are imported under."""


def gathered(
    functions: Sequence[Tuned], scanned: Sequence[tuple[Path, Path]], package: str
) -> Modules:
    """The functions' files, and those of the user's that they import, with whole packages.

    Imports are looked for beside a file's outermost package, and then in the folders named.
    """
    found, origins, taken = Modules(), dict[str, Path](), set[tuple[Path, str]]()
    tops = list(dict.fromkeys(top for _, top in scanned))
    waiting = [(_root_of(path, scanned), path) for path in dict.fromkeys(f.path for f in functions)]
    while waiting:
        root, path = waiting.pop()
        inside = path.relative_to(root).as_posix()
        if inside in origins:
            if not path.samefile(origins[inside]):
                both = f"{origins[inside]} and {path}"
                raise ExportError(f"{both} would both be {inside}: export them apart")
            continue
        origins[inside] = path
        lines, encoding, tree = _read(path)
        own = {one.code.co_firstlineno: one.math for one in functions if one.path == path}
        found.files[inside] = _rewritten(lines, tree, own, package).encode(encoding)
        homes = [(root, path.relative_to(root).parts[0].removesuffix(".py"))]
        for name, is_needed in _imports(tree):
            if name != "tuner" and (
                home := next((t for t in (root, *tops) if _is_at(t, name)), None)
            ):
                homes.append((home, name))
            elif name not in {"tuner", *sys.stdlib_module_names}:
                (found.imports if is_needed else found.optional).add(name)
        for folder, name in sorted(set(homes) - taken):
            taken.add((folder, name))
            waiting += ((folder, file) for file in _files_of(folder, name))
    return found


def _root_of(path: Path, scanned: Sequence[tuple[Path, Path]]) -> Path:
    """The folder above the file's outermost package.

    A folder without `__init__.py` is a package if some file imports from it by name.
    """
    imports = (node for node in ast.walk(_read(path)[2]) if isinstance(node, ast.ImportFrom))
    root, levels = path.parent, max((node.level for node in imports), default=0)
    while root != root.parent and (levels > 0 or (root / "__init__.py").exists()):
        root, levels = root.parent, levels - 1
    top = dict(scanned)[path]
    for above in reversed([folder for folder in root.parents if folder.is_relative_to(top)]):
        dotted = re.escape(os.fsencode(".".join(root.relative_to(above).parts)))
        importing = re.compile(rb"^\s*(from|import)\s+" + dotted + rb"(?![\w])", re.MULTILINE)
        if any(importing.search(file.read_bytes()) for file, _ in scanned):
            return above
    return root


def _is_at(folder: Path, name: str) -> bool:
    """A folder without `__init__.py` loses to any installed package of its name."""
    if (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file():
        return True
    is_taken = name in sys.stdlib_module_names or name in distributions()
    return not is_taken and any((folder / name).glob("*.py"))


def _files_of(root: Path, name: str) -> list[Path]:
    if (root / f"{name}.py").is_file() and not (root / name / "__init__.py").is_file():
        return [root / f"{name}.py"]
    files = (path for path in (root / name).rglob("*.py") if path.is_file())
    return sorted(path for path in files if _is_shipped(path.relative_to(root / name)))


def _is_shipped(inside: Path) -> bool:
    """Tests would bring their own requirements."""
    folders, name = inside.parent.parts, inside.name
    is_test = "tests" in folders or name == "conftest.py" or name.startswith("test_")
    return all(map(str.isidentifier, folders)) and not name.startswith(".") and not is_test


def _read(path: Path) -> tuple[list[str], str, ast.Module]:
    try:
        with tokenize.open(path) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            lines = file.readlines()
            return lines, file.encoding, ast.parse("".join(lines), str(path))
    except (OSError, SyntaxError, ValueError) as error:
        raise ExportError(f"{path} would be in the wheel, but cannot be read: {error}") from error


def _imports(tree: ast.Module) -> Iterator[tuple[str, bool]]:
    """Each top-level name that is imported, and whether importing the module depends on it."""
    unconditional = set(tree.body)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((one.name.partition(".")[0], node in unconditional) for one in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0], node in unconditional


def _rewritten(lines: list[str], tree: ast.Module, tuned: Mapping[int, str], package: str) -> str:
    """With `package` for `tuner`, and a decorator on the functions that start at those lines.

    `tuned` gives each one's math mode.
    """
    edits: list[tuple[int, int, str, str]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in (alias for alias in node.names if alias.name == "tuner"):
                new = package if alias.asname else f"{package} as tuner"
                edits.append((alias.lineno, alias.col_offset, r"\btuner\b", new))
        elif isinstance(node, ast.ImportFrom) and node.module == "tuner" and not node.level:
            edits.append((node.lineno, node.col_offset, r"\btuner\b", package))
        elif isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
            if first in tuned:
                names = (ast.unparse(one).partition("(")[0] for one in node.decorator_list)
                is_usual = all(name.rpartition(".")[2] in _USUAL_DECORATORS for name in names)
                call = f'{"jit" if is_usual else "in_place"}(math="{tuned[first]}")'
                edits.append((node.lineno, 0, r"^(\s*)", rf'\1@__import__("{package}").{call}\n\1'))
    for line, column, pattern, new in sorted(edits, reverse=True):
        raw = lines[line - 1].encode()
        lines[line - 1] = raw[:column].decode() + re.sub(
            pattern, new, raw[column:].decode(), count=1
        )
    return "".join(lines)
