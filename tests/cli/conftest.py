from dataclasses import dataclass
from textwrap import dedent

import pytest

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
