"""The Viterbi path of a hidden Markov model."""

import numpy as np


def likeliest_states(transition, emission, seen):
    steps, states = len(seen), len(transition)
    came_from = np.zeros((steps, states), np.int64)
    score = emission[seen[0]].copy()
    for t in range(1, steps):
        candidates = score[:, None] + transition
        came_from[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + emission[seen[t]]
    path = np.empty(steps, np.int64)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


def example_likeliest_states(size="cache"):
    states, steps = {"cache": (60, 600), "memory": (1800, 10)}[size]
    random = np.random.default_rng(0)
    transition, emission = (
        np.log(random.random((states, states))),
        np.log(random.random((20, states))),
    )
    return transition, emission, random.integers(0, 20, steps)


def cost(transition, emission, seen):
    return 2 * transition.size * (len(seen) - 1), transition.nbytes + emission.nbytes
