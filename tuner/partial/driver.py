"""Decides, while a function runs, which runs of its statements become compiled pieces."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from tuner.frontend import source
from tuner.frontend.liveness import assigned
from tuner.partial.outline import Outline, Run, can_be_split, nodes
from tuner.partial.piece import Piece, Result
from tuner.partial.rewriting import RETURNED, Rewriter, compiled
from tuner.partial.worth import Work, is_users, may_have_work
from tuner.runtime.binding import twin_of
from tuner.runtime.errstate import is_quiet
from tuner.runtime.identity import StandIn, as_written
from tuner.runtime.options import Options
from tuner.runtime.variants import Variant
from tuner.transforms.errors import BEYOND_LIMITS, Unsupported

Stretch = tuple[int, int]
"""The number of a run's first statement, and the number after its last."""

_OPEN, _SHUT = itertools.repeat(True).__next__, itertools.repeat(False).__next__
_PATIENCE, _NAP = 32, 255
"""A gate that led to no piece so many times in a row stays shut for the next so many."""
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class Splitter:
    """The drivers of one function and, with `helpers`, of the user's functions that it calls."""

    watches = False

    def __init__(self, options: Options, helpers: bool = True) -> None:
        self.options, self.helpers = options, helpers
        self.hits = 0
        self._drivers: dict[int, tuple[CodeType, Driver | None]] = {}

    def driver(
        self, function: FunctionType, only: Collection[Stretch] | None = None
    ) -> Driver | None:
        """None for a function that is best left alone."""
        code = function.__code__
        if id(code) not in self._drivers:
            made = None
            if not code.co_flags & _SUSPENDS and as_written(code) is code:
                try:
                    definition, lines = source.definition(function)
                    if can_be_split(definition):
                        made = Driver(self, code, definition, lines, only)
                except (Unsupported, RecursionError, SyntaxError):
                    made = None
            self._drivers[id(code)] = code, made
        return self._drivers[id(code)][1]

    def split(self, function: FunctionType) -> FunctionType:
        """A function that means the same."""
        driver = self.driver(function)
        return function if driver is None else twin_of(function, driver.code)

    def perform(self, driver: Driver, stretch: Stretch, piece: Piece, values: Any) -> Result:
        """The place for a subclass to watch the pieces run."""
        return piece(values)

    def refused(self, driver: Driver) -> None:
        """The place for a subclass to learn that a driver has a new reason."""

    def _each(self) -> list[Driver]:
        return [driver for _, driver in list(self._drivers.values()) if driver]

    def source(self) -> str | None:
        used = (pair for driver in self._each() for pair in driver.compiled())
        return "\n".join(f"/* {name} */\n{v.manifest.source}" for name, v in used) or None

    def explain(self) -> list[str]:
        lines = []
        for driver in self._each():
            for name, variant in driver.compiled():
                text = variant.manifest.explanation.partition(":")[2].replace("\n", "\n  ")
                lines.append(f"  {name}:{text}")
            file = Path(driver.original.co_filename).name
            for line, why in sorted(driver.reasons.items()):
                lines.append(f"  {file}:{line} stays in Python: {why}")
        return lines


class Driver(StandIn):
    """What the rewritten `code` of one function consults. See `rewriting`.

    With `only`, just those runs are offered. Otherwise each statement offers the longest run that
    it starts, and a refusal takes the statement that caused it out of all runs.
    """

    locals, globals = builtins.locals, builtins.globals

    def __init__(
        self,
        splitter: Splitter,
        original: CodeType,
        definition: source.Definition,
        lines: list[str],
        only: Collection[Stretch] | None,
    ) -> None:
        self._splitter, self.original, self._lines = splitter, original, lines
        self.watches = splitter.watches
        variables = original.co_varnames + original.co_cellvars + original.co_freevars
        self._outline = Outline(definition, variables)
        places = self._outline.places
        self._blocked = {k for k, place in enumerate(places) if not place.movable}
        self._ends = {
            start: min(end, places[start].block_end)
            for start, end in only or ()
            if start < len(places)
        }
        self.reasons: dict[int, str] = {}
        """Why each line stays in Python."""
        listed = (k for start, end in self._ends.items() for k in range(start, end))
        offered = list(self._offered() if only is None else listed)
        rewriter = Rewriter(self._outline, offered, splitter.helpers)
        self.code = rewriter.code(original, self)
        self.gates = [_OPEN] * rewriter.gates
        for number in offered if only is not None else ():
            self.gates[number] = _OPEN if number in self._ends else _SHUT
        self._runs: dict[int, tuple[int, Run, Work]] = {}
        self._pieces: dict[tuple[Stretch, tuple[str, ...], int], Piece] = {}
        self._misses: Counter[int] = Counter()
        self._hits_seen: dict[int, int] = {}

    def _offered(self) -> Iterator[int]:
        places, start = self._outline.places, 0
        while start < len(places):
            end = self._end(start)
            if may_have_work([place.stmt for place in places[start:end]]):
                yield from range(start, end)
            start = max(end, start + 1)

    def _end(self, start: int) -> int:
        limit = self._ends.get(start, self._outline.places[start].block_end)
        return next((k for k in range(start, limit) if k in self._blocked), limit)

    def name(self, run: Run, whole: bool) -> str:
        first, last = run.lines
        lines = f"{first}-{last}" if last > first else str(first)
        return self.original.co_qualname + ("" if whole else f":{lines}")

    def compiled(self) -> Iterator[tuple[str, Variant]]:
        latest = {
            self.name(piece.run, piece.whole): piece.selector.latest
            for piece in sorted(self._pieces.values(), key=lambda piece: piece.run.lines)
        }
        return ((name, found) for name, found in latest.items() if isinstance(found, Variant))

    # What the rewritten code calls

    def enter(
        self, start: int, variables: dict[str, Any], outer: dict[str, Any]
    ) -> dict[object, Any] | None:
        try:
            return self._enter(start, variables, outer)
        finally:
            variables.clear()  # The frame keeps this snapshot, which would keep old values alive.

    def looks(self, gate: int) -> bool:
        """Notes a passage, and whether any piece has run since the one before."""
        hits = self._splitter.hits
        if self._hits_seen.get(gate) == hits:
            self._missed(gate)
        else:
            self._hits_seen[gate], self._misses[gate] = hits, 0
        return True

    def callee(self, gate: int, function: Any) -> Any:
        inner = function.__func__ if type(function) is MethodType else function
        if type(inner) is not FunctionType or not is_users(inner.__code__.co_filename):
            self.gates[gate] = _SHUT
            return function
        self.looks(gate)
        twin = self._splitter.split(inner)
        return twin if inner is function else MethodType(twin, function.__self__)

    def __reduce__(self) -> tuple[Any, ...]:
        """Code that is sent to another process runs there as written."""
        return _Idle, (self.original, len(self.gates))

    # Choosing pieces

    def _missed(self, gate: int) -> None:
        self._misses[gate] += 1
        if self._misses[gate] >= _PATIENCE:
            self._shut(gate, _NAP)

    def _shut(self, gate: int, times: int) -> None:
        answers = itertools.chain(itertools.repeat(False, times), itertools.repeat(True))
        self.gates[gate] = answers.__next__

    def _enter(
        self, start: int, variables: dict[str, Any], outer: dict[str, Any]
    ) -> dict[object, Any] | None:
        while planned := self._runs.get(start) or self._plan(start):
            end, run, work = planned
            if not work.repays(variables, outer) or not is_quiet():
                self._missed(start)
                return None
            bound = tuple([name for name in run.inputs if name in variables])
            key = (start, end), bound, id(outer)
            if self.watches and key not in self._pieces and self._pass_on(start, variables, outer):
                continue
            if (piece := self._pieces.get(key)) is None:
                piece = self._pieces[key] = self._piece((start, end), run, bound, outer)
            code = piece.function.__code__
            values = tuple([variables[name] for name in code.co_varnames[: code.co_argcount]])
            if calls := piece.rest(values, functools.partial(work.fewest_lines, variables, outer)):
                self._shut(start, calls)
                return None
            try:
                result = self._splitter.perform(self, (start, end), piece, values)
            except Unsupported as refusal:
                self._pieces.pop(key, None)
                self._blame(start, end, refusal)
                continue
            if result is None:
                self._missed(start)
                return None
            self._misses[start] = 0
            self._splitter.hits += 1
            if result[0]:
                return {RETURNED: result[1]}
            return dict(zip((end - 1, *run.outputs), result, strict=True))
        self.gates[start] = _SHUT
        return None

    def _pass_on(self, start: int, variables: dict[str, Any], outer: dict[str, Any]) -> bool:
        """Leaves thin calls to their callees, which are watched too. Whether there were any."""
        end, places = self._end(start), self._outline.places
        if (start, end) == (0, len(self._outline.body)):
            return False
        thin = {k for k in range(start, end) if Work([places[k].stmt]).delegates(variables, outer)}
        if thin:
            self._blocked, self._runs = self._blocked | thin, {}
        return bool(thin)

    def _plan(self, start: int) -> tuple[int, Run, Work] | None:
        end = self._end(start)
        while end > start:
            run = self._outline.run(start, end)
            if not run.exposed or not any(isinstance(n, ast.Return) for n in nodes(run.body)):
                return self._runs.setdefault(start, (end, run, Work(run.body)))
            end -= 1  # A `return` would lose the variables that a `finally` reads.
        return None

    def _piece(
        self, stretch: Stretch, run: Run, bound: tuple[str, ...], outer: dict[str, Any]
    ) -> Piece:
        code, options = self.original, self._splitter.options
        simple = not (code.co_freevars or code.co_kwonlyargcount or code.co_flags & _STARRED)
        if stretch == (0, len(self._outline.body)) and simple and not run.outputs:
            return Piece(FunctionType(code, outer), run, options, whole=True, careful=False)
        unbound = set(run.inputs) - set(bound)
        node = run.function(code.co_name, bound, code.co_firstlineno)
        # Names that are unbound must still be local, or they would be looked up as globals.
        for name in sorted(unbound - assigned(run.body)):
            node.body.append(ast.Assign([ast.Name(name, ast.Store())], ast.Constant(None)))
        function = FunctionType(compiled(node, code), outer)
        source.OUTLINED[function] = node, self._lines
        return Piece(function, run, options, whole=False, careful=run.exposed or bool(unbound))

    def _blame(self, start: int, end: int, refusal: Unsupported) -> None:
        places, path = self._outline.places, self.original.co_filename
        first, last = self._outline.run(start, end).lines
        spans = (refusal.span, *refusal.within)
        lines = [span.line for span in spans if span.path == path and first <= span.line <= last]
        guilty = {
            k
            for k, place in enumerate(places)
            if lines and place.stmt.lineno <= lines[0] <= (place.stmt.end_lineno or 0)
        }
        if refusal.hint == BEYOND_LIMITS:
            guilty = {k for k, place in enumerate(places) if first <= place.stmt.lineno <= last}
        if guilty.isdisjoint(range(start, end)) and end > start + 1:
            self._ends[start] = start + 1
        else:
            self._blocked |= guilty if guilty.intersection(range(start, end)) else {start}
            self.reasons.setdefault(lines[0] if lines else first, _reason(refusal, lines))
            self._splitter.refused(self)
        self._runs = {}


def _reason(refusal: Unsupported, lines: list[int]) -> str:
    span = refusal.span
    if not lines or span.line == lines[0]:
        return refusal.problem
    if is_users(span.path):
        return f"it calls a function that is split at {Path(span.path).name}:{span.line}"
    entered = [one.path for one in (span, *refusal.within) if not is_users(one.path)][-1]
    module = Path(entered).parent.name if Path(entered).stem == "__init__" else Path(entered).stem
    return f"it calls library code that cannot be compiled, in {module}"


class _Idle(StandIn):
    def __init__(self, original: CodeType, gates: int) -> None:
        self.original = original
        self.gates: list[Callable[[], bool]] = [_SHUT] * gates

    def __reduce__(self) -> tuple[Any, ...]:
        return _Idle, (self.original, len(self.gates))
