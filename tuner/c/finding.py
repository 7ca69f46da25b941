"""Finds the loop nests of a file, and why other loops are none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tuner.c import entries, parsing, python, shaping
from tuner.c.parsing import Cursor, Kind, Parsed, children, kind
from tuner.c.syntax import Nest, NotUnderstood
from tuner.c.usage import LOOPS, Range, Usage, is_within, range_of
from tuner.frontend.trace import deep_stack
from tuner.runtime.identity import digest

_GAP = rb"(?:\s|/\*.*?\*/|//[^\n]*)*"
_SEMICOLON = re.compile(_GAP + b";", re.S)
_HINTS = re.compile(
    rb"(?:^[ \t]*#[ \t]*pragma[ \t]+(?:GCC|clang|unroll|nounroll)[^\n]*\s*)+\Z", re.M
)


@dataclass(frozen=True, slots=True)
class Found:
    """One or more neighbouring loops. `key` digests what they compute, and from what."""

    function: str
    span: Range
    lines: tuple[int, int]
    nest: Nest
    key: str

    @property
    def name(self) -> str:
        first, last = self.lines
        return f"{self.function}:{first}" + f"-{last}" * (last != first)


@dataclass(slots=True)
class Function:
    name: str
    lines: tuple[int, int]
    nests: list[Found] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)
    """By line, why a loop stays as written."""


def functions_of(parsed: Parsed) -> Iterator[Function]:
    """Those that have loops. Raises `NotUnderstood` for an error outside any function."""
    cursors = list(parsed.functions())
    for offset, fault in parsed.faults.items():
        if not any(is_within((offset, offset), range_of(cursor)) for cursor in cursors):
            raise fault
    for cursor in cursors:
        start, end = range_of(cursor)
        function = Function(cursor.spelling, (cursor.extent.start.line, cursor.extent.end.line))
        faults = [fault for offset, fault in parsed.faults.items() if start <= offset <= end]
        if faults:
            function.reasons[faults[0].line] = faults[0].what
        elif "_OPENMP" in parsed.macros and parsing.has_openmp(cursor):
            function.reasons[function.lines[0]] = "it has threads of its own, by OpenMP"
        elif any(kind(one) in LOOPS for one in parsing.descendants(cursor)):
            with deep_stack():
                _Finder(parsed, Usage(cursor, parsed.wraps), function).search(children(cursor)[-1])
        if function.nests or function.reasons:
            yield function


class _Finder:
    def __init__(self, parsed: Parsed, usage: Usage, function: Function) -> None:
        self._parsed, self._usage, self._function = parsed, usage, function

    def search(self, parent: Cursor) -> None:
        """Takes the outermost loops that it can, and joins those that follow each other."""
        parts, run = children(parent), list[Cursor]()
        for part in parts:
            found = self._tried([part], parent, parts) if kind(part) in LOOPS else None
            joins = found and run and kind(parent) == Kind.COMPOUND_STMT
            if joins and (longer := self._tried([*run, part], parent, parts, is_quiet=True)):
                run, self._function.nests[-1] = [*run, part], longer
            elif found:
                run = [part]
                self._function.nests.append(found)
            else:
                run = []
                if (sort := kind(part)) is not None and sort.is_statement():
                    self.search(part)

    def _tried(
        self,
        run: Sequence[Cursor],
        parent: Cursor,
        siblings: Sequence[Cursor],
        is_quiet: bool = False,
    ) -> Found | None:
        lines = run[0].extent.start.line, run[-1].extent.end.line
        try:
            span = self._span(run, parent, siblings)
            nest = shaping.nest_of(run, span, self._usage)
            key = digest([text for _, text in python.lines_of(nest)], entries.survey(nest))
        except NotUnderstood as refusal:
            if not is_quiet:
                self._function.reasons.setdefault(refusal.line or lines[0], refusal.what)
            return None
        return Found(self._function.name, span, lines, nest, key)

    def _span(self, run: Sequence[Cursor], parent: Cursor, siblings: Sequence[Cursor]) -> Range:
        """Text that is just these statements, whatever macros they use."""
        text, path = self._parsed.text, self._parsed.path
        start, end = range_of(run[0])[0], range_of(run[-1])[1]
        ends = (place for one in run for place in (one.extent.start, one.extent.end))
        others = (range_of(one) for one in siblings if not any(one == own for own in run))
        is_apart = all(stop <= start or end <= begin for begin, stop in others)
        is_here = all(place.file and place.file.name == path for place in ends)
        closing = (
            end
            if text[end - 1 : end] in b"};"
            else (found := _SEMICOLON.match(text, end)) and found.end()
        )
        if not (is_here and is_apart and closing and range_of(parent)[0] < start < end):
            raise NotUnderstood(0, "it is part of a macro, or of another file")
        hints = _HINTS.search(text, max(start - 400, 0), start)
        if hints or b"#define" in text[start:end] or b"#undef" in text[start:end]:
            raise NotUnderstood(0, "a pragma directs it, or it defines a macro")
        return start, closing
