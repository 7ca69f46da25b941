"""Tuning for a device, exporting its kernels, and going without one."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import tuner
from tests.device import functions as f
from tests.support import assert_same, normal
from tuner import pipeline
from tuner.db.database import Database
from tuner.runtime import targets
from tuner.runtime.device import nvrtc
from tuner.search.choose import choose
from tuner.search.placement import placed
from tuner.search.tuning import tune

PROGRAM = """\
import numpy as np

def blur(u):
    return np.tanh(u[:-2] + u[1:-1] + u[2:])

def example_blur():
    return np.random.default_rng(0).random((700, 900))

def decay(x):
    for i in range(1, len(x)):
        x[i] += 0.5 * x[i - 1]

def example_decay():
    return np.ones(5000)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return tmp_path


def command(folder, *words, **environment):
    words = [sys.executable, "-m", "tuner", *words]
    return subprocess.run(
        words, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )


def test_tune_stores_kernels_under_their_device_and_keeps_a_serial_function_on_the_cpu(
    folder, opencl
):
    done = command(folder, ".", "--target", opencl, "--trials", "3", "--json")
    assert done.returncode == 0, done.stderr
    blur, decay = json.loads(done.stdout)["functions"]
    device = targets.device_of(opencl)
    assert (blur["device"], blur["trials"], blur["rejected"]) == (device.name, 3, {})
    assert 0 < blur["transfer_seconds"] < blur["tuned_seconds"]
    assert decay["target"] == "cpu" and "stays on the CPU: too little" in done.stderr
    with Database() as database:
        (tuning,) = [one for one in database.tunings() if one.function == "blur"]
    assert "__kernel" in tuning.source and tuning.machine != targets.key_of(None)
    assert tuning.target == blur["target"] == ("opencl" if device.is_gpu else "opencl-on-cpu")


def test_what_a_build_measured_is_transferred_on_that_kind_of_device_alone(folder, opencl):
    done = command(folder, "build", ".", "--only", "blur", "--target", opencl)
    assert done.returncode == 0, done.stderr

    def sharpen(u):
        return 3 * u[1:-1] - u[2:] * u[:-2]

    def neighbour(device):
        prepared = placed(pipeline.prepare(sharpen, (normal(600, 800),)), device).prepared
        return choose(prepared).choices[0].neighbour

    assert neighbour(targets.device_of(opencl)).startswith("blur:")
    assert neighbour(targets.typical("cuda", "sm_90")) is None
    assert (
        "already measured"
        in command(folder, "build", ".", "--only", "blur", "--target", opencl).stderr
    )


@pytest.mark.gpu
def test_the_search_goes_on_after_a_launch_fails(driver, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_REFUSED_THREADS", "128")
    outcome = tune(
        f.scale, (normal(50, 60), normal(50, 60)), trials=4, device=targets.device_of("cuda")
    )
    assert outcome.trials == 4 and outcome.failures == {"crashed": 1} and outcome.tuned_seconds


def test_a_function_with_short_loops_stays_on_the_cpu_until_they_are_long(opencl):
    compiled = tuner.jit(f.softmax, target=opencl)
    assert_same(compiled(normal(20, 30)), f.softmax(normal(20, 30)))
    assert "stays on the CPU: its parallel loops are too short" in compiled.explain()
    assert_same(compiled(normal(300, 400)), f.softmax(normal(300, 400)))
    assert "compiled to OpenCL" in compiled.explain()


def test_export_needs_no_device_and_says_that_nothing_was_measured(folder, compiler):
    done = command(folder, "export", "--target", "cuda", "--arch", "sm_90")
    assert done.returncode == 0 and "decay stays on the CPU" in done.stderr
    (path,) = (folder / "exported").iterdir()
    text = path.read_text()
    assert path.name == "blur.cu" and "UNMEASURED" in text and "blocks of 256 threads" in text
    assert nvrtc.build(text, "sm_90")[0].startswith(b"\x7fELF")
    assert bytes([32])[0] == 32, "NVRTC wrote its log into an object that Python shares"
    if shutil.which("nvcc"):
        subprocess.run(["nvcc", "-cubin", "-arch=sm_90", path.name], cwd=path.parent, check=True)
    refused = command(folder, "export", "--target", "cuda", "--arch", "*/ x")
    assert refused.returncode == 2 and "reads like sm_90" in refused.stderr


@pytest.mark.parametrize(
    ("target", "environment", "message"),
    [
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, ("no NVIDIA driver", "no CUDA device")),
        ("opencl", {"TUNER_DEVICE": "abacus"}, ("none of the devices", "no OpenCL device")),
    ],
)
def test_without_the_device_a_command_stops_and_a_call_warns(folder, target, environment, message):
    done = command(folder, ".", "--target", target, **environment)
    assert done.returncode == 3 and any(part in done.stderr for part in message)
    assert "Traceback" not in done.stderr
    script = (
        "import program, tuner; x = program.example_decay(); "
        f"tuner.jit(program.decay, target={target!r})(x); print(x[1])"
    )
    called = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert called.stdout == "1.5\n" and any(part in called.stderr for part in message)
