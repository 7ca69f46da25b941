/* Device memory that is kept from one use to the next, since allocating it waits for the device.
   A block is reused only on the queue that last used it, so earlier work on it comes first. */

typedef struct block { struct block *next; void *memory, *queue; int64_t bytes; } block;

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static block *pool; /* latest first */
int64_t tuner_most_kept_bytes;

/* Frees what the latest blocks, of at most so many bytes, leave over. */
void tuner_trim(int64_t bytes) {
    pthread_mutex_lock(&pool_lock);
    block **link = &pool, *rest;
    while (*link && (bytes -= (*link)->bytes) >= 0) link = &(*link)->next;
    rest = *link, *link = 0;
    pthread_mutex_unlock(&pool_lock);
    for (block *next; rest; rest = next) next = rest->next, release(rest->memory), free(rest);
}

void tuner_give_back(block *done) {
    if (!done) return;
    pthread_mutex_lock(&pool_lock);
    done->next = pool, pool = done;
    pthread_mutex_unlock(&pool_lock);
    tuner_trim(tuner_most_kept_bytes);
}

static int is_roomy(const block *one, int64_t bytes) { return one->bytes >= bytes && one->bytes <= 2 * bytes + 4096; }

enum { HOST_MEMORY_ERROR = 1 << 30, TOO_MANY_BLOCKS }; /* beside the API's codes */

int tuner_take(void *queue, int64_t bytes, block **taken) {
    pthread_mutex_lock(&pool_lock);
    block **best = 0;
    for (block **link = &pool; *link; link = &(*link)->next)
        if ((*link)->queue == queue && is_roomy(*link, bytes) && (!best || (*link)->bytes < (*best)->bytes)) best = link;
    if ((*taken = best ? *best : 0)) *best = (*best)->next;
    pthread_mutex_unlock(&pool_lock);
    if (*taken) return 0;
    block made = {.queue = queue, .bytes = bytes};
    int error = allocate(bytes, &made.memory);
    if (is_out_of_memory(error)) tuner_trim(0), error = allocate(bytes, &made.memory);
    if (error) return error;
    if (!(*taken = malloc(sizeof made))) return release(made.memory), HOST_MEMORY_ERROR;
    **taken = made;
    return 0;
}

/* A copy for Python, in either direction. */
int tuner_move(void *queue, void *memory, int64_t offset, void *host, int64_t bytes, int is_upload) {
    int error = enter(queue);
    if (error) return error;
    place there = {memory, offset};
    error = is_upload ? upload(queue, there, host, bytes) ?: wait_for(queue) : download(queue, host, there, bytes);
    return leave(), error;
}

/* Fills the kept blocks, so that code that reads them unwritten shows. */
void tuner_junk(void) {
    pthread_mutex_lock(&pool_lock);
    for (block *one = pool; one; one = one->next) {
        void *junk = malloc(one->bytes);
        if (junk) tuner_move(one->queue, one->memory, 0, memset(junk, 0x7b, one->bytes), one->bytes, 1);
        free(junk);
    }
    pthread_mutex_unlock(&pool_lock);
}
