// Just enough of CUDA to run lossmap's kernels on a CPU. Each thread of a block is a coroutine, and a
// barrier passes control to the next, so a missing barrier shows as a wrong result.
#include <math.h>
#include <stdlib.h>
#include <ucontext.h>

#define __global__
#define __shared__ static
#define __align__(bytes)
#define __launch_bounds__(threads, blocks)

struct Index { unsigned x, y; };
static Index threadIdx, blockIdx, blockDim;

inline long long min(long long a, long long b) { return a < b ? a : b; }
inline double __dmul_rn(double a, double b) { volatile double product = a * b; return product; }
inline float __fmul_rn(float a, float b) { volatile float product = a * b; return product; }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

namespace shim {
const unsigned most = 1024, stack = 1 << 16;
static ucontext_t scheduler, contexts[most];
static bool finished[most];
static unsigned current;
static void (*body)();

static void thread() { body(); finished[current] = true; }

// Returns 1 if some threads of a block ended while others waited at a barrier.
static int launch(void (*kernel)(), const unsigned* geometry) {
  body = kernel;
  blockDim = {geometry[2], geometry[3]};
  const unsigned threads = blockDim.x * blockDim.y;
  static char* stacks = (char*)malloc(most * stack);
  for (blockIdx.y = 0; blockIdx.y < geometry[1]; blockIdx.y++)
    for (blockIdx.x = 0; blockIdx.x < geometry[0]; blockIdx.x++) {
      for (unsigned t = 0; t < threads; t++) {
        getcontext(&contexts[t]);
        contexts[t].uc_stack = {stacks + t * stack, 0, stack};
        contexts[t].uc_link = &scheduler;
        makecontext(&contexts[t], thread, 0);
        finished[t] = false;
      }
      for (unsigned done = 0; done < threads;) {
        for (current = 0; current < threads; current++) {
          threadIdx = {current % blockDim.x, current / blockDim.x};
          swapcontext(&scheduler, &contexts[current]);
          done += finished[current];
        }
        if (done && done < threads) return 1;
      }
    }
  return 0;
}
}  // namespace shim

inline void __syncthreads() { swapcontext(&shim::contexts[shim::current], &shim::scheduler); }
