"""Affinity, quotas, thread limits and the choice of compiler."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from tuner.runtime import host, quotas, targets
from tuner.runtime.identity import digest

PROGRAM = """
import contextlib, json, os, subprocess, sys
if "--one-core" in sys.argv:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np, threadpoolctl, tuner
if "--no-compiler" in sys.argv:
    subprocess.Popen = None

def waves(x):
    return np.sin(x) * np.exp(-x)

x = np.linspace(0, 1, 2_000_000)
compiled = tuner.compile(waves, x, strict=True, trials=2 * ("--tune" in sys.argv))
before = len(os.listdir("/proc/self/task"))
with threadpoolctl.threadpool_limits(1) if "--limit" in sys.argv else contextlib.nullcontext():
    assert np.allclose(compiled(x), waves(x))
print(json.dumps([len(os.listdir("/proc/self/task")) - before, compiled.explain()]))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "main.py").write_text(PROGRAM)

    def run(*flags, **environment):
        usual = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        command = [sys.executable, tmp_path / "main.py", *flags]
        return json.loads(subprocess.check_output(command, env=usual | environment))

    return run


def test_no_more_threads_start_than_the_host_allows(run):
    assert run()[0] == quotas.cores() - 1
    assert run("--limit")[0] == run("--one-core")[0] == run(OMP_NUM_THREADS="1")[0] == 0


def test_a_tuning_serves_fewer_threads_with_no_compiler(run):
    run("--tune")
    for started, explanation in (
        run("--no-compiler", OMP_NUM_THREADS="1"),
        run("--no-compiler", "--one-core"),
    ):
        assert started == 0 and "tuning stored" in explanation


def test_which_thread_counts_tunings_serve(monkeypatch):
    machine = replace(host.machine(), threads=4)
    keys = {n: digest(replace(machine, threads=n)) for n in range(1, 9)}
    monkeypatch.setattr(host, "machine", lambda: machine)
    monkeypatch.setattr(host, "machine_key", lambda: keys[4])
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    for stored, used in (([8, 4, 2], 4), ([8, 6, 3], 6), ([1, 2], 2), ([1], None), ([], None)):
        assert targets.serving({keys[n] for n in stored} | {"other"}, None) == keys.get(used)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ("0::/named/by/the/host", {"cpu.max": "10000 100000"}, 1),
        (
            "4:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "400", "cpu/a/cpu.cfs_period_us": "100"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16),
        ("3:cpuset:/", {"cpu.max": "100 100"}, 16),
    ],
)
def test_a_containers_quota(membership, files, cores, tmp_path, monkeypatch):
    for name, text in {"self": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(quotas, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(quotas, "_GROUPS", tmp_path)
    monkeypatch.setattr(quotas, "affinity", lambda: 16)
    assert quotas.cores() == cores


@pytest.mark.parametrize(("value", "threads"), [("3,1", 3), ("99", 8), ("0", 8), ("many", 8)])
def test_omp_num_threads(value, threads, monkeypatch):
    monkeypatch.setattr(quotas, "cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert quotas.threads() == threads


def test_clang_gives_the_same_results(pytestconfig):
    if not shutil.which("clang"):
        pytest.skip("clang is not installed")
    chosen = "gray_scott or option_greeks or kmeans or minplus or split_step or lj_forces"
    command = [sys.executable, "-m", "pytest", "-q", "tests/test_programs.py", "-k", chosen]
    environment = os.environ | {"TUNER_CC": "clang"}
    done = subprocess.run(
        command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True
    )
    assert "6 passed" in done.stdout, done.stdout
