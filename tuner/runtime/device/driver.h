/* What the runtime needs of CUDA or OpenCL. abi.h precedes this text.
   One call works on one in-order queue. Each function gives 0, or else the API's error code. */

/* `memory` is a CUdeviceptr or a cl_mem. The offset is in bytes, and may be negative. */
typedef struct { void *memory; int64_t offset; } tn_place;
typedef struct { tn_place at; int64_t row, column; } tn_device_matrix;

typedef struct tn_driver tn_driver;

struct tn_driver {
    int out_of_memory; /* the code that means it */
    /* Around each call, on the calling thread. */
    int (*enter)(tn_driver *self, void *queue);
    int (*leave)(tn_driver *self, void *queue);
    int (*allocate)(tn_driver *self, int64_t bytes, void **memory);
    int (*release)(tn_driver *self, void *memory);
    /* When these two return, the host's memory has been read or written. */
    int (*upload)(tn_driver *self, void *queue, tn_place to, const void *from, int64_t bytes);
    int (*download)(tn_driver *self, void *queue, void *to, tn_place from, int64_t bytes);
    int (*copy)(tn_driver *self, void *queue, tn_place to, tn_place from, int64_t bytes);
    /* The arguments are `status`, each place's memory and offset, and the words. Any thread may
       launch any kernel at any time. */
    int (*launch)(tn_driver *self, void *queue, void *kernel, int64_t blocks, int64_t threads, void *status,
                  int places, const tn_place *place, int words, const int64_t *word);
    /* As `Call` in the IR describes it, for any strides. Null where there is no BLAS. */
    int (*gemm)(tn_driver *self, void *queue, int size, int64_t m, int64_t n, int64_t k, double alpha,
                double beta, tn_device_matrix a, tn_device_matrix b, tn_device_matrix c);
    int (*wait)(tn_driver *self, void *queue);
    /* An event that happens when all that is queued has been done. `between` needs both to have happened. */
    int (*mark)(tn_driver *self, void *queue, void **event);
    int (*between)(tn_driver *self, void *first, void *last, double *seconds);
    int (*forget)(tn_driver *self, void *event);
};
