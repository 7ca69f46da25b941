import json
import os
import subprocess
import sys

import pytest

from tuner.db.database import Database

GOOD = """\
import numpy as np

def damp(x):
    for i in range(len(x)):
        x[i] = 0.5 * x[i] + 1.0

def example_damp():
    return (np.arange(2000.0),)
"""


def statuses(run):
    return [(one["function"], one["status"]) for one in json.loads(run.out)["functions"]]


def test_the_table_and_the_functions_without_an_example(tune, write):
    write("[red]/a.py", GOOD)
    write("[red]/b.py", "import numpy\nraise SystemExit\ndef spare(x):\n for i in x:\n  x[i] += 1")
    run = tune("[red]", "--trials", 2)
    assert run.code == 0
    assert "example_NAME" in run.out
    assert "[red]/b.py:3: spare" in run.out
    heading, _, row = run.out.splitlines()[-3:]
    assert heading.split() == "function original tuned speed-up trials recipe from".split()
    assert (row.split()[0], row.split()[5][-1], row.split()[6]) == ("damp", "x", "2")
    assert "\x1b" not in run.out + run.err


def test_json_is_alone_on_standard_output(tune, write):
    write("a.py", "import os\nprint('hello')\nos.write(1, b'native')\n", GOOD)
    run = tune("a.py", "--trials", 1, "--json")
    (result,) = json.loads(run.out)["functions"]
    assert (result["file"], result["status"], result["trials"]) == ("a.py", "tuned", 1)
    assert result["speedup"] == result["original_seconds"] / result["tuned_seconds"]
    assert "hello" in run.err
    assert "native" in run.err


BAD = {
    "misspelt": ("def smooth(x): ...\ndef example_smoth(): ...\n", "is it example_smooth?"),
    "syntax": ("def f(:\n", "bad.py:1: syntax error"),
    "import": ("import no_such_module\n" + GOOD, "bad.py:1: importing it raised ModuleNotFound"),
    "exit": ("import sys\nsys.exit(0)\n" + GOOD, "bad.py:2: importing it exits the program"),
    "example": (GOOD.replace("2000.0", "1 // 0"), "bad.py:8: example_damp() raised ZeroDivision"),
    "example exits": (GOOD.replace("return", "raise SystemExit #"), "example_damp() exits"),
    "arity": (GOOD.replace(",)", ", 1)"), "must return a tuple of arguments for damp"),
    "unsupported": (GOOD.replace("1.0", "hash(x[i])"), "bad.py:5: "),
    "raises": (GOOD.replace("len(x)", "len(x) + 1"), "the original raised IndexError"),
}


@pytest.mark.parametrize("kind", BAD)
def test_bad_input_takes_one_line_and_the_rest_is_tuned(tune, write, kind):
    source, message = BAD[kind]
    write("bad.py", source)
    write("good.py", GOOD)
    run = tune(".", "--trials", 0, "--json")
    complaint, success = run.err.splitlines()
    assert message in complaint
    assert kind != "unsupported" or "hint" in complaint
    assert (run.code, statuses(run)[-1]) == (1, ("damp", "tuned"))


def test_a_missing_folder(tune, write):
    run = tune("nowhere")
    assert (run.code, run.err) == (2, "error: nowhere: no such file or folder\n")
    write("good.py", GOOD)
    run = tune("nowhere", "good.py", "--trials", 0, "--json")
    assert (run.code, statuses(run)) == (1, [("damp", "tuned")])


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["empty"], 2, "nothing to tune"),
        (["a.py", "--only", "other"], 2, "--only other"),
        (["a.py", "--target", "abacus"], 2, "not one of"),
        (["a.py", "--trials", "-1"], 2, "--trials"),
        (["notes.txt"], 2, "not a Python file"),
        (["a.py", "--db", "notes.txt"], 3, "notes.txt"),
        (["train"], 2, "tune build"),
        (["build", "empty"], 2, "nothing to measure"),
    ],
)
def test_refusals(tune, write, words, code, message):
    write("a.py", GOOD)
    write("notes.txt", "remember the milk")
    write("empty/usage.py", "raise SystemExit\ndef example_usage(): pass\n")
    run = tune(*words)
    assert run.code == code
    assert message in run.err


def test_a_missing_compiler(write, tmp_path):
    write("a.py", GOOD)
    bare = {**os.environ, "PATH": str(tmp_path), "TUNER_CACHE": str(tmp_path / "cache")}
    bare.pop("CC", None)
    command = [sys.executable, "-m", "tuner", tmp_path / "a.py"]
    run = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert run.returncode == 3
    assert "install" in run.stderr.lower()
    assert len(run.stderr.splitlines()) <= 2


def test_files_as_people_arrange_them(tune, write):
    def using(statement):
        return statement + "\n" + GOOD.replace("0.5", "RATE")

    for name, rate in (("one", 0.5), ("two", 0.25)):
        write(f"build/{name}/db.py", f"RATE = {rate}\n")
        write(f"build/{name}/model.py", using(f"from db import RATE; assert RATE == {rate}"))
    write("build/package/__init__.py", "")
    write("build/package/settings.py", "RATE = 0.5\n")
    write("build/package/inner/__init__.py", "")
    write("build/package/inner/model.py", using("from ..settings import RATE"))
    write("build/loose/settings.py", "RATE = 0.5\n")
    write("build/loose/model.py", using("from .settings import RATE"))
    write("build/random.py", GOOD)
    write("build/env/pyvenv.cfg", "")
    for skipped in ("env", ".hidden"):
        write(f"build/{skipped}/model.py", "def broken(:")
    run = tune("./build", "--trials", 0, "--json")
    assert (run.code, statuses(run)) == (0, [("damp", "tuned")] * 5)
    assert "db" not in sys.modules


def test_a_decorated_function_keeps_its_mode_and_then_needs_no_compiler(tune, write):
    write("a.py", GOOD.replace("def damp", "import tuner\n@tuner.jit(math='exact')\ndef damp"))
    assert tune("a.py", "--trials", 1, "--math", "fast").code == 0
    with Database() as database:
        assert [tuning.math for tuning in database.tunings()] == ["exact"]
    script = """
import sys
started = []
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args))
import a
x, = a.example_damp()
a.damp(x)
print(x[2], started, [name for name in ("islpy", "faiss", "optuna") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2.0 [] []\n"
