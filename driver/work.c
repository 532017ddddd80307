/* Streams, events, kernels and graphs. Whatever is started has finished at once. */
#include "driver.h"

#define LAUNCHES(name) int name(void) { forget_uploads(); return 0; }

/* Other streams join a capture by waiting for its events. Here all but the default stream are part of it. */
static long capture, capture_count;

static int is_capturing(void *stream) { return capture && stream; }

int cudaStreamBeginCapture(void) { capture = ++capture_count; return 0; }
int cudaStreamEndCapture(void *stream, void **graph) { capture = 0; *graph = &capture_count; return 0; }
int cudaStreamIsCapturing(void *stream, int *status) { *status = is_capturing(stream); return 0; }
int cudaGraphInstantiateWithFlags(void **runnable) { *runnable = &capture_count; return 0; }
int cudaGraphInstantiate(void **runnable) { return cudaGraphInstantiateWithFlags(runnable); }
int cudaGraphGetNodes(void *graph, void *nodes, size_t *count) { *count = 1; return 0; }

int cudaStreamGetCaptureInfo(void *stream, int *status, long *id, void **graph) {
    if (id) *id = capture;
    if (graph) *graph = &capture_count;
    return cudaStreamIsCapturing(stream, status);
}

int cudaStreamGetCaptureInfo_v2(void *stream, int *status, long *id, void **graph) { return cudaStreamGetCaptureInfo(stream, status, id, graph); }

SUCCEEDS(cudaGraphDestroy) SUCCEEDS(cudaGraphExecDestroy) SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
SUCCEEDS(cudaUserObjectCreate) SUCCEEDS(cudaUserObjectRelease) SUCCEEDS(cudaGraphRetainUserObject)

CREATES(cudaStreamCreate) CREATES(cudaStreamCreateWithFlags) CREATES(cudaStreamCreateWithPriority)
DESTROYS(cudaStreamDestroy) CREATES(cudaEventCreate) CREATES(cudaEventCreateWithFlags) DESTROYS(cudaEventDestroy)
SUCCEEDS(cudaStreamSynchronize) SUCCEEDS(cudaStreamQuery) SUCCEEDS(cudaStreamWaitEvent) SUCCEEDS(cudaEventQuery)
SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventRecordWithFlags) SUCCEEDS(cudaEventSynchronize)

int cudaDeviceGetStreamPriorityRange(int *least, int *most) { *least = 0; *most = -5; return 0; }
int cudaStreamGetPriority(void *stream, int *priority) { *priority = 0; return 0; }
/* Autotuners and timers divide by it. */
int cudaEventElapsedTime(float *milliseconds) { *milliseconds = 100; return 0; }
int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data) { function(data); return 0; }

int cudaStreamAddCallback(void *stream, void (*callback)(void *, int, void *), void *data) {
    callback(stream, 0, data);
    return 0;
}

LAUNCHES(cudaLaunchKernel) LAUNCHES(cudaLaunchKernel_ptsz) LAUNCHES(__cudaLaunchKernel) LAUNCHES(__cudaLaunchKernel_ptsz)
LAUNCHES(cudaLaunchKernelExC) LAUNCHES(cudaLaunchCooperativeKernel) LAUNCHES(cudaGraphLaunch) LAUNCHES(cuLaunchKernel)
LAUNCHES(cuLaunchKernelEx) LAUNCHES(cuLaunchCooperativeKernel)
SUCCEEDS(__cudaGetKernel) SUCCEEDS(__cudaPushCallConfiguration) SUCCEEDS(__cudaPopCallConfiguration)
SUCCEEDS(cudaFuncSetAttribute) SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuFuncSetCacheConfig)
SUCCEEDS(cuLinkAddData_v2) SUCCEEDS(cuLinkComplete) SUCCEEDS(cuLinkCreate_v2) SUCCEEDS(cuTensorMapEncodeTiled)
SUCCEEDS(cuCtxGetLimit) SUCCEEDS(cuCtxSetLimit) SUCCEEDS(cuModuleUnload)
CREATES(cuModuleLoad) CREATES(cuModuleLoadData) CREATES(cuModuleLoadDataEx) CREATES(cuModuleGetFunction)

int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { *blocks = 2; return 0; }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { *blocks = 2; return 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { *blocks = 2; return 0; }
/* Attribute 0 is the most threads in a block. The others count registers and bytes. */
int cuFuncGetAttribute(int *value, int attribute) { *value = attribute ? 0 : 1024; return 0; }

struct KernelAttributes { size_t bytes[3]; int most_threads, registers, ptx_version, binary_version; };

int cudaFuncGetAttributes(struct KernelAttributes *kernel) {
    int version = 10 * setting("VRAMSCOPE_GPU_MAJOR", 9) + setting("VRAMSCOPE_GPU_MINOR", 0);
    /* PyTorch has no kernels of 8.9's own, and runs those of 8.6 there. */
    if (version == 89) version = 86;
    *kernel = (struct KernelAttributes){{0}, 1024, 32, version, version};
    return 0;
}
