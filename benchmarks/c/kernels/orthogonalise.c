/* Modified Gram-Schmidt on the columns of a matrix. */
#include "harness.h"

void orthogonalise(int m, int n, double a[m][n])
{
    for (int k = 0; k < n; k++) {
        double length = 0;
        for (int i = 0; i < m; i++)
            length += a[i][k] * a[i][k];
        for (int i = 0; i < m; i++)
            a[i][k] /= sqrt(length);
        for (int j = k + 1; j < n; j++) {
            double share = 0;
            for (int i = 0; i < m; i++)
                share += a[i][k] * a[i][j];
            for (int i = 0; i < m; i++)
                a[i][j] -= share * a[i][k];
        }
    }
}

int main(void)
{
    int m = SIZE(800), n = SIZE(450);
    void *a = reals(m * n, -1, 1);
    TIMED(orthogonalise(m, n, a));
    DIGEST(double, a, m * n);
    return 0;
}
