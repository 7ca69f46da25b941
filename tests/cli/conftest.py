from dataclasses import dataclass
from textwrap import dedent

import pytest

from tests.cli.projects import HEAT, python
from tuner.cli import main
from tuner.db import starter
from tuner.embeddings import encoder


@dataclass
class Run:
    code: int
    out: str
    err: str


@pytest.fixture
def tune(capfd, tmp_path, monkeypatch):
    """Runs the command in an empty folder, with the shipped files out of harm's way."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(starter, "PATH", tmp_path / "starter.json.gz")
    monkeypatch.setattr(encoder, "SHIPPED", tmp_path / "weights.safetensors")

    def run(*words):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, words)))
        return Run(exit.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, *parts):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(map(dedent, parts)))

    return write


@pytest.fixture(scope="session")
def tuned_once(tmp_path_factory):
    """A folder with `HEAT`, tuned with the shipped records into its own database and cache."""
    folder = tmp_path_factory.mktemp("tuned")
    (folder / "<b>heat&.py").write_text(HEAT)
    command = "-m", "tuner", ".", "--trials", 3, "--db", "t.db"
    done = python(*command, cwd=folder, TUNER_CACHE=folder / ".cache")
    assert done.returncode == 0, done.stderr
    return folder
