/* The allocator of results, in the form of a NumPy memory handler. The arrays own their data like
   any other, but start on a cache line, and a large one that is freed serves the next result of its
   size. Fresh pages would be cleared by the system first, which can take as long as the kernel.
   Meanwhile the system may take the pages back. All of this is guarded by the GIL. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LINE = 64, LARGE_BLOCK = 8 << 20, SPARE_BLOCKS = 8, SPARE_BYTES = 1 << 30 };

/* It stands just before the data. `mapped` is 0 for a block from malloc. */
typedef struct { char *start; size_t mapped, bytes; } block;
static block spare[SPARE_BLOCKS];

static void release_spares(void) {
    for (block *one = spare; one < spare + SPARE_BLOCKS; one++)
        if (one->start) munmap(one->start, one->mapped), *one = (block){0};
}

static block mapped_block(size_t size) {
    for (block *one = spare; one < spare + SPARE_BLOCKS; one++)
        if (one->start && one->mapped >= size && one->mapped - size <= size / 8) {
            block found = *one;
            *one = (block){0};
            return found;
        }
    /* So the spares never add to the memory that results need at their peak. */
    release_spares();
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
    if (bytes >= LARGE_BLOCK) {
        made = mapped_block(bytes + 4096);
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
    block old = ((block *)data)[-1], *vacant = 0;
    if (!old.mapped) return free(old.start);
    size_t kept = old.mapped;
    for (block *one = spare; one < spare + SPARE_BLOCKS; one++)
        if (one->start) kept += one->mapped;
        else vacant = one;
#ifdef MADV_FREE
    if (vacant && kept <= SPARE_BYTES && !madvise(old.start, old.mapped, MADV_FREE)) {
        *vacant = old;
        return;
    }
#endif
    munmap(old.start, old.mapped);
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
