import time
from concurrent.futures import ThreadPoolExecutor

from tuner.measure.turns import Turns


def test_several_prepare_at_once_and_one_times_alone():
    doing, seen = {}, []

    def work(name, activity):
        doing[name] = activity
        time.sleep(0.002)
        seen.append(list(doing.values()))
        del doing[name]

    def build(name):
        with Turns() as turns:
            for _ in range(10):
                work(name, "preparing")
                turns.give_way()
                work(name, "preparing")
                with turns.alone():
                    work(name, "timing")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(build, range(3)))
    assert [now for now in seen if "timing" in now] == [["timing"]] * 30
    assert any(len(now) > 1 for now in seen)
