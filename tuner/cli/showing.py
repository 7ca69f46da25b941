"""`tune show [NAME...]`"""

from __future__ import annotations

import difflib
import os
import sys
import textwrap
from collections.abc import Iterator, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from tuner.cli.terminal import ExitCode, Stop, console, say, shown
from tuner.db import location
from tuner.db.database import Database
from tuner.reports.entries import Entry, Section, Subject, is_called, printable, subjects_in
from tuner.reports.quantities import counted, duration


def run(names: Sequence[str], db: location.Choice, with_code: bool) -> ExitCode:
    subjects = found(names, db)
    if not names:
        _list(subjects)
    else:
        blocks = ("\n".join(_subject(subject, with_code)) for subject in subjects)
        print(printable("\n\n".join(blocks)))
    return ExitCode.OK


def found(names: Sequence[str], db: location.Choice) -> list[Subject]:
    """Ends the command unless each name has something to show. Creates no database."""
    place = location.resolve(db)
    nothing = f"nothing has been tuned in {location.describe(place)} (hint: run `tune DIR`)"
    if not location.exists(place):
        raise Stop(nothing)
    with Database(place) as database:
        subjects, edited = subjects_in(database, names)
        known = [s.name for s in subjects] + [e.account.name for s in subjects for e in s.entries]
        missing = [name for name in names if not any(is_called(one, name) for one in known)]
        if edited and (missing or not subjects):
            raise Stop(
                f"{', '.join(missing) or 'the source'}: edited since it was tuned; tune it again"
            )
        if missing:
            others = [subject.name for subject in subjects_in(database)[0]]
            close = difflib.get_close_matches(missing[0], others, 1)
            hint = f"is it {printable(close[0])}?" if close else "`tune show` lists what has"
            raise Stop(f"{missing[0]} has not been tuned in {database.name} ({hint})")
    if not subjects:
        raise Stop(nothing)
    if edited:
        say(f"Left out: {counted(edited, 'tuning')} of source that has since been edited.")
    return subjects


def _list(subjects: Sequence[Subject]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("function", "file", "arrays", "original", "tuned", "speed-up", "trials", ""):
        is_text = heading in ("function", "file", "arrays", "")
        table.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for subject in subjects:
        rows = [_row(entry, shown(subject.path)) for entry in subject.entries]
        stays = "stays as written" if subject.path.endswith(".c") else "stays in Python"
        for row in rows or [[subject.name, shown(subject.path), *["-"] * 5, stays]]:
            table.add_row(*(Text(printable(cell)) for cell in row))
    console(sys.stdout).print(table)


def _row(entry: Entry, file: str) -> list[str]:
    tuning = entry.tuning
    notes = ["the original runs" * (tuning.winner != "tuned"), entry.machine]
    return [
        *(
            entry.account.name,
            file,
            textwrap.shorten(entry.account.arguments, 44, placeholder=" ..."),
        ),
        *(duration(tuning.original_seconds), duration(tuning.tuned_seconds)),
        *(f"{entry.speedup:.1f}x" if entry.speedup else "-", str(tuning.trials)),
        "; ".join(filter(None, notes)),
    ]


def _subject(subject: Subject, with_code: bool) -> Iterator[str]:
    yield subject.name + (f" in {shown(subject.path)}" if subject.path else "")
    for entry in subject.entries:
        yield from _entry(entry)
    yield ""
    lines = list(subject.in_python())
    if subject.path.endswith(".c"):
        yield "As written: " + ("all but the nests above." if subject.entries else "all of it.")
    elif lines or any(":" in entry.account.name for entry in subject.entries):
        yield "In Python: " + ("all but the pieces above." if subject.entries else "all of it.")
    else:
        yield "Nothing stays in Python."
    for number, text, reason in lines:
        yield f"  {number:>4} | {text}"
        yield f"         {reason}"
    for entry in subject.entries if with_code else ():
        yield f"\nGenerated code of {entry.account.name} ({entry.account.arguments}):\n"
        yield entry.tuning.source.rstrip()


def _entry(entry: Entry) -> Iterator[str]:
    tuning, account = entry.tuning, entry.account
    where = f", on {entry.machine}" if entry.machine else ""
    yield f"\n{account.name}({account.arguments}): {entry.status}"
    if tuning.tuned_seconds is not None:
        before = duration(tuning.original_seconds) if tuning.original_seconds else "not timed"
        gain = f" ({entry.speedup:.1f}x)" if entry.speedup else ""
        yield (
            f"  {before} -> {duration(tuning.tuned_seconds)}{gain}, after "
            f"{counted(tuning.trials, 'trial')}; math={tuning.math}, target={tuning.target}{where}"
        )
    yield from [f"  {account.note}"] if account.note else []
    yield from [f"  library calls: {', '.join(account.library_calls)}"] * bool(
        account.library_calls
    )
    for section in entry.sections:
        yield from _section(section, account.path)


def _section(section: Section, path: str) -> Iterator[str]:
    seconds = section.part.seconds if section.part else 0
    yield f"\n  subgraph {section.number}" + (f", {duration(seconds)}" if seconds else "")
    for (file, number), text in section.lines:
        if file != path:
            path = file
            yield f"    in {os.path.basename(file)}:"
        yield f"    {number:>4} | {text}"
    for number, step in enumerate(section.steps):
        yield f"    {'' if number else 'recipe:':<12}{step}"
    yield f"    {'came from:':<12}{section.origin or 'no neighbour: a template, or the search'}"
    if section.neighbours:
        listed = ", ".join(f"{one.label} ({one.distance:.2f})" for one in section.neighbours)
        yield f"    {'nearest:':<12}{listed}"
