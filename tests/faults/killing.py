"""Kills `tune` at a random moment, and checks what it left. `scripts/kills.py` does it often."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from tuner.db.database import Database

PROGRAM = """\
import numpy as np

def mix(a, b):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])

def example_mix():
    return np.random.default_rng(0).random((90, 90)), np.zeros((90, 90))
"""


def start(folder, trials):
    (folder / "mixing.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tuner", "mixing.py", "--db", "k.db", "-v", "--trials", trials]
    return subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | {"KILLED_IN": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def reported(log):
    return set(re.findall(r"stored as ([0-9a-f]{32})", log))


def stored(folder):
    if not (folder / "k.db").exists():
        return {}
    with Database(folder / "k.db") as database:
        found = {one.key: one for one in database.measurements()}
    with closing(sqlite3.connect(folder / "k.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return found


def survivors(folder):
    """The processes that the command started, once a compiler has had time to finish."""
    mark, deadline = f"KILLED_IN={folder}\0".encode(), time.monotonic() + 30
    while True:
        alive = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    alive.append((process / "cmdline").read_text())
        if not alive or time.monotonic() > deadline:
            return alive
        time.sleep(0.05)


def kill_once(folder, how, measurements, delay, trials=1000):
    """Strikes `delay` seconds after so many were reported. Gives their number and the exit code."""
    before, log = stored(folder), ""
    with start(folder, trials) as process:
        while len(reported(log)) < measurements and (line := process.stderr.readline()):
            log += line
        time.sleep(delay)
        # Ctrl-C reaches the whole foreground group, compilers included.
        with suppress(ProcessLookupError):
            (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
        log += process.stderr.read()
    assert not survivors(folder)
    after = stored(folder)
    assert before.keys() | reported(log) <= after.keys(), "a finished measurement was lost"
    assert all(one.status in ("ok", "timeout") for one in after.values()), "the kill was stored"
    # Until Python has started and imported the command, Ctrl-C is Python's to report.
    assert not re.search(r"tuner/cli/__init__.py., line \d+, in main", log), log
    return len(reported(log)), process.returncode
