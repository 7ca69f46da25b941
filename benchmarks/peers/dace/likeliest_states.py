"""The maximum and its place are found in one pass."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)
K = dace.symbol("K", dace.int64)
S = dace.symbol("S", dace.int64)


@dace.program
def likeliest_states(
    transition: dace.float64[N, N], emission: dace.float64[K, N], seen: dace.int64[S]
):
    came_from = np.zeros((S, N), np.int64)
    score = np.empty((N,), np.float64)
    best = np.empty((N,), np.float64)
    score[:] = emission[seen[0], :]
    for t in range(1, S):
        best[:] = score[0] + transition[0, :]
        for i in range(1, N):
            for j in range(N):
                candidate = score[i] + transition[i, j]
                if candidate > best[j]:
                    best[j] = candidate
                    came_from[t, j] = i
        score[:] = best + emission[seen[t], :]
    path = np.empty((S,), np.int64)
    path[S - 1] = 0
    for i in range(1, N):
        if score[i] > score[path[S - 1]]:
            path[S - 1] = i
    for t in range(S - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path
