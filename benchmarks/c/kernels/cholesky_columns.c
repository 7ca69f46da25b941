/* The Cholesky factor, a column at a time. */
#include "harness.h"

void cholesky_columns(int n, double a[n][n])
{
    for (int j = 0; j < n; j++) {
        double pivot = a[j][j];
        for (int k = 0; k < j; k++)
            pivot -= a[j][k] * a[j][k];
        a[j][j] = sqrt(pivot);
        for (int i = j + 1; i < n; i++) {
            double sum = a[i][j];
            for (int k = 0; k < j; k++)
                sum -= a[i][k] * a[j][k];
            a[i][j] = sum / a[j][j];
        }
    }
}

int main(void)
{
    int n = SIZE(1100);
    void *a = definite(n);
    TIMED(cholesky_columns(n, a));
    DIGEST(double, a, n * n);
    return 0;
}
