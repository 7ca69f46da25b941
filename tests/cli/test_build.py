import json
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.cli.builds import CASES, FEW, KERNELS, TUNE, assert_dense, measurements
from tests.db.samples import embedding
from tuner.cli.calls import SCALES, Call, in_rounds
from tuner.cli.discovery import Source
from tuner.db.database import Database
from tuner.embeddings.graph import Graph
from tuner.runtime import host
from tuner.transforms import templates


@pytest.fixture(autouse=True)
def _corpus(write, monkeypatch):
    write("kernels/small.py", KERNELS)
    monkeypatch.setattr(templates, "TEMPLATES", FEW)


def test_every_variant_is_measured_at_every_scale_under_one_family(tune):
    run = tune("build", "kernels")
    assert run.code == 0
    assert "damp (float32, scale 1/512)" in run.err
    assert "left" in run.err
    assert_dense()
    assert all(one.repeats >= 2 for one in measurements())
    assert any(one.spread for one in measurements())
    with Database() as database:
        assert {case.family for case in database.cases().values()} == {"damp"}
        (machine,) = database.machines().values()
    assert json.loads(machine.description)["name"] == host.machine().name


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_build_resumes_and_keeps_what_it_reported(tune, how, code):
    with subprocess.Popen([*TUNE, "build", "kernels"], stderr=subprocess.PIPE, text=True) as build:
        assert build.stderr.readline().startswith(f"[1/{CASES}]")
        build.send_signal(how)
        # The pipe closes only when the measuring processes have gone too.
        assert "Traceback" not in build.stderr.read()
    assert build.returncode == code
    before = measurements()
    assert len(FEW) <= len(before) < CASES * len(FEW)
    assert tune("build", "kernels").code == 0
    assert set(before) < set(measurements())
    assert_dense()


def test_a_new_template_adds_only_its_own_measurements(tune, monkeypatch):
    monkeypatch.setattr(templates, "TEMPLATES", FEW[:-1])
    tune("build", "kernels", "--only", "damp__rows")
    before = measurements()
    monkeypatch.setattr(templates, "TEMPLATES", FEW)
    assert tune("build", "kernels", "--only", "damp__rows").out.startswith("1 new measurements")
    assert set(before) < set(measurements())
    assert_dense(cases=1)


def test_old_graphs_are_refreshed_with_no_compiler_to_time_anything(tune, monkeypatch, tmp_path):
    tune("build", "kernels", "--only", "damp__rows")
    before = measurements()
    with Database() as database:
        (case,) = database.cases().values()
        database.replace_graphs({case.key: json.dumps(json.loads(case.graph) | {"version": -1})})
        database.add(embedding(case.key))
    monkeypatch.setenv("TUNER_CC", "no-such-compiler")
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "empty"))
    run = tune("build", "kernels", "--only", "damp__rows")
    assert (run.code, run.out.splitlines()[1]) == (0, "1 stored graphs refreshed")
    assert measurements() == before
    with Database() as database:
        assert Graph.from_json(database.cases()[case.key].graph).key == case.key
        assert database.embeddings("v1") == {}
    run = tune("build", "kernels")
    assert run.code == 3
    assert "no-such-compiler" in run.err


def test_bad_kernels_are_named_and_the_others_measured(tune, write):
    write(
        "kernels/bad.py",
        """
        import os
        import numpy as np

        def vague(x): return x + 1
        def example_vague(variant="a"): return np.ones(3)

        def fatal(x): return x + 1
        def example_fatal(): os._exit(7)
        """,
    )
    run = tune("build", "kernels", "--only", "vague", "--only", "fatal", "--only", "damp__rows")
    assert run.code == 1
    assert "example_vague() must list its variants" in run.err
    assert "fatal: the process that ran it ended (exit code 7)" in run.err
    assert_dense(cases=1)


def test_rounds_cover_families_and_scales_evenly():
    files = [Source(Path(f"{k}.py"), Path(), (), 0) for k in range(2)]
    names = ["a", "a__wide", "b", "c", "d", "e", "f"]
    calls = [
        Call(files[name > "c"], name, variant, scale)
        for name in names
        for variant in (["even", "skewed"] if name == "b" else [None])
        for scale in SCALES
    ]
    ordered = in_rounds(calls)
    assert Counter(ordered) == Counter(calls)
    for start in (0, 6, 12):
        one = ordered[start : start + 6]
        assert [call.family for call in one] == list("adbecf")
        assert Counter(call.scale for call in one) == dict.fromkeys(SCALES, 2)
