"""`tune doctor`"""

from __future__ import annotations

import json
import os
import platform
import shutil
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

import numpy as np
import threadpoolctl

from tuner.cli.terminal import ExitCode
from tuner.db import DatabaseError, location
from tuner.db.database import Database
from tuner.reports.quantities import counted, size
from tuner.runtime import bridge, files, host, quotas, settings, targets, toolchain
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.dispatch import Function
from tuner.runtime.options import Options
from tuner.runtime.project import Project, SettingsError, around
from tuner.search.neighbours import load_encoder

Status = Literal["ok", "none", "warning", "error"]
"""`none` is for what is optional, and absent."""
_Verdict = tuple[Status, str]

_LITTLE_ROOM = 200e6


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Status
    detail: str


def run(db: str | None, as_json: bool) -> ExitCode:
    usual: _Verdict
    try:
        project = around(".")
        usual = ("ok", str(project.file)) if project.file else ("none", "no [tool.tuner]")
    except SettingsError as error:
        project, usual = Project(), ("error", str(error))
    chosen = project.database(db)
    checks: dict[str, Callable[[], _Verdict]] = {
        "versions": _versions,
        "settings": lambda: usual,
        "compiler": _compiler,
        "OpenMP": _openmp,
        "BLAS": _blas,
        "cores": _cores,
        "GPU (CUDA)": lambda: _device("cuda", project.target),
        "GPU (OpenCL)": lambda: _device("opencl", project.target),
        "database": lambda: _database(location.resolve(chosen)),
        "encoder": lambda: _encoder(location.resolve(chosen)),
        "cache": _cache,
    }
    findings = [Finding(name, *_outcome(check)) for name, check in checks.items()]
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings], indent=2))
    else:
        print("\n".join(f"{one.status:<8} {one.check:<13} {one.detail}" for one in findings))
    return ExitCode.UNUSABLE if any(one.status == "error" for one in findings) else ExitCode.OK


def _outcome(check: Callable[[], _Verdict]) -> _Verdict:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return check()
    except (toolchain.CompilerMissing, toolchain.CompileError, DatabaseError, OSError) as error:
        return "error", str(error)


def _versions() -> _Verdict:
    own, python = metadata.version("kindred-tuner"), platform.python_version()
    detail = f"Kindred Tuner {own}, Python {python}, NumPy {np.__version__}, {platform.system()}"
    return ("ok", detail) if platform.system() == "Linux" else ("warning", f"{detail} (untested)")


def _sample(x: np.ndarray[tuple[int], np.dtype[np.float64]]) -> object:
    return (np.exp(-x) * x).sum()


def _compiler() -> _Verdict:
    """The cache is passed over, since it would hide a compiler that has stopped working."""
    version, x = toolchain.version(), np.linspace(0, 1, 50_000)
    with files.workspace() as empty:
        compiled = Function(_sample, Options(db=empty / "none.db", strict=True))
        result = compiled(x)
    toolchain.compiled(compiled.source or "")
    if not np.isclose(result, np.dot(np.exp(-x), x), rtol=1e-9):
        return "error", f"{version}; a sample function compiled, but gave a wrong result"
    return "ok", f"{version}; a sample function compiles, and gives NumPy's result"


def _openmp() -> _Verdict:
    try:
        if not toolchain.has_threads():
            return (
                "warning",
                "the compiler has none, so code runs on one thread: install libomp-dev",
            )
        threads = bridge.bridge().library.omp_get_max_threads()
    except (toolchain.CompilerMissing, toolchain.CompileError):
        return "none", "not checked, for want of a working compiler"
    return "ok", f"it offers {counted(threads, 'thread')}"


def _blas() -> _Verdict:
    if bridge.find_blas() is None:
        return "warning", "NumPy's is out of reach, so products use the tuner's own kernels"
    found = [one for one in threadpoolctl.threadpool_info() if one["user_api"] == "blas"]
    own = [one for one in found if "numpy" in one["filepath"]] or found
    names = (f"{one['internal_api']} {one['version']}" for one in own[:1])
    return "ok", f"NumPy's own: {next(names, 'of an unknown kind')}"


def _cores() -> _Verdict:
    machine, total = host.machine(), os.cpu_count() or 1
    limits = [f"affinity allows {quotas.affinity()}"] * (quotas.affinity() < total)
    limits += [f"a quota allows {quota:g}"] if (quota := quotas.quota()) else []
    limits += [f"OMP_NUM_THREADS={n}"] if (n := os.environ.get("OMP_NUM_THREADS")) else []
    using = f"using {machine.threads} of {total}" + (f" ({', '.join(limits)})" if limits else "")
    caches = " / ".join(f"{n >> 10} KiB" for n in (machine.l1, machine.l2, machine.l3))
    return "ok", f"{using}; {machine.name}, {8 * machine.vector_bytes}-bit vectors, caches {caches}"


def _device(target: str, wanted: str) -> _Verdict:
    try:
        device = targets.device_of(target)
    except (DeviceError, toolchain.CompilerMissing, toolchain.CompileError) as error:
        return "error" if target == wanted else "none", str(error)
    assert device is not None
    return "ok" if device.is_gpu else "none", targets.name_of(device)


def _database(place: location.Location) -> _Verdict:
    if isinstance(place, Path) and not location.exists(place):
        folder = next(filter(os.path.exists, place.parents))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            return "error", f"{place} cannot be created; choose another with --db or $TUNER_DB"
        return "ok", f"{place} will be created by the first tuning"
    with Database(place) as database:
        counts = database.counts()
        held = ", ".join(counted(counts[f"{noun}s"], noun) for noun in ("tuning", "measurement"))
        try:
            database.require_writable()
        except DatabaseError as error:
            return "warning", f"{error} (its {held} can be used)"
    return "ok", f"{database.name}: {held}"


def _encoder(place: location.Location) -> _Verdict:
    encoder, shipped = load_encoder(place), load_encoder(None)
    if encoder is None:
        return "warning", "no usable weights, so nothing is transferred: install the package again"
    is_shipped = shipped is not None and shipped.version == encoder.version
    return "ok", f"{encoder.version}, {'as shipped' if is_shipped else 'from `tune train`'}"


def _cache() -> _Verdict:
    wanted = settings.cache_folder()
    if files.folder() != wanted:
        return "warning", f"{wanted} is read-only or not private, so each run compiles anew"
    used = sum(path.lstat().st_size for path in wanted.rglob("*"))
    free = shutil.disk_usage(wanted).free
    detail = f"{wanted}: {size(used)}, with {size(free)} free"
    return ("ok", detail) if free > _LITTLE_ROOM else ("warning", f"{detail}; try `tune prune`")
