"""Storing against recomputing, checkpoints, and the memory that a gradient really takes."""

import itertools
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.support import assert_same, normal
from tuner.gradients import planning
from tuner.transforms.reverse import choice
from tuner.transforms.reverse.choice import Choice, Problem, Value


def random_problem(rng):
    count, stages = rng.choice([(3, 3), (4, 2), (5, 1)])
    values = []
    for k in range(count):
        needs = frozenset(u for u in range(k) if rng.random() < 0.4)
        remaking = None if rng.random() < 0.15 else float(rng.randint(1, 30))
        keeping = float(rng.choice([0, 0, 5]))
        values.append(
            Value(rng.randint(1, 9), keeping, remaking, needs, last_use=k + rng.randint(0, 1))
        )
    demands = (frozenset(rng.sample(range(count), rng.randint(1, 2))) for _ in range(stages))
    there, back = ([rng.randint(0, 6) for _ in range(n)] for n in (count + 2, stages))
    return Problem(tuple(values), tuple(demands), tuple(there), tuple(back))


def subsets(items):
    return [
        frozenset(one) for n in range(len(items) + 1) for one in itertools.combinations(items, n)
    ]


def every_choice(problem, stage=0, at_hand=None):
    """By playing the stages, without the solver's constraints. Gives what is held and remade."""
    values, everything = problem.values, range(len(problem.values))
    if stage == len(problem.demands):
        yield (), ()
        return
    for held in subsets(sorted(everything if at_hand is None else at_hand)):
        wanted = choice.ancestors(problem, problem.demands[stage]) - held
        for remade in subsets([k for k in sorted(wanted) if values[k].remaking is not None]):
            have = held | remade
            if problem.demands[stage] <= have and all(values[k].needs <= have for k in remade):
                for later in every_choice(problem, stage + 1, have):
                    yield (held, *later[0]), (remade, *later[1])


def price(problem, chosen):
    kept = sum(problem.values[k].keeping for k in chosen.held[0])
    return kept + sum(problem.values[k].remaking for stage in chosen.remade for k in stage)


def test_the_solver_equals_brute_force():
    rng, bound = random.Random(0), 0
    for _ in range(30):
        problem = random_problem(rng)
        options = {
            (one := Choice(*pair)): choice.peak(problem, one) for pair in every_choice(problem)
        }
        least, prices = min(options.values()), set()
        assert choice.cheapest(problem, least - 1) is None
        assert choice.peak(problem, choice.smallest(problem)) == least
        for limit in (least, least + 2, least + 5, 1000):
            found = choice.cheapest(problem, limit)
            best = min(price(problem, one) for one, peak in options.items() if peak <= limit)
            assert options[found] <= limit and price(problem, found) == best
            prices.add(best)
        bound += len(prices) > 1
    assert bound >= 10


def layers(x):
    a = np.sin(x)
    b = np.sin(np.exp(a / a.std()))
    c = np.sin(np.exp(b / b.std()))
    d = np.sin(np.exp(c / c.std()) / 9)
    e = np.sin(np.exp(d - d.mean()))
    return (e * e).sum()


def pendulums(angle, steps):
    speed = np.zeros(len(angle))
    for _ in range(steps):
        speed[1:-1] += 0.01 * (angle[2:] - 2 * angle[1:-1] + angle[:-2] - np.sin(angle[1:-1]))
        angle += 0.01 * speed
    return np.sum(angle**2)


def smallest_limit(function, *args):
    with pytest.raises(tuner.MemoryLimitError, match="smallest possible limit is") as raised:
        tuner.grad(function, memory_limit=100)(*args)
    return raised.value.smallest


@pytest.mark.parametrize(("function", "rest"), [(layers, ()), (pendulums, (37,))])
def test_the_smallest_limit_is_named_and_is_enough(function, rest):
    args = normal(20_000), *rest
    free, least = tuner.grad(function), smallest_limit(function, *args)
    expected, tight = free(*args), tuner.grad(function, memory_limit=least)
    assert_same(tight(*args), expected, rtol=1e-8)
    assert tight.peak_bytes <= least < free.peak_bytes
    assert ("snapshot" if rest else "recomputed for the way back") in tight.explain()
    assert f"({tight.peak_bytes} bytes)" in tight.explain()
    with pytest.raises(tuner.MemoryLimitError):
        tuner.grad(function, memory_limit=least - 1)(*args)


def test_a_limit_holds_for_later_and_larger_calls():
    limited, free = tuner.grad(pendulums, memory_limit="400 kB"), tuner.grad(pendulums)
    for size, steps in ((1000, 10), (1000, 300), (3000, 301), (1000, 0)):
        assert_same(limited(normal(size), steps), free(normal(size), steps))
        assert limited.peak_bytes <= 400_000


def test_a_tape_that_would_not_fit_in_the_machine_is_checkpointed(monkeypatch, tmp_path):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    monkeypatch.setattr(planning, "_installed_bytes", lambda: 1_000_000)
    gradient = tuner.grad(pendulums)
    gradient(normal(1000), 200)
    assert "snapshots" in gradient.explain() and gradient.peak_bytes <= 500_000


def test_the_peak_is_that_of_the_latest_call():
    gradient = tuner.grad(pendulums)
    for size, steps in ((1000, 100), (1200, 300)):
        gradient(normal(size), steps)
        assert steps * size * 8 < gradient.peak_bytes < (steps + 20) * size * 8
        assert f"({gradient.peak_bytes} bytes)" in gradient.explain()


def test_a_chain_of_products_trades_memory_for_recomputation():
    def network(w, x):
        x = np.tanh(np.tanh(np.tanh(np.tanh(x @ w) @ w) @ w) @ w)
        return np.tanh(np.tanh(np.tanh(np.tanh(x @ w) @ w) @ w) @ w).sum()

    w, x = normal(50, 50) / 7, normal(4000, 50)
    limited = tuner.grad(network, memory_limit=6 * x.nbytes)
    assert_same(limited(w, x), tuner.grad(network)(w, x), rtol=1e-9)
    assert limited.peak_bytes <= 6 * x.nbytes and "recomputed for" in limited.explain()


def test_a_loop_of_unknown_length_keeps_to_the_limit():
    def settle(x):
        while np.abs(x).max() > 0.1:
            x = np.sin(x)
        return x.sum()

    x = normal(2000)
    limited = tuner.grad(settle, memory_limit=20 * x.nbytes)
    assert_same(limited(x), tuner.grad(settle)(x))
    assert "snapshots" in limited.explain() and limited.peak_bytes <= 20 * x.nbytes


MEASURING = """
import re, sys
from pathlib import Path
import numpy as np, tuner
from tests.gradients.test_memory import pendulums

def status(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

angle = np.linspace(0, 3, 50_000)
gradient = tuner.grad(pendulums, memory_limit=eval(sys.argv[1]))
gradient.prepare(angle, 1000)
Path("/proc/self/clear_refs").write_text("5")
before = status("VmRSS")
result = gradient(angle, 1000)
print(status("VmHWM") - before, result.sum())
"""


def test_a_thousand_steps_in_a_tenth_of_their_tape():
    def measured(limit):
        command, root = [sys.executable, "-c", MEASURING, str(limit)], Path(__file__).parents[2]
        return map(float, subprocess.check_output(command, cwd=root).split())

    whole, expected = measured(None)
    assert whole > 1000 * 49_000 * 8
    grown, total = measured(whole // 10)
    assert whole // 20 < grown <= whole // 10 and math.isclose(total, expected, rel_tol=1e-10)
