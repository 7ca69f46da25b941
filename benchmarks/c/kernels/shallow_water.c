/* Linear shallow-water waves on a staggered grid. */
#include "harness.h"

void shallow_water(int n, int steps, double dt, double h[n][n], double u[n][n], double v[n][n])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n; i++)
            for (int j = 1; j < n; j++) {
                u[i][j] -= dt * (h[i][j] - h[i][j - 1]);
                v[i][j] -= dt * (h[i][j] - h[i - 1][j]);
            }
        for (int i = 0; i < n - 1; i++)
            for (int j = 0; j < n - 1; j++)
                h[i][j] -= dt * (u[i][j + 1] - u[i][j] + v[i + 1][j] - v[i][j]);
    }
}

int main(void)
{
    int n = SIZE(1100);
    void *h = reals(n * n, 0, 1), *u = reals(n * n, 0, 0), *v = reals(n * n, 0, 0);
    TIMED(shallow_water(n, 100, 0.3, h, u, v));
    DIGEST(double, h, n * n);
    return 0;
}
