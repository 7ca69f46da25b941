"""Where the database is: a SQLite file, or a server's URL."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from tuner.db.errors import DatabaseError

Location: TypeAlias = Path | str
"""An absolute `Path` for a file; a `str` is always a server's URL."""

Choice: TypeAlias = str | os.PathLike[str] | None
"""What a user may pass as `db=`. A `Location` is one too, and resolves to itself."""

_URL = re.compile(r"(?P<kind>[a-z][a-z0-9]+)(\+\w+)?://(?P<rest>.*)", re.DOTALL)
_MISTYPED = re.compile(r"\s*(\w+:)?postgres(ql)?(\+\w+)?(:|//)|.*\bpassword\s*=", re.IGNORECASE)


def resolve(db: Choice = None) -> Location:
    """Take `db`, else $TUNER_DB, else tuning.db in the user's data folder. Creates nothing."""
    chosen = db or os.environ.get("TUNER_DB")
    if not chosen:
        import platformdirs

        return platformdirs.user_data_path("kindred-tuner", appauthor=False) / "tuning.db"
    if isinstance(chosen, str) and (url := _URL.fullmatch(chosen)):
        return _from_url(chosen, url["kind"], url["rest"])
    if _MISTYPED.match(os.fspath(chosen)):
        # As a file's name, a password would show in every message. So the text is not repeated.
        raise DatabaseError(
            "the database", "malformed URL; expected postgresql://USER@HOST:PORT/NAME"
        )
    return _from_path(chosen)


def exists(location: Location) -> bool:
    """False for a file that has yet to be created."""
    return not isinstance(location, Path) or os.path.exists(location)


def describe(location: Location) -> str:
    """Name a location for people, with any password hidden."""
    if isinstance(location, Path):
        return str(location)
    hidden = re.sub(r"(?is)([?&]\w*password=).*", r"\1***", location)
    return re.sub(r"(?s)(://[^:/]*:)(.*(?=@)|(?!\d*([/?]|$))[^/@\]]*(?=/|$))", r"\1***", hidden)


def _from_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path)).absolute()


def _from_url(url: str, kind: str, rest: str) -> Location:
    if kind == "postgresql":
        return url
    if kind == "postgres":
        return "postgresql" + url.removeprefix(kind)
    if kind == "sqlite" and re.fullmatch(r"/[^?]+", rest) and rest != "/:memory:":
        return _from_path(rest[1:])
    raise DatabaseError(
        describe(url), "unsupported URL; give a file's path, sqlite:///PATH or postgresql://..."
    )
