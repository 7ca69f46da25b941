/* Successive over-relaxation, in place. */
#include "harness.h"

void over_relax(int n, int steps, double omega, double u[n][n])
{
    for (int t = 0; t < steps; t++)
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                u[i][j] = (1 - omega) * u[i][j]
                        + omega / 4 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1]);
}

int main(void)
{
    int n = SIZE(1000);
    void *u = reals(n * n, 0, 1);
    TIMED(over_relax(n, 40, 1.5, u));
    DIGEST(double, u, n * n);
    return 0;
}
