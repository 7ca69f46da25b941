/* One random number from NumPy's own C functions, with no call to Python. See draws.py.
   abi.h precedes this text. */

typedef struct { void *state, *next_uint64, *next_uint32; double (*next_double)(void *); } bit_generator;
typedef struct { bit_generator *bits; int has_spare; double spare; } legacy_generator;

static double legacy_uniform(legacy_generator *g) { return g->bits->next_double(g->bits->state); }

/* Marsaglia's polar method, which RandomState promises never to change. */
static double legacy_gauss(legacy_generator *g) {
    double x = g->spare, y, square;
    if (g->has_spare) return g->has_spare = 0, g->spare = 0, x;
    do x = 2 * legacy_uniform(g) - 1, y = 2 * legacy_uniform(g) - 1, square = x * x + y * y;
    while (square >= 1 || square == 0);
    double factor = __builtin_sqrt(-2 * __builtin_log(square) / square);
    g->has_spare = 1, g->spare = factor * x;
    return factor * y;
}

double tuner_legacy_normal(legacy_generator *g, double loc, double scale) { return loc + scale * legacy_gauss(g); }

double tuner_legacy_exponential(legacy_generator *g, double scale) { return scale * -__builtin_log(1 - legacy_uniform(g)); }

/* In the order of `SIGNATURES` in draws.py. */
enum { REAL, COUNT, BOUNDED, MASKED };

/* The words are a signature, where to put the number, a state, a function and two parameters. */
static int draw(const tn_word *w) {
    tn_word *out = w[1].p;
    if (w[0].i == REAL) out->f = ((double (*)(void *, double, double))w[3].p)(w[2].p, w[4].f, w[5].f);
    else if (w[0].i == COUNT) out->i = ((int64_t (*)(void *, double))w[3].p)(w[2].p, w[4].f);
    else ((void (*)(void *, uint64_t, uint64_t, int64_t, _Bool, int64_t *))w[3].p)(w[2].p, w[4].i, w[5].i, 1, w[0].i == MASKED, &out->i);
    return 0;
}
