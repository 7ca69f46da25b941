"""`tune train`"""

from __future__ import annotations

from pathlib import Path

from tuner.cli import checkout
from tuner.cli.terminal import Bar, ExitCode, Stop, shown
from tuner.db import location, starter
from tuner.db.database import Database
from tuner.db.records import Origin, Records
from tuner.embeddings import encoder
from tuner.search.neighbours import weights_path


def run(
    db: location.Choice,
    ship: bool,
    starter_only: bool,
    *,
    seed: int,
    epochs: int | None,
    folds: int,
) -> ExitCode:
    if ship and checkout.kernels() is None:
        raise Stop("--ship rewrites the package's own files, so it works only in a checkout")
    place = location.resolve(db)
    if starter_only:
        sources = [starter.read(starter.PATH)]
    elif ship:
        # What users tune is theirs, and the held-out programs must stay out.
        sources = [_stored(place, "build")]
    else:
        sources = [starter.read(starter.PATH), _stored(place, None)]
    if not any(records.measurements for records in sources):
        raise Stop("there are no measurements to train on: `tune build` makes them")
    out = encoder.SHIPPED if ship else weights_path(place)

    from tuner.search.training import train

    with Bar() as bar:

        def show(done: int, total: int) -> None:
            bar.show("training", done / total, f"epoch {done} of {total}")

        try:
            report = train(sources, out, seed=seed, epochs=epochs, folds=folds, progress=show)
        except ValueError as error:
            raise Stop(str(error)) from error
        except OSError as error:
            raise Stop(f"{out}: cannot be written: {error.strerror}", ExitCode.UNUSABLE) from error
    print(report)
    print(f"wrote {shown(out)}")
    if ship and not starter_only:
        starter.write(sources[0], starter.PATH)
        print(f"wrote {shown(starter.PATH)}")
    return ExitCode.OK


def _stored(place: location.Location, origin: Origin | None) -> Records:
    if isinstance(place, Path) and not place.exists():
        return Records()
    with Database(place) as database:
        return database.records(origin)
