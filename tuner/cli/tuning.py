"""`tune DIR|FILE...`"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tuner
from tuner.cli import results
from tuner.cli.discovery import PREFIX, Findings, Source, discover
from tuner.cli.failures import explain
from tuner.cli.loading import Example, LoadError, example_of, imported
from tuner.cli.terminal import Bar, ExitCode, Stop, duration, output_diverted, say
from tuner.db import location
from tuner.runtime.dispatch import Function
from tuner.search.tuning import Outcome, Progress, tune
from tuner.transforms.ir import Math


@dataclass(frozen=True, slots=True)
class Options:
    db: location.Choice
    math: Math
    trials: int | None
    budget: float | None


def run(paths: Sequence[Path], only: Collection[str], options: Options, as_json: bool) -> ExitCode:
    if options.db:
        # The user's code may change the working folder.
        options = replace(options, db=location.resolve(options.db))
    findings = discover(paths, only)
    for problem in findings.problems:
        say(f"error: {problem}")
    rows: list[results.Row] = []
    try:
        with output_diverted():
            for source in findings.sources:
                for outcome in _tune_file(source, options, findings):
                    rows.append(results.Row(source.path, outcome))
    except Stop as stop:
        findings.problems.append(str(stop))
        raise
    finally:
        if as_json:
            results.print_json(rows, findings)
        else:
            results.print_table(rows, findings.leads)
    if not findings.sources:
        if not findings.problems:
            say(f"error: nothing to tune: no function f here has an {PREFIX}f() beside it")
        return ExitCode.USAGE
    failed = findings.problems or any(row.status == "failed" for row in rows)
    return ExitCode.FAILED if failed else ExitCode.OK


def _tune_file(source: Source, options: Options, findings: Findings) -> Iterator[Outcome]:
    try:
        with imported(source) as module:
            for name in source.functions:
                try:
                    outcome = _tune_function(example_of(module, source.path, name), options)
                except Exception as error:
                    outcome = Outcome(name, "original", note=explain(error))
                say(results.summary(outcome))
                yield outcome
    except LoadError as error:
        say(f"error: {error}")
        findings.problems.append(str(error))
        yield from (Outcome(name, "original", note=str(error)) for name in source.functions)


def _tune_function(example: Example, options: Options) -> Outcome:
    function, db, math = example.function, options.db, options.math
    if isinstance(function, Function):
        # A tuning under any other mode would never be used by this function.
        db, math = db or function.options.db, function.options.math
        function = function.__wrapped__
    arguments = example.arguments()
    with Bar() as bar:

        def show(progress: Progress) -> None:
            detail = progress.stage
            if progress.best_seconds is not None:
                detail += f": {progress.trials} trials, best {duration(progress.best_seconds)}"
            bar.show(example.name, progress.fraction, detail)

        outcome = tune(
            function,
            arguments,
            db=db,
            math=math,
            trials=options.trials,
            budget=options.budget,
            progress=show,
        )
        if outcome.tuned_seconds is not None:
            # Fills the cache, so that the user's program starts no compiler.
            tuner.compile(function, *arguments, db=db, math=math)
    return replace(outcome, function=example.name)
