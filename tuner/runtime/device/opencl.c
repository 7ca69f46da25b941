/* driver.h over OpenCL 1.2. */

enum { BLOCKING = 1, READ_WRITE = 1, COMMAND_END = 0x1283 };
enum { ALLOCATION_FAILURE = -4, OUT_OF_HOST_MEMORY = -6, INVALID_OPERATION = -59, INVALID_BUFFER_SIZE = -61 };

#define EVENTS uint32_t waits, void **wait, void **event
static struct {
    void *(*clCreateBuffer)(void *context, uint64_t flags, size_t bytes, void *host, int *error);
    int (*clReleaseMemObject)(void *memory);
    int (*clEnqueueWriteBuffer)(void *queue, void *to, uint32_t blocks, size_t at, size_t bytes, const void *from, EVENTS);
    int (*clEnqueueReadBuffer)(void *queue, void *from, uint32_t blocks, size_t at, size_t bytes, void *to, EVENTS);
    int (*clEnqueueFillBuffer)(void *queue, void *to, const void *pattern, size_t size, size_t at, size_t bytes, EVENTS);
    int (*clEnqueueCopyBuffer)(void *queue, void *from, void *to, size_t from_at, size_t to_at, size_t bytes, EVENTS);
    int (*clSetKernelArg)(void *kernel, uint32_t number, size_t bytes, const void *value);
    int (*clEnqueueNDRangeKernel)(void *queue, void *kernel, uint32_t rank, const size_t *offset,
                                  const size_t *all, const size_t *group, EVENTS);
    int (*clEnqueueMarkerWithWaitList)(void *queue, EVENTS);
    int (*clGetEventProfilingInfo)(void *event, uint32_t what, size_t bytes, void *value, size_t *size);
    int (*clReleaseEvent)(void *event);
    int (*clFlush)(void *queue);
    int (*clFinish)(void *queue);
} api;
static void *context;

static int is_out_of_memory(int code) {
    return code == ALLOCATION_FAILURE || code == OUT_OF_HOST_MEMORY || code == INVALID_BUFFER_SIZE;
}

static int enter(void *queue) { return 0; }
static void leave(void) {}

static int allocate(int64_t bytes, void **memory) {
    int error;
    *memory = api.clCreateBuffer(context, READ_WRITE, bytes, 0, &error);
    return error;
}

static void release(void *memory) { api.clReleaseMemObject(memory); }

/* A number travels in the command itself, so that a time loop need not wait for it. */
static int upload(void *queue, place to, const void *from, int64_t bytes) {
    if (bytes <= 16 && !(bytes & (bytes - 1)) && to.offset % bytes == 0)
        return api.clEnqueueFillBuffer(queue, to.memory, from, bytes, to.offset, bytes, 0, 0, 0);
    return api.clEnqueueWriteBuffer(queue, to.memory, BLOCKING, to.offset, bytes, from, 0, 0, 0);
}

static int download(void *queue, void *to, place from, int64_t bytes) {
    return api.clEnqueueReadBuffer(queue, from.memory, BLOCKING, from.offset, bytes, to, 0, 0, 0);
}

static int copy(void *queue, place to, place from, int64_t bytes) {
    return api.clEnqueueCopyBuffer(queue, from.memory, to.memory, from.offset, to.offset, bytes, 0, 0, 0);
}

static int start(void *queue, void *kernel, int64_t blocks, int threads, int count, const tn_value *arguments) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Arguments are part of the kernel. */
    size_t all = blocks * threads, group = threads;
    int error = 0;
    pthread_mutex_lock(&lock);
    for (int k = 0; k < count && !error; k++) error = api.clSetKernelArg(kernel, k, arguments[k].bytes, arguments[k].value);
    if (!error) error = api.clEnqueueNDRangeKernel(queue, kernel, 1, 0, &all, &group, 0, 0, 0);
    pthread_mutex_unlock(&lock);
    return error;
}

static int multiply(void *queue, int size, int64_t m, int64_t n, int64_t k, double alpha, double beta,
                    placed_matrix a, placed_matrix b, placed_matrix c) {
    return INVALID_OPERATION; /* No recipe calls BLAS on a device that has none. */
}

static int wait_for(void *queue) { return api.clFinish(queue); }

static int mark(void *queue, void **event) {
    return api.clEnqueueMarkerWithWaitList(queue, 0, 0, event) ?: api.clFlush(queue);
}

static int between(void *first, void *last, double *seconds) {
    uint64_t begun = 0, ended = 0;
    int error = api.clGetEventProfilingInfo(first, COMMAND_END, 8, &begun, 0)
        ?: api.clGetEventProfilingInfo(last, COMMAND_END, 8, &ended, 0);
    *seconds = 1e-9 * (int64_t)(ended - begun);
    return error;
}

static void forget(void *event) { api.clReleaseEvent(event); }

/* Gives null, or else the name of a function that the library lacks. */
const char *tuner_use_api(void *library, void *given_context) {
    context = given_context;
    FIND(api, clCreateBuffer); FIND(api, clReleaseMemObject);
    FIND(api, clEnqueueWriteBuffer); FIND(api, clEnqueueReadBuffer);
    FIND(api, clEnqueueFillBuffer); FIND(api, clEnqueueCopyBuffer);
    FIND(api, clSetKernelArg); FIND(api, clEnqueueNDRangeKernel);
    FIND(api, clEnqueueMarkerWithWaitList); FIND(api, clGetEventProfilingInfo); FIND(api, clReleaseEvent);
    FIND(api, clFlush); FIND(api, clFinish);
    return 0;
}
