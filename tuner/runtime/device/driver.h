/* What the runtime needs of CUDA or OpenCL. abi.h and device.h precede this text.
   One call works on one in-order queue. Each function gives 0, or else the API's error code. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* `memory` is a CUdeviceptr or a cl_mem. The offset is in bytes. */
typedef struct { void *memory; int64_t offset; } place;
typedef struct { place at; int64_t row, column; } placed_matrix;

static int is_out_of_memory(int code);
/* Around each call, on the calling thread. */
static int enter(void *queue);
static void leave(void);
/* These two may also be used outside a call. */
static int allocate(int64_t bytes, void **memory);
static void release(void *memory);
/* When these two return, the host's memory has been read or written. */
static int upload(void *queue, place to, const void *from, int64_t bytes);
static int download(void *queue, void *to, place from, int64_t bytes);
static int copy(void *queue, place to, place from, int64_t bytes);
/* Any thread may launch any kernel at any time. */
static int start(void *queue, void *kernel, int64_t blocks, int threads, int count, const tn_value *arguments);
/* As `Call` in the IR describes it, for any strides. */
static int multiply(void *queue, int size, int64_t m, int64_t n, int64_t k, double alpha, double beta,
                    placed_matrix a, placed_matrix b, placed_matrix c);
static int wait_for(void *queue);
/* An event that happens when all that is queued has been done. `between` needs both to have happened. */
static int mark(void *queue, void **event);
static int between(void *first, void *last, double *seconds);
static void forget(void *event);

/* The API's headers are not needed: its functions are looked up by name. */
#define FIND(table, name) if (!(*(void **)&table.name = dlsym(library, #name))) return #name
