"""The report, as a browser shows it."""

import os
import shutil
from dataclasses import replace

import pytest

from tests.cli.projects import python
from tests.db.samples import tuning
from tuner.db.database import Database
from tuner.db.records import PlanEntry
from tuner.reports import charts

NAME = '"><img src=x onerror="document.title=1">\ud7ff{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def page(tuned_once, tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("Chromium and its driver are not installed")
    folder = tmp_path_factory.mktemp("report")
    shutil.copy(tuned_once / "t.db", folder)
    with Database(folder / "t.db") as database:
        plan = (PlanEntry("nest", NAME, NAME),)
        database.add(replace(tuning(), function=NAME, source=NAME, math=NAME, plan=plan))
    done = python("-m", "tuner", "report", "--db", "t.db", "-o", "a b/r.html", cwd=folder)
    assert (done.returncode, done.stdout, done.stderr) == (0, "a b/r.html\n", "")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    quiet = ("background-networking", "component-update", "sync", "gpu", "quic", "dev-shm-usage")
    for flag in ("headless", "no-first-run", *(f"disable-{what}" for what in quiet)):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_window_size(1300, 900)
        opened.get((folder / "a b" / "r.html").as_uri())
        yield opened


def every(page, selector):
    return page.find_elements("css selector", selector)


def test_it_stands_alone_and_users_text_stays_text(page):
    assert page.title == "Kindred Tuner report"
    assert not every(page, "script, img, iframe, h2 b")
    assert not page.execute_script("return performance.getEntriesByType('resource')")
    assert not page.get_log("browser")
    text = every(page, "body")[0].text
    assert NAME in text and "<b>heat&.py" in text
    assert '</pre><script>document.title = "ran"</script> &amp;' in text


def test_the_speed_ups_are_the_stored_ones(page, tuned_once):
    with Database(tuned_once / "t.db") as database:
        (stored,) = database.tunings(function="diffuse")
    (row,) = (row.text for row in every(page, "#speed-ups tr") if "diffuse" in row.text)
    assert row.endswith(f" 3 {stored.original_seconds / stored.tuned_seconds:.1f}x")


def test_the_charts_show_this_machines_functions(page):
    for name in ("roofline", "atlas"):
        frame = every(page, f"svg.{name}")[0].rect
        dots = every(page, f"svg.{name} .own")
        assert {dot.text.split()[-1] for dot in dots} == {"2", "3"}
        for dot in dots:
            assert 0 < dot.rect["x"] - frame["x"] < frame["width"]
            assert 0 < dot.rect["y"] - frame["y"] < frame["height"]
    assert "GFLOP/s" in every(page, "svg.roofline")[0].text
    assert len(every(page, "svg.atlas .known")) > 400 and every(page, "svg.atlas .link")
    assert len(every(page, "svg.progress .search")) == 1, "the other had nothing to try"


def test_source_stands_beside_its_code_and_nothing_spills(page):
    source, code = every(page, "pre.source")[-1], every(page, "pre.generated")[-1]
    assert "0.5 * (u[i] + u[i - 1])" in source.text and "region_0" in code.text
    assert source.rect["y"] == code.rect["y"] and source.rect["x"] < code.rect["x"]
    spilling = "return document.documentElement.scrollWidth > innerWidth"
    assert not page.execute_script(spilling)
    page.set_window_size(500, 900)
    assert not page.execute_script(spilling)
    page.set_window_size(1300, 900)


def test_an_axis_has_round_ticks_in_their_places():
    axis = charts.Axis(0.8, 120, 0, 300)
    assert axis.ticks() == [1, 2, 5, 10, 20, 50, 100]
    assert axis.at(100) - axis.at(10) == pytest.approx(axis.at(10) - axis.at(1), abs=0.2)
    assert charts.Axis(0, 23, 0, 300, is_logarithmic=False).ticks() == [0, 5, 10, 15, 20]
