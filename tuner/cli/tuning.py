"""`tune DIR|FILE...`"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from tuner.cli import results, watching
from tuner.cli.discovery import PREFIX, Findings, Source, discover, is_excluded, python_files
from tuner.cli.failures import explain
from tuner.cli.loading import Example, LoadError, example_of, imported
from tuner.cli.terminal import Bar, ExitCode, Stop, output_diverted, say
from tuner.cli.tuning_models import tune_model
from tuner.db import location
from tuner.db.database import Database
from tuner.partial.driver import Driver, Splitter, Stretch
from tuner.partial.piece import Piece, Result
from tuner.pipeline import prepare
from tuner.reports.accounts import remark
from tuner.reports.quantities import duration
from tuner.runtime import files, targets
from tuner.runtime import options as runtime
from tuner.runtime.binding import plain_function
from tuner.runtime.dispatch import Function
from tuner.runtime.identity import code_digest
from tuner.search.placement import placed
from tuner.search.tuning import Outcome, Progress, tune
from tuner.transforms.errors import Unsupported
from tuner.transforms.ir import Math
from tuner.unedited import marks, recording, snapshots
from tuner.unedited.marks import Mark
from tuner.unedited.recording import Note, Refusals


@dataclass(frozen=True, slots=True)
class Options:
    db: location.Choice
    math: Math
    trials: int | None
    budget: float | None
    target: str = "cpu"
    exclude: tuple[str, ...] = ()
    """Patterns of absolute paths."""
    is_db_given: bool = False
    """Whether `--db` named it, and so overrides a decorator's."""
    dims: tuple[tuple[str, int], ...] = ()
    """Extents for the symbolic dimensions of ONNX models."""

    @property
    def for_calls(self) -> runtime.Options:
        return runtime.Options(self.db, self.target, self.math)


def run(
    paths: Sequence[Path],
    only: Collection[str],
    options: Options,
    as_json: bool,
    command: str | None = None,
) -> ExitCode:
    targets.device_of(options.target)  # A missing one ends the command at once.
    if options.db:
        # The user's code may change the working folder.
        options = replace(options, db=location.resolve(options.db))
    tuned: Iterator[results.Row]
    if command is None:
        findings = discover(paths, only, options.exclude)
        tuned = _tune_found(findings, options)
        nothing = f"no function f here has an {PREFIX}f() beside it (hint: use --run)"
    elif missing := [path for path in paths if not path.exists()]:
        raise Stop(f"{missing[0]}: no such file or folder")
    else:
        findings = Findings()
        with Database(options.db) as database:
            database.require_writable()  # The command may be long.
        tuned = _tune_command(command, paths, only, options, findings)
        nothing = "the command spent no time in a function here that can be compiled"
    for problem in findings.problems:
        say(f"error: {problem}")
    rows: list[results.Row] = []
    try:
        with output_diverted():
            for row in tuned:
                say(results.summary(row.outcome))
                rows.append(row)
    except Stop as stop:
        findings.problems.append(str(stop))
        raise
    finally:
        if as_json:
            results.print_json(rows, findings)
        else:
            results.print_table(rows, findings.leads)
    if not rows:
        if not findings.problems:
            say(f"error: nothing to tune: {nothing}")
        return ExitCode.FAILED if command and findings.problems else ExitCode.USAGE
    failed = findings.problems or any(row.status == "failed" for row in rows)
    return ExitCode.FAILED if failed else ExitCode.OK


def _tune_call(
    name: str,
    function: Callable[..., object],
    arguments: Sequence[Any],
    options: Options,
    **of_c: Any,
) -> Outcome:
    with Bar() as bar:

        def show(progress: Progress) -> None:
            detail = progress.stage
            if progress.best_seconds is not None:
                detail += f": {progress.trials} trials, best {duration(progress.best_seconds)}"
            bar.show(name, progress.fraction, detail)

        device, reason = targets.device_of(options.target), ""
        if device:
            placement = placed(prepare(function, arguments, math=options.math), device)
            device, reason = placement.prepared.device, placement.reason
        outcome = tune(
            function,
            arguments,
            db=options.db,
            math=options.math,
            trials=options.trials,
            budget=options.budget,
            progress=show,
            device=device,
            name=name,
            **of_c,
        )
        if outcome.tuned_seconds is not None and not of_c:
            # Fills the cache, so that the user's program starts no compiler.
            Function(function, options.for_calls).prepare(*arguments)
    return replace(outcome, function=name, placement=reason)


# From examples


def _tune_found(findings: Findings, options: Options) -> Iterator[results.Row]:
    for source in findings.sources:
        yield from _tune_file(source, options, findings)
    if in_c := _c_support(findings.c_files):
        findings.leads += in_c.leads(findings.c_files, options.db)
    for path in findings.models:
        limits = options.trials, options.budget, dict(options.dims)
        yield results.Row(path, tune_model(path, options.for_calls, *limits))


def _tune_file(source: Source, options: Options, findings: Findings) -> Iterator[results.Row]:
    try:
        with imported(source) as module:
            for name in source.functions:
                try:
                    outcomes = _tune_example(example_of(module, source.path, name), options)
                except Exception as error:
                    outcomes = [Outcome(name, "original", note=explain(error))]
                yield from (results.Row(source.path, outcome) for outcome in outcomes)
    except LoadError as error:
        findings.problems.append(str(error))
        for name in source.functions:
            yield results.Row(source.path, Outcome(name, "original", note=str(error)))


def _tune_example(example: Example, options: Options) -> list[Outcome]:
    function = example.function
    if isinstance(function, Function):
        # A tuning under any other mode would never be used by this function.
        own = function.options
        target = own.target if options.target == "cpu" else options.target
        options = replace(
            options,
            db=options.db if options.is_db_given else own.db or options.db,
            math=own.math,
            target=target,
        )
        function = function.__wrapped__
    arguments = example.arguments()
    plain, leading = plain_function(function)
    code = plain.__code__
    try:
        outcome = _tune_call(example.name, function, arguments, options)
    except Unsupported as refusal:
        _remark([_refused_whole(code, refusal)], options)
        if isinstance(example.function, Function) and example.function.options.strict:
            raise
        # Leaves the refusal in the cache, as for the pieces.
        Function(function, options.for_calls).prepare(*arguments)
        tuner = _PieceTuner(options)
        example.call(tuner.split(plain), (*leading, *arguments))
        if not (outcomes := tuner.outcomes()):
            raise
        tuner.mark(code)
        return outcomes
    if outcome.winner == "tuned":
        marks.mark(code.co_filename, marks.key_of(code), Mark(options.for_calls))
    return [outcome]


def _refused_whole(code: CodeType, refusal: Unsupported) -> Refusals:
    own = {line for *_, line in code.co_lines()}
    spans = (refusal.span, *refusal.within)
    lines = (span.line for span in spans if span.path == code.co_filename and span.line in own)
    line = next(lines, code.co_firstlineno)
    reason = line, f"{refusal.problem} (hint: {refusal.hint})"
    return Refusals(code.co_qualname, code.co_filename, code.co_firstlineno, [reason])


def _remark(refusals: Sequence[Refusals], options: Options) -> None:
    if refusals:
        with Database(options.db) as database:
            database.add(*(remark(r.name, (r.path, r.line), dict(r.reasons)) for r in refusals))


class _PieceTuner(Splitter):
    """Tunes each piece when the function first reaches it, so the function runs only once."""

    def __init__(self, options: Options) -> None:
        super().__init__(options.for_calls)
        self._search = options
        self._results: dict[tuple[Driver, Stretch], tuple[str, Outcome | Exception]] = {}
        self._won: dict[CodeType, list[tuple[Stretch, str]]] = {}
        self._refusals: dict[Driver, Refusals] = {}

    def perform(self, driver: Driver, stretch: Stretch, piece: Piece, values: Any) -> Result:
        if (driver, stretch) not in self._results:
            name = driver.name(piece.run, piece.whole)
            result: Outcome | Exception
            try:
                piece.admit(prepare(piece.function, values, math=self._search.math).interface)
                result = _tune_call(name, piece.function, values, self._search)
            except Unsupported:
                return piece(values)
            except Exception as error:
                result = error  # Raised here, it would pass through the user's handlers.
            self._results[driver, stretch] = name, result
            if isinstance(result, Outcome) and result.winner == "tuned":
                own = code_digest(piece.function.__code__)
                self._won.setdefault(driver.original, []).append((stretch, own))
        return piece(values)

    def refused(self, driver: Driver) -> None:
        self._refusals[driver] = Refusals.of(driver)

    def mark(self, top: CodeType) -> None:
        """Notes what was found, for the function that was called and for its helpers."""
        _remark(list(self._refusals.values()), self._search)
        for code in dict.fromkeys([top, *self._won]) if self._won else ():
            how = Mark(self.options, None, self._won.get(code, ()))
            marks.mark(code.co_filename, marks.key_of(code), how)

    def outcomes(self) -> list[Outcome]:
        return [
            found if isinstance(found, Outcome) else Outcome(name, "original", note=explain(found))
            for name, found in self._results.values()
        ]


# From a command


def _tune_command(
    command: str, paths: Sequence[Path], only: Collection[str], options: Options, findings: Findings
) -> Iterator[results.Row]:
    won: dict[tuple[str, str], list[tuple[Stretch, str]]] = {}
    with files.workspace() as folder:
        in_c = _c_support(python_files(paths, options.exclude, [], (".c",)))
        more = in_c.environment(folder, paths, options.math) if in_c else {}
        try:
            notes = watching.watch(command, paths, folder, findings.problems, more)
        finally:
            if in_c:
                in_c.retire(folder)
        if in_c:
            yield from _tune_c(in_c, folder, only, options)
        notes = [note for note in notes if not is_excluded(note.path, options.exclude)]
        _remark(recording.refusals(folder), options)
        for group in watching.hottest(notes, only):
            note = group[0]
            try:
                outcome = _tune_notes(group, options)
            except Exception as error:
                outcome = Outcome(note.name, "original", note=explain(error))
            pieces = won.setdefault((note.path, note.code), [])
            pieces += [(one.stretch, one.piece) for one in group if outcome.winner == "tuned"]
            stretches = list({stretch for stretch, _ in pieces})
            marks.mark(note.path, note.code, Mark(options.for_calls, stretches, pieces))
            yield results.Row(Path(note.path), outcome)


def _c_support(c_files: Sequence[object]) -> ModuleType | None:
    if not c_files:
        return None
    if find_spec("clang") is None:
        say("C files are left out: they need `pip install 'kindred-tuner[c]'`.")
        return None
    return import_module("tuner.cli.tuning_c")


def _tune_c(
    in_c: ModuleType, folder: Path, only: Collection[str], options: Options
) -> Iterator[results.Row]:
    def is_wanted(path: Path, function: str) -> bool:
        return not is_excluded(path, options.exclude) and (not only or function in only)

    tune = functools.partial(_tune_call, options=replace(options, target="cpu"))
    rows = in_c.tune_recorded(folder, is_wanted, options.db, options.math, tune)
    yield from in_c.with_advice(rows, options.math, options.db if options.is_db_given else None)


def _tune_notes(notes: Sequence[Note], options: Options) -> Outcome:
    """Tunes the heaviest way in which some statements were entered, and compiles the others."""
    first, *others = notes
    if first.snapshot is None:
        return Outcome(first.name, "original", note=first.problem)
    outcome = _tune_call(first.name, *snapshots.read(Path(first.snapshot)), options)
    for note in others:
        if note.snapshot and outcome.winner == "tuned":
            function, values = snapshots.read(Path(note.snapshot))
            Function(function, options.for_calls).prepare(*values)
    return outcome
