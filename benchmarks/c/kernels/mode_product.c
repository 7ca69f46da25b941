/* Applies a matrix along the middle axis of a tensor. */
#include "harness.h"

void mode_product(int p, int n, double t[p][n][p], double u[n][n], double out[p][n][p])
{
    for (int a = 0; a < p; a++)
        for (int i = 0; i < n; i++)
            for (int c = 0; c < p; c++) {
                double sum = 0;
                for (int j = 0; j < n; j++)
                    sum += u[i][j] * t[a][j][c];
                out[a][i][c] = sum;
            }
}

int main(void)
{
    int p = SIZE(110), n = SIZE(160);
    void *t = reals(p * n * p, -1, 1), *u = reals(n * n, -1, 1), *out = reals(p * n * p, 0, 0);
    TIMED(mode_product(p, n, t, u, out));
    DIGEST(double, out, p * n * p);
    return 0;
}
