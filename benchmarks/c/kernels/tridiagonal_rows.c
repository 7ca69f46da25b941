/* Implicit diffusion along every row, by the Thomas algorithm. */
#include "harness.h"

void tridiagonal_rows(int m, int n, int steps, double k[m][n], double u[m][n], double c[m][n])
{
    for (int s = 0; s < steps; s++)
        for (int r = 0; r < m; r++) {
            c[r][0] = 0;
            for (int i = 1; i < n - 1; i++) {
                double scale = 1 / (1 + 2 * k[r][i] - k[r][i] * c[r][i - 1]);
                c[r][i] = k[r][i] * scale;
                u[r][i] = (u[r][i] + k[r][i] * u[r][i - 1]) * scale;
            }
            for (int i = n - 2; i > 0; i--)
                u[r][i] += c[r][i] * u[r][i + 1];
        }
}

int main(void)
{
    int m = SIZE(600), n = SIZE(700);
    void *k = reals(m * n, 0.1, 1), *u = reals(m * n, 0, 1), *c = reals(m * n, 0, 0);
    TIMED(tridiagonal_rows(m, n, 40, k, u, c));
    DIGEST(double, u, m * n);
    return 0;
}
