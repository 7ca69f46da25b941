"""Source as people save it."""

import json
import os
import sys

import pytest

from tests.cli.projects import python
from tuner.cli import discovery
from tuner.runtime import quotas

SOURCE = """\
import numpy as np

def {f}({x}, {rate}):
    "\xe9t\xe9 */ ??/"
    for {i} in range(len({x})):  # \xb5
        {x}[{i}] = {rate} * {x}[{i}] + len("\xe9\xe9") + \\
            1.0
    return {x}.sum()

def example_{f}():
    return np.ones(30_000), 0.5

if __name__ == "__main__":
    print({f}(*example_{f}()))
"""
USUAL = SOURCE.format(f="damp", x="x", rate="rate", i="i")
SAVED = {
    "crlf": USUAL.replace("\n", "\r\n").encode(),
    "cr": USUAL.replace("\n", "\r").encode(),
    "bom": USUAL.encode("utf-8-sig"),
    "latin": ("# -*- coding: latin-1 -*-\n" + USUAL).encode("latin-1"),
    "tabs": USUAL.replace("    ", "\t").replace("\ndef", "\n\f\ndef").rstrip().encode(),
    "w\xe4rme \u71b1": SOURCE.format(f="d\xe4mpfe", x="\u03c1", rate="\u03bb", i="\xb5").encode(),
    "keywords": SOURCE.format(f="double", x="register", rate="restrict", i="int").encode(),
    "db": USUAL.encode(),
    "transforms": USUAL.encode(),
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / 'it\'s a "folder" $HOME;%d'
    for name, content in SAVED.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.py").write_bytes(content)
    (folder / "loop").symlink_to(folder)
    (folder / "self.py").symlink_to("self.py")
    (folder / "twin.py").symlink_to("tabs.py")
    (folder / "env" / "lib").mkdir(parents=True)
    (folder / "env" / "pyvenv.cfg").touch()
    (folder / "env" / "lib" / "theirs.py").write_text("def example_broken(:")
    return folder


def test_they_are_tuned_shown_run_and_exported(folder, tune, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TUNER_CACHE", str(folder / ".cache"))
    run = tune(".", "--trials", 0, "--json")
    found = {one["file"]: one["status"] for one in json.loads(run.out)["functions"]}
    assert (run.code, found) == (0, {f"{name}.py": "tuned" for name in SAVED}), run.err
    assert "\u03c1[\xb5] = \u03bb *" in tune("show", "d\xe4mpfe").out
    assert "\\u03c1" in python("-m", "tuner", "show", "d\xe4mpfe", PYTHONIOENCODING="ascii").stdout
    for name in ("latin", "cr", "w\xe4rme \u71b1"):
        assert python("-m", "tuner", "run", f"{name}.py").stdout == "105000.0\n"
    run = tune("export")
    assert run.code == 0 and f"{len(SAVED)} tuned functions" in run.err


def test_they_are_watched(folder, tune, monkeypatch):
    monkeypatch.chdir(folder)
    command = " && ".join(f"{sys.executable} {name}.py" for name in ("bom", "latin", "db"))
    run = tune(".", "--run", command, "--trials", 0, "--json")
    assert [one["status"] for one in json.loads(run.out)["functions"]] == ["tuned"] * 3, run.err


def test_utf_16_is_refused_as_python_refuses_it(tune, tmp_path):
    (tmp_path / "wide.py").write_bytes(USUAL.encode("utf-16"))
    run = tune(".")
    assert run.code == 2 and "wide.py" in run.err


def test_a_file_name_that_is_no_text(tune, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.py")).write_text(USUAL)
    assert tune(".", "--trials", 0).code == 0
    assert "caf\\udce9.py" in tune("show", "damp").out


def test_many_files_are_shared_among_processes_and_found_in_order(tmp_path, monkeypatch):
    for number in range(450):
        text = USUAL if number % 100 == 0 else USUAL.replace("example_", "make_")
        (tmp_path / f"{number:03}.py").write_text(text + "(" * (number == 321))
    monkeypatch.setattr(quotas, "threads", lambda: 2)
    shared = discovery.discover([tmp_path])
    monkeypatch.setattr(quotas, "threads", lambda: 1)
    assert shared == discovery.discover([tmp_path])
    assert (len(shared.sources), len(shared.leads), len(shared.problems)) == (5, 444, 1)
