"""The command line's grammar. Each command imports what it needs, so that help comes at once."""

import functools
import glob
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from importlib import metadata
from pathlib import Path
from typing import Annotated, NoReturn, cast

import typer

from tuner.cli.terminal import ExitCode, Stop, log_everything, say, warnings_as_messages
from tuner.db import DatabaseError
from tuner.runtime import project
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.toolchain import CompilerMissing


class Optimizer(StrEnum):
    ADAM = "adam"
    KFAC = "kfac"


class MathMode(StrEnum):
    exact = "exact"
    safe = "safe"
    fast = "fast"


class Target(StrEnum):
    cpu = "cpu"
    cuda = "cuda"
    opencl = "opencl"


TargetOption = Annotated[
    Target | None, typer.Option(help="What to generate code for. By default cpu.")
]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="PATH|URL",
        help="The database. By default $TUNER_DB, else [tool.tuner]'s, else your own tuning.db.",
    ),
]
MathOption = Annotated[
    MathMode | None, typer.Option(help="What may change in floating point. By default safe.")
]
NamesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME...]", help="Functions or methods.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", help="Log each compilation and measurement.")
]
OnlyOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this function. May be repeated.")
]


def _settings(
    paths: Sequence[Path] | None = None,
    db: str | None = None,
    target: Target | None = None,
    math: MathMode | None = None,
) -> project.Project:
    """Those of the first path's project, or of this folder's, under the options that were given."""
    usual = project.around(paths[0] if paths else ".")
    top = glob.escape(str(usual.file.parent)) if usual.file else ""
    return replace(
        usual,
        db=cast(str | None, usual.database(db)),
        target=target.value if target else usual.target,
        math=math.value if math else usual.math,
        exclude=tuple(os.path.normpath(os.path.join(top, one)) for one in usual.exclude),
    )


def _dimension(text: str) -> tuple[str, int]:
    name, _, extent = text.rpartition("=")
    if not name or not extent.isdecimal():
        raise Stop(f"--dim {text}: write a name and a whole number, as in --dim batch=8")
    return name, int(extent)


def tune(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="DIR|FILE...", help="Folders, or .py, .c and .onnx files."),
    ],
    run: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="Learn the hot functions and their arguments from this command."
        ),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Timed runs for each function.")
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="Search time for each function. By default 30, less once it stops improving.",
        ),
    ] = None,
    target: TargetOption = None,
    math: MathOption = None,
    only: OnlyOption = None,
    dim: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="An extent for a symbolic dimension of ONNX models."),
    ] = None,
    db: DatabaseOption = None,
    json: JsonOption = False,
    verbose: VerboseOption = False,
) -> ExitCode:
    """Tune each function f that has an example_f() returning its arguments, or use --run.

    \b
    tune kernels/                     tune what has an example
    tune . --run "python main.py"     tune what an unedited program spends its time in

    \b
    Other commands, each with its own --help (write a folder of such a name as ./build):
      run      run an unedited program on its tuned code
      cc       a C compiler's launcher, which swaps in tuned loop nests
      show     what was chosen for a function, and why
      report   all of it as one HTML page
      export   C source, and a wheel that needs only NumPy
      doctor   check the compiler, cores, GPU and database
      prune    free space in the cache and the database
      merge    add other databases to yours
      build    measure kernels for the database
      train    train the encoder on the database

    Defaults may be set under [tool.tuner] in pyproject.toml. Exit codes: 0 done; 1 something
    failed, and the rest was done; 2 wrong usage, or nothing to do; 3 the compiler, database, disk
    or device cannot be used; 130 interrupted.
    """
    from tuner.cli import tuning

    if verbose:
        log_everything()
    given = _settings(paths, db, target, math)
    if trials is None and budget is None:
        trials, budget = given.trials, given.budget
    options = tuning.Options(
        given.db,
        given.math or "safe",
        trials,
        budget,
        given.target,
        given.exclude,
        is_db_given=bool(db),
        dims=tuple(map(_dimension, dim or ())),
    )
    return tuning.run(paths, only or (), options, json, run)


def show(
    names: NamesArgument = None,
    code: Annotated[bool, typer.Option(help="End with the generated code.")] = True,
    db: DatabaseOption = None,
) -> ExitCode:
    """Tell what was chosen for a function: each subgraph's lines, recipe and neighbours, what
    stayed in Python and why, and the generated code. With no name, list all that is tuned."""
    from tuner.cli import showing

    return showing.run(names or (), _settings(db=db).db, code)


def report(
    names: NamesArgument = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Where to write it.")
    ] = Path("report.html"),
    db: DatabaseOption = None,
) -> ExitCode:
    """Write one self-contained HTML page on the tuned functions: speed-ups, a roofline, each
    search, a map of their neighbours, and source beside generated code."""
    from tuner.cli import reporting

    return reporting.run(names or (), _settings(db=db).db, out)


def doctor(db: DatabaseOption = None, json: JsonOption = False) -> ExitCode:
    """Check the compiler, OpenMP, BLAS, cores, GPU, database and cache. Exits with 3 if tuning
    cannot work."""
    from tuner.cli import checking

    return checking.run(db, json)


def prune(
    older_than: Annotated[
        float | None,
        typer.Option(min=0, metavar="DAYS", help="Also tunings and cached code of this age."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", "-n", help="Only say what would be removed.")
    ] = False,
    db: DatabaseOption = None,
) -> ExitCode:
    """Remove tunings of functions that have since been edited, old encoders' embeddings, and
    compiled code that is unused, or untuned and over 30 days old. Measurements are kept."""
    from tuner.cli import pruning

    return pruning.run(_settings(db=db).db, older_than, dry_run)


def build(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR...]", help="By default a checkout's datasets/kernels."),
    ] = None,
    target: TargetOption = None,
    math: MathOption = None,
    only: OnlyOption = None,
    db: DatabaseOption = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Measure on the workers of this Dask scheduler."),
    ] = None,
) -> ExitCode:
    """Measure every shared recipe on every kernel, at several sizes. Resumes where it stopped."""
    from tuner.cli import building

    given = _settings(paths, db, target, math)
    return building.run(
        paths or (), only or (), given.db, given.math or "safe", scheduler, given.target
    )


def export(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR|FILE...]", help="By default this folder.")
    ] = None,
    target: Annotated[
        Target, typer.Option(help="cpu: C and a wheel. cuda, opencl: GPU kernels.")
    ] = Target.cpu,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The wheel's. By default FOLDER-tuned."),
    ] = None,
    version: Annotated[str, typer.Option(metavar="N.N", help="The wheel's.")] = "0.1.0",
    arch: Annotated[
        str | None, typer.Option(metavar="sm_90", help="For CUDA. By default sm_80.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the files.")] = Path("exported"),
    math: MathOption = None,
    only: OnlyOption = None,
    db: DatabaseOption = None,
) -> ExitCode:
    """Write the tuned functions as C source, and as a wheel that runs with NumPy alone.

    With a GPU target, write the kernels of each function that has an example, unmeasured. That
    needs no GPU.
    """
    from tuner.cli import exporting, exporting_kernels

    given = _settings(paths, db, target, math)
    options = exporting.Options(
        given.target, arch, out, given.math, given.db, given.exclude, name, version
    )
    command = exporting if target is Target.cpu else exporting_kernels
    code: ExitCode = command.run(paths or [Path()], only or (), options)
    return code


def merge(
    sources: Annotated[
        list[str], typer.Argument(metavar="PATH|URL...", help="The databases to add.")
    ],
    db: DatabaseOption = None,
) -> ExitCode:
    """Add other databases to yours. They stay as they are, and doing it again changes nothing."""
    if not all(sources):
        raise Stop("a source is empty: give a file's path or a URL")
    from tuner.db import location, merging

    db = _settings(db=db).db
    for name, counts in merging.merge(sources, db):
        changes = ", ".join(f"{table} {count}" for table, count in counts.items() if count)
        print(f"{name}: {changes or 'nothing new'}")
    print(f"Merged into {location.describe(location.resolve(db))}")
    return ExitCode.OK


def train(
    db: DatabaseOption = None,
    ship: Annotated[
        bool,
        typer.Option(
            "--ship", help="Write a checkout's weights and starter records from `tune build`'s."
        ),
    ] = False,
    starter_only: Annotated[
        bool, typer.Option("--starter-only", help="Train on the shipped records alone.")
    ] = False,
    epochs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Of each network.")] = None,
    folds: Annotated[
        int, typer.Option(min=0, metavar="N", help="For the held-out evaluation; 0 skips it.")
    ] = 5,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For weights and folds.")] = 0,
    optimizer: Annotated[
        Optimizer, typer.Option(help="With kfac, K-FAC preconditions Adam's gradients.")
    ] = Optimizer.ADAM,
) -> ExitCode:
    """Train the encoder on the database and the starter records. Later runs use the result."""
    from tuner.cli import training

    return training.run(
        _settings(db=db).db,
        ship,
        starter_only,
        seed=seed,
        epochs=epochs,
        folds=folds,
        optimizer=optimizer,
    )


_VERBS: dict[str, Callable[..., ExitCode]] = {
    verb.__name__: verb for verb in (build, doctor, export, merge, prune, report, show, train)
}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if words == ["--version"]:
        print(f"kindred-tuner {metadata.version('kindred-tuner')}")
        raise SystemExit(ExitCode.OK)
    name, command = "tune", cast(Callable[..., ExitCode], tune)
    if words[0] in _VERBS:
        name, command = f"tune {words[0]}", _VERBS[words.pop(0)]
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    layout = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app.command(context_settings=layout)(_exiting(command))
    app(words, prog_name=name)
    raise SystemExit(ExitCode.OK)


def _exiting(command: Callable[..., ExitCode]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: object) -> None:
        try:
            with warnings_as_messages():
                code = command(**options)
            sys.stdout.flush()
        except Stop as stop:
            say(f"error: {stop}")
            code = stop.code
        except project.SettingsError as error:
            say(f"error: {error}")
            code = ExitCode.USAGE
        except BrokenPipeError:
            # The reader, such as `head`, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            code = ExitCode.OK
        except (DatabaseError, DeviceError, CompilerMissing, OSError) as error:
            say(f"error: {error}")
            code = ExitCode.UNUSABLE
        except KeyboardInterrupt:
            say("Interrupted. What was measured is stored, and the next run starts from it.")
            code = ExitCode.INTERRUPTED
        raise typer.Exit(int(code))

    return run
