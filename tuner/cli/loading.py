"""Importing the user's files, each as if it were the only one."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args, get_origin

from tuner.cli.discovery import PREFIX, Source
from tuner.cli.terminal import shown


class LoadError(Exception):
    """A failure of the user's own code, on one line."""


@dataclass(frozen=True, slots=True)
class Example:
    """A function as the user's module has it, with the function that makes its arguments."""

    path: Path
    name: str
    function: Callable[..., object]
    make: Callable[..., object]

    @property
    def scalable(self) -> bool:
        return "scale" in inspect.signature(self.make).parameters

    @property
    def variants(self) -> tuple[object, ...]:
        """The values that the example's `variant` parameter is annotated with, if it has one."""
        parameter = inspect.signature(self.make).parameters.get("variant")
        if parameter is None:
            return ()
        annotation = parameter.annotation
        if isinstance(annotation, str):
            with _blaming(self.path, f"the annotation of variant in {PREFIX}{self.name}()"):
                annotation = inspect.get_annotations(self.make, eval_str=True)["variant"]
        values = get_args(annotation) if get_origin(annotation) is Literal else ()
        if not values or not all(type(value) in (str, int, bool) for value in values):
            raise LoadError(
                f"{shown(self.path)}: {PREFIX}{self.name}() must list its variants as strings or "
                'integers, as in `variant: Literal["even", "skewed"] = "even"`'
            )
        return values

    def arguments(self, **options: object) -> tuple[Any, ...]:
        """A tuple is the arguments, and anything else is the only one."""
        with _blaming(self.path, f"{PREFIX}{self.name}()"):
            made = self.make(**options)
        arguments = made if type(made) is tuple else (made,)
        try:
            inspect.signature(self.function).bind(*arguments)
        except (TypeError, ValueError) as error:
            raise LoadError(
                f"{shown(self.path)}: {PREFIX}{self.name}() must return a tuple of arguments "
                f"for {self.name}: {error}"
            ) from error
        return arguments

    def call(self, function: Callable[..., object], arguments: tuple[Any, ...]) -> None:
        with _blaming(self.path, f"{self.name}()"):
            function(*arguments)


def example_of(module: ModuleType, path: Path, name: str) -> Example:
    function, make = getattr(module, name, None), getattr(module, PREFIX + name, None)
    if not callable(function) or not callable(make):
        raise LoadError(f"{shown(path)}: {PREFIX}{name} needs a function called {name} beside it")
    return Example(path, name, function, make)


@contextmanager
def imported(source: Source) -> Iterator[ModuleType]:
    """The module, with its folder on the path. Afterwards, the user's modules are forgotten."""
    root, parts = _place(source)
    folders = _folders(source)
    path, argv, before = sys.path[:], sys.argv, set(sys.modules)
    sys.path[:] = [str(root), *path, *map(str, folders[1:])]
    sys.argv = [str(source.path)]
    importlib.invalidate_caches()
    try:
        with _blaming(source.path, "importing it"):
            module = _import(root, parts)
        yield module
    finally:
        added = set(sys.modules) - before
        for name in [name for name in added if _is_users(name, folders)]:
            del sys.modules[name]
        sys.path[:], sys.argv = path, argv


def files_needed(source: Source) -> tuple[Path, ...]:
    """While it is `imported`: the user's modules that are loaded, and those beside it."""
    folders = _folders(source)
    loaded = [
        vars(module)
        for name, module in list(sys.modules.items())
        if _is_users(name, folders) and module
    ]
    files = {Path(names["__file__"]) for names in loaded if names.get("__file__")}
    return tuple(sorted(filter(Path.is_file, {*files, *source.path.parent.glob("*.py")})))


def _folders(source: Source) -> list[Path]:
    return list(dict.fromkeys([_place(source)[0], source.path.parent, source.top, Path.cwd()]))


def _place(source: Source) -> tuple[Path, list[str]]:
    """The folder above the file's outermost package, and the file's dotted name from there."""
    root, parts = source.path.parent, [source.path.stem]
    while root != root.parent and (len(parts) <= source.levels or (root / "__init__.py").exists()):
        root, parts = root.parent, [root.name, *parts]
    return root, parts[:-1] if parts[-1] == "__init__" else parts


def _import(root: Path, parts: list[str]) -> ModuleType:
    """Under its own name, unless that is taken or is no name."""
    top = root / parts[0]
    is_package = len(parts) > 1 or not (root / f"{parts[0]}.py").exists()
    name = parts[0].replace(".", "_")
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    file = top / "__init__.py" if is_package else root / f"{parts[0]}.py"
    if file.exists():
        spec = importlib.util.spec_from_file_location(name, file)
    else:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(top)]
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    if spec.loader is not None:
        spec.loader.exec_module(module)
    return importlib.import_module(".".join([name, *parts[1:]]))


def _is_users(name: str, folders: list[Path]) -> bool:
    """Whether its top package lies directly in one of the folders, unlike an installed one."""
    top_name = name.partition(".")[0]
    top = getattr(sys.modules.get(top_name), "__dict__", {})
    places = list(top.get("__path__") or [top.get("__file__") or ""])
    return top_name != "tuner" and any(place and Path(place).parent in folders for place in places)


@contextmanager
def _blaming(path: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{shown(path)}:{lines[-1]}" if lines else shown(path)
        if isinstance(error, SystemExit):
            raise LoadError(
                f"{place}: {doing} exits the program "
                '(hint: keep a script\'s own work under `if __name__ == "__main__":`)'
            ) from error
        detail = str(error).partition("\n")[0]
        raise LoadError(f"{place}: {doing} raised {type(error).__name__}: {detail}") from error
