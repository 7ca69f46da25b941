/* Three-point smoothing, with a pointer swap. */
#include "harness.h"

double *smooth_line(int n, int steps, double *u, double *v)
{
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            v[i] = 0.25 * u[i - 1] + 0.5 * u[i] + 0.25 * u[i + 1];
        double *old = u;
        u = v;
        v = old;
    }
    return u;
}

int main(void)
{
    int n = SIZE(1000000);
    double *u = reals(n, 0, 1), *v = reals(n, 0, 1);
    TIMED(u = smooth_line(n, 301, u, v));
    DIGEST(double, u, n);
    return 0;
}
