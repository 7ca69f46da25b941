/* Runs a kernel for Python: unpacks the inputs, releases the GIL, and lends it memory and BLAS.
   abi.h and the other C files here precede this text. Python's headers are not needed: what is used
   of its stable ABI is declared here, and so is the start of an ndarray, which NumPy keeps fixed. */
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ssize_t;
typedef struct PyObject PyObject;

PyObject *PyTuple_GetItem(PyObject *, ssize_t), *PyTuple_New(ssize_t);
PyObject *PyLong_FromLongLong(long long), *PyFloat_FromDouble(double);
PyObject *PyBytes_FromStringAndSize(const char *, ssize_t), *PyErr_Occurred(void);
PyObject *PyObject_CallFunctionObjArgs(PyObject *, ...), *PyErr_NoMemory(void);
int PyTuple_SetItem(PyObject *, ssize_t, PyObject *), PyObject_IsTrue(PyObject *);
long long PyLong_AsLongLong(PyObject *);
unsigned long long PyLong_AsUnsignedLongLongMask(PyObject *);
double PyFloat_AsDouble(PyObject *);
void Py_IncRef(PyObject *), Py_DecRef(PyObject *), PyErr_Clear(void), PyEval_RestoreThread(void *);
void PyErr_Fetch(PyObject **, PyObject **, PyObject **), PyErr_Restore(PyObject *, PyObject *, PyObject *);
void *PyEval_SaveThread(void), *PyLong_AsVoidPtr(PyObject *);
PyObject *PyCapsule_New(void *, const char *, void (*)(PyObject *));
void *PyCapsule_GetPointer(PyObject *, const char *);
typedef struct { const char *name; void *function; int flags; const char *doc; } method;
enum { ONE_ARGUMENT = 0x8, VECTOR_OF_ARGUMENTS = 0x80 };
PyObject *PyCMethod_New(method *, PyObject *, PyObject *, PyObject *), *PyLong_FromVoidPtr(void *);

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

typedef struct { char *data; int rank; ssize_t *shape, *strides; PyObject *base, *dtype; int flags; } array;
enum { ALIGNED = 0x100, WRITEABLE = 0x400 };

static ssize_t header_size;
static PyObject *empty, *dtypes;
static int64_t most_threads;
static int forked;

static array *as_array(PyObject *object) { return (array *)((char *)object + header_size); }

/* Scratch memory */

/* A call takes a workspace and gives it back, so there are as many as ever ran at once. */
typedef struct workspace { struct workspace *next; int64_t count; tn_slot *slots; } workspace;
static workspace *idle; /* guarded by the GIL */
enum { HUGE_PAGE = 2 << 20, KEPT_BYTES = 1 << 30 };

static void *grow(tn_slot *slot, double bytes) {
    static unsigned turn;
    free(slot->owner);
    *slot = (tn_slot){0};
    if (!(bytes < 1e18)) return 0;
#ifdef __SANITIZE_ADDRESS__
    /* With no room to spare, so that the first byte out of bounds is reported. */
    slot->bytes = (size_t)(bytes > 1 ? bytes : 1);
    if (posix_memalign(&slot->owner, 64, slot->bytes)) *slot = (tn_slot){0};
    return slot->data = slot->owner;
#endif
    /* Staggered starts keep equal arrays out of each other's cache sets. */
    size_t offset = __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED) % 12 * 320;
    size_t size = (size_t)(bytes > 0 ? bytes : 0) + 64;
    if (size < HUGE_PAGE) size *= 2;
    if (posix_memalign(&slot->owner, size < HUGE_PAGE ? 64 : HUGE_PAGE, size + offset + 64))
        return slot->owner = 0;
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGE) madvise(slot->owner, size + offset, MADV_HUGEPAGE);
#endif
    slot->bytes = size;
    return slot->data = (char *)slot->owner + offset;
}

static workspace *take_workspace(int64_t count) {
    workspace *space = idle ? idle : calloc(1, sizeof *space);
    if (!space) return 0;
    if (space->count < count) {
        tn_slot *more = realloc(space->slots, count * sizeof *more);
        if (!more) return 0;
        memset(more + space->count, 0, (count - space->count) * sizeof *more);
        space->slots = more, space->count = count;
    }
    idle = space->next;
    return space;
}

static void give_back(workspace *space, int64_t used) {
    double kept = 0;
    for (int64_t k = 0; k < used; k++)
        if ((kept += space->slots[k].bytes) > KEPT_BYTES) {
            kept -= space->slots[k].bytes;
            free(space->slots[k].owner);
            space->slots[k] = (tn_slot){0};
        }
    space->next = idle, idle = space;
}

void tuner_junk_scratch(void) {
    for (workspace *space = idle; space; space = space->next)
        for (int64_t k = 0; k < space->count; k++)
            if (space->slots[k].data) memset(space->slots[k].data, 0x7b, space->slots[k].bytes);
}

/* Calls back into Python */

typedef struct {
    tn_context cx;
    void *thread_state;
    PyObject *host;
    const int64_t *request_words;
    heap *heap;
    team team;
} call;

/* From NumPy's table of functions, whose positions are fixed. */
static PyObject *(*set_handler)(PyObject *), *usual_handler, *own_handler;

void tuner_use_handlers(PyObject *table) {
    void **api = PyCapsule_GetPointer(table, 0);
    if (!api || !(own_handler = PyCapsule_New(&recycling, "mem_handler", 0))) return;
    set_handler = api[304], usual_handler = *(PyObject **)api[306];
}

/* A tiny result is not worth a change of handler, and the program's own handler stays. */
static PyObject *new_array(PyObject *extents, int dtype, double elements) {
    PyObject *before = elements >= 4096 ? set_handler(own_handler) : 0, *error[3];
    if (before && before != usual_handler) Py_DecRef(set_handler(before));
    PyObject *made = PyErr_Occurred() ? 0 : PyObject_CallFunctionObjArgs(empty, extents, PyTuple_GetItem(dtypes, dtype), NULL);
    if (before == usual_handler) {
        PyErr_Fetch(error, error + 1, error + 2);
        Py_DecRef(set_handler(before));
        PyErr_Restore(error[0], error[1], error[2]);
    }
    Py_DecRef(before);
    return made;
}

static void *result(tn_context *cx, tn_slot *slot, int dtype, int rank, const int64_t *shape) {
    call *self = (call *)cx;
    double elements = 1, had = 1;
    for (int k = 0; k < rank; k++) elements *= shape[k], had *= slot->owner ? as_array(slot->owner)->shape[k] : 0;
    if (slot->owner && had == elements) return slot->data;
    PyEval_RestoreThread(self->thread_state);
    Py_DecRef(slot->owner);
    *slot = (tn_slot){0};
    PyObject *extents = PyTuple_New(rank);
    for (int k = 0; extents && k < rank; k++) PyTuple_SetItem(extents, k, PyLong_FromLongLong(shape[k]));
    if (extents) slot->owner = new_array(extents, dtype, elements);
    Py_DecRef(extents);
    if (slot->owner) {
        array *made = as_array(slot->owner);
        slot->data = made->data;
        slot->bytes = rank ? (double)made->shape[0] * made->strides[0] : 1;
    }
    self->thread_state = PyEval_SaveThread();
    return slot->data;
}

static int host(tn_context *cx, const tn_word *words) {
    call *self = (call *)cx;
    if (!self->request_words[words[0].i]) {
        if (words[1].i < 0) return draw(words + 2);
        return (!self->heap && !(self->heap = calloc(1, sizeof(heap)))) || operate(self->heap, words + 1);
    }
    PyEval_RestoreThread(self->thread_state);
    PyObject *packed = PyBytes_FromStringAndSize((const char *)words, 8 * self->request_words[words[0].i]);
    PyObject *answer = packed ? PyObject_CallFunctionObjArgs(self->host, packed, NULL) : 0;
    Py_DecRef(packed);
    Py_DecRef(answer);
    self->thread_state = PyEval_SaveThread();
    return !answer;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int parallel(tn_context *cx, tn_share *share, const void *given, int64_t low, int64_t high,
                    int64_t chunk, double work) {
    return run_job(&((call *)cx)->team, (job){share, given, low, high, chunk}, work);
}

/* See measure/cores.py. */
double tuner_round_trip(void) {
    enum { TRIPS = 100, PATIENCE = 1 << 19 };
    static APART int64_t ball;
    double seconds = __builtin_inf();
    if (forked || most_threads < 2 || omp_get_max_threads() < 2) return 0;
    ball = 0;
#pragma omp parallel num_threads(most_threads < omp_get_max_threads() ? most_threads : omp_get_max_threads())
    {
        int64_t turn = omp_get_thread_num(), spins = 0;
        double began = 0;
        for (; turn < 2 * TRIPS + 3 && omp_get_thread_num() < 2 && spins < PATIENCE; spins++)
            if (__atomic_load_n(&ball, __ATOMIC_ACQUIRE) == turn) {
                if (turn == 2) began = now();
                if (turn == 2 * TRIPS + 2) seconds = (now() - began) / TRIPS;
                __atomic_store_n(&ball, turn + 1, __ATOMIC_RELEASE), turn += 2;
            }
    }
    return seconds;
}

/* BLAS: the one that NumPy has loaded, held to one thread and called from ours. */

static struct { void *gemm[2], *gemv[2]; void (*set_threads)(int); int (*threads)(void); int wide; } blas;
static int blas_users, blas_threads; /* guarded by the GIL */
enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

void tuner_use_blas(void **functions, int wide) {
    blas.gemm[0] = functions[0], blas.gemm[1] = functions[1];
    blas.gemv[0] = functions[2], blas.gemv[1] = functions[3];
    blas.set_threads = (void (*)(int))functions[4], blas.threads = (int (*)(void))functions[5];
    blas.wide = wide;
}

static tn_matrix transposed(tn_matrix x) { return (tn_matrix){x.data, x.column, x.row}; }

/* The distance between rows if BLAS can take the matrix as it is, else 0. */
static int64_t pitch(tn_matrix x, int64_t rows, int64_t columns) {
    int64_t distance = rows == 1 ? columns : x.row;
    return (columns == 1 || x.column == 1) && distance >= columns && distance < 1u << 31 ? distance : 0;
}

/* BLAS scales the sum, not the terms: with 0 it skips NaNs, and with an extreme it may overflow. */
static int is_mild(double alpha) { return __builtin_fabs(alpha) > 0x1p-30 && __builtin_fabs(alpha) < 0x1p30; }

#define MULTIPLY(name, T, I) \
static void name(int64_t m, int64_t n, int64_t k, T alpha, T beta, tn_matrix a, tn_matrix b, tn_matrix c) { \
    int double_ = sizeof(T) == 8, usable = blas.gemm[0] && is_mild(alpha) && k > 0 && (m | n | k) < 1u << 31; \
    int64_t lda = pitch(a, m, k), ldb = pitch(b, k, n), ldc = pitch(c, m, n); \
    int ta = lda ? PLAIN : TRANSPOSED, tb = ldb ? PLAIN : TRANSPOSED; \
    if (!lda) lda = pitch(transposed(a), k, m); \
    if (!ldb) ldb = pitch(transposed(b), n, k); \
    T *x = a.data, *y = b.data, *z = c.data; \
    if (usable && n == 1 && lda && b.row > 0 && c.row > 0 && (b.row | c.row) < 1u << 31) { \
        if (beta != 1) for (int64_t i = 0; i < m; i++) z[i * c.row] = beta ? beta * z[i * c.row] : 0; \
        ((void (*)(int, int, I, I, T, T *, I, T *, I, T, T *, I))blas.gemv[double_])( \
            ROW_MAJOR, ta, ta == PLAIN ? m : k, ta == PLAIN ? k : m, alpha, x, lda, y, b.row, 1, z, c.row); \
    } else if (usable && lda && ldb && ldc) { \
        ((void (*)(int, int, int, I, I, I, T, T *, I, T *, I, T, T *, I))blas.gemm[double_])( \
            ROW_MAJOR, ta, tb, m, n, k, alpha, x, lda, y, ldb, beta, z, ldc); \
    } else for (int64_t i = 0; i < m; i++) { \
        if (beta != 1) for (int64_t j = 0; j < n; j++) \
            z[i * c.row + j * c.column] = beta ? beta * z[i * c.row + j * c.column] : 0; \
        for (int64_t p = 0; p < k; p++) \
            for (int64_t j = 0; j < n; j++) \
                z[i * c.row + j * c.column] += alpha * x[i * a.row + p * a.column] * y[p * b.row + j * b.column]; \
    } \
}
MULTIPLY(single_narrow, float, int) MULTIPLY(single_wide, float, int64_t)
MULTIPLY(double_narrow, double, int) MULTIPLY(double_wide, double, int64_t)

static tn_matrix moved(tn_matrix x, int size, int64_t rows, int64_t columns) {
    return (tn_matrix){(char *)x.data + size * (rows * x.row + columns * x.column), x.row, x.column};
}

typedef struct { int size; int64_t parts, m, n, k; double alpha, beta; tn_matrix a, b, c; } product;
static tn_share multiply_parts;

static void gemm(tn_context *cx, int size, int64_t threads, int64_t m, int64_t n, int64_t k,
                 double alpha, double beta, tn_matrix a, tn_matrix b, tn_matrix c) {
    if (m <= 0 || n <= 0) return;
    if (n > 1 && (m == 1 || !pitch(c, m, n)) && (m == 1 || pitch(transposed(c), n, m))) {
        gemm(cx, size, threads, n, m, k, alpha, beta, transposed(b), transposed(a), transposed(c));
        return;
    }
    int64_t along = m >= n ? m : n, parts = (double)m * n * k < (n == 1 ? 3e4 : 2e5) || along < 16 ? 1 : threads;
    if (parts == 1) { /* Even a team of one costs more than a small product. */
        if (size == 4) (blas.wide ? single_wide : single_narrow)(m, n, k, alpha, beta, a, b, c);
        else (blas.wide ? double_wide : double_narrow)(m, n, k, alpha, beta, a, b, c);
        return;
    }
    product whole = {size, parts, m, n, k, alpha, beta, a, b, c};
    parallel(cx, multiply_parts, &whole, 0, parts, 0, WORTH_A_REGION);
}

static int multiply_parts(tn_context *cx, int thread, const void *given, int64_t part, int64_t end) {
    const product p = *(const product *)given;
    for (int64_t along = p.m >= p.n ? p.m : p.n; part < end; part++) {
        int64_t first = along * part / p.parts & ~7, stop = part + 1 < p.parts ? along * (part + 1) / p.parts & ~7 : along;
        int64_t i = p.m >= p.n ? first : 0, j = first - i;
        gemm(cx, p.size, 1, p.m >= p.n ? stop - first : p.m, p.m >= p.n ? p.n : stop - first, p.k, p.alpha, p.beta,
             moved(p.a, p.size, i, 0), moved(p.b, p.size, 0, j), moved(p.c, p.size, i, j));
    }
    return 0;
}

/* The call */

/* libgomp's threads do not survive a fork, and waiting for them would hang. */
static void after_fork(void) { forked = 1; }

void tuner_start(ssize_t header, PyObject *allocate, PyObject *types, int64_t threads, int64_t spins) {
    header_size = header, empty = allocate, dtypes = types, most_threads = threads, most_spins = spins;
    Py_IncRef(empty), Py_IncRef(dtypes);
    pthread_atfork(0, 0, after_fork);
}

typedef struct { int64_t kind, itemsize, written; } input;
typedef struct {
    tn_kernel *kernel;
    int64_t inputs, in_words, out_words, scratch, results, pointers, regions, blas, pairs;
    int64_t standing; /* for how many more calls the threads stand by; guarded by the GIL */
    const input *input;
    const int64_t *pair, *request_words;
    double *timings;
} plan;
enum { STANDING_CALLS = 4 };
typedef struct { char *low, *high; } reach;

/* Whether two indices may name one element, by the test that sorted strides allow. */
static int overlaps_itself(const array *a, int64_t itemsize) {
    for (int k = 0; k < a->rank; k++) {
        ssize_t stride = labs(a->strides[k]), below = itemsize;
        for (int j = 0; j < a->rank; j++) {
            ssize_t other = labs(a->strides[j]);
            if (j != k && (other < stride || (other == stride && j < k))) below += other * (a->shape[j] - 1);
        }
        if (a->shape[k] > 1 && stride < below) return 1;
    }
    return 0;
}

static tn_word *unpack_array(const array *a, const input *wanted, tn_word *word, reach *span) {
    if (!(a->flags & ALIGNED) || (wanted->written && !(a->flags & WRITEABLE))) return 0;
    int filled = 1;
    *span = (reach){a->data, a->data + wanted->itemsize};
    (word++)->p = a->data;
    for (int k = 0; k < a->rank; k++) {
        if (a->strides[k] % wanted->itemsize) return 0;
        word[k].i = a->shape[k], word[a->rank + k].i = a->strides[k] / wanted->itemsize;
        *(a->strides[k] < 0 ? &span->low : &span->high) += a->strides[k] * (a->shape[k] - 1);
        filled &= a->shape[k] > 0;
    }
    if (!filled) *span = (reach){0};
    return filled && wanted->written && overlaps_itself(a, wanted->itemsize) ? 0 : word + 2 * a->rank;
}

static int unpack(const plan *p, PyObject *inputs, tn_word *word) {
    reach spans[p->inputs + 1];
    for (int64_t k = 0; k < p->inputs; k++) {
        PyObject *value = PyTuple_GetItem(inputs, k);
        if (!value) return 0;
        switch (p->input[k].kind) {
        case 'a': if (!(word = unpack_array(as_array(value), p->input + k, word, spans + k))) return 0; break;
        case 'g': break;
        case 'f': (word++)->f = PyFloat_AsDouble(value); break;
        case 'b': (word++)->i = PyObject_IsTrue(value); break;
        case 'u': (word++)->i = PyLong_AsUnsignedLongLongMask(value); break;
        default: (word++)->i = PyLong_AsLongLong(value);
        }
        if (PyErr_Occurred()) return 0;
    }
    for (int64_t k = 0; k < p->pairs; k++) {
        reach x = spans[p->pair[2 * k]], y = spans[p->pair[2 * k + 1]];
        if (x.low >= y.high || y.low >= x.high) continue;
        int64_t first = p->pair[2 * k];
        if (first != p->pair[2 * k + 1]) return 0;
        if (overlaps_itself(as_array(PyTuple_GetItem(inputs, first)), p->input[first].itemsize)) return 0;
    }
    return 1;
}

static void release_heap(PyObject *capsule) { close_heap(PyCapsule_GetPointer(capsule, 0)); }

/* Takes the plan's address, the inputs, and what answers host requests. Gives the status, the
   result's words as bytes, and then the arrays and the heap that own the results' memory. */
static PyObject *run(PyObject *unbound, PyObject *const *args, ssize_t count) {
    plan *p = PyLong_AsVoidPtr(args[0]);
    PyObject *inputs = args[1], *on_request = args[2];
    tn_word in[p->in_words + 1], out[p->out_words + 1];
    tn_slot results[p->results + 1];
    void *pointers[p->pointers + 1];
    tn_slot *objects = results + p->results;
    memset(results, 0, sizeof results), memset(pointers, 0, sizeof pointers), memset(out, 0, sizeof out);
    int status = TN_REJECTED;
    if (unpack(p, inputs, in)) {
        int64_t threads = forked || omp_in_parallel() ? 1 : omp_get_max_threads();
        if (threads > most_threads) threads = most_threads;
        workspace *space = take_workspace(p->scratch * threads);
        if (!space) return PyErr_NoMemory();
        call self = {{threads, space->slots, results, pointers, p->timings, grow, result, host, gemm, now, parallel},
                     0, on_request, p->request_words, .team.cx = &self.cx};
        /* A request to Python may fork, or use OpenMP itself, so none is made from within a region. */
        int stands = threads > 1 && p->standing > 0 && !PyObject_IsTrue(on_request);
        memset(p->timings, 0, p->regions * sizeof *p->timings);
        int limits_blas = p->blas && blas.set_threads;
        if (limits_blas && !blas_users++) blas_threads = blas.threads(), blas.set_threads(1);
        self.thread_state = PyEval_SaveThread();
        status = stands ? run_with_team(&self.team, p->kernel, in, out) : p->kernel(&self.cx, in, out);
        PyEval_RestoreThread(self.thread_state);
        if (status != TN_REJECTED) p->standing = repays_standing_by(&self.team) ? STANDING_CALLS : p->standing - 1;
        if (limits_blas && !--blas_users) blas.set_threads(blas_threads);
        give_back(space, p->scratch * threads);
        if (self.heap && !(status >= 0 && (objects->owner = PyCapsule_New(self.heap, 0, release_heap))))
            close_heap(self.heap);
    } else PyErr_Clear();
    int64_t owners = 0;
    for (int64_t k = 0; k <= p->results; k++) owners += !!results[k].owner;
    PyObject *answer = PyErr_Occurred() ? 0 : PyTuple_New(2 + owners);
    for (int64_t k = 0, at = 2; k <= p->results; k++)
        if (answer && results[k].owner) PyTuple_SetItem(answer, at++, results[k].owner);
        else Py_DecRef(results[k].owner);
    if (!answer) return 0;
    PyTuple_SetItem(answer, 0, PyLong_FromLongLong(status));
    PyTuple_SetItem(answer, 1, PyBytes_FromStringAndSize((const char *)out, 8 * p->out_words));
    return answer;
}

int tuner_accepts(const plan *p, PyObject *inputs) {
    tn_word in[p->in_words + 1];
    int accepted = unpack(p, inputs, in) && p->kernel(&(tn_context){.threads = 1}, in, 0) != TN_REJECTED;
    PyErr_Clear();
    return accepted;
}

/* The address of an array's first element, which Python itself is slow to give. */
static PyObject *address(PyObject *unbound, PyObject *object) {
    return PyLong_FromVoidPtr(as_array(object)->data);
}

/* Those two as built-in functions, which cost a tenth of a call through ctypes. */
PyObject *tuner_built_in(int which) {
    static method methods[] = {{"run", run, VECTOR_OF_ARGUMENTS}, {"address", address, ONE_ARGUMENT}};
    return PyCMethod_New(methods + which, 0, 0, 0);
}
