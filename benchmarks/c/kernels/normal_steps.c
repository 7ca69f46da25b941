/* Gradient steps on a least-squares problem: products with A and its transpose. */
#include "harness.h"

void normal_steps(int m, int n, int steps, double rate, double a[m][n], double *b, double *r, double *x)
{
    for (int s = 0; s < steps; s++) {
        for (int i = 0; i < m; i++) {
            r[i] = b[i];
            for (int j = 0; j < n; j++)
                r[i] -= a[i][j] * x[j];
        }
        for (int j = 0; j < n; j++)
            for (int i = 0; i < m; i++)
                x[j] += rate * a[i][j] * r[i];
    }
}

int main(void)
{
    int m = SIZE(1500), n = SIZE(1000);
    void *a = reals(m * n, -1, 1), *b = reals(m, -1, 1), *r = reals(m, 0, 0), *x = reals(n, 0, 0);
    TIMED(normal_steps(m, n, 40, 4e-4, a, b, r, x));
    DIGEST(double, x, n);
    return 0;
}
