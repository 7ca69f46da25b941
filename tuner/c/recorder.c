/* Times a nest as written, and saves what its largest call was given and left, for `tune --run`.
   Without $TUNER_C_RECORDS it does nothing. `survey` and the nest's constants precede it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_BYTES = 1 << 30, PAGE = 4096, TOO_LARGE = 7 };

/* As `recording.py` reads it. `quickest` is among the calls that are as large as the saved one. */
static struct { double seconds, quickest, surveying; int64_t calls, bytes, reason; } totals = {.bytes = -1};
static const char *folder;
static int64_t is_held;
static __thread struct { double began; int is_saving, is_alike; tn_word in[IN_WORDS]; stretch all[STRETCHES]; } call;

static double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int opened(const char *ending) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.%ld.%s", folder, NEST, (long)getpid(), ending);
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

/* A range may take in pages that the nest does not touch and that are not there. Those stay holes. */
static int put(int file, const char *start, int64_t bytes) {
    for (int64_t done; bytes > 0; start += done, bytes -= done) {
        if ((done = write(file, start, bytes)) > 0) continue;
        if (errno != EFAULT) return 0;
        done = PAGE - (uint64_t)start % PAGE;
        if (done > bytes) done = bytes;
        if (write(file, start, done) != done && ftruncate(file, lseek(file, done, SEEK_CUR))) return 0;
    }
    return 1;
}

static int save(const char *ending, const tn_word *words, int count, int all) {
    int file = opened(ending), is_whole = file >= 0 && put(file, (const char *)words, 8 * count);
    for (int k = 0; k < ARRAYS && is_whole; k++)
        is_whole = !(all || call.all[k].is_written) || put(file, call.all[k].start, call.all[k].bytes);
    return !close(file) && is_whole;
}

__attribute__((constructor)) static void begin(void) { folder = getenv("TUNER_C_RECORDS"); }

__attribute__((destructor)) static void report(void) {
    int file = folder && totals.calls ? opened("totals") : -1;
    if (file >= 0) put(file, (const char *)&totals, sizeof totals), close(file);
}

static void before(const tn_word *given) {
    call.began = 0;
    if (!folder || __atomic_exchange_n(&is_held, 1, __ATOMIC_ACQUIRE)) return;
    int error = errno;
    call.is_saving = call.is_alike = 0;
    /* Every call at first, then ever fewer, and always if they are slow. */
    if (totals.calls < 16 || !(totals.calls & (totals.calls - 1)) || totals.seconds > 1e-3 * totals.calls) {
        double start = seconds_now();
        int64_t bytes = 0, reason = survey(given, call.in, call.all);
        double surveying = seconds_now() - start;
        for (int k = 0; k < ARRAYS && !reason; k++) bytes += call.all[k].bytes;
        if (bytes > MOST_BYTES) reason = TOO_LARGE;
        if (reason) totals.reason = reason;
        else if (bytes > totals.bytes + totals.bytes / 2 + (totals.bytes < 0)) {
            call.is_saving = save("before", call.in, IN_WORDS, 1);
            totals.bytes = -1, totals.quickest = 1e30, totals.surveying = surveying;
        }
        call.is_alike = !reason && bytes == totals.bytes;
    }
    errno = error, call.began = seconds_now();
}

static void after(const tn_word *given) {
    if (!call.began) return;
    double seconds = seconds_now() - call.began;
    int error = errno;
    totals.seconds += seconds, totals.calls++;
    /* A call with other counts may be much quicker. One that was only cold is not. */
    if (call.is_saving || (call.is_alike && seconds < totals.quickest && 3 * seconds > totals.quickest))
        totals.quickest = seconds;
    if (call.is_saving && save("after", given, GIVEN_WORDS, 0)) {
        totals.bytes = 0;
        for (int k = 0; k < ARRAYS; k++) totals.bytes += call.all[k].bytes;
    }
    if (call.is_saving) report();
    errno = error;
    __atomic_store_n(&is_held, 0, __ATOMIC_RELEASE);
}
