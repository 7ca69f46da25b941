"""The tuned functions of a database, put together for reading."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from tuner.db.database import Database
from tuner.db.records import TuningRecord
from tuner.reports.accounts import Account, Kin, Part
from tuner.reports.listings import Place
from tuner.runtime import host
from tuner.transforms import recipe as recipes

_UNPRINTABLE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""What could steer a terminal, turn the order of text, or fail to be encoded."""


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


@dataclass(frozen=True, slots=True)
class Section:
    """One subgraph of a tuning. `part` is missing if the tuning has no account."""

    number: int
    steps: tuple[str, ...]
    """Its recipe, in words."""
    origin: str | None
    part: Part | None
    lines: tuple[tuple[Place, str], ...]
    code: str

    @property
    def neighbours(self) -> tuple[Kin, ...]:
        return self.part.neighbours if self.part else ()


@dataclass(frozen=True)
class Entry:
    """One tuning. `machine` is empty if it was made on this one."""

    tuning: TuningRecord
    account: Account
    machine: str

    @property
    def status(self) -> str:
        if self.tuning.tuned_seconds is None:
            return "the original runs: the compiled code failed its check"
        return "tuned" if self.tuning.winner == "tuned" else "the original is faster, and runs"

    @property
    def speedup(self) -> float | None:
        original, tuned = self.tuning.original_seconds, self.tuning.tuned_seconds
        return original / tuned if original and tuned else None

    @cached_property
    def sections(self) -> list[Section]:
        texts = {
            (listing.path, number): text
            for listing in self.account.listings
            for number, text in listing.numbered()
        }
        blocks, parts = self.tuning.source.split("\n\n"), dict(enumerate(self.account.parts))
        sections = []
        for number, choice in enumerate(self.tuning.plan):
            part, own = parts.get(number), re.compile(rf"\bregion_{number}(_\w+)?\(")
            lines = tuple((at, texts[at]) for at in part.lines if at in texts) if part else ()
            # The last block is the entry point, and those that end in `_entry` only pass arguments.
            headed = ((block, block.partition("\n")[0]) for block in blocks[:-1])
            code = "\n\n".join(
                b for b, head in headed if own.search(head) and "_entry(" not in head
            )
            sections.append(
                Section(number, _words(choice.recipe), choice.neighbour, part, lines, code)
            )
        return sections


@dataclass(slots=True)
class Subject:
    """A function, with the tunings of it or of its pieces, and what stays in Python."""

    name: str
    path: str
    entries: list[Entry] = field(default_factory=list)
    remark: Account | None = None

    def in_python(self) -> Iterator[tuple[int, str, str]]:
        """Each line's number, text and reason."""
        if self.remark:
            texts = {k: text for one in self.remark.listings for k, text in one.numbered()}
            yield from ((k, texts.get(k, "").strip(), why) for k, why in self.remark.python)


def subjects_in(database: Database, names: Collection[str] = ()) -> tuple[list[Subject], int]:
    """The functions of these names, or all. Also how many tunings were of since-edited source."""
    machines = {key: one.description for key, one in database.machines().items()}
    found: dict[tuple[str, str], Subject] = {}
    edited = 0

    def subject(account: Account) -> Subject:
        name = account.name.partition(":")[0]
        return found.setdefault((name, account.path), Subject(name, account.path))

    for tuning in database.tunings():
        account = Account.from_json(tuning.account) or Account(str(tuning.function), "", 0, ())
        if not _is_among(account, names):
            continue
        if account.is_edited():
            edited += 1
        else:
            machine = _described(tuning.machine, machines.get(tuning.machine, ""))
            subject(account).entries.append(Entry(tuning, account, machine))
    remarks = filter(None, (Account.from_json(one.account) for one in database.remarks()))
    for account in sorted(remarks, key=lambda one: one.when):
        if account.python and _is_among(account, names) and not account.is_edited():
            subject(account).remark = account
    for one in found.values():
        one.entries.sort(key=lambda entry: (entry.machine, entry.account.name, -entry.account.when))
    return [found[key] for key in sorted(found)], edited


def every_entry(subjects: Iterable[Subject]) -> list[Entry]:
    return [entry for subject in subjects for entry in subject.entries]


def is_called(name: str, wanted: str) -> bool:
    """`step` also finds `Model.step`, and its piece `Model.step:4-9`."""
    function = name.partition(":")[0]
    return wanted in (name, function, function.rpartition(".")[2])


def _is_among(account: Account, names: Collection[str]) -> bool:
    return not names or any(is_called(account.name, name) for name in names)


def _words(text: str) -> tuple[str, ...]:
    try:
        return tuple(step.describe() for step in recipes.from_json(text)) or ("plain loops",)
    except ValueError:
        return ("unreadable, so this tuning is not used",)


def _described(key: str, description: str) -> str:
    if key == host.machine_key():
        return ""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        machine = json.loads(description)
        device = f", {machine['device']['name']}" if machine["device"] else ""
        return f"{machine['name']}, {machine['threads']} threads{device}"
    return "another machine"
