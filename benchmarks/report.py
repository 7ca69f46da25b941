"""The results as tables, and the figures that sum them up."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.contest import OURS, Result
from benchmarks.roofline import Roof

_TITLES = {
    "numpy": "NumPy",
    "numba": "Numba",
    "numba_parallel": "parallel",
    "jax": "JAX",
    "dace": "DaCe",
    "openblas": "OpenBLAS",
    "ceiling": "tuned C",
    "without_blas": "no BLAS",
    "ours": "ours",
}
_AGAINST = {
    "kernels": "the fastest peer",
    "programs": "the fastest of NumPy and Numba",
    "products": "OpenBLAS",
    "larger": "the fastest of NumPy and Numba, at ten times the data",
}
_SHARES = {"kernels": "roofline", "programs": "of C", "products": "no BLAS"}


def _over(seconds: float | None, result: Result, contender: str = "ours") -> float | None:
    ours = result.seconds.get(contender)
    return None if seconds is None or ours is None else seconds / ours


def speedup(result: Result) -> float | None:
    return _over(result.fastest_peer, result)


def share(result: Result) -> float | None:
    """Of the roofline, of the tuned C's speed, or of OpenBLAS's speed without calling it."""
    if result.suite == "products":
        return _over(result.fastest_peer, result, "without_blas")
    return _over(result.roofline_seconds or result.seconds.get("ceiling"), result)


def memory(result: Result) -> float | None:
    """Our peak over the original's peak plus one copy of the arguments."""
    if "ours" not in result.peak_bytes:
        return None
    return result.peak_bytes["ours"] / (result.peak_bytes["numpy"] + result.argument_bytes)


def _line(first: str, cells: Sequence[str]) -> str:
    return (f"{first:<30}" + "".join(f"{cell:>10}" for cell in cells)).rstrip()


def heading(suite: str, contenders: Sequence[str]) -> str:
    titles = [_TITLES[contender] for contender in contenders]
    return _line(f"{suite}, ms", ["input MB", *titles, "vs best", _SHARES.get(suite, "")])


def row(result: Result, contenders: Sequence[str], reasons: bool = False) -> str:
    """Says why we have no time, and with `reasons` why a peer has none."""
    cells = {contender: status for contender, (status, _) in result.excluded.items()}
    cells |= {c: f"{1e3 * s:.{3 if s < 0.01 else 1}f}" for c, s in result.seconds.items()}
    ratios = [_figure(speedup(result), "{:.2f}x"), _figure(share(result), "{:.0%}")]
    times = [cells.get(contender, "-") for contender in contenders]
    lines = [_line(_label(result), [f"{result.argument_bytes / 1e6:.1f}", *times, *ratios])]
    for contender, (status, detail) in result.excluded.items():
        if reasons or contender in OURS:
            lines.append(f"    {contender}, {status}: {' '.join(detail.split())[:300]}")
    if (used := memory(result)) is not None:
        ours, original = (result.peak_bytes[c] / 1e6 for c in ("ours", "numpy"))
        lines.append(
            f"    peak {ours:.1f} MB, the original's {original:.1f}: {used:.0%} of the bound"
        )
    if result.explanation:
        lines.append(f"    {result.explanation['cores']:.1f} cores used")
        lines += [
            f"    line {one['line']}: {one['share']:.0%} of the time, "
            f"{one['vectorised']} of {one['loops']} innermost loops vectorised; {one['recipe']}"
            for one in result.explanation["hot"]
        ]
    return "\n".join(lines)


def _label(result: Result) -> str:
    return f"{result.name} {result.size}" if result.suite == "kernels" else result.name


def _figure(value: float | None, form: str) -> str:
    return "" if value is None else form.format(value)


def describe_roof(roof: Roof) -> str:
    rates = ", ".join(f"{rate / 1e9:.0f} at {size / 2**20:g}" for size, rate in roof.bandwidths)
    return f"roofline: {roof.flops / 1e9:.0f} GFLOP/s in float64; GB/s at MiB: {rates}"


def _spread(results: Sequence[Result], figure: Callable[[Result], float | None]) -> dict[str, Any]:
    values = [(value, _label(r)) for r in results if (value := figure(r)) is not None]
    if not values:
        return {}
    numbers = [value for value, _ in values]
    return {
        "cases": len(values),
        "of": len(results),
        "geometric_mean": statistics.geometric_mean(numbers),
        "median": statistics.median(numbers),
        "minimum": min(values),
        "maximum": max(values),
    }


def summary(results: Sequence[Result]) -> dict[str, dict[str, Any]]:
    """Each figure says over how many cases it was taken: those without a time do not count."""
    suites = {suite: [r for r in results if r.suite == suite] for suite in _AGAINST}
    kernels = suites["kernels"]
    figures = {f"{s} against {_AGAINST[s]}": _spread(own, speedup) for s, own in suites.items()}
    for size in ("cache", "memory"):
        sized = [result for result in kernels if result.size == size]
        figures[f"kernels at the {size} size against the fastest peer"] = _spread(sized, speedup)
    for peer in ("numpy", "numba", "numba_parallel", "jax", "dace"):
        against = _spread(kernels, lambda r, peer=peer: _over(r.seconds.get(peer), r))
        figures[f"kernels against {peer}"] = against
    with_c = [r for r in suites["programs"] if "ceiling" in {*r.seconds, *r.excluded}]
    figures |= {
        "kernels against the roofline": _spread(kernels, share),
        "programs against their tuned C": _spread(with_c, share),
        "products without BLAS against OpenBLAS": _spread(suites["products"], share),
        "seconds per trial beyond the kernel's runs": _spread(
            results, lambda r: r.tuning.get("trial_overhead")
        ),
        "peak memory over the original's plus the arguments": _spread(results, memory),
    }
    return {title: figure for title, figure in figures.items() if figure}


def describe_summary(results: Sequence[Result]) -> str:
    lines = [
        f"{title}, {f['cases']} of {f['of']} cases:\n"
        f"    geometric mean {f['geometric_mean']:.3g}, median {f['median']:.3g}, "
        f"minimum {f['minimum'][0]:.3g} ({f['minimum'][1]}), "
        f"maximum {f['maximum'][0]:.3g} ({f['maximum'][1]})"
        for title, f in summary(results).items()
    ]
    lines += sorted(
        {
            f"{contender} is missing: {detail}"
            for result in results
            for contender, (status, detail) in result.excluded.items()
            if status == "missing"
        }
    )
    if failed := [_label(result) for result in results if has_failed(result)]:
        lines.append(f"FAILED, and so left out above: {', '.join(failed)}")
    return "\n".join(lines)


def has_failed(result: Result) -> bool:
    return any(contender in result.excluded for contender in OURS)
