"""`tune doctor`, `tune prune`, settings and help."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cli.projects import HEAT, python
from tests.db.samples import embedding
from tuner.cli import commands
from tuner.db.database import Database
from tuner.measure.runner import Runner
from tuner.runtime import files

ROOT = Path(__file__).parents[2]


def verdicts(text):
    return {one["check"]: (one["status"], one["detail"]) for one in json.loads(text)}


def test_doctor_on_a_sound_machine_creates_no_database(tune):
    run = tune("doctor", "--json")
    found = verdicts(run.out)
    assert run.code == 0 and not os.path.exists(os.environ["TUNER_DB"])
    assert {found[name][0] for name in ("compiler", "OpenMP", "BLAS", "cores", "database")} == {
        "ok"
    }
    assert {"GPU (CUDA)", "GPU (OpenCL)"} < found.keys()


@pytest.mark.parametrize("compiler", ["no-such-cc", "false"])
def test_doctor_names_each_fault(compiler, tmp_path):
    (tmp_path / "notes").write_text("remember the milk")
    words = "-m", "tuner", "doctor", "--json", "--db", tmp_path / "notes"
    done = python(*words, TUNER_CC=compiler, OMP_NUM_THREADS=1)
    found = verdicts(done.stdout)
    assert done.returncode == 3
    assert found["compiler"][0] == found["database"][0] == "error"
    assert compiler in found["compiler"][1] and "notes" in found["database"][1]
    assert "using 1 of" in found["cores"][1] and "OMP_NUM_THREADS=1" in found["cores"][1]


def test_prune_removes_what_is_stale_and_no_more(tune, write, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / ".cache"))
    write("heat.py", HEAT)
    assert tune(".", "--trials", 2).code == 0
    with Database() as database:
        database.add(embedding(next(iter(database.cases())), "an older encoder"))
        counts = database.counts()
    libraries = set(tmp_path.rglob("*.so"))
    write("heat.py", "# A comment is no edit.\n", HEAT.replace("- 2 *", "- 3 *"))
    assert "edited" in tune("show", "diffuse").err
    assert "diffuse in heat.py: edited" in tune("prune", "--dry-run").out
    with Runner():
        assert "search is running" in tune("prune").err
    assert set(tmp_path.rglob("*.so")) == libraries
    assert tune("prune").code == 0
    assert set(tmp_path.rglob("*.so")) < libraries
    with Database() as database:
        assert [tuning.function for tuning in database.tunings()] == ["relax"]
        assert database.counts()["measurements"] == counts["measurements"]
        assert "an older encoder" not in database.encoders()
    script = "import subprocess, heat, tuner; subprocess.Popen = None\n"
    script += "f = tuner.jit(heat.relax); f(*heat.example_relax()); print(f.explain())"
    assert "tuning stored" in python("-c", script).stdout
    assert "1 tuning," in tune("prune", "--older-than", 0).out
    assert len(list(tmp_path.rglob("*.so"))) == 1, "the bridge"


def test_prune_removes_the_folders_of_killed_runs_only(tune, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with files.workspace() as used:
        left = used.with_name(used.name + "-left")
        left.mkdir()
        for folder in (used, left):
            os.utime(folder, (0, 0))
        assert "1 folder" in tune("prune").out
        assert used.exists() and not left.exists()


def test_settings_give_way_to_options(tune, write, tmp_path, monkeypatch):
    monkeypatch.delenv("TUNER_DB")
    settings = 'db = "team.db"\nmath = "exact"\ntrials = 1\nexclude = ["old", "**/draft_*.py"]\n'
    write("[p]/pyproject.toml", "[tool.tuner]\n", settings)
    write("[p]/src/heat.py", HEAT)
    for name in ("old/a.py", "src/draft_b.py"):
        write(f"[p]/{name}", "def example_broken(:")
    assert tune("[p]", "--only", "diffuse").code == 0
    assert tune("[p]/src", "--only", "diffuse", "--math", "fast", "--trials", 0).code == 0
    with Database(tmp_path / "[p]" / "team.db") as database:
        assert {(one.math, one.trials) for one in database.tunings()} == {("exact", 1), ("fast", 0)}
    write("pyproject.toml", "[tool.tuner]\ntrails = 3\n")
    run = tune("show")
    assert run.code == 2 and "pyproject.toml" in run.err and "trails" in run.err


@pytest.mark.parametrize("verb", ["", *commands._VERBS])
def test_each_option_is_in_the_help_and_the_manual(verb, tune):
    run = tune(*filter(None, [verb, "--help"]))
    options = {word.strip(",") for word in run.out.partition("Options:")[2].split()}
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert run.code == 0 and f"\n  {verb} " in tune("--help").out.replace("    ", "  ")
    assert not [one for one in options - {"--help"} if one.startswith("--") and one not in manual]


def test_piped_output_has_no_colour_and_a_closed_pipe_is_no_error(tuned_once):
    words = "-m", "tuner", "show", "--db", tuned_once / "t.db"
    assert "\x1b" not in python(*words, FORCE_COLOR=1, TERM="xterm-256color").stdout
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, *words, "diffuse"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_prune_spares_other_files_other_copies_and_old_tuned_code(
    tune, write, tmp_path, monkeypatch
):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / ".scratch"))
    theirs = [
        "code/.git/HEAD",
        "code/.env",
        "code/libmine.so",
        "kernels/mine.cu",
        "variants/a/b.json",
    ]
    for name in theirs:
        write(f".scratch/{name}", "mine")
    for name in ("a", "b"):
        write(f"{name}/heat.py", HEAT)
        assert tune(name, "--trials", 0).code == 0
    write("b/heat.py", HEAT.replace("- 2 *", "- 3 *"))
    for path in (tmp_path / ".scratch").rglob("*"):
        os.utime(path, (0, 0))
    assert "0 tunings" in tune("prune").out
    assert all((tmp_path / ".scratch" / name).exists() for name in theirs)
    assert "2 tuned functions" in tune("export", "a").err


def test_doctor_goes_on_after_a_bad_setting(tune, write):
    write("pyproject.toml", "[tool.tuner]\ntrails = 3\n")
    run = tune("doctor", "--json")
    found = verdicts(run.out)
    assert (run.code, found["settings"][0], found["compiler"][0]) == (3, "error", "ok")
