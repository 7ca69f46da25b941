"""One loop along each row."""


def seidel_plate(u, omega, sweeps):
    w = omega / 4
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            left = u[i, 0]
            for j in range(1, u.shape[1] - 1):
                rest = (1 - omega) * u[i, j] + w * (u[i - 1, j] + u[i + 1, j] + u[i, j + 1])
                left = u[i, j] = rest + w * left
