"""The commands and the decorator on a real PostgreSQL server."""

import os
import subprocess
import sys

import pytest

from tests.cli.builds import FEW, KERNELS, assert_dense, measurements
from tests.ports import refusing_port
from tuner.transforms import templates

JIT = """
import sys, tuner, small
a, out = small.example_damp__rows()
function = tuner.jit(db=sys.argv[1], strict=True)(small.damp__rows)
function(a, out)
assert (out == 50).all()
print(function.explain())
"""


def test_tuning_and_then_a_call_with_no_compiler(tune, write, postgres_url):
    write("small.py", KERNELS)
    run = tune("small.py", "--only", "damp__rows", "--trials", 1, "--db", postgres_url)
    assert run.code == 0
    call = subprocess.run(
        [sys.executable, "-W", "error", "-c", JIT, postgres_url],
        env=os.environ | {"PATH": ""},
        capture_output=True,
        text=True,
    )
    assert call.returncode == 0, call.stderr
    assert "recipes that tuning stored" in call.stdout
    assert "sesame" not in run.out + run.err + call.stdout


def test_building_and_merging(tune, write, postgres_url, monkeypatch):
    write("small.py", KERNELS)
    monkeypatch.setattr(templates, "TEMPLATES", FEW)
    runs = [
        tune("build", "small.py", "--only", "damp__rows", "--db", postgres_url),
        tune("merge", postgres_url, "--db", "copy.db"),
        tune("merge", "copy.db", "--db", postgres_url),
    ]
    assert [run.code for run in runs] == [0, 0, 0]
    assert_dense(postgres_url, cases=1)
    assert measurements("copy.db") == measurements(postgres_url)
    assert f"measurements {len(FEW)}" in runs[1].out
    assert "copy.db: nothing new" in runs[2].out
    assert all("tester:***@" in run.out and "sesame" not in run.out + run.err for run in runs)


@pytest.mark.parametrize("fault", ["password", "database", "port", "foreign"])
def test_an_unusable_server_is_named_without_its_password(
    fault, tune, write, postgres_server, postgres_url
):
    write("small.py", KERNELS)
    postgres_server.execute(postgres_url, "CREATE TABLE theirs (x integer)")
    with refusing_port() as port:
        url, message = {
            "password": (postgres_server.url("postgres", "shut/sesame"), "authentication failed"),
            "database": (postgres_server.url("absent"), "does not exist"),
            "port": (postgres_url.replace(f":{postgres_server.port}/", f":{port}/"), "refused"),
            "foreign": (postgres_url, "not a Kindred Tuner database"),
        }[fault]
        for words in (["small.py", "--db", url], ["build", ".", "--db", url], ["merge", url]):
            run = tune(*words)
            assert run.code == 3
            assert message in run.err
            assert "tester:***@" in run.err
            assert "sesame" not in run.out + run.err
