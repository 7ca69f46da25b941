"""The stars are a map, with a loop over the others."""

import dace
import numpy as np

N = dace.symbol("N", dace.int64)


@dace.program
def star_cluster(
    position: dace.float64[N, 3],
    velocity: dace.float64[N, 3],
    mass: dace.float64[N],
    softening: dace.float64,
    dt: dace.float64,
    steps: dace.int64,
):
    for _ in range(steps):
        for i in dace.map[0:N]:
            ax = 0.0
            ay = 0.0
            az = 0.0
            for j in range(N):
                dx = position[j, 0] - position[i, 0]
                dy = position[j, 1] - position[i, 1]
                dz = position[j, 2] - position[i, 2]
                r2 = dx * dx + dy * dy + dz * dz + softening * softening
                pull = mass[j] / (r2 * np.sqrt(r2))
                ax += dx * pull
                ay += dy * pull
                az += dz * pull
            velocity[i, 0] = velocity[i, 0] + dt * ax
            velocity[i, 1] = velocity[i, 1] + dt * ay
            velocity[i, 2] = velocity[i, 2] + dt * az
        position += dt * velocity
