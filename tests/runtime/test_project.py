"""`[tool.tuner]` and logging, as a library call meets them."""

import logging
import runpy

import numpy as np
import pytest

import tuner
from tuner.runtime import project

MODULE = "def halve(x):\n    return x / 2\n"


def function_in(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.py").write_text(MODULE)
    return runpy.run_path(str(folder / "model.py"))["halve"]


def test_a_function_takes_its_own_projects_settings(tmp_path, monkeypatch):
    settings = '[tool.tuner] # caf\xe9\r\nmath = "exact"\r\ndb = "a b/team.db"\r\ntrials = 9\r\n'
    (tmp_path / "pyproject.toml").write_bytes(b"\xef\xbb\xbf" + settings.encode("latin-1"))
    halve = function_in(tmp_path / "src" / "inner")
    (tmp_path / "src" / "pyproject.toml").write_text('[project]\ndependencies = ["kindred-tuner"]')
    assert tuner.jit(halve).options.db is None, "$TUNER_DB comes first"
    monkeypatch.delenv("TUNER_DB")
    options = tuner.jit(halve).options
    assert (options.math, options.db, options.trials) == ("exact", f"{tmp_path}/a b/team.db", 0)
    options = tuner.jit(math="safe", db="mine.db")(halve).options
    assert (options.math, options.db) == ("safe", "mine.db")
    assert tuner.jit(function_in(tmp_path / ".venv" / "site-packages")).options.math == "safe"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('maths = "fast"', "has no setting 'maths'"),
        ('math = "quick"', "math must be"),
        ("math = []", "math must be"),
        ("trials = true", "trials must be a whole number"),
        ("budget = nan", "budget must be"),
        ('exclude = "old"', "a list of patterns"),
        ("db = ", "line 2"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(line, message, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f"[tool.tuner]\n{line}\n")
    with pytest.raises(project.SettingsError, match=f"pyproject.toml: .*{message}"):
        tuner.jit(function_in(tmp_path))


def test_the_library_logs_and_prints_nothing(caplog, capfd):
    with caplog.at_level(logging.DEBUG, "tuner"):
        tuner.compile(lambda x: np.cumsum(x * 1.25), np.ones(500), trials=1)
    said = [record.getMessage() for record in caplog.records if record.name.startswith("tuner.")]
    assert any("stored in" in line for line in said) and "compiled to C" in said[-1]
    assert capfd.readouterr() == ("", "")


def test_a_broken_file_without_our_table_is_not_ours_to_report(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["kindred-tuner"')
    assert tuner.jit(function_in(tmp_path)).options.math == "safe"
