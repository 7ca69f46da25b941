/* Matrix products through cuBLAS, for any strides. cuda.c precedes this text. */

enum { PLAIN, TRANSPOSED };
enum { DEFAULT_MATH = 0 };  /* which uses no TF32 */
enum { ALLOC_FAILED = 3 };
enum { BLAS_ERRORS = 100000 }; /* added to cuBLAS's codes, to keep them apart from the driver's */
enum { THREADS = 256, MOST_BLOCKS = 1 << 16 };
/* A product with more terms in each sum repays a copy of an operand that cuBLAS cannot take. */
enum { FEW_TERMS = 16 };

typedef int routine(void *handle, int turn_a, int turn_b, int m, int n, int k, const void *alpha, address a,
                    int lda, address b, int ldb, const void *beta, address c, int ldc);

static struct {
    int (*cublasCreate_v2)(void **handle);
    int (*cublasSetMathMode)(void *handle, int mode);
    int (*cublasSetStream_v2)(void *handle, void *stream);
    routine *cublasSgemm_v2, *cublasDgemm_v2;
} blas;

/* The kernels of products.cu, for float and for double. */
static void *multiplying[2], *moving[2];

static pthread_mutex_t handle_lock = PTHREAD_MUTEX_INITIALIZER;
static void *handle, *handle_queue;

typedef struct { address data; int64_t row, column; } matrix;
typedef struct { void *queue; int size; int64_t m, n, k; double alpha, beta; } product;

static matrix transposed(matrix x) { return (matrix){x.data, x.column, x.row}; }

/* The distance between rows if BLAS can take the matrix as it is, else 0. */
static int64_t pitch(matrix x, int64_t rows, int64_t columns) {
    int64_t distance = rows == 1 ? columns : x.row;
    return (columns == 1 || x.column == 1) && distance >= columns && distance < 1u << 31 ? distance : 0;
}

static int64_t either_pitch(matrix x, int64_t rows, int64_t columns) {
    return pitch(x, rows, columns) ?: pitch(transposed(x), columns, rows);
}

/* BLAS scales the sum, not the terms: with 0 it skips NaNs, and with an extreme it may overflow. */
static int is_mild(double alpha) { return __builtin_fabs(alpha) > 0x1p-30 && __builtin_fabs(alpha) < 0x1p30; }

static int for_each_element(const product *p, void **kernels, int64_t elements, const void **arguments) {
    int64_t blocks = (elements + THREADS - 1) / THREADS;
    return start_with(p->queue, kernels[p->size == 8], blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS, THREADS, arguments);
}

#define PARTS(x) &x.data, &x.row, &x.column

static int move(const product *p, matrix to, matrix from, int64_t rows, int64_t columns) {
    return for_each_element(p, moving, rows * columns, (const void *[]){&rows, &columns, PARTS(to), PARTS(from)});
}

static int term_by_term(product p, matrix a, matrix b, matrix c) {
    const void *arguments[] = {&p.m, &p.n, &p.k, &p.alpha, &p.beta, PARTS(a), PARTS(b), PARTS(c)};
    return for_each_element(&p, multiplying, p.m * p.n, arguments);
}

/* The handle is made for the first product, since that takes a good part of a second. */
static int aim_handle(void *queue) {
    if (!handle) {
        void *made;
        int status = blas.cublasCreate_v2(&made) ?: blas.cublasSetMathMode(made, DEFAULT_MATH);
        if (status) return status;
        handle = made;
    }
    int status = queue == handle_queue ? 0 : blas.cublasSetStream_v2(handle, queue);
    if (!status) handle_queue = queue;
    return status;
}

/* cuBLAS is column-major: to it, this is the transpose of C, from those of B and A. */
static int with_blas(const product *p, matrix a, matrix b, matrix c) {
    float singles[] = {p->alpha, p->beta};
    const void *alpha = p->size == 8 ? (const void *)&p->alpha : singles;
    const void *beta = p->size == 8 ? (const void *)&p->beta : singles + 1;
    pthread_mutex_lock(&handle_lock);
    int status = aim_handle(p->queue) ?: (p->size == 8 ? blas.cublasDgemm_v2 : blas.cublasSgemm_v2)(
        handle, pitch(b, p->k, p->n) ? PLAIN : TRANSPOSED, pitch(a, p->m, p->k) ? PLAIN : TRANSPOSED, p->n, p->m, p->k,
        alpha, b.data, either_pitch(b, p->k, p->n), a.data, either_pitch(a, p->m, p->k),
        beta, c.data, pitch(c, p->m, p->n));
    pthread_mutex_unlock(&handle_lock);
    /* cuBLAS has no words for the fault of an earlier kernel. */
    return !status ? 0 : api.cuStreamSynchronize(p->queue) ?: status == ALLOC_FAILED ? OUT_OF_MEMORY : BLAS_ERRORS + status;
}

/* Room for a packed copy, in whole lines of 256 bytes. */
static double room(const product *p, int is_usable, int64_t rows, int64_t columns) {
    return is_usable ? 0 : __builtin_ceil((double)rows * columns * p->size / 256) * 256;
}

static int through_copies(const product *p, matrix a, matrix b, matrix c) {
    double for_a = room(p, either_pitch(a, p->m, p->k) > 0, p->m, p->k);
    double for_b = room(p, either_pitch(b, p->k, p->n) > 0, p->k, p->n);
    double for_c = room(p, pitch(c, p->m, p->n) > 0, p->m, p->n), bytes = for_a + for_b + for_c;
    if (!bytes) return with_blas(p, a, b, c);
    address spare;
    if (p->k <= FEW_TERMS || bytes > 1e15 || api.cuMemAllocAsync(&spare, bytes, p->queue))
        return term_by_term(*p, a, b, c);
    matrix x = for_a ? (matrix){spare, p->k, 1} : a, y = for_b ? (matrix){spare + (address)for_a, p->n, 1} : b;
    matrix z = for_c ? (matrix){spare + (address)(for_a + for_b), p->n, 1} : c;
    int error = for_a ? move(p, x, a, p->m, p->k) : 0;
    if (!error && for_b) error = move(p, y, b, p->k, p->n);
    if (!error && for_c && p->beta) error = move(p, z, c, p->m, p->n);
    if (!error) error = with_blas(p, x, y, z);
    if (!error && for_c) error = move(p, c, z, p->m, p->n);
    int late = api.cuMemFreeAsync(spare, p->queue);
    return error ? error : late;
}

static matrix matrix_of(placed_matrix x) { return (matrix){address_of(x.at), x.row, x.column}; }

static int by_layout(product p, matrix a, matrix b, matrix c) {
    if (p.m <= 0 || p.n <= 0) return 0;
    if (!pitch(c, p.m, p.n) && pitch(transposed(c), p.n, p.m))
        return by_layout((product){p.queue, p.size, p.n, p.m, p.k, p.alpha, p.beta}, transposed(b), transposed(a), transposed(c));
    if (!is_mild(p.alpha) || p.k <= 0 || (p.m | p.n | p.k) >= 1u << 31) return term_by_term(p, a, b, c);
    return through_copies(&p, a, b, c);
}

static int multiply(void *queue, int size, int64_t m, int64_t n, int64_t k, double alpha, double beta,
                    placed_matrix a, placed_matrix b, placed_matrix c) {
    return by_layout((product){queue, size, m, n, k, alpha, beta}, matrix_of(a), matrix_of(b), matrix_of(c));
}

/* Gives null, or else the name of a function that the library lacks. */
const char *tuner_use_cublas(void *library, void **kernels) {
    FIND(blas, cublasCreate_v2); FIND(blas, cublasSetMathMode); FIND(blas, cublasSetStream_v2);
    FIND(blas, cublasSgemm_v2); FIND(blas, cublasDgemm_v2);
    multiplying[0] = kernels[0], multiplying[1] = kernels[1], moving[0] = kernels[2], moving[1] = kernels[3];
    return 0;
}
