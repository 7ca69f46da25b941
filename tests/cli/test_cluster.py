"""Builds on real `dask scheduler` and `dask worker` processes."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tests.cli.builds import CASES, FEW, KERNELS, TUNE, assert_dense, cells
from tests.ports import refusing_port
from tuner.cli import cluster as cluster_module
from tuner.db.database import Database
from tuner.runtime import host
from tuner.transforms import templates


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Dask:
    """Its processes run in a folder of their own, with a database that cannot be used."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.scheduler = self._start("scheduler", "--port", "0")

    @property
    def address(self):
        def read():
            with suppress(OSError, ValueError):
                return json.loads((self.folder / "scheduler.json").read_text())["address"]

        return until(read)

    def worker(self, *options, **environment):
        options = ("--nthreads", "1", "--local-directory", self.folder, *options)
        return self._start("worker", self.address, *options, **environment)

    def _start(self, *words, **environment):
        words += ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        words += ("--scheduler-file", "scheduler.json") if words[0] == "scheduler" else ()
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *words],
            cwd=self.folder,
            env=os.environ | {"TUNER_DB": "unusable://"} | environment,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def kill(self, process):
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def dask(tmp_path_factory):
    pytest.importorskip("distributed", reason="needs the extra `dask`")
    started = Dask(tmp_path_factory.mktemp("dask"))
    yield started
    for process in started.processes:
        started.kill(process)


@pytest.fixture(autouse=True)
def _few_templates(monkeypatch):
    monkeypatch.setattr(templates, "TEMPLATES", FEW)


STALLING = """
import os, pathlib, time

def _example(scale=1.0, variant: Literal["float32", "float64"] = "float64", make=example_damp):
    if "STALL" in os.environ and pathlib.Path(os.environ["STALL"], "now").exists():
        pathlib.Path(os.environ["STALL"], "stalled").touch()
        time.sleep(600)
    return make(scale, variant)

example_damp = _example
"""


def test_a_worker_killed_midway_changes_nothing_that_is_measured(dask, tune, write, tmp_path):
    write("kernels/small.py", KERNELS, STALLING)
    doomed = dask.worker("--no-nanny", STALL=str(tmp_path))
    dask.worker("--no-nanny")
    assert tune("build", "kernels", "--scheduler", dask.address, "--db", "calm.db").code == 0
    assert_dense("calm.db")

    command = [*TUNE, "build", "kernels", "--scheduler", dask.address, "--db", "rough.db"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as build:
        try:
            assert build.stderr.readline().startswith(f"[1/{CASES}]")
            (tmp_path / "now").touch()
            until((tmp_path / "stalled").exists)
            dask.kill(doomed)
            assert build.wait(300) == 0
        finally:
            build.kill()
    assert cells("rough.db") == cells("calm.db")


PACKAGE = """
import os
import numpy as np
from .sizes import COUNT

def double(x):
    x *= 2

def example_double():
    import lazy
    assert "OMP_NUM_THREADS" not in os.environ
    assert not __file__.startswith(os.environ["CLIENT"])
    return np.ones(COUNT + lazy.MORE)

def broken(x): ...
def example_broken(): return 1 // 0
"""


def test_a_worker_gets_the_files_and_is_the_machine_recorded(dask, tune, write, monkeypatch):
    write("project/__init__.py", "")
    write("project/sizes.py", "COUNT = 100")
    write("project/lazy.py", "MORE = 1")
    write("project/kernels.py", PACKAGE)
    dask.worker("--nanny", CLIENT=os.getcwd())
    real = host.machine_key()
    monkeypatch.setattr(host, "machine_key", lambda: "the client")
    run = tune("build", "project", "--scheduler", dask.address)
    assert run.code == 1
    assert "broken: project/kernels.py:16: example_broken() raised ZeroDivisionError" in run.err
    assert_dense(cases=1)
    with Database() as database:
        assert list(database.machines()) == [real]
    again = tune("build", "project", "--only", "double", "--scheduler", dask.address)
    assert again.out.startswith("0 new measurements")

    monkeypatch.setattr(cluster_module, "_version", lambda: "another")
    run = tune("build", "project", "--scheduler", dask.address)
    assert run.code == 3
    assert "has another version" in run.err


def test_a_build_waits_for_workers_and_ends_with_its_scheduler(dask, tune, write):
    write("small.py", KERNELS)
    command = [*TUNE, "build", "small.py", "--scheduler", dask.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as build:
        try:
            assert build.stderr.readline().startswith("Waiting for a worker")
            dask.kill(dask.scheduler)
            assert build.wait(120) == 3
        finally:
            build.kill()
        said = build.stderr.read()
    assert "lost the Dask scheduler" in said
    assert "Traceback" not in said


def test_a_scheduler_that_does_not_answer(tune, write, monkeypatch):
    pytest.importorskip("distributed", reason="needs the extra `dask`")
    write("small.py", KERNELS)
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with refusing_port() as port:
        run = tune("build", ".", "--scheduler", f"127.0.0.1:{port}")
    assert (run.code, run.err) == (3, f"error: no Dask scheduler answers at 127.0.0.1:{port}\n")


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port", "nonsense://127.0.0.1"])
def test_a_malformed_address(tune, write, address):
    pytest.importorskip("distributed", reason="needs the extra `dask`")
    write("small.py", KERNELS)
    run = tune("build", ".", "--scheduler", address)
    assert run.code == 2
    assert "like tcp://HOST:8786" in run.err


def test_a_missing_extra_is_named(tune, write, monkeypatch):
    write("small.py", KERNELS)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with refusing_port() as port:
        run = tune("build", ".", "--scheduler", f"127.0.0.1:{port}")
    assert run.code == 3
    assert "kindred-tuner[dask]" in run.err
