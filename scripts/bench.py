#!/usr/bin/env python
"""Tune the programs in tests/programs, then time them against NumPy and Numba.

Each program gets a process and a fresh database of its own. The contenders take turns, on fresh
arguments and after other threads have come to rest, and each one's least time counts.
"""

import os

# They pick OpenBLAS's kernels, and are read when NumPy is first imported.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import copy
import inspect
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import types
import warnings
from pathlib import Path

import numpy as np

PROGRAMS = Path(__file__).resolve().parent.parent / "tests" / "programs"
DEFAULT = (
    *("adi_diffusion", "affine_gap_align", "cgls_ridge", "gray_scott"),
    *("layered_wave1d", "lj_forces", "minplus_routes", "pagerank_csr"),
)
PEERS = ("numpy", "numba", "numba_parallel")
SLOW_SECONDS = 1.5
"""A contender that takes longer runs only once."""
HOT_SHARE = 0.1


def load(name):
    """A new copy of the module, so that wrapping its functions leaves other copies alone."""
    path = PROGRAMS / f"{name}.py"
    module = types.ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def with_numba(name, parallel):
    """`njit` on each function of the unedited module."""
    import numba

    module = load(name)
    for key, value in list(vars(module).items()):
        own = inspect.isfunction(value) and value.__globals__ is vars(module)
        if own and not key.startswith("example_"):
            setattr(module, key, numba.njit(parallel=parallel)(value))
    return getattr(module, name)


def run(function, arguments):
    """The outputs and the seconds taken."""
    from tuner.measure.observing import rest
    from tuner.measure.outputs import outputs_of

    fresh = copy.deepcopy(arguments)
    rest()
    start = time.perf_counter()
    result = function(*fresh)
    seconds = time.perf_counter() - start
    arrays = [k for k, value in enumerate(fresh) if isinstance(value, np.ndarray)]
    return outputs_of(result, fresh, arrays), seconds


def mismatch(expected, actual, strict):
    """Peers are forgiven the types of their numbers."""
    from tuner.measure.outputs import Output, difference

    def converted(want, got):
        if isinstance(want.value, str) or isinstance(got.value, str):
            return got
        value = np.asarray(got.value).astype(np.asarray(want.value).dtype)
        return Output(got.name, value if isinstance(want.value, np.ndarray) else value[()])

    if not strict:
        actual = list(map(converted, expected, actual))
    return difference(expected, actual, "safe" if strict else "fast")


def numba_peers(name, arguments, expected):
    """Those that compile and match, and why the others do not count."""
    peers, excluded = {}, {}
    for peer, parallel in (("numba", False), ("numba_parallel", True)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                function = with_numba(name, parallel)
                outputs = run(function, arguments)[0]
        except ImportError:
            excluded[peer] = "missing"
        except Exception:
            excluded[peer] = "refused"
        else:
            if mismatch(expected, outputs, strict=False):
                excluded[peer] = "mismatch"
            else:
                peers[peer] = function
    return peers, excluded


def innermost_loops(source):
    """For each region, the lines of each innermost loop in its C functions."""
    loops, region, start, closing = {}, None, None, None
    for number, line in enumerate(source.splitlines(), 1):
        if heading := re.match(r"\w.*\bregion_(\d+)(_\w*)?\(.*\{$", line):
            region = int(heading[1])
        elif line.startswith("}"):
            region = None
        elif opening := re.match(r"( +)for \(.*\{$", line):
            # The compiler may report a loop at the pragma before it.
            start, closing = number - 1, opening[1] + "}"
        elif line == closing:
            loops.setdefault(region, []).append(set(range(start, number)))
            closing = None
    return loops


def cores_used(function, arguments, seconds):
    """CPU time over wall time. Threads' time is counted in ticks, so this takes several runs."""
    from tuner.measure.observing import rest

    fresh = [copy.deepcopy(arguments) for _ in range(min(int(0.2 / seconds) + 1, 10))]
    rest()
    cpu, start = time.process_time(), time.perf_counter()
    for one in fresh:
        function(*one)
    return (time.process_time() - cpu) / (time.perf_counter() - start)


def hot_subgraphs(function, arguments, db):
    from tuner import pipeline
    from tuner.runtime import host, toolchain
    from tuner.runtime.kernel import Kernel
    from tuner.search.choose import choose
    from tuner.transforms import recipe

    prepared = pipeline.prepare(function, copy.deepcopy(arguments))
    pairs = list(zip(prepared.subgraphs, choose(prepared, db).choices, strict=True))
    bodies = [recipe.apply(choice.recipe, subgraph, host.machine()) for subgraph, choice in pairs]
    kernel = Kernel(toolchain.build(pipeline.emit(prepared, bodies, True)), prepared.interface)
    kernel(prepared.inputs)
    timings = kernel.timings()
    source = pipeline.emit(prepared, bodies)
    reported, loops = toolchain.vectorised_lines(source), innermost_loops(source)
    return [
        {
            "line": subgraph.spans[0].line if subgraph.spans else 0,
            "share": timings[subgraph.number] / sum(timings),
            "vectorised": sum(bool(reported & loop) for loop in loops.get(subgraph.number, ())),
            "loops": len(loops.get(subgraph.number, ())),
            "recipe": recipe.describe(choice.recipe),
        }
        for subgraph, choice in pairs
        if timings[subgraph.number] > HOT_SHARE * sum(timings)
    ]


def measure(name, trials, rounds, db):
    import tuner
    from tuner.search.tuning import tune

    module = load(name)
    original, arguments = getattr(module, name), getattr(module, f"example_{name}")()
    start = time.perf_counter()
    outcome = tune(original, arguments, db=db, trials=trials)
    if outcome.tuned_seconds is None:
        return {"error": outcome.note}
    tuning_seconds = time.perf_counter() - start
    ours = tuner.compile(original, *arguments, db=db, strict=True)
    expected, seconds = run(original, arguments)
    peers, excluded = numba_peers(name, arguments, expected)
    contenders = {"ours": ours, "numpy": original, **peers}
    best = {"numpy": seconds}
    for _ in range(rounds):
        for contender, function in contenders.items():
            if contender == "ours" or best.get(contender, 0) < SLOW_SECONDS:
                outputs, seconds = run(function, arguments)
                if contender == "ours" and (problem := mismatch(expected, outputs, strict=True)):
                    return {"error": f"wrong result: {problem}"}
                best[contender] = min(seconds, best.get(contender, seconds))
    return {
        "seconds": best,
        "excluded": excluded,
        "ratio": min(best[peer] for peer in PEERS if peer in best) / best["ours"],
        "cores": cores_used(ours, arguments, best["ours"]),
        "hot": hot_subgraphs(original, arguments, db),
        "trials": outcome.trials,
        "tuning_seconds": tuning_seconds,
        "neighbour": outcome.neighbour,
    }


def in_own_process(name, options):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, name, "--child", folder]
        command += ["--trials", str(options.trials), "--rounds", str(options.rounds)]
        child = subprocess.run(command, capture_output=True, text=True)
        if child.returncode == 0:
            return json.loads(Path(folder, "result.json").read_text())
    lines = child.stderr.strip().splitlines() or [f"exit code {child.returncode}"]
    return {"error": " ".join(line.strip() for line in lines[-4:])}


def describe(name, result):
    if "error" in result:
        return f"{name:<24}FAILED: {result['error']}"
    times = {contender: f"{1e3 * s:.1f}" for contender, s in result["seconds"].items()}
    cells = [{**result["excluded"], **times}[contender] for contender in (*PEERS, "ours")]
    cells += [f"{result['ratio']:.2f}x", f"{result['cores']:.1f}"]
    hot = [
        f"    line {one['line']}: {one['share']:.0%} of the time, "
        f"{one['vectorised']} of {one['loops']} innermost loops vectorised; {one['recipe']}"
        for one in result["hot"]
    ]
    return "\n".join([row(name, cells), *hot])


def row(first, cells):
    return f"{first:<24}" + "".join(f"{cell:>11}" for cell in cells)


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROGRAM", help="by default, eight of them")
    parser.add_argument("--all", action="store_true", help="every program")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=7, help="timed runs of each contender")
    parser.add_argument("--resume", type=Path, metavar="FILE", help="keep finished results here")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    known = sorted(path.stem for path in PROGRAMS.glob("*.py"))
    options.names = known if options.all else options.names or DEFAULT
    if unknown := set(options.names) - set(known):
        parser.error(f"not in {PROGRAMS}: {', '.join(sorted(unknown))}")
    return options


def main():
    options = parse()
    if options.child:
        result = measure(*options.names, options.trials, options.rounds, options.child / "bench.db")
        (options.child / "result.json").write_text(json.dumps(result))
        return 0
    resuming = options.resume and options.resume.exists()
    kept = json.loads(options.resume.read_text()) if resuming else {}
    out = sys.stderr if options.json else sys.stdout
    print(row("ms", ["NumPy", "Numba", "parallel", "ours", "vs best", "cores"]), file=out)
    results = {}
    for name in options.names:
        key = f"{name}, {options.trials} trials"
        results[name] = kept.get(key) or in_own_process(name, options)
        print(describe(name, results[name]), file=out, flush=True)
        if options.resume and "error" not in results[name]:
            kept[key] = results[name]
            partial = options.resume.with_suffix(".partial")
            partial.write_text(json.dumps(kept, indent=1))
            partial.replace(options.resume)
    ratios = [result["ratio"] for result in results.values() if "error" not in result]
    mean = statistics.geometric_mean(ratios) if ratios else None
    if mean:
        print(f"geometric mean of {len(ratios)}: {mean:.2f}x the fastest peer", file=out)
    if options.json:
        print(json.dumps({"programs": results, "geometric_mean": mean}, indent=2))
    return 0 if len(ratios) == len(results) else 1


if __name__ == "__main__":
    sys.exit(main())
