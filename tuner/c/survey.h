/* What the code that looks at a nest's arguments is written with. It gives 0 if the tuned nest may
   run, else the reason why not. abi.h precedes it. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NEGATIVE = 1, WRAPS, ROWS_OVERLAP, OVERLAP, UNALIGNED, ABSENT };

/* A step may be of either sign. ENDS takes only the first and the last iteration. */
#define TRIPS(start, stop, step) \
    ((step) > 0 ? ((stop) - (start) + (step) - 1) / (step) : ((start) - (stop) - (step) - 1) / -(step))
#define EACH(name, start, stop, step) \
    for (int64_t name = (start), name##_left = TRIPS(name, stop, step); name##_left > 0; name##_left--, name += (step))
#define ENDS(name, start, stop, step) \
    for (int64_t name = (start), name##_trips = TRIPS(name, stop, step), name##_left = name##_trips > 0 ? 2 : 0; \
         name##_left > 0; name##_left--, name += (name##_trips - 1) * (step))
#define REACH(value, slot, is_sure) { \
    int64_t at = (value); least = at < least ? at : least; last[slot] = at > last[slot] ? at : last[slot]; \
    if (is_sure) sure[slot] = at > sure[slot] ? at : sure[slot]; }
#define WITHIN(value, low, high) { int64_t at = (value); if (at < (low) || at > (high)) return WRAPS; }

typedef struct { const char *start; int64_t bytes; int is_written; } stretch;

/* Takes an array's words: its pointer, extents and strides. Gives 0 if written rows overlap. */
static int measure(stretch *found, const tn_word *array, int rank, int64_t size, int is_written) {
    double span = 1;
    *found = (stretch){array->p, 0, is_written};
    for (int k = 0; k < rank; k++)
        if (array[1 + k].i <= 0) return 1;
    for (int k = rank; k--;) {
        int64_t extent = array[1 + k].i, stride = array[1 + rank + k].i;
        if (extent > 1 && stride < (is_written ? span : 1)) return 0;
        span += (double)(extent - 1) * stride;
    }
    found->bytes = span < 1e15 ? (int64_t)span * size : 0;
    return span < 1e15;
}

/* Tuned code may touch all of an array. So what the loops as written may never reach must be there.
   Linux before 5.14 lacks the advice, and can only tell whether pages are mapped. */
static int is_there(const stretch *array, const int64_t *last, const int64_t *sure, int rank, int64_t row) {
    enum { POPULATE_READ = 22 };
    int is_sure = 1;
    while (rank--) is_sure &= last[rank] == sure[rank];
    if (is_sure || !array->bytes) return 1;
    uint64_t page = sysconf(_SC_PAGESIZE), start = (uint64_t)array->start;
    uint64_t first = (start + (*sure > 0 ? *sure * row : 0)) & -page, bytes = start + array->bytes - first;
    if (!madvise((void *)first, bytes, POPULATE_READ)) return 1;
    return madvise((void *)((uint64_t)&page & -page), page, POPULATE_READ) && !msync((void *)first, bytes, MS_ASYNC);
}

static int any_overlap(const stretch *all, int count) {
    for (const stretch *a = all; a < all + count; a++)
        for (const stretch *b = all; b < a; b++) {
            uint64_t first = (uint64_t)a->start, second = (uint64_t)b->start;
            int meet = a->bytes && b->bytes && first < second + b->bytes && second < first + a->bytes;
            if (meet && (a->is_written || b->is_written)) return 1;
        }
    return 0;
}
