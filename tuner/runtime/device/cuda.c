/* driver.h over CUDA's driver API, but for `multiply`, which is in cublas.c. */

typedef uint64_t address;
enum { OUT_OF_MEMORY = 2, CAPTURE_UNSUPPORTED = 900 };

static struct {
    int (*cuCtxPushCurrent_v2)(void *context);
    int (*cuCtxPopCurrent_v2)(void **context);
    int (*cuMemAlloc_v2)(address *memory, size_t bytes);
    int (*cuMemFree_v2)(address memory);
    int (*cuMemAllocAsync)(address *memory, size_t bytes, void *stream);
    int (*cuMemFreeAsync)(address memory, void *stream);
    int (*cuMemcpyHtoDAsync_v2)(address to, const void *from, size_t bytes, void *stream);
    int (*cuMemcpyDtoHAsync_v2)(void *to, address from, size_t bytes, void *stream);
    int (*cuMemcpyDtoDAsync_v2)(address to, address from, size_t bytes, void *stream);
    int (*cuMemsetD32Async)(address to, unsigned value, size_t count, void *stream);
    int (*cuLaunchKernel)(void *kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
                          unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream,
                          const void **arguments, void **extra);
    int (*cuStreamIsCapturing)(void *stream, int *status);
    int (*cuStreamSynchronize)(void *stream);
    int (*cuEventCreate)(void **event, unsigned flags);
    int (*cuEventRecord)(void *event, void *stream);
    int (*cuEventElapsedTime)(float *milliseconds, void *first, void *last);
    int (*cuEventDestroy_v2)(void *event);
} api;
static void *context;

static address address_of(place at) { return (address)at.memory + at.offset; }

static int is_out_of_memory(int code) { return code == OUT_OF_MEMORY; }

static void leave(void) {
    void *popped;
    api.cuCtxPopCurrent_v2(&popped);
}

/* A call waits for the device, which would spoil a graph that is being captured. */
static int enter(void *queue) {
    int capturing = 0, error = api.cuCtxPushCurrent_v2(context);
    if (error) return error;
    error = api.cuStreamIsCapturing(queue, &capturing) ?: capturing ? CAPTURE_UNSUPPORTED : 0;
    if (error) leave();
    return error;
}

static int allocate(int64_t bytes, void **memory) {
    int error = api.cuCtxPushCurrent_v2(context);
    if (!error) error = api.cuMemAlloc_v2((address *)memory, bytes), leave();
    return error;
}

static void release(void *memory) {
    if (!api.cuCtxPushCurrent_v2(context)) api.cuMemFree_v2((address)memory), leave();
}

static int wait_for(void *queue) { return api.cuStreamSynchronize(queue); }

/* A number travels in the commands themselves, so that a time loop need not wait for it. */
static int upload(void *queue, place to, const void *from, int64_t bytes) {
    address target = address_of(to);
    if (bytes > 16 || (bytes | target) % 4) return api.cuMemcpyHtoDAsync_v2(target, from, bytes, queue) ?: wait_for(queue);
    int error = 0;
    for (int64_t k = 0; k < bytes && !error; k += 4) {
        unsigned value;
        memcpy(&value, (const char *)from + k, 4);
        error = api.cuMemsetD32Async(target + k, value, 1, queue);
    }
    return error;
}

static int download(void *queue, void *to, place from, int64_t bytes) {
    return api.cuMemcpyDtoHAsync_v2(to, address_of(from), bytes, queue) ?: wait_for(queue);
}

static int copy(void *queue, place to, place from, int64_t bytes) {
    return api.cuMemcpyDtoDAsync_v2(address_of(to), address_of(from), bytes, queue);
}

static int start_with(void *queue, void *kernel, int64_t blocks, int threads, const void **arguments) {
    return api.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, queue, arguments, 0);
}

static int start(void *queue, void *kernel, int64_t blocks, int threads, int count, const tn_value *arguments) {
    const void *values[count + 1];
    for (int k = 0; k < count; k++) values[k] = arguments[k].value;
    return start_with(queue, kernel, blocks, threads, values);
}

static int mark(void *queue, void **event) { return api.cuEventCreate(event, 0) ?: api.cuEventRecord(*event, queue); }

static int between(void *first, void *last, double *seconds) {
    float milliseconds = 0;
    int error = api.cuEventElapsedTime(&milliseconds, first, last);
    *seconds = 1e-3 * milliseconds;
    return error;
}

static void forget(void *event) { api.cuEventDestroy_v2(event); }

/* Gives null, or else the name of a function that the library lacks. */
const char *tuner_use_api(void *library, void *primary_context) {
    context = primary_context;
    FIND(api, cuCtxPushCurrent_v2); FIND(api, cuCtxPopCurrent_v2);
    FIND(api, cuMemAlloc_v2); FIND(api, cuMemFree_v2); FIND(api, cuMemAllocAsync); FIND(api, cuMemFreeAsync);
    FIND(api, cuMemcpyHtoDAsync_v2); FIND(api, cuMemcpyDtoHAsync_v2); FIND(api, cuMemcpyDtoDAsync_v2);
    FIND(api, cuMemsetD32Async); FIND(api, cuLaunchKernel);
    FIND(api, cuStreamIsCapturing); FIND(api, cuStreamSynchronize);
    FIND(api, cuEventCreate); FIND(api, cuEventRecord); FIND(api, cuEventElapsedTime); FIND(api, cuEventDestroy_v2);
    return 0;
}
