/* Inputs, timing and digests for the kernels. Each prints its seconds to standard error. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The tests shrink the problems. */
#ifndef SHRINK
#define SHRINK 1
#endif
#define SIZE(n) ((n) / SHRINK + 3)

static inline double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

#define TIMED(call) \
    do { double began = now(); call; fprintf(stderr, "seconds %.6f\n", now() - began); } while (0)

static inline void *reals(size_t count, double low, double high)
{
    double *made = malloc(count * sizeof *made);
    for (size_t k = 0; k < count; k++) made[k] = low + (high - low) * drand48();
    return made;
}

static inline void *integers(size_t count, int below)
{
    int *made = malloc(count * sizeof *made);
    for (size_t k = 0; k < count; k++) made[k] = (int)(below * drand48());
    return made;
}

/* Symmetric, with a dominant diagonal. */
static inline void *definite(int n)
{
    double (*a)[n] = reals((size_t)n * n, -1, 1);
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) a[j][i] = a[i][j] += i == j ? n : 0;
    return a;
}

#define DIGEST(type, array, count) \
    do { \
        const type *all = (const type *)(array); \
        double squares = 0, weighted = 0; \
        for (size_t k = 0; k < (size_t)(count); k++) \
            squares += (double)all[k] * all[k], weighted += fabs((double)all[k]) * (1 + k % 11); \
        printf("%.10e\n%.10e\n", squares, weighted); \
    } while (0)
