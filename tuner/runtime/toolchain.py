"""The system's C compiler, behind a cache."""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tuner.runtime import files, host, settings
from tuner.runtime.identity import digest

VECTOR_MARK = "/* vectors */"
"""On the first line of each loop that is written with vectors."""
_SECONDS_ALLOWED = 300
_FLAGS = (
    *("-std=c11", "-D_GNU_SOURCE", "-O2", "-ftree-vectorize", "-fPIC", "-shared", "-pipe", "-w"),
    # NumPy's integers wrap, a complex array has a real view, and nothing may be fused unasked.
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off"),
    # Neither changes a value, and without them loops with branches or roots stay scalar.
    *("-fno-math-errno", "-fno-trapping-math"),
)
# Not -fassociative-math, under which gcc takes `0 * x` and `(x + y) - x` to be free of NaN.
_FAST = ("-ffp-contract=fast", "-freciprocal-math")
# Peeling for alignment would make the bits of a result depend on where an array lies.
_GCC = (
    *("-fvect-cost-model=dynamic", "-fpeel-loops", "-funswitch-loops"),
    "--param=vect-max-peeling-for-alignment=0",
    # Threading turns selects on one mask back into branches, which then stay scalar.
    "-fno-thread-jumps",
    # A tiny loop that straddles two lines of code can run at half speed.
    "-falign-loops=32",
    # A short copy that becomes `memcpy` keeps a register tile in memory.
    "-fno-tree-loop-distribute-patterns",
)
_OUT_OF_ROOM = re.compile("No space left on device|Disk quota exceeded|File size limit exceeded")
_INSTALL = (
    "install one with `sudo apt install gcc` (Debian, Ubuntu), `sudo dnf install gcc` (Fedora), "
    "`conda install gcc` or `xcode-select --install` (macOS), or name yours in TUNER_CC"
)


class CompilerMissing(RuntimeError):
    """There is no C compiler to run."""


class CompileError(RuntimeError):
    """The C compiler refused the code, or failed."""


def _command() -> tuple[str, ...]:
    chosen = settings.compiler()
    for candidate in [chosen] if chosen else ["gcc", "clang", "cc"]:
        words = shlex.split(candidate)
        if words and (program := shutil.which(words[0])):
            return program, *words[1:]
    which = f"the C compiler `{chosen}` was not" if chosen else "no C compiler was"
    raise CompilerMissing(f"{which} found: {_INSTALL}")


def _run(
    command: list[str], source: str, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Its messages are read, so they must be in English. `folder` takes its temporary files."""
    environment = os.environ | {"LC_ALL": "C"} | ({"TMPDIR": str(folder)} if folder else {})
    try:
        return subprocess.run(
            command,
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=_SECONDS_ALLOWED,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(f"{command[0]} could not be run to its end: {error}") from error


def is_x86() -> bool:
    return platform.machine() in ("x86_64", "AMD64")


def native() -> str:
    return "-march=native" if is_x86() else "-mcpu=native"


def version() -> str:
    """The compiler's command, and the first line that it gives for its version."""
    command = _command()
    said = _run([*command, "--version"], "").stdout.partition("\n")[0]
    return f"{shlex.join(command)}: {said}"


def has_threads() -> bool:
    return "-fopenmp" in _options(_command())


@functools.cache
def _options(command: tuple[str, ...]) -> tuple[str, ...]:
    """What this compiler needs to make threaded vector code for this machine."""
    x86, options = is_x86(), []
    if x86:
        options.append(f"-mprefer-vector-width={8 * host.machine().vector_bytes}")
    if "__clang__" not in _run([*command, "-dM", "-E", "-x", "c", "-"], "").stdout:
        options += [*_GCC, "-fopenmp"]
    else:
        options += ["-fveclib=libmvec"] if x86 and host.vector_functions() else []
        trial = _run([*command, "-fopenmp", "-shared", "-x", "c", "-", "-o", "/dev/null"], "int x;")
        options.append("-fopenmp-simd" if trial.returncode else "-fopenmp")
    return *options, *(["-undefined", "dynamic_lookup"] if platform.system() == "Darwin" else [])


def is_clang() -> bool:
    with contextlib.suppress(CompilerMissing):
        return _GCC[0] not in _options(_command())
    return False


def command_for(source: str, processor: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """The words before the file's name, and after it. By default the processor is this one."""
    command = _command()
    processor = processor or [native()]
    fast = _FAST if source.startswith("/* math: fast */") else ()
    flags = [*_FLAGS, *processor, *_options(command), *fast, *shlex.split(settings.extra_flags())]
    return [*command, *flags], ["-lmvec"] * bool(host.vector_functions()) + ["-lm"]


def program() -> str:
    return _command()[0]


def object_flags(source: str, for_clang: bool) -> list[str]:
    """For code that goes into a program of the user's, by their compiler and without OpenMP."""
    fast = _FAST if source.startswith("/* math: fast */") else ()
    own = (flag for flag in _FLAGS if flag != "-shared")
    return [*own, *(() if for_clang else _GCC), "-fopenmp-simd", *fast]


def compiled(
    source: str, *more: str, processor: Sequence[str] = (), seconds: int | None = None
) -> tuple[bytes, str]:
    """The library, and what the compiler said."""
    command, libraries = command_for(source, processor)
    with files.workspace() as folder:
        output = folder / "code.so"
        # A limit on processor time reaches the programs that the compiler starts; a kill does not.
        limit = ["/bin/sh", "-c", 'ulimit -t "$0"; exec "$@"', str(seconds)] if seconds else []
        words = [*limit, *command, *more, "-x", "c", "-", "-o", str(output), *libraries]
        done = _run(words, source, folder)
        if done.returncode or not output.exists():
            # That says nothing of the code, and must not be stored as its failure.
            if full := _OUT_OF_ROOM.search(done.stderr):
                raise OSError(errno.ENOSPC, f"the compiler ran out of room: {full[0]}", str(folder))
            errors = [line for line in done.stderr.splitlines() if "error" in line]
            said = (errors or done.stderr.splitlines() or [f"exit status {done.returncode}"])[0]
            raise CompileError(f"{Path(command[0]).name} failed: {said}")
        return output.read_bytes(), done.stderr


def library_path(source: str) -> Path:
    key = digest(
        source, host.processor_key(), settings.compiler(), settings.extra_flags(), _FLAGS, _GCC
    )
    return files.folder() / "code" / f"{key}.so"


def _is_whole(path: Path) -> bool:
    """A library ends with the digest of what precedes it, which the loader ignores."""
    try:
        data = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(data[:-32]).digest() == data[-32:]


def build(source: str, seconds: int | None = None) -> Path:
    """The shared library for this source. A compiler is needed only if it is not in the cache.

    A compiler that needs more than `seconds` of processor time fails.
    """
    path = library_path(source)
    if not _is_whole(path):
        data, _ = compiled(source, seconds=seconds)
        data += hashlib.sha256(data).digest()
        try:
            files.write(path, data)
        except OSError as error:
            path = files.stopgap(files.folder(), str(error.strerror)) / path.name
            files.write(path, data)
    return path


def vectorised_lines(source: str) -> set[int]:
    """The lines of the loops that are written with vectors, or that the compiler vectorises."""
    _, report = compiled(
        source, "-Rpass=loop-vectorize" if is_clang() else "-fopt-info-vec-optimized"
    )
    found = re.findall(
        r"^<stdin>:(\d+):\d+: .*(?:loop vectorized|vectorized loop)", report, re.MULTILINE
    )
    written = (k for k, line in enumerate(source.splitlines(), 1) if VECTOR_MARK in line)
    return {*map(int, found), *written}
