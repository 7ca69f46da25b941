/* The allocator of results, in the form of a NumPy memory handler. The arrays own their data like
   any other, but start on a cache line, and a large one that is freed serves the next result of its
   size. Fresh pages would be cleared by the system first, which can take as long as the kernel.
   Meanwhile the system may take the pages back. All of this is guarded by the GIL. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LINE = 64, LARGE_BLOCK = 8 << 20, MIDDLE_BLOCK = 128 << 10, MOST_SPARES = 1024, SPARE_BYTES = 1 << 30 };

/* It stands just before the data. `mapped` is 0 for a block from malloc. */
typedef struct { char *start; size_t mapped, bytes; } block;
static block spare[MOST_SPARES]; /* from the oldest to the latest */
static size_t spares, spare_bytes, live_bytes, peak_bytes;
static int for_models;

/* A model makes and drops hundreds of results of a few sizes in every step, for which malloc would
   hand pages back and fetch them again. From now on smaller blocks are kept too, and more. */
void tuner_recycle_for_models(void) { for_models = 1; }

static block take_spare(size_t k) {
    block found = spare[k];
    memmove(spare + k, spare + k + 1, (--spares - k) * sizeof found);
    spare_bytes -= found.mapped;
    return found;
}

static void keep_spares(size_t count, size_t bytes) {
    while (spares > count || spare_bytes > bytes) {
        block oldest = take_spare(0);
        munmap(oldest.start, oldest.mapped);
    }
}

static block mapped_block(size_t size) {
    for (size_t k = spares; k--;)
        if (spare[k].mapped >= size && spare[k].mapped - size <= size / 8) return take_spare(k);
    /* So the spares never add to the memory that results need at their peak, or at most double it. */
    size_t needed = live_bytes + size, most = needed > peak_bytes ? needed : peak_bytes;
    keep_spares(MOST_SPARES, for_models ? 2 * most - needed : 0);
    char *start = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return (block){0};
#ifdef MADV_HUGEPAGE
    madvise(start, size, MADV_HUGEPAGE);
#endif
    return (block){start, size};
}

static void *take_block(void *unused, size_t bytes) {
    static unsigned turn;
    if (bytes > (size_t)-1 / 2) return 0;
    size_t offset = LINE;
    block made = {0};
    if (bytes >= (for_models ? MIDDLE_BLOCK : LARGE_BLOCK)) {
        made = mapped_block(bytes + 4096);
        if ((live_bytes += made.mapped) > peak_bytes) peak_bytes = live_bytes;
        offset += turn++ % 12 * 5 * LINE; /* Equal arrays keep out of each other's cache sets. */
    } else {
        /* Not posix_memalign: glibc does not reuse what that frees, so every page would be fresh. */
        made.start = malloc(bytes + 2 * LINE);
        offset += -(size_t)made.start % LINE;
    }
    if (!made.start) return 0;
    made.bytes = bytes;
    ((block *)(made.start + offset))[-1] = made;
    return made.start + offset;
}

static void drop_block(void *unused, void *data, size_t bytes) {
    if (!data) return;
    block old = ((block *)data)[-1];
    if (!old.mapped) return free(old.start);
    live_bytes -= old.mapped;
    int may_stay = old.mapped < LARGE_BLOCK;
#ifdef MADV_FREE
    may_stay = may_stay || (old.mapped <= SPARE_BYTES && !madvise(old.start, old.mapped, MADV_FREE));
#endif
    if (!may_stay) return (void)munmap(old.start, old.mapped);
    keep_spares((for_models ? MOST_SPARES : 8) - 1, SPARE_BYTES - old.mapped);
    spare[spares++] = old, spare_bytes += old.mapped;
}

static void *take_zeros(void *unused, size_t count, size_t size) {
    size_t bytes;
    void *data = __builtin_mul_overflow(count, size, &bytes) ? 0 : take_block(0, bytes);
    return data ? memset(data, 0, bytes) : 0;
}

static void *resize_block(void *unused, void *data, size_t bytes) {
    void *moved = take_block(0, bytes);
    if (!moved || !data) return moved;
    size_t had = ((block *)data)[-1].bytes;
    memcpy(moved, data, had < bytes ? had : bytes);
    drop_block(0, data, had);
    return moved;
}

/* NumPy's PyDataMem_Handler. */
static struct { char name[127]; uint8_t version; void *context, *functions[4]; } recycling = {
    "kindred_tuner", 1, 0, {take_block, take_zeros, resize_block, drop_block}};
