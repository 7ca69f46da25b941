"""Runs a program as Python would, with the code of some of its functions exchanged on loading."""

from __future__ import annotations

import builtins
import inspect
import os
import runpy
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from types import CellType, CodeType, FunctionType, ModuleType
from typing import TypeAlias

Exchange: TypeAlias = Callable[[FunctionType], CodeType | None]
"""Takes a function that only shows its code, and gives other code for it, or None."""
Chooser: TypeAlias = Callable[[str], Exchange | None]
"""Takes the path of a file."""


def install(choose: Chooser) -> None:
    """Applies to every module loaded from now on. No cached bytecode is changed."""
    load = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        code = load(loader, name)
        return code and _chosen(code, choose)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def _chosen(module: CodeType, choose: Chooser) -> CodeType:
    exchange = choose(module.co_filename)
    return _exchanged(module, exchange) if exchange else module


def _exchanged(code: CodeType, exchange: Exchange) -> CodeType:
    is_comprehension = code.co_name.startswith("<") and code.co_name != "<lambda>"
    other = None
    if code.co_flags & inspect.CO_OPTIMIZED and not is_comprehension:
        other = exchange(
            FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))
        )
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    places = Counter((inner.co_name, inner.co_firstlineno) for inner in nested)
    done = {
        place: _exchanged(inner, exchange)
        for inner in nested
        if places[place := (inner.co_name, inner.co_firstlineno)] == 1
    }
    code = other or code
    constants = (
        done.get((c.co_name, c.co_firstlineno), c) if isinstance(c, CodeType) else c
        for c in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))


def run(words: Sequence[str], choose: Chooser) -> None:
    """`words` are those after `python`: a script or `-m module`, and its arguments."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    try:
        _run(list(words), choose, main)
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        raise SystemExit(1) from None


def _run(words: list[str], choose: Chooser, main: ModuleType) -> None:
    as_main = vars(runpy)["_run_module_as_main"]  # What Python itself calls.
    first = slice(0, 0 if sys.flags.safe_path else 1)
    path = os.path.abspath(words[0])
    if words[0] == "-m":
        sys.argv[:], sys.path[first] = ["-m", *words[2:]], [os.getcwd()][first]
        as_main(words[1])
    elif os.path.isdir(path):
        sys.argv[:], sys.path[first] = words, [path]
        as_main("__main__", alter_argv=False)
    else:
        sys.argv[:], sys.path[first] = words, [os.path.dirname(os.path.realpath(path))][first]
        loader = SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        code = compile(loader.get_data(path), path, "exec", dont_inherit=True)
        exec(_chosen(code, choose), vars(main))
