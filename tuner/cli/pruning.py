"""`tune prune`"""

from __future__ import annotations

import contextlib
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tuner.cli.terminal import ExitCode, say, shown
from tuner.db import location
from tuner.db.database import Database
from tuner.db.records import RemarkRecord, TuningRecord
from tuner.reports.accounts import Account
from tuner.reports.entries import printable
from tuner.reports.quantities import counted, size
from tuner.runtime import bridge, files, shelves, toolchain
from tuner.runtime.variants import Manifest
from tuner.search.neighbours import load_encoder

_DAY = 24 * 3600
_CACHED_DAYS = 30
_IN_PROGRESS_SECONDS = 600
"""A file that is not yet whole may belong to a compilation that is still going on."""


def run(db: location.Choice, older_than: float | None, dry_run: bool) -> ExitCode:
    verb, place = "Would remove" if dry_run else "Removed", location.resolve(db)
    gone: set[str] = set()
    if location.exists(place):
        with Database(place) as database:
            since = 0.0 if older_than is None else time.time() - older_than * _DAY
            what, gone = _prune_database(database, since, dry_run)
        print(f"{verb} from {database.name}: {what}")
    since = time.time() - _DAY * (_CACHED_DAYS if older_than is None else older_than)

    def is_stale(manifest: Manifest, is_old: bool) -> bool:
        """Tuned code is all that `tune export` has of what `--run` found, so age is no reason."""
        is_spare = is_old and (older_than is not None or not manifest.stamps)
        return is_spare or not gone.isdisjoint(f"{manifest.program} {s}" for s in manifest.stamps)

    with files.locked(files.folder(), alone=True) as is_free:
        if not is_free:
            say("A search is running, so the cache is left as it is.")
            return ExitCode.OK
        freed = [_removed(path, dry_run) for path in _spare_files(files.folder(), since, is_stale)]
    print(f"{verb} from {files.folder()}: {counted(len(freed), 'file')}, {size(sum(freed))}")
    if left := [_removed(path, dry_run) for path in files.abandoned_workspaces()]:
        print(f"{verb} {counted(len(left), 'folder')} that killed runs left: {size(sum(left))}")
    return ExitCode.OK


def _prune_database(database: Database, since: float, dry_run: bool) -> tuple[str, set[str]]:
    """What goes, in words, and the programs and stamps of the tunings. Measurements stay."""
    stale: list[TuningRecord | RemarkRecord] = []
    records: list[TuningRecord | RemarkRecord] = [*database.tunings(), *database.remarks()]
    for record in records:
        account = Account.from_json(record.account)
        if account and (account.is_edited() or account.when < since):
            stale.append(record)
            if isinstance(record, TuningRecord):
                why = "old" if account.when < since else "edited since"
                print(printable(f"{account.name} in {shown(account.path)}: {why}"))
    used = {one.version for one in map(load_encoder, (None, database.location)) if one}
    unused = {version: n for version, n in database.encoders().items() if version not in used}
    if (stale or unused) and not dry_run:
        database.remove(*stale)
        database.remove_embeddings(unused)
        database.compact()
    tunings = [record for record in stale if isinstance(record, TuningRecord)]
    embeddings = counted(sum(unused.values()), "embedding")
    words = f"{counted(len(tunings), 'tuning')}, and {embeddings} by encoders no longer in use"
    return words, {f"{tuning.program} {tuning.stamp}" for tuning in tunings}


def _spare_files(
    cache: Path, since: float, is_stale: Callable[[Manifest, bool], bool]
) -> Iterator[Path]:
    """Old variants and indexes, and compiled code that no variant needs: candidates, mostly."""

    def ours(folder: str, ending: str) -> list[Path]:
        """The cache may be a folder in which the user keeps other things."""
        named = (p for p in cache.glob(f"{folder}/*") if re.fullmatch(ending, p.name))
        return sorted(path for path in named if path.is_file())

    shelf, digest = "variants/" + "[0-9a-f]" * 32, "[0-9a-f]{32}"
    needed = {toolchain.library_path(bridge.source())}
    for path in ours(shelf, digest + r"\.json"):
        manifest = shelves.read(path)
        if manifest is None or is_stale(manifest, _predates(path, since)):
            yield path
        else:
            needed.add(toolchain.library_path(manifest.source))
    yield from (path for path in ours("code", digest + r"\.so") if path not in needed)
    begun = time.time() - _IN_PROGRESS_SECONDS
    for folder in (shelf, "code", "indexes", "kernels", "marks"):
        derived = ours(folder, digest + r"\.(refusal|safetensors|cubin|cu)")
        yield from (path for path in derived if _predates(path, since))
        yield from (path for path in ours(folder, files.PARTIAL + r"\w+") if _predates(path, begun))


def _predates(path: Path, moment: float) -> bool:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime < moment
    return False


def _removed(path: Path, dry_run: bool) -> int:
    """Its bytes. Another process may have removed it first."""
    with contextlib.suppress(FileNotFoundError):
        inside = path.rglob("*") if path.is_dir() else [path]
        total = sum(one.lstat().st_size for one in inside)
        if not dry_run:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return total
    return 0
