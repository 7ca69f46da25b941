"""Recover the wave speed along a rod from what a few sensors record."""

import numpy as np
from scipy.optimize import minimize

import tuner

POINTS, STEPS = 200, 900
SENSORS = np.arange(4, POINTS, 12)


def record(speed, pulse):
    """The displacement at the sensors, at each step. Speeds are in cells for each step."""
    now, before = np.zeros(len(speed)), np.zeros(len(speed))
    traces = np.empty((len(pulse), len(SENSORS)))
    for t in range(len(pulse)):
        bend = now[2:] - 2 * now[1:-1] + now[:-2]
        before[1:-1] = 2 * now[1:-1] - before[1:-1] + speed[1:-1] ** 2 * bend
        before[10] += pulse[t]
        now, before = before, now
        traces[t] = now[SENSORS]
    return traces


def misfit(speed, pulse, observed):
    return np.sum((record(speed, pulse) - observed) ** 2) + 20 * np.sum(np.diff(speed) ** 2)


def true_speed():
    return 0.6 + 0.06 * np.exp(-(((np.arange(POINTS) - 110) / 18) ** 2))


def example_misfit():
    time = (np.arange(STEPS) - 60) / 20
    pulse = 0.05 * (1 - 2 * time**2) * np.exp(-(time**2))
    return np.full(POINTS, 0.6), pulse, record(true_speed(), pulse)


def fit():
    guess, *known = example_misfit()
    objective = tuner.value_and_grad(misfit)
    return minimize(objective, guess, tuple(known), "L-BFGS-B", True, bounds=[(0.3, 0.9)] * POINTS)


if __name__ == "__main__":
    found = fit()
    print(
        f"misfit {misfit(*example_misfit()):.3g} fell to {found.fun:.3g} in {found.nfev} gradients"
    )
    print(f"largest error in the speed: {np.abs(found.x - true_speed()).max():.4f}, from 0.06")
