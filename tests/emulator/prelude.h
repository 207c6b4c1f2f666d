// What every translated module starts with: PTX's types, a few of its instructions, and the scheduler.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8, b8, pred;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64;
typedef unsigned __int128 u128;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))
#define ALIGNED __attribute__((aligned(16)))
#define WARP 32

INLINE f32 as_f32(u64 bits) { return (union { u32 bits; f32 value; }){bits}.value; }
INLINE f64 as_f64(u64 bits) { return (union { u64 bits; f64 value; }){bits}.value; }
INLINE u64 bits_f32(f32 value) { return (union { f32 value; u32 bits; }){value}.bits; }
INLINE u64 bits_f64(f64 value) { return (union { f64 value; u64 bits; }){value}.bits; }
INLINE f32 flush(f32 value) { return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value; }

static long double saturate(long double value, long double low, long double high) {
  return isnan(value) ? 0 : fminl(fmaxl(value, low), high);
}

enum { DOWN, UP, TO_ZERO };

static f32 rounded(f64 exact, int direction) {
  const f32 nearest = exact;
  if (direction == DOWN && nearest > exact) return nextafterf(nearest, -INFINITY);
  if (direction == UP && nearest < exact) return nextafterf(nearest, INFINITY);
  if (direction == TO_ZERO && fabs(nearest) > fabs(exact)) return nextafterf(nearest, 0);
  return nearest;
}

// Each four bits of `choices` pick one of the eight bytes, or its sign.
static u32 permute(u32 low, u32 high, u32 choices) {
  u32 result = 0;
  for (int k = 0; k < 4; k++) {
    const u32 choice = choices >> 4 * k & 15, byte = (low | (u64)high << 32) >> 8 * (choice & 7) & 255;
    result |= (choice & 8 ? (byte & 128 ? 255 : 0) : byte) << 8 * k;
  }
  return result;
}

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BFLY, SHUFFLE_IDX };

// The lane that a shuffle reads, or -1 if that lies outside this lane's segment.
static int source_lane(int mode, int lane, int step, int limits) {
  const int segment = limits >> 8 & 31, first = lane & segment, bound = first | (limits & 31 & ~segment);
  step &= 31;
  const int source = (int[]){lane - step, lane + step, lane ^ step, first | (step & ~segment)}[mode];
  return (mode == SHUFFLE_UP ? source >= bound : source <= bound) ? source : -1;
}

// The block that this thread of the host is running.
static __thread ALIGNED char shared[48 << 10];
static __thread u32 grid_size[3], block_size[3], block_index[3], offered[WARP];

enum { READY, AT_WARP, AT_BLOCK, DONE };

// A thread's state starts with this. Its `Step` runs it to its next barrier, and says which kind that is.
typedef struct { int status, resume, lane; u32 index[3]; } Thread;
typedef int (*Step)(void **arguments, void *state);
typedef struct { const char *name; int (*run)(const u32 *geometry, void **arguments); } Kernel;

#define THREAD(number) ((Thread *)(states + (number) * size))

// Each warp in turn runs on to the block's next barrier. Returns whether threads wait at different ones.
static int run_block(Step step, void **arguments, char *states, size_t size, u32 count) {
  for (int barrier = 1; barrier;) {
    barrier = 0;
    for (u32 first = 0; first < count; first += WARP)
      for (int is_running = 1; is_running;) {
        is_running = 0;
        for (u32 t = first; t < count && t < first + WARP; t++)
          if (THREAD(t)->status <= AT_WARP) {
            THREAD(t)->status = step(arguments, THREAD(t));
            is_running |= THREAD(t)->status == AT_WARP;
          }
      }
    for (u32 t = 0; t < count; t++)
      if (THREAD(t)->status == AT_BLOCK) {
        if (barrier && barrier != THREAD(t)->resume) return 1;
        barrier = THREAD(t)->resume;
        THREAD(t)->status = READY;
      }
  }
  return 0;
}

// Shared memory starts as NaN in each block. Returns whether the launch failed.
static int run_grid(Step step, size_t size, u32 most_threads, size_t shared_bytes, const u32 *geometry,
                    void **arguments) {
  memcpy(grid_size, geometry, sizeof grid_size);
  memcpy(block_size, geometry + 3, sizeof block_size);
  const u32 width = block_size[0], height = block_size[1], count = width * height * block_size[2];
  char *states = aligned_alloc(16, count * size);
  int failed = count > most_threads;
  for (block_index[2] = 0; block_index[2] < grid_size[2]; block_index[2]++)
    for (block_index[1] = 0; block_index[1] < grid_size[1]; block_index[1]++)
      for (block_index[0] = 0; block_index[0] < grid_size[0] && !failed; block_index[0]++) {
        memset(shared, 0xff, shared_bytes);
        for (u32 t = 0; t < count; t++)
          *THREAD(t) = (Thread){READY, 0, t % WARP, {t % width, t / width % height, t / width / height}};
        failed = run_block(step, arguments, states, size, count);
      }
  free(states);
  return failed;
}
