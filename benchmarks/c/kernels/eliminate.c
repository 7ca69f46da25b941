/* Gaussian elimination without pivoting, in place. */
#include "harness.h"

void eliminate(int n, double a[n][n])
{
    for (int k = 0; k < n; k++)
        for (int i = k + 1; i < n; i++) {
            a[i][k] /= a[k][k];
            for (int j = k + 1; j < n; j++)
                a[i][j] -= a[i][k] * a[k][j];
        }
}

int main(void)
{
    int n = SIZE(1200);
    void *a = definite(n);
    TIMED(eliminate(n, a));
    DIGEST(double, a, n * n);
    return 0;
}
