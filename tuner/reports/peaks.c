/* math: fast */
/* The most arithmetic and the most traffic that all cores together achieve. */
#include <time.h>
#ifdef _OPENMP
int omp_get_num_threads(void), omp_get_thread_num(void);
#else
static int omp_get_num_threads(void) { return 1; }
static int omp_get_thread_num(void) { return 0; }
#endif

#if defined __AVX512F__
#define WIDTH 64
#elif defined __AVX__
#define WIDTH 32
#else
#define WIDTH 16
#endif
#define CHAINS 12

typedef double vector __attribute__((vector_size(WIDTH)));

volatile double sink, one = 1.0;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* Operations per second in double precision, over independent chains of multiply-adds. */
double arithmetic(long threads, long repeats) {
    double start = now(), operations = 0;
#pragma omp parallel num_threads(threads) reduction(+ : operations)
    {
        vector zero = {0}, a = zero + 0.5 * one, b = zero + one, x[CHAINS];
#pragma GCC unroll 16
        for (int c = 0; c < CHAINS; c++) x[c] = zero + c * one;
        for (long r = 0; r < repeats; r++)
#pragma GCC unroll 16
            for (int c = 0; c < CHAINS; c++) x[c] = x[c] * a + b;
#pragma GCC unroll 16
        for (int c = 0; c < CHAINS; c++) zero += x[c];
        for (int lane = 0; lane < WIDTH / 8; lane++) sink = zero[lane];
        operations += 2.0 * repeats * CHAINS * (WIDTH / 8);
    }
    return operations / (now() - start);
}

/* Bytes per second in reading aligned data, or in reading it and writing it back. Each thread
   keeps to its own part, and goes through it as four streams. */
double traffic(long threads, vector *data, long bytes, long repeats, long writing) {
    double start = now(), moved = 0;
#pragma omp parallel num_threads(threads) reduction(+ : moved)
    {
        long n = (bytes / WIDTH / omp_get_num_threads() / 4 - 8) | 7;
        vector *own = data + 4 * n * omp_get_thread_num(), sums[4] = {{0}};
        for (long r = 0; r < repeats; r++) {
            double step = one;
            if (writing)
                for (long i = 0; i < n; i++)
                    _Pragma("GCC unroll 4") for (int s = 0; s < 4; s++) own[s * n + i] += step;
            else
                for (long i = 0; i < n; i++)
                    _Pragma("GCC unroll 4") for (int s = 0; s < 4; s++) sums[s] += own[s * n + i];
            __asm__ volatile("" ::: "memory");
        }
        vector total = sums[0] + sums[1] + sums[2] + sums[3];
        for (int lane = 0; lane < WIDTH / 8; lane++) sink = total[lane];
        moved += (writing ? 2.0 : 1.0) * repeats * 4 * n * WIDTH;
    }
    return moved / (now() - start);
}
