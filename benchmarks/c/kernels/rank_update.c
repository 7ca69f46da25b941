/* Adds A A' to the lower triangle of C. */
#include "harness.h"

void rank_update(int n, int m, double a[n][m], double c[n][n])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++)
            for (int k = 0; k < m; k++)
                c[i][j] += a[i][k] * a[j][k];
}

int main(void)
{
    int n = SIZE(900), m = SIZE(600);
    void *a = reals(n * m, -1, 1), *c = reals(n * n, -1, 1);
    TIMED(rank_update(n, m, a, c));
    DIGEST(double, c, n * n);
    return 0;
}
