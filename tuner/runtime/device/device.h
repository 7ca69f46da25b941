/* What code that launches kernels asks of the runtime. abi.h precedes this text.
   None of these returns if the device fails, or if it finds that a kernel's check has failed. */

/* `geometry` is the extents, and then the strides in elements. */
typedef struct { void *data; int itemsize, rank, writes; const int64_t *geometry; } tn_view;
typedef struct { const void *value; int64_t bytes; } tn_value;

typedef struct {
    const char *keeps; /* for each check, '1' if what has been written stays when it fails */
    int words;         /* of the longest result */
    int has_checks;    /* in any kernel */
    int may_fail_late; /* after it has begun to write */
} tn_program;

typedef struct {
    int (*run)(tn_context *cx, tn_kernel *body, const tn_word *in, tn_word *out, tn_program program);
    void (*parameters)(tn_context *cx, int count, const tn_view *views);
    int (*is_lent)(tn_context *cx, const void *data);
    /* The slot now holds this array, whose contents do not matter. `writes` says that it may be returned. */
    void (*fresh)(tn_context *cx, const tn_slot *slot, tn_view view);
    /* Learns whether the checks of the kernels so far have held. */
    void (*settle)(tn_context *cx);
    /* The host is about to use the array that `data` is in. */
    void (*to_host)(tn_context *cx, const void *data, int writes);
    /* Where the element's value is: in its place, or else in `spare`. */
    void *(*peek)(tn_context *cx, void *element, void *spare, int bytes);
    void (*poke)(tn_context *cx, void *element, const void *value, int bytes);
    void (*launch)(tn_context *cx, void *kernel, double blocks, int threads, int may_fail,
                   int arrays, const tn_view *array, int values, const tn_value *value);
    void (*gemm)(tn_context *cx, int size, int64_t m, int64_t n, int64_t k, double alpha, double beta,
                 tn_matrix a, tn_matrix b, tn_matrix c);
    /* Around a region that is timed. */
    void (*begin)(tn_context *cx);
    void (*end)(tn_context *cx, int region);
} tn_device;
