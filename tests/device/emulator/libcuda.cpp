// A stand-in for NVIDIA's driver, which runs kernels on the CPU. It does the least that the real one
// promises, so that code which relies on luck fails:
// - Queued work is done only when something waits for it, and reads the host's memory only then.
// - The host cannot touch device memory. New memory holds junk, and an unmapped page follows it.
// - A fault in queued work is reported later, and from then on by every function.
//
// MOCK_CUDA_BUILDER is a command that, given a cubin's path, prints the path of its emulation.
// MOCK_CUDA_VERSION, MOCK_CUDA_DEVICES, MOCK_CUDA_ARCH and MOCK_CUDA_BYTES describe the machine.
// A launch with MOCK_CUDA_REFUSED_THREADS in a block fails.
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace {

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_DEVICE = 101 };
enum { INVALID_IMAGE = 200, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600 };
enum { ILLEGAL_ADDRESS = 700, JUNK = 0x7b };

using Work = std::function<void()>;
struct Stream { bool blocking, capturing; std::deque<Work> pending; long queued, done; };
struct Event { Stream *stream; long position; std::shared_ptr<double> time; };
struct Launch { bool (*run)(void *); void *state; };
using Binder = Launch (*)(unsigned blocks, unsigned threads, void **arguments);
struct Block { char *mapping; size_t mapped, bytes; };
struct Fault { int code, after; };

// Never destroyed, since Python frees memory until the very end.
struct State {
    std::recursive_mutex lock;
    pid_t process;
    int sticky, touching;
    size_t used;
    char contexts[8];
    Stream legacy{true};
    std::set<Stream *> streams;
    std::set<Event *> events;
    std::map<uint64_t, Block> blocks;
    std::map<std::string, Fault> faults;
    std::map<std::string, long> counts;
} &state = *new State();
thread_local void *context_stack[64];
thread_local int depth;

long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

int injected(const char *function) {
    auto fault = state.faults.find(function);
    if (fault == state.faults.end() || fault->second.after--) return 0;
    return fault->second.code;
}

int refusal(const char *function, bool needs_context) {
    state.counts[function]++;
    if (state.process != getpid()) return NOT_INITIALIZED;
    if (needs_context && !depth) return INVALID_CONTEXT;
    return needs_context && state.sticky ? state.sticky : injected(function);
}

#define BEGIN(needs_context) \
    std::lock_guard<std::recursive_mutex> held(state.lock); \
    if (int code = refusal(__func__, needs_context)) return code
#define STREAM(handle) \
    Stream *stream = find_stream(handle); \
    if (!stream) return INVALID_HANDLE

Stream *find_stream(void *handle) {
    if ((uintptr_t)handle <= 2) return &state.legacy;
    return state.streams.count((Stream *)handle) ? (Stream *)handle : nullptr;
}

bool is_allocated(uint64_t address, size_t bytes) {
    auto block = state.blocks.upper_bound(address);
    if (block == state.blocks.begin()) return false;
    --block;
    return address + bytes <= block->first + block->second.bytes;
}

void protect(int access) {
    for (auto &[start, block] : state.blocks) mprotect(block.mapping, block.mapped - getpagesize(), access);
}

void check_margins() {
    for (auto &[start, block] : state.blocks) {
        char *first = (char *)start, *stop = block.mapping + block.mapped - getpagesize();
        for (char *byte = block.mapping; byte < stop; byte++) {
            if (byte == first) byte += block.bytes - 1;
            else if (*byte != JUNK) state.sticky = ILLEGAL_ADDRESS;
        }
    }
}

void run_until(Stream *stream, long position) {
    if (stream->done >= position) return;
    if (!state.touching++) protect(PROT_READ | PROT_WRITE);
    while (stream->done < position) {
        Work work = std::move(stream->pending.front());
        stream->pending.pop_front(), stream->done++;
        if (!state.sticky) work();
    }
    if (!--state.touching) check_margins(), protect(PROT_NONE);
}

void follow(Stream *stream, Stream *other, long position) {
    if (other->done < position) stream->pending.push_back([=] { run_until(other, position); }), stream->queued++;
}

// The legacy stream and the blocking ones wait for each other.
int enqueue(Stream *stream, Work work) {
    if (stream != &state.legacy && stream->blocking) follow(stream, &state.legacy, state.legacy.queued);
    if (stream == &state.legacy)
        for (Stream *other : state.streams)
            if (other->blocking) follow(stream, other, other->queued);
    stream->pending.push_back(std::move(work)), stream->queued++;
    return 0;
}

int run_all() {
    for (Stream *stream : state.streams) run_until(stream, stream->queued);
    run_until(&state.legacy, state.legacy.queued);
    return state.sticky;
}

int allocate(uint64_t *address, size_t bytes) {
    if (!bytes) return INVALID_VALUE;
    if (bytes > setting("MOCK_CUDA_BYTES", 1l << 31) - state.used) return OUT_OF_MEMORY;
    size_t page = getpagesize(), lines = (bytes + 255) / 256 * 256, usable = (lines + page - 1) / page * page;
    char *mapping = (char *)mmap(0, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return OUT_OF_MEMORY;
    memset(mapping, JUNK, usable);
    mprotect(mapping, usable + page, PROT_NONE);
    state.blocks[*address = (uint64_t)mapping + usable - lines] = {mapping, usable + page, bytes};
    state.used += bytes;
    return 0;
}

void release(uint64_t address) {
    Block block = state.blocks.at(address);
    state.blocks.erase(address), state.used -= block.bytes;
    munmap(block.mapping, block.mapped);
}

int copy(void *handle, void *to, const void *from, size_t bytes, bool to_device, bool from_device) {
    STREAM(handle);
    if (bytes && (is_allocated((uint64_t)to, bytes) != to_device || is_allocated((uint64_t)from, bytes) != from_device))
        return INVALID_VALUE;
    if ((char *)to < (char *)from + bytes && (char *)from < (char *)to + bytes) return INVALID_VALUE;
    state.counts[to_device == from_device ? "bytes within" : to_device ? "bytes up" : "bytes down"] += bytes;
    return enqueue(stream, [=] { memcpy(to, from, bytes); });
}

size_t size_of_elf(const void *image) {
    auto header = (const Elf64_Ehdr *)image;
    if (memcmp(image, ELFMAG, SELFMAG) || header->e_machine != EM_CUDA) return 0;
    return std::max(header->e_shoff + header->e_shnum * header->e_shentsize,
                    header->e_phoff + header->e_phnum * header->e_phentsize);
}

}  // namespace

// What libcublas.cpp and the tests use.

bool mock_is_matrix(const void *data, long rows, long columns, long pitch, long size) {
    return !rows || !columns || is_allocated((uint64_t)data, ((columns - 1) * pitch + rows) * size);
}

int mock_enqueue(const char *function, void *handle, std::function<bool()> work) {
    std::lock_guard<std::recursive_mutex> held(state.lock);
    if (int code = refusal(function, true)) return code;
    STREAM(handle);
    return enqueue(stream, [=] { if (!work()) state.sticky = ILLEGAL_ADDRESS; });
}

extern "C" {

// One call of the function fails, after so many more. "kernel" is a fault while one runs.
void mock_fail(const char *function, int code, int after) { state.faults[function] = {code, after}; }
long mock_count(const char *what) { return strcmp(what, "bytes used") ? state.counts[what] : state.used; }
void mock_capture(void *stream, int is_on) { find_stream(stream)->capturing = is_on; }
int mock_depth() { return depth; }
void mock_recover() { run_all(), state.sticky = 0, state.faults.clear(); }

int cuInit(unsigned flags) {
    if (!setting("MOCK_CUDA_DEVICES", 1)) return NO_DEVICE;
    if (!state.process) state.process = getpid();
    BEGIN(false);
    return flags ? INVALID_VALUE : 0;
}

int cuDriverGetVersion(int *version) { return *version = setting("MOCK_CUDA_VERSION", 13000), 0; }

int cuGetErrorName(int code, const char **name) {
    *name = code == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : code == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
          : code == INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE" : nullptr;
    return *name ? 0 : INVALID_VALUE;
}

int cuGetErrorString(int code, const char **text) {
    *text = code == OUT_OF_MEMORY ? "out of memory" : code == ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
          : code == INVALID_VALUE ? "invalid argument" : nullptr;
    return *text ? 0 : INVALID_VALUE;
}

int cuDeviceGetCount(int *count) { BEGIN(false); return *count = setting("MOCK_CUDA_DEVICES", 1), 0; }

int cuDeviceGet(int *device, int index) {
    BEGIN(false);
    return *device = index, index >= 0 && index < setting("MOCK_CUDA_DEVICES", 1) ? 0 : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int length, int device) {
    BEGIN(false);
    return snprintf(name, length, "Emulated CUDA device %c", 'A' + device), 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    BEGIN(false);
    int arch = setting("MOCK_CUDA_ARCH", 90);
    std::map<int, int> known{{1, 1024}, {8, 48 << 10}, {10, 32}, {12, 64 << 10}, {16, 4}, {75, arch / 10}, {76, arch % 10}};
    return known.count(attribute) ? *value = known[attribute], 0 : INVALID_VALUE;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) { BEGIN(false); return *bytes = 1l << 31, 0; }

int cuDevicePrimaryCtxRetain(void **context, int device) { BEGIN(false); return *context = state.contexts + device, 0; }

int cuCtxPushCurrent_v2(void *context) {
    BEGIN(false);
    if (context < state.contexts || context >= state.contexts + sizeof state.contexts || depth == 64) return INVALID_CONTEXT;
    return context_stack[depth++] = context, 0;
}

int cuCtxPopCurrent_v2(void **context) { BEGIN(false); return depth ? *context = context_stack[--depth], 0 : INVALID_CONTEXT; }

int cuMemAlloc_v2(uint64_t *address, size_t bytes) { BEGIN(true); return allocate(address, bytes); }

int cuMemFree_v2(uint64_t address) {
    BEGIN(true);
    return !state.blocks.count(address) ? INVALID_VALUE : run_all() ?: (release(address), 0);
}

int cuMemAllocAsync(uint64_t *address, size_t bytes, void *handle) { BEGIN(true); STREAM(handle); return allocate(address, bytes); }

int cuMemFreeAsync(uint64_t address, void *handle) {
    BEGIN(true); STREAM(handle);
    return state.blocks.count(address) ? enqueue(stream, [=] { release(address); }) : INVALID_VALUE;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) { BEGIN(true); return copy(stream, to, from, bytes, true, false); }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream) { BEGIN(true); return copy(stream, to, from, bytes, false, true); }
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) { BEGIN(true); return copy(stream, to, from, bytes, true, true); }

int cuMemsetD32Async(uint64_t to, unsigned value, size_t count, void *handle) {
    BEGIN(true); STREAM(handle);
    if (to % 4 || !is_allocated(to, 4 * count)) return INVALID_VALUE;
    return enqueue(stream, [=] { std::fill_n((unsigned *)to, count, value); });
}

int cuStreamCreate(Stream **made, unsigned flags) { BEGIN(true); return state.streams.insert(*made = new Stream{!flags}), 0; }
int cuStreamIsCapturing(void *handle, int *status) { BEGIN(true); STREAM(handle); return *status = stream->capturing, 0; }

int cuStreamSynchronize(void *handle) {
    BEGIN(true); STREAM(handle);
    enqueue(stream, [] {}), run_until(stream, stream->queued);
    return state.sticky;
}

int cuEventCreate(Event **made, unsigned flags) { BEGIN(true); return state.events.insert(*made = new Event()), 0; }

int cuEventRecord(Event *event, void *handle) {
    BEGIN(true); STREAM(handle);
    if (!state.events.count(event)) return INVALID_HANDLE;
    auto time = std::make_shared<double>();
    enqueue(stream, [=] { *time = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); });
    return *event = {stream, stream->queued, time}, 0;
}

int cuEventElapsedTime(float *milliseconds, Event *first, Event *last) {
    BEGIN(true);
    for (Event *event : {first, last}) {
        if (!state.events.count(event) || !event->stream) return INVALID_HANDLE;
        if (event->stream->done < event->position) return NOT_READY;
    }
    return *milliseconds = 1e3 * (*last->time - *first->time), 0;
}

int cuEventDestroy_v2(Event *event) { BEGIN(true); return state.events.erase(event) ? delete event, 0 : INVALID_HANDLE; }

int cuModuleLoadData(void **module, const void *image) {
    BEGIN(true);
    size_t size = size_of_elf(image);
    if (!size) return INVALID_IMAGE;
    char cubin[] = "/tmp/cubin-XXXXXX", path[4096] = "";
    FILE *file = fdopen(mkstemp(cubin), "wb");
    fwrite(image, 1, size, file), fclose(file);
    FILE *answer = popen((std::string(getenv("MOCK_CUDA_BUILDER")) + " " + cubin).c_str(), "r");
    *module = fscanf(answer, "%4095[^\n]", path) == 1 ? dlopen(path, RTLD_NOW) : nullptr;
    pclose(answer), unlink(cubin);
    return *module ? 0 : INVALID_IMAGE;
}

int cuModuleGetFunction(void **kernel, void *module, const char *name) {
    BEGIN(true);
    return (*kernel = dlsym(module, (std::string("bind_") + name).c_str())) ? 0 : NOT_FOUND;
}

int cuLaunchKernel(Binder kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads, unsigned threads_y,
                   unsigned threads_z, unsigned shared_bytes, void *handle, void **arguments, void **extra) {
    BEGIN(true); STREAM(handle);
    if (!blocks || blocks > INT32_MAX || !threads || threads > 1024) return INVALID_VALUE;
    if (threads == setting("MOCK_CUDA_REFUSED_THREADS", 0)) return INVALID_VALUE;
    if (blocks_y * blocks_z * threads_y * threads_z != 1 || shared_bytes || extra) return INVALID_VALUE;
    state.counts["launches on " + std::to_string((uintptr_t)handle)]++;
    return enqueue(stream, [work = kernel(blocks, threads, arguments)] {
        if (!(state.sticky = injected("kernel")) && !work.run(work.state)) state.sticky = ILLEGAL_ADDRESS;
    });
}

// NVRTC asks for the driver's own cache of code.
int cuGetExportTable(const void **table, const void *id) { return *table = nullptr, NOT_FOUND; }

// The bindings ask for every function, each by its plain name.
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *function = dlsym(self, (std::string(name) + "_v2").c_str()) ?: dlsym(self, name);
    if (status) *status = !*function;
    return 0;
}

}  // extern "C"
