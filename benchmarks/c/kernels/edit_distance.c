/* The table of edit distances between the prefixes of two texts. */
#include "harness.h"

static int least(int a, int b)
{
    return a < b ? a : b;
}

void edit_distance(int n, const int *a, const int *b, int d[n + 1][n + 1])
{
    for (int i = 0; i <= n; i++)
        d[i][0] = d[0][i] = i;
    for (int i = 1; i <= n; i++)
        for (int j = 1; j <= n; j++)
            d[i][j] = least(least(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
}

int main(void)
{
    int n = SIZE(5000);
    void *a = integers(n, 4), *b = integers(n, 4), *d = integers((n + 1) * (n + 1), 1);
    TIMED(edit_distance(n, a, b, d));
    DIGEST(int, d, (n + 1) * (n + 1));
    return 0;
}
