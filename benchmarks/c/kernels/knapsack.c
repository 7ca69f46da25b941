/* The best value for each count of items and each capacity. */
#include "harness.h"

void knapsack(int n, int room, const int *weight, const int *value, int best[n + 1][room])
{
    for (int i = 1; i <= n; i++)
        for (int w = 0; w < room; w++) {
            best[i][w] = best[i - 1][w];
            if (w >= weight[i - 1] && best[i - 1][w - weight[i - 1]] + value[i - 1] > best[i][w])
                best[i][w] = best[i - 1][w - weight[i - 1]] + value[i - 1];
        }
}

int main(void)
{
    int n = SIZE(600), room = SIZE(60000);
    void *weight = integers(n, room / 100 + 2), *value = integers(n, 1000), *best = integers((n + 1) * room, 1);
    TIMED(knapsack(n, room, weight, value, best));
    DIGEST(int, best, (n + 1) * room);
    return 0;
}
