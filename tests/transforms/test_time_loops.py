"""Double buffering and time tiles, on the ways in which people write a time step."""

import numpy as np
import pytest

from tests.support import agree, normal
from tests.transforms.compiled import matches, normal_form
from tuner.transforms.steps import Fuse, TimeTile, Vectorise


def in_place(u, v, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] - u[1:-1, 2:] - v[1:-1, :-2])


def from_a_snapshot(u, v, steps):
    for t in range(steps):
        old = u.copy()
        v[1:-1] += 0.5 * u[2:]
        u[1:-1, 1:-1] = 0.3 * (old[:-2, 1:-1] - old[2:, 1:-1]) + v[1:-1, 1:-1]
        u[0], u[:, -1] = u[1], t
    return u


def copied_back(u, v, steps):
    new = v * 2
    for _ in range(steps):
        new[1:-1, 1:-1] = 0.4 * (u[:-2, 1:-1] + u[2:, 2:])
        new[-1] = new[-1] + 1
        u[:] = new
        u[0] += 1


def periodic(u, v, steps):
    for _ in range(steps):
        u += 0.1 * (np.roll(u, 2, 0) - np.roll(v, -1, 0))
        v += 0.1 * (np.roll(u, -1, 0) - np.roll(v, 1, 1))


def ghost_rows(u, v, steps):
    for _ in range(steps):
        u[0], u[-1] = u[-2], u[1]
        v[1:-1] = 0.5 * (u[:-2] - u[2:])
        u[1:-1] -= 0.5 * v[1:-1]


def leapfrog(u, v, steps):
    time, trace = 0.0, np.zeros(steps)
    for t in range(steps):
        new = 0.5 * (np.roll(u, 1, 0) + np.roll(u, -1, 0)) - v
        time += 0.25
        new[len(u) // 2, 1] += time
        v, u = u, new
        trace[t] = u[2, 0]
    return u, v, trace


def swapped(u, v, steps):
    for _ in range(steps):
        v[2:-2] = u[:-4] - 0.5 * u[3:-1] + 0.1 * v[2:-2]
        u, v = v, u
    return u


def plane(rows, steps):
    return normal(rows, 19), normal(rows, 19, seed=1), steps


SIZES = [(90, 11), (90, 4), (37, 9), (12, 5), (5, 3), (150, 1)]
STEPPERS = [in_place, from_a_snapshot, copied_back, periodic, ghost_rows, leapfrog, swapped]


@pytest.mark.parametrize("function", STEPPERS)
def test_time_tiles_keep_every_bit(function):
    step = TimeTile(4, 64)
    assert step in matches(function, plane, SIZES, (Fuse(), step, Vectorise("unit")))


def test_a_line_with_a_source_and_receivers():
    def wave(u, v, receivers, steps):
        traces = np.zeros((steps, len(receivers)))
        for t in range(steps):
            v[1:-1] = 0.5 * (u[2:] + u[:-2]) - v[1:-1]
            v[len(u) // 3] += (0.5 * t) ** 2
            v[0] = v[1]
            u, v = v, u
            traces[t] = u[receivers]
        return traces

    def line(n, steps):
        return normal(n), normal(n, seed=1), np.arange(20) * 37 % n, steps

    step = TimeTile(8, 200)
    assert step in matches(wave, line, [(900, 20), (333, 7), (40, 9)], (step, Vectorise("unit")))


def test_a_step_that_needs_the_whole_of_the_last_is_not_tiled():
    def scaled(u, v, steps):
        for _ in range(steps):
            v[1:-1] = u[2:] - u[:-2]
            u[:] = v / np.abs(v).max()

    def mirrored(u, v, steps):
        for _ in range(steps):
            v[:] = u[::-1] * 0.5
            u[1:] = v[:-1] + 1

    for function in (scaled, mirrored):
        taken = matches(function, lambda n, k: (normal(n), normal(n), k), [(90, 5)], (TimeTile(),))
        assert not taken


@pytest.mark.parametrize("function", [in_place, from_a_snapshot, copied_back, periodic])
def test_copies_become_swaps(function):
    assert "alias u_new" in normal_form(function, plane(30, 4))
    matches(function, plane, [(30, 4), (30, 3), (30, 0), (4, 1)])


def test_every_way_out_puts_the_array_back():
    def until(u, v, steps):
        count = 0
        while True:
            if count == steps:
                break
            u[1:-1] = 0.5 * (u[:-2] + u[2:]) + v[1:-1]
            count += 1
            if count == 7 - steps:
                return u[1, 1]
        return u[2, 2]

    assert "alias u_new" in normal_form(until, plane(30, 4))
    matches(until, plane, [(30, steps) for steps in range(7)])


def test_compressed_rows_are_not_steps_in_time():
    def scaled(starts, x, factors):
        for i in range(len(factors)):
            for p in range(starts[i], starts[i + 1]):
                x[p] *= factors[i]

    def rows(n):
        return np.arange(0, 5 * n + 1, 5), normal(5 * n), normal(n)

    assert not matches(scaled, rows, [(60,)], (TimeTile(),))


def test_a_failure_midway_leaves_the_arguments_as_numpy_does():
    def indexed(u, v, steps):
        for t in range(steps):
            u[1:-1] = 0.5 * (u[:-2] + u[2:])
            v[int(abs(u[0, 0])) + 10 * t] = 1

    agree(indexed, lambda: plane(25, 6), raises=IndexError, exact=True)


def test_two_copies_in_a_step_need_no_pointers():
    def twice(u, v, steps):
        for _ in range(steps):
            u[1:-1] = u[:-2] - u[2:]
            u[1:-1] = 0.1 * (u[:-2] + u[2:])

    matches(twice, plane, SIZES, (TimeTile(4, 64),))
    assert "pointer" not in normal_form(twice, plane(30, 4))
