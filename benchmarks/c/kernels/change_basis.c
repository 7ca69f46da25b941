/* Q' A Q, through a temporary, on flat arrays. */
#include "harness.h"

void change_basis(int n, const double *q, const double *a, double *t, double *out)
{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            t[i * n + j] = 0;
            for (int k = 0; k < n; k++)
                t[i * n + j] += a[i * n + k] * q[k * n + j];
        }
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            out[i * n + j] = 0;
            for (int k = 0; k < n; k++)
                out[i * n + j] += q[k * n + i] * t[k * n + j];
        }
}

int main(void)
{
    int n = SIZE(550);
    double *q = reals(n * n, -1, 1), *a = reals(n * n, -1, 1), *t = reals(n * n, 0, 0), *out = reals(n * n, 0, 0);
    TIMED(change_basis(n, q, a, t, out));
    DIGEST(double, out, n * n);
    return 0;
}
