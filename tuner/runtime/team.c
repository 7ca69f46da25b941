/* Shares loops among threads.

   Opening an OpenMP region costs microseconds, as much as a step of a small grid takes. So a call
   that shares many loops opens one region around all of them, in which the other threads stand by.
   A share that its thread has not begun is taken by the caller, who so never waits for a thread
   that is asleep or has no core. */
#include <pthread.h>
#include <unistd.h>
#ifdef _OPENMP
int omp_get_max_threads(void), omp_in_parallel(void), omp_get_thread_num(void);
#else
static int omp_get_max_threads(void) { return 1; }
static int omp_in_parallel(void) { return 0; }
static int omp_get_thread_num(void) { return 0; }
#endif

#define APART _Alignas(128) /* What different threads write lies in different cache lines. */
#define ROUND ((int64_t)1 << 16) /* More than there are threads. */
#define DISMISSED __INT64_MAX__

typedef struct { tn_share *share; const void *given; int64_t low, high, chunk; } job;

/* The last rounds in which a thread's share was taken, and was done. */
typedef struct { APART int64_t taken; APART int64_t done; int status; } seat;

typedef struct {
    APART int64_t offer; /* the start of the round, plus the number of shares */
    job job;
    APART tn_context *cx;
    seat *seats; /* null unless the threads stand by */
    APART int64_t next; /* the first iteration that no thread has taken, if they take chunks */
    APART int sleeping;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    APART int64_t loops; /* how many were worth sharing, and their work in all */
    double work;
    int absent; /* whether the caller had to take over a share of the last one */
} team;

static int64_t most_spins;

static int comes_within(int64_t spins, const int64_t *word, int64_t least) {
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) < least) {
        if (spins-- <= 0) return 0;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    return 1;
}

static void await(team *t, const int64_t *word, int64_t least) {
    for (int64_t spins = most_spins; !comes_within(spins, word, least); spins = 0) {
        pthread_mutex_lock(&t->lock);
        __atomic_store_n(&t->sleeping, 1, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(word, __ATOMIC_SEQ_CST) < least) pthread_cond_wait(&t->woken, &t->lock);
        pthread_mutex_unlock(&t->lock);
    }
}

static void announce(team *t, int64_t *word, int64_t value) {
    __atomic_store_n(word, value, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&t->sleeping, __ATOMIC_SEQ_CST)) return;
    pthread_mutex_lock(&t->lock);
    __atomic_store_n(&t->sleeping, 0, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&t->lock);
    pthread_cond_broadcast(&t->woken);
}

/* Whichever thread runs it, share k has the same iterations and the scratch memory of thread k. */
static int run_share(team *t, int k, int64_t shares) {
    const job j = t->job;
    int64_t count = j.high - j.low, at;
    if (!j.chunk) return j.share(t->cx, k, j.given, j.low + count * k / shares, j.low + count * (k + 1) / shares);
    int status = 0;
    while (!status && (at = __atomic_fetch_add(&t->next, j.chunk, __ATOMIC_RELAXED)) < j.high)
        status = j.share(t->cx, k, j.given, at, j.high - at < j.chunk ? j.high : at + j.chunk);
    return status;
}

static int run_unless_taken(team *t, int k, int64_t offer) {
    seat *place = t->seats + k;
    int64_t round = offer - offer % ROUND, last = __atomic_load_n(&place->taken, __ATOMIC_RELAXED);
    if (last >= round || !__sync_bool_compare_and_swap(&place->taken, last, round)) return 0;
    place->status = run_share(t, k, offer % ROUND);
    announce(t, &place->done, round);
    return 1;
}

static void stand_by(team *t, int k) {
    for (int64_t offer = 0;;) {
        await(t, &t->offer, offer + 1);
        if ((offer = __atomic_load_n(&t->offer, __ATOMIC_ACQUIRE)) == DISMISSED) return;
        if (k < offer % ROUND) run_unless_taken(t, k, offer);
        __builtin_prefetch(&t->seats[k].taken, 1);
    }
}

static int run_standing(team *t, int64_t shares) {
    int64_t round = t->loops * ROUND;
    announce(t, &t->offer, round + shares);
    int status = run_share(t, 0, shares);
    /* A look at `taken` would cost its thread a cache miss, so first there is a moment's grace. */
    int64_t grace = t->absent ? 0 : most_spins / 64;
    t->absent = 0;
    for (int k = 1; k < shares; k++)
        if (!comes_within(grace, &t->seats[k].done, round))
            grace = 0, t->absent |= run_unless_taken(t, k, round + shares);
    for (int k = 1; k < shares; k++) {
        await(t, &t->seats[k].done, round);
        if (!status) status = t->seats[k].status;
    }
    return status;
}

/* In units of the least work that repays threads which stand by. */
enum { WORTH_A_REGION = 3, WORTH_STANDING_BY = 12 };

static int run_job(team *t, job j, double work) {
    int64_t shares = j.high - j.low < t->cx->threads ? j.high - j.low : t->cx->threads;
    t->loops++, t->work += work, t->job = j;
    if (j.chunk) t->next = j.low;
    if (t->seats) return run_standing(t, shares);
    int statuses[shares], status = 0;
    if (work < WORTH_A_REGION) for (int k = 0; k < shares; k++) statuses[k] = run_share(t, k, shares);
    else { /* Without the braces, gcc's -fopenmp-simd takes the pragma alone for the branch. */
#pragma omp parallel for num_threads(t->cx->threads) schedule(static, 1)
        for (int k = 0; k < shares; k++) statuses[k] = run_share(t, k, shares);
    }
    for (int k = 0; k < shares && !status; k++) status = statuses[k];
    return status;
}

static void stay(void *unused) { for (;;) pause(); }

/* As Python exits, it ends a daemon thread that asks for the GIL, as this one does for a result.
   Neither OpenMP nor the team, which lives on this stack, would survive that. So it stays here. */
static int lead(team *t, tn_kernel *kernel, const tn_word *in, tn_word *out) {
    int status;
    pthread_cleanup_push(stay, 0);
    status = kernel(t->cx, in, out);
    pthread_cleanup_pop(0);
    announce(t, &t->offer, DISMISSED);
    return status;
}

static int run_with_team(team *t, tn_kernel *kernel, const tn_word *in, tn_word *out) {
    seat seats[t->cx->threads];
    int status;
    __builtin_memset(t->seats = seats, 0, sizeof seats);
    pthread_mutex_init(&t->lock, 0), pthread_cond_init(&t->woken, 0);
#pragma omp parallel num_threads(t->cx->threads)
    if (omp_get_thread_num()) stand_by(t, omp_get_thread_num());
    else status = lead(t, kernel, in, out);
    pthread_mutex_destroy(&t->lock), pthread_cond_destroy(&t->woken);
    return status;
}

static int repays_standing_by(const team *t) { return t->loops > 1 && t->work > WORTH_STANDING_BY; }
