import pytest

from tuner.db.database import Database


@pytest.fixture
def location(tmp_path):
    return tmp_path / "it's a #folder? 100%" / "tuning.db"


@pytest.fixture
def database(location):
    with Database(location) as opened:
        yield opened
