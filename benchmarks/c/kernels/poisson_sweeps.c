/* Jacobi's method on a plate, copying back after each sweep. */
#include "harness.h"

void poisson_sweeps(int n, int steps, double f[n][n], double u[n][n], double v[n][n])
{
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                v[i][j] = 0.25 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - f[i][j]);
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                u[i][j] = v[i][j];
    }
}

int main(void)
{
    int n = SIZE(1200);
    void *f = reals(n * n, -0.01, 0.01), *u = reals(n * n, 0, 1), *v = reals(n * n, 0, 0);
    TIMED(poisson_sweeps(n, 100, f, u, v));
    DIGEST(double, u, n * n);
    return 0;
}
