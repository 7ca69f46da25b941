"""`tune build [DIR...]`"""

from __future__ import annotations

import inspect
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from tuner.cli import checkout
from tuner.cli.discovery import PREFIX, Source, discover
from tuner.cli.failures import explain
from tuner.cli.loading import Example, LoadError, example_of, imported
from tuner.cli.terminal import Bar, ExitCode, Stop, duration, output_diverted, say
from tuner.db import location
from tuner.db.database import Database
from tuner.measure.harness import Invocation
from tuner.measure.runner import Runner
from tuner.search.building import SCALES, measure_templates
from tuner.transforms.ir import Math


def run(paths: Sequence[Path], only: Collection[str], db: location.Choice, math: Math) -> ExitCode:
    if not paths:
        if (corpus := checkout.kernels()) is None:
            raise Stop("name a folder of kernels: datasets/kernels exists only in a checkout")
        paths = [corpus]
    findings = discover(paths, only)
    for problem in findings.problems:
        say(f"error: {problem}")
    total = sum(len(source.functions) for source in findings.sources)
    if not total:
        raise Stop(f"nothing to measure: no function f here has an {PREFIX}f() beside it")
    with Database(db) as database, Runner() as runner, output_diverted():
        build = _Build(database, runner, math, total)
        for source in findings.sources:
            build.measure_file(source)
    print(f"{build.stored} new measurements of {total} kernels in {database.name}")
    if build.failed:
        say(f"error: {len(build.failed)} failed: {', '.join(build.failed)}")
    return ExitCode.FAILED if build.failed or findings.problems else ExitCode.OK


class _Build:
    def __init__(self, database: Database, runner: Runner, math: Math, total: int) -> None:
        self._database, self._runner, self._total = database, runner, total
        self._math: Math = math
        self._done = 0
        self._durations: list[float] = []
        self.stored = 0
        self.failed: list[str] = []

    def measure_file(self, source: Source) -> None:
        try:
            with imported(source) as module:
                for name in source.functions:
                    try:
                        self._measure(example_of(module, source.path, name))
                    except Exception as error:
                        self._fail([name], f"{name}: {explain(error)}")
        except LoadError as error:
            self._fail(source.functions, str(error))

    def _fail(self, names: Sequence[str], message: str) -> None:
        say(f"error: {message}")
        self.failed += names
        self._done += len(names)

    def _measure(self, example: Example) -> None:
        sizes = [{"scale": scale} for scale in SCALES] if example.scalable else [{}]
        function = inspect.unwrap(example.function)
        start, before = time.monotonic(), self.stored
        with Bar() as bar:
            for position, size in enumerate(sizes):
                fraction = (self._done + position / len(sizes)) / self._total
                bar.show(example.name, fraction, f"size {position + 1} of {len(sizes)}{self._left}")
                invocation = Invocation(function, example.arguments(**size), {}, self._math)
                self.stored += measure_templates(invocation, self._database, self._runner)
        self._done += 1
        result = "already measured"
        if self.stored > before:
            self._durations.append(time.monotonic() - start)
            result = f"{self.stored - before} measurements in {duration(self._durations[-1])}"
        say(f"[{self._done}/{self._total}] {example.name}: {result}{self._left}")

    @property
    def _left(self) -> str:
        if not self._durations or self._done == self._total:
            return ""
        each = sum(self._durations) / len(self._durations)
        return f"; about {duration(each * (self._total - self._done))} left"
