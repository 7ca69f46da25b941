import os
from pathlib import Path

import pytest

from tuner.db import starter
from tuner.embeddings import encoder


@pytest.fixture(autouse=True)
def _nothing_shipped(tmp_path, monkeypatch):
    """What these tests expect must not depend on the shipped data."""
    monkeypatch.setattr(starter, "PATH", tmp_path / "starter.json.gz")
    monkeypatch.setattr(encoder, "SHIPPED", tmp_path / "weights.safetensors")


@pytest.fixture
def db():
    return Path(os.environ["TUNER_DB"])
