"""What is measured: a function, a size of input, and who takes part."""

from __future__ import annotations

import hashlib
import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks import ceilings, larger, products

HERE = Path(__file__).resolve().parent
KERNELS = HERE / "kernels"
PROGRAMS = HERE.parent / "tests" / "programs"

SUITES = ("kernels", "programs", "ceilings", "products", "larger")
RIVALS = ("numpy", "numba", "numba_parallel", "jax", "dace", "openblas")
"""The peers, of which the fastest is the one to beat."""
PEERS = (*RIVALS, "ceiling", "without_blas")

_NUMBA = ("numba", "numba_parallel")


@dataclass(frozen=True, slots=True)
class Case:
    """The first of `peers` gives the expected result. `path` defines the function `name`."""

    suite: str
    name: str
    size: str
    path: Path
    peers: tuple[str, ...]

    @property
    def key(self) -> str:
        return f"{self.suite} {self.name} {self.size}"

    @property
    def tuned_size(self) -> str:
        """The size that the recipe is tuned at."""
        return "ordinary" if self.size == "larger" else self.size

    def arguments(self, size: str) -> tuple[Any, ...]:
        if self.suite == "products":
            return products.example()
        example = getattr(load(self.path), f"example_{self.name}")
        if size == "larger":
            return larger.enlarge(self.name, example())
        return example() if size == "ordinary" else example(size)

    def source(self, peer: str) -> Path:
        """The version that was adapted for the peer. Numba may take the original."""
        folder = "numba" if peer in _NUMBA else peer
        adapted = self.path.parent.parent / "peers" / folder / f"{self.name}.py"
        return adapted if peer in ("jax", "dace") or adapted.exists() else self.path


def load(path: Path, copy: str = "") -> ModuleType:
    """A new copy of the module. Its name depends only on its text and on `copy`."""
    name = f"bench_{path.stem}_{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}{copy}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def suite(name: str) -> list[Case]:
    match name:
        case "kernels":
            peers = ("numpy", *_NUMBA, "jax", "dace")
            paths = sorted(KERNELS.glob("*.py"))
            return [Case(name, p.stem, s, p, peers) for p in paths for s in ("cache", "memory")]
        case "programs":
            return [_program(path) for path in sorted(PROGRAMS.glob("*.py"))]
        case "ceilings":
            return [case for case in suite("programs") if "ceiling" in case.peers]
        case "products":
            path, peers = Path(products.__file__), ("openblas", "without_blas")
            return [Case(name, order, str(products.SIZE), path, peers) for order in products.ORDERS]
        case "larger":
            return [_larger(path) for path in sorted(PROGRAMS.glob("*.py"))]
    raise ValueError(f"no suite is called {name}")


def _program(path: Path) -> Case:
    ceiling = ("ceiling",) if path.stem in ceilings.ADAPTERS else ()
    return Case("programs", path.stem, "ordinary", path, ("numpy", *_NUMBA, *ceiling))


def _larger(path: Path) -> Case:
    peers = _NUMBA if path.stem in larger.TOO_SLOW_FOR_PYTHON else ("numpy", *_NUMBA)
    return Case("larger", path.stem, "larger", path, peers)
