/* C = alpha A B + beta C, by dot products. */
#include "harness.h"

void scaled_product(int n, double alpha, double beta, double a[n][n], double b[n][n], double c[n][n])
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            double sum = 0;
            for (int k = 0; k < n; k++)
                sum += a[i][k] * b[k][j];
            c[i][j] = alpha * sum + beta * c[i][j];
        }
}

int main(void)
{
    int n = SIZE(700);
    void *a = reals(n * n, -1, 1), *b = reals(n * n, -1, 1), *c = reals(n * n, -1, 1);
    TIMED(scaled_product(n, 0.7, 0.2, a, b, c));
    DIGEST(double, c, n * n);
    return 0;
}
