/* The wave equation in a box, on flat arrays that take turns. */
#include "harness.h"

double *acoustic_box(int n, int steps, const double *speed, double *now, double *then)
{
    for (int t = 0; t < steps; t++) {
        for (int z = 1; z < n - 1; z++)
            for (int y = 1; y < n - 1; y++)
                for (int x = 1; x < n - 1; x++) {
                    int at = (z * n + y) * n + x;
                    double around = now[at - 1] + now[at + 1] + now[at - n] + now[at + n]
                                  + now[at - n * n] + now[at + n * n];
                    then[at] = 2 * now[at] - then[at] + speed[at] * (around - 6 * now[at]);
                }
        double *next = then;
        then = now;
        now = next;
    }
    return now;
}

int main(void)
{
    int n = SIZE(130), count = n * n * n;
    double *speed = reals(count, 0.05, 0.15), *first = reals(count, 0, 1), *second = reals(count, 0, 1);
    TIMED(first = acoustic_box(n, 60, speed, first, second));
    DIGEST(double, first, count);
    return 0;
}
