"""What a new process pays for a function that an earlier one has compiled."""

import json
import os
import subprocess
import sys

import pytest

from tuner.runtime import files, toolchain

PROGRAM = """
import json, subprocess, sys
import numpy as np
import tuner

if "--no-compiler" in sys.argv:
    subprocess.Popen = None

@tuner.jit(strict=True, trials=3 if "--tune" in sys.argv else 0)
def smooth(a):
    return (a[2:] + a[:-2]).sum()

total = smooth(np.ones(5002))
heavy = {"torch", "faiss", "optuna", "islpy", "sqlalchemy", "tuner.frontend"} & set(sys.modules)
print(json.dumps([total, sorted(heavy), smooth.explain()]))
"""


def run(folder, *flags):
    environment = os.environ | {"TUNER_CACHE": str(folder / "cache")}
    command = [sys.executable, str(folder / "main.py"), *flags]
    return json.loads(
        subprocess.run(command, env=environment, check=True, capture_output=True).stdout
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "main.py").write_text(PROGRAM)
    return tmp_path


def test_a_tuned_function_loads_nothing_heavy_and_starts_no_compiler(folder):
    assert "optuna" in run(folder, "--tune")[1]
    total, heavy, explanation = run(folder, "--no-compiler")
    assert (total, heavy) == (10_000, [])
    assert "tuning stored" in explanation


def test_a_first_call_needs_no_torch_and_truncated_files_are_rebuilt(folder):
    assert not {"torch", "optuna"} & set(run(folder)[1])
    for pattern in ("*.so", "*.json"):
        for path in (folder / "cache").rglob(pattern):
            path.write_bytes(path.read_bytes()[:-200])
        assert run(folder)[0] == 10_000


def test_a_folder_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    tmp_path.chmod(0o777)
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    with pytest.warns(UserWarning, match="other users"):
        assert files.folder() != tmp_path


def test_a_compile_error_is_one_line():
    with pytest.raises(toolchain.CompileError, match=r"failed: .*error.*nonsense") as raised:
        toolchain.build("nonsense x;")
    assert "\n" not in str(raised.value)


def test_a_compiler_that_takes_too_long_is_stopped(tmp_path, monkeypatch):
    slow = tmp_path / "slow-cc"
    slow.write_text(
        '#!/bin/sh\ncase "$*" in *code.so*) while :; do :; done;; esac\nexec gcc "$@"\n'
    )
    slow.chmod(0o755)
    monkeypatch.setenv("TUNER_CC", str(slow))
    with pytest.raises(toolchain.CompileError, match="slow-cc failed"):
        toolchain.build("int x;", seconds=1)
