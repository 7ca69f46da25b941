"""The command line's grammar. Each command imports what it needs, so that help comes at once."""

import functools
import sys
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn, cast

import typer

from tuner.cli.terminal import ExitCode, Stop, say
from tuner.db import DatabaseError
from tuner.runtime.device.errors import DeviceError


class MathMode(StrEnum):
    exact = "exact"
    safe = "safe"
    fast = "fast"


class Target(StrEnum):
    cpu = "cpu"
    cuda = "cuda"
    opencl = "opencl"


TargetOption = Annotated[Target, typer.Option(help="What to generate code for.")]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="PATH|URL",
        help="The database. By default $TUNER_DB, else tuning.db in your data folder.",
    ),
]
MathOption = Annotated[MathMode, typer.Option(help="What may change in floating point.")]
OnlyOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this function. May be repeated.")
]


def tune(
    paths: Annotated[list[Path], typer.Argument(metavar="DIR|FILE", show_default=False)],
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
    target: TargetOption = Target.cpu,
    math: MathOption = MathMode.safe,
    only: OnlyOption = None,
    db: DatabaseOption = None,
    json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> ExitCode:
    """Tune each function f that has an example_f() returning its arguments, or use --run.

    Other commands: `tune run script.py` runs an unedited program on its tuned code, `tune build`
    measures kernels for the database, `tune train` trains the encoder on them, `tune merge` joins
    databases, and `tune export` writes GPU kernels. Write a folder with such a name as ./build.
    """
    from tuner.cli import tuning

    options = tuning.Options(db, math.value, trials, budget, target.value)
    return tuning.run(paths, only or (), options, json, run)


def build(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR...]", help="By default a checkout's datasets/kernels."),
    ] = None,
    target: TargetOption = Target.cpu,
    math: MathOption = MathMode.safe,
    only: OnlyOption = None,
    db: DatabaseOption = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Measure on the workers of this Dask scheduler."),
    ] = None,
) -> ExitCode:
    """Measure every shared recipe on every kernel, at several sizes. Resumes where it stopped."""
    from tuner.cli import building

    return building.run(paths or (), only or (), db, math.value, scheduler, target.value)


def export(
    target: TargetOption,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR|FILE...]", help="By default this folder.")
    ] = None,
    arch: Annotated[
        str | None, typer.Option(metavar="sm_90", help="For CUDA. By default sm_80.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the files.")] = Path("exported"),
    math: MathOption = MathMode.safe,
    only: OnlyOption = None,
    db: DatabaseOption = None,
) -> ExitCode:
    """Write the GPU kernels of each function that has an example, unmeasured. Needs no GPU."""
    from tuner.cli import exporting

    options = exporting.Options(target.value, arch, out, math.value, db)
    return exporting.run(paths or [Path()], only or (), options)


def merge(
    sources: Annotated[list[str], typer.Argument(metavar="PATH|URL...", show_default=False)],
    db: DatabaseOption = None,
) -> ExitCode:
    """Add other databases to yours. They stay as they are, and doing it again changes nothing."""
    if not all(sources):
        raise Stop("a source is empty: give a file's path or a URL")
    from tuner.db import location, merging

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
    epochs: Annotated[int | None, typer.Option(min=1, metavar="N")] = None,
    folds: Annotated[
        int, typer.Option(min=0, metavar="N", help="For the held-out evaluation; 0 skips it.")
    ] = 5,
    seed: Annotated[int, typer.Option(min=0, metavar="N")] = 0,
) -> ExitCode:
    """Train the encoder on the database and the starter records. Later runs use the result."""
    from tuner.cli import training

    return training.run(db, ship, starter_only, seed=seed, epochs=epochs, folds=folds)


_VERBS: dict[str, Callable[..., ExitCode]] = {
    "build": build,
    "export": export,
    "merge": merge,
    "train": train,
}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    name, command = "tune", cast(Callable[..., ExitCode], tune)
    if words[0] in _VERBS:
        name, command = f"tune {words[0]}", _VERBS[words.pop(0)]
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(_exiting(command))
    app(words, prog_name=name)
    raise SystemExit(ExitCode.OK)


def _exiting(command: Callable[..., ExitCode]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: object) -> None:
        try:
            code = command(**options)
        except Stop as stop:
            say(f"error: {stop}")
            code = stop.code
        except (DatabaseError, DeviceError) as error:
            say(f"error: {error}")
            code = ExitCode.UNUSABLE
        except KeyboardInterrupt:
            say("Interrupted. What was measured is stored, and the next run starts from it.")
            code = ExitCode.INTERRUPTED
        raise typer.Exit(int(code))

    return run
