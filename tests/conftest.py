"""Keep tests away from the user's database and cache, and keep skips from hiding failures."""

import pytest

from tests import postgres


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """One cache for the run, and a database for fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNER_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TUNER_DB", str(tmp_path_factory.mktemp("db") / "tuning.db"))
        yield


@pytest.fixture(autouse=True)
def _private_database(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TUNER_DB", str(tmp_path_factory.mktemp("db") / "tuning.db"))


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.server() as started:
        yield started


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database on a real server."""
    return postgres_server.new_database()


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail any skipped test that is not marked gpu"
    )


def _refuse_skip(report, node):
    if not report.skipped or not node.config.getoption("--no-skips"):
        return report
    if node.get_closest_marker("gpu") is None and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason} (under --no-skips, only tests marked gpu may be skipped)"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector)
