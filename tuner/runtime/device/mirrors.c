/* The device's copies of the host's arrays during one call, and which side is up to date. */

/* Host memory that stands for memory of the device. `owner` is set for a result, which Python gives back. */
typedef struct { char *low, *high; place there; block *owner; } residence;

/* What Python tells one call and learns from it. `Visit` in visits.py is the same. */
typedef struct {
    void *queue;
    int64_t lent_count;
    const residence *lent;  /* the arguments that are on the device */
    int64_t wants_host;     /* results are needed on the host */
    int64_t is_shared;      /* others may be writing other elements of the arguments meanwhile */
    residence *kept;        /* if not null, results stay on the device, and are listed here */
    int64_t kept_count, error, wanted_bytes, is_spoilt;
    int64_t launches, uploaded, downloaded;
    double moving_seconds;
} visit;

typedef struct {
    char *low, *high;
    const tn_slot *slot;    /* null for an argument */
    place there;            /* of `low`, once there is memory */
    block *own, *saved_there;
    char *saved_here;       /* The saved copies are of an argument, as the caller gave it. */
    char *sent;             /* of a shared argument: what the device held when both sides last agreed */
    int on_host, on_device, is_lent, is_written, is_returnable;
} mirror;

typedef struct { void *first, *last; int region; double moving_seconds; } interval;
enum { MOST_INTERVALS = 256 };

typedef struct {
    visit *visit;
    tn_program program;
    jmp_buf exit;
    int failure;            /* the status that `exit` was taken with */
    mirror *mirrors;
    int count, room;
    tn_view *written;       /* the arguments, with their own copies of their geometry */
    int written_count;
    char *staging;
    block *status;
    int is_unsettled, is_unsaved;
    interval intervals[MOST_INTERVALS];
    int open_intervals;
} session;

static __attribute__((noreturn)) void fail(session *s, int status) { s->failure = status, longjmp(s->exit, 1); }

static void must(session *s, int error) {
    if (error) s->visit->error = s->visit->error ?: error, fail(s, TN_NO_MEMORY);
}

static void *host_memory(session *s, void *old, size_t bytes) {
    void *memory = realloc(old, bytes ?: 1);
    must(s, memory ? 0 : HOST_MEMORY_ERROR);
    return memory;
}

static block *device_memory(session *s, int64_t bytes) {
    block *taken;
    int error = tuner_take(s->visit->queue, bytes, &taken);
    if (error) s->visit->wanted_bytes = bytes;
    must(s, error);
    return taken;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* The status is 0, or else a launch's number above 24 bits, and one more than the failed check's. */
static void settle_checks(session *s) {
    if (!s->is_unsettled) return;
    uint64_t status;
    s->is_unsettled = 0;
    must(s, download(s->visit->queue, &status, (place){s->status->memory}, sizeof status));
    if (status) fail(s, TN_CHECK + 1 - (int)(status & 0xffffff));
}

/* An array's move is timed on its own, after the kernels before it. */
static void transfer(session *s, place there, char *here, int64_t bytes, int is_upload) {
    void *queue = s->visit->queue;
    int is_timed = bytes > 16;
    if (is_timed) must(s, wait_for(queue));
    double began = now();
    must(s, is_upload ? upload(queue, there, here, bytes) : download(queue, here, there, bytes));
    s->visit->moving_seconds += is_timed * (now() - began);
    *(is_upload ? &s->visit->uploaded : &s->visit->downloaded) += bytes;
}

/* Spans */

static mirror span_of(tn_view view) {
    mirror span = {view.data, (char *)view.data + view.itemsize, .on_host = 1, .is_written = view.writes};
    for (int k = 0; k < view.rank; k++) {
        int64_t reach = (view.geometry[k] - 1) * view.geometry[view.rank + k] * view.itemsize;
        if (view.geometry[k] <= 0) return (mirror){0};
        *(reach < 0 ? &span.low : &span.high) += reach;
    }
    return view.data ? span : (mirror){0};
}

static mirror *find(session *s, const void *data) {
    for (mirror *m = s->mirrors; m < s->mirrors + s->count; m++)
        if (m->low <= (char *)data && (char *)data < m->high) return m;
    return 0;
}

static place place_of(const mirror *m, const void *data) {
    return (place){m->there.memory, m->there.offset + ((char *)data - m->low)};
}

/* Joins the span with all that it overlaps among the mirrors from `first` on, which are still unused. */
static mirror *add(session *s, int first, mirror span) {
    for (int k = first; k < s->count; k++) {
        mirror *m = s->mirrors + k;
        if (m->low >= span.high || span.low >= m->high) continue;
        if (m->low < span.low) span.low = m->low;
        if (m->high > span.high) span.high = m->high;
        span.is_written |= m->is_written;
        *m = s->mirrors[--s->count], k = first - 1;
    }
    if (s->count == s->room) s->mirrors = host_memory(s, s->mirrors, (s->room + 16) * sizeof span), s->room += 16;
    s->mirrors[s->count] = span;
    return s->mirrors + s->count++;
}

static void drop(mirror *m) { tuner_give_back(m->own), tuner_give_back(m->saved_there), free(m->saved_here), free(m->sent); }

/* The caller's arrays */

/* Those of the view's elements from `at` on that differ from `old`. Both copies are of the whole span. */
static void copy_changes(const mirror *m, tn_view view, int axis, int64_t at, const char *from, const char *old) {
    int64_t count = axis < view.rank ? view.geometry[axis] : 1, size = view.itemsize;
    int64_t step = axis < view.rank ? view.geometry[view.rank + axis] * size : 0;
    for (int64_t k = 0; k < count; k++, at += step)
#define COPY(bytes) (memcmp(from + at, old + at, bytes) && memcpy(m->low + at, from + at, bytes))
        if (axis + 1 < view.rank) copy_changes(m, view, axis + 1, at, from, old);
        else size == 8 ? COPY(8) : size == 4 ? COPY(4) : COPY(size);
}

static void write_back(session *s, mirror *m, const char *from, const char *old) {
    for (tn_view *view = s->written; view < s->written + s->written_count; view++)
        if (find(s, view->data) == m) copy_changes(m, *view, 0, (char *)view->data - m->low, from, old);
}

static int is_callers(const mirror *m) { return m->is_written && !m->slot && !m->is_lent; }

static void save_here(session *s, mirror *m) {
    if (is_callers(m) && !m->saved_here) m->saved_here = memcpy(host_memory(s, 0, m->high - m->low), m->low, m->high - m->low);
}

static void save_there(session *s, mirror *m) {
    if (!m->is_lent || m->saved_there) return;
    if (!s->program.may_fail_late) {
        s->is_unsaved = 1;
        return;
    }
    block *saved = device_memory(s, m->high - m->low);
    int error = copy(s->visit->queue, (place){saved->memory}, m->there, m->high - m->low);
    if (error) tuner_give_back(saved);
    must(s, error);
    m->saved_there = saved;
}

/* Moves */

static void bring_to_host(session *s, mirror *m) {
    if (m->on_host) return;
    int64_t bytes = m->high - m->low;
    if (!m->sent) transfer(s, m->there, m->low, bytes, 0);
    else {
        s->staging = host_memory(s, s->staging, bytes);
        transfer(s, m->there, s->staging, bytes, 0);
        double began = now();
        write_back(s, m, s->staging, m->sent);
        free(m->sent), m->sent = s->staging, s->staging = 0;
        s->visit->moving_seconds += now() - began;
    }
    m->on_host = 1;
}

/* Elements keep their alignment. */
static void bring_to_device(session *s, mirror *m) {
    int64_t bytes = m->high - m->low, skew = (uint64_t)m->low % 16;
    if (!m->is_lent && m->own && !is_roomy(m->own, skew + bytes)) tuner_give_back(m->own), m->own = 0;
    if (!m->is_lent) m->own = m->own ?: device_memory(s, skew + bytes), m->there = (place){m->own->memory, skew};
    if (m->on_device) return;
    if (is_callers(m) && s->visit->is_shared) m->sent = memcpy(m->sent ?: host_memory(s, 0, bytes), m->low, bytes);
    save_there(s, m), s->visit->is_spoilt |= m->is_lent && s->is_unsaved;
    transfer(s, m->there, m->sent ?: m->low, bytes, 1);
    m->on_device = 1;
}

/* Where the arrays of a launch are. One that has no mirror, such as a scalar, gets one until `after_launch`. */
static void before_launch(session *s, int count, const tn_view *views, place *places) {
    static const tn_slot passing;
    int known = s->count;
    for (int k = 0; k < count; k++) {
        mirror span = span_of(views[k]), *m = find(s, views[k].data);
        span.slot = &passing;
        if (span.low && (!m || m >= s->mirrors + known)) add(s, known, span);
    }
    for (int k = 0; k < count; k++)
        if (span_of(views[k]).low) bring_to_device(s, find(s, views[k].data));
    for (int k = 0; k < count; k++) {
        mirror *m = span_of(views[k]).low ? find(s, views[k].data) : 0;
        places[k] = m ? place_of(m, views[k].data) : (place){0};
        if (m && views[k].writes) save_there(s, m), m->on_host = 0;
    }
}

static void after_launch(session *s, int known) {
    s->visit->launches++, s->visit->is_spoilt |= s->is_unsaved;
    for (; s->count > known; drop(s->mirrors + --s->count)) {
        mirror *m = s->mirrors + s->count - 1;
        if (!m->on_host) settle_checks(s), bring_to_host(s, m);
    }
}
