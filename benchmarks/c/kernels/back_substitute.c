/* Solves an upper triangular system for many right-hand sides. */
#include "harness.h"

void back_substitute(int n, int m, double u[n][n], double b[n][m])
{
    for (int c = 0; c < m; c++)
        for (int i = n - 1; i >= 0; i--) {
            for (int k = i + 1; k < n; k++)
                b[i][c] -= u[i][k] * b[k][c];
            b[i][c] /= u[i][i];
        }
}

int main(void)
{
    int n = SIZE(800), m = SIZE(600);
    void *u = definite(n), *b = reals(n * m, -1, 1);
    TIMED(back_substitute(n, m, u, b));
    DIGEST(double, b, n * m);
    return 0;
}
