"""Compare the embedding with its baselines, on families held out of both training and the index.

`table` replays the measurements of `tune build`, and times nothing. `live` runs real searches, on
the corpus with each family held out in turn, or with the shipped data on the folders given.
Both resume from what --out holds, so empty it after a change to the code.
"""

from __future__ import annotations

import argparse
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.transfer import figures, live, methods, scores
from benchmarks.transfer.table import Fold, Table
from tuner import Unsupported
from tuner.cli.discovery import Source, discover
from tuner.cli.loading import LoadError, example_of, imported
from tuner.db import DatabaseError, starter
from tuner.db.database import Database
from tuner.db.records import Records
from tuner.embeddings import encoder, training
from tuner.measure.harness import Invocation
from tuner.measure.runner import MeasurementError

_CORPUS = Path(__file__).resolve().parents[2] / "datasets" / "kernels"


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--db", type=Path, help="a build's database, in place of the shipped table")
    common.add_argument("--out", type=Path, default=Path("build/transfer"), help="for results")
    common.add_argument("--folds", type=int, default=5)
    common.add_argument("--seed", type=int, default=0)
    common.add_argument("--epochs", type=int, default=training.EPOCHS)
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    table = modes.add_parser("table", parents=[common], help="replay the table")
    table.add_argument("--methods", nargs="+", choices=methods.METHODS, default=methods.METHODS)
    table.add_argument("--figures", type=Path, help="a folder for the curves and the map")
    real = modes.add_parser("live", parents=[common], help="run real searches")
    real.add_argument("paths", nargs="*", type=Path, help="such as tests/programs")
    real.add_argument("--only", nargs="+", default=[], metavar="NAME", help="these functions")
    real.add_argument("--every", type=int, default=1, metavar="N", help="every Nth function")
    real.add_argument("--trials", type=int, default=100, help="of our long search")
    real.add_argument("--cold", type=int, metavar="N", help="Optuna's trials; by default as many")
    real.add_argument("--scale", type=float, help="for the examples that take one")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.folds < 2 or options.epochs < 1:
        parser.error("--folds must be 2 or more, and --epochs positive")
    if options.mode == "live" and (options.trials <= live.FEW or options.every < 1):
        parser.error(f"--trials must be over {live.FEW}, and --every positive")
    if options.mode == "live":
        options.cold = options.trials if options.cold is None else max(options.cold, 0)
    if options.db and not options.db.is_file():
        parser.error(f"{options.db}: no such file")
    try:
        table = Table(
            _records(options.db), options.out, options.folds, options.seed, options.epochs
        )
    except (DatabaseError, OSError, ValueError) as error:
        parser.error(str(error))
    return _replay(table, options) if options.mode == "table" else _search(table, options)


def _records(db: Path | None) -> Records:
    if db is None:
        return starter.read(starter.PATH)
    with Database(db) as database:
        return starter.rounded(database.records("build"))


def _replay(table: Table, options: argparse.Namespace) -> int:
    print("\n".join(scores.report(table, options.methods)))
    if options.figures:
        options.figures.mkdir(parents=True, exist_ok=True)
        figures.curves(table, options.methods, options.figures / "transfer.png")
        figures.atlas(table, options.figures / "embedding.png")
    return 0


def _search(table: Table, options: argparse.Namespace) -> int:
    findings = discover(options.paths or [_CORPUS], options.only)
    problems = [str(problem) for problem in findings.problems]
    functions = [(source, name) for source in findings.sources for name in source.functions]
    results = {}
    for source, name in functions[:: options.every]:
        family = name.partition("__")[0] or name
        try:
            with without(table, family, options.db is None):
                results[family, name] = _measure(table, source, name, options)
        except (LoadError, MeasurementError, Unsupported) as error:
            problems.append(f"{name}: {error}")
    if results:
        print("\n".join(live.report(results, options.trials)))
    for problem in problems or ([] if results else ["no function here has an example"]):
        print(f"error: {problem}", file=sys.stderr)
    return 0 if results and not problems else 1


def _measure(table: Table, source: Source, name: str, options: argparse.Namespace) -> Any:
    def kept(what: str, make: Callable[[], Any]) -> Any:
        return table.remembered(f"live {source.path.stem}.{name} {options.scale} {what}", make)

    def measure() -> dict[str, Any]:
        with imported(source) as module:
            example = example_of(module, source.path, name)
            size = {"scale": options.scale} if options.scale and example.scalable else {}
            function = inspect.unwrap(example.function)
            call = Invocation(function, example.arguments(**size), {}, "safe")
            return live.measure(call, options.trials, options.cold, options.seed, kept)

    return kept(f"times {options.trials} {options.cold}", measure)


@contextmanager
def without(table: Table, family: str, is_shipped: bool) -> Iterator[None]:
    """Has the product use starter records and weights to which the family is unknown."""
    fold = next((f for f in table.folds if any(e.family == family for e in f.held)), None)
    if fold is None and is_shipped:
        yield
        return
    fold = fold or Fold("all", table.examples, ())
    path = table.folder / f"{fold.name}.json.gz"
    if not path.exists():
        keys = {example.graph.key for example in fold.known}
        cases = tuple(case for case in table.records.cases if case.key in keys)
        times = tuple(one for one in table.records.measurements if one.case in keys)
        starter.write(replace(table.records, cases=cases, measurements=times), path)
    with patch.object(starter, "PATH", path), patch.object(encoder, "SHIPPED", table.weights(fold)):
        yield
