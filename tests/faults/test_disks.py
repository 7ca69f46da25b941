"""Disks that are full or read-only, and databases that cannot be used."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.faults.killing import PROGRAM, reported, stored
from tuner.db.database import Database
from tuner.runtime import files

CALL = """
import sys, warnings
import numpy as np, tuner
from mixing import example_mix, mix
warnings.simplefilter("always")
ours, theirs = example_mix(), example_mix()
compiled = tuner.jit(mix, trials=int(sys.argv[1]))
compiled(*ours), mix(*theirs)
assert np.allclose(ours[1], theirs[1])
print(compiled.explain())
"""


@pytest.fixture
def python(tmp_path):
    """Runs as a user whom permissions bind, with files of at most `most_bytes`."""
    (tmp_path / "mixing.py").write_text(PROGRAM)
    (tmp_path / "call.py").write_text(CALL)
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if not shutil.which("prlimit") or (bound and not shutil.which("setpriv")):
        pytest.skip("util-linux is not installed")

    def run(*words, most_bytes="unlimited", **changes):
        environment = {k: str(v) for k, v in (os.environ | changes).items() if v is not None}
        command = [
            *bound,
            "prlimit",
            f"--fsize={most_bytes}",
            sys.executable,
            "-B",
            *map(str, words),
        ]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_a_read_only_home_folder(python, tmp_path):
    (tmp_path / "home").mkdir(0o555)
    unset = dict.fromkeys(["TUNER_DB", "TUNER_CACHE", "XDG_CACHE_HOME", "XDG_DATA_HOME"])
    homeless = {"HOME": tmp_path / "home", **unset}
    called = python("call.py", 0, **homeless)
    assert "compiled to C" in called.stdout and called.stderr.count("Warning") == 1
    refused = python("-m", "tuner", "mixing.py", **homeless)
    assert refused.returncode == 3 and "tuning.db" in refused.stderr and "--db" in refused.stderr
    assert python("-m", "tuner", ".", "--db", "k.db", "--trials", 1, **homeless).returncode == 0


def test_a_read_only_database_is_used_and_never_searched_for(python, tmp_path):
    db = tmp_path / "team" / "tuning.db"
    assert python("-m", "tuner", "mixing.py", "--db", db, "--trials", 1).returncode == 0
    before = db.read_bytes()
    for file_mode, folder_mode in ((0o444, 0o755), (0o644, 0o555)):
        db.chmod(file_mode), db.parent.chmod(folder_mode)
        refused = python("-m", "tuner", "mixing.py", "--db", db, "-v")
        assert refused.returncode == 3 and "read-only" in refused.stderr
        assert not reported(refused.stderr)
    called = python("call.py", 3, TUNER_DB=db)
    assert "tuning stored" in called.stdout and called.stderr.count("Warning") == 1
    assert "mix" in python("-m", "tuner", "show", "--db", db).stdout
    assert db.read_bytes() == before


def test_with_no_room_at_all_a_call_runs_as_written_and_the_command_says_why(python, tmp_path):
    Database().close()
    cold = {"TUNER_CACHE": tmp_path / "cache", "most_bytes": 2000}
    called = python("call.py", 0, **cold)
    assert called.returncode == 0 and "as written" in called.stdout and "room" in called.stderr
    refused = python("-m", "tuner", "mixing.py", **cold)
    assert refused.returncode == 3 and "room" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert "compiled to C" in python("call.py", 0, TUNER_CACHE=tmp_path / "cache").stdout


def test_a_database_that_fills_its_disk_keeps_what_it_had(python, tmp_path):
    command = "-m", "tuner", "mixing.py", "--db", "k.db", "-v", "--trials"
    assert python(*command, 1).returncode == 0
    with closing(sqlite3.connect(tmp_path / "k.db")) as connection, connection:
        connection.execute("INSERT INTO machines VALUES ('ballast', ?)", ["x" * 2_000_000])
    before, size = stored(tmp_path), (tmp_path / "k.db").stat().st_size
    full = python(*command, 100, most_bytes=size)
    assert full.returncode == 3 and "k.db" in full.stderr and "room" in full.stderr
    assert before.keys() | reported(full.stderr) <= stored(tmp_path).keys()
    assert python(*command, 1).returncode == 0


def test_with_a_full_cache_code_is_still_compiled(tmp_path, monkeypatch):
    def write(path, data, real=files.write):
        if path.is_relative_to(tmp_path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(path, data)

    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    monkeypatch.setattr(files, "write", write)
    with pytest.warns(UserWarning, match="No space left"):
        assert tuner.jit(lambda x: (x * 3).sum(), strict=True)(np.ones(9)) == 27


def _damaged(path):
    Database(path).close()
    content = path.read_bytes()
    path.write_bytes(content[:4096] + b"\xff" * (len(content) - 4096))


def _changed(statement, ours):
    def make(path):
        Database(path).close() if ours else None
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)

    return make


UNUSABLE = {
    "damaged": _damaged,
    "not a Kindred": _changed("CREATE TABLE pets (name)", ours=False),
    "newer": _changed("UPDATE tuner_version SET version_num = '9999'", ours=True),
}


@pytest.mark.parametrize("problem", UNUSABLE)
def test_an_unusable_database_warns_once_even_if_a_search_was_asked_for(problem):
    path = Path(os.environ["TUNER_DB"])
    UNUSABLE[problem](path)
    before = path.read_bytes()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for trials, dtype in ((2, float), (0, int), (2, complex)):
            compiled = tuner.jit(lambda x: (x + x).sum(), trials=trials, strict=True)
            assert compiled(np.ones(7, dtype)) == 14
    (warning,) = caught
    assert str(path) in str(warning.message) and problem in str(warning.message)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
