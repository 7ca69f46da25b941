/* Shortest paths between all pairs. */
#include "harness.h"

void all_distances(int n, int d[n][n])
{
    for (int k = 0; k < n; k++)
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                if (d[i][k] + d[k][j] < d[i][j])
                    d[i][j] = d[i][k] + d[k][j];
}

int main(void)
{
    int n = SIZE(800);
    void *d = integers(n * n, 10000);
    TIMED(all_distances(n, d));
    DIGEST(int, d, n * n);
    return 0;
}
