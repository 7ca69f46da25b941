"""Tune functions, then time them against their peers in one interleaved run.

suites:
  kernels   benchmarks/kernels at two sizes, against NumPy, Numba, JAX, DaCe and the roofline
  programs  tests/programs unedited, against NumPy, Numba and, for ten of them, tuned C
  ceilings  only those ten
  products  a matrix product as three loops in six orders, against OpenBLAS
  larger    the programs at ten times the data, with the recipes of the ordinary size

For GPUs, see `--target cuda --help`, for gradients `--gradients kernels --help`, for PyTorch
and ONNX `--models blocks --help`, and for C `--c kernels --help`.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import platformdirs

from benchmarks import cases, contest, report, roofline
from benchmarks.cases import Case
from benchmarks.contest import Result, Settings
from benchmarks.processes import Processes, install_dace
from tuner.runtime import host


def _words(known: Sequence[str]) -> Callable[[str], tuple[str, ...]]:
    def split(text: str) -> tuple[str, ...]:
        words = tuple(filter(None, text.split(",")))
        if unknown := set(words) - set(known):
            raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(known)}")
        return words

    return split


def _path(text: str) -> Path:
    return Path(text).absolute()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, sizes = parser.add_argument, ("cache", "memory")
    cache = platformdirs.user_cache_path("kindred-tuner-bench")
    add("names", nargs="*", metavar="NAME", help="only these kernels, programs or products")
    add("--suites", type=_words(cases.SUITES), help="with commas; by default kernels,programs")
    add("--sizes", type=_words(sizes), default=sizes, help="of the kernels: cache,memory")
    peers = f"of {','.join(cases.PEERS)}; the one that gives the expected result always runs"
    add("--peers", type=_words(cases.PEERS), default=cases.PEERS, help=peers)
    add("--trials", type=int, default=20, help="with 0, recipes are predicted")
    add("--rounds", type=int, default=5, help="turns of each contender")
    add("--limit", type=float, default=120, help="seconds that a peer has to compile, or to run")
    databases = "reuse and keep tunings: in a .db file, or in a folder with one for each case"
    add("--db", type=_path, metavar="PATH", help=databases)
    add("--resume", type=_path, metavar="FILE", help="keep finished results here, and reuse them")
    add("--memory", action="store_true", help="also measure peak memory")
    add("--explain", action="store_true", help="also show hot loops, cores, and peers' refusals")
    add("--json", action="store_true", help="print the results as JSON")
    add("--cache", type=_path, default=cache, metavar="FOLDER", help="of the peers' compiled code")
    add("--prepare", action="store_true", help="only fill the cache and check the peers")
    add("--dace", type=_path, metavar="FOLDER", help="DaCe's environment; by default in the cache")
    add("--install-dace", action="store_true", help="create that environment first")
    return parser


def _selected(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Case]:
    by_default = ("kernels", "programs", "products") if options.names else ("kernels", "programs")
    found = dict.fromkeys(c for suite in options.suites or by_default for c in cases.suite(suite))
    if unknown := set(options.names) - {case.name for case in found}:
        parser.error(f"not in these suites: {', '.join(sorted(unknown))}")
    named = [case for case in found if not options.names or case.name in options.names]
    return [case for case in named if case.suite != "kernels" or case.size in options.sizes]


def _settings(options: argparse.Namespace, scratch: Path) -> Settings:
    databases = options.db or scratch / "databases"
    (databases.parent if databases.suffix == ".db" else databases).mkdir(
        parents=True, exist_ok=True
    )
    return Settings(
        scratch=scratch,
        cache=options.cache / host.processor_key(),
        databases=databases,
        peers=options.peers,
        trials=options.trials,
        rounds=options.rounds,
        limit=options.limit,
        memory=options.memory,
        explain=options.explain,
        preparing=options.prepare,
    )


class _Journal:
    """Finished results. One is reused only by a run that would measure the same things."""

    def __init__(self, path: Path | None, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._kept = json.loads(path.read_text()) if path and path.exists() else {}

    def _key(self, case: Case) -> str:
        settings = self._settings
        peers = [peer for peer in case.peers[1:] if peer in settings.peers]
        extras = ["memory"] * settings.memory + ["explain"] * settings.explain
        counts = [f"{settings.trials} trials", f"{settings.rounds} rounds"]
        return ", ".join([case.key, *counts, *peers, *extras])

    def find(self, case: Case) -> Result | None:
        fields = self._kept.get(self._key(case))
        return None if fields is None else Result(**fields)

    def keep(self, case: Case, result: Result) -> None:
        if self._path is not None and not report.has_failed(result):
            self._kept[self._key(case)] = asdict(result)
            partial = self._path.with_suffix(".partial")
            partial.write_text(json.dumps(self._kept, indent=1))
            partial.replace(self._path)


def _prepare(chosen: Sequence[Case], settings: Settings, processes: Processes) -> int:
    for case in chosen:
        excluded = contest.measure(case, settings, processes).excluded
        print(f"{case.key}: {'not all' if excluded else 'all'} peers match", flush=True)
        for peer, (status, detail) in excluded.items():
            print(f"    {peer}, {status}: {' '.join(detail.split())[:300]}", flush=True)
    return 0


def _run(
    chosen: Sequence[Case], settings: Settings, processes: Processes, options: argparse.Namespace
) -> int:
    out = sys.stderr if options.json else sys.stdout
    journal, results, roof = _Journal(options.resume, settings), [], None
    if any(case.suite == "kernels" for case in chosen):
        roof = roofline.measure()
        print(report.describe_roof(roof), file=out)
    for suite in dict.fromkeys(case.suite for case in chosen):
        own = [case for case in chosen if case.suite == suite]
        present = {p for c in own for p in c.peers if p in settings.peers or p == c.peers[0]}
        columns = [*(peer for peer in cases.PEERS if peer in present), "ours"]
        print("\n" + report.heading(suite, columns), file=out, flush=True)
        for case in own:
            result = journal.find(case) or contest.measure(case, settings, processes, roof)
            journal.keep(case, result)
            results.append(result)
            print(report.row(result, columns, settings.explain), file=out, flush=True)
    print("\n" + report.describe_summary(results), file=out)
    if options.json:
        found = {"results": [asdict(r) for r in results], "summary": report.summary(results)}
        print(json.dumps(found | {"roofline": roof and asdict(roof)}, indent=2))
    return int(any(map(report.has_failed, results)))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.rounds < 1 or options.trials < 0:
        parser.error("--rounds must be at least 1, and --trials at least 0")
    chosen = _selected(parser, options)
    dace = options.dace or options.cache / "dace"
    if options.install_dace:
        install_dace(dace)
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch), dace) as processes:
        settings = _settings(options, Path(scratch))
        if options.prepare:
            return _prepare(chosen, settings, processes)
        return _run(chosen, settings, processes, options)
