"""`max` takes no axis. The maximum and its place are found in one pass."""

import numpy as np


def likeliest_states(transition, emission, seen):
    steps, states = len(seen), len(transition)
    came_from = np.zeros((steps, states), np.int64)
    score, best = emission[seen[0]].copy(), np.empty(states)
    for t in range(1, steps):
        for j in range(states):
            best[j] = score[0] + transition[0, j]
        for i in range(1, states):
            start = score[i]
            for j in range(states):
                candidate = start + transition[i, j]
                if candidate > best[j]:
                    best[j] = candidate
                    came_from[t, j] = i
        for j in range(states):
            score[j] = best[j] + emission[seen[t], j]
    path = np.empty(steps, np.int64)
    path[-1] = score.argmax()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path
