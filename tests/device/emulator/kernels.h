// What CUDA C++ gives a kernel, on the CPU. Blocks run one by one and threads take turns between
// barriers, both from the last to the first, so that code which relies on their order fails.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

static struct { unsigned x; } blockIdx, threadIdx, blockDim, gridDim;

namespace emulator {

enum { MOST_THREADS = 1024, STACK_BYTES = 1 << 16 };
static ucontext_t scheduler, fibers[MOST_THREADS];
static bool is_done[MOST_THREADS], in_fiber, has_diverged;
static char stacks[MOST_THREADS][STACK_BYTES], lanes[MOST_THREADS][8];
static void (*current)(void *), *current_state;

static void fiber() { current(current_state), is_done[threadIdx.x] = true; }

static void resume(unsigned thread) { threadIdx.x = thread, in_fiber = true, swapcontext(&scheduler, fibers + thread); }

static void begin(unsigned thread) {
    ucontext_t *one = fibers + thread;
    getcontext(one), one->uc_stack = {stacks[thread], 0, STACK_BYTES}, one->uc_link = &scheduler;
    makecontext(one, fiber, 0), is_done[thread] = false, resume(thread);
}

// Either all threads of a block reach a barrier, or none does.
static void run_block() {
    unsigned last = blockDim.x - 1;
    begin(last);
    for (unsigned thread = last; thread--;)
        if (is_done[last]) threadIdx.x = thread, in_fiber = false, current(current_state);
        else begin(thread), has_diverged |= is_done[thread];
    while (!is_done[last] && !has_diverged)
        for (unsigned thread = last + 1; thread--;) resume(thread), has_diverged |= is_done[thread] != is_done[last];
}

template <typename Work> static bool run(unsigned blocks, unsigned threads, Work work) {
    current = [](void *state) { (*(Work *)state)(); }, current_state = &work;
    gridDim.x = blocks, blockDim.x = threads, has_diverged = false;
    for (blockIdx.x = blocks; blockIdx.x-- && !has_diverged;) run_block();
    return !has_diverged;
}

// The arguments are copied at the launch, as the driver copies them.
struct Launch { bool (*run)(void *); void *state; };
template <typename Work> static Launch bound(unsigned blocks, unsigned threads, Work work) {
    auto later = [=] { return run(blocks, threads, work); };
    using Later = decltype(later);
    auto once = [](void *state) { bool ok = (*(Later *)state)(); return delete (Later *)state, ok; };
    return {once, new Later(later)};
}

template <typename First, typename... Rest, typename Call> static auto with(Call call, void **arguments) {
    First first;
    memcpy(&first, *arguments, sizeof first);
    auto fewer = [=](Rest... rest) { call(first, rest...); };
    if constexpr (sizeof...(Rest)) return with<Rest...>(fewer, arguments + 1);
    else return fewer;
}

template <typename... P> static Launch bind(void (*kernel)(P...), unsigned blocks, unsigned threads, void **arguments) {
    if constexpr (sizeof...(P)) return bound(blocks, threads, with<P...>(kernel, arguments));
    else return bound(blocks, threads, kernel);
}

}  // namespace emulator

#define KERNEL(name) \
    extern "C" emulator::Launch bind_##name(unsigned blocks, unsigned threads, void **arguments) { \
        return emulator::bind(name, blocks, threads, arguments); \
    }

static void __syncthreads() {
    using namespace emulator;
    if (in_fiber) swapcontext(fibers + threadIdx.x, &scheduler);
    else has_diverged = true;
}

template <typename T> static T __shfl_down_sync(unsigned mask, T value, unsigned distance) {
    memcpy(emulator::lanes[threadIdx.x], &value, sizeof value);
    __syncthreads();
    if (threadIdx.x % 32 + distance < 32) memcpy(&value, emulator::lanes[threadIdx.x + distance], sizeof value);
    __syncthreads();
    return value;
}

static float __int_as_float(int bits) { float value; return memcpy(&value, &bits, 4), value; }
template <typename T> static T atomicAdd(T *place, T value) { T old = *place; return *place += value, old; }
template <typename T> static T atomicMin(T *place, T value) { T old = *place; return *place = value < old ? value : old, old; }
template <typename T> static T atomicMax(T *place, T value) { T old = *place; return *place = value > old ? value : old, old; }
template <typename T> static T atomicCAS(T *place, T expected, T value) { T old = *place; return *place = old == expected ? value : old, old; }
