"""How a well field draws down the water table of an uneven aquifer."""

import numpy as np


def draw_down(head, conductivity, pumping, dt, steps):
    """Step the hydraulic head forward, holding it fixed at the boundary."""
    kx = 0.5 * (conductivity[1:-1, 1:] + conductivity[1:-1, :-1])
    ky = 0.5 * (conductivity[1:, 1:-1] + conductivity[:-1, 1:-1])
    head = head.copy()
    for _ in range(steps):
        qx = kx * (head[1:-1, 1:] - head[1:-1, :-1])
        qy = ky * (head[1:, 1:-1] - head[:-1, 1:-1])
        inflow = qx[:, 1:] - qx[:, :-1] + qy[1:, :] - qy[:-1, :]
        head[1:-1, 1:-1] += dt * (inflow - pumping[1:-1, 1:-1])
    return head


def example_draw_down():
    rng = np.random.default_rng(0)
    shape = (500, 500)
    pumping = np.zeros(shape)
    pumping[100:400:60, 100:400:60] = 5.0
    head = 40.0 + 0.1 * rng.random(shape)
    return head, rng.uniform(0.2, 1.0, shape), pumping, 0.2, 40


if __name__ == "__main__":
    print(f"lowest head: {draw_down(*example_draw_down()).min():.2f} m")
