"""`tune build [DIR...]`"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Protocol

from tuner.cli import checkout
from tuner.cli.calls import Call, calls_of, in_rounds
from tuner.cli.cluster import Cluster
from tuner.cli.discovery import PREFIX, Source, discover
from tuner.cli.loading import LoadError, example_of, files_needed, imported
from tuner.cli.measuring import Answer, Job, Measurers, ProcessLost
from tuner.cli.terminal import Bar, ExitCode, Stop, output_diverted, say
from tuner.db import location
from tuner.db.database import Database
from tuner.measure.harness import compilers
from tuner.reports.quantities import duration
from tuner.search.building import Table
from tuner.transforms import templates
from tuner.transforms.ir import Math


class Workers(Protocol):
    def room(self) -> int:
        """How many jobs to have under way."""

    def submit(self, job: Job) -> Future[Answer]: ...

    def close(self) -> None: ...


class _ThisHost:
    def __init__(self) -> None:
        self._threads, self._measurers = ThreadPoolExecutor(compilers()), Measurers()

    def room(self) -> int:
        return compilers()

    def submit(self, job: Job) -> Future[Answer]:
        return self._threads.submit(self._measurers.measure, job)

    def close(self) -> None:
        self._measurers.close()
        self._threads.shutdown()


def _workers(scheduler: str | None) -> Workers:
    return _ThisHost() if scheduler is None else Cluster(scheduler)


def run(
    paths: Sequence[Path],
    only: Collection[str],
    db: location.Choice,
    math: Math,
    scheduler: str | None,
    target: str = "cpu",
) -> ExitCode:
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
    with output_diverted(), closing(_workers(scheduler)) as workers, Database(db) as database:
        table = Table(
            database, templates.TEMPLATES if target == "cpu" else templates.FOR_DEVICES, math
        )
        build = _Build(table, math, target, findings.sources)
        build.run(workers)
    print(f"{build.stored} new measurements of {total} kernels in {database.name}")
    if table.refreshed:
        print(f"{table.refreshed} stored graphs refreshed")
    if build.failed:
        say(f"error: {len(build.failed)} failed: {', '.join(build.failed)}")
    return ExitCode.FAILED if build.failed or findings.problems else ExitCode.OK


def _answer(future: Future[Answer]) -> Answer:
    try:
        return future.result()
    except ProcessLost as error:
        return str(error)


class _Build:
    def __init__(self, table: Table, math: Math, target: str, sources: Sequence[Source]) -> None:
        self._table, self._target = table, target
        self._math: Math = math
        self.stored = 0
        self.failed: list[str] = []
        self._files: dict[Source, tuple[Path, ...]] = {}
        self._calls = in_rounds(call for source in sources for call in self._calls_in(source))
        self._done = self._measured = 0
        self._latest = time.monotonic()
        self._measuring_seconds = 0.0

    def run(self, workers: Workers) -> None:
        waiting = deque(self._calls)
        running: dict[Future[Answer], Call] = {}
        try:
            while waiting or running:
                for _ in range(min(len(waiting), workers.room() - len(running))):
                    call = waiting.popleft()
                    running[workers.submit(self._job(call))] = call
                with Bar() as bar:
                    oldest = str(next(iter(running.values())))
                    bar.show(oldest, self._done / len(self._calls), self._left.lstrip("; "))
                    # The limit is for workers that join a cluster meanwhile.
                    wait(running, 5.0, FIRST_COMPLETED)
                self._collect(running)
        except (KeyboardInterrupt, Stop):
            self._collect(running)
            raise

    def _job(self, call: Call) -> Job:
        table, files = self._table, self._files[call.source]
        return Job(call, self._math, table.templates, table.tried, files, Path.cwd(), self._target)

    def _calls_in(self, source: Source) -> Iterator[Call]:
        try:
            with imported(source) as module:
                self._files[source] = files_needed(source)
                for name in source.functions:
                    try:
                        yield from calls_of(source, example_of(module, source.path, name))
                    except LoadError as error:
                        self._fail([name], f"{name}: {error}")
        except LoadError as error:
            self._fail(source.functions, str(error))

    def _collect(self, running: dict[Future[Answer], Call]) -> None:
        answers = {future: _answer(future) for future in running if future.done()}
        for future, answer in sorted(answers.items(), key=lambda pair: isinstance(pair[1], Stop)):
            if isinstance(answer, Stop):
                raise answer
            count = 0 if isinstance(answer, str) else self._table.store(answer)
            call = running.pop(future)
            self._count(count)
            if isinstance(answer, str):
                self._fail([call.function], f"{call}: {answer}")
            else:
                result = f"{count} measurements" if count else "already measured"
                say(f"[{self._done}/{len(self._calls)}] {call}: {result}{self._left}")

    def _count(self, measurements: int) -> None:
        before, self._latest = self._latest, time.monotonic()
        self._done += 1
        self.stored += measurements
        if measurements:
            self._measured += 1
            self._measuring_seconds += self._latest - before

    def _fail(self, names: Sequence[str], message: str) -> None:
        say(f"error: {message}")
        self.failed += [name for name in names if name not in self.failed]

    @property
    def _left(self) -> str:
        left = len(self._calls) - self._done
        if not self._measured or not left:
            return ""
        return f"; about {duration(left * self._measuring_seconds / self._measured)} left"
