import random
import signal
from collections import Counter

import pytest

from tests.faults.killing import kill_once, reported, start, stored
from tuner.db.database import Database
from tuner.search.ledger import NOISY_SPREAD


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_search_keeps_its_measurements_and_the_next_goes_on(how, code, tmp_path):
    rng = random.Random(how)
    kill_once(tmp_path, how, 0, rng.uniform(0.5, 1.5))
    for measurements in (1, 3):
        count, exit_code = kill_once(tmp_path, how, measurements, rng.uniform(0, 0.3))
        assert count >= measurements and exit_code == code
    before = stored(tmp_path)
    with start(tmp_path, 3) as process:
        log = process.stderr.read()
    assert process.returncode == 0, log
    settled = {m.recipe for m in before.values() if m.seconds and m.spread <= NOISY_SPREAD}
    after = stored(tmp_path)
    again = Counter(recipe in settled for recipe in {after[key].recipe for key in reported(log)})
    assert again[True] <= 1 <= again[False], "only the best so far is timed again"
    with Database(tmp_path / "k.db") as database:
        assert len(database.tunings()) == 1
