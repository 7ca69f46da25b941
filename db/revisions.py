"""Which versions of the schema this release knows, without loading Alembic to ask."""

from collections.abc import Collection, Sequence

from tuner.db.errors import DatabaseError

VERSION_TABLE = "tuner_version"
REVISIONS = ("0001", "0002", "0003")
HEAD = REVISIONS[-1]

CHOOSE_ANOTHER = "choose another with --db or $TUNER_DB"


def recognise(name: str, tables: Collection[str], versions: Sequence[object]) -> str | None:
    """The revision of a database with these tables and version rows; None if it is empty."""
    if not tables:
        return None
    if VERSION_TABLE not in tables:
        raise foreign(name)
    if len(versions) != 1:
        raise damaged(name, "its version is missing")
    version = str(versions[0])
    if version not in REVISIONS:
        raise DatabaseError(
            name,
            f"written by a newer Kindred Tuner (schema {version!r}; this one reads up to "
            f"{HEAD!r}); upgrade, or {CHOOSE_ANOTHER}",
        )
    return version


def foreign(name: str) -> DatabaseError:
    return DatabaseError(name, f"not a Kindred Tuner database; {CHOOSE_ANOTHER}")


def damaged(name: str, detail: str) -> DatabaseError:
    return DatabaseError(name, f"damaged ({detail}); move it away, or {CHOOSE_ANOTHER}")
