"""The original, with types."""

import dace

N = dace.symbol("N", dace.int64)
M = dace.symbol("M", dace.int64)
S = dace.symbol("S", dace.int64)


@dace.program
def yee_cavity(
    ez: dace.float64[N, M],
    hx: dace.float64[N, M - 1],
    hy: dace.float64[N - 1, M],
    inverse_eps: dace.float64[N, M],
    pulse: dace.float64[S],
    courant: dace.float64,
):
    for t in range(S):
        hx -= courant * (ez[:, 1:] - ez[:, :-1])
        hy += courant * (ez[1:, :] - ez[:-1, :])
        curl = hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1]
        ez[1:-1, 1:-1] += courant * inverse_eps[1:-1, 1:-1] * curl
        ez[N // 2, M // 2] += pulse[t]
