/* Lets a tuned nest run in a program that has nothing of ours but this. abi.h and team.c precede it.

   Threads are POSIX threads, so that the program needs no further library. They start when a loop
   first has enough work, and are shared by all nests. A call that finds them busy runs alone. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 256 };

typedef struct {
    int64_t count, started, is_taken;
    team bell; /* only for sleeping and waking */
    APART int64_t call;
    team *working;
    APART int64_t finished;
    pthread_t threads[MOST_THREADS];
} crew;

__attribute__((weak, visibility("hidden"))) crew kindred_tuner_crew_1 = {
    .bell = {.lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER}};
#define CREW kindred_tuner_crew_1

static int64_t thread_count(void) {
    int64_t count = __atomic_load_n(&CREW.count, __ATOMIC_RELAXED);
    if (count) return count;
    cpu_set_t allowed;
    count = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    long long quota, period;
    FILE *limit = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (limit && fscanf(limit, "%lld %lld", &quota, &period) == 2 && period > 0 && quota < count * period)
        count = (quota + period - 1) / period;
    if (limit) fclose(limit);
    const char *wanted = getenv("OMP_NUM_THREADS");
    if (wanted && atoi(wanted) > 0 && atoi(wanted) < count) count = atoi(wanted);
    count = count < 1 ? 1 : count > MOST_THREADS ? MOST_THREADS : count;
    __atomic_store_n(&CREW.count, count, __ATOMIC_RELAXED);
    return count;
}

static void *serve(void *number) {
    for (int64_t call = 1;; call++) {
        await(&CREW.bell, &CREW.call, call);
        if (!CREW.working) return 0;
        stand_by(CREW.working, (int)(intptr_t)number);
        __atomic_fetch_add(&CREW.finished, 1, __ATOMIC_SEQ_CST);
        announce(&CREW.bell, &CREW.bell.loops, 0);
    }
}

/* Threads do not survive a fork, so the child runs alone. */
static void forget_crew(void) { CREW.started = 0, CREW.is_taken = 1; }

static void start_crew(int64_t count) {
    sigset_t all, before;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_atfork(0, 0, forget_crew);
    for (intptr_t k = 1; k < count && !pthread_create(CREW.threads + k, 0, serve, (void *)k); k++) CREW.started++;
    pthread_sigmask(SIG_SETMASK, &before, 0);
}

/* Their code may be about to be unloaded. */
__attribute__((destructor)) static void stop_crew(void) {
    if (__atomic_exchange_n(&CREW.is_taken, 1, __ATOMIC_ACQUIRE)) return;
    CREW.working = 0;
    announce(&CREW.bell, &CREW.call, CREW.call + 1);
    for (int64_t k = 1; k <= CREW.started; k++) pthread_join(CREW.threads[k], 0);
}

typedef struct { tn_context cx; team team; seat *seats; } run;

static int share_loop(tn_context *cx, tn_share *share, const void *given, int64_t low, int64_t high,
                      int64_t chunk, double work) {
    run *self = (run *)cx;
    int is_worth = work >= WORTH_A_REGION || self->team.work > WORTH_STANDING_BY;
    if (!self->team.seats && is_worth && !__atomic_exchange_n(&CREW.is_taken, 1, __ATOMIC_ACQUIRE)) {
        __builtin_memset(self->team.seats = self->seats, 0, cx->threads * sizeof(seat));
        if (!CREW.call) start_crew(cx->threads);
        CREW.working = &self->team;
        announce(&CREW.bell, &CREW.call, CREW.call + 1);
    }
    return run_job(&self->team, (job){share, given, low, high, chunk}, work);
}

static void *grow_slot(tn_slot *slot, double bytes) {
    static unsigned turn;
    size_t offset = __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED) % 12 * 320;
    size_t size = bytes < 1e18 ? (size_t)(bytes > 0 ? bytes : 0) + 64 : (size_t)1e18;
    free(slot->owner);
    if (posix_memalign(&slot->owner, 64, size + offset + 64)) {
        /* The nest may be half done, so the original cannot take over. */
        fputs("kindred-tuner: no memory for a temporary array of a tuned loop\n", stderr);
        abort();
    }
    slot->bytes = size;
    return slot->data = (char *)slot->owner + offset;
}

static tn_slot *kept_scratch;

static void free_scratch(tn_slot *slots) {
    for (int64_t k = 0; slots && k < SCRATCH_SLOTS * thread_count(); k++) free(slots[k].owner);
    free(slots);
}

__attribute__((destructor)) static void drop_scratch(void) {
    free_scratch(__atomic_exchange_n(&kept_scratch, 0, __ATOMIC_ACQ_REL));
}

__attribute__((constructor)) static void set_spins(void) { most_spins = SPINS; }

/* The threads keep the mode that they began with. `fegetround` would need libm. */
static int rounds_to_nearest(void) {
    volatile float tiny = 1e-30f, up = 1 + tiny, down = 1 - tiny;
    return up == down;
}

static int run_kernel(const tn_word *in, tn_word *out) {
    int64_t threads = thread_count();
    tn_slot *scratch = __atomic_exchange_n(&kept_scratch, 0, __ATOMIC_ACQ_REL);
    if (!scratch && !(scratch = calloc(SCRATCH_SLOTS * threads + 1, sizeof *scratch))) return TN_REJECTED;
    void *pointers[POINTER_CELLS + 1] = {0};
    seat seats[threads];
    run self = {
        {.threads = threads, .scratch = scratch, .pointers = pointers, .grow = grow_slot, .parallel = share_loop},
        {.cx = &self.cx, .lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER}, seats};
    int status = tuner_kernel(&self.cx, in, out);
    if (self.team.seats) {
        announce(&self.team, &self.team.offer, DISMISSED);
        await(&CREW.bell, &CREW.finished, CREW.call * CREW.started);
        __atomic_store_n(&CREW.is_taken, 0, __ATOMIC_RELEASE);
    }
    free_scratch(__atomic_exchange_n(&kept_scratch, scratch, __ATOMIC_ACQ_REL));
    return status;
}
