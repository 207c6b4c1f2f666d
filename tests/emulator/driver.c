// The part of libcuda that CuPy calls. driver.py sets the two hooks.
#include <dlfcn.h>
#include <stdio.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, INVALID_IMAGE = 200, NOT_FOUND = 500, LAUNCH_FAILED = 719 };
enum { MOST_THREADS = 1024 };

// A translated module exports one of these for each kernel. A geometry is the grid, then the block.
typedef struct {
  const char *name;
  int (*run)(const unsigned *geometry, void **arguments);
} Kernel;

void *(*load)(const char *ptx);
int (*should_run)(const char *name, const unsigned *geometry);

int cuGetErrorName(int status, const char **text) { *text = "CUDA_ERROR"; return SUCCESS; }
int cuCtxGetCurrent(void **context) { *context = (void *)1; return SUCCESS; }
int cuCtxGetDevice(int *device) { *device = 0; return SUCCESS; }
int cuFuncGetAttribute(int *value, int attribute, Kernel *kernel) { *value = MOST_THREADS; return SUCCESS; }
int cuModuleUnload(void *module) { return SUCCESS; }

int cuGetErrorString(int status, const char **text) {
  *text = status == LAUNCH_FAILED ? "too many threads, or they parted at a barrier" : "refused by the emulator";
  return SUCCESS;
}

int cuModuleLoadData(void **module, const char *ptx) {
  *module = load(ptx);
  return *module ? SUCCESS : INVALID_IMAGE;
}

int cuModuleGetFunction(Kernel **kernel, void *module, const char *name) {
  char symbol[4096];
  snprintf(symbol, sizeof symbol, "kernel_%s", name);
  *kernel = dlsym(module, symbol);
  return *kernel ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                   unsigned z, unsigned shared_bytes, void *stream, void **arguments, void **extra) {
  const unsigned geometry[6] = {grid_x, grid_y, grid_z, x, y, z};
  const unsigned most[6] = {0x7fffffff, 65535, 65535, MOST_THREADS, MOST_THREADS, 64};
  for (int k = 0; k < 6; k++)
    if (geometry[k] == 0 || geometry[k] > most[k]) return INVALID_VALUE;
  if (x * y * z > MOST_THREADS) return INVALID_VALUE;
  if (!should_run(kernel->name, geometry)) return SUCCESS;
  return kernel->run(geometry, arguments) ? LAUNCH_FAILED : SUCCESS;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long flags, int *is_absent) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  if (is_absent) *is_absent = !*function;
  return SUCCESS;
}
