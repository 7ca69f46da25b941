/* Lists, dicts and sets that compiled code makes, for the length of one call. See heap.py.
   abi.h precedes this text. Compiled code sees all memory as one array of words from LOWEST on,
   and a handle is a position in it. It reads and writes items itself, and calls here to make
   room and to find keys. None of this needs the GIL. */
#include <stdlib.h>
#include <string.h>

enum { LOWEST = 4096, DUMMY = -1, LEAST_GARBAGE = 4 << 20 };

/* An entry of a dict or a set is a hash (DUMMY once it is removed), a key and a value. `slots`
   hold one more than entries' positions, in the places where CPython's sets would have them. */
typedef struct {
    int64_t length, data, changes, limit, used; /* what heap.py names */
    int64_t capacity, width;                    /* in items, and the words of one */
    int64_t keys, floats, texts; /* words of a key; a mask of its floats; whether it is a text to spell out */
    int64_t mask, fill, finger, tidy, *slots;
    int64_t *block, words, serial, marked;
} object;

typedef struct { object **all, *texts; int64_t count, room, serial, spent; } heap;

static int64_t handle_of(const void *address) { return ((const char *)address - (char *)LOWEST) / 8; }
static void *address_of(int64_t handle) { return (void *)(LOWEST + 8 * handle); }
static int64_t *item(const object *o, int64_t position) { return (int64_t *)address_of(o->data) + position * o->width; }

static object *make(heap *h, int64_t width) {
    if (h->count == h->room) {
        object **more = realloc(h->all, (2 * h->room + 64) * sizeof *more);
        if (!more) return 0;
        h->all = more, h->room = 2 * h->room + 64;
    }
    object *o = malloc(sizeof *o);
    if (!o) return 0;
    *o = (object){.width = width, .serial = h->serial++};
    h->spent += sizeof *o;
    return h->all[h->count++] = o;
}

static void destroy(object *o) { free(o->block), free(o->slots), free(o); }

static void close_heap(heap *h) {
    for (int64_t k = 0; h && k < h->count; k++) destroy(h->all[k]);
    if (h) free(h->all);
    free(h);
}

/* To a new block, with the first `count` items, and room for `before` ahead of them. */
static int move(heap *h, object *o, int64_t count, int64_t capacity, int64_t before) {
    if (((double)capacity + before) * o->width > 1e17) return 1;
    int64_t words = (capacity + before) * o->width + 1, *block = malloc(8 * words);
    if (!block) return 1;
    if (count) memcpy(block + before * o->width, item(o, 0), 8 * count * o->width);
    free(o->block);
    o->block = block, o->words = words, o->capacity = capacity, o->data = handle_of(block + before * o->width);
    h->spent += 8 * words;
    return 0;
}

/* Opens a gap of `change` items in a list, or closes one if that is negative. */
static int splice(heap *h, object *o, int64_t at, int64_t change) {
    if (!change) return 0;
    if (!at && change == 1 && o->length && item(o, 0) - o->block < o->width)
        if (move(h, o, o->length, 2 * o->length + 4, o->length + 4)) return 1;
    if (!at && change <= 1 && o->length) o->data -= change * o->width, o->capacity += change;
    else {
        if (o->length + change > o->capacity && move(h, o, o->length, 2 * o->length + change + 3, 0)) return 1;
        int64_t from = change < 0 ? at - change : at;
        if (from < o->length) memmove(item(o, from + change), item(o, from), 8 * (o->length - from) * o->width);
    }
    o->length += change, o->changes++;
    return 0;
}

/* Hashes: CPython's own for integers and tuples of them, on which the order of a set depends. */

static uint64_t mixed(uint64_t sum, uint64_t lane) {
    sum += lane * 14029467366897019727u;
    return (sum << 31 | sum >> 33) * 11400714785074694791u;
}

static int64_t word_hash(const object *o, int position, int64_t word) {
    const int64_t prime = ((int64_t)1 << 61) - 1;
    if (o->floats >> position & 1) word = word << 1 ? mixed(0, word) >> 3 : 0;
    if (word >= prime || word <= -prime) word %= prime;
    return word == -1 ? -2 : word;
}

static int64_t hash_of(const object *o, const int64_t *key) {
    uint64_t sum = 2870177450012600261u;
    if (o->texts) {
        const object *text = address_of(*key);
        for (int64_t k = 0; k < text->length; k++) sum = mixed(sum, ((uint32_t *)item(text, 0))[k]);
        return (sum ^ sum >> 32) >> 1;
    }
    if (o->keys == 1) return word_hash(o, 0, *key);
    for (int k = 0; k < o->keys; k++) sum = mixed(sum, word_hash(o, k, key[k]));
    sum += o->keys ^ (2870177450012600261u ^ 3527539u);
    return sum == (uint64_t)-1 ? 1546275796 : sum;
}

static int same_key(const object *o, const int64_t *x, const int64_t *y) {
    if (o->texts) {
        const object *a = address_of(*x), *b = address_of(*y);
        return a->length == b->length && !memcmp(item(a, 0), item(b, 0), 4 * a->length);
    }
    for (int k = 0; k < o->keys; k++)
        if (x[k] != y[k] && !(o->floats >> k & 1 && !((uint64_t)(x[k] | y[k]) << 1))) return 0;
    return 1;
}

/* The slot of a key, or else the one that it would take. With no key, the first empty one. */
static int64_t *probe(const object *o, int64_t hash, const int64_t *key) {
    int64_t *spare = 0;
    for (uint64_t perturb = hash, mask = o->mask, at = hash & mask;; perturb >>= 5, at = (at * 5 + 1 + perturb) & mask)
        for (int64_t *slot = o->slots + at, *last = slot + (at + 9 <= mask ? 9 : 0); slot <= last; slot++) {
            if (!*slot) return spare ? spare : slot;
            if (*slot == DUMMY) spare = slot;
            else if (key && *item(o, *slot - 1) == hash && same_key(o, item(o, *slot - 1) + 1, key)) return slot;
        }
}

static int resize(heap *h, object *o, int64_t least) {
    int64_t size = 8, *old = o->slots, count = old ? o->mask + 1 : 0;
    while (size <= least) size *= 2;
    int64_t *slots = calloc(size, 8);
    if (!slots) return 1;
    o->slots = slots, o->mask = size - 1, o->fill = o->length, o->tidy = 0, o->changes++, h->spent += 8 * size;
    for (int64_t k = 0; k < count; k++)
        if (old[k] > 0) *probe(o, *item(o, old[k] - 1), 0) = old[k];
    free(old);
    return 0;
}

static int resize_for_length(heap *h, object *o) { return resize(h, o, o->length * (o->length > 50000 ? 2 : 4)); }

/* Leaves the entries without gaps: a set's in the order of its slots, a dict's as they came. */
static int tidy(heap *h, object *o, int by_slot) {
    if (by_slot ? o->tidy || !o->slots : o->used == o->length) return 0;
    object old = *o;
    int64_t *moved = malloc(8 * old.used + 8);
    if (!moved) return 1;
    o->block = 0, o->used = 0;
    int failed = move(h, o, 0, 2 * o->length + 4, 0);
    for (int64_t k = 0; !failed && k < (by_slot ? o->mask + 1 : old.used); k++) {
        int64_t from = by_slot ? o->slots[k] - 1 : k;
        if (from < 0 || *item(&old, from) == DUMMY) continue;
        memcpy(item(o, o->used++), item(&old, from), 8 * o->width);
        moved[from] = o->used;
    }
    for (int64_t k = 0; !failed && k <= o->mask; k++)
        if (o->slots[k] > 0) o->slots[k] = moved[o->slots[k] - 1];
    o->tidy = by_slot;
    free(old.block), free(moved);
    return failed;
}

static int occupy(heap *h, object *o, int64_t *slot, int64_t hash, const int64_t *key) {
    if (o->used == o->capacity && 2 * o->length < o->used && tidy(h, o, 0)) return 1;
    if (o->used == o->capacity && move(h, o, o->used, 2 * o->used + 4, 0)) return 1;
    int64_t *entry = item(o, o->used);
    *entry = hash, memcpy(entry + 1, key, 8 * o->keys);
    o->fill += !*slot, *slot = ++o->used, o->length++, o->changes++, o->tidy = 0;
    return 0;
}

/* Gives the position of the key's entry, which is made if there is none. -1 if memory ran out. */
static int64_t enter(heap *h, object *o, const int64_t *key) {
    if (!o->slots && resize(h, o, 0)) return -1;
    int64_t hash = hash_of(o, key), *slot = probe(o, hash, key), fill = o->fill;
    if (*slot > 0) return *slot - 1;
    if (occupy(h, o, slot, hash, key)) return -1;
    return o->fill > fill && o->fill * 5 >= o->mask * 3 && resize_for_length(h, o) ? -1 : o->used - 1;
}

/* A removed entry can be read until the next change. */
static int64_t vacate(object *o, int64_t *slot) {
    int64_t position = *slot - 1;
    *item(o, position) = *slot = DUMMY, o->length--, o->changes++, o->tidy = 0;
    return position;
}

static int64_t find(object *o, const int64_t *key, int removes) {
    int64_t *slot = o->length ? probe(o, hash_of(o, key), key) : 0;
    return !slot || *slot <= 0 ? -1 : removes ? vacate(o, slot) : *slot - 1;
}

static int64_t pop_any(object *o) {
    int64_t at = o->finger & o->mask;
    while (o->slots[at] <= 0) at = (at + 1) & o->mask;
    o->finger = at + 1;
    return vacate(o, o->slots + at);
}

static int make_room(heap *h, object *o, int64_t more) {
    if (!o->slots && resize(h, o, 0)) return 1;
    return (o->fill + more) * 5 >= o->mask * 3 && resize(h, o, (o->length + more) * 2);
}

/* `set.update` with a set of the same kind of keys. */
static int merge(heap *h, object *o, const object *other) {
    if (o == other || !other->length) return 0;
    o->width = other->width, o->keys = other->keys, o->floats = other->floats;
    if (make_room(h, o, other->length)) return 1;
    int empty = !o->fill, alike = empty && o->mask == other->mask && other->fill == other->length;
    for (int64_t k = 0; k <= other->mask; k++) {
        if (other->slots[k] <= 0) continue;
        int64_t *entry = item(other, other->slots[k] - 1);
        if (empty ? occupy(h, o, alike ? o->slots + k : probe(o, *entry, 0), *entry, entry + 1) : enter(h, o, entry + 1) < 0)
            return 1;
    }
    return 0;
}

static object *raw(heap *h, int64_t words) {
    object *o = make(h, 1);
    return o && !move(h, o, 0, words, 0) ? o : 0;
}

/* Equal texts are one object, so that they compare as words. */
static object *intern(heap *h, const uint32_t *codes, int64_t length) {
    if (!h->texts && !(h->texts = make(h, 2))) return 0;
    h->texts->keys = h->texts->texts = 1;
    uint64_t small[32], *aligned = length <= 64 ? small : malloc(4 * length);
    if (!aligned) return 0;
    object wanted = {.length = length, .data = handle_of(memcpy(aligned, codes, 4 * length))};
    int64_t key = handle_of(&wanted), found = find(h->texts, &key, 0);
    if (aligned != small) free(aligned);
    if (found >= 0) return address_of(item(h->texts, found)[1]);
    object *text = raw(h, (length + 1) / 2);
    if (!text) return 0;
    text->length = length, memcpy(item(text, 0), codes, 4 * length), key = handle_of(text);
    text->width = 0;
    return enter(h, h->texts, &key) < 0 ? 0 : text;
}

/* Collecting garbage. At the head of a loop, an object that was made in it can be reached only
   from older objects and from the variables that the loop carries. Any word may be a handle. */

static int by_address(const void *x, const void *y) {
    return (*(char *const *)x > *(char *const *)y) - (*(char *const *)x < *(char *const *)y);
}

typedef struct { object **young, **waiting; int64_t count, open; } marking;

static void mark(marking *m, int64_t word) {
    if (word < handle_of(m->young[0]) || word > handle_of(m->young[m->count - 1])) return;
    object *wanted = address_of(word), **found = bsearch(&wanted, m->young, m->count, sizeof wanted, by_address);
    if (found && !wanted->marked) wanted->marked = 1, m->waiting[m->open++] = wanted;
}

static void mark_items(marking *m, const object *o) {
    for (int64_t k = 0; k < (o->keys ? o->used : o->length) * o->width; k++) mark(m, item(o, 0)[k]);
}

static void mark_holder(marking *m, const char *pointer) {
    for (int64_t k = 0; k < m->count; k++) {
        const char *block = (char *)m->young[k]->block;
        if (block && block <= pointer && pointer <= block + 8 * m->young[k]->words) mark(m, handle_of(m->young[k]));
    }
}

/* `loop` is the serial number at the loop's start, and the spending at which to look again. */
static int collect(heap *h, int64_t *loop, int64_t count, const tn_word *roots) {
    if (h->spent < loop[1]) return 0;
    int64_t old = 0, live = 0;
    while (old < h->count && h->all[old]->serial < loop[0]) old++;
    marking m = {malloc(8 * (h->count - old) + 8), malloc(8 * (h->count - old) + 8), h->count - old, 0};
    if (m.young && m.waiting && m.count) {
        qsort(memcpy(m.young, h->all + old, 8 * m.count), m.count, sizeof *m.young, by_address);
        if (h->texts) mark(&m, handle_of(h->texts));
        for (int64_t k = 0; k < count; k++) mark(&m, roots[k].i), mark_holder(&m, roots[k].p);
        for (int64_t k = 0; k < old; k++) mark_items(&m, h->all[k]);
        while (m.open) mark_items(&m, m.waiting[--m.open]);
        int64_t kept = old;
        for (int64_t k = old; k < h->count; k++)
            if (h->all[k]->marked) h->all[k]->marked = 0, h->all[kept++] = h->all[k];
            else destroy(h->all[k]);
        h->count = kept;
    }
    free(m.young), free(m.waiting);
    for (int64_t k = 0; k < h->count; k++) live += sizeof(object) + 8 * h->all[k]->words;
    loop[1] = h->spent + 2 * live + LEAST_GARBAGE;
    return 0;
}

/* In the order of `OPERATIONS` in heap.py. */
enum { LOCATE, MAKE, RAW, INTERN, BEGIN, COLLECT, SPLICE, FIND, REMOVE, ENTER, TIDY, CLEAR, POP, MERGE, MAKE_ROOM, PURGE };

static int made(int64_t *answer, const object *o) { return o ? *answer = handle_of(o), 0 : 1; }

/* The words are an operation, where to put its answer, and its operands. Gives 1 if memory ran out. */
static int operate(heap *h, const tn_word *words) {
    int64_t *answer = words[1].p;
    const tn_word *w = words + 2;
    object *o = words[0].i == MAKE ? 0 : address_of(w[0].i);
    switch (words[0].i) {
    case LOCATE: *answer = -handle_of(w[0].p); return 0;
    case MAKE: return made(answer, make(h, 0));
    case RAW: return made(answer, raw(h, w[0].i));
    case INTERN: return made(answer, intern(h, w[0].p, w[1].i));
    case BEGIN: ((int64_t *)w[0].p)[0] = h->serial, ((int64_t *)w[0].p)[1] = h->spent + LEAST_GARBAGE; return 0;
    case COLLECT: return collect(h, w[0].p, w[1].i, w + 2);
    case SPLICE: return o->width = w[3].i, splice(h, o, w[1].i, w[2].i);
    case FIND: case REMOVE: *answer = find(o, &w[1].i, words[0].i == REMOVE); return 0;
    case ENTER:
        o->width = w[1].i, o->keys = w[2].i, o->floats = w[3].i;
        return (*answer = enter(h, o, &w[4].i)) < 0;
    case TIDY: return tidy(h, o, w[1].i);
    case CLEAR: free(o->slots), o->slots = 0, o->length = o->used = o->fill = 0, o->changes++; return 0;
    case POP: *answer = pop_any(o); return 0;
    case MERGE: return merge(h, o, address_of(w[1].i));
    case MAKE_ROOM: return make_room(h, o, w[1].i);
    default: return o->slots && o->fill - o->length > o->mask / 4 && resize_for_length(h, o);
    }
}
