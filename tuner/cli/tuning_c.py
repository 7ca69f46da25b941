"""The C files of `tune DIR`: their nests are listed, or with `--run` recorded and tuned."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from types import FunctionType
from typing import Any

from tuner.c import finding, parsing, python, recording, stored
from tuner.c.commands import Command
from tuner.c.finding import Found, Function
from tuner.c.recording import Record, Source
from tuner.c.syntax import NotUnderstood
from tuner.cli import results
from tuner.cli.discovery import Lead
from tuner.cli.failures import explain
from tuner.cli.terminal import say, shown
from tuner.db import location
from tuner.db.database import Database
from tuner.db.records import DecisionRecord, RemarkRecord
from tuner.reports.accounts import Account
from tuner.reports.listings import Listing
from tuner.reports.quantities import duration
from tuner.runtime import files, toolchain
from tuner.runtime.identity import digest
from tuner.search.tuning import Outcome
from tuner.transforms.errors import Unsupported

_LEAST_SHARE, _LEAST_SECONDS = 0.02, 0.001
_MARGIN = 1.05
"""By how much a tuned nest must win. The original was timed in other conditions."""

_COSTLY = "it is not swapped in: it gains too little"

Tune = Callable[..., Outcome]


def source_of(path: Path) -> Source:
    """How it is compiled, by `compile_commands.json` or else by the latest recording."""
    words, folder = list[str](), str(path.parent)
    for entry in _compile_commands(path):
        with contextlib.suppress(KeyError, TypeError, ValueError):
            if Path(entry["directory"], entry["file"]).resolve() == path.resolve():
                words, folder = (
                    entry.get("arguments") or shlex.split(entry["command"]),
                    entry["directory"],
                )
    with contextlib.suppress(OSError, ValueError, TypeError):
        if not words:
            earlier = Source(**json.loads(_remembered(path).read_bytes()))
            words, folder = earlier.command, earlier.folder
    options = Command.of([*map(str, words)] or ["cc"]).harmless()
    return Source(folder, str(path), [toolchain.program(), *options])


def _compile_commands(path: Path) -> Iterator[Any]:
    for folder in path.parents:
        for file in (
            folder / "compile_commands.json",
            *folder.glob("*build*/compile_commands.json"),
        ):
            with contextlib.suppress(OSError, ValueError, TypeError):
                yield from json.loads(file.read_bytes())
                return


def _remembered(path: Path) -> Path:
    return files.folder() / "compilers" / f"{digest(path.resolve())}.json"


def read(source: Source, more: Sequence[str] = ()) -> parsing.Parsed:
    with contextlib.chdir(source.folder if Path(source.folder).is_dir() else source.path.parent):
        return parsing.parse(str(source.path), Command.of([*source.command, *more]))


def functions_of(source: Source) -> list[Function]:
    try:
        return list(finding.functions_of(read(source)))
    except NotUnderstood as refusal:
        line = max(refusal.line, 1)
        say(f"{shown(source.path)} stays as written: {refusal.what}")
        return [Function(source.path.name, (line, line), [], {line: refusal.what})]


def _listing(path: Path, function: Function) -> Listing:
    first, last = function.lines
    lines = path.read_bytes().decode(errors="replace").split("\n")[first - 1 : last]
    return Listing(str(path), first, tuple(line.rstrip() for line in lines), digest(*lines))


def _remark(path: Path, function: Function) -> RemarkRecord:
    reasons, listing = tuple(sorted(function.reasons.items())), _listing(path, function)
    account = Account(function.name, str(path), time.time(), (listing,), python=reasons)
    return RemarkRecord(digest(function.name, listing.meaning), function.name, account.to_json())


def leads(paths: Sequence[Path], db: location.Choice) -> list[Lead]:
    """The nests that a run could tune. Why other loops are none is noted for `tune show`."""
    seen = [(path, function) for path in paths for function in functions_of(source_of(path))]
    if remarks := [_remark(path, function) for path, function in seen if function.reasons]:
        with Database(db) as database:
            database.add(*remarks)
    return [Lead(path, one.lines[0], one.function) for path, f in seen for one in f.nests]


def environment(folder: Path, paths: Sequence[Path], math: str) -> dict[str, str]:
    return recording.environment(folder, [os.path.realpath(path) for path in paths], math)


def retire(folder: Path) -> None:
    recording.retire(folder)
    if not recording.sources(folder):
        say(
            "No C file here was compiled. To tune them, the command must build anew, with cc, gcc "
            "or clang from PATH. CMake remembers its compiler, so it needs a new build folder."
        )


def with_advice(
    rows: Iterator[results.Row], math: str, db: location.Choice
) -> Iterator[results.Row]:
    has_won = False
    for row in rows:
        has_won |= row.status == "tuned"
        yield row
    if has_won:
        chosen = f" --db {shlex.quote(str(db))}" if isinstance(db, Path) else " --db URL" * bool(db)
        how = f"To use them, build anew with `tune cc{chosen}` before the compiler."
        say(f"The C nests were tuned under math={math}. {how}")


def tune_recorded(
    folder: Path,
    is_wanted: Callable[[Path, str], bool],
    db: location.Choice,
    math: str,
    tune: Tune,
) -> Iterator[results.Row]:
    """`tune` takes a name, a function, its arguments, and further options of a search."""
    seen: list[tuple[Path, Function]] = []
    for source in (one for one in recording.sources(folder) if one.path.is_file()):
        files.write(_remembered(source.path), json.dumps(asdict(source)).encode())
        seen += ((source.path, f) for f in functions_of(source) if is_wanted(source.path, f.name))
    timed = {
        found.key: (record, path, function, found)
        for path, function in seen
        for found in function.nests
        if (record := recording.record_of(found, folder))
    }
    least = max(_LEAST_SHARE * sum(one[0].seconds for one in timed.values()), _LEAST_SECONDS)
    try:
        for record, path, function, found in sorted(timed.values(), key=lambda x: -x[0].seconds):
            if record.seconds >= least:
                outcome = _tune_nest(path, function, found, record, db, math, tune)
                if outcome.tuned_seconds is None or outcome.note.startswith(_COSTLY):
                    function.reasons[found.lines[0]] = outcome.note
                yield results.Row(path, outcome)
    finally:
        with Database(db) as database:
            database.add(*(_remark(path, function) for path, function in seen if function.reasons))


def _tune_nest(
    path: Path,
    function: Function,
    found: Found,
    record: Record,
    db: location.Choice,
    math: str,
    tune: Tune,
) -> Outcome:
    if record.stem is None:
        return Outcome(found.name, "original", note=record.problem)
    try:
        call, numpy = (
            recording.call_of(found.nest, record),
            python.function_of(found.nest, found.function),
        )
        located = _locator(path, function, found, numpy)
        outcome = tune(found.name, numpy, call.arguments, recorded=call.original, located=located)
    except Unsupported as refusal:
        return Outcome(found.name, "original", note=refusal.problem)
    except Exception as error:
        return Outcome(found.name, "original", note=explain(error))
    seconds = (outcome.tuned_seconds or record.call_seconds) + record.survey_seconds
    is_faster = outcome.winner == "tuned" and _MARGIN * seconds < record.call_seconds
    sign = stored.sign_of(path.read_bytes()[slice(*found.span)])
    known = stored.Stored(found.function, sign, math, call.sample, is_faster)
    with Database(db) as database:
        database.add(DecisionRecord(found.key, "", stored.KIND, known.to_json()))
    if outcome.winner != "tuned":
        return outcome
    if is_faster:
        return replace(outcome, tuned_seconds=seconds)
    note = f"{_COSTLY} with the {duration(record.survey_seconds)} that checking its arguments takes"
    return replace(outcome, winner="original", tuned_seconds=seconds, note=note)


def _locator(
    path: Path, function: Function, found: Found, numpy: FunctionType
) -> Callable[[Account], Account]:
    origins = dict(enumerate((line for line, _ in python.lines_of(found.nest)), 2))

    def in_c(places: Collection[tuple[str, int]]) -> tuple[tuple[str, int], ...]:
        lines = {
            origins.get(line, 0) for file, line in places if file == numpy.__code__.co_filename
        }
        return tuple((str(path), line) for line in sorted(lines - {0}))

    def located(account: Account) -> Account:
        parts = tuple(replace(part, lines=in_c(part.lines)) for part in account.parts)
        return replace(account, path=str(path), listings=(_listing(path, function),), parts=parts)

    return located
