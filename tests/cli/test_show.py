import sys
from dataclasses import replace

import pytest

from tests.cli.projects import HEAT
from tests.db.samples import tuning
from tuner.db.database import Database


@pytest.fixture
def show(tune, tuned_once):
    return lambda *words: tune("show", *words, "--db", tuned_once / "t.db")


def test_a_function_with_its_lines_recipe_neighbours_and_code(show, tuned_once):
    with Database(tuned_once / "t.db") as database:
        (stored,) = database.tunings(function="diffuse")
    run = show("diffuse")
    told, _, code = run.out.partition("Generated code")
    assert run.code == 0 and stored.source.strip() in code
    assert "diffuse(float64[20000]): tuned" in told and "after 3 trials" in told
    for number in (5, 9, 10):
        assert f"{number} | {HEAT.splitlines()[number - 1]}" in told
    assert "recipe:" in told and "nearest:" in told and "Nothing stays in Python" in told
    assert all(entry.neighbour in told for entry in stored.plan if entry.neighbour)
    assert "\x1b" not in told and "\\x1b[2J" in told
    assert "tuner_kernel" not in show("diffuse", "--no-code").out


def test_what_stayed_in_python(show):
    told = show("relax", "--no-code").out
    assert "relax:19-20(float64[9000]): tuned" in told
    assert '21 | logging.debug("step %d", step)' in told and "library code" in told


def test_the_list_and_a_misspelt_name(show):
    rows = [line.split()[0] for line in show().out.splitlines()[2:]]
    assert rows == ["diffuse", "relax:19-20"]
    run = show("difuse")
    assert run.code == 2 and "is it diffuse?" in run.err


def test_with_no_database_none_is_made(tune, tmp_path):
    for verb in ("show", "report"):
        run = tune(verb, "--db", "absent.db")
        assert run.code == 2 and "nothing has been tuned" in run.err
    assert not list(tmp_path.iterdir())


def test_a_function_that_cannot_be_compiled_says_why(tune, write):
    write("a.py", "def f(x):\n    return hash(x[0]) + 1\ndef example_f():\n    return ([1.5],)\n")
    assert tune("a.py").code == 1
    told = tune("show", "f").out
    assert "all of it" in told and "2 | return hash(x[0]) + 1" in told and "`hash`" in told


def test_what_a_watched_command_left_in_python(tune, write):
    write("main.py", HEAT, "relax(*example_relax())\n")
    assert tune(".", "--run", f"{sys.executable} main.py", "--trials", 0).code == 0
    told = tune("show", "relax").out
    assert "relax:19-20" in told and "21 | logging.debug" in told


def test_a_tuning_from_elsewhere_with_no_account(tune):
    with Database() as database:
        database.add(replace(tuning(), function="odd\x1b]0;", account="{", original_seconds=1e300))
    for run in (tune("show"), tune("show", "odd\x1b]0;")):
        assert run.code == 0 and "another machine" in run.out and "\x1b" not in run.out
    assert "unreadable" in run.out
