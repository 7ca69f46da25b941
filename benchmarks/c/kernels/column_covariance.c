/* Centres the columns of a table, and takes their covariances. */
#include "harness.h"

void column_covariance(int rows, int n, double x[rows][n], double mean[n], double cov[n][n])
{
    for (int j = 0; j < n; j++) {
        mean[j] = 0;
        for (int r = 0; r < rows; r++)
            mean[j] += x[r][j] / rows;
    }
    for (int r = 0; r < rows; r++)
        for (int j = 0; j < n; j++)
            x[r][j] -= mean[j];
    for (int i = 0; i < n; i++)
        for (int j = i; j < n; j++) {
            double sum = 0;
            for (int r = 0; r < rows; r++)
                sum += x[r][i] * x[r][j];
            cov[i][j] = cov[j][i] = sum / (rows - 1);
        }
}

int main(void)
{
    int rows = SIZE(1000), n = SIZE(600);
    void *x = reals(rows * n, 0, 1), *mean = reals(n, 0, 0), *cov = reals(n * n, 0, 0);
    TIMED(column_covariance(rows, n, x, mean, cov));
    DIGEST(double, cov, n * n);
    return 0;
}
