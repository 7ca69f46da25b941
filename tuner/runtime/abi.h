/* What generated code and its host agree on. No system header is needed. */
typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;

typedef union { int64_t i; double f; void *p; } tn_word;

/* A kernel returns the number of its result's form, or one of these, or TN_CHECK - k for check k. */
enum { TN_REJECTED = -1, TN_NO_MEMORY = -2, TN_HOST_ERROR = -3, TN_CHECK = -4 };

/* Memory that is kept from one use to the next. */
typedef struct { char *data; double bytes; void *owner; } tn_slot;

typedef struct { void *data; int64_t row, column; } tn_matrix;

typedef struct tn_context tn_context;

/* The iterations of a parallel loop from `first` to `stop`. */
typedef int tn_share(tn_context *cx, int thread, const void *given, int64_t first, int64_t stop);

struct tn_context {
    int64_t threads;
    tn_slot *scratch;  /* slot k of thread t is scratch[k * threads + t] */
    tn_slot *results;  /* memory that is handed to the caller */
    void **pointers;   /* the arrays that are chosen at run time */
    double *timings;   /* seconds, by region */
    void *(*grow)(tn_slot *slot, double bytes);
    void *(*result)(tn_context *cx, tn_slot *slot, int dtype, int rank, const int64_t *shape);
    int (*host)(tn_context *cx, const tn_word *words);
    void (*gemm)(tn_context *cx, int size, int64_t threads, int64_t m, int64_t n, int64_t k,
                 double alpha, double beta, tn_matrix a, tn_matrix b, tn_matrix c);
    double (*now)(void);
    /* Runs a loop in even shares, or else `chunk` iterations at a time. `work` is 1 if it barely repays that. */
    int (*parallel)(tn_context *cx, tn_share *share, const void *given, int64_t low, int64_t high,
                    int64_t chunk, double work);
    void *session; /* of a call that uses a GPU */
};

typedef int tn_kernel(tn_context *cx, const tn_word *in, tn_word *out);
