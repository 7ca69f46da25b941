/* The cost of the best search tree over each run of keys. */
#include "harness.h"

void search_tree(int n, const int *below, int cost[n + 1][n + 1])
{
    for (int length = 1; length <= n; length++)
        for (int i = 0; i + length <= n; i++) {
            int j = i + length, best = 1 << 30;
            for (int root = i; root < j; root++)
                if (cost[i][root] + cost[root + 1][j] < best)
                    best = cost[i][root] + cost[root + 1][j];
            cost[i][j] = best + below[j] - below[i];
        }
}

int main(void)
{
    int n = SIZE(1200), *below = integers(n + 1, 50);
    void *cost = integers((n + 1) * (n + 1), 1);
    for (int i = 1; i <= n; i++)
        below[i] += below[i - 1];
    TIMED(search_tree(n, below, cost));
    DIGEST(int, cost, (n + 1) * (n + 1));
    return 0;
}
