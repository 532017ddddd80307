/* The device. PyTorch picks its kernels by the version, the number of multiprocessors and the shared memory. */
#include "driver.h"
#include <dlfcn.h>

#define DRIVER_VERSION 13020
#define MOST_THREADS_IN_BLOCK 1024
#define REGISTERS 65536
#define DEFAULT_SHARED_BYTES 49152

static __thread int device_of_thread;
/* Python sets it once the allocator has read the device's size for its own limit. */
int vramscope_is_started;

static int major(void) { return setting("VRAMSCOPE_GPU_MAJOR", 9); }
static int minor(void) { return setting("VRAMSCOPE_GPU_MINOR", 0); }
static int multiprocessors(void) { return setting("VRAMSCOPE_GPU_MULTIPROCESSORS", 132); }
static int threads(void) { return setting("VRAMSCOPE_GPU_THREADS", 2048); }
static int shared_bytes(void) { return setting("VRAMSCOPE_GPU_SHARED_BYTES", 232448); }
size_t total_bytes(void) { return setting("VRAMSCOPE_GPU_BYTES", 80L << 30); }
size_t granted_bytes(void) { return setting("VRAMSCOPE_GPU_GRANTED_BYTES", total_bytes()); }
int current_device(void) { return device_of_thread; }

/* `cudaDeviceProp` begins alike in CUDA 12 and 13. These are the offsets of the later fields that matter. */
struct Layout { int multiprocessors, threads, shared, registers, shared_by_choice, blocks, size; };
static const struct Layout CUDA_12 = {388, 624, 640, 648, 696, 712, 1032}, CUDA_13 = {384, 604, 624, 632, 672, 688, 1008};

static int describe(char *device, struct Layout at, void *caller) {
#define FIELD(type, offset) (*(type *)(device + (offset)))
    /* An expandable segment can grow only to about the size that the allocator is told here. */
    Dl_info library;
    int may_overdraw = vramscope_is_started && dladdr(caller, &library) && strstr(library.dli_fname, "libc10_cuda");
    memset(device, 0, at.size);
    strncpy(device, getenv("VRAMSCOPE_GPU_NAME") ?: "Stand-in", 255);
    FIELD(size_t, 288) = may_overdraw ? granted_bytes() : total_bytes();
    FIELD(size_t, 296) = DEFAULT_SHARED_BYTES;
    FIELD(int, 304) = FIELD(int, at.registers) = REGISTERS;
    FIELD(int, 308) = 32;
    /* The most threads in a block, then in each of its dimensions, then the largest grid. */
    memcpy(device + 320, (int[]){MOST_THREADS_IN_BLOCK, 1024, 1024, 64, INT32_MAX, 65535, 65535}, 7 * sizeof(int));
    FIELD(int, 360) = major();
    FIELD(int, 364) = minor();
    FIELD(int, at.multiprocessors) = multiprocessors();
    FIELD(int, at.threads) = threads();
    FIELD(size_t, at.shared) = shared_bytes() + 1024;
    FIELD(size_t, at.shared_by_choice) = shared_bytes();
    FIELD(int, at.blocks) = 32;
    return 0;
}

int cudaGetDeviceProperties(char *device) { return describe(device, CUDA_13, __builtin_return_address(0)); }
int cudaGetDeviceProperties_v2(char *device) { return describe(device, CUDA_12, __builtin_return_address(0)); }

/* The numbers are those of `cudaDeviceAttr`. */
static int attribute(int number) {
    switch (number) {
    case 5: return INT32_MAX;
    case 10: return 32;
    case 12: case 82: return REGISTERS;
    case 16: return multiprocessors();
    case 39: return threads();
    case 75: return major();
    case 76: return minor();
    case 81: return shared_bytes() + 1024;
    case 97: return shared_bytes();
    default: return MOST_THREADS_IN_BLOCK;
    }
}

int cudaDeviceGetAttribute(int *value, int number) { *value = attribute(number); return 0; }
/* The later ones ask for features that the stand-in lacks, such as memory shared between machines. */
int cuDeviceGetAttribute(int *value, int number) { *value = number <= 97 ? attribute(number) : 0; return 0; }
int cudaGetDeviceCount(int *count) { *count = setting("VRAMSCOPE_GPU_COUNT", 1); return 0; }
int cuDeviceGetCount(int *count) { return cudaGetDeviceCount(count); }
int cudaGetDevice(int *device) { *device = device_of_thread; return 0; }
int cuCtxGetDevice(int *device) { return cudaGetDevice(device); }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cudaDriverGetVersion(int *version) { *version = DRIVER_VERSION; return 0; }
int cuDriverGetVersion(int *version) { return cudaDriverGetVersion(version); }
int cudaDeviceCanAccessPeer(int *can) { *can = 0; return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) { *is_active = 1; return 0; }
int cuCtxGetCurrent(void **context) { *context = &device_of_thread; return 0; }
int cuGetErrorString(int error, const char **text) { *text = "not supported in a dry run"; return 0; }

int cudaSetDevice(int device) {
    int is_known = device < setting("VRAMSCOPE_GPU_COUNT", 1);
    device_of_thread = is_known ? device : device_of_thread;
    return is_known ? 0 : 101;
}

static int unsupported(void) { return 801; }

int cudaGetDriverEntryPoint(const char *name, void **function, long flags, int *status) {
    *function = dlsym(RTLD_DEFAULT, name) ?: unsupported;
    if (status) *status = 0;
    return 0;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, long flags, int *status) {
    return cudaGetDriverEntryPoint(name, function, flags, status);
}

SUCCEEDS(cuInit) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuDevicePrimaryCtxRetain) SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError) SUCCEEDS(cudaDeviceSynchronize) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cudaProfilerStart)
SUCCEEDS(cudaProfilerStop) SUCCEEDS(cuLogsRegisterCallback) SUCCEEDS(cuLogsUnregisterCallback)
