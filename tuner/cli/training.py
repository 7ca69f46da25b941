"""`tune train`"""

from __future__ import annotations

from tuner.cli import checkout
from tuner.cli.terminal import Bar, ExitCode, Stop, shown
from tuner.db import location, starter
from tuner.db.database import Database
from tuner.db.records import Origin, Records
from tuner.embeddings import encoder
from tuner.search.indexing import embed, embed_all, index_of
from tuner.search.neighbours import weights_path
from tuner.search.training import examples_of, outlines_of


def run(
    db: location.Choice,
    ship: bool,
    starter_only: bool,
    *,
    seed: int,
    epochs: int | None,
    folds: int,
    optimizer: str = "adam",
) -> ExitCode:
    if ship and checkout.kernels() is None:
        raise Stop("--ship rewrites the package's own files, so it works only in a checkout")
    place = location.resolve(db)
    if starter_only:
        sources = [starter.read(starter.PATH)]
    elif ship:
        # What users tune is theirs, and the held-out programs must stay out.
        sources = [starter.rounded(_stored(place, "build"))]
    else:
        sources = [starter.read(starter.PATH), _stored(place, None)]
    if not any(records.measurements for records in sources):
        raise Stop("there are no measurements to train on: `tune build` makes them")
    out = encoder.SHIPPED if ship else weights_path(place)

    from tuner.embeddings.training import EPOCHS, train
    from tuner.kfac import KFAC

    examples = [example for records in sources for example in examples_of(records)]
    with Bar() as bar:

        def show(done: int, total: int) -> None:
            bar.show("training", done / total, f"epoch {done} of {total}")

        try:
            report = train(
                examples,
                out,
                seed=seed,
                epochs=epochs or EPOCHS,
                folds=folds,
                outlines=outlines_of(sources),
                progress=show,
                preconditioner=(lambda *pair: KFAC(*pair).step) if optimizer == "kfac" else None,
            )
        except ValueError as error:
            raise Stop(str(error)) from error
        except OSError as error:
            raise Stop(f"{out}: cannot be written: {error.strerror}", ExitCode.UNUSABLE) from error
    print(report)
    print(f"wrote {shown(out)}")
    if ship:
        _ship(sources[0], encoder.Encoder.load(out))
    elif location.exists(place):
        _embed_again(place, encoder.Encoder.load(out))
    return ExitCode.OK


def _ship(records: Records, trained: encoder.Encoder) -> None:
    vectors = {one.case: one.vector.tolist() for one in embed(records.cases, trained)}
    starter.write(records, starter.PATH, trained.version, vectors)
    print(f"wrote {shown(starter.PATH)}")


def _embed_again(place: location.Location, trained: encoder.Encoder) -> None:
    with Database(place) as database, Bar() as bar:
        embed_all(database, trained, lambda done: bar.show("embedding", 1.0, f"{done} cases"))
        index_of(database, trained)


def _stored(place: location.Location, origin: Origin | None) -> Records:
    if not location.exists(place):
        return Records()
    with Database(place) as database:
        return database.records(origin)
